"""Robust classifiers: losses, a trainer and export. Names load on first use, so that `--help` needs no torch."""

from typing import TYPE_CHECKING

from outward_trainer.lazy import lazy_names

if TYPE_CHECKING:
    from outward_trainer.robust.exporting import export, export_onnx
    from outward_trainer.robust.layers import Normalize, clean_statistics
    from outward_trainer.robust.lirpa import LirpaEngine
    from outward_trainer.robust.losses import Loss, ibp_loss, sabr_loss, zonotope_loss
    from outward_trainer.robust.models import build_model, initialize
    from outward_trainer.robust.optimizer import CubicAdam
    from outward_trainer.robust.taps import staps_loss, taps_loss
    from outward_trainer.robust.zonotopes import Zonotope, bound_zonotope, box_zonotope, zonotope_margins

__all__ = [
    "CubicAdam",
    "LirpaEngine",
    "Loss",
    "Normalize",
    "Zonotope",
    "bound_zonotope",
    "box_zonotope",
    "build_model",
    "clean_statistics",
    "export",
    "export_onnx",
    "ibp_loss",
    "initialize",
    "sabr_loss",
    "staps_loss",
    "taps_loss",
    "zonotope_loss",
    "zonotope_margins",
]
_HOMES = {
    "CubicAdam": "optimizer",
    "LirpaEngine": "lirpa",
    "Loss": "losses",
    "Normalize": "layers",
    "Zonotope": "zonotopes",
    "bound_zonotope": "zonotopes",
    "box_zonotope": "zonotopes",
    "build_model": "models",
    "clean_statistics": "layers",
    "export": "exporting",
    "export_onnx": "exporting",
    "ibp_loss": "losses",
    "initialize": "models",
    "sabr_loss": "losses",
    "staps_loss": "taps",
    "taps_loss": "taps",
    "zonotope_loss": "losses",
    "zonotope_margins": "zonotopes",
}
__getattr__ = lazy_names(__name__, _HOMES)

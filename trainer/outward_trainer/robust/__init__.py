"""Robust classifiers: losses, a trainer and export. Names load on first use, so that `--help` needs no torch."""

from importlib import import_module
from typing import Any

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
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

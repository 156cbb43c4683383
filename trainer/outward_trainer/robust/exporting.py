"""Exports a classifier, and has the exported file itself certified."""

from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from outward import Report
from outward.errors import InputError, require
from outward.formats.files import PathLike
from outward_trainer.dataset_proof import certify_dataset
from outward_trainer.files import write_atomically
from outward_trainer.robust.onnx_graph import to_onnx
from outward_trainer.robust.options import exact_radius
from outward_trainer.robust.run_folder import CERTIFICATE, MODEL, require_unused


def export_onnx(model: nn.Module, input_shape: Sequence[int], path: PathLike) -> None:
    """Writes the model alone. `input_shape` has no batch axis."""
    write_atomically(path, to_onnx(model, input_shape))


def export(
    model: nn.Module,
    images: np.ndarray | Tensor,
    labels: np.ndarray | Tensor,
    eps: str | float | Decimal,
    folder: PathLike,
    *,
    divisor: int | None = None,
    overwrite: bool = False,
    **proof_options: Any,
) -> Report:
    """Writes model.onnx and certificate.json into `folder`, and returns the checker's report on them.

    The model's input is images / divisor: by default 255 for uint8 and 1 for float32. `proof_options` are those
    of `certify_dataset`: valid_range, arithmetic, seconds, jobs and progress.
    """
    radius = exact_radius(eps)
    pixels, classes = (a.detach().cpu().numpy() if torch.is_tensor(a) else np.asarray(a) for a in (images, labels))
    require(pixels.dtype in (np.uint8, np.float32), f"images must be uint8 or float32, not {pixels.dtype}")
    require(pixels.ndim >= 2 and classes.shape == pixels.shape[:1], "give a batch of images, and one label for each")
    if not overwrite:
        require_unused(folder, (MODEL, CERTIFICATE), "choose another folder, or pass overwrite=True")
    if divisor is None:
        divisor = 255 if pixels.dtype == np.uint8 else 1
    model_path, certificate = Path(folder, MODEL), Path(folder, CERTIFICATE)
    graph = to_onnx(model, pixels.shape[1:])
    try:
        if model_path.exists() and model_path.read_bytes() != graph:
            certificate.unlink(missing_ok=True)  # an interruption must not leave it beside a model it is not about
    except OSError as error:
        raise InputError(f"{folder}: cannot be overwritten: {error.strerror}") from None
    write_atomically(model_path, graph)
    return certify_dataset(model_path, pixels, classes, radius, certificate, divisor=divisor, **proof_options)

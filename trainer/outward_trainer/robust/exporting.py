"""Exports a classifier, and has the exported file itself certified."""

from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

from outward import Report
from outward.errors import InputError
from outward.files import PathLike
from outward_trainer.accuracy.certify import certify_dataset, labelled_arrays
from outward_trainer.files.atomic import write_atomically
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
    overwrite: bool = False,
    **proof_options: Any,
) -> Report:
    """Writes model.onnx and certificate.json into `folder`, and returns the checker's report on them.

    `proof_options` are those of `certify_dataset`: divisor, valid_range, arithmetic, timeout, jobs and progress.
    """
    radius = exact_radius(eps)
    pixels, classes = labelled_arrays(images, labels)
    if not overwrite:
        require_unused(folder, (MODEL, CERTIFICATE), "choose another folder, or pass overwrite=True")
    model_path, certificate = Path(folder, MODEL), Path(folder, CERTIFICATE)
    graph = to_onnx(model, pixels.shape[1:])
    try:
        if model_path.exists() and model_path.read_bytes() != graph:
            certificate.unlink(missing_ok=True)  # an interruption must not leave it beside a model it is not about
    except OSError as error:
        raise InputError(f"{folder}: cannot be overwritten: {error.strerror}") from None
    write_atomically(model_path, graph)
    try:
        return certify_dataset(model_path, pixels, classes, radius, certificate, **proof_options)
    except InputError:
        if not overwrite:  # the file is this call's own, and would block the next try
            model_path.unlink()
        raise

"""Exports a classifier, makes sure that the file computes it, and has that file certified."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import nn

from outward import Report
from outward.interface.commands import InputError, PathLike, require
from outward_trainer.accuracy.certify import certify_dataset, read_given_samples
from outward_trainer.files.certificates import require_usable_output
from outward_trainer.files.outputs import MODEL as ONNX_FILE
from outward_trainer.files.outputs import require_writable, require_writable_folder, write_output
from outward_trainer.options import EXACT_POSITIVE, require_in
from outward_trainer.prover.torch_graph import torch_settings
from outward_trainer.robust.agreement import require_agreement
from outward_trainer.robust.onnx_graph import Output, to_onnx
from outward_trainer.robust.options import exact_radius
from outward_trainer.robust.run_folder import CERTIFICATE, MODEL, require_unused

BATCH_NUMBERS = 2**17  # of input, in one batch of the comparison
Batches = Iterator[tuple[str, int, np.ndarray]]


def export_onnx(model: nn.Module, input_shape: Sequence[int], path: PathLike, *, output: Output = None) -> None:
    """Writes the model alone. `input_shape` has no batch axis. With no data, the two are compared on random inputs."""
    require_writable(path, ONNX_FILE)
    inputs = np.random.default_rng(0).random((8, *input_shape), np.float32)
    with torch_settings(torch.get_num_threads()):
        exported = to_onnx(model, input_shape, output)
        batches = [("random input", 0, inputs), ("random input", 0, inputs[:1])]
        require_agreement(exported.module, exported.file, batches)
    write_output(path, ONNX_FILE, exported.file)


def export(
    model: nn.Module,
    images: Any,
    labels: Any,
    eps: str | float | Decimal | None,
    folder: PathLike,
    *,
    output: Output = None,
    overwrite: bool = False,
    **proof_options: Any,
) -> Report:
    """Writes model.onnx and certificate.json into `folder`, and returns the checker's report on them.

    `output` is the index, key or attribute of the scores, if the model returns more than those.
    `images` and `labels` are as for `certify_dataset`: arrays, a table, a folder, a DataLoader or a Dataset.
    `proof_options` are those of `certify_dataset`, such as divisor, valid_range, norm, by_hash and timeout.
    """
    radius = None if eps is None else exact_radius(eps)  # each feature of a table may have its own
    samples = read_given_samples(images, labels, proof_options.get("ignore"))
    pixels = samples.images
    require(np.isfinite(pixels).all(), "there must be images, and their pixels must be finite")
    # A table or a folder also names its columns or classes. A loader is read only once, as it may not repeat itself.
    if not (samples.columns or samples.classes):
        images, labels = pixels, samples.labels
    if proof_options.get("divisor") is None:
        proof_options["divisor"] = samples.divisor
    model_path, certificate = Path(folder, MODEL), Path(folder, CERTIFICATE)
    if not overwrite:
        require_unused(folder, (MODEL, CERTIFICATE), "choose another folder, or pass overwrite=True")
    require_exportable_to(folder)

    with torch_settings(proof_options.get("jobs") or torch.get_num_threads()):
        exported = to_onnx(model, pixels.shape[1:], output)
        batches = _batches(pixels, radius or "0", proof_options, exported.may_branch)
        require_agreement(exported.module, exported.file, batches)
    if model_path.exists() and model_path.read_bytes() == exported.file:
        return certify_dataset(model_path, images, labels, radius, certificate, **proof_options)

    # The earlier model and its certificate stay until there is a pair to take their place.
    Path(folder).mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(".part", ".", folder) as drafts:
        new_model, new_certificate = Path(drafts, MODEL), Path(drafts, CERTIFICATE)
        write_output(new_model, ONNX_FILE, exported.file)
        try:
            report = certify_dataset(new_model, images, labels, radius, new_certificate, **proof_options)
        except InputError as error:
            raise InputError(str(error).replace(drafts, str(Path(folder)))) from None
        if report.verdict != "error":
            certificate.unlink(missing_ok=True)  # an interruption must not leave it beside a model it is not about
            new_model.replace(model_path)
            new_certificate.replace(certificate)
    return replace(report, path=str(certificate), reason=report.reason.replace(drafts, str(Path(folder))))


def require_exportable_to(folder: PathLike) -> None:
    require_writable_folder(folder)
    require_usable_output(Path(folder, CERTIFICATE))
    if not Path(folder, CERTIFICATE).exists():  # beside one of ours, a model from the first release may bear no mark
        require_writable(Path(folder, MODEL), ONNX_FILE)


def _batches(pixels: np.ndarray, radius: str, proof_options: dict[str, Any], may_branch: bool) -> Batches:
    """Every image, as the model sees it. If `forward` may branch, also each alone, and two corners of its box."""
    divisor = proof_options["divisor"]
    require_in(EXACT_POSITIVE, "the divisor", divisor)
    ends = [float(Fraction(str(end))) for end in proof_options.get("valid_range", (0, 1)) or ()]

    def inputs(start: int, count: int, shift: float = 0) -> np.ndarray:
        values = pixels[start : start + count].astype(np.float64) / float(Fraction(str(divisor))) + shift
        return np.ascontiguousarray(np.clip(values, ends[0], ends[1]) if shift and ends else values, np.float32)

    size = max(2, BATCH_NUMBERS // pixels[0].size)
    for start in range(0, len(pixels), size):
        yield "image", start, inputs(start, size)
    for number in range(len(pixels) if may_branch else 1):
        yield "image", number, inputs(number, 1)
        for shift in (-float(Fraction(radius)), float(Fraction(radius))):
            yield "a corner of the box of image", number, inputs(number, 1, shift)

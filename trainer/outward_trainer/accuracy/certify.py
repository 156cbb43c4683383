"""From a model and samples to a checked certificate: of robust accuracy, of each sample's radius, or of agreement."""

import math
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import torch

from outward import Report
from outward.interface.certificates import Certificate, Demands, OwnFiles, at_least, at_most
from outward.interface.commands import InputError, PathLike, at, cores, require
from outward.interface.graphs import Array
from outward.interface.networks import DatasetClaim, classifier, default_runtime
from outward.interface.readers import (
    Columns,
    Number,
    as_model_inputs,
    as_numbers,
    exact,
    model_for,
    names,
    read_samples,
    targets,
)
from outward_trainer.accuracy import radii, search
from outward_trainer.accuracy.attack import predictions
from outward_trainer.accuracy.findings import Findings
from outward_trainer.accuracy.results import require_usable_table, with_table
from outward_trainer.files.certificates import files_among, publish, require_usable_output
from outward_trainer.files.limits import require_within_limits
from outward_trainer.properties.rounding import note_on_images
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.torch_graph import torch_settings

BATCH_NUMBERS = 2**21  # of input, in the boxes that a check holds at one time
NAMED = "by SHA-256 only: check this certificate with --model, --data and the other flags of its question"


def certify_dataset(
    model: PathLike, images: Any, labels: Any, radius: Number | None, output: PathLike, **options: Any
) -> Report:
    """Write a certificate of an ONNX model's robust accuracy, and return the checker's report on it.

    `images` and `labels` are arrays or tensors. Or `images` is a DataFrame or a CSV file, and `labels` names its label
    column; or it is a DataLoader, a Dataset, a folder or an .npz file, and `labels` is None.
    The model's input is exactly images/divisor: by default 255 for uint8 and 1 for floats. A float among the other
    numbers stands for its shortest decimal. `options` are those of `certify_samples`.
    """
    return certify_samples(model, output, eps=radius, **_source(images, labels), **options)


def certify_radius(
    model: PathLike, images: Any, labels: Any, output: PathLike, *, up_to: Number | None = None, **options: Any
) -> Report:
    """As `certify_dataset`, with each sample's largest certified radius, and its smallest refuted one.

    No radius above `up_to` is tried: by default, one that spans the valid range, or else the data.
    """
    require(options.get("eps") is None, "the radius is what this finds; up_to limits it")
    return certify_samples(model, output, up_to=up_to, each_radius=True, **_source(images, labels), **options)


def _source(images: Any, labels: Any) -> dict[str, Any]:
    names_columns = isinstance(labels, str) or (
        isinstance(labels, list | tuple)
        and hasattr(images, "columns")
        and all(n in list(images.columns) for n in labels)
    )
    if names_columns:
        return {"data": images, "label": labels}
    return {"data": images if labels is None else (images, labels)}


def certify_samples(
    model: Any,
    output: PathLike,
    *,
    each_radius: bool = False,
    up_to: Number | None = None,
    by_hash: bool = False,
    table: PathLike | None = None,
    timeout: float = 300.0,
    jobs: int | None = None,
    progress: bool = False,
    **question: Any,
) -> Report:
    """`question` holds keywords of `outward.check`, which with the same ones demands this very claim.

    `by_hash` leaves the weights and the samples out of the certificate, as is done anyway if they would not fit.
    `table` is a CSV file for each sample's result. `timeout` limits the search beyond intervals and the attack.
    """
    budget, demands = Budget(math.inf, jobs=jobs or cores(), progress=progress), question | {"model": model}
    require_usable_output(output, *files_among(demands))
    require_usable_table(table, output, *files_among(demands))
    own = Demands(**demands).read()
    assert own.model is not None
    with np.errstate(all="ignore"):
        blank = _blank_claim(own, (lambda claim: _greatest_radius(claim, up_to)) if each_radius else None)
        by_hash = by_hash or not _fits(blank)
        with at(own.model.files[0].path), torch_settings(budget.jobs), torch.no_grad():
            found: Certificate = (radii if each_radius else search).search(Findings(blank, by_hash), budget, timeout)
    assert isinstance(found.claim, DatasetClaim)
    notes = ({} if each_radius else note_on_images(found.claim, timeout)) | ({"files": NAMED} if by_hash else {})
    found = replace(found, provenance={"model": ", ".join(Path(file.path).name for file in own.model.files)})
    return with_table(publish(output, found, budget, demands if by_hash else None, **notes), table, own)


def _fits(claim: DatasetClaim) -> bool:
    try:
        require_within_limits(claim)
    except InputError:
        return False
    return True


def _blank_claim(own: OwnFiles, greatest_radius: Callable[[DatasetClaim], Fraction] | None) -> DatasetClaim:
    """The user's question, validated, with no image listed yet."""
    demands, data, changes, none = own.demands, own.data, own.changes, np.zeros(0, np.int32)
    assert own.model is not None and data is not None and changes is not None
    require(greatest_radius or changes.radius is not None, "give a radius: --eps, or one for each feature")
    models = [model_for(file, data.images) for file in own.model.files]
    require(len(models) <= 2, "give one model, or two to compare")
    arithmetic: Any = demands.usual_arithmetic()
    tolerance, labels = demands.exact("tolerance"), np.zeros(len(data), np.int32)
    for file, model in zip(own.model.files, models, strict=True):
        with at(file.path):
            if tolerance is None:
                advice = "export it with its class scores, probabilities or label alone"
                require(len(classifier(model).body.outputs) == 1, f"it has {len(model.outputs)} outputs; {advice}")
            if tolerance is None and len(models) == 1:
                labels = own.labels(classifier(model))
            same_layout = model is models[0] or [p.shape for p in model.inputs] == [p.shape for p in models[0].inputs]
            require(same_layout, "its inputs have another shape than the first model's")
    with at(own.model.files[0].path):
        images = as_model_inputs(data.images, models[0])
    _require_in_range(images, own.divisor(), changes.valid_range)
    claim = DatasetClaim(
        models[0],
        arithmetic,
        images,
        own.divisor(),
        labels,
        changes.radius or Fraction(0),
        changes.valid_range,
        none,
        none,
        images[:0].astype(np.float32),
        default_runtime(arithmetic),
        features=changes.features,
        norm="l2" if demands.norm == "l2" else None,
        tolerance=tolerance,
        targets=targets(data) if tolerance is not None and len(models) == 1 else None,
        other_model=models[1] if models[1:] else None,
        batch=max(BATCH_NUMBERS // images.shape[1], 1) if images.size > BATCH_NUMBERS else None,
    )
    with at(own.model.files[0].path):
        claim.goal  # noqa: B018  (it validates the claim)
    if tolerance is None and claim.other_model is None and claim.classifier.labels is None:
        listed = names(demands.classes) or (data.classes if as_numbers(data.labels) is None else None)
        advice = "list them all in the order of its scores with --classes"
        known = f"the model has {claim.goal.groups} classes, and {len(listed or ())} are named"
        require(not listed or len(listed) == claim.goal.groups, f"{known}; {advice}")
    if tolerance is None and claim.other_model is not None:
        claim = replace(claim, labels=_first_models_labels(claim))
    return claim if greatest_radius is None else replace(claim, radius=greatest_radius(claim))


def _require_in_range(images: Array, divisor: Fraction, ends: tuple[Fraction, Fraction] | None) -> None:
    extremes = [float(images.min()), float(images.max())]
    require(np.isfinite(extremes).all(), "there must be images, and their pixels must be finite")
    if ends and divisor > 0:
        least, most = (Fraction(end) / divisor for end in extremes)
        require(
            ends[0] <= least and most <= ends[1],
            f"the inputs run from {at_least(least)} to {at_most(most)}, outside the valid range; set that range "
            "(--range, valid_range) or the divisor, or normalise inside the model",
        )


def _first_models_labels(claim: DatasetClaim) -> Array:
    size = max(BATCH_NUMBERS // sum(node.size for node in claim.nodes), 1)
    runs = np.split(np.arange(len(claim.labels)), range(size, len(claim.labels), size))
    found = [predictions(claim, run, claim.near.ends(run, Fraction(0)).midpoint())[0] for run in runs]
    return np.concatenate(found).astype(np.int32)


def _greatest_radius(claim: DatasetClaim, up_to: Number | None) -> Fraction:
    if up_to is not None:
        require((radius := exact("--up-to", up_to)) > 0, "--up-to must be above 0")
        return radius
    if claim.valid_range:
        widths = np.full(claim.images.shape[1], float(claim.valid_range[1] - claim.valid_range[0]))
    else:
        free, spread = claim.near.scales.hi > 0, claim.images.max(0).astype(np.float64) - claim.images.min(0)
        widths = spread[free] / float(claim.divisor) / claim.near.scales.hi[free]
    return Fraction(at_most(float(np.linalg.norm(widths, 2 if claim.norm else np.inf)) or 1.0, 2))


def labelled_arrays(images: Any, labels: Any) -> tuple[Array, Array]:
    """From arrays, or from tensors on any device; with no labels, from a DataLoader or a Dataset."""
    if labels is None:
        samples = read_samples(images, Columns(None))
        images, labels = samples.images, samples.labels
    pixels, classes = (a.detach().cpu().numpy() if torch.is_tensor(a) else np.asarray(a) for a in (images, labels))
    require(pixels.dtype in (np.uint8, np.float32), f"the images are {pixels.dtype}; give uint8 or float32")
    require(
        pixels.ndim >= 2 and classes.shape[:1] == pixels.shape[:1], "give a batch of images, and one label for each"
    )
    require(len(pixels) and np.isfinite(pixels).all(), "there must be images, and their pixels must be finite")
    return pixels, classes

"""From the user's model and samples to the claim that a search is given. It lists no sample as certified yet."""

from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from outward.interface.certificates import OwnFiles, at_least, at_most
from outward.interface.commands import at, require
from outward.interface.graphs import Array
from outward.interface.networks import DatasetClaim, Model, classifier, default_runtime
from outward.interface.readers import Number, as_model_inputs, as_numbers, exact, model_for, names, targets
from outward_trainer.accuracy.attack import predictions
from outward_trainer.files.sessions import require_faithful_sessions

BATCH_NUMBERS = 2**21  # of input, in the boxes that a check holds at one time


def blank_claim(own: OwnFiles) -> DatasetClaim:
    """The user's question, validated. Its radius is 0 if they give none."""
    assert own.model is not None and own.data is not None and own.changes is not None
    data, changes, path = own.data, own.changes, own.model.files[0].path
    tolerance, models = own.demands.exact("tolerance"), _models(own)
    is_one_classifier = tolerance is None and len(models) == 1
    arithmetic: Any = own.demands.usual_arithmetic()
    with at(path):
        labels = own.labels(classifier(models[0])) if is_one_classifier else np.zeros(len(data), np.int32)
        images = as_model_inputs(data.images, models[0])
    _require_in_range(images, own.divisor(), changes.valid_range)
    claim = DatasetClaim(
        model=models[0],
        arithmetic=arithmetic,
        images=images,
        divisor=own.divisor(),
        labels=labels,
        radius=changes.radius or Fraction(0),
        valid_range=changes.valid_range,
        certified=np.zeros(0, np.int32),
        refuted=np.zeros(0, np.int32),
        counterexamples=images[:0].astype(np.float32),
        runtime=default_runtime(arithmetic),
        features=changes.features,
        norm="l2" if own.demands.norm == "l2" else None,
        tolerance=tolerance,
        targets=targets(data) if tolerance is not None and len(models) == 1 else None,
        other_model=models[1] if models[1:] else None,
        batch=max(BATCH_NUMBERS // images.shape[1], 1) if images.size > BATCH_NUMBERS else None,
    )
    with at(path):
        claim.goal  # noqa: B018  (it validates the claim)
    require_faithful_sessions(own.model.files, models, arithmetic)
    if is_one_classifier:
        _require_every_class_named(claim, own)
    elif tolerance is None:
        claim = replace(claim, labels=_first_models_labels(claim))
    return claim


def greatest_radius(claim: DatasetClaim, up_to: Number | None) -> Fraction:
    """The user's limit on the search for radii. By default it spans the valid range, or else the data."""
    if up_to is not None:
        require((radius := exact("--up-to", up_to)) > 0, "--up-to must be above 0")
        return radius
    if claim.valid_range:
        widths = np.full(claim.images.shape[1], float(claim.valid_range[1] - claim.valid_range[0]))
    else:
        free, spread = claim.near.scales.hi > 0, claim.images.max(0).astype(np.float64) - claim.images.min(0)
        widths = spread[free] / float(claim.divisor) / claim.near.scales.hi[free]
    return Fraction(at_most(float(np.linalg.norm(widths, 2 if claim.norm else np.inf)) or 1.0, 2))


def _models(own: OwnFiles) -> list[Model]:
    """With their dynamic axes fixed for the samples."""
    assert own.model is not None and own.data is not None
    require(len(own.model.files) <= 2, "give one model, or two to compare")
    models = [model_for(file, own.data.images) for file in own.model.files]
    for file, model in zip(own.model.files, models, strict=True):
        with at(file.path):
            if own.demands.tolerance is None:
                advice = "export it with its class scores, probabilities or label alone"
                require(len(classifier(model).body.outputs) == 1, f"it has {len(model.outputs)} outputs; {advice}")
            same_layout = [port.shape for port in model.inputs] == [port.shape for port in models[0].inputs]
            require(same_layout, "its inputs have another shape than the first model's")
    return models


def _require_in_range(images: Array, divisor: Fraction, ends: tuple[Fraction, Fraction] | None) -> None:
    extremes = [float(images.min()), float(images.max())]
    require(np.isfinite(extremes).all(), "there must be images, and their pixels must be finite")
    if ends and divisor > 0:
        least, most = (Fraction(end) / divisor for end in extremes)
        require(
            ends[0] <= least and most <= ends[1],
            f"the inputs run from {at_least(least)} to {at_most(most)}, outside the valid range; set that range "
            "(--range, valid_range), lift it (--unclipped, valid_range=None), set the divisor, or normalise inside "
            "the model",
        )


def _require_every_class_named(claim: DatasetClaim, own: OwnFiles) -> None:
    """If a folder of pictures lacked a class, each later one would silently move up a place."""
    assert own.data is not None
    listed = names(own.demands.classes) or (own.data.classes if as_numbers(own.data.labels) is None else None)
    if listed and claim.classifier.labels is None:
        require(
            len(listed) == claim.goal.groups,
            f"the model has {claim.goal.groups} classes, and {len(listed)} are named; "
            "list them all in the order of its scores with --classes",
        )


def _first_models_labels(claim: DatasetClaim) -> Array:
    size = max(BATCH_NUMBERS // sum(node.size for node in claim.nodes), 1)
    runs = np.split(np.arange(len(claim.labels)), range(size, len(claim.labels), size))
    found = [predictions(claim, run, claim.near.ends(run, Fraction(0)).midpoint())[0] for run in runs]
    return np.concatenate(found).astype(np.int32)

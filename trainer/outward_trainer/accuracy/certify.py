"""From a model and samples to a checked certificate: of robust accuracy, of each sample's radius, or of agreement."""

import math
import os
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from outward import Report
from outward.interface.certificates import Demands
from outward.interface.commands import PathLike, at, require
from outward.interface.networks import DatasetClaim
from outward.interface.readers import LabelledImages, Number, Options
from outward_trainer.accuracy import radii, search
from outward_trainer.accuracy.claims import blank_claim, greatest_radius
from outward_trainer.accuracy.findings import Findings
from outward_trainer.accuracy.results import require_usable_table, with_table
from outward_trainer.files.certificates import publish, require_usable_output
from outward_trainer.files.inputs import as_demands, file_names, files_among
from outward_trainer.files.limits import is_within_limits
from outward_trainer.options import DEFAULT_SECONDS
from outward_trainer.properties.rounding import note_on_images
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.torch_graph import torch_settings


def certify_dataset(
    model: PathLike, images: Any, labels: Any, radius: Number | None, output: PathLike, **options: Any
) -> Report:
    """Write a certificate of an ONNX model's robust accuracy, and return the checker's report on it.

    `images` and `labels` are arrays or tensors. Or `images` is a DataFrame or a CSV file, and `labels` names its label
    column; or it is a DataLoader, a Dataset, a folder or an .npz file, and `labels` is None.
    The model's input is exactly images/divisor: by default 255 for uint8 and 1 for floats. A float among the other
    numbers stands for its shortest decimal. `options` are those of `certify_samples`.
    """
    require("eps" not in options, "the radius is given once, after the labels")
    return certify_samples(model, output, eps=radius, **_source(images, labels), **options)


def certify_radius(
    model: PathLike, images: Any, labels: Any, output: PathLike, *, up_to: Number | None = None, **options: Any
) -> Report:
    """As `certify_dataset`, with each sample's largest certified radius, and its smallest refuted one.

    No radius above `up_to` is tried: by default, one that spans the valid range, or else the data.
    """
    require(options.get("eps") is None, "the radius is what this finds; up_to limits it")
    return certify_samples(model, output, up_to=up_to, each_radius=True, **_source(images, labels), **options)


def read_given_samples(images: Any, labels: Any, ignore: Any = None) -> LabelledImages:
    """From the arguments of `certify_dataset`."""
    return Options(**_source(images, labels), ignore=ignore).read_samples()


def _source(images: Any, labels: Any) -> dict[str, Any]:
    """The same as keywords of `outward.check`. Beside a DataFrame, a list may hold labels, or names of columns."""
    if labels is None:
        return {"data": images}
    if isinstance(images, str | os.PathLike):
        names_columns = isinstance(labels, str | list | tuple)
        require(names_columns, "a file or a folder brings its own labels; give None, or the name of their column")
    elif isinstance(labels, list | tuple) and hasattr(images, "columns"):
        names_columns = all(name in list(images.columns) for name in labels)
    else:
        names_columns = isinstance(labels, str)
    return {"data": images, "label": labels} if names_columns else {"data": (images, labels)}


def certify_samples(
    model: Any,
    output: PathLike,
    *,
    each_radius: bool = False,
    up_to: Number | None = None,
    by_hash: bool = False,
    table: PathLike | None = None,
    timeout: float = DEFAULT_SECONDS,
    jobs: int | None = None,
    progress: bool = False,
    **question: Any,
) -> Report:
    """`question` holds keywords of `outward.check`, which with the same ones demands this very claim.

    `by_hash` leaves the weights and the samples out of the certificate, as is done anyway if they would not fit.
    `table` is a CSV file for each sample's result. `timeout` limits the search beyond intervals and the attack.
    """
    budget = replace(Budget.asked(timeout, jobs, progress), seconds=math.inf)  # the search starts that clock itself
    demands = as_demands(model, question)
    require(question.get("data") is not None, "give the samples")
    require(each_radius or up_to is None, "up_to is for certify_radius")
    require_usable_output(output, *files_among(demands))
    require_usable_table(table, output, *files_among(demands))
    own = Demands(**demands).read()
    assert own.model is not None and own.changes is not None
    require(each_radius or own.changes.radius is not None, "give a radius: --eps, or one for each feature")
    paths = [file.path for file in own.model.files]
    with np.errstate(all="ignore"):
        blank = blank_claim(own)
        if each_radius:
            blank = replace(blank, radius=greatest_radius(blank, up_to))
        by_hash = by_hash or not is_within_limits(blank)
        with at(paths[0]), torch_settings(budget.jobs), torch.no_grad():
            findings = Findings(blank, by_hash)
            found = (radii if each_radius else search).search(findings, budget, timeout)
    assert isinstance(found.claim, DatasetClaim)
    notes = {} if each_radius else note_on_images(found.claim, timeout)
    while True:
        found = replace(found, provenance={"model": file_names(paths)})
        report = publish(output, found, budget, demands if by_hash else None, **notes)
        # If an earlier file was kept, that may be because the checker refused this one.
        if report.verdict != "unproven" and "ended unproven" not in report.details.get("kept", ""):
            break
        with np.errstate(all="ignore"), torch_settings(budget.jobs), torch.no_grad():
            if not findings.drop_rejected(found):
                break
            found = findings.certificate(budget.part(seconds=timeout))
    return with_table(report, table, own)

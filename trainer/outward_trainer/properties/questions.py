"""Questions about a box, with no VNN-LIB to write: the outputs' range, agreement of two models, and monotonicity."""

from dataclasses import replace
from typing import Any

import numpy as np

from outward import Report
from outward.interface.certificates import Demands
from outward.interface.commands import PathLike, at, require
from outward.interface.networks import Model, NetworkClaim, OutputRange, Question, default_runtime
from outward_trainer.files.certificates import publish, require_usable_output
from outward_trainer.files.inputs import as_demands, file_names, files_among
from outward_trainer.files.limits import require_within_limits
from outward_trainer.files.sessions import require_faithful_sessions
from outward_trainer.options import DEFAULT_SECONDS
from outward_trainer.properties.prove import search
from outward_trainer.properties.ranges import search_range
from outward_trainer.properties.rounding import with_note_on_property
from outward_trainer.prover.budget import Budget


def certify_range(model: PathLike, box: Any, output: PathLike, **options: Any) -> Report:
    """Bound each output over the box, with a witness near each bound. With `bounds`, prove or refute those instead.

    `box` is a CSV file, a DataFrame, a dict from each input's name to its ends, a list of pairs of ends, or one pair.
    """
    require(not _names_a_direction(options), "increasing and decreasing are for certify_monotone")
    return _certify_box([model], output, box=box, **options)


def certify_monotone(model: PathLike, box: Any, output: PathLike, **options: Any) -> Report:
    """That an output never falls as the input `increasing` rises, or never rises as the input `decreasing` does."""
    require(_names_a_direction(options), "name a feature with --increasing or --decreasing")
    return _certify_box([model], output, box=box, **options)


def certify_agreement(model: PathLike, other: PathLike, output: PathLike, **options: Any) -> Report:
    """That two models agree within `tolerance`, or else on their labels: over a `box`, or within `eps` of `data`."""
    require(options.get("box") is not None or options.get("data") is not None, "give --box, or --data and --eps")
    if options.get("box") is not None:
        require(options.pop("table", None) is None, "--table is for --data")
        return _certify_box([model, other], output, **options)
    from outward_trainer.accuracy.certify import certify_samples  # it imports torch

    return certify_samples([model, other], output, **options)


def _names_a_direction(options: dict[str, Any]) -> bool:
    """The options alone decide which question a box is asked, so each call makes sure that it is its own."""
    return options.get("increasing") is not None or options.get("decreasing") is not None


def _certify_box(
    files: list[PathLike],
    output: PathLike,
    *,
    by_hash: bool = False,
    timeout: float = DEFAULT_SECONDS,
    jobs: int | None = None,
    progress: bool = False,
    **question: Any,
) -> Report:
    """`question` holds keywords of `outward.check`, which with the same ones demands this very claim."""
    budget, demands = Budget.asked(timeout, jobs, progress), as_demands(files, question)
    require(question["box"] is not None, "give --box")
    require_usable_output(output, *files_among(demands))
    own = Demands(**demands).read()
    assert own.model is not None and own.sides is not None
    paths, arithmetic = [file.path for file in own.model.files], own.demands.usual_arithmetic()
    with np.errstate(all="ignore"), at(place := ", ".join(map(str, paths))):
        models = own.box_models()
        asked = own.demands.question(own.sides, models)
        finds_bounds = isinstance(asked, OutputRange) and not asked.lower
        claim = None if finds_bounds else _claim(models, asked, arithmetic)
    require_faithful_sessions(own.model.files, models, arithmetic)
    with np.errstate(all="ignore"), at(place):
        if claim is None:
            assert isinstance(asked, OutputRange)
            certificate = search_range(lambda found: _claim(models, found, arithmetic), asked, models[0], budget)
        else:
            certificate = search(claim, budget)
    certificate = replace(certificate, provenance={"model": file_names(paths)})
    report = publish(output, certificate, budget, demands if by_hash else None)
    if report.verdict == "unproven" and arithmetic == "float32" and not finds_bounds:
        return with_note_on_property(report, lambda: _claim(models, asked, "real"), search, timeout)
    return report


def _claim(models: list[Model], question: Question, arithmetic: Any) -> NetworkClaim:
    first, *others = models
    unsafe, runtime = question.property(models), default_runtime(arithmetic)
    claim = NetworkClaim(first, unsafe, arithmetic, runtime, tuple(others) or None, question)
    require_within_limits(claim)
    return claim

"""Queries that leave an input without a bound. The standard allows them, and a counterexample still decides one."""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction

import numpy as np

from outward.interface.certificates import VERSION, Certificate
from outward.interface.commands import InputError, PathLike
from outward.interface.graphs import Interval
from outward.interface.networks import Box, Case, NetworkClaim
from outward.interface.proofs import IntervalRule, Space
from outward.interface.readers import read_variables
from outward_trainer.prover.bounders.cheap_rules import try_rule
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.sketch import Sketch

REACHES = (1, 2**10, 2**20)  # of the trial boxes, in units of the largest end that the query has
TRIAL_SECONDS = 5.0  # a bound that was forgotten should be named soon

Searcher = Callable[[NetworkClaim, Budget], Certificate]


def is_bounded(claim: NetworkClaim) -> bool:
    return _missing_end(claim) is None


def _missing_end(claim: NetworkClaim) -> tuple[int, str] | None:
    """The first input that neither has nor is given an end, and which end it is."""
    for case, boxes in zip(claim.property.cases, claim.boxes, strict=True):
        for side, ends in (("lower", boxes.lo), ("upper", boxes.hi)) if case.region else ():
            if np.isinf(ends).any():
                return int(np.isinf(ends[0]).argmax()), side
    return None


def decide_unbounded(searcher: Searcher, claim: NetworkClaim, spec: PathLike, budget: Budget) -> Certificate:
    """A proof by intervals alone, or a counterexample from ever larger boxes. An error if there is neither."""
    sketches = [Sketch(Space(obligation)) for obligation in claim.obligations]
    if not any(len(try_rule(sketch, sketch.space.roots(), IntervalRule()).lo) for sketch in sketches):
        return Certificate(VERSION, claim, tuple(sketch.proof() for sketch in sketches))
    for reach in REACHES:
        cases = tuple(_cut(case, boxes, reach) for case, boxes in zip(claim.property.cases, claim.boxes, strict=True))
        trial = replace(claim, property=replace(claim.property, cases=cases), implied_ends=None)
        points = searcher(trial, budget.part(0.5, TRIAL_SECONDS)).counterexample
        if points and claim.refuted_by(points):
            return Certificate(VERSION, claim, counterexample=points)
    number, side = _missing_end(claim) or (0, "")
    raise InputError(
        f"{spec}: the input {read_variables(spec).name(number)} has no {side} bound, and no linear constraints imply "
        "one; no counterexample was found, and a proof needs every input bounded"
    )


def _cut(case: Case, enclosure: Interval, reach: int) -> Case:
    if (region := case.region) is None:
        return case
    ends = np.abs(np.concatenate([enclosure.lo[0], enclosure.hi[0]]))
    limit = min(2 * reach * ends[np.isfinite(ends)].max(initial=1.0), np.finfo(float).max)
    lo, hi = enclosure.lo[0].clip(-limit, limit), enclosure.hi[0].clip(-limit, limit)
    lower = tuple(Fraction(own) if end is None else end for end, own in zip(region.lower, lo.tolist(), strict=True))
    upper = tuple(Fraction(own) if end is None else end for end, own in zip(region.upper, hi.tolist(), strict=True))
    strict = [tuple(i for i in each if lower[i] < upper[i]) for each in (region.strict_lower, region.strict_upper)]
    return Case((Box(lower, tuple(map(max, lower, upper)), *strict),), case.alternatives)

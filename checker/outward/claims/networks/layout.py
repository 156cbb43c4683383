"""How the cases of a property become obligations. `proofs/queries.md` shows that neither saving here loses a point."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from outward.claims.networks.property import Box, Case, Comparison, Property, Region
from outward.errors import require
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array, float_above, float_below

ALWAYS = Comparison((), Fraction(-1), False)


@dataclass
class Pool:
    """Cases whose alternatives differ at most in their constants. They have one obligation between them."""

    cases: list[int]
    rows: list[list[int]]  # the alternatives, as numbers of comparisons
    comparisons: list[list[Comparison]]  # of each case

    @cached_property
    def varying(self) -> list[int]:
        """The comparisons whose constant is not the same in all the cases. Each such constant is an extra input."""
        first, *others = self.comparisons
        return [i for i, each in enumerate(first) if any(other[i].constant != each.constant for other in others)]

    def name(self) -> str:
        first, *others = self.cases
        if others:
            return f"case {first + 1} and the {len(others):,} like it are unreachable"
        return f"case {first + 1} is unreachable"


def pools(spec: Property, together: bool, implicit: set[Comparison]) -> list[Pool]:
    """One for each case, unless `together` (lemma `pooled-cases`). The comparisons in `implicit` are left out."""
    found: dict[object, Pool] = {}
    for number, case in enumerate(spec.cases):
        numbers: dict[Comparison, int] = {}
        kept = [[each for each in alternative if each not in implicit] or [ALWAYS] for alternative in case.alternatives]
        rows = [[numbers.setdefault(each, len(numbers)) for each in alternative] for alternative in kept]
        all_but_constants = (tuple(map(tuple, rows)), tuple((each.terms, each.strict) for each in numbers))
        pool = found.setdefault(all_but_constants if together else number, Pool([], rows, []))
        pool.cases.append(number)
        pool.comparisons.append(list(numbers))
    return list(found.values())


def equated_inputs(spec: Property, boxes: list[Interval]) -> tuple[Array, set[Comparison]]:
    """For each input, the first that every alternative makes it equal to; and the comparisons that say so.

    The networks read only that first input. `boxes` has those of each case. If the sides of equal inputs do not meet in
    one of them, nothing is merged: the comparisons are then what refutes that box (lemma `equated-inputs`).
    """
    unmerged, sources = (np.arange(spec.inputs), set[Comparison]()), np.arange(spec.inputs)
    if len(spec.declared_networks()) < 2 or not spec.cases:
        return unmerged
    common = set.intersection(*(set(case.common_comparisons()) for case in spec.cases))
    implicit = set()
    for comparison in common:
        variables = [variable for variable, _ in comparison.terms]
        if len(variables) != 2 or max(variables) >= spec.inputs:
            continue
        if (both_ways := {_at_most(*variables), _at_most(*variables[::-1])}) <= common:
            implicit |= both_ways
            first, second = sorted(sources[variables])
            sources[sources == second] = first
    met = [merged(each, sources) for each in boxes]
    return (sources, implicit) if all((each.lo <= each.hi).all() for each in met) else unmerged


def _at_most(low: int, high: int) -> Comparison:
    return Comparison(tuple(sorted([(low, Fraction(1)), (high, Fraction(-1))])), Fraction(0), False)


def merged(boxes: Interval, sources: Array) -> Interval:
    """Equal inputs lie where their sides meet. An input that nothing reads any more is fixed at 0."""
    spare = np.flatnonzero(sources != np.arange(len(sources)))
    if not len(spare):
        return boxes
    lo, hi = boxes.lo.copy(), boxes.hi.copy()
    np.maximum.at(lo.T, sources[spare], boxes.lo.T[spare])
    np.minimum.at(hi.T, sources[spare], boxes.hi.T[spare])
    lo[:, spare] = hi[:, spare] = 0
    return Interval(lo, hi)


def require_input_sets(case: Case, inputs: int) -> None:
    require(case.input_sets and case.alternatives, "a case needs a box and an alternative")
    require(not (case.boxes and case.region), "a case has boxes or a region, and not both")
    for box in case.input_sets:
        require(len(box.lower) == len(box.upper) == inputs, "a box has the wrong number of inputs")
        require(all(0 <= i < inputs for i in box.strict_lower + box.strict_upper), "there is no such input")
        require(not _is_empty(box), "a box is empty")


def _is_empty(box: Box | Region) -> bool:
    pinched = any(
        box.lower[i] is not None and box.lower[i] == box.upper[i] for i in box.strict_lower + box.strict_upper
    )
    sides = zip(box.lower, box.upper, strict=True)
    return pinched or any(lo is not hi and lo is not None and hi is not None and lo > hi for lo, hi in sides)


class BoxRounder:
    """Rounds boxes outward to floats. Their ends repeat, so each object is rounded once."""

    def __init__(self) -> None:
        self._below: dict[int, float] = {}  # by identity: the property keeps every end alive
        self._above: dict[int, float] = {}

    def __call__(self, boxes: tuple[Box, ...]) -> Interval:
        lo, hi = np.empty((2, len(boxes), len(boxes[0].lower)))
        for row, box in enumerate(boxes):
            lo[row] = _rounded_once(box.lower, float_below, self._below)
            hi[row] = _rounded_once(box.upper, float_above, self._above)
        return Interval(lo, hi)


def _rounded_once(
    ends: tuple[Fraction, ...], rounded: Callable[[Fraction], float], known: dict[int, float]
) -> list[float]:
    new = {id(end): end for end in ends if id(end) not in known}
    known |= {identity: rounded(end) for identity, end in new.items()}
    return list(map(known.__getitem__, map(id, ends)))

"""Decides whether a point is a counterexample to a property of networks. `proofs/queries.md` argues it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING

import numpy as np

from outward.claims.networks import binary32
from outward.claims.networks.arithmetic import replayed, widened
from outward.claims.networks.lowering import input_size
from outward.claims.networks.property import Affine, Box, Case, Comparison, Operation, Property, Region
from outward.claims.networks.terms import operations_behind
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.enclosures.exact import MAX_BITS, exact_value
from outward.kernel.proof.points import Point, bounds_on, breaks, guards_hold, met, tight_bounds_on

if TYPE_CHECKING:
    from outward.claims.networks.network import NetworkClaim

Range = tuple[Fraction, Fraction] | None  # the least and the greatest that a value may be; None if nothing is known


def unsafe_point(claim: NetworkClaim, point: Point, is_unsafe: Callable[..., bool] | None = None) -> Point | None:
    """`point`, as it lies in the property's own input set, if it is sure to be unsafe: by another checker, if given."""
    single = claim.arithmetic == "float32"
    for number, pool in enumerate(claim.pools):
        for place, case in enumerate(pool.cases):
            found = (_inside(box, point, single) for box in claim.property.cases[case].input_sets)
            if (inside := next(filter(None, found), None)) is None:
                continue
            # The graph reads one of each set of inputs that the property equates, so the others must match it.
            equated = inside == tuple(inside[source] for source in claim.sources.tolist())
            if not (equated and (is_unsafe or _is_unsafe)(claim, number, place, inside)):
                continue
            around = _around(claim, inside, claim.extra_inputs(pool, place))
            if guards_hold(claim.output.graph, around, others=claim.ranked_scores).all():
                return inside
    return None


def _around(claim: NetworkClaim, point: Point, constants: Point) -> Interval:
    """The graph's inputs, with every value that the arithmetic may round the point to."""
    around = Interval.around(point + constants)[None]
    around[:, : len(point)] = widened(around[:, : len(point)], claim.arithmetic)
    return around


def _inside(box: Box | Region, point: Point, single: bool) -> Point | None:
    """The point, if it lies in the box; with `single`, it must consist of float32 numbers.

    A side that holds no float32, such as one fixed at 0.1, cannot give one. There the coordinate stands for the side,
    all of whose points round to the same two neighbours, and the side's midpoint is returned.
    """
    found, strict_lower, strict_upper = [], set(box.strict_lower), set(box.strict_upper)
    for i, (lo, x, hi) in enumerate(zip(box.lower, point, box.upper, strict=True)):
        above = lo is None or (lo < x if i in strict_lower else lo <= x)
        below = hi is None or (x < hi if i in strict_upper else x <= hi)
        if above and below and (not single or _is_float32(x)):
            found.append(x)
        elif single and lo is not None and hi is not None and binary32.below(lo) <= x <= binary32.above(hi):
            if binary32.above(lo, i in strict_lower) <= binary32.below(hi, i in strict_upper):
                return None
            found.append((lo + hi) / 2)
        else:
            return None
    return tuple(found)


def _is_float32(value: Fraction) -> bool:
    return abs(value) <= binary32.LARGEST and float(np.float32(value)) == value


def _is_unsafe(claim: NetworkClaim, number: int, place: int, point: Point) -> bool:
    """Whether the point meets an alternative of the case at `place` in pool `number`.

    In float32 it must do so in every execution, on whichever neighbour a coordinate is rounded to; or else be a
    float32 point that does so in the one execution which is replayed here.
    """
    obligation, case = claim.safety[number], claim.property.cases[claim.pools[number].cases[place]]
    constants = claim.extra_inputs(claim.pools[number], place)
    around = _around(claim, point, constants)
    if not met(obligation, np.fmax(bounds_on(obligation.terms, around).lo, -np.inf)).any():
        return False
    sharp = claim.arithmetic == "real" or all(map(_is_float32, point))
    if sharp and breaks(obligation, point + constants):
        return True
    if not sharp and met(obligation, tight_bounds_on(obligation.terms, around).hi).any():
        return True
    # The obligation's bounds cannot show an equality, nor follow the rounding of a term. Exact ranges can.
    inputs = _points(point) if sharp else _ranges(around[0, : len(point)])
    results = _results(claim, point + constants if sharp else None, around)
    return any(meets(claim.property, case, inputs + each) for each in results)


def _results(claim: NetworkClaim, point: Point | None, around: Interval) -> Iterator[list[Range]]:
    """What the networks compute, in each way that it can be known. The cheapest comes first."""
    types = {result.element_type for network in claim.property.declared_networks() for result in network.results}
    for bound in (bounds_on, tight_bounds_on):
        bounds = bound(claim.output, around)
        lo, hi = (np.broadcast_to(end, (1, claim.output.size))[0] for end in (bounds.lo, bounds.hi))
        if types == {"float32"} and claim.arithmetic == "float32":  # each result is a float32 within its bounds
            lo, hi = widened(Interval.of(lo), "float32").hi, widened(Interval.of(hi), "float32").lo
        yield _ranges(Interval(lo, hi))
    if point is None:
        return
    if claim.arithmetic == "real":
        values = [exact_value(claim.output, point)]
    else:
        starts = np.cumsum([0, *map(input_size, claim.declared_models)])
        values = [replayed(model, point[starts[i] : starts[i + 1]]) for i, model in enumerate(claim.declared_models)]
    known = [each for each in values if each is not None]
    if len(known) == len(values):
        yield _points(np.concatenate(known).tolist())


def _points(values: Sequence[Fraction]) -> list[Range]:
    return [(value, value) for value in values]


def _ranges(bounds: Interval) -> list[Range]:
    ends = zip(bounds.lo.tolist(), bounds.hi.tolist(), strict=True)
    return [(Fraction(lo), Fraction(hi)) if math.isfinite(lo) and math.isfinite(hi) else None for lo, hi in ends]


def meets(spec: Property, case: Case, known: list[Range]) -> bool:
    """Whether some alternative is met for all values of the inputs and results within their ranges."""
    values, comparisons = dict(enumerate(known)), case.comparisons()
    for variable, operation in operations_behind(spec, comparisons).items():
        values[variable] = _operate(operation, values, spec.element_type == "float32")
    sure = set()
    for comparison in comparisons:
        if (value := _evaluate(comparison, values)) and (value[1] < 0 if comparison.strict else value[1] <= 0):
            sure.add(comparison)
    return any(sure.issuperset(alternative) for alternative in case.alternatives)


def _evaluate(form: Affine | Comparison, values: dict[int, Range]) -> Range:
    lo = hi = form.constant
    for variable, coefficient in form.terms:
        if (value := values[variable]) is None:
            return None
        least, most = sorted(coefficient * end for end in value)
        lo, hi = lo + least, hi + most
    return lo, hi


def _operate(operation: Operation, values: dict[int, Range], rounds: bool) -> Range:
    """Rounding is monotone, so the ends of a range round to the ends of the result's. None after an overflow."""
    result = _evaluate(operation.operands[0], values)
    for operand in operation.operands[1:]:
        if result is None or (other := _evaluate(operand, values)) is None:
            return None
        corners = [a + b if operation.operator == "+" else a * b for a in result for b in other]
        result = min(corners), max(corners)
        if rounds:
            result = binary32.nearest(result[0]), binary32.nearest(result[1])
            if max(map(abs, result)) > binary32.LARGEST:
                return None
        elif any(end.numerator.bit_length() + end.denominator.bit_length() > MAX_BITS for end in result):
            return None
    return result

"""Brings and/or formulas over comparisons into the cases of a property, within a limit on the work.

A formula is a union of parts. A part is (any of its boxes) and (any of its alternatives). Keeping those two apart
spares a copy of the box for each alternative.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import chain, product
from typing import Any

from outward.claims.networks.property import Box, Case, Comparison
from outward.errors import InputError

MAX_WORK = 2**24
LIST_COST = 16  # a new list takes about the memory of this many entries

Bound = tuple[int, bool, Fraction, bool]  # the input, whether it is an upper bound, the value, whether it is strict
Options = Sequence[Sequence[Any]]  # a disjunction of conjunctions: of bounds, or of the numbers of comparisons
Formula = list[tuple[Options, Options]]
ALWAYS: Options = ((),)


class NormalForm:
    def __init__(self) -> None:
        self._comparisons: dict[Comparison, int] = {}
        self._work = 0

    def spend(self, work: int) -> None:
        self._work += work
        if self._work > MAX_WORK:
            raise InputError(f"the property is too large: its normal form takes more than {MAX_WORK:,} steps")

    def bound(self, bound: Bound) -> Formula:
        return [(((bound,),), ALWAYS)]

    def comparison(self, comparison: Comparison) -> Formula:
        return [(ALWAYS, ((self._comparisons.setdefault(comparison, len(self._comparisons)),),))]

    def any_of(self, formulas: Sequence[Formula]) -> Formula:
        boxes: list[Sequence[Bound]] = []
        alternatives: list[Sequence[int]] = []
        mixed = []
        for part in chain.from_iterable(formulas):
            self.spend(len(part[0]) + len(part[1]))
            if part[0] is ALWAYS:
                alternatives += part[1]
            elif part[1] is ALWAYS:
                boxes += part[0]
            else:
                mixed.append(part)
        return [part for part in [(ALWAYS, alternatives), (boxes, ALWAYS), *mixed] if all(part)]

    def all_of(self, formulas: Sequence[Formula]) -> Formula:
        self._reserve_product(formulas)
        return [
            (self._conjoin([part[0] for part in parts]), self._conjoin([part[1] for part in parts]))
            for parts in product(*formulas)
        ]

    def _reserve_product(self, factors: Sequence[Sequence[Any]]) -> int:
        size = 1
        for factor in factors:
            size = min(size * len(factor), MAX_WORK)
        self.spend(size * (len(factors) + LIST_COST))
        return size

    def _conjoin(self, factors: list[Options]) -> Options:
        factors = [options for options in factors if options is not ALWAYS]
        if len(factors) < 2:
            return factors[0] if factors else ALWAYS
        size = self._reserve_product(factors)
        self.spend(sum(sum(map(len, options)) * size // len(options) for options in factors))
        return [list(chain.from_iterable(choice)) for choice in product(*factors)]

    def cases(self, formula: Formula, inputs: int, name: Callable[[int], str]) -> tuple[Case, ...]:
        """Equal boxes pool their alternatives; then boxes with equal alternatives share a case."""
        pooled: dict[Any, tuple[Box, set[tuple[int, ...]]]] = {}
        for boxes, alternatives in formula:
            self.spend(len(boxes) * (inputs + len(alternatives) + sum(map(len, alternatives))) + sum(map(len, boxes)))
            distinct = {tuple(sorted(set(alternative))) for alternative in alternatives}
            for box in filter(None, (_box(bounds, inputs, name) for bounds in boxes)):
                ends = tuple(map(Fraction.as_integer_ratio, box.lower + box.upper))  # Fractions are slow to hash
                pooled.setdefault((ends, box.strict_lower, box.strict_upper), (box, set()))[1].update(distinct)
        shared: dict[tuple[tuple[int, ...], ...], list[Box]] = {}
        for box, distinct in pooled.values():
            shared.setdefault(((),) if () in distinct else tuple(sorted(distinct)), []).append(box)
        comparisons = list(self._comparisons)
        return tuple(
            Case(tuple(boxes), tuple(tuple(comparisons[i] for i in alternative) for alternative in alternatives))
            for alternatives, boxes in shared.items()
        )


def _box(bounds: Sequence[Bound], inputs: int, name: Callable[[int], str]) -> Box | None:
    """None if it is empty."""
    lower: dict[int, Fraction] = {}
    upper: dict[int, Fraction] = {}
    strict_lower: set[int] = set()
    strict_upper: set[int] = set()
    for i, is_upper, value, strict in bounds:
        ends, left_out = (upper, strict_upper) if is_upper else (lower, strict_lower)
        if i not in ends or (value < ends[i] if is_upper else value > ends[i]):
            ends[i] = value
            left_out.discard(i)
        if strict and value == ends[i]:
            left_out.add(i)
    for i in lower.keys() & upper.keys():
        if lower[i] >= upper[i] if i in strict_lower or i in strict_upper else lower[i] > upper[i]:
            return None
    for side, ends in (("lower", lower), ("upper", upper)):
        if len(ends) < inputs:
            raise InputError(f"the input {name(next(i for i in range(inputs) if i not in ends))} has no {side} bound")
    lows, highs = (tuple(map(ends.__getitem__, range(inputs))) for ends in (lower, upper))
    return Box(lows, highs, tuple(sorted(strict_lower)), tuple(sorted(strict_upper)))

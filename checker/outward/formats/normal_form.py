"""Brings and/or formulas over comparisons into the cases of a property, within a limit on the work.

A formula is a union of parts. A part is (any of its boxes) and (any of its alternatives). Keeping those two apart
spares a copy of the box for each alternative.
"""

from collections.abc import Sequence
from fractions import Fraction
from itertools import chain, product
from typing import Any

from outward.claims.networks.property import Box, Case, Comparison, Region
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
        self._end_numbers: dict[Fraction | None, int] = {}
        self._end_numbers_by_identity: dict[int, int] = {}

    def spend(self, work: int) -> None:
        self._work += work
        if self._work > MAX_WORK:
            raise InputError(f"the property is too large: its normal form takes more than {MAX_WORK:,} steps")

    def bounds(self, bounds: Sequence[Bound]) -> Formula:
        """Where all of them hold."""
        return [((bounds,), ALWAYS)]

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

    def cases(self, formula: Formula, inputs: int, from_inputs: set[int]) -> tuple[Case, ...]:
        """Equal boxes pool their alternatives; then boxes with equal alternatives are one case.

        `from_inputs` holds the variables that depend on no network.
        """
        comparisons = list(self._comparisons)

        def spelled(alternatives: Options) -> tuple[tuple[Comparison, ...], ...]:
            return tuple(tuple(comparisons[i] for i in alternative) for alternative in alternatives)

        constraints = {i for i, c in enumerate(comparisons) if all(read in from_inputs for read, _ in c.terms)}
        boxes_of: dict[Options, list[Box]] = {}
        regions = []
        for box, distinct in self._pooled(formula, inputs):
            alternatives = ALWAYS if () in distinct else tuple(sorted(distinct))
            if isinstance(box, Box):
                boxes_of.setdefault(alternatives, []).append(box)
            else:
                groups = _by_constraints(alternatives, constraints)
                self.spend(len(groups) * inputs)
                regions += [Case((), spelled(group), box) for group in groups]
        return (*(Case(tuple(boxes), spelled(alternatives)) for alternatives, boxes in boxes_of.items()), *regions)

    def _pooled(self, formula: Formula, inputs: int) -> list[tuple[Box | Region, set[tuple[int, ...]]]]:
        """Each distinct box that is not empty, with all the alternatives that go with it."""
        pooled: dict[Any, tuple[Box | Region, set[tuple[int, ...]]]] = {}
        for boxes, alternatives in formula:
            self.spend(len(boxes) * (inputs + len(alternatives) + sum(map(len, alternatives))) + sum(map(len, boxes)))
            distinct = {tuple(sorted(set(alternative))) for alternative in alternatives}
            for box in filter(None, (_box(bounds, inputs) for bounds in boxes)):
                key = (self._numbered(box.lower + box.upper), box.strict_lower, box.strict_upper)
                pooled.setdefault(key, (box, set()))[1].update(distinct)
        return list(pooled.values())

    def _numbered(self, ends: tuple[Fraction | None, ...]) -> tuple[int, ...]:
        """Equal ends get equal numbers. Fractions are slow to hash, so each object is hashed once.

        The formula keeps every end alive, so no identity is used twice.
        """
        known = self._end_numbers_by_identity
        for identity, end in dict(zip(map(id, ends), ends, strict=True)).items():
            if identity not in known:
                known[identity] = self._end_numbers.setdefault(end, len(self._end_numbers))
        return tuple(map(known.__getitem__, map(id, ends)))


def _by_constraints(alternatives: Options, constraints: set[int]) -> list[Options]:
    """Only the comparisons that all of a case's alternatives have can bound its region, so those that differ part."""
    groups: dict[frozenset[int], list[Sequence[int]]] = {}
    for alternative in alternatives:
        groups.setdefault(frozenset(constraints.intersection(alternative)), []).append(alternative)
    return list(groups.values())


def _box(bounds: Sequence[Bound], inputs: int) -> Box | Region | None:
    """A region if an end is missing, and None if it is empty."""
    lower: dict[int, Fraction] = {}
    upper: dict[int, Fraction] = {}
    strict_lower: set[int] = set()
    strict_upper: set[int] = set()
    for i, is_upper, value, strict in bounds:
        ends = upper if is_upper else lower
        if i not in ends:
            ends[i] = value
        elif value < ends[i] if is_upper else value > ends[i]:
            ends[i] = value
            (strict_upper if is_upper else strict_lower).discard(i)
        if strict and value == ends[i]:
            (strict_upper if is_upper else strict_lower).add(i)
    sides = lower.keys() & upper.keys()
    if any(lower[i] is not upper[i] and lower[i] > upper[i] for i in sides):
        return None
    if any(lower[i] == upper[i] for i in sides & (strict_lower | strict_upper)):
        return None
    left_out, every = (tuple(sorted(strict_lower)), tuple(sorted(strict_upper))), range(inputs)
    if len(sides) < inputs:
        return Region(tuple(map(lower.get, every)), tuple(map(upper.get, every)), *left_out)
    return Box(tuple(map(lower.__getitem__, every)), tuple(map(upper.__getitem__, every)), *left_out)

"""Turns likely points into checked counterexamples."""

from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from itertools import product

import numpy as np

from outward.interface.graphs import Array, Interval
from outward.interface.networks import Box, NetworkClaim, Region, binary32, widened
from outward.interface.proofs import Point, Space
from outward_trainer.properties.equalities import ExactEqualities
from outward_trainer.prover.attacks.sampling import clearance, descend, terms_at

DOUBTFUL_TRIES = 24  # exact arithmetic is slow, so only so many points that intervals cannot decide get it
SMALL_GRAPH = 2048
MOST_PROJECTED = 64  # of the points in one call, where they must first be moved onto equalities


class WitnessFinder:
    """Prefers float32 points well inside the unsafe set, which violate the property in a runtime too.

    It is given points of the space of `claim.safety[number]`, and returns one of the property's own inputs.
    """

    def __init__(self, claim: NetworkClaim, number: int, space: Space) -> None:
        self.claim, self.number, self.space, self.pool = claim, number, space, claim.pools[number]
        self.tries = DOUBTFUL_TRIES if space.size <= SMALL_GRAPH else 0

    @cached_property
    def screen(self) -> Space:
        """Over the reals, intervals at a point are narrow enough to say which points are worth a full check."""
        return self.space if self.claim.arithmetic == "real" else Space(_over_the_reals(self.claim).safety[self.number])

    @cached_property
    def equalities(self) -> ExactEqualities:
        """Those in every alternative of every case of the pool."""
        common = set.intersection(*map(set, self.pool.rows)).difference(self.pool.varying)
        return ExactEqualities(
            self.claim.property, [self.pool.comparisons[0][i] for i in sorted(common)], self.claim.sources
        )

    def __call__(self, points: Array) -> Point | None:
        if self.equalities.forms:
            points = points[np.argsort(clearance(self.screen, terms_at(self.screen, points).hi))[:MOST_PROJECTED]]
            points = self.equalities.nearby(points, self._boxes_of(points))
        terms = self._terms(self.screen, points)
        most = clearance(self.screen, terms.hi)
        if (most < 0).any():
            sure = points[np.argsort(most)[: min((most < 0).sum(), 4)]]
            return self._first_checked([*self._deeper(sure), *sure])
        if not self.tries:
            return None
        terms = terms if self.screen is self.space else self._terms(self.space, points)
        doubtful = np.flatnonzero(clearance(self.space, terms.lo) <= 0)
        order = doubtful[np.argsort(clearance(self.space, terms.midpoint())[doubtful], kind="stable")]
        chosen = list({points[i].tobytes(): points[i] for i in order}.values())[: min(self.tries, DOUBTFUL_TRIES // 2)]
        self.tries -= len(chosen)
        return self._first_checked(chosen)

    def _terms(self, space: Space, points: Array) -> Interval:
        """The equalities count as met, since `_exact` will meet them."""
        terms = terms_at(space, points)
        if self.equalities.forms:
            settled = [i for i, each in enumerate(self.pool.comparisons[0]) if each in self.equalities.comparisons]
            terms.lo[:, settled] = terms.hi[:, settled] = -1.0
        return terms

    def _deeper(self, points: Array) -> list[Array]:
        if self.equalities.forms:
            return []
        deeper = descend(self.screen, points, self._boxes_of(points), steps=8, stride=0.02)
        return list(deeper[np.argsort(clearance(self.screen, terms_at(self.screen, deeper).hi))])

    def _first_checked(self, points: list[Array]) -> Point | None:
        tried = set()
        for single, point in product((True, False), points):
            exact = self._exact(point, single)
            if exact not in tried and self.claim.refuted_by({"input": exact}):
                return exact
            tried.add(exact)
        return None

    def _box_number(self, point: Array) -> int:
        boxes = self.space.obligation.boxes
        return int(np.maximum(boxes.lo - point, point - boxes.hi).clip(0).sum(1).argmin())

    def _boxes_of(self, points: Array) -> Interval:
        return self.space.obligation.boxes[[self._box_number(point) for point in points]]

    def _exact(self, point: Array, single: bool) -> Point:
        """The nearest point of the user's box; of float32 numbers, where `single` is set and a side holds one."""
        sources, single = self.claim.sources.tolist(), single or self.claim.arithmetic == "float32"
        lower, upper = self._exact_ends(self._box_number(point))
        point = np.nan_to_num(point[: len(sources)])
        if single:
            lo, hi = widened(Interval.around(lower), "float32").hi, widened(Interval.around(upper), "float32").lo
            rounded = point.astype(np.float32).astype(np.float64)
            point = np.where((lo <= hi) & np.isfinite(rounded), np.clip(rounded, lo, hi), point)
        exact = [min(max(Fraction(x), lo), hi) for x, lo, hi in zip(point.tolist(), lower, upper, strict=True)]
        if self.equalities.forms:
            exact = self.equalities.exactly(exact, lower, upper)
        return tuple(exact[source] for source in sources)

    def _exact_ends(self, number: int) -> tuple[list[Fraction], list[Fraction]]:
        """Of a closed box inside the user's. An input that stands for several keeps to the sides of them all."""
        cases, boxes = self.claim.property.cases, self.space.obligation.boxes
        box: Box | Region = [box for case in self.pool.cases for box in cases[case].input_sets][number]
        sources = self.claim.sources.tolist()
        lower, upper = (
            [Fraction(floats[sources[i]]) if end is None else end for i, end in enumerate(ends)]
            for ends, floats in ((box.lower, boxes.lo[number]), (box.upper, boxes.hi[number]))
        )
        for i in box.strict_lower:
            lower[i] = _just_above(lower[i], upper[i])
        for i in box.strict_upper:
            upper[i] = -_just_above(-upper[i], -lower[i])
        for i, source in enumerate(sources):
            if source != i:
                lower[source], upper[source] = max(lower[source], lower[i]), min(upper[source], upper[i])
        return lower, upper


def _just_above(end: Fraction, other: Fraction) -> Fraction:
    """It passes over no float32 number, except near 0, where they lie far closer than any search can tell."""
    step = end + (other - end) / 2**30
    return min(step, binary32.above(end, strict=True)) if end else step


def _over_the_reals(claim: NetworkClaim) -> NetworkClaim:
    """Kept with the claim, since all its obligations need the same one."""
    if "over_the_reals" not in vars(claim):
        real = replace(claim.property, element_type="real")
        vars(claim)["over_the_reals"] = replace(claim, property=real, arithmetic="real", runtime=None)
    return vars(claim)["over_the_reals"]

"""Turns likely points into checked counterexamples."""

from dataclasses import replace
from fractions import Fraction
from itertools import product

import numpy as np

from outward.claims.networks.arithmetic import widened
from outward.claims.networks.network import NetworkClaim
from outward.claims.networks.property import Box
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.proof.cells import Space
from outward.kernel.proof.points import Point
from outward_trainer.prover.attacks.sampling import clearance, descend, terms_at

DOUBTFUL_TRIES = 24  # exact arithmetic is slow, so only so many points that intervals cannot decide get it
SMALL_GRAPH = 2048


class WitnessFinder:
    """Prefers float32 points well inside the unsafe set, which violate the property in a runtime too."""

    def __init__(self, claim: NetworkClaim, number: int, space: Space) -> None:
        self.claim, self.case, self.space = claim, claim.property.cases[number], space
        self.tries = DOUBTFUL_TRIES if space.size <= SMALL_GRAPH else 0
        real = NetworkClaim(claim.model, replace(claim.property, element_type="real"), "real")
        # Over the reals, intervals at a point are narrow enough to say which points are worth a full check.
        self.screen = space if claim.arithmetic == "real" else Space(real.safety[number])

    def __call__(self, points: Array) -> Point | None:
        terms = terms_at(self.screen, points)
        most = clearance(self.screen, terms.hi)
        if (most < 0).any():
            sure = points[np.argsort(most)[: min((most < 0).sum(), 4)]]
            boxes = self.space.obligation.boxes[[self._box_number(point) for point in sure]]
            deeper = descend(self.screen, sure, boxes, steps=8, stride=0.02)
            deeper = deeper[np.argsort(clearance(self.screen, terms_at(self.screen, deeper).hi))]
            return self._first_checked([*deeper, *sure])
        if not self.tries:
            return None
        terms = terms if self.screen is self.space else terms_at(self.space, points)
        doubtful = np.flatnonzero(clearance(self.space, terms.lo) <= 0)
        order = doubtful[np.argsort(clearance(self.space, terms.midpoint())[doubtful], kind="stable")]
        chosen = list({points[i].tobytes(): points[i] for i in order}.values())[: min(self.tries, DOUBTFUL_TRIES // 2)]
        self.tries -= len(chosen)
        return self._first_checked(chosen)

    def _first_checked(self, points: list[Array]) -> Point | None:
        tried = set()
        for single, point in product((True, False), points):
            exact = self._exact(point, self.case.boxes[self._box_number(point)], single)
            if exact not in tried and self.claim.refuted_by({"input": exact}):
                return exact
            tried.add(exact)
        return None

    def _box_number(self, point: Array) -> int:
        boxes = self.space.obligation.boxes
        return int(np.maximum(boxes.lo - point, point - boxes.hi).clip(0).sum(1).argmin())

    def _exact(self, point: Array, box: Box, single: bool) -> Point:
        """The nearest point of the exact box; of float32 numbers, where `single` is set and a side holds one."""
        lower, upper = list(box.lower), list(box.upper)
        for i in box.strict_lower:
            lower[i] += (box.upper[i] - box.lower[i]) / 2**30
        for i in box.strict_upper:
            upper[i] -= (box.upper[i] - box.lower[i]) / 2**30
        rounded = point.astype(np.float32).astype(np.float64)
        if single:
            lo, hi = widened(Interval.around(lower), "float32").hi, widened(Interval.around(upper), "float32").lo
            point = np.where((lo <= hi) & np.isfinite(rounded), np.clip(rounded, lo, hi), point)
        if self.claim.arithmetic == "float32":
            return tuple(map(Fraction, np.nan_to_num(point.astype(np.float32)).tolist()))
        return tuple(
            min(max(Fraction(x), lo), hi) for x, lo, hi in zip(np.nan_to_num(point), lower, upper, strict=True)
        )

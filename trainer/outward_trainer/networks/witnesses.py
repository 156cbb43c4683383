"""Turns likely points into checked counterexamples."""

from fractions import Fraction

import numpy as np

from outward.arithmetic.interval import Interval
from outward.arithmetic.rounding import Array
from outward.claims.network import NetworkClaim, widened
from outward.claims.property import Box, Case
from outward.proof.cells import Space
from outward.proof.points import Point
from outward_trainer.search.attack import clearance, descend, terms_at

DOUBTFUL_TRIES = 24  # exact arithmetic is slow, so only so many points that intervals cannot decide get it


class WitnessFinder:
    """Prefers float32 points well inside the unsafe set, which violate the property in a runtime too."""

    def __init__(self, claim: NetworkClaim, case: Case, space: Space) -> None:
        self.claim, self.case, self.space = claim, case, space
        self.tries = DOUBTFUL_TRIES

    def __call__(self, points: Array) -> Point | None:
        terms = terms_at(self.space, points)
        most, least = clearance(self.space, terms.hi), clearance(self.space, terms.lo)
        if (most < 0).any():
            sure = points[np.argsort(most)[: min((most < 0).sum(), 4)]]
            boxes = self.space.obligation.boxes[[self._box_number(point) for point in sure]]
            deeper = descend(self.space, sure, boxes, steps=8, stride=0.02)
            deeper = deeper[np.argsort(clearance(self.space, terms_at(self.space, deeper).hi))]
            candidates = [(point, single) for single in (True, False) for point in [*deeper, *sure]]
        else:
            doubtful = np.unique(points[least <= 0], axis=0)
            order = np.argsort(clearance(self.space, terms_at(self.space, doubtful).midpoint()), kind="stable")
            chosen = doubtful[order[: min(self.tries, DOUBTFUL_TRIES // 2)]]
            self.tries -= len(chosen)
            candidates = [(point, single) for single in (True, False) for point in chosen]
        tried = set()
        for point, single in candidates:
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
        return tuple(min(max(Fraction(x), lo), hi) for x, lo, hi in zip(np.nan_to_num(point), lower, upper, strict=True))

"""The inputs near each sample of a data set: a box, which an ℓ₂ ball may cut (lemma `neighbourhoods`)."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Literal

import numpy as np

from outward.claims.networks.arithmetic import Arithmetic, widened
from outward.claims.networks.pixels import PixelMap
from outward.claims.wording import exactly, in_quotes, shortened
from outward.errors import require
from outward.kernel.arithmetic.ball import Ball
from outward.kernel.arithmetic.interval import Interval, concatenate
from outward.kernel.arithmetic.rounding import Array, float_above, float_below, gamma

Norm = Literal["l2"]  # a claim without one is about ℓ∞
Radius = Fraction | Array  # one for all the samples, or a float for each


@dataclass(frozen=True)
class Features:
    """What differs from one input to the next. A change is measured in units of its input's scale."""

    scales: tuple[Fraction, ...]  # 0 for an input that is frozen
    lower: tuple[Fraction | None, ...]
    upper: tuple[Fraction | None, ...]
    names: tuple[str, ...] | None = None

    def name(self, number: int) -> str:
        return self.names[number] if self.names else f"input {number}"

    def quoted(self, number: int) -> str:
        return in_quotes(self.names[number]) if self.names else self.name(number)


@dataclass(frozen=True)
class Neighbourhoods:
    """Around a sample x: the x′ within the inputs' ranges whose (x′ − x)/scales has a norm of at most the radius."""

    values: Array  # (samples, inputs)
    divisor: Fraction
    valid_range: tuple[Fraction, Fraction] | None
    features: Features | None
    norm: Norm | None
    arithmetic: Arithmetic

    def validate(self) -> None:
        if self.valid_range:
            low, high = (Fraction(float(end)) / self.divisor for end in (self.values.min(), self.values.max()))
            require(self.valid_range[0] <= low and high <= self.valid_range[1], "a pixel is outside the valid range")
        if (features := self.features) is None:
            return
        require(self.valid_range is None, "features bring their own ranges, in place of valid_range")
        lists = (features.scales, features.lower, features.upper, features.names or features.scales)
        require({len(each) for each in lists} == {self.values.shape[1]}, "features needs an entry for each input")
        require(min(features.scales) >= 0, "a feature's radius must be at least 0")
        for number, (lo, hi) in enumerate(zip(features.lower, features.upper, strict=True)):
            require(lo is None or hi is None or lo <= hi, f"the range of {features.name(number)} is empty")
        # A decimal on the end of its range may have been rounded to the float32 just outside. It is then clipped.
        lowest, highest = (widened(ends, "float32") for ends in self._ranges)
        least, most = self._centres(self.values.min(0)), self._centres(self.values.max(0))
        outside = (least.hi < lowest.lo) | (highest.hi < most.lo)
        require(not outside.any(), f"a sample's {features.name(int(outside.argmax()))} is outside its range")

    @cached_property
    def scales(self) -> Interval:
        return Interval.around(self.features.scales) if self.features else Interval.of(np.ones(self.values.shape[1]))

    @cached_property
    def ball(self) -> Ball | None:
        """A greater scale gives a greater ball."""
        return Ball(self.scales.hi) if self.norm else None

    @cached_property
    def _ranges(self) -> tuple[Interval, Interval]:
        """Around the lower end of each input's range, and around the upper one."""
        low, high = self.valid_range or (None, None)
        lower, upper = (self.features.lower, self.features.upper) if self.features else ([low], [high])
        return _around(lower, -np.inf), _around(upper, np.inf)

    def _centres(self, values: Array) -> Interval:
        if values.dtype == np.uint8:
            return PixelMap(self.divisor, Fraction(0), None).enclose(values, "real")
        exact = Interval.of(values)
        return exact if self.divisor == 1 else exact / Interval.around([self.divisor])

    def _clipped(self, x: Interval) -> Interval:
        return x.maximum(self._ranges[0]).minimum(self._ranges[1])

    def ends(self, samples: Array, shift: Radius) -> Interval:
        """Floats of the claim's arithmetic around each value plus `shift` times its scale, clipped to its range."""
        if isinstance(shift, Fraction) and self.features is None:
            return PixelMap(self.divisor, shift, self.valid_range).enclose(self.values[samples], self.arithmetic)
        centres, shifts = self._clipped(self._centres(self.values[samples])), _column(shift)
        moved, still = centres + shifts * self.scales, (abs(shifts).hi == 0) | (self.scales.hi == 0)
        moved = Interval(np.where(still, centres.lo, moved.lo), np.where(still, centres.hi, moved.hi))
        return widened(self._clipped(moved), self.arithmetic)

    def boxes(self, samples: Array, radius: Radius) -> Interval:
        return Interval(self.ends(samples, -radius).lo, self.ends(samples, radius).hi)

    def with_balls(self, samples: Array, radius: Radius) -> Interval:
        """The boxes, and after each the centre and the radius of its ball, if there are balls.

        A float32 model is given a point of the ball rounded, which lies in the ball about a centre moved as far. So
        the centre gets the room of one float32 step at the size of the box.
        """
        boxes = self.boxes(samples, radius)
        if not self.norm:
            return boxes
        centres = self._clipped(self._centres(self.values[samples]))
        if self.arithmetic == "float32":
            step = boxes.magnitude() * 2.0**-23 + 2.0**-148
            centres = centres + Interval(-step, step)
        return concatenate([boxes, centres, Interval.of(np.broadcast_to(_column(radius).hi, (len(samples), 1)))])

    def points_near(self, samples: Array, candidates: Array, radius: Radius) -> tuple[Interval, Array]:
        """For each candidate, a small box that holds a point of the sample's own set; and whether that is so.

        A float32 candidate may lie in the widened box, and then stands for the nearest float32 of the exact one. A
        side that holds no float stands for both of the neighbours that its points can round to.
        """
        points = widened(Interval.of(candidates), self.arithmetic)
        below, above = self.ends(samples, -radius), self.ends(samples, radius)
        first, last = below.hi, above.lo  # of the floats that the exact side holds
        as_in_format_1 = self.arithmetic == "real" and self.features is None and isinstance(radius, Fraction)
        lo, hi = (first, last) if as_in_format_1 else (below.lo, above.hi)
        near = ((lo <= points.lo) & (points.lo == points.hi) & (points.hi <= hi)).all(1)
        own = Interval(np.minimum(np.maximum(points.lo, first), last), np.maximum(np.minimum(points.hi, last), first))
        if self.norm:
            near &= self.distances(samples, own) <= _column(radius).lo[:, 0]
        return own, near

    def distances(self, samples: Array, points: Interval) -> Array:
        """At least the distance from each sample to every point of its interval, over the inputs that may move."""
        free = self.scales.hi > 0
        changes = (points - self._clipped(self._centres(self.values[samples])))[:, free] / self.scales[free]
        sizes = changes.magnitude()
        if not self.norm:
            return sizes.max(1, initial=0.0)
        return np.sqrt(np.vecdot(sizes, sizes)) * (1 + gamma(sizes.shape[1]))

    def words(self, radius: str) -> str:
        """They follow "under every change of"."""
        features, is_l2 = self.features, self.norm is not None
        if features is None:
            clipped = f", clipped to [{', '.join(map(exactly, self.valid_range))}]" if self.valid_range else ""
            return (f"ℓ₂ length at most {radius}" if is_l2 else f"at most {radius} to each input") + clipped
        scales = [(features.quoted(i), scale) for i, scale in enumerate(features.scales)]
        units = shortened(", ".join(f"{name} {exactly(scale)}" for name, scale in scales if scale))
        if set(features.scales) <= {0, 1}:
            words = f"ℓ₂ length at most {radius}" if is_l2 else f"at most {radius} to each feature"
        elif is_l2:
            words = f"ℓ₂ length at most {radius}, in these units: {units}"
        else:
            words = (
                f"at most these amounts: {units}" if radius == "1" else f"at most {radius} times these amounts: {units}"
            )
        if frozen := ", ".join(name for name, scale in scales if not scale):
            words += f", with {shortened(frozen)} frozen"
        sides = zip(scales, features.lower, features.upper, strict=True)
        if ranges := [f"{name} {_range_in_words(lo, hi)}" for (name, _), lo, hi in sides if (lo, hi) != (None, None)]:
            words += f", keeping {shortened(', '.join(ranges))}"
        return words


def _range_in_words(lo: Fraction | None, hi: Fraction | None) -> str:
    if lo is not None and hi is not None:
        return f"in [{exactly(lo)}, {exactly(hi)}]"
    return "".join(f"at {side} {exactly(end)}" for side, end in (("least", lo), ("most", hi)) if end is not None)


def _around(ends: Sequence[Fraction | None], missing: float) -> Interval:
    lo = [missing if end is None else float_below(end) for end in ends]
    hi = [missing if end is None else float_above(end) for end in ends]
    return Interval(np.array(lo), np.array(hi))


def _column(radius: Radius) -> Interval:
    return (Interval.around([radius]) if isinstance(radius, Fraction) else Interval.of(radius))[:, None]

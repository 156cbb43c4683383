"""What every elementwise function has. A new one gives its value, enclosure and shape, and inherits its relaxations."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np

from outward.kernel.arithmetic.elementary import PI
from outward.kernel.arithmetic.interval import Interval, either
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph.functions import guesses
from outward.kernel.graph.functions.offsets import offsets
from outward.kernel.graph.functions.shapes import Arc, Corner

Domain = Literal["", "nonzero", "positive", "nonnegative", "between -1 and 1"]


class Relaxation(NamedTuple):
    """lower_slope·x + offset.lo ≤ f(x) ≤ upper_slope·x + offset.hi."""

    lower_slope: Array
    upper_slope: Array
    offset: Interval


class Function:
    """A real function of one real. Each property stands alone, and a method that it lacks raises an error."""

    name: str
    domain: Domain = ""  # all the reals, if empty. Outside it, every bound is NaN
    continuous = True  # on its domain
    smooth = True  # twice continuously differentiable on its domain, apart from its `singularity`
    monotone = False  # its values at the ends of an interval bound those inside
    splittable = False  # its arguments are neurons, which a proof numbers. No bound depends on this

    # Values.

    def value(self, xp: Any, x: Any) -> Any:
        """Approximately f(x), for searches and pictures. `xp` is the module of x's type: numpy or torch."""
        raise NotImplementedError(f"{self.name} has no float value")

    def enclose(self, x: Interval) -> Interval:
        """The range of f on x (lemma `names`)."""
        raise NotImplementedError(f"{self.name} has no enclosure")

    def exact(self, x: Array) -> Array | None:
        """The value at Fractions, where it is sure to be rational."""
        return None

    def __call__(self, x: Any) -> Any:
        """f of an interval, of floats or of a graph's node, so that one formula serves all three."""
        if isinstance(x, Interval):
            return self.enclose(x)
        return self.value(np, x) if isinstance(x, np.ndarray | float) else x.graph.apply(self, x)

    # Derivatives, as formulas in the argument x and the value y (lemma `derivatives`).

    def first(self, x: Any, y: Any) -> Any:
        raise NotImplementedError(f"{self.name} has no derivative")

    def second(self, x: Any, y: Any) -> Any:
        raise NotImplementedError(f"{self.name} has no second derivative")

    def singularity(self, x: Any, y: Any) -> Any | None:
        """A formula that is zero at the points of the domain where the derivatives do not exist, if there are any."""
        return None

    # The shape (lemma `shapes`).

    def arcs(self, x: Interval) -> list[Arc]:
        """Every stretch in x on which f is curved. It may list others too."""
        raise NotImplementedError(f"{self.name} does not say how it bends")

    def corners(self, x: Interval) -> list[Corner]:
        """Every kink, jump or pole in x. It may list others too."""
        return []

    def arc_slope(self, x: Any, y: Any) -> Any:
        """The derivative along an arc, which a function with corners has too."""
        return self.first(x, y)

    def jump_marker(self, x: Any) -> Any | None:
        """A continuous formula in x that is zero wherever f jumps, if it does."""
        if not self.continuous:
            raise NotImplementedError(f"{self.name} does not say where it jumps")
        return None

    # Relaxations. Their slopes are guesses, and `offsets` makes them valid.

    def relax(self, x: Interval, hint: Array | None = None) -> Relaxation:
        """A line below f on x, and one above. A hint, from 0 to 1, places each slope within its `slope_ranges`."""
        if hint is None:
            lower, upper = self.central_slopes(x)
        else:
            lower, upper = (slopes.lo + hint * (slopes.hi - slopes.lo) for slopes in self.slope_ranges(x))
        offset = offsets(self, x, lower, upper)
        failed = ~np.isfinite(offset.lo + offset.hi)  # as where a tangent is vertical
        if failed.any():
            lower, upper = np.where(failed, 0.0, lower), np.where(failed, 0.0, upper)
            offset = either(failed, self.enclose(x), offset)
        return Relaxation(lower, upper, offset)

    def band(self, x: Interval) -> tuple[Array, Interval, Interval]:
        """One slope s, with enclosures of f(x) - s·x and of f(x). It is the chord's, unless 0 does as well."""
        slope = guesses.chord(x, self.value(np, x.lo), self.value(np, x.hi))
        return _narrower_band(slope, offsets(self, x, slope, slope), self.enclose(x))

    # Guesses.

    def bends(self, x: Interval) -> Array:
        """Where tighter bounds on x would give a tighter relaxation."""
        return x.lo < x.hi

    def slope_at(self, x: Array) -> Array:
        """Approximately f′(x), on an arc."""
        return self.arc_slope(x, self.value(np, x))

    def touch(self, slope: Array, part: Interval, bend: int) -> Array:
        """Approximately the point of `part`, which lies in one arc, at which f′ is `slope`."""
        return guesses.touch(self.slope_at, slope, part, bend)

    def central_slopes(self, x: Interval) -> tuple[Array, Array]:
        return guesses.central_slopes(self, x)

    def slope_ranges(self, x: Interval) -> tuple[Interval, Interval]:
        """The slopes that hints of 0 and 1 give to the line below, and to the line above."""
        return guesses.slope_ranges(self, x)

    def landmarks(self, x: Interval) -> list[Array]:
        """Points that even samples of a wide interval would miss."""
        return [arc.end.lo for arc in self.arcs(x)[:-1]]


class Interpolated(Function):
    """A smooth function whose band comes from the error of linear interpolation, which needs no search."""

    def band(self, x: Interval) -> tuple[Array, Interval, Interval]:
        """f(x) = chord(x) - f″(ξ)·(x - lo)(hi - x)/2 for some ξ, and that product is at most width²/4.

        See lemma `interpolation`.
        """
        lo, hi = Interval.of(x.lo), Interval.of(x.hi)
        at_lo, at_hi = self.enclose(lo), self.enclose(hi)
        y = at_lo.hull(at_hi) if self.monotone else self.enclose(x)
        slope = guesses.chord(x, at_lo.lo, at_hi.lo)
        bulge = (x.width() ** 2 * 0.125).hull(Interval.of(0.0))
        offset = (at_lo - lo * slope).hull(at_hi - hi * slope) - bulge * self.second(x, y)
        return _narrower_band(slope, offset, y)


class Banded(Function):
    """Without a hint, the relaxation is the band. Proofs in format 1 rely on that."""

    def relax(self, x: Interval, hint: Array | None = None) -> Relaxation:
        if hint is not None:
            return super().relax(x, hint)
        slope, offset, _ = self.band(x)
        return Relaxation(slope, slope, offset)


def _narrower_band(slope: Array, offset: Interval, y: Interval) -> tuple[Array, Interval, Interval]:
    """The given band, or the level one that the function's range y gives."""
    flat = ~(offset.hi - offset.lo < y.hi - y.lo)  # a wide argument, or an unbounded derivative
    return np.where(flat, 0.0, slope), either(flat, y, offset), y


def pi_like(x: Any) -> Any:
    """π, as an interval, a float or a node: whichever x is."""
    return PI if isinstance(x, Interval) else np.pi if isinstance(x, np.ndarray | float) else x.graph.pi()


def two_like(x: Any) -> Any:
    """Likewise 2, so that its root is enclosed and not rounded."""
    if isinstance(x, Interval):
        return Interval.of(2.0)
    return 2.0 if isinstance(x, np.ndarray | float) else x.graph.node(2)

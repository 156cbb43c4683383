"""Resize and Upsample. Each axis is resampled by itself, with exact rational weights."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from outward.claims.networks import float32
from outward.claims.networks.operators.movement import checked_axes
from outward.claims.networks.operators.signature import FLAG, FLOAT, FLOATS, INTS, TEXT, Operator
from outward.claims.networks.operators.tensors import Builder, Tensor, row_major
from outward.errors import InputError, require
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.arithmetic.rounding import Array, float_above
from outward.kernel.graph.nodes import Node

MAX_TAPS = 2**16  # weights along one axis
FRACTION_COST = 512  # elements that one exact coordinate or weight counts as, in the limit on a model's work
HALF, UNIT_ROUNDOFF = Fraction(1, 2), Fraction(1, 2**24)
_COORDINATES = ("half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "align_corners", "asymmetric")
_TENSORFLOW_NEAREST = ("tf_half_pixel_for_nn", "nearest", "floor")
_ROUNDINGS = {
    "floor": lambda x, tie: math.floor(x),
    "ceil": lambda x, tie: math.ceil(x),
    "round_prefer_floor": lambda x, tie: math.ceil(x - HALF - tie),
    "round_prefer_ceil": lambda x, tie: math.floor(x + HALF + tie),
}
_ONNXRUNTIME_TIE = Fraction(1, 10**6)  # it takes a coordinate this near to a half for a tie


class Stretch(NamedTuple):
    axis: int
    size: int
    new_size: int
    scale: Fraction

    def coordinates(self, mode: str, number: Any = Fraction) -> list[Any]:
        """Where each new element lies among the old, computed in the type `number`."""
        size, new_size, half = number(self.size), number(self.new_size), number(0.5)
        scale = self.scale if number is Fraction else number(float(self.scale))
        places = [number(place) for place in range(self.new_size)]
        if self.new_size == 1 and mode in ("align_corners", "pytorch_half_pixel"):
            return places
        if mode == "align_corners":
            return [place * (size - 1) / (new_size - 1) for place in places]
        if mode == "asymmetric":
            return [place / scale for place in places]
        if mode == "tf_half_pixel_for_nn":
            return [(place + half) / scale for place in places]
        offset = size / 2 * (1 - new_size / (scale * size)) if mode == "half_pixel_symmetric" else 0
        return [offset + (place + half) / scale - half for place in places]


class Filter(NamedTuple):
    """How an element's weight falls with its distance."""

    cubic: Fraction | None  # the coefficient, or None for a linear filter
    antialias: bool
    exclude_outside: bool

    def weight(self, distance: Fraction) -> Fraction:
        if self.cubic is None:
            return max(1 - distance, Fraction(0))
        if distance <= 1:
            return ((self.cubic + 2) * distance - (self.cubic + 3)) * distance**2 + 1
        return self.cubic * (distance - 1) * (distance - 2) ** 2 if distance < 2 else Fraction(0)


class Taps(NamedTuple):
    """For each new element of an axis, the old ones that an execution may read, and their weights."""

    places: Array
    weights: Array  # of Fractions
    error: Fraction  # of each weight that an execution computes in float32


def resize(b: Builder, x: Tensor, *operands: Tensor | None, opset: int, **attributes: Any) -> Tensor:
    if opset < 11:
        require(len(operands) == 1 and attributes.keys() <= {"mode"}, f"it takes only scales and mode in opset {opset}")
        return upsample(b, x, operands[0], **attributes)
    return _resized(b, x, *operands[1:], **attributes)  # the first is the region, which only a mode for cropping reads


def upsample(b: Builder, x: Tensor, scales: Tensor | None, mode: str = "nearest") -> Tensor:
    shrinks = scales is not None and scales.node is None and (scales.array < 1).any()
    require(mode == "linear" or (mode == "nearest" and not shrinks), "runtimes disagree on it before opset 11")
    return _resized(b, x, scales, mode=mode, coordinate_transformation_mode="asymmetric", nearest_mode="floor")


def _resized(
    b: Builder,
    x: Tensor,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    antialias: int = 0,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    axes: Sequence[int] | None = None,
    keep_aspect_ratio_policy: str = "stretch",
) -> Tensor:
    coordinates = coordinate_transformation_mode
    known = coordinates in _COORDINATES or (coordinates, mode, nearest_mode) == _TENSORFLOW_NEAREST
    require(known, f"the coordinate_transformation_mode {coordinates!r} is not supported")
    require(mode in ("nearest", "linear", "cubic") and nearest_mode in _ROUNDINGS, "its mode is unknown")
    require(x.array.size, "the input is empty")
    chosen = checked_axes(range(len(x.shape)) if axes is None else axes, len(x.shape))
    stretches = _stretches(x, chosen, scales, sizes, keep_aspect_ratio_policy)
    if mode == "nearest":
        require(coordinates != "half_pixel_symmetric", "runtimes disagree on the nearest element in this mode")
        for stretch in stretches:
            b.reserve(_shape_after(x, stretch))
            b.reserve((stretch.new_size, FRACTION_COST))
            x = x.moved(x.array.take(_nearest(stretch, coordinates, nearest_mode), stretch.axis))
        return x
    usual = cubic_coeff_a in (-0.5, -0.75)
    require(mode == "linear" or usual or not b.rounds, "in float32 arithmetic, cubic_coeff_a must be -0.5 or -0.75")
    weighting = Filter(Fraction(cubic_coeff_a) if mode == "cubic" else None, bool(antialias), bool(exclude_outside))
    taps = [_taps(stretch, coordinates, weighting, b.rounds) for stretch in stretches]
    y = x
    for stretch, each in zip(stretches, taps, strict=True):
        y = _interpolated(b, y, stretch, each)
    if b.rounds and stretches:
        y = b.each(float32.plus, y, _noise(b, x, stretches, taps))
    return y


def _stretches(x: Tensor, axes: list[int], scales: Tensor | None, sizes: Tensor | None, policy: str) -> list[Stretch]:
    """The axes that change."""
    scales, sizes = (given if given and given.array.size else None for given in (scales, sizes))
    old = [x.shape[axis] for axis in axes]
    if scales and not sizes:
        usable = scales.node is None and scales.array.dtype == np.float32 and scales.shape == (len(axes),)
        require(
            usable and ((scales.array > 0) & (scales.array < 2**26)).all(), "it needs a constant scale for each axis"
        )
        ratios = [Fraction(scale) for scale in scales.array.tolist()]
        new = [math.floor(size * ratio) for size, ratio in zip(old, ratios, strict=True)]
        rounded = np.floor(scales.array * np.array(old, np.float32)).tolist()
        require(new == rounded, "the result's size depends on rounding; give sizes, not scales")
    elif sizes and not scales:
        new = sizes.integers("sizes")
        require(len(new) == len(axes), "it needs a size for each axis")
        require(policy in ("stretch", "not_larger", "not_smaller"), "its keep_aspect_ratio_policy is unknown")
        ratios = list(map(Fraction, new, old))
        if policy != "stretch":
            ratios = [min(ratios) if policy == "not_larger" else max(ratios)] * len(axes)
            new = [math.floor(size * ratios[0] + HALF) for size in old]
            rounded = np.floor((np.float32(float(ratios[0])) * np.array(old, np.float32)).astype(float) + 0.5).tolist()
            require(new == rounded, "the result's size depends on rounding; give sizes with no policy")
    else:
        raise InputError("it needs either scales or sizes")
    require(all(0 < size <= MAX_TAPS for size in new), f"a new size is not between 1 and {MAX_TAPS:,}")
    stretches = [stretch for stretch in map(Stretch, axes, old, new, ratios) if stretch.scale != 1]
    require(all(each.size != each.new_size for each in stretches), "runtimes disagree on a scale that changes no size")
    return stretches


def _shape_after(x: Tensor, stretch: Stretch) -> tuple[int, ...]:
    return (*x.shape[: stretch.axis], stretch.new_size, *x.shape[stretch.axis + 1 :])


def _nearest(stretch: Stretch, mode: str, rounding: str) -> Array:
    """The choice must be the same for exact coordinates and for those that float32 gives."""
    exact, executed = (
        np.clip([_ROUNDINGS[rounding](Fraction(x), tie) for x in places], 0, stretch.size - 1)
        for places, tie in (
            (stretch.coordinates(mode), 0),
            (map(float, stretch.coordinates(mode, np.float32)), _ONNXRUNTIME_TIE),
        )
    )
    message = f"from {stretch.size} to {stretch.new_size} elements, which one is nearest depends on rounding"
    require(np.array_equal(exact, executed), message)
    return exact


def _taps(stretch: Stretch, mode: str, weighting: Filter, rounds: bool) -> Taps:
    """Places beyond an end repeat it, unless they are excluded. Weights are scaled to sum to 1.

    In float32 a coordinate takes at most 16 roundings of values up to size + 2, and none if the scale is a power of
    two. The filter's slope is at most 2. Evaluating a cubic costs at most 512u, and a line 8u.
    """
    narrowing = min(stretch.scale, Fraction(1)) if weighting.antialias else Fraction(1)
    dyadic = (stretch.scale.numerator * stretch.scale.denominator).bit_count() == 1
    exact = dyadic and mode in ("half_pixel", "pytorch_half_pixel", "asymmetric") and stretch.size < 2**20
    drift = 16 * UNIT_ROUNDOFF * (stretch.size + 2) if rounds and not exact else 0
    reach = (1 if weighting.cubic is None else 2) / narrowing + drift
    width = math.ceil(2 * reach)
    require(width * stretch.new_size <= MAX_TAPS, f"an axis needs more than {MAX_TAPS:,} weights")
    places, weights, error = [], [], Fraction(0)
    for x in stretch.coordinates(mode):
        near = range(first := math.floor(x - reach) + 1, first + width)
        row = [weighting.weight(abs(place - x) * narrowing) for place in near]
        if weighting.exclude_outside:
            row = [weight * (0 <= place < stretch.size) for place, weight in zip(near, row, strict=True)]
        total, off = sum(row), 2 * drift + (8 if weighting.cubic is None else 512) * UNIT_ROUNDOFF
        if weighting.antialias or weighting.exclude_outside:  # an execution divides by its own sum, which is off too
            off += 2 * width * UNIT_ROUNDOFF
            require(total > 2 * width * off, "its weights sum to nearly 0")
            off = 2 * off * (1 + width * max(map(abs, row)) / total) / total
        places.append(near)
        weights.append([weight / total for weight in row])
        error = max(error, off)
    return Taps(np.clip(places, 0, stretch.size - 1), np.array(weights, object), error)


def _interpolated(b: Builder, x: Tensor, stretch: Stretch, taps: Taps) -> Tensor:
    """Each tap times its weight, summed."""
    b.reserve((*_shape_after(x, stretch), taps.places.shape[1]))
    b.reserve((taps.places.size, FRACTION_COST))
    graph, read = b.graph, x.moved(np.moveaxis(x.array, stretch.axis, -1)[..., taps.places])
    # A node of its own, so that repeating it copies no Fraction.
    weights = graph.sum([graph.constant(taps.weights)], [1])
    repeated = graph.gather(weights, np.broadcast_to(row_major(taps.weights.shape), read.shape))
    sums = _ones(read.shape)
    y = graph.linear(graph.multiply(b.flat(read), repeated), sums)
    return Tensor(np.moveaxis(row_major(read.shape[:-1]), -1, stretch.axis), y)


def _ones(shape: Sequence[int]) -> Matrix:
    return Matrix(np.ones((shape[-1], 1)), math.prod(shape[:-1]))


def _noise(b: Builder, x: Tensor, stretches: list[Stretch], taps: list[Taps]) -> Tensor:
    """Covers weights that are computed in float32, and their sum in any order (lemma `float32-resizing`).

    With each weight at most `gain` ≥ 1 in size, a product of one for each axis is off by at most Σ error·Π gain, and
    its term passes at most `roundings`. Both multiply the sum of |x| over the taps, which is taken axis by axis: a
    noise term of relative size 1 may be as large as its scale.
    """
    gain = math.prod(max(abs(each.weights).max() + each.error, 1) for each in taps)
    roundings = math.prod(each.places.shape[1] for each in taps) + 2 * len(taps)
    relative = float_above((sum(each.error for each in taps) + Fraction(float32.gamma(roundings))) * gain)
    limit = float32.LARGEST / 2 ** math.ceil(gain).bit_length() / 2
    for stretch, each in zip(stretches, taps, strict=True):
        read = x.moved(np.moveaxis(x.array, stretch.axis, -1)[..., each.places])
        size = (relative, 2.0**-90) if stretch is stretches[-1] else (1.0, 0.0)
        node: Node = b.graph.noise(b.flat(read), *size, limit, _ones(read.shape))
        x = Tensor(np.moveaxis(row_major(read.shape[:-1]), -1, stretch.axis), node)
    return x


_ATTRIBUTES = {
    "antialias": FLAG,
    "axes": INTS,
    "coordinate_transformation_mode": TEXT,
    "cubic_coeff_a": FLOAT,
    "exclude_outside": FLAG,
    "extrapolation_value": FLOAT,
    "keep_aspect_ratio_policy": TEXT,
    "mode": TEXT,
    "nearest_mode": TEXT,
}

OPERATORS = {
    "Resize": Operator(resize, 1, 3, _ATTRIBUTES, versioned=True),
    "Upsample": Operator(upsample, 2, 0, {"mode": TEXT}, moved_at=9, moved={"scales": FLOATS}),
}

"""Network layers on arrays of affine expressions."""

import itertools
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from outward.affine.expression import AffineExpression
from outward.affine.symbols import UNUSED, Symbols, finite
from outward.kernel.arithmetic.affine_forms import Affine, total
from outward.kernel.arithmetic.convolution import Convolution, Pair
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import LinearMap, Matrix
from outward.kernel.arithmetic.rounding import FLOOR, Array
from outward.kernel.graph.functions import FUNCTIONS

Expressions = AffineExpression | Sequence[AffineExpression]
CHUNK = 2**22
_engines = itertools.count(1)


class AffineExpressionEngine:
    """An engine numbers its symbols from 0 up, and never reuses a number. Results are flat, in row-major order."""

    def __init__(self) -> None:
        self._maker, self._count = next(_engines), 0

    def create_input_expressions(self, image: Any, noise_level: Any) -> AffineExpression:
        """A symbol for each pixel, within `noise_level` of it."""
        pixels, noise = finite(image, "the image"), finite(noise_level, "the noise level")
        if (noise < 0).any() or not pixels.size:
            raise ValueError("the image must not be empty, and the noise level must be at least 0")
        noise = np.broadcast_to(noise, pixels.shape).ravel()
        with np.errstate(all="ignore"):
            box, places = Interval(-noise, noise) + pixels.ravel(), np.arange(pixels.size)
        symbols = Symbols(self._count + places, box.lo, box.hi, np.full(pixels.size, self._maker))
        self._count += pixels.size
        (middle, radius), zeros = symbols.ball(), np.zeros(pixels.size)
        return AffineExpression.of(
            Affine(middle[None], radius[None, None], zeros[None]), zeros, symbols.numbers[None], symbols, places
        )

    def linear_layer(self, expressions: Expressions, weights: Any, bias: Any = None) -> AffineExpression:
        """weights @ expressions + bias, with weights of shape (outputs, inputs)."""
        x, matrix = AffineExpression.stack(expressions), finite(weights, "the weights")
        if matrix.ndim != 2 or matrix.shape[1] != len(x) or not matrix.size:
            raise ValueError(f"the weights need the shape (outputs, {len(x)}), not {matrix.shape}")
        slot, column = np.nonzero(x.owners != UNUSED)
        numbers, rows = np.unique(x.owners[slot, column], return_inverse=True)
        form, constants = _mapped(x, Matrix(matrix.T), slot, column, rows, _bias(bias, len(matrix)))
        return AffineExpression.of(form, constants, numbers[:, None], x.symbols, np.arange(len(matrix)))

    def conv2d_layer(
        self,
        expressions: Expressions,
        weights: Any,
        bias: Any,
        input_shape: Sequence[int],
        stride: int | Pair = 1,
        padding: int | Pair = 0,
        dilation: int | Pair = 1,
    ) -> tuple[AffineExpression, tuple[int, ...]]:
        """As torch's conv2d, on ([batch,] channels, rows, columns). Also gives the new shape."""
        x, kernel = AffineExpression.stack(expressions), finite(weights, "the weights")
        if (
            len(input_shape) not in (3, 4)
            or prod(input_shape) != len(x)
            or min(*input_shape, kernel.size) < 1
            or kernel.ndim != 4
            or kernel.shape[1] != input_shape[-3]
        ):
            raise ValueError(
                f"{len(x)} expressions, the shape {tuple(input_shape)} and weights {kernel.shape} do not fit"
            )
        batch, channels, height, width = (1, *input_shape)[-4:]
        strides, pads = _pair(stride, "stride", 1), _pair(padding, "padding", 0)
        dilations = _pair(dilation, "dilation", 1)
        geometry = ((height, width), strides, dilations, (*pads, *pads), batch)
        conv = Convolution(kernel.transpose(2, 3, 1, 0)[None], *geometry)
        if min(conv.out_shape) < 1:
            raise ValueError("the kernel is larger than the padded image")
        x = AffineExpression.stack(x[np.arange(len(x)).reshape(batch, channels, height, width).transpose(0, 2, 3, 1)])
        slot, column = np.nonzero(x.owners != UNUSED)
        owners = x.owners[slot, column]
        rows = _shared_rows(owners, *np.divmod(column // channels, width), conv.reach)
        form, constants = _mapped(
            x, conv, slot, column, rows, np.tile(_bias(bias, len(kernel)), conv.outputs // len(kernel))
        )
        # Within one window a row holds one symbol, so the window's mean number is that symbol's.
        window, marks = (
            Convolution(np.ones((1, *kernel.shape[2:], channels, 1)), *geometry),
            np.zeros((2, len(form.slopes), len(x))),
        )
        marks[0, rows, column], marks[1, rows, column] = owners + 1, 1
        sums, counts = window.apply(marks, window.weights).astype(np.int64)
        places = np.arange(conv.outputs).reshape(batch, *conv.out_shape).transpose(0, 3, 1, 2)
        result = AffineExpression.of(form, constants, sums // np.maximum(counts, 1) - 1, x.symbols, places.ravel())
        return result, places.shape[-len(input_shape) :]

    def relu(self, expressions: Expressions) -> AffineExpression:
        """The chord's slope, with the gap between it and the ReLU added to the error."""
        x = expressions if isinstance(expressions, AffineExpression) else AffineExpression.stack(expressions)
        with np.errstate(all="ignore"):
            slope, offset, _ = FUNCTIONS["relu"].band(x.range())
        return x.scaled(np.asarray(slope), offset)


def _pair(value: int | Pair, name: str, least: int) -> Pair:
    given = np.asarray(value)
    if given.dtype.kind not in "iu" or given.shape not in ((), (2,)) or given.min() < least:
        raise ValueError(f"the {name} must be a whole number of at least {least}, or a pair of them")
    return int(given.flat[0]), int(given.flat[-1])


def _bias(bias: Any, count: int) -> Array:
    values = np.zeros(count) if bias is None else finite(bias, "the bias")
    if values.shape != (count,):
        raise ValueError(f"the bias needs the shape ({count},), not {values.shape}")
    return values


def _shared_rows(owners: Array, row: Array, column: Array, reach: Pair) -> Array:
    """A row of the form for each slope. Symbols too far apart to meet in one window share a row, so few are needed."""
    numbers, symbol = np.unique(owners, return_inverse=True)
    corner = phase = np.zeros(len(numbers), np.int64)
    for position, span in zip((row, column), reach, strict=True):
        first = np.full(len(numbers), position.max(initial=0))
        np.minimum.at(first, symbol, position)
        period = (position - first[symbol]).max(initial=0) + span
        corner, phase = corner * (first.max(initial=0) + 1) + first, phase * period + first % period
    order = np.argsort(corner, kind="stable")
    rank = np.empty_like(order)  # among the symbols that start at one corner
    rank[order] = np.arange(len(order)) - np.searchsorted(corner[order], corner[order])
    return np.unique(phase * len(numbers) + rank, return_inverse=True)[1][symbol]


def _mapped(
    x: AffineExpression, map: LinearMap, slot: Array, column: Array, rows: Array, bias: Array
) -> tuple[Affine, Array]:
    """`Affine.mapped`, with the slopes laid out densely only a few rows at a time."""
    count, step, pieces = rows.max(initial=0) + 1, max(1, CHUNK // len(x)), []
    with np.errstate(all="ignore"):
        for start in range(0, count, step):
            dense, here = np.zeros((min(step, count - start), 1, len(x))), (start <= rows) & (rows < start + step)
            dense[rows[here] - start, 0, column[here]] = x.form.slopes[slot[here], 0, column[here]]
            pieces.append(map.apply(dense, map.weights))
        slopes = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
        error = map.spread(x.form.error, x.form.magnitude + count * FLOOR)
        level = total(
            [Affine(map.apply(x.form.centre, map.weights), slopes[:0], error), Affine.of(Interval.of(bias[None]))]
        )
        return Affine(level.centre, slopes[: count if len(rows) else 0], level.error), map.apply(
            x.constants, map.weights
        ) + bias

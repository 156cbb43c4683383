"""Network layers on arrays of affine expressions."""

import itertools
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from outward.affine import layers
from outward.affine.columns import Columns
from outward.affine.expression import AffineExpression
from outward.affine.numbers import finite
from outward.affine.symbols import BY_USER, Symbols
from outward.kernel.arithmetic.convolution import Convolution, Pair
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph.functions import FUNCTIONS

Expressions = AffineExpression | Sequence[AffineExpression]
_engine_numbers = itertools.count(BY_USER + 1)


class AffineExpressionEngine:
    """An engine numbers its symbols from 0 up, and never reuses a number. Results are flat, in row-major order."""

    def __init__(self) -> None:
        self._number, self._next_symbol = next(_engine_numbers), 0

    def create_input_expressions(self, image: Any, noise_level: Any) -> AffineExpression:
        """A symbol for each pixel, within `noise_level` of it."""
        pixels, noise = finite(image, "the image"), finite(noise_level, "the noise level")
        if (noise < 0).any() or not pixels.size:
            raise ValueError("the image must not be empty, and the noise level must be at least 0")
        noise = np.broadcast_to(noise, pixels.shape).ravel()
        with np.errstate(all="ignore"):
            box = Interval(-noise, noise) + pixels.ravel()
        numbers = self._next_symbol + np.arange(pixels.size)
        self._next_symbol += pixels.size
        symbols = Symbols(numbers, box.lo, box.hi, np.full(pixels.size, self._number))
        return AffineExpression.of(Columns.of_symbols(symbols))

    def linear_layer(self, expressions: Expressions, weights: Any, bias: Any = None) -> AffineExpression:
        """weights @ expressions + bias, with weights of shape (outputs, inputs)."""
        x, matrix = AffineExpression.stack(expressions), finite(weights, "the weights")
        if matrix.ndim != 2 or matrix.shape[1] != len(x) or not matrix.size:
            raise ValueError(f"the weights need the shape (outputs, {len(x)}), not {matrix.shape}")
        return AffineExpression.of(layers.dense(x.columns(), Matrix(matrix.T), _bias(bias, len(matrix))))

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
        if not _fits(len(x), input_shape, kernel):
            raise ValueError(
                f"{len(x)} expressions, the shape {tuple(input_shape)} and weights {kernel.shape} do not fit"
            )
        batch, channels, height, width = (1, *input_shape)[-4:]
        strides, dilations = _pair(stride, "stride", least=1), _pair(dilation, "dilation", least=1)
        pads = _pair(padding, "padding", least=0)
        # The checker's convolution has its channels last, in its weights and in its images.
        one_group = kernel.transpose(2, 3, 1, 0)[None]
        convolution = Convolution(one_group, (height, width), strides, dilations, (*pads, *pads), batch)
        if min(convolution.out_shape) < 1:
            raise ValueError("the kernel is larger than the padded image")
        channels_last = np.arange(len(x)).reshape(batch, channels, height, width).transpose(0, 2, 3, 1)
        biases = np.tile(_bias(bias, len(kernel)), convolution.outputs // len(kernel))
        result = layers.convolved(x[channels_last].columns(), convolution, biases)
        channels_first = np.arange(len(result)).reshape(batch, *convolution.out_shape).transpose(0, 3, 1, 2)
        return AffineExpression.of(result, channels_first.ravel()), channels_first.shape[-len(input_shape) :]

    def relu(self, expressions: Expressions) -> AffineExpression:
        """The chord's slope, with the gap between it and the ReLU added to the error."""
        x = expressions if isinstance(expressions, AffineExpression) else AffineExpression.stack(expressions)
        with np.errstate(all="ignore"):
            slope, offset, _ = FUNCTIONS["relu"].band(x.range())
        return x.scaled(np.asarray(slope), offset)


def _fits(count: int, shape: Sequence[int], kernel: Array) -> bool:
    """Whether so many expressions fill images of that shape, with the channels that the kernel reads."""
    is_image = len(shape) in (3, 4) and min(shape) > 0 and prod(shape) == count
    return is_image and kernel.ndim == 4 and kernel.size > 0 and kernel.shape[1] == shape[-3]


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

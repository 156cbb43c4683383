"""Two-dimensional convolution as a linear map that never forms its dense matrix."""

from functools import cached_property
from math import prod

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from outward.errors import require
from outward.kernel.arithmetic.linear_maps import LinearMap, Strips
from outward.kernel.arithmetic.rounding import Array

Pair = tuple[int, int]
PATCH_ELEMENTS = 2**17  # patches are built for a few images at a time, to stay in cache
TRANSPOSE_ELEMENTS = 2**24  # in the padded images that are transposed together
MAX_SCRATCH = 2**27
MOST_STRIPS = 64


class Convolution(LinearMap):
    """Cross-correlation with zero padding. Images in and out are flat, in the order (row, column, channel).

    `weights` is (groups, kernel rows, kernel columns, channels in per group, channels out per group).
    `pads` is (top, left, bottom, right). `blocks` images lie one after another.
    """

    def __init__(
        self, weights: Array, image: Pair, strides: Pair, dilations: Pair, pads: tuple[int, ...], blocks: int = 1
    ) -> None:
        self.weights = np.ascontiguousarray(weights, dtype=np.float64)
        self.dilations, self.pads = dilations, pads
        groups, rows, columns, taken, given = weights.shape
        self.reach = ((rows - 1) * dilations[0] + 1, (columns - 1) * dilations[1] + 1)
        self.in_shape = (*image, groups * taken)
        self.padded_shape = (image[0] + pads[0] + pads[2], image[1] + pads[1] + pads[3], groups * taken)
        height, width = ((self.padded_shape[i] - self.reach[i]) // strides[i] + 1 for i in (0, 1))
        # A stride that leaves the padded image is never taken, but its length would cost the transpose memory.
        self.strides = (min(strides[0], self.padded_shape[0]), min(strides[1], self.padded_shape[1]))
        self.out_shape = (height, width, groups * given)
        self.inputs, self.outputs = blocks * prod(self.in_shape), blocks * prod(self.out_shape)
        self.fan_in, self.fan_out = rows * columns * taken, rows * columns * given
        self.scratch = max(height * width * self.fan_in * groups, prod(self.padded_shape))  # to apply it to one image
        few = blocks == 1 and height <= MOST_STRIPS
        self.strip_inputs = self.reach[0] * prod(self.padded_shape[1:]) if few else np.inf

    @cached_property
    def strips(self) -> Strips:
        """A strip is one row of the image out, which reads a few whole rows of the image in."""
        groups, rows, columns, taken, given = self.weights.shape
        width, line = self.out_shape[1], prod(self.in_shape[1:])
        table = np.zeros((self.reach[0], self.padded_shape[1], groups, taken, width, groups, given))
        g, r, c, x = np.ix_(*map(np.arange, (groups, rows, columns, width)))
        table[r * self.dilations[0], x * self.strides[1] + c * self.dilations[1], g, :, x, g, :] = self.weights[g, r, c]
        matrix = table[:, self.pads[1] :][:, : self.in_shape[1]].reshape(self.reach[0] * line, -1)
        return Strips(matrix, -self.pads[0] * line, self.strides[0] * line)

    def _inside(self, padded: Array) -> Array:
        (top, left), (height, width) = self.pads[:2], self.in_shape[:2]
        return padded[:, top : top + height, left : left + width]

    def apply(self, x: Array, weights: Array) -> Array:
        groups, rows, columns, taken, given = weights.shape
        images = x.reshape(-1, *self.in_shape)
        result = np.empty((len(images), *self.out_shape), x.dtype)
        step = max(1, PATCH_ELEMENTS // self.scratch)
        padded = np.zeros((min(step, len(images)), *self.padded_shape), x.dtype)
        windows = sliding_window_view(padded, self.reach, axis=(1, 2))
        windows = windows[:, :: self.strides[0], :: self.strides[1], :, :: self.dilations[0], :: self.dilations[1]]
        windows = windows.reshape(*windows.shape[:3], groups, taken, rows, columns).transpose(3, 0, 1, 2, 5, 6, 4)
        for start in range(0, len(images), step):
            count = min(step, len(images) - start)
            self._inside(padded)[:count] = images[start : start + count]
            patches = windows[:, :count].reshape(groups, -1, self.fan_in)
            target = result[start : start + count].reshape(-1, groups, given).swapaxes(0, 1)
            np.matmul(patches, weights.reshape(groups, self.fan_in, given), out=target)
        return result.reshape(*x.shape[:-1], self.outputs)

    @property
    def _spacing(self) -> list[int]:
        return [d if stride > 1 else 1 for d, stride in zip(self.dilations, self.strides, strict=True)]

    @property
    def filled_shape(self) -> tuple[int, ...]:
        """That of the weights, once the transpose has filled them out with zeros to a whole number of strides."""
        groups, *kernel, taken, given = self.weights.shape
        axes = zip(kernel, self._spacing, self.strides, strict=True)
        return (groups, *(((size - 1) * gap // stride + 1) * stride for size, gap, stride in axes), taken, given)

    @cached_property
    def _reversed(self) -> tuple[Array, Pair]:
        """The transpose as a convolution of stride 1, with a channel for each phase of the stride; its dilations."""
        (down, across), (groups, rows, columns, taken, given) = self.strides, self.weights.shape
        spread, spacing = np.zeros(self.filled_shape), self._spacing  # the added zeros cause no rounding
        tall, wide = spread.shape[1] // down, spread.shape[2] // across
        spread[:, :: spacing[0], :: spacing[1]][:, :rows, :columns] = self.weights
        phased = spread.reshape(groups, tall, down, wide, across, taken, given)[:, ::-1, :, ::-1]
        kernel = phased.transpose(0, 1, 3, 6, 2, 4, 5).reshape(groups, tall, wide, given, -1)
        return np.ascontiguousarray(kernel), (self.dilations[0] // spacing[0], self.dilations[1] // spacing[1])

    def transposed(self, y: Array) -> Array:
        images = y.reshape(-1, *self.out_shape)
        if len(images) > (step := max(1, TRANSPOSE_ELEMENTS // prod(self.padded_shape))):
            pieces = [self._transposed(images[start : start + step]) for start in range(0, len(images), step)]
            return np.concatenate(pieces).reshape(*y.shape[:-1], self.inputs)
        return self._transposed(images).reshape(*y.shape[:-1], self.inputs)

    def _transposed(self, images: Array) -> Array:
        kernel, dilations = self._reversed
        used = np.flatnonzero(np.any(images.any(0), (1, 2)))  # a bound on one neuron reaches only a band of rows
        spans = [(used[0], used[-1] + 1) if len(used) else (0, 1), (0, self.out_shape[1])]
        before, after, source, target = [], [], [], []
        for axis, (first, last) in enumerate(spans):
            stride, pad, size = self.strides[axis], self.pads[axis], self.in_shape[axis]
            extra = (kernel.shape[1 + axis] - 1) * dilations[axis]
            start = min(max(pad // stride, first), first + extra)  # in strides; what only meets padding is left out
            stop = min(max(-(-(pad + size) // stride), last), last + extra)
            low, high = (min(max(end * stride - pad, 0), size) for end in (start, stop))
            before.append(first + extra - start)
            after.append(stop - last)
            source.append(slice(low + pad - start * stride, high + pad - start * stride))
            target.append(slice(low, high))
        band = images[:, slice(*spans[0])]
        back = Convolution(kernel, band.shape[1:3], (1, 1), dilations, (*before, *after))
        require(back.scratch <= MAX_SCRATCH, "a convolution's kernel or dilation is too large for a backward pass")
        (height, width, _), (down, across) = back.out_shape, self.strides
        coarse = back.apply(band.reshape(-1, back.inputs), kernel)
        phases = coarse.reshape(-1, height, width, len(kernel), down, across, self.weights.shape[3])
        fine = phases.transpose(0, 1, 4, 2, 5, 3, 6).reshape(-1, height * down, width * across, self.in_shape[2])
        result = np.zeros((len(images), *self.in_shape))
        result[:, target[0], target[1]] = fine[:, source[0], source[1]]
        return result

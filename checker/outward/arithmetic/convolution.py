"""Two-dimensional convolution as a linear map that never forms its dense matrix."""

from itertools import product
from math import prod

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from outward.arithmetic.linear_maps import LinearMap
from outward.arithmetic.rounding import Array

Pair = tuple[int, int]
PATCH_ELEMENTS = 2**17  # patches are built for a few images at a time, to stay in cache


class Convolution(LinearMap):
    """Cross-correlation with zero padding. Images in and out are flat, in the order (row, column, channel).

    `weights` is (groups, kernel rows, kernel columns, channels in per group, channels out per group).
    `pads` is (top, left, bottom, right). `blocks` images lie one after another.
    """

    def __init__(
        self, weights: Array, image: Pair, strides: Pair, dilations: Pair, pads: tuple[int, ...], blocks: int = 1
    ) -> None:
        self.weights = np.ascontiguousarray(weights, dtype=np.float64)
        self.strides, self.dilations, self.pads = strides, dilations, pads
        groups, rows, columns, taken, given = weights.shape
        self.reach = ((rows - 1) * dilations[0] + 1, (columns - 1) * dilations[1] + 1)
        self.in_shape = (*image, groups * taken)
        self.padded_shape = (image[0] + pads[0] + pads[2], image[1] + pads[1] + pads[3], groups * taken)
        height, width = ((self.padded_shape[i] - self.reach[i]) // strides[i] + 1 for i in (0, 1))
        self.out_shape = (height, width, groups * given)
        self.inputs, self.outputs = blocks * prod(self.in_shape), blocks * prod(self.out_shape)
        self.fan_in, self.fan_out = rows * columns * taken, rows * columns * given

    def _inside(self, padded: Array) -> Array:
        (top, left), (height, width) = self.pads[:2], self.in_shape[:2]
        return padded[:, top : top + height, left : left + width]

    def apply(self, x: Array, weights: Array) -> Array:
        groups, rows, columns, taken, given = weights.shape
        images = x.reshape(-1, *self.in_shape)
        result = np.empty((len(images), *self.out_shape), x.dtype)
        step = max(1, PATCH_ELEMENTS // (prod(self.out_shape[:2]) * self.fan_in * groups))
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

    def transposed(self, y: Array) -> Array:
        groups, rows, columns, taken, given = self.weights.shape
        width = self.out_shape[1]
        images = y.reshape(-1, *self.out_shape)
        padded = np.zeros((len(images), *self.padded_shape[:2], groups, taken))
        used = np.flatnonzero(np.any(images.any(0), (1, 2)))  # a bound on one neuron reaches only a band of rows
        first, last = (used[0], used[-1] + 1) if len(used) else (0, 1)
        grouped = images[:, first:last].reshape(-1, groups, given).swapaxes(0, 1)
        for row, column in product(range(rows), range(columns)):
            share = (grouped @ self.weights[:, row, column].swapaxes(1, 2)).swapaxes(0, 1)
            reached = padded[
                :, row * self.dilations[0] :: self.strides[0], column * self.dilations[1] :: self.strides[1]
            ]
            reached[:, first:last, :width] += share.reshape(-1, last - first, width, groups, taken)
        return self._inside(padded).reshape(*y.shape[:-1], self.inputs)

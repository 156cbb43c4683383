"""Two-dimensional convolution as a linear map that never forms its dense matrix (lemma `linear-maps`).

Nothing here bounds an error. Each function computes the same sums of products as the dense matrix would, in another
order and with some zeros added. `dense_convolution` in `outward_trainer.testing.graphs` is that matrix, written as
plain loops, and the tests hold `apply`, both transposes and `strips` to it.
"""

from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from outward.errors import require
from outward.kernel.arithmetic.linear_maps import LinearMap, Strips, expanded, like
from outward.kernel.arithmetic.rounding import Array

Pair = tuple[int, int]
PATCH_ELEMENTS = 2**17  # patches are built for a few images at a time, to stay in cache
TRANSPOSE_ELEMENTS = 2**24  # in the padded images that are transposed together
MAX_SCRATCH = 2**27
MOST_STRIPS = 64


class Convolution(LinearMap):
    """Cross-correlation with zero padding. Images in and out are flat, in the order (row, column, channel).

    Along each axis, output i reads the padded input at i·stride + k·dilation, with the kernel's weight k.
    `weights` is (groups, kernel rows, kernel columns, channels in per group, channels out per group).
    `pads` is (top, left, bottom, right). `blocks` images lie one after another.
    """

    def __init__(
        self, weights: Array, image: Pair, strides: Pair, dilations: Pair, pads: tuple[int, ...], blocks: int = 1
    ) -> None:
        self.weights = np.ascontiguousarray(weights, dtype=np.float64)
        self.dilations, self.pads, self.blocks = dilations, pads, blocks
        groups, rows, columns, channels_in, channels_out = weights.shape
        self.reach = ((rows - 1) * dilations[0] + 1, (columns - 1) * dilations[1] + 1)  # the size of a window
        self.in_shape = (*image, groups * channels_in)
        self.padded_shape = (image[0] + pads[0] + pads[2], image[1] + pads[1] + pads[3], groups * channels_in)
        height, width = ((self.padded_shape[axis] - self.reach[axis]) // strides[axis] + 1 for axis in (0, 1))
        # A stride that leaves the padded image is never taken, but its length would cost the transpose memory.
        self.strides = (min(strides[0], self.padded_shape[0]), min(strides[1], self.padded_shape[1]))
        self.out_shape = (height, width, groups * channels_out)
        self.inputs, self.outputs = blocks * prod(self.in_shape), blocks * prod(self.out_shape)
        self.fan_in, self.fan_out = rows * columns * channels_in, rows * columns * channels_out
        self.scratch = max(height * width * self.fan_in * groups, prod(self.padded_shape))  # to apply it to one image
        few = blocks == 1 and height <= MOST_STRIPS
        self.strip_inputs = self.reach[0] * prod(self.padded_shape[1:]) if few else np.inf

    def arguments(self) -> tuple[Any, ...]:
        return self.weights, self.in_shape[:2], self.strides, self.dilations, self.pads, self.blocks

    def strips(self) -> Strips:
        """A strip is one row of the image out. Its window is the whole rows of the image in that it reads."""
        groups, rows, columns, channels_in, channels_out = self.weights.shape
        width, row_length = self.out_shape[1], prod(self.in_shape[1:])
        # table[window row, padded column, group, channel in; column out, group, channel out]
        table = np.zeros((self.reach[0], self.padded_shape[1], groups, channels_in, width, groups, channels_out))
        group, row, column, out = np.ix_(*map(np.arange, (groups, rows, columns, width)))
        padded_column = out * self.strides[1] + column * self.dilations[1]
        table[row * self.dilations[0], padded_column, group, :, out, group, :] = self.weights[group, row, column]
        unpadded = table[:, self.pads[1] : self.pads[1] + self.in_shape[1]]
        matrix = unpadded.reshape(self.reach[0] * row_length, -1)
        return Strips(matrix, start=-self.pads[0] * row_length, step=self.strides[0] * row_length)

    def apply(self, x: Array, weights: Array) -> Array:
        """Copies each window into a row of patches, so that a group of channels is one matrix product."""
        groups, rows, columns, channels_in, channels_out = weights.shape
        images = x.reshape(-1, *self.in_shape)
        result = np.empty((len(images), *self.out_shape), x.dtype)
        step = max(1, PATCH_ELEMENTS // self.scratch)
        padded = np.zeros((min(step, len(images)), *self.padded_shape), x.dtype)
        (top, left), (height, width) = self.pads[:2], self.in_shape[:2]
        inside = padded[:, top : top + height, left : left + width]
        # Views of `padded`, which end as (group, image, row out, column out, kernel row, kernel column, channel in).
        windows = sliding_window_view(padded, self.reach, axis=(1, 2))
        windows = windows[:, :: self.strides[0], :: self.strides[1], :, :: self.dilations[0], :: self.dilations[1]]
        windows = windows.reshape(*windows.shape[:3], groups, channels_in, rows, columns).transpose(3, 0, 1, 2, 5, 6, 4)
        for start in range(0, len(images), step):
            count = min(step, len(images) - start)
            inside[:count] = images[start : start + count]
            patches = windows[:, :count].reshape(groups, -1, self.fan_in)
            target = result[start : start + count].reshape(-1, groups, channels_out).swapaxes(0, 1)
            np.matmul(patches, weights.reshape(groups, self.fan_in, channels_out), out=target)
        return result.reshape(*x.shape[:-1], self.outputs)

    # The transpose. Along one axis with stride s, write a padded position as p = s·t + phase, with 0 ≤ phase < s,
    # and an offset in the kernel as s·m + phase. Output i reads p through offset p − s·i, so
    #
    #     transposed[s·t + phase] = Σₘ weight[s·m + phase] · y[t − m].
    #
    # That is a convolution of y with stride 1 and the kernel reversed, which has a channel for each phase.

    @property
    def _spacing(self) -> list[int]:
        """The gaps between weights that must be written out as zeros. With stride 1, a dilation can stay one."""
        return [dilation if stride > 1 else 1 for dilation, stride in zip(self.dilations, self.strides, strict=True)]

    @property
    def filled_shape(self) -> tuple[int, ...]:
        """That of the weights, once the transpose has filled them out with zeros to a whole number of strides."""
        groups, *kernel, channels_in, channels_out = self.weights.shape
        axes = zip(kernel, self._spacing, self.strides, strict=True)
        filled = (((size - 1) * gap // stride + 1) * stride for size, gap, stride in axes)
        return (groups, *filled, channels_in, channels_out)

    @cached_property
    def _reversed(self) -> tuple[Array, Pair]:
        """The transpose's kernel, whose channels out are (row phase, column phase, channel in); and its dilations."""
        (down, across), (groups, rows, columns, channels_in, channels_out) = self.strides, self.weights.shape
        filled, spacing = np.zeros(self.filled_shape), self._spacing  # the added zeros cause no rounding
        filled[:, :: spacing[0], :: spacing[1]][:, :rows, :columns] = self.weights
        tall, wide = filled.shape[1] // down, filled.shape[2] // across
        phased = filled.reshape(groups, tall, down, wide, across, channels_in, channels_out)[:, ::-1, :, ::-1]
        kernel = phased.transpose(0, 1, 3, 6, 2, 4, 5).reshape(groups, tall, wide, channels_out, -1)
        return np.ascontiguousarray(kernel), (self.dilations[0] // spacing[0], self.dilations[1] // spacing[1])

    def transposed(self, y: Array) -> Array:
        images = y.reshape(-1, *self.out_shape)
        if len(images) > (step := max(1, TRANSPOSE_ELEMENTS // prod(self.padded_shape))):
            pieces = [self._transposed(images[start : start + step]) for start in range(0, len(images), step)]
            return np.concatenate(pieces).reshape(*y.shape[:-1], self.inputs)
        return self._transposed(images).reshape(*y.shape[:-1], self.inputs)

    def _transposed(self, images: Array) -> Array:
        used = np.flatnonzero(np.any(images.any(0), (1, 2)))  # a bound on one neuron reaches only a band of rows
        top, stop = (used[0], used[-1] + 1) if len(used) else (0, 1)
        pixels, rows, columns = self._transposed_window(images[:, top:stop], top, 0)
        result = np.zeros((len(images), *self.in_shape), pixels.dtype)
        result[:, rows, columns] = pixels
        return result

    def transposed_part(self, y: Array, outputs: Array) -> tuple[Array, Array]:
        """Works on the least rectangle of pixels that holds the outputs: a patch."""
        (_, width, channels), leading = self.out_shape, y.shape[:-1]
        row, column, channel = outputs // (width * channels), outputs // channels % width, outputs % channels
        top, left = row[0], column.min()
        window = (row[-1] + 1 - top, column.max() + 1 - left, channels)
        if self.blocks > 1 or prod(leading) * prod(self.padded_shape) > MAX_SCRATCH:
            return super().transposed_part(y, outputs)
        patch = expanded(y, np.ravel_multi_index((row - top, column - left, channel), window), prod(window))
        pixels, rows, columns = self._transposed_window(patch.reshape(-1, *window), top, left)
        row, column, channel = np.ogrid[rows, columns, : self.in_shape[2]]
        inputs = ((row * self.in_shape[1] + column) * self.in_shape[2] + channel).ravel()
        return pixels.reshape(*leading, len(inputs)), inputs

    def _transposed_window(self, window: Array, top: int, left: int) -> tuple[Array, slice, slice]:
        """The transpose of images that are zero outside one window, whose first pixel is given.

        It convolves the window, interleaves the phases, and drops the padding. The slices place the result.
        """
        kernel, dilations = self._reversed
        rows, columns = self._crop(0, top, top + window.shape[1]), self._crop(1, left, left + window.shape[2])
        pads = (rows.before, columns.before, rows.after, columns.after)
        back = Convolution(kernel, window.shape[1:3], (1, 1), dilations, pads)
        require(back.scratch <= MAX_SCRATCH, "a convolution's kernel or dilation is too large for a backward pass")
        (height, width, _), (down, across) = back.out_shape, self.strides
        groups, channels_in = len(kernel), self.weights.shape[3]
        phases = back.apply(window.reshape(-1, back.inputs), like(kernel, window))
        phases = phases.reshape(-1, height, width, groups, down, across, channels_in)
        pixels = phases.transpose(0, 1, 4, 2, 5, 3, 6).reshape(-1, height * down, width * across, self.in_shape[2])
        return pixels[:, rows.computed, columns.computed], rows.in_image, columns.in_image

    def _crop(self, axis: int, first: int, stop: int) -> "Crop":
        """What the transpose needs along one axis, when only the outputs from `first` up to `stop` are not zero."""
        kernel, dilations = self._reversed
        stride, pad, size = self.strides[axis], self.pads[axis], self.in_shape[axis]
        overhang = (kernel.shape[1 + axis] - 1) * dilations[axis]  # the greatest m
        # Those outputs reach each t in [first, stop + overhang). Leave out the ends that lie wholly in the padding.
        t_start = min(max(pad // stride, first), first + overhang)
        t_stop = min(max(-(-(pad + size) // stride), stop), stop + overhang)
        low, high = (min(max(t * stride - pad, 0), size) for t in (t_start, t_stop))  # pixels of the unpadded image
        origin = t_start * stride - pad  # the pixel that is computed first
        return Crop(first + overhang - t_start, t_stop - stop, slice(low - origin, high - origin), slice(low, high))


class Crop(NamedTuple):
    before: int  # zeros to put before the band of outputs
    after: int
    computed: slice  # the computed pixels that are in the image
    in_image: slice  # where those go

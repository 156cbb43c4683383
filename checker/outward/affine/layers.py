"""Linear layers on stored expressions.

A layer adds the slopes of several columns, so it needs those of one symbol in one *row*, whatever their slots. A dense
layer has a row for each symbol. A convolution needs far fewer, since only neighbouring pixels meet.
"""

from typing import NamedTuple

import numpy as np

from outward.affine.columns import UNUSED, Columns
from outward.kernel.arithmetic.affine_forms import Affine, total
from outward.kernel.arithmetic.convolution import Convolution, Pair
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import LinearMap, Matrix
from outward.kernel.arithmetic.rounding import Array

DENSE_ELEMENTS = 2**22  # of the rows that are written out at one time


class Entries(NamedTuple):
    """The slots that are in use, as a list."""

    columns: Array
    owners: Array
    slopes: Array


def dense(x: Columns, matrix: Matrix, bias: Array) -> Columns:
    entries = _entries(x)
    numbers, rows = np.unique(entries.owners, return_inverse=True)
    return _mapped(x, matrix, bias, entries, rows, numbers[:, None])


def convolved(x: Columns, convolution: Convolution, bias: Array) -> Columns:
    """The columns, in and out, are in the convolution's order: (image, row, column, channel)."""
    entries, (_, width, channels) = _entries(x), convolution.in_shape
    pixels = np.divmod(entries.columns // channels, width)
    rows = _rows_for_windows(entries.owners, pixels, convolution.reach)
    return _mapped(x, convolution, bias, entries, rows, _owners_in_windows(convolution, entries, rows))


def _entries(x: Columns) -> Entries:
    slots, columns = np.nonzero(x.owners != UNUSED)
    return Entries(columns, x.owners[slots, columns], x.form.slopes[slots, 0, columns])


def _mapped(x: Columns, map: LinearMap, bias: Array, entries: Entries, rows: Array, owners: Array) -> Columns:
    """map(x) + bias, as `Affine.mapped` gives it. Each entry goes to its row, and `owners` are those of the result."""
    count, step = len(owners), max(1, DENSE_ELEMENTS // len(x))
    with np.errstate(all="ignore"):
        pieces = []
        for start in range(0, max(count, 1), step):
            piece, here = np.zeros((min(step, count - start), 1, len(x))), (start <= rows) & (rows < start + step)
            piece[rows[here] - start, 0, entries.columns[here]] = entries.slopes[here]
            pieces.append(map.apply(piece, map.weights))
        slopes = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
        error = map.spread(x.form.error, x.form.magnitude)  # the zeros that fill out the rows cause no rounding
        image = Affine(map.apply(x.form.centre, map.weights), slopes[:0], error)
        shifted = total([image, Affine.of(Interval.of(bias[None]))])  # without the slopes, which a bias leaves alone
        constants = map.apply(x.constants, map.weights) + bias
    return Columns(Affine(shifted.centre, slopes, shifted.error), constants, owners, x.symbols)


def _rows_for_windows(owners: Array, pixels: tuple[Array, Array], window: Pair) -> Array:
    """A row for each entry, such that no window meets two symbols that have the same row.

    A symbol's *corner* is the top left of the rectangle of pixels that read it. Along each axis the *period* is the
    longest side of any such rectangle, plus the window's. Two symbols whose corners are whole periods apart are never
    in one window. So a row is given by the corner modulo the periods, and by a symbol's rank among those of its corner.
    """
    numbers, symbol_of = np.unique(owners, return_inverse=True)
    corner = phase = np.zeros(len(numbers), np.int64)  # each holds both axes in one number
    for position, side in zip(pixels, window, strict=True):
        first = np.full(len(numbers), position.max(initial=0))
        np.minimum.at(first, symbol_of, position)
        period = (position - first[symbol_of]).max(initial=0) + side
        corner = corner * (first.max(initial=0) + 1) + first
        phase = phase * period + first % period
    order = np.argsort(corner, kind="stable")
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order)) - np.searchsorted(corner[order], corner[order])
    _, row_of = np.unique(phase * len(numbers) + rank, return_inverse=True)
    return row_of[symbol_of]


def _owners_in_windows(convolution: Convolution, entries: Entries, rows: Array) -> Array:
    """The symbol of each row in each window. All the row's entries there have it, so it is their mean."""
    weights, *geometry = convolution.arguments()
    adder = Convolution(np.ones((*weights.shape[:-1], 1)), *geometry)
    marks = np.zeros((2, rows.max(initial=-1) + 1, convolution.inputs))
    marks[0, rows, entries.columns], marks[1, rows, entries.columns] = entries.owners, 1
    sums, counts = adder.apply(marks, adder.weights).astype(np.int64)  # small whole numbers add exactly
    return np.where(counts > 0, sums // np.maximum(counts, 1), UNUSED)

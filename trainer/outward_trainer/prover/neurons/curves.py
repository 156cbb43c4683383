"""Tables of the checker's own lines for any function, so that the dual bounds recode no relaxation but the ReLU's.

For one neuron and one side, a table lists the lines of a few hints, its *knots*. A position between two knots takes
the mixture of their lines. That is valid, and no higher than the checker's line of the same slope.

A neuron may be split a few times, always at the same places, so that the tables of the pieces serve all domains.
Piece 1 is the neuron's whole range, and piece p splits into 2p and 2p + 1.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from outward.interface.graphs import Array, Function, Interval
from outward_trainer.prover.torch_graph import TorchGraph

STRETCHES = 6  # between knots
PIECES = 32
SAMPLES = 24  # of the function, to find which slopes are of any use


class Lines(NamedTuple):
    """Each is (rows, neurons). The rates are derivatives in the position."""

    slope: Tensor
    offset: Tensor
    byte: Tensor  # the hint that names the line in a certificate
    slope_rate: Tensor
    offset_rate: Tensor


class Curve:
    """The lines of one layer. Without a function they are the fixed `lines`: (neurons, side, slope and offset)."""

    two_sided = True  # whether the line above has hints of its own

    def __init__(
        self, graph: TorchGraph, bounds: Interval, function: Function | None, lines: Array | None = None
    ) -> None:
        self.function, self.count = function, len(bounds.lo)
        self.ends = np.zeros((PIECES if function else 2, self.count, 2))  # of each piece
        self.ends[1] = np.stack([bounds.lo, bounds.hi], 1)
        for piece in range(1, len(self.ends) // 2):
            (lo, hi), at = self.ends[piece].T, split_place(*self.ends[piece].T)
            self.ends[2 * piece], self.ends[2 * piece + 1] = np.stack([lo, at], 1), np.stack([at, hi], 1)
        self.piece_ends = graph.tensor(self.ends).flatten(0, 1)
        # (pieces·neurons, side, stretch): the slope, offset and byte at the stretch's start, then their changes.
        self.table = self.piece_ends.new_zeros(2 * self.count, 2, STRETCHES, 6)
        self.filled = torch.zeros(len(self.piece_ends), dtype=torch.bool, device=graph.device)
        self.columns = torch.arange(self.count, device=graph.device)
        if lines is not None:
            self.table[self.count :, :, :, :2] = graph.tensor(lines)[:, :, None]
            self.filled[:] = True
        self.fill(torch.ones_like(self.columns))

    def fill(self, pieces: Tensor) -> None:
        """Make the tables that `pieces`, (..., neurons), needs."""
        places = pieces.long() * self.count + self.columns
        missing = places[~self.filled[places]].unique()
        if self.function is None or not len(missing):
            return
        if (short := (int(missing[-1]) // self.count + 1) * self.count - len(self.table)) > 0:
            self.table = torch.cat([self.table, self.table.new_zeros(short, *self.table.shape[1:])])
        knots = _knots(self.function, Interval(*self.ends.reshape(-1, 2)[missing.cpu().numpy()].T))
        stretches = np.concatenate([knots[:, :, :-1], np.diff(knots, axis=2)], -1)
        self.table[missing] = torch.tensor(stretches).to(self.table)
        self.filled[missing] = True

    def lines(self, pieces: Tensor, above: Tensor, positions: Tensor) -> Lines:
        """The lines at `positions`, from 0 to 1, rounded to those of whole bytes."""
        scaled = positions.nan_to_num().mul_(STRETCHES)  # the line across a narrow jump can overflow an ascent
        stretch = scaled.floor().clamp_(max=STRETCHES - 1)
        places = ((pieces.long() * self.count + self.columns) * 2 + above) * STRETCHES + stretch.long()
        slope, offset, byte, slope_rate, offset_rate, span = _rows(self.table.view(-1, 6), places).unbind(-1)
        moved = scaled.sub_(stretch).mul_(span).round_()
        part = moved / (span + 1e-9)
        slope, offset = torch.addcmul(slope, part, slope_rate), torch.addcmul(offset, part, offset_rate)
        return Lines(slope, offset, byte + moved, slope_rate, offset_rate)

    def range_of(self, pieces: Tensor) -> tuple[Tensor, Tensor]:
        lo, hi = _rows(self.piece_ends, pieces.long() * self.count + self.columns).unbind(-1)
        return lo, hi

    def central_positions(self) -> Tensor:
        """(side, neurons): the knots whose lines are nearest to the function at the middle of its range."""
        table, middle = self.table[self.count : 2 * self.count], self.piece_ends[self.count : 2 * self.count].mean(1)
        knots = torch.cat([table[..., :2], table[:, :, -1:, :2] + table[:, :, -1:, 3:5]], 2)
        heights = knots[..., 0] * middle[:, None, None] + knots[..., 1]
        return torch.stack([heights[:, 0].argmax(1), heights[:, 1].argmin(1)]).to(table) / STRETCHES


def _rows(table: Tensor, places: Tensor) -> Tensor:
    """`table[places]`, which torch does more slowly."""
    return table.index_select(0, places.ravel()).view(*places.shape, table.shape[1])


def split_place(lo: Array, hi: Array) -> Array:
    """Zero, where functions kink or change their bend, unless it is near an end; else the middle."""
    return np.where(np.minimum(-lo, hi) > 0.2 * (hi - lo), 0.0, 0.5 * lo + 0.5 * hi)


def _knots(function: Function, x: Interval) -> Array:
    """(neurons, side, knot, 3): slope, offset and byte, from the line that is best at x.lo to that best at x.hi."""
    points = x.lo + np.linspace(0, 1, SAMPLES)[:, None] * (x.hi - x.lo)
    values = function.value(np, points)
    from_lo, to_hi = (values[1:] - values[0]) / (points[1:] - x.lo), (values[-1] - values[:-1]) / (x.hi - points[:-1])
    useful = [(from_lo.min(0), to_hi.max(0)), (from_lo.max(0), to_hi.min(0))]
    sides = []
    for side, ((first, last), named) in enumerate(zip(useful, function.slope_ranges(x), strict=True)):
        slopes = first + np.linspace(0, 1, STRETCHES + 1)[:, None] * (last - first)
        hints = np.round(255 * np.nan_to_num((slopes - named.lo) / (named.hi - named.lo)).clip(0, 1))
        lines = function.relax(x[None], hints / 255)
        line = (lines.upper_slope, lines.offset.hi) if side else (lines.lower_slope, lines.offset.lo)
        sides.append(np.stack(np.broadcast_arrays(*line, hints), -1))
    return np.stack(sides).transpose(2, 0, 1, 3)

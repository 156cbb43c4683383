"""How affine expressions are stored: side by side, and sparsely.

The kernel's `Affine` has a row of slopes for each symbol. An image has thousands of symbols, and each expression uses a
few. So here a row is only a *slot*, and a table of *owners* says which symbol each expression keeps in each slot. The
kernel's operations on single elements, and their bounds on rounding, do not depend on what a row stands for.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from outward.affine.symbols import Symbols, union
from outward.kernel.arithmetic.affine_forms import Affine, joined, total
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.arithmetic.steps import scatter

UNUSED = -1  # the owner of an empty slot, whose slope is zero


@dataclass(frozen=True)
class Columns:
    """A flat list of expressions, one in each column. No expression has a symbol in two of its slots.

    Equal runs of neighbouring columns may have one column of `owners`, as the channels of a pixel do. `take` gives each
    column its own, which every other operation but `-` needs.
    """

    form: Affine  # of one box, with slopes (slots, 1, columns) on the symbols' ε
    constants: Array  # approximately each value where its symbols are 0; only for reading
    owners: Array  # (slots, runs)
    symbols: Symbols

    @staticmethod
    def of_symbols(symbols: Symbols) -> Columns:
        """Each symbol as an expression of its own."""
        return Columns(symbols.form(), np.zeros(len(symbols.numbers)), symbols.numbers[None], symbols)

    @staticmethod
    def of_sum(constant: float, coefficients: Array, symbols: Symbols) -> Columns:
        """The one expression constant + Σ coefficients·symbols."""
        with np.errstate(all="ignore"):
            terms = symbols.form().scaled(coefficients, Interval.of(0.0))
            centre = Interval.of(np.append(terms.centre, constant)).sum()
            error = Interval.of(np.append(terms.error, 0.0)).sum().hi
            rest = Affine.of(centre[None, None] + Interval(-error, error))
        form = Affine(rest.centre, terms.slopes.T, rest.error)  # each term gets a slot
        return Columns(form, np.array([constant]), symbols.numbers[:, None], symbols)

    @staticmethod
    def concatenate(parts: Sequence[Columns]) -> Columns:
        constants = np.concatenate([part.constants for part in parts])
        form, symbols = joined([part.form for part in parts]), union(part.symbols for part in parts)
        owners, start = np.full((len(form.slopes), len(constants)), UNUSED), 0
        for part in parts:
            owners[: len(part.owners), start : start + len(part)] = part.owners
            start += len(part)
        return Columns(form, constants, owners, symbols)

    def __len__(self) -> int:
        return len(self.constants)

    def take(self, columns: Array) -> Columns:
        run = len(self) // max(self.owners.shape[1], 1)
        return Columns(self.form.take(columns), self.constants[columns], self.owners[:, columns // run], self.symbols)

    def terms(self, column: int) -> tuple[Symbols, Array]:
        """The symbols that one expression reads, sorted by number, and approximately their coefficients."""
        one = self.take(np.array([column]))
        owners, slopes = one.owners[:, 0], one.form.slopes[:, 0, 0]
        slots = np.flatnonzero(slopes)
        slots = slots[np.argsort(owners[slots])]
        symbols = self.symbols.take(np.searchsorted(self.symbols.numbers, owners[slots]))
        with np.errstate(all="ignore"):
            return symbols, slopes[slots] / symbols.ball()[1]

    def scaled(self, slope: Array, offset: Interval) -> Columns:
        """slope·self + offset."""
        with np.errstate(all="ignore"):
            constants = slope * self.constants + offset.midpoint()
            return replace(self, form=self.form.scaled(slope, offset), constants=constants)

    def __neg__(self) -> Columns:
        return replace(self, form=-self.form, constants=-self.constants)

    def __add__(self, other: Columns) -> Columns:
        """The slopes of one symbol are first moved to one slot, where they may cancel."""
        owners, slots = _merged_slots(np.concatenate([self.owners, other.owners]))
        own, others = np.split(slots, [len(self.owners)])
        with np.errstate(all="ignore"):
            form = total([_moved(self.form, own, len(owners)), _moved(other.form, others, len(owners))])
            return Columns(form, self.constants + other.constants, owners, union([self.symbols, other.symbols]))


def _merged_slots(owners: Array) -> tuple[Array, Array]:
    """Owners that list each symbol once in each column, and the new slot of each old one."""
    by_column = owners.T  # numpy sorts and sums fastest along the last axis
    order = np.argsort(by_column, 1)
    is_new = np.diff(np.take_along_axis(by_column, order, 1), axis=1, prepend=UNUSED - 1) != 0
    slots = np.empty_like(order)
    np.put_along_axis(slots, order, is_new.cumsum(1) - 1, 1)
    merged = np.full((len(by_column), slots.max(initial=-1) + 1), UNUSED)
    np.put_along_axis(merged, slots, by_column, 1)
    return merged.T, slots.T


def _moved(form: Affine, slots: Array, count: int) -> Affine:
    """With its slopes in the given slots, of `count`. Only zeros are added together, so nothing is rounded."""
    return Affine(form.centre, scatter(form.slopes[:, 0].T, slots.T, count).T[:, None], form.error)

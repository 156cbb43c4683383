"""The symbols that expressions speak of."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from outward.kernel.arithmetic.affine_forms import Affine
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import FLOOR, Array

BY_USER = 0  # the engine of a symbol that the user numbered


class Symbols(NamedTuple):
    """A table of symbols, sorted by number. Each is its middle plus its radius times an ε in [-1, 1]."""

    numbers: Array
    lo: Array
    hi: Array
    engines: Array  # which engine numbered each one

    def take(self, rows: Array) -> Symbols:
        return Symbols(*(column[rows] for column in self))

    def ball(self) -> tuple[Array, Array]:
        """The middles and the radii. No radius is 0, so that a slope on ε can be read back as a coefficient."""
        with np.errstate(all="ignore"):
            middle, radius = Interval(self.lo, self.hi).ball()
        return middle, np.maximum(radius, FLOOR)

    def form(self) -> Affine:
        """An element for each symbol, whose one slope is on its own ε."""
        middle, radius = self.ball()
        return Affine(middle[None], radius[None, None], np.zeros((1, len(middle))))


def union(tables: Iterable[Symbols]) -> Symbols:
    """Each symbol of the tables once. A number must mean the same symbol in all of them."""
    distinct = list({id(table): table for table in tables}.values())  # the elements of an array have one table
    if len(distinct) == 1:
        return distinct[0]
    every = Symbols(*map(np.concatenate, zip(*distinct, strict=True)))
    _, first, row_of = np.unique(every.numbers, return_index=True, return_inverse=True)
    merged = every.take(first)
    if not all(map(np.array_equal, merged.take(row_of), every)):
        raise ValueError("two symbols share a number, but have different bounds or come from different engines")
    return merged

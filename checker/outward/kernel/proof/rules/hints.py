"""Reads a rule's hints. Each is a table, and a step of a proof names a row of it."""

from collections.abc import Mapping
from typing import Annotated

import numpy as np

from outward.errors import require
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.enclosures.linear import Hint, Hints, Tilts
from outward.kernel.graph.nodes import Node
from outward.kernel.proof.cells import Space

Floats = Annotated[Array, "float32", "float64"]
Integers = Annotated[Array, "int32"]
Bytes = Annotated[Array, "uint8"]

MOST_COPIED = 2**22  # numbers, where a batch names more rows than its table has


def hint_rows(table: Array, rows: Array, shape: tuple[int, ...], name: str) -> Array:
    require(table.shape[1:] == shape, f"each row of {name} has shape {table.shape[1:]}, and needs {shape}")
    require(rows.min() >= 0 and rows.max() < len(table), f"a step names a row that {name} does not have")
    # Many leaves may name one long row. The walk then halves their batch, and a single leaf always fits.
    require(len(rows) <= len(table) or len(rows) * table[0].size <= MOST_COPIED, f"too many copies of {name}")
    return table[rows]


def term_multipliers(table: Array | None, rows: Array, goals: Array) -> Array:
    """λ for each term of each goal: 1 if there is no table, and never negative."""
    if table is None:
        return np.ones(goals.shape)
    return np.maximum(hint_rows(table, rows, goals.shape[1:], "multipliers").astype(np.float64), 0.0)


def slope_hints(space: Space, neurons: Array, slopes: Array, bounds: Mapping[Node, Interval]) -> Hints:
    """Sorts a byte for each listed variable out by the nodes that read it. Those with no `bounds` are left out.

    A byte serves every function of its variable. It tilts a product only if nothing else is relaxed over the variable.
    """
    require(neurons.ndim == 1 and (np.diff(neurons.astype(np.int64)) > 0).all(), "neurons must be an increasing list")

    def hint_for(variable: Node) -> Hint | None:
        place = space.places[variable]
        first, stop = np.searchsorted(neurons, [place.start, place.stop])
        if first == stop or variable not in bounds:
            return None
        elements = neurons[first:stop] - place.start
        return Hint(elements, slopes[..., first:stop] / 255, bounds[variable][:, elements])

    hints: dict[Node, Hint | Tilts] = {node: hint for node in space.activations if (hint := hint_for(node.args[0]))}
    for node in space.products:
        if any(tilts := Tilts(*(hint_for(x) if space.readers[x] == [node] else None for x in node.args))):
            hints[node] = tilts
    return hints

"""Branchers choose where to split the cells that a bounder left open.

A batch is a named tuple of arrays with a row for each cell. It has a `label` and a method `take(rows)`. Beyond that,
only a bounder and its brancher know what it holds.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from outward.interface.graphs import Array
from outward_trainer.prover.sketch import Sketch

Batch = TypeVar("Batch")


@dataclass
class Children(Generic[Batch]):
    cells: Batch
    priorities: Array  # the least goes first
    stuck: int  # how many cells could not be split
    worst: Array | None = None  # an input in the worst cell


class Brancher(Protocol):
    deepest_first: bool  # otherwise a cell's priority is its parent's bound
    unit: str  # what the progress bar calls the cells

    def batches(self, parts: Sequence[Any]) -> list[Any]:
        """The parts, joined into as few batches as the bounder takes."""

    def weight(self, cells: Any) -> float:
        """How much of the whole the cells cover. The weights of two children add up to their parent's."""

    def split(self, unresolved: Any, sketch: Sketch) -> Children[Any]: ...

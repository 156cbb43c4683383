"""Batches of cells. A cell is the set of points at which each variable lies within its bounds."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple, TypeVar

import numpy as np

from outward.errors import at, require
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import ULP, Array
from outward.kernel.graph.formulas import parse_formula
from outward.kernel.graph.functions import Function
from outward.kernel.graph.nodes import Apply, Gather, Node, OfTwoFactors, ancestors
from outward.kernel.proof.lemmas import LemmaForms, Lemmas
from outward.kernel.proof.obligation import Obligation

EVERY = -1
T = TypeVar("T")


class Cells(NamedTuple):
    lo: Array  # (cells, variables); variables left out at the end are unbounded
    hi: Array
    goal: Array  # the one alternative that each cell must still refute, or EVERY
    label: Array  # for the caller: which step of a proof each cell has reached

    def take(self, rows: Array | slice) -> Cells:
        return Cells(*(part[rows] for part in self))

    def widened(self, width: int) -> Cells:
        """The same cells, with at least `width` variables written out."""
        if width <= self.lo.shape[1]:
            return self
        extra = np.full((len(self.lo), width - self.lo.shape[1]), np.inf)
        return self._replace(lo=np.hstack([self.lo, -extra]), hi=np.hstack([self.hi, extra]))

    def empty(self) -> Array:
        return np.any(self.lo > self.hi, 1)

    def split(self, variables: Array, values: Array) -> tuple[Cells, Cells]:
        """The parts with variable ≤ value and variable ≥ value, which cover each cell whatever the value is."""
        rows, lo, hi = np.arange(len(self.lo)), self.lo.copy(), self.hi.copy()
        hi[rows, variables] = np.minimum(hi[rows, variables], values)
        lo[rows, variables] = np.maximum(lo[rows, variables], values)
        return self._replace(hi=hi), self._replace(lo=lo)


def join(batches: Sequence[Cells]) -> Cells:
    width = max(batch.lo.shape[1] for batch in batches)
    return Cells(*map(np.concatenate, zip(*(batch.widened(width) for batch in batches), strict=True)))


def pop(stack: list[Cells], count: int) -> Cells:
    """Up to `count` cells from the top of a stack of batches."""
    taken = []
    while stack and count:
        top = stack.pop()
        if len(top.lo) > count:
            stack.append(top.take(slice(-count)))
            top = top.take(slice(-count, None))
        taken.append(top)
        count -= len(top.lo)
    return taken[0] if len(taken) == 1 else join(taken[::-1])


class Memo:
    """Work that need not be done again. A value must be a function of its key, so that no result depends on it."""

    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}

    def remembered(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._values:
            self._values[key] = make()
        return self._values[key]


class Anchor(Memo):
    """A tightened cell, and the work on it that the leaves below may reuse."""

    def __init__(self, cell: Cells) -> None:
        super().__init__()
        self.cell = cell


class Space:
    """The variables of an obligation, which a proof may split and tighten. They are numbered in this order:

    1. the inputs;
    2. the neurons, which are the arguments of splittable functions, in graph order;
    3. the proof's own `cuts`;
    4. with `every_operand`, the other operands of nonlinear nodes, in graph order;
    5. the forms of the proof's `lemmas`.

    Each group comes after those that older proofs could name, so their numbers never change.
    """

    def __init__(
        self,
        obligation: Obligation,
        cuts: Sequence[str] = (),
        every_operand: bool = False,
        lemmas: LemmaForms | None = None,
    ) -> None:
        self.obligation, self.graph, self.every_operand = obligation, obligation.terms.graph, every_operand
        self.nodes = obligation.nodes
        with at("cuts"):
            formulas = [parse_formula(cut, self.graph, obligation.scope) for cut in cuts]
        self.lemma_forms = [] if lemmas is None else [lemmas.node(self.nodes)]
        self.nodes_with_lemmas = self.nodes if lemmas is None else ancestors([obligation.terms, *self.lemma_forms])

        # The nodes whose relaxations a proof may improve: by tighter bounds on their operands, or by hints.
        functions = [node for node in self.nodes if isinstance(node, Apply) and node.varies]
        splittable = [node for node in functions if node.function.splittable]
        relaxed = [node for node in (self.nodes if every_operand else splittable) if node.varies]
        self.activations = functions if every_operand else splittable
        self.products = [node for node in relaxed if isinstance(node, OfTwoFactors) and node.relaxed_operands]
        self.neurons: dict[Node, Function] = {node.args[0]: node.function for node in splittable}
        self.readers: dict[Node, list[Node]] = {}  # of each variable that `tighten` bounds: the nodes relaxed over it
        for node in relaxed:
            for operand in node.relaxed_operands:
                self.readers.setdefault(operand, []).append(node)

        self.inputs, self.width = self.graph.input.size, 0
        self.places: dict[Node, slice] = {}  # the numbers of each node's variables
        for node in dict.fromkeys([self.graph.input, *self.neurons, *formulas, *self.readers, *self.lemma_forms]):
            self.places[node] = slice(self.width, self.width + node.size)
            self.width += node.size
        self.first_lemma = self.width - sum(node.size for node in self.lemma_forms)
        self.size = sum(node.size for node in self.nodes_with_lemmas) + self.width  # about the numbers for one cell
        self.threads = 1  # that one step may use
        self.memo = Memo()
        self.anchor: Anchor | None = None

    def below(self, cell: Cells) -> Space:
        """The same space, for the steps below one tightened cell."""
        space = copy(self)
        space.anchor = Anchor(cell)
        return space

    def fixed_nodes(self) -> set[Node]:
        """Those that read no noise, and only inputs that are one number in each box. Their intervals lose nothing.

        No bound rests on this: it only chooses where an enclosure takes a node's interval, which is always sound.
        """
        return self.memo.remembered("fixed", self._find_fixed_nodes)

    def _find_fixed_nodes(self) -> set[Node]:
        boxes, fixed = self.obligation.boxes, set[Node]()
        moves: Array = np.asarray((boxes.hi - boxes.lo > 2 * ULP * boxes.magnitude()).any(0))  # by more than a rounding
        for node in self.nodes:
            if isinstance(node, Gather) and node.args[0] is self.graph.input:
                is_fixed = not moves[node.indices].any()
            else:
                is_fixed = not node.varies or (not node.is_source and fixed.issuperset(node.args))
            if is_fixed:
                fixed.add(node)
        return fixed

    def roots(self) -> Cells:
        boxes = self.obligation.boxes
        return Cells(boxes.lo, boxes.hi, np.full(len(boxes.lo), EVERY), np.arange(len(boxes.lo)))

    def known(self, cells: Cells) -> dict[Node, Interval]:
        """The cells' bounds, node by node."""
        bounds = Interval(cells.lo, cells.hi)
        return {node: bounds[:, place] for node, place in self.places.items() if place.stop <= cells.lo.shape[1]}

    def narrowed(self, cells: Cells, bounds: Mapping[Node, Interval]) -> Cells:
        """The same cells, remembering `bounds`, which must hold throughout them."""
        lo, hi = (part.copy() for part in cells.widened(self.width)[:2])
        for node, place in self.places.items():
            if node in bounds:
                np.fmax(lo[:, place], bounds[node].lo, out=lo[:, place])
                np.fmin(hi[:, place], bounds[node].hi, out=hi[:, place])
        return cells._replace(lo=lo, hi=hi)

    def split(self, cells: Cells, variables: Array, values: Array) -> tuple[Cells, Cells]:
        """Cells that are split only on inputs stay narrow, which saves much memory in a large network."""
        return (cells if variables.max() < self.inputs else cells.widened(self.width)).split(variables, values)

    def cases(self, cells: Cells) -> Cells:
        """A copy of each cell for each alternative."""
        count = len(self.obligation.alternatives)
        copies = cells.take(np.arange(len(cells.lo)).repeat(count))
        return copies._replace(goal=np.tile(np.arange(count), len(cells.lo)))

    def lemma_cases(self, cell: Cells, step: Lemmas) -> Cells:
        """One cell's children, which cover it: some form is at least 0, or all are at most 0 (lemma `lemma-step`)."""
        each, first = np.arange(step.count), self.first_lemma + step.first
        require(step.first >= 0 and first + step.count <= self.width, "a step names an unknown lemma")
        children = cell.widened(self.width).take(np.zeros(step.count + 1, int))
        children.lo[each, first + each] = np.maximum(children.lo[each, first + each], 0.0)
        children.hi[-1, first + each] = np.minimum(children.hi[-1, first + each], 0.0)
        return children

    def goals(self, cells: Cells) -> Array:
        """The terms, (cells, goals, width), of the alternatives to refute. Either all cells have EVERY, or none."""
        alternatives = self.obligation.alternatives
        if (cells.goal == EVERY).any():
            return np.broadcast_to(alternatives, (len(cells.lo), *alternatives.shape))
        return alternatives[cells.goal][:, None]

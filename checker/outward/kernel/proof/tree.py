"""Walks the proof of one obligation from its boxes down to its leaves, and judges each leaf (lemma `trees`).

The children of a step cover its cell by construction. So if every leaf is closed, no point of a box meets an
alternative. Cells go down the tree in batches, and a cell's `label` is the step that it has reached.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from outward.errors import InputError, require
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.proof.cells import EVERY, Cells, Space, pop
from outward.kernel.proof.lemmas import Lemmas
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.quadratic import QuadraticRule
from outward.kernel.proof.relations import MonotoneRule, RelationRule
from outward.kernel.proof.rules import MAX_ROW_ELEMENTS, LinearRule
from outward.kernel.proof.shape import CASES, FIRST_RULE, OPEN, SPLIT, LeafRule, Proof, Rule, Shape
from outward.kernel.proof.squares import SquaresRule
from outward.kernel.proof.tighten import Tighten

__all__ = ["CASES", "FIRST_RULE", "OPEN", "SPLIT", "Leaves", "Proof", "Rule", "Tree", "batch_size"]

BATCH_ELEMENTS = 2**20
STACK_ELEMENTS = 2**25  # with more than this waiting, the walk goes down one cell at a time

Wanted = Callable[[Cells], Array]
Tightener = Callable[[Tighten, Space, Cells], Cells]


class Leaves(NamedTuple):
    cells: Cells
    rule: str  # "open" where the proof gives none
    closed: Array
    bound: Array  # the rule's least bound over the goals: inf on an empty cell, NaN where there is none


class Frame(NamedTuple):
    """Cells that wait for their step, and that have the same anchor."""

    space: Space
    stack: list[Cells]


class Tree(Shape):
    """A proof with the space of its obligation. It refuses a proof whose splits or lemmas do not fit that."""

    def __init__(self, obligation: Obligation, proof: Proof) -> None:
        self.space, self.proof = Space(obligation, proof.cuts, bool(proof.every_operand), proof.lemmas), proof
        super().__init__(proof, obligation.boxes.count(), len(obligation.alternatives))
        splits = proof.actions == SPLIT
        variables = proof.arguments[splits]
        require(proof.values.shape == variables.shape, "each split needs one value")
        require(((variables >= 0) & (variables < self.space.width)).all(), "a split names an unknown variable")
        if any(lemmas := [rule.count if isinstance(rule, Lemmas) else 0 for rule in proof.rules]):
            # The cells of a step's lemmas are all made at once, and wait while any one of them is proved.
            waiting = self.most_waiting(np.array([0] * FIRST_RULE + lemmas)[proof.actions])
            require(waiting * self.space.width <= STACK_ELEMENTS, "too many lemmas for a step, and those nested in it")
        self.value_number = splits.cumsum() - 1  # of each split, in `proof.values`
        self.is_anchor = self._find_anchors()

    def _find_anchors(self) -> Array:
        """Marks each `tighten` step that is the last one above some leaf that asks to `reuse` its work."""

        def steps_with(test: Callable[[Rule], bool]) -> Array:
            return np.array([False] * FIRST_RULE + list(map(test, self.proof.rules)))[self.proof.actions]

        reuses = steps_with(lambda rule: isinstance(rule, LinearRule) and rule.reuse)
        if not reuses.any():
            return reuses
        tightens = steps_with(lambda rule: isinstance(rule, Tighten))
        return tightens & (self.totals(reuses, passing=~tightens) > 0)

    def walk(self, wanted: Wanted, tighten: Tightener = Tighten.apply, piece: range | None = None) -> Iterator[Leaves]:
        """Each leaf once, in batches of bounded size. `wanted` marks the cells to keep, at every level.

        Of the leaves within a `relation`, it takes those whose numbers are in `piece`, if that is given.
        """
        piece = range(self.leaves) if piece is None else piece

        def kept(cells: Cells) -> Cells:
            return cells if (marks := wanted(cells)).all() else cells.take(marks)

        frames, batch = [Frame(self.space, [kept(self.space.roots())])], batch_size(self.space)
        while frames:
            space, stack = frames[-1]
            if not stack:
                frames.pop()
                continue
            crowded = sum(waiting.lo.size for waiting in stack[1:]) > STACK_ELEMENTS / len(frames)
            for action, cells in self._by_action(pop(stack, 1 if crowded else batch)):
                rule = self.proof.rules[action - FIRST_RULE] if action >= FIRST_RULE else None
                if action == SPLIT:
                    stack += map(kept, self._split(cells))
                elif action == CASES:
                    stack += map(kept, self._cases(cells))
                elif isinstance(rule, Lemmas):
                    stack += map(kept, self._lemmas(rule, cells))
                elif isinstance(rule, RelationRule):
                    for row in range(len(cells.lo)):
                        yield from self._by_relation(rule, cells.take(slice(row, row + 1)), piece)
                elif isinstance(rule, Tighten):
                    children = tighten(rule, space, cells)._replace(label=self.children[cells.label])
                    anchors = self.is_anchor[cells.label]  # the steps below each of these get a frame of their own
                    stack.append(kept(children.take(~anchors) if anchors.any() else children))
                    for number in np.flatnonzero(anchors):
                        child = children.take(slice(number, number + 1))
                        frames.append(Frame(space.below(child), [kept(child)]))
                else:
                    yield from self._judged(rule, space, cells)

    def _by_action(self, cells: Cells) -> Iterator[tuple[int, Cells]]:
        """Groups that have one action, and in which either all cells or none have every goal.

        Splits come first. Their children then lie deeper in the stack, and wait there to fill later batches.
        """
        groups = 2 * self.proof.actions[cells.label] + (cells.goal == EVERY)
        for group in sorted(set(groups.tolist()), key=lambda group: (group // 2 != SPLIT, group)):
            yield group // 2, cells.take(groups == group)

    def _split(self, cells: Cells) -> list[Cells]:
        """The first child is below the value, and the second above it."""
        steps, child = cells.label, self.children[cells.label]
        below, above = self.space.split(cells, self.proof.arguments[steps], self.proof.values[self.value_number[steps]])
        return [below._replace(label=child), above._replace(label=child + 1)]

    def _cases(self, cells: Cells) -> list[Cells]:
        """The cells that must wait at this step, so that the copies fit in a batch; and the others' children."""
        count = len(self.space.obligation.alternatives)
        require(count * self.space.width <= MAX_ROW_ELEMENTS, "too many alternatives for one step")
        now = max(1, batch_size(self.space) // count)
        copies = self.space.cases(cells.take(slice(now)))
        return [cells.take(slice(now, None)), copies._replace(label=self.children[copies.label] + copies.goal)]

    def _lemmas(self, step: Lemmas, cells: Cells) -> list[Cells]:
        """The cells that must wait at this step; the first one's last child; and the children that prove its lemmas."""
        children = self.space.lemma_cases(cells.take(slice(1)), step)
        children = children._replace(label=self.children[children.label] + np.arange(step.count + 1))
        return [cells.take(slice(1, None)), children.take(np.array([step.count])), children.take(slice(-1))]

    def _judged(self, rule: LeafRule | None, space: Space, cells: Cells) -> list[Leaves]:
        """A leaf is closed if its cell is empty, or its rule refutes each of its goals."""
        empty = cells.empty()
        if rule is None:
            return [Leaves(cells, "open", empty, np.where(empty, np.inf, np.nan))]
        try:
            outcome = rule.apply(space, cells, self.proof.arguments[cells.label])
        except InputError:  # a limit must refuse a leaf, and not the batch that it falls in
            if len(empty) == 1 or isinstance(rule, QuadraticRule | SquaresRule | MonotoneRule):
                raise
            halves = np.array_split(np.arange(len(empty)), 2)
            return [leaves for half in halves for leaves in self._judged(rule, space, cells.take(half))]
        return [Leaves(cells, rule.kind, empty | outcome.closed.all(1), np.where(empty, np.inf, outcome.bound.min(1)))]

    def _by_relation(self, rule: RelationRule, cell: Cells, piece: range) -> Iterator[Leaves]:
        """The leaves of the rule's own proof that are in the piece (lemma `related-obligation`).

        Their own cells are in other variables. So each is given as the whole of `cell`, all of which it may fail.
        """
        first, count = int(self.start[cell.label[0]]), int(self.count[cell.label[0]])
        own = range(max(piece.start - first, 0), min(piece.stop - first, count))
        box = cell._replace(lo=cell.lo[:, : self.space.inputs], hi=cell.hi[:, : self.space.inputs])
        if cell.empty()[0]:
            batch = batch_size(self.space)
            for size in (len(own[start : start + batch]) for start in range(0, len(own), batch)):
                yield Leaves(box.take(np.zeros(size, int)), rule.kind, np.ones(size, bool), np.full(size, np.inf))
            return
        proof = Proof(rule.actions, rule.arguments, rule.values, rule.rules, every_operand=True)
        tree = Tree(rule.related(self.space, cell), proof)
        for leaves in tree.walk(lambda cells: tree.meets(cells.label, own)):
            yield leaves._replace(cells=box.take(np.zeros(len(leaves.closed), int)), rule=rule.kind)


def batch_size(space: Space) -> int:
    return max(1, BATCH_ELEMENTS // (space.size + space.obligation.alternatives.size))

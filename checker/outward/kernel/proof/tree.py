"""Replays the proof of one obligation.

A proof lists its steps level by level, starting with one for each box. The children of a step are the next steps
not yet given a parent, so there can be no cycle, and a cell's children cover it by construction.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from outward.errors import InputError, require
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.proof.cells import EVERY, Cells, Space, pop
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.quadratic import QuadraticRule
from outward.kernel.proof.rules import MAX_ROW_ELEMENTS, AffineRule, Floats, Integers, IntervalRule, LinearRule
from outward.kernel.proof.tighten import Tighten

LeafRule = IntervalRule | AffineRule | LinearRule | QuadraticRule
Rule = LeafRule | Tighten

OPEN, SPLIT, CASES, FIRST_RULE = range(4)
MAX_STEPS = 2**25
MAX_DEPTH = 4096
BATCH_ELEMENTS = 2**20
STACK_ELEMENTS = 2**25
BLOCKS_PER_PART = 32  # parts take turns along the leaves, so that each gets cheap and dear ones


@dataclass(frozen=True)
class Proof:
    actions: Integers  # OPEN, SPLIT, CASES, or FIRST_RULE plus the number of a rule
    arguments: Integers  # a split's variable, or the row of a rule's hints
    values: Floats  # one for each split, in order
    rules: tuple[Rule, ...] = ()
    cuts: tuple[str, ...] = ()  # formulas that may be split like neurons


class Leaves(NamedTuple):
    cells: Cells  # a cell's label is its step
    rule: str  # "open" where the proof gives none
    closed: Array
    bound: Array  # the rule's least bound over the goals: inf on an empty cell, NaN where there is none


class Failure(NamedTuple):
    step: int
    rule: str
    bound: float  # the rule's lower bound, which had to be above zero
    point: list[float]  # the middle of the cell


@dataclass
class Tally:
    leaves: int = 0
    failed: int = 0
    first: Failure | None = None
    lost: list[Array] = field(default_factory=list)  # rows of (box, at least the share of it that failed)

    def add(self, other: "Tally") -> None:
        self.leaves, self.failed = self.leaves + other.leaves, self.failed + other.failed
        self.first = min(filter(None, [self.first, other.first]), default=None)
        self.lost += other.lost

    def shares(self, boxes: int) -> Array:
        """For each box, a lower bound on the share of its volume that lies in wholly closed cells."""
        box, share = np.concatenate([np.zeros((0, 2)), *self.lost]).T
        # Whole multiples of 2⁻⁴⁰ add exactly, until their sum is far above 1. A share of 1 means that no leaf failed.
        lost = np.bincount(box.astype(int), np.ceil(np.fmin(share, 1.0) * 2.0**40).clip(1) * 2.0**-40, boxes)
        return np.maximum(1 - lost, 0.0)


class Tree:
    def __init__(self, obligation: Obligation, proof: Proof) -> None:
        self.space, self.proof = Space(obligation, proof.cuts), proof
        actions, roots = proof.actions, len(obligation.boxes.lo)
        require(actions.ndim == 1 and proof.arguments.shape == actions.shape, "each step needs one argument")
        require(roots <= len(actions) <= MAX_STEPS, f"a proof needs a step for each box, and at most {MAX_STEPS:,}")
        require(actions.min() >= 0 and actions.max() < FIRST_RULE + len(proof.rules), "a step has an unknown action")
        splits = actions == SPLIT
        variables = proof.arguments[splits]
        require(proof.values.shape == variables.shape, "each split needs one value")
        require(((variables >= 0) & (variables < self.space.width)).all(), "a split names an unknown variable")
        self.value_number = splits.cumsum() - 1
        arity = np.array([0, 2, len(obligation.alternatives), *(isinstance(r, Tighten) for r in proof.rules)])[actions]
        self.children = roots + np.concatenate([[0], arity.cumsum()])  # step i has those from [i] to [i + 1]
        require(self.children[-1] == len(actions), "the steps do not form a tree")
        levels = [0, roots]
        while levels[-1] < len(actions):
            levels.append(self.children[levels[-1]])
            require(levels[-1] > levels[-2], "the steps do not form a tree")
            require(len(levels) <= MAX_DEPTH + 1, f"the tree is more than {MAX_DEPTH} deep")
        self._number_leaves(arity, levels)

    def _number_leaves(self, arity: Array, levels: list[int]) -> None:
        """Number the leaves from left to right: step i has `count[i]` of them below it, from `start[i]` on."""
        self.count, self.start = (arity == 0).astype(np.int64), np.zeros(len(arity), np.int64)
        spans = list(zip(levels, levels[1:], levels[2:], strict=False))
        for a, b, c in reversed(spans):
            running = np.concatenate([[0], self.count[b:c].cumsum()])
            self.count[a:b] += np.diff(running[self.children[a : b + 1] - b])
        self.box_ends = self.count[: levels[1]].cumsum()
        self.start[: levels[1]] = self.box_ends - self.count[: levels[1]]
        for a, b, c in spans:
            running = np.concatenate([[0], self.count[b:c].cumsum()])
            self.start[b:c] = running[:-1] + (self.start[a:b] - running[self.children[a:b] - b]).repeat(arity[a:b])
        self.leaves = int(self.box_ends[-1])

    def replay(self, part: int = 0, parts: int = 1) -> Tally:
        """Check one of `parts` shares of the leaves, with the steps above them."""
        tally, block = Tally(), max(1, self.leaves // (BLOCKS_PER_PART * parts))

        def mine(cells: Cells) -> Array:
            first = self.start[cells.label] // block
            last = (self.start[cells.label] + self.count[cells.label] - 1) // block
            return (part - first) % parts <= last - first

        for cells, rule, closed, bound in self.walk(mine):
            tally.leaves += len(closed)
            if not closed.all():
                tally.add(self._failures(cells.take(~closed), rule, bound[~closed]))
        self.space.forget()
        return tally

    def walk(self, wanted: Callable[[Cells], Array]) -> Iterator[Leaves]:
        """Each leaf once, in batches of bounded size. `wanted` marks the cells to keep, at every level."""

        def kept(cells: Cells) -> Cells:
            return cells if (marks := wanted(cells)).all() else cells.take(marks)

        stack, batch = [kept(self.space.roots())], batch_size(self.space)
        while stack:
            crowded = sum(waiting.lo.size for waiting in stack[1:]) > STACK_ELEMENTS
            cells = pop(stack, 1 if crowded else batch)
            groups = 2 * self.proof.actions[cells.label] + (cells.goal == EVERY)
            for group in sorted(set(groups.tolist()), key=lambda group: group // 2 != SPLIT):
                action, alike = group // 2, cells.take(groups == group)
                rule = self.proof.rules[action - FIRST_RULE] if action >= FIRST_RULE else None
                if action in (SPLIT, CASES):
                    stack += map(kept, self._split(alike) if action == SPLIT else self._cases(alike))
                elif isinstance(rule, Tighten):
                    stack.append(kept(rule.apply(self.space, alike)._replace(label=self.children[alike.label])))
                else:
                    yield from self._judged(rule, alike)

    def _split(self, cells: Cells) -> list[Cells]:
        steps, child = cells.label, self.children[cells.label]
        below, above = self.space.split(cells, self.proof.arguments[steps], self.proof.values[self.value_number[steps]])
        return [below._replace(label=child), above._replace(label=child + 1)]

    def _cases(self, cells: Cells) -> list[Cells]:
        count = len(self.space.obligation.alternatives)
        require(count * self.space.width <= MAX_ROW_ELEMENTS, "too many alternatives for one step")
        now = max(1, batch_size(self.space) // count)  # the other cells wait, so that the copies fit in a batch
        copies = self.space.cases(cells.take(slice(now)))
        return [cells.take(slice(now, None)), copies._replace(label=self.children[copies.label] + copies.goal)]

    def _judged(self, rule: LeafRule | None, cells: Cells) -> list[Leaves]:
        empty = cells.empty()
        if rule is None:
            return [Leaves(cells, "open", empty, np.where(empty, np.inf, np.nan))]
        try:
            outcome = rule.apply(self.space, cells, self.proof.arguments[cells.label])
        except InputError:  # a limit must refuse a leaf, and not the batch that it falls in
            if len(empty) == 1 or isinstance(rule, QuadraticRule):
                raise
            halves = np.array_split(np.arange(len(empty)), 2)
            return [leaves for half in halves for leaves in self._judged(rule, cells.take(half))]
        return [Leaves(cells, rule.kind, empty | outcome.closed.all(1), np.where(empty, np.inf, outcome.bound.min(1)))]

    def _failures(self, cells: Cells, rule: str, bounds: Array) -> Tally:
        box = np.searchsorted(self.box_ends, self.start[cells.label], side="right")
        inputs, whole = Interval(cells.lo, cells.hi)[:, : self.space.inputs], self.space.obligation.boxes[box]
        share = Interval.of(np.fmin((inputs.width() / whole.width()).hi, 1.0)).product()
        i = cells.label.argmin()
        first = Failure(int(cells.label[i]), rule, float(bounds[i]), inputs[i].midpoint().tolist())
        return Tally(0, len(box), first, [np.column_stack([box, share.hi])])


def batch_size(space: Space) -> int:
    return max(1, BATCH_ELEMENTS // (space.size + space.obligation.alternatives.size))

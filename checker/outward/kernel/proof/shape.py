"""A proof of one obligation, and the shape of its tree (lemma `trees`).

The steps are listed level by level, starting with one for each box. The children of a step are the next steps that
have no parent yet. With one box, the actions [SPLIT, rule, SPLIT, rule, OPEN] are this tree:

    step 0          SPLIT
    steps 1, 2      rule    SPLIT
    steps 3, 4              rule    OPEN

So there can be no cycle and no step with two parents. From left to right, its leaves are the steps 1, 3 and 4.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from outward.errors import require
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.proof.lemmas import LemmaForms, Lemmas
from outward.kernel.proof.quadratic import QuadraticRule
from outward.kernel.proof.relations import MonotoneRule, ProductsRule, RelationRule
from outward.kernel.proof.rules import AffineRule, Floats, Integers, IntervalRule, LinearRule
from outward.kernel.proof.squares import SquaresRule
from outward.kernel.proof.tighten import Tighten

LeafRule = IntervalRule | AffineRule | LinearRule | QuadraticRule | SquaresRule | MonotoneRule | ProductsRule
Rule = LeafRule | Tighten | Lemmas | RelationRule

OPEN, SPLIT, CASES, FIRST_RULE = range(4)
MAX_STEPS = 2**25
MAX_DEPTH = 4096


@dataclass(frozen=True)
class Proof:
    actions: Integers  # OPEN, SPLIT, CASES, or FIRST_RULE plus the number of a rule
    arguments: Integers  # a split's variable, or the row of a rule's hints
    values: Floats  # one for each split, in order
    rules: tuple[Rule, ...] = ()
    cuts: tuple[str, ...] = ()  # formulas that may be split like neurons
    every_operand: bool | None = None  # whether the operands of all nonlinear nodes are variables; see `Space`
    lemmas: LemmaForms | None = None


class Shape:
    """Each step's children, and the leaves below it. It refuses steps that do not form one tree for each box."""

    def __init__(self, proof: Proof, boxes: int, alternatives: int) -> None:
        actions = proof.actions
        require(actions.ndim == 1 and proof.arguments.shape == actions.shape, "each step needs one argument")
        require(boxes <= len(actions) <= MAX_STEPS, f"a proof needs a step for each box, and at most {MAX_STEPS:,}")
        require(actions.min() >= 0 and actions.max() < FIRST_RULE + len(proof.rules), "a step has an unknown action")
        steps = count_steps(proof)
        require(steps <= MAX_STEPS, f"a proof may have at most {MAX_STEPS:,} steps, with those of each relation leaf")
        arity = np.array([0, 2, alternatives, *map(_arity, proof.rules)])[actions]
        # The children of step i are the steps from children[i] up to children[i + 1].
        self.children = boxes + np.concatenate([[0], arity.cumsum()])
        require(self.children[-1] == len(actions), "the steps do not form a tree")
        self._levels = self._find_levels(boxes)
        # A `relation` stands for the leaves of its own proof, so that workers can divide those too.
        nested = [_leaves_of(rule) if isinstance(rule, RelationRule) else 1 for rule in proof.rules]
        self._own_leaves = (arity == 0) * np.array([1] * FIRST_RULE + nested)[actions]
        self.leaves = int(self._own_leaves.sum())

    # The leaves are numbered from left to right. Only a walk needs that, so counting them does not pay for it.

    @cached_property
    def count(self) -> Array:
        """How many leaves are below each step."""
        return self.totals(self._own_leaves)

    @cached_property
    def start(self) -> Array:
        """The first leaf below each step. A child starts where its parent does, after its elder siblings' leaves."""
        start, roots = np.zeros(len(self.count), np.int64), self._levels[0]
        start[roots] = _sums_before(self.count[roots])[:-1]
        for level, below in pairwise(self._levels):
            before = _sums_before(self.count[below])
            before_eldest = before[self.children[level] - below.start]
            arity = np.diff(self.children[level.start : level.stop + 1])
            start[below] = before[:-1] + (start[level] - before_eldest).repeat(arity)
        return start

    @cached_property
    def box_ends(self) -> Array:
        """The number after that of each box's last leaf."""
        return self.count[self._levels[0]].cumsum()

    def meets(self, steps: Array, piece: range) -> Array:
        """Marks the steps that have a leaf in the piece."""
        first = self.start[steps]
        return (first < piece.stop) & (piece.start < first + self.count[steps])

    def _find_levels(self, boxes: int) -> list[slice]:
        """A level ends where the children of the next one's first step begin."""
        ends = [0, boxes]
        while ends[-1] < len(self.children) - 1:
            ends.append(self.children[ends[-1]])
            require(ends[-1] > ends[-2], "the steps do not form a tree")
            require(len(ends) <= MAX_DEPTH + 1, f"the tree is more than {MAX_DEPTH} deep")
        return [slice(first, stop) for first, stop in pairwise(ends)]

    def totals(self, weights: Array, passing: Array | None = None) -> Array:
        """For each step, its own weight plus the totals of its children; only of those that are `passing`, if given."""
        totals = weights.astype(np.int64)
        for level, below in reversed(list(pairwise(self._levels))):
            before = _sums_before(totals[below] if passing is None else totals[below] * passing[below])
            totals[level] += np.diff(before[self.children[level.start : level.stop + 1] - below.start])
        return totals

    def most_waiting(self, siblings: Array) -> int:
        """The greatest sum of `siblings` along a path. A step that it leaves by the last child does not count."""
        waiting = np.zeros(len(siblings), np.int64)
        for level, below in pairwise(self._levels):
            ends = self.children[level.start : level.stop + 1]
            waiting[below] = (waiting[level] + siblings[level]).repeat(np.diff(ends))
            parents = np.flatnonzero(siblings[level])
            waiting[ends[parents + 1] - 1] = waiting[level][parents]
        return int(waiting.max())


def count_steps(proof: Proof) -> int:
    """Each step that names a `relation` replays that rule's own steps."""
    steps = proof.actions.size
    if any(sizes := [rule.actions.size if isinstance(rule, RelationRule) else 0 for rule in proof.rules]):
        steps += np.array([0] * FIRST_RULE + sizes).take(proof.actions, mode="clip").sum()  # `Shape` tests the range
    return int(steps)


def _leaves_of(rule: RelationRule) -> int:
    """The rule's steps that have no children. With none, no piece would reach the rule, and so none refuse it."""
    parents = [SPLIT, CASES, *(FIRST_RULE + number for number, inner in enumerate(rule.rules) if _arity(inner))]
    leaves = np.count_nonzero(~np.isin(rule.actions, parents))
    require(leaves > 0, "the steps of a relation do not form a tree")
    return int(leaves)


def _arity(rule: Rule) -> int:
    """How many children a step with this rule has."""
    if isinstance(rule, Lemmas):
        require(0 < rule.count < MAX_STEPS, "a step must prove at least one lemma, and each needs a step")
        return rule.count + 1
    return int(isinstance(rule, Tighten))


def _sums_before(values: Array) -> Array:
    """Entry i is the sum of values[:i], so there is one more entry than there are values."""
    return np.concatenate([[0], values.cumsum()])

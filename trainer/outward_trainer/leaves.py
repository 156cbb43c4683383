"""Walks a proof to its leaves, for pictures and diagnoses. A verdict comes from the checker's own replay."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from outward.arithmetic.rounding import Array
from outward.errors import InputError
from outward.proof.cells import EVERY, Cells, pop
from outward.proof.quadratic import QuadraticRule
from outward.proof.tighten import Tighten
from outward.proof.tree import CASES, FIRST_RULE, SPLIT, STACK_ELEMENTS, Tree, batch_size


class Leaves(NamedTuple):
    cells: Cells  # the first `tree.space.inputs` variables are the inputs, and a cell's label is its step
    rule: str  # "open" where the proof gives none
    closed: Array
    bound: Array  # the rule's least bound over the goals: inf on an empty cell, NaN where there is none


def walk_leaves(
    tree: Tree, only: Array | None = None, where: Callable[[Cells], Array] | None = None
) -> Iterator[Leaves]:
    """Each leaf once, in batches of bounded size that share a rule.

    `only` is an increasing array of leaf numbers, from 0 to `tree.leaves - 1`; the other leaves then cost nothing.
    `where` marks the cells to keep, at every level of the tree.
    """

    def wanted(cells: Cells) -> Cells:
        cells = cells if where is None else cells.take(where(cells))
        if only is None:
            return cells
        first = tree.start[cells.label]
        return cells.take(np.searchsorted(only, first) < np.searchsorted(only, first + tree.count[cells.label]))

    stack, batch = [wanted(tree.space.roots())], batch_size(tree.space)
    while stack:
        crowded = sum(waiting.lo.size for waiting in stack[1:]) > STACK_ELEMENTS
        cells = pop(stack, 1 if crowded else batch)
        groups = 2 * tree.proof.actions[cells.label] + (cells.goal == EVERY)
        for group in sorted(set(groups.tolist()), key=lambda group: group // 2 != SPLIT):
            alike = cells.take(groups == group)
            if tree.children[alike.label[0]] == tree.children[alike.label[0] + 1]:
                yield from _judged(tree, group // 2, alike)
            else:
                stack += map(wanted, _children(tree, group // 2, alike))


def _children(tree: Tree, action: int, cells: Cells) -> list[Cells]:
    space, proof, steps = tree.space, tree.proof, cells.label
    child = tree.children[steps]
    if action == SPLIT:
        below, above = space.split(cells, proof.arguments[steps], proof.values[tree.value_number[steps]])
        return [below._replace(label=child), above._replace(label=child + 1)]
    if action == CASES:
        count = len(space.obligation.alternatives)
        now = max(1, batch_size(space) // count)  # the other cells wait, so that the copies fit in a batch
        copies = space.cases(cells.take(slice(now)))
        return [cells.take(slice(now, None)), copies._replace(label=child[:now].repeat(count) + copies.goal)]
    rule = proof.rules[action - FIRST_RULE]
    assert isinstance(rule, Tighten)
    with np.errstate(all="ignore"):
        return [rule.apply(space, cells)._replace(label=child)]


def _judged(tree: Tree, action: int, cells: Cells) -> list[Leaves]:
    empty = cells.empty()
    if action < FIRST_RULE:
        return [Leaves(cells, "open", empty, np.where(empty, np.inf, np.nan))]
    rule = tree.proof.rules[action - FIRST_RULE]
    assert not isinstance(rule, Tighten)
    try:
        with np.errstate(all="ignore"):
            outcome = rule.apply(tree.space, cells, tree.proof.arguments[cells.label])
    except InputError:  # a limit refuses a leaf, and not the batch that it falls in
        if len(empty) == 1 or isinstance(rule, QuadraticRule):
            raise
        halves = np.array_split(np.arange(len(empty)), 2)
        return [leaves for half in halves for leaves in _judged(tree, action, cells.take(half))]
    return [Leaves(cells, rule.kind, empty | outcome.closed.all(1), np.where(empty, np.inf, outcome.bound.min(1)))]

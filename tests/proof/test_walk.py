"""A walk meets each wanted leaf once."""

from fractions import Fraction

import numpy as np
import pytest

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.graph.builder import Graph
from outward.kernel.proof import tree as trees
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.replay import replay
from outward.kernel.proof.rules import IntervalRule
from outward.kernel.proof.tighten import Tighten
from outward.kernel.proof.tree import CASES, FIRST_RULE, OPEN, SPLIT, Tree
from small_claims import ABSOLUTE, bisected, never_above, proof


def every(cells):
    return np.ones(len(cells.lo), bool)


def random_tree(seed):
    rng, graph = np.random.default_rng(seed), Graph(2)
    boxes = Interval(-np.ones((3, 2)), np.ones((3, 2)))
    obligation = Obligation.of("", boxes, [[(x + Fraction(1, 2), False)] for x in graph.elements(graph.input)])
    arity, actions, needed = {SPLIT: 2, CASES: 2, OPEN: 0, FIRST_RULE: 0, FIRST_RULE + 1: 1}, [], 3
    while len(actions) < needed:
        growing = [SPLIT] * 3 + [CASES, FIRST_RULE + 1] if len(actions) < 100 else []
        actions.append(rng.choice([*growing, OPEN, FIRST_RULE]))
        needed += arity[actions[-1]]
    arguments, values = rng.integers(2, size=needed), rng.uniform(-1, 1, actions.count(SPLIT))
    return Tree(obligation, proof(actions, arguments, values, [IntervalRule(), Tighten()]))


@pytest.mark.parametrize("elements", [1, trees.BATCH_ELEMENTS])
@pytest.mark.parametrize("seed", range(4))
def test_the_walk_agrees_with_the_replay(monkeypatch, seed, elements):
    monkeypatch.setattr(trees, "BATCH_ELEMENTS", elements)
    tree = random_tree(seed)
    batches, tally = list(tree.walk(every)), replay(tree.space.obligation, tree.proof)
    assert sorted(number for b in batches for number in tree.start[b.cells.label]) == list(range(tally.leaves))
    assert sum((~b.closed).sum() for b in batches) == tally.failed
    assert max(len(b.closed) for b in batches) <= trees.batch_size(tree.space)
    late = tree.walk(lambda cells: tree.start[cells.label] + tree.count[cells.label] > 5)
    assert sorted(number for b in late for number in tree.start[b.cells.label]) == list(range(5, tree.leaves))


def test_cells_rules_and_bounds():
    obligation = never_above(ABSOLUTE, -1, 1, "0.5").obligations[0]
    batches = list(Tree(obligation, bisected(obligation)).walk(every))
    assert sum((b.cells.hi - b.cells.lo).sum() for b in batches) == 2
    assert {b.rule for b in batches} >= {"open", "interval"}
    for b in batches:
        slack = 0.5 - np.maximum(abs(b.cells.lo), abs(b.cells.hi))[:, 0]
        assert np.isnan(b.bound).all() if b.rule == "open" else ((b.bound > 0) & (b.bound <= slack)).all()
        assert (b.closed == (b.rule != "open")).all()

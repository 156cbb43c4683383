"""A walk meets each wanted leaf once."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from outward.errors import InputError
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.graph.builder import Graph
from outward.kernel.proof import tree as trees
from outward.kernel.proof.cells import Space, pop
from outward.kernel.proof.lemmas import LemmaForms, Lemmas
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.relations import RelationRule
from outward.kernel.proof.replay import Trunk, replay
from outward.kernel.proof.rules import IntervalRule, LinearRule
from outward.kernel.proof.shape import count_steps
from outward.kernel.proof.tighten import Tighten
from outward.kernel.proof.tree import CASES, FIRST_RULE, OPEN, SPLIT, Tree
from random_proofs import Step, flattened
from small_claims import ABSOLUTE, bisected, never_above, proof
from written_obligations import never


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


def test_an_anchor_is_the_last_tighten_above_a_leaf_that_reuses_it():
    tighten, reusing, plain = Tighten(), Step(LinearRule(reuse=True)), Step(LinearRule())

    def below(leaf):
        return Step(tighten, children=(leaf,))

    tree = Tree(never("x + 2 <= 0", boxes=3), flattened([below(reusing), below(plain), below(below(reusing))]))
    assert np.flatnonzero(tree.is_anchor).tolist() == [0, 5]
    assert sorted(label for leaves in tree.walk(every) for label in leaves.cells.label) == [3, 4, 6]


def test_a_cell_with_one_goal_is_not_batched_with_one_that_has_all():
    leaf = Step(IntervalRule())
    tree = Tree(never("x + 2 <= 0 | y <= 0", boxes=2), flattened([leaf, Step(CASES, children=(leaf, leaf))]))
    roots = tree.space.roots()
    cells = roots._replace(label=np.array([0, 2]), goal=np.array([roots.goal[0], 0]))
    assert [len(group.lo) for _, group in tree._by_action(cells)] == [1, 1]


def relation(*steps):
    inner = flattened(steps)
    return Step(RelationRule(inner.actions, inner.arguments, inner.values, inner.rules))


def test_a_relation_may_split_any_operand_and_a_failure_in_it_loses_its_whole_cell():
    inner = relation(Step(SPLIT, 2, 0.0, (Step(IntervalRule()), Step(OPEN))))  # variable 2 is the sine's argument
    halved = Step(SPLIT, 0, 0.0, (inner, Step(IntervalRule())))
    steps = flattened([halved, halved])
    tally = replay(never("sin(x + y) + 2 <= 0", boxes=2), steps)
    assert (count_steps(steps), tally.leaves, tally.failed) == (6 + 2 * 3, 6, 2)
    assert np.allclose(tally.proved_fractions(2), 0.5)


def test_lemmas_are_limited_beside_other_rules(monkeypatch):
    monkeypatch.setattr(trees, "STACK_ELEMENTS", 2)
    steps = flattened([Step(Lemmas(0, 1), children=(Step(IntervalRule()),) * 2)])
    lemmas = LemmaForms(np.arange(2), np.zeros(1), np.ones(1), np.zeros(1))
    with pytest.raises(InputError, match="too many lemmas"):
        Tree(never("x <= 0"), replace(steps, lemmas=lemmas))


@pytest.mark.parametrize(
    ("piece", "batches"),
    [(range(8), [[0, 1, 2, 3]]), (range(1, 7), [[1, 2], [0], [3]]), (range(7), [[0, 1, 2], [3]])],
)
def test_a_listed_tighten_that_other_pieces_need_meets_its_cell_alone(monkeypatch, piece, batches):
    """Each piece must build the same related obligation below it (lemma `related-obligation`)."""
    seen, rule = [], Tighten(())
    monkeypatch.setattr(Tighten, "apply", lambda _, space, cells: seen.append(cells.label.tolist()) or cells)
    root = Step(rule, children=(Step(SPLIT, 0, 0.0, (Step(OPEN),) * 2),))
    trunk = Trunk(Tree(never("x <= 0", boxes=4), flattened([root] * 4)))
    trunk.move_to(piece)
    assert trunk.tighten(rule, trunk.tree.space, trunk.tree.space.roots()).label.tolist() == [0, 1, 2, 3]
    assert seen == batches


def test_a_batch_is_taken_from_the_top_of_the_stack():
    stack = [Space(never("x <= 0", boxes=3)).roots()] * 2
    assert pop(stack, 4).label.tolist() == [2, 0, 1, 2] and [cells.label.tolist() for cells in stack] == [[0, 1]]

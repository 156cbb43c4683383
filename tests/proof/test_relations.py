"""The rules for two networks and the lemma step: no hints hide a planted counterexample, and bad ones are refused."""

import json
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import assume, given, settings

from outward.errors import InputError
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.enclosures.linear import Linearisation
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.functions import FUNCTIONS, Power
from outward.kernel.graph.functions.slopes import chord_slopes
from outward.kernel.graph.nodes import Apply, ancestors
from outward.kernel.graph.nodes.pairs import Change, Paired
from outward.kernel.proof import shape, tree
from outward.kernel.proof.cells import Space
from outward.kernel.proof.lemmas import LemmaForms, Lemmas
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.relations import MonotoneRule, Pairs, RelationRule
from outward.kernel.proof.relations.forms import ONE, Forms
from outward.kernel.proof.relations.monotone import affine_rates, rates_of
from outward.kernel.proof.replay import count_leaves, replay, work
from outward.kernel.proof.rules import IntervalRule, LinearRule
from outward.kernel.proof.tighten import Tighten
from outward.kernel.proof.tree import OPEN, SPLIT
from outward.tools.lowered import read_obligation, write_obligation
from outward_trainer.testing.graphs import RandomGraph, evaluate
from outward_trainer.testing.oracle import DOMAINS, EXACT, assert_between, assert_encloses, real
from outward_trainer.testing.strategies import hostile, point_in, rngs
from random_proofs import Step, flattened, pick, random_step

fewer = settings(max_examples=settings().max_examples // 3)
ALL_FUNCTIONS = [*FUNCTIONS.values(), Power(2), Power(3)]
ACTIVATIONS = ["relu", "relu", "relu", "tanh", "sigmoid", "abs", "elu", "gelu", "sin", "hardswish", "sign"]


def integers(*values):
    return np.array(values, "i4")


def relation(steps, **hints):
    return RelationRule(steps.actions, steps.arguments, steps.values, steps.rules, **hints)


def fails(obligation, step, **more):
    return bool(replay(obligation, replace(flattened([step]), **more)).failed)


NO_STEPS = flattened([Step(OPEN)])


@fewer
@given(rngs)
def test_every_chord_has_one_of_the_slopes(rng):
    ends = np.sort(pick(rng, rng.normal(size=2) * pick(rng, 0.5, 3, 20), rng.integers(-4, 5, 2), hostile(rng, 2)) * 1.0)
    assume(np.abs(ends).max() < 700)
    x = Interval(ends[:1], ends[1:])
    a = point_in(rng, x)[0]
    b = pick(rng, point_in(rng, x)[0], np.clip(a + 1e-6 * rng.normal(), *ends))
    for function in ALL_FUNCTIONS:
        slopes, exact, defined = chord_slopes(function, x), EXACT[function.name], DOMAINS.get(function.name, np.isreal)
        if not (function.continuous and defined(a) and defined(b)):
            assert np.isnan(slopes.lo).all()
        elif abs(a - b) > 1e-100:
            assert_encloses(slopes, (exact(real(a)) - exact(real(b))) / (real(a) - real(b)))


class Twins:
    """Two similar networks, on inputs that terms keep close; and a point that only just meets the goal."""

    def __init__(self, rng):
        graph, self.dense, width = Graph(4), {}, int(rng.integers(1, 4))
        first, second = graph.gather(graph.input, [0, 1]), graph.gather(graph.input, [2, 3])
        self.point = np.tile(rng.integers(-8, 9, 2) / 8, 2) + np.r_[0, 0, rng.integers(-2, 3, 2) / 16]
        gap, factor = second - first, pick(rng, 1, 3, Fraction(1, 3))
        slack = graph.constant(pick(rng, 0, 0, 0.125) * np.ones(2))
        at = graph.constant(self.point[2:] - self.point[:2])
        limits = [(gap - at - slack) * factor, at - gap - slack]
        for _ in range(rng.integers(1, 4)):
            weights, bias, name = rng.normal(size=(first.size, width)), rng.normal(size=width), pick(rng, *ACTIVATIONS)
            other = weights + pick(rng, 0, 0, 1e-12, 0.01, 0.3) * rng.normal(size=weights.shape)
            first, second = self.layer(first, weights, bias, name), self.layer(second, other, bias, name)
        outputs = graph.concat([first - second, second - first])
        values = evaluate(ancestors([outputs]), self.point, self.dense)[outputs]
        terms = graph.concat([*limits, outputs - graph.constant(np.nextafter(np.array(values, float), np.inf))])
        below, above = rng.random((2, 4)) * rng.choice([0, 1e-9, 0.1, 1], (2, 4))
        box = Interval((self.point - below)[None], (self.point + above)[None])
        goals = np.array([[0, 1, 2, 3, 4 + rng.integers(2 * width)]])
        self.obligation = Obligation("twins", box, terms, np.zeros(terms.size, bool), goals)
        self.rule = self.random_rule(rng)

    def layer(self, x, weights, bias, name):
        self.dense[map := Matrix(weights)] = weights
        return x.graph.apply(name, x.graph.linear(x, map, bias))

    def related(self, rule):
        space = Space(self.obligation)
        return rule.related(space, space.roots())

    def random_rule(self, rng):
        differences = integers([2, 0], [3, 1])[: rng.integers(3)]
        rule = relation(NO_STEPS, differences=differences, limits=rng.permutation(6).astype("i4"))
        depths, layers = {}, {}
        for number, node in enumerate(ancestors([self.related(rule).terms])):
            depths[node] = max((depths[arg] for arg in node.args), default=0) + isinstance(node, Apply)
            if isinstance(node, Apply):
                layers.setdefault(depths[node], []).append((number, node.size))
        pairs = []
        for layer in layers.values():
            numbers, sizes = zip(*layer, strict=True)
            order = pick(rng, np.arange, np.arange, rng.permutation)(sum(sizes)).astype("i4")
            if half := len(order) // 2:
                pairs.append(Pairs(numbers, order[:half], order[half : 2 * half]))
        return replace(rule, pairs=tuple(pairs))

    def counterpart(self):
        point, (moved, bases) = self.point.copy(), self.rule.differences.T
        point[moved] -= point[bases]
        return point


def exact_values(nodes, point):
    """The oracle knows the primitives of claims, so it is given the two of pairs by their definitions."""
    values = {}
    for node in nodes:
        args = [values[arg] for arg in node.args]
        if isinstance(node, Apply | Change):
            exact = np.frompyfunc(EXACT[node.function.name], 1, 1)
            values[node] = exact(args[0]) - (exact(args[1]) if isinstance(node, Change) else 0)
        else:
            reals = np.frompyfunc(real, 1, 1)
            values[node] = reals(point) if node is node.graph.input else node.exact(args, reals)
            values[node] = reals(values[node]) if not node.args else values[node]
    return values


@fewer
@given(rngs)
def test_a_related_obligation_keeps_the_point_within_every_bound(rng):
    twins = Twins(rng)
    related = twins.related(twins.rule)
    space = Space(related, every_operand=True)
    values, bounds = exact_values(space.nodes, twins.counterpart()), Tighten().linearise(space, space.roots()).bounds
    model = Linearisation(space.nodes, bounds)
    assert all(values[related.terms][related.alternatives[0]] <= 0)
    for node in space.nodes:
        assert_encloses(bounds[node], values[node])
        if isinstance(node, Paired | Change):
            seeds = rng.choice([-1.0, 0.0, 1.0, 0.7], (1, 8, node.size))
            assert_between(model.lower({node: seeds}), np.inf, seeds[0] @ values[node])


@given(rngs)
def test_no_relation_hides_a_counterexample(rng):
    twins = Twins(rng)
    space = Space(twins.related(twins.rule), every_operand=True)
    values = exact_values(space.nodes, twins.counterpart())
    places = np.concatenate([values[node] for node in space.places]).astype(float)
    steps = flattened([Step(Tighten(), children=(random_step(rng, space, places, 1, False),))])
    rule = replace(twins.rule, actions=steps.actions, arguments=steps.arguments, values=steps.values, rules=steps.rules)
    try:
        assert fails(twins.obligation, Step(rule))
    except InputError as error:
        assert "float32" in str(error)


def test_a_related_obligation_can_be_written_out():
    twins = Twins(np.random.default_rng(3))
    written = write_obligation(twins.related(twins.rule))
    assert {"Change", "Paired"} <= {node["primitive"] for node in written["nodes"]}
    assert write_obligation(read_obligation(json.loads(json.dumps(written)))) == written


def compared(weight=1.0, name="relu", noise=False, strict=True, goals=((0, 1),)):
    """Is f(x₁) < f(x₀) somewhere that x₀ ≤ x₁, where f(x) = weight·function(x)?"""
    graph = Graph(2)
    x, y = graph.elements(graph.input)
    low, high = (graph.linear(graph.apply(name, each), Matrix(np.array([[weight]]))) for each in (x, y))
    if noise:
        low, high = (each + graph.noise(x, 0.0, 1e-30, 1e30) for each in (low, high))
    box = Interval(-np.ones((1, 2)), np.ones((1, 2)))
    return Obligation("", box, graph.concat([x - y, high - low]), np.array([False, strict]), np.array(goals))


def by_monotony(**changes):
    steps = flattened([Step(MonotoneRule(((1, Fraction(1)),), (1,)))])
    return Step(replace(relation(steps, differences=integers([1, 0]), limits=integers(0)), **changes))


def test_the_monotone_rule_closes_an_attained_bound():
    assert not fails(compared(), by_monotony())
    assert not fails(compared(name="tanh"), by_monotony())


@pytest.mark.parametrize(
    "change",
    [
        {"weight": -1e-300},
        {"name": "abs"},
        {"name": "sign", "weight": -1.0},
        {"noise": True},
        {"strict": False},
        {"goals": ((0, 1), (1, 1))},  # the second does not order the inputs
        {"goals": ((0, 0),)},
    ],
    ids=str,
)
def test_the_monotone_rule_refuses_a_near_miss(change):
    assert fails(compared(**change), by_monotony())


def test_the_monotone_rule_starts_from_zero_and_not_from_its_cell():
    """|x + d| rises with d on the cell, but lies below |x|."""
    graph = Graph(2)
    x, d = graph.elements(graph.input)
    term, box = graph.apply("abs", x + d) - graph.apply("abs", x), Interval(*np.array([[[-1, 1.2]], [[-1, 1.5]]]))
    assert fails(Obligation.of("", box, [[(term, True)]]), Step(MonotoneRule(((0, Fraction(1)),), (1,))))


@given(rngs)
def test_rates_enclose_each_change(rng):
    case = RandomGraph(rng, wild=False, functions=ACTIVATIONS, axes=True)
    box, i = case.boxes(1), rng.integers(case.graph.input.size)
    start = case.point_in(box[0])
    end = np.where(np.arange(len(start)) == i, case.point_in(box[0]), start)
    before, after = case.values(start), case.values(end)
    assume(before and after and start[i] != end[i])
    space = Space(Obligation("", box, case.output, np.zeros(case.output.size, bool), np.array([[0]])))
    bounds = Tighten().linearise(space, space.roots()).bounds
    rates = rates_of(case.nodes, bounds, Interval.of(np.sign(end - start)[None]))
    forms = affine_rates(case.nodes, bounds, rates)
    for node in case.nodes:
        change = (after[node] - before[node]) / abs(real(end[i]) - real(start[i]))
        for each in (rates[node], forms[node].range()):
            assert_between(each.lo - 1e-300, each.hi + 1e-300, change)  # the oracle has 2,400 bits


@pytest.mark.parametrize(("fall", "monotone"), [(2.9, True), (3.0001, False)])
def test_a_slope_cancels_between_two_paths(fall, monotone):
    """f(x) = x + 2·relu(x) − fall·relu(x), through a layer. Intervals give it a least rate of 1 − fall."""
    graph = Graph(2)
    x, d = graph.elements(graph.input)
    copies, weights = Matrix(np.ones((1, 2))), Matrix(np.array([[2.0], [-fall]]))
    start, end = (at + graph.linear(graph.linear(graph.apply("relu", at), copies), weights) for at in (x, x + d))
    obligation = Obligation.of("", Interval(*np.array([[[-1.0, 0.0]], [[1.0, 1.0]]])), [[(end - start, True)]])
    assert fails(obligation, Step(MonotoneRule(((0, Fraction(1)),), (1,)))) != monotone


@given(rngs)
def test_an_exact_form_has_its_element_s_value(rng):
    case = RandomGraph(rng, wild=False, axes=True)
    values = case.values(case.point_in(case.boxes(1)[0]))
    assume(values)
    for i, value in enumerate(values[case.output]):
        form = Forms().of((case.output, i))
        known = [atom for atom in form if atom is ONE or isinstance(atom, tuple)]
        if len(known) == len(form):
            total = sum(real(form[atom]) * (1 if atom is ONE else values[atom[0]][atom[1]]) for atom in form)
            assert abs(total - value) < 1e-300


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"differences": integers([1, 2])}, "unknown input"),
        ({"differences": integers([1, 0], [0, 1])}, "both moved and a base"),
        ({"differences": integers(1, 0)}, "must be pairs"),
        ({"pairs": (Pairs((99,), integers(0), integers(1)),)}, "nodes that exist"),
        ({"pairs": (Pairs((0,), integers(0), integers(1)),)}, "one function"),
        ({"rules": (MonotoneRule(((1, Fraction(-1)),)),)}, "must be positive"),
        ({"rules": (MonotoneRule(((1, Fraction(1)),), (2,)),)}, "must be inputs"),
    ],
)
def test_bad_hints_are_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        fails(compared(), by_monotony(**changes))


def test_bad_pairs_are_refused():
    graph = Graph(2)
    terms = graph.apply("relu", graph.apply("relu", graph.apply("tanh", graph.input)))
    obligation = Obligation("", Interval(*np.zeros((2, 1, 2))), terms, np.zeros(2, bool), np.array([[0]]))
    for nodes, right, cause in [((2, 3), 2, "each other"), ((2,), 0, "two pairs"), ((2,), 2, "out of range")]:
        with pytest.raises(InputError, match=cause):
            fails(obligation, Step(relation(NO_STEPS, pairs=(Pairs(nodes, integers(0), integers(right)),))))
    in_float32 = flattened([Step(Tighten(float32=True), children=(Step(OPEN),))])
    with pytest.raises(InputError, match="float32"):
        fails(obligation, Step(relation(in_float32, pairs=(Pairs((2,), integers(0), integers(1)),))))


@given(rngs)
def test_no_lemma_hides_a_counterexample(rng):
    """Each form is 0 at the planted point, or nearly."""
    twins, count = Twins(rng), int(rng.integers(1, 4))
    nodes = ancestors([twins.obligation.terms])
    values = evaluate(nodes, twins.point, twins.dense)
    flat = np.concatenate([values[node] for node in nodes]).astype(float)
    elements, coefficients = rng.integers(len(flat), size=(count, 3)).astype("i4"), rng.normal(size=(count, 3))
    constants = rng.choice([0, 1e-9, 0.1], count) * rng.normal(size=count) - np.vecdot(coefficients, flat[elements])
    lemmas = LemmaForms(3 * np.arange(count + 1, dtype="i4"), elements.ravel(), coefficients.ravel(), constants)
    with twins.obligation.terms.graph.scratch():
        space = Space(twins.obligation, lemmas=lemmas)
        places = np.concatenate([values.get(node, np.zeros(count)) for node in space.places]).astype(float)
        held = np.arange(space.first_lemma, space.width, dtype="i4")[None]
        using = Step(LinearRule(None, None, None, held, rng.normal(size=(1, 1, count)) * 100, reuse=True))
        children = [pick(rng, using, random_step(rng, space, places, 1, False, 1)) for _ in range(count + 1)]
    step = Step(Tighten(), children=(Step(Lemmas(0, count), children=tuple(children)),))
    assert fails(twins.obligation, step, lemmas=lemmas)


def test_a_lemma_closes_what_the_relaxation_cannot():
    """relu(x + y) ≤ (x + 1)/2 + (y + 1)/2 is the triangle's line. On the square, relu(x + y) ≤ x + 1 holds too."""
    graph = Graph(2)
    h = graph.apply("relu", graph.linear(graph.input, Matrix(np.ones((2, 1)))))
    term = Fraction(11, 10) + graph.elements(graph.input)[0] - h
    obligation = Obligation.of("", Interval(-np.ones((1, 2)), np.ones((1, 2))), [[(term, False)]])
    place = sum(node.size for node in ancestors([term]) if node.index < h.index)

    def attempt(constant, step=Lemmas(0, 1)):  # noqa: B008
        lemmas = LemmaForms(integers(0, 2), integers(place, 0), np.array([1.0, -1.0]), np.array([-constant]))
        broken = Step(LinearRule(np.zeros((1, 1, 1)), None, None, integers([3]), -np.ones((1, 1, 1))))
        using = Step(LinearRule(None, None, None, integers([3]), np.ones((1, 1, 1))))
        return fails(obligation, Step(step, children=(Step(SPLIT, 2, 0.0, (broken, broken)), using)), lemmas=lemmas)

    assert fails(obligation, Step(LinearRule())) and fails(obligation, Step(IntervalRule()))
    assert not attempt(1.01)
    assert attempt(0.99) and attempt(1.2)  # the first is false, and the second too weak
    with pytest.raises(InputError, match="unknown lemma"):
        attempt(1.01, Lemmas(1, 1))


def positive_on_a_square():
    graph = Graph(2)
    return Obligation.of(
        "", Interval(np.ones((1, 2)), np.ones((1, 2)) * 2), [[(graph.elements(graph.input)[0], False)]]
    )


def test_a_relation_s_steps_count_for_each_leaf_that_names_it(monkeypatch):
    halves = (Step(IntervalRule()), Step(IntervalRule()))
    leaf = Step(relation(flattened([Step(SPLIT, 0, 1.5, halves)])))
    monkeypatch.setattr(shape, "MAX_STEPS", 8)
    assert not fails(positive_on_a_square(), Step(SPLIT, 1, 1.5, (leaf, halves[0])))
    with pytest.raises(InputError, match="each relation leaf"):
        fails(positive_on_a_square(), Step(SPLIT, 1, 1.5, (leaf, leaf)))


@pytest.mark.parametrize("open_leaf", [None, *range(4)])
def test_workers_divide_the_leaves_of_a_relation(monkeypatch, open_leaf):
    leaves = [Step(OPEN if number == open_leaf else IntervalRule()) for number in range(4)]
    halves = [Step(Tighten(), children=(Step(SPLIT, 1, 1.5, tuple(leaves[at : at + 2])),)) for at in (0, 2)]
    inner = Step(relation(flattened([Step(SPLIT, 0, 1.5, tuple(halves))])))
    proof = flattened([Step(SPLIT, 0, 0.0, (inner, Step(SPLIT, 0, 1.1, (Step(IntervalRule()), inner))))])
    obligation = positive_on_a_square()  # the first relation is on an empty cell
    assert work(obligation, proof) == work(obligation, flattened([Step(OPEN)])) * (5 + 2 * 9)
    for pieces in range(1, 10):
        monkeypatch.setattr("outward.kernel.proof.replay.count_pieces", lambda units, pieces=pieces: pieces)
        tallies = [replay(obligation, proof, worker, pieces) for worker in range(pieces)]
        assert sum(each.leaves for each in tallies) == count_leaves(obligation, proof) == 9
        assert max(each.leaves for each in tallies) == -(-9 // pieces)
        assert sum(each.failed for each in tallies) == (open_leaf is not None)


@pytest.mark.parametrize("actions", [[], [SPLIT], [SPLIT, OPEN], [OPEN, OPEN], [9]], ids=str)
def test_a_relation_whose_steps_are_no_tree_is_refused(actions):
    rule = RelationRule(integers(*actions), np.zeros(len(actions), "i4"), np.zeros(actions.count(SPLIT)), ())
    with pytest.raises(InputError, match="step"):
        fails(positive_on_a_square(), Step(SPLIT, 0, 1.5, (Step(IntervalRule()), Step(rule))))


def test_nested_lemmas_count_together_and_successive_ones_apart(monkeypatch):
    forms, leaf = LemmaForms(integers(0, 1), integers(0), np.ones(1), np.zeros(1)), Step(IntervalRule())
    inner = Step(Lemmas(0, 1), children=(leaf, leaf))
    monkeypatch.setattr(tree, "STACK_ELEMENTS", 3)  # one cell of two inputs and a form
    assert not fails(positive_on_a_square(), Step(Lemmas(0, 1), children=(leaf, inner)), lemmas=forms)
    with pytest.raises(InputError, match="too many lemmas"):
        fails(positive_on_a_square(), Step(Lemmas(0, 1), children=(inner, leaf)), lemmas=forms)

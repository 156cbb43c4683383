"""Each part of the rules about two networks by itself, on numbers that are small enough to follow by hand."""

from dataclasses import replace
from fractions import Fraction
from itertools import combinations_with_replacement, product

import numpy as np
import pytest

from outward.errors import InputError
from outward.kernel.arithmetic.ball import Ball
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.arithmetic.rounding import TINY
from outward.kernel.enclosures.exact import exact_value
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.functions import FUNCTIONS, Power
from outward.kernel.graph.functions.slopes import chord_slopes
from outward.kernel.graph.nodes import Apply
from outward.kernel.graph.nodes.pairs import Change, Paired, Routes
from outward.kernel.proof.cells import Space
from outward.kernel.proof.lemmas import LemmaForms
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.relations import MonotoneRule, Pairs, RelationRule
from outward.kernel.proof.relations.differences import differences_within
from outward.kernel.proof.relations.forms import ONE, Forms
from outward.kernel.proof.relations.monotone import _with_signs
from outward.kernel.proof.relations.rewriting import merged, paired
from outward.kernel.proof.tighten import Tighten
from outward_trainer.testing.strategies import interval
from written_obligations import never


def integers(*values):
    return np.array(values, "i4")


@pytest.mark.parametrize("name", ["relu", "abs", "elu", "hardswish", "tanh", "gelu"])
def test_the_slopes_are_those_of_the_shortest_chords(name):
    function = FUNCTIONS[name]
    x = Interval(*np.array(list(combinations_with_replacement([-4.0, -3, -2, 0, 0.5, 2, 3, 4], 2))).T)
    slopes, wide = chord_slopes(function, x), x.lo < x.hi
    points = np.linspace(x.lo[wide], x.hi[wide], 241)
    inside = np.vstack([points[:-1], points[1:] - 1e-6])
    chords = (function.value(np, inside + 1e-6) - function.value(np, inside)) / 1e-6
    assert np.allclose([slopes.lo[wide], slopes.hi[wide]], [chords.min(0), chords.max(0)], atol=0.02)
    assert (slopes.lo <= slopes.hi).all()


@pytest.mark.parametrize(
    ("function", "ends"), [(FUNCTIONS["reciprocal"], (-1, 1)), (Power(3), (-1e150, 0)), (Power(3), (0, 1e150))]
)
def test_no_slope_is_known_where_the_values_are_unbounded(function, ends):
    assert np.isnan(chord_slopes(function, interval(*ends)).lo)


def related_pair(name):
    """The `Paired` and `Change` nodes of a function of two inputs."""
    graph = Graph(2)
    obligation = Obligation("", None, graph.apply(name, graph.input), None, None)
    nodes = paired(obligation, [Pairs((1,), integers(0), integers(1))]).nodes
    return [next(node for node in nodes if isinstance(node, kind)) for kind in (Paired, Change)]


def test_a_change_has_the_exact_values_of_its_definition():
    _, change = related_pair("reciprocal")
    assert [exact_value(node, [Fraction(2), Fraction(3)]) for node in (change, change.args[2])] == [Fraction(1, 6), -1]
    zero, one = np.array([Fraction(0)]), np.array([Fraction(1)])
    assert change.exact([zero, one], None) is None and change.exact([one, zero], None) is None


@pytest.mark.parametrize("name", ["relu", "reciprocal"])
def test_the_lines_of_a_change_hold_across_a_kink_or_a_pole(name):
    a, b = interval(1, 2), Interval(np.array([-2.0, 1]), np.array([-1.0, 2]))
    lower, upper, offset = related_pair(name)[1].relax(a, b, a - b)
    for p, q in product((a.lo, a.hi), (b.lo, b.hi)):
        change = FUNCTIONS[name](p) - FUNCTIONS[name](q)
        assert (lower * (p - q) + offset.lo <= change).all() and (change <= upper * (p - q) + offset.hi).all()


def test_a_pair_passes_to_its_change_only_what_its_coefficients_have_in_common():
    a = np.array([[[2.0, -3], [3, -2], [-2, 3], [-3, 2], [2, 3], [-2, -3]]])
    (_, common), (_, rest) = related_pair("relu")[0].substitute(a, abs(a), Routes(np.ones(1), np.ones(1)))
    assert common.ravel().tolist() == [2, 2, -2, -2, 0, 0] and np.array_equal(rest + common * [1, -1], a)


@pytest.mark.parametrize(
    ("text", "shallow", "deep"),
    [
        ("3*x - x*2 - x", True, True),
        ("relu(x + y) - relu(y + x)", False, True),
        ("(x + y)*y - y*(y + x)", False, True),
        ("relu(x + y) - abs(x + y)", False, False),
        ("relu(x + y) - relu(x - y)", False, False),
    ],
)
def test_which_forms_cancel(text, shallow, deep):
    assert [not Forms(each).of((never(f"{text} <= 0").terms, 0)) for each in (False, True)] == [shallow, deep]


def test_only_an_input_can_be_set_to_zero():
    terms = never("x + cos(y) <= 0").terms
    assert Forms(zeros={0}).of((terms, 0)) == {(terms.args[1], 0): 1}


@pytest.mark.parametrize(("weight", "is_read"), [(0.0, True), (-TINY, True), (TINY / 2, False), (-TINY / 2, False)])
def test_a_map_with_a_subnormal_weight_stays_an_atom(weight, is_read):
    graph = Graph(1)
    node = graph.linear(graph.input, Matrix(np.array([[-2.0, weight]])), np.full(2, 3.0))
    assert Forms().of((node, 0)) == ({(graph.input, 0): -2, ONE: 3} if is_read else {(node, 0): 1})


def test_the_numbers_of_a_form_are_limited():
    with pytest.raises(InputError, match="bits"):
        Forms().of((never("x*1e999*1e999 <= 0").terms, 0))


def difference_of(text, pairs=((1, 0),), limits=(0, 1)):
    """Of y − x, where x is in [2, 3] and y in [1, 5]."""
    obligation = never(text, x=(2, 3), y=(1, 5))
    goals = obligation.alternatives
    return obligation, differences_within(obligation.boxes, obligation.terms, goals, np.array(pairs), np.array(limits))


@pytest.mark.parametrize(
    ("text", "least", "most"),
    [
        ("x <= 0", -2, 3),
        ("3*(y - x) - 1 <= 0", -2, Fraction(1, 3)),
        ("3*(x - y) - 1 <= 0", Fraction(-1, 3), 3),
        ("y - x - 9 <= 0; x - y - 9 <= 0", -2, 3),
        ("y - x/2 <= 0", -2, -1),
        ("y - 1.5*x <= 0", -2, 1.5),
        ("y - x <= 0; x - y + 1 <= 0", 1, 1),  # no point is left
    ],
)
def test_the_range_of_a_difference(text, least, most):
    ranges = difference_of(text)[1].ranges
    assert least - 1e-12 < ranges.lo.item() <= least and most <= ranges.hi.item() < most + 1e-12


@pytest.mark.parametrize(
    ("hints", "message"),
    [({"limits": [[0]]}, "a list"), ({"pairs": [[-1, 0]]}, "unknown input"), ({"pairs": [[1, 0]] * 2}, "moved twice")],
)
def test_bad_differences_are_refused(hints, message):
    with pytest.raises(InputError, match=message):
        difference_of("x <= 0", **hints)


def test_the_sides_of_a_moved_input_become_terms():
    obligation, differences = difference_of("x*y <= 0")
    related = merged(obligation, obligation.boxes, obligation.alternatives, differences)
    assert exact_value(related.terms, [Fraction(2), Fraction(1)]).tolist() == [2 * 3, 3 - 5, 1 - 3]


def test_subgraphs_are_merged_only_if_their_constants_are_equal():
    graph = Graph(2)
    shifts = [np.array([Fraction(1, 3), Fraction(last, 3)]) for last in (1, 1, 2)]
    terms = graph.concat([graph.apply("relu", graph.input + graph.constant(shift)) for shift in shifts])
    obligation = replace(never("x <= 0"), terms=terms)
    related = RelationRule(None, None, None, (Tighten(float32=True),)).related(
        space := Space(obligation), space.roots()
    )
    assert sum(isinstance(node, Apply) for node in related.nodes) == 2


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([((3,), [0], [1]), ((), [0], [1])], "nodes that exist"),
        ([((3, 6), [0], [1])], "nodes that exist"),
        ([((3, 3), [0], [1])], "each of them once"),
        ([((3, 2), [0], [1])], "one function"),
        ([((3, 4), [0], [1])], "one function"),
        ([((3,), [0], [1, 2])], "of one length"),
        ([((3,), [[0]], [[1]])], "of one length"),
    ],
)
def test_bad_pairs_are_refused(layers, message):
    space = Space(never("relu(x) + tanh(y) <= 0"))  # the related nodes are the input, x, y, relu, tanh and their sum
    pairs = [Pairs(nodes, integers(*left), integers(*right)) for nodes, left, right in layers]
    with pytest.raises(InputError, match=message):
        RelationRule(None, None, None, (Tighten(),), tuple(pairs)).related(space, space.roots())


def monotone(obligation, multipliers=((0, 1),), zeros=(1,)):
    """Whether the rule closes each goal of each box."""
    space, rule = Space(obligation), MonotoneRule(tuple((term, Fraction(w)) for term, w in multipliers), zeros)
    return rule.apply(space, space.roots(), None).closed.tolist()


@pytest.mark.parametrize(
    ("text", "y", "closed"),
    [
        ("y < 0", (0, 1), True),
        ("y < 0", (-1, 0), False),
        ("-y < 0", (-1, 0), True),
        ("-y < 0", (-1, 1), False),
        ("y + 1 <= 0", (0, 1), True),
        ("y - 1 < 0", (0, 1), False),
        ("y + x < 0", (0, 1), False),
    ],
)
def test_a_term_must_start_unmet_and_never_fall(text, y, closed):
    assert monotone(never(text, y=y)) == [[closed]]


def test_each_goal_cell_and_input_is_judged_by_itself():
    assert monotone(never("y < 0 | x < 0", y=(0, 1))) == [[True, False]]
    assert monotone(never("-y < 0 | x < 0", y=(0, 1))) == [[False, False]]
    assert monotone(never("y <= 0; x < 0", x=(0, 1), y=(0, 1)), [(0, 1), (1, 1)], (0, 1)) == [[True]]
    assert monotone(never("y - x < 0", x=(0, 1), y=(0, 1)), zeros=(0, 1)) == [[False]]
    still_and_moving = Interval(np.zeros((2, 2)), np.array([[0.0, 0], [0, 1]]))
    assert monotone(replace(never("-y*2 < 0"), boxes=still_and_moving)) == [[True], [False]]


@pytest.mark.parametrize(
    ("hints", "message"),
    [
        *[({"multipliers": each}, "must be positive") for each in ([], [(0, 1), (2, 1)], [(0, 1), (1, 0)])],
        ({"multipliers": [(0, 1), (0, 1)]}, "two multipliers"),
        *[({"zeros": each}, "each listed once") for each in ((1, 1), (1, 2))],
    ],
)
def test_bad_monotone_hints_are_refused(hints, message):
    with pytest.raises(InputError, match=message):
        monotone(never("y < 0; x < 0"), **hints)


def test_no_input_of_a_ball_may_start_from_zero():
    graph = Graph(3, Ball(np.ones(1)))
    obligation = Obligation.of("", Interval(np.zeros((1, 3)), np.ones((1, 3))), [[(graph.node(1), False)]])
    assert monotone(obligation, zeros=()) == [[True]]
    with pytest.raises(InputError, match="in a ball"):
        monotone(obligation, zeros=(0,))


def test_a_rate_keeps_each_sign_that_is_certain():
    weights = np.array(list(product([-1.0, 0, 1], repeat=2))).T
    for ends in product([(-1.0, 0.0), (0.0, 0.0), (0.0, 1.0)], repeat=2):
        corners = np.array(list(product(*ends))) @ weights
        found = _with_signs(Matrix(weights), Interval(*np.array(ends).T))
        assert np.array_equal(np.sign([found.lo, found.hi]), np.sign([corners.min(0), corners.max(0)]))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"starts": integers(0, 2)}, "differ in length"),
        ({"constants": np.zeros((2, 1))}, "differ in length"),
        ({"coefficients": np.ones(3)}, "differ in length"),
        ({"starts": integers(0, 0, 2)}, "no terms"),
        ({"starts": integers(-1, 1, 2)}, "no terms"),
        ({"starts": integers(0, 1, 3)}, "no terms"),
        (
            {"starts": integers(0), "elements": integers(), "coefficients": np.ones(0), "constants": np.ones(0)},
            "no terms",
        ),
        ({"elements": integers(-1, 0)}, "unknown element"),
        ({"elements": integers(0, 3)}, "unknown element"),
    ],
)
def test_bad_lemmas_are_refused(changes, message):
    lemmas, nodes = LemmaForms(integers(0, 1, 2), integers(1, 2), np.array([2.0, 3]), np.ones(2)), never("x <= 0").nodes
    assert exact_value(lemmas.node(nodes), [Fraction(5), Fraction(7)]).tolist() == [2 * 7 + 1, 3 * 5 + 1]
    with pytest.raises(InputError, match=message):
        replace(lemmas, **changes).node(nodes)


def test_two_networks_with_equal_weights_start_equal():
    x, d = (graph := Graph(2)).elements(graph.input)
    start, end = (graph.apply("relu", graph.linear(at, Matrix(np.ones((1, 1))))) for at in (x, x + d))
    assert monotone(Obligation.of("", Interval(np.zeros((1, 2)), np.ones((1, 2))), [[(end - start, True)]])) == [[True]]

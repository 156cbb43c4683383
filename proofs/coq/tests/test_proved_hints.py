"""Each kind of hint closes a true claim in the proved checker, and does not close a false one just beside it."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.functions import FUNCTIONS
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.quadratic import QuadraticRule
from outward.kernel.proof.replay import replay as replay_of_check
from outward.kernel.proof.rules import AffineRule, LinearRule
from outward.kernel.proof.squares import Sectors, SquaresRule
from outward.kernel.proof.tighten import Targets, Tighten
from outward.proved.claims import replay
from outward.proved.engine import Engine
from outward.proved.known import Missing
from small_claims import proof

FIRST_TERM = ((0, Fraction(1)),)
WIDE = 17  # with so many inputs, the proved checker does not halve a leaf that fails


def closes(obligation, steps):
    """In both checkers, or in neither."""
    closed = replay(Engine(), obligation, steps).failed == 0
    assert closed == (replay_of_check(obligation, steps).failed == 0)
    return closed


def on_cube(*goal):
    graph = goal[0][0].graph
    box = Interval(-np.ones((1, graph.input.size)), np.ones((1, graph.input.size)))
    names = {f"x{i}": x for i, x in enumerate(graph.elements(graph.input))}
    return replace(Obligation.of("", box, [goal]), scope=names)


def inputs():
    graph = Graph(WIDE)
    return graph, graph.elements(graph.input)


@pytest.mark.parametrize("name", ["tanh", "exp", "sinh", "atan", "sin"])
@pytest.mark.parametrize("true", [True, False])
def test_a_sector_proves_a_tie(name, true):
    """x·(f(x) − f(0)) ≥ least·x² has equality at 0, so no rounded bound shows it."""
    graph, (x, *_) = inputs()
    f = FUNCTIONS[name]
    ends = np.array([-1.0, 1.0])
    chords = [*((f.value(np, ends) - f.value(np, 0.0)) / ends), 1.0]
    low, high = min(chords) - 0.05, max(chords) + 0.05
    least = Fraction(low - 0.01 if true else min(chords) + 0.01)
    obligation = on_cube((x * (graph.apply(name, x) - int(f.value(np, 0.0))) - least * x**2, True))
    columns = [WIDE], [1], [low - 1], [high - 1], [1 / (high - low)]
    assert (
        closes(obligation, proof([3], rules=[SquaresRule(FIRST_TERM, sectors=Sectors(*map(np.array, columns)))]))
        == true
    )


@pytest.mark.parametrize(("least", "true"), [("0.32", True), ("0.34", False)])
def test_a_sector_of_a_reciprocal(least, true):
    """x·(1 − 2/(2 + x)) is x²/(2 + x), and so at least x²/3."""
    graph, (x, *_) = inputs()
    obligation = on_cube((x * (1 - 2 * graph.apply("reciprocal", 2 + x)) - Fraction(least) * x**2, True))
    columns = [WIDE], [1], [-0.27], [0.087], [2 / 0.357]
    assert (
        closes(obligation, proof([3], rules=[SquaresRule(FIRST_TERM, sectors=Sectors(*map(np.array, columns)))]))
        == true
    )


@pytest.mark.parametrize(("reach", "true"), [("0.5000001", True), ("0.4999999", False)])
def test_an_ellipsoid_bounds_an_input(reach, true):
    graph, x = inputs()
    bowl = graph.total([(2 * x[0]) ** 2, *((x[i] + x[0]) ** 2 for i in range(1, WIDE))]) - 1
    obligation = on_cube((bowl, False))
    obligation.boxes.lo[0, 0] = float(reach)
    assert closes(obligation, proof([3], rules=[SquaresRule((), ellipsoid=0)])) == true


@pytest.mark.parametrize(("cross", "true"), [(1, True), (3, False)])
def test_a_power_stays_an_atom(cross, true):
    """Multiplied out, V⁶ has 74,613 terms."""
    graph, x = inputs()
    V, text = graph.total([each**2 for each in x]), f"({'+'.join(f'x{i}**2' for i in range(WIDE))})"
    obligation = on_cube((V**6 * (x[0] ** 2 + x[1] ** 2) + cross * (V**6 * x[0]) * x[1], True))
    rule = QuadraticRule(FIRST_TERM, (f"{text}**3*x0", f"{text}**3*x1"), power=3)
    assert closes(obligation, proof([3], rules=[rule])) == true


@pytest.mark.parametrize(("gap", "true"), [("1/1000", True), ("-1/1000", False)])
def test_second_order_forms_with_a_square(gap, true):
    graph, x = inputs()
    total = graph.total(x)
    obligation = on_cube((total * (total - 1) + Fraction(1, 4) + Fraction(gap), False))
    squares = np.zeros((1, 1, WIDE, 1 + WIDE))
    squares[0, 0, 0] = [-0.5, *[1.0] * WIDE]
    assert closes(obligation, proof([3], rules=[AffineRule(None, True, second_order=True, squares=squares)])) == true


@pytest.mark.parametrize("is_open", [False, True])
def test_a_model_stands_in_for_a_subtree_but_not_for_an_open_leaf(is_open):
    graph = Graph(1)
    obligation = on_cube((graph.input**2 + 1, False))
    middles = [(2 * i + 1) / 2**level - 1 for level in range(4) for i in range(2**level)]
    steps = proof([1] * 15 + [3] * 15 + [0 if is_open else 3], values=middles, rules=[AffineRule()])
    assert replay(Engine(), obligation, steps).failed == is_open


@pytest.mark.parametrize(("place", "true"), [(WIDE + 0.5, True), (WIDE - 0.5, False)])
def test_a_leaf_that_shows_its_cell_to_be_empty(place, true):
    """relu(Σx) cannot reach the place, though intervals of the two halves of the sum do not show that."""
    graph, x = inputs()
    neuron = graph.total([*x, 4 * x[0]]) - 4 * x[0]
    obligation = on_cube((place + 1 - graph.apply("relu", neuron), False))
    empty = LinearRule(held=np.array([[WIDE]], "i4"), forces=-np.ones((1, 1, 1)), empty=True)
    steps = proof([1, 3, 4], [WIDE, 0, 0], [place], [AffineRule(), empty])
    assert (replay_of_check(obligation, steps).failed == 0) == true
    assert replay(Engine(), obligation, steps).failed == 0 or not true


def false_obligation():
    """Its variables are the inputs, a neuron, and the two factors."""
    graph, x = inputs()
    return on_cube((graph.apply("relu", x[0]) + x[1] * x[2], False))


def with_slope(variable):
    return {"neurons": np.array([variable], "i4"), "slopes": np.zeros((1, 1, 1), "u1")}


TILTING = Targets(np.array([2 * WIDE], "i4"), np.array([WIDE + 1], "i4"), np.zeros((1, 1), "u1"))
NOT_FOLLOWED = [
    ("`sweep`", [SquaresRule(FIRST_TERM, sweep=1)]),
    ("`backward`", [AffineRule(backward=True)]),
    ("neurons in `second_order`", [AffineRule(zonotope=True, second_order=True)]),
    ("`symbols`", [Tighten(symbols=((0, 1),)), LinearRule()]),
    ("tilt the planes", [LinearRule(**with_slope(WIDE + 1))]),
    ("tilt the planes", [Tighten((TILTING,)), LinearRule()]),
]


def in_turn(rules):
    return proof(list(range(3, 3 + len(rules))), rules=rules, every_operand=True)


@pytest.mark.parametrize(("named", "rules"), NOT_FOLLOWED, ids=[named for named, _ in NOT_FOLLOWED])
def test_a_hint_that_is_not_followed_is_named_if_its_leaf_fails(named, rules):
    with pytest.raises(Missing, match=named):
        replay(Engine(), false_obligation(), in_turn(rules))


@pytest.mark.parametrize(
    "rule", [AffineRule(zonotope=True, backward=False), AffineRule(second_order=True), LinearRule(**with_slope(WIDE))]
)
def test_a_leaf_fails_plainly_if_its_hints_are_followed(rule):
    assert replay(Engine(), false_obligation(), in_turn([rule])).failed == 1


def test_a_leaf_that_only_measures_a_volume_may_fail_without_its_hint():
    optional = replace(false_obligation(), optional=True)
    assert replay(Engine(), optional, in_turn([AffineRule(backward=True)])).proved_fractions(1) == 0

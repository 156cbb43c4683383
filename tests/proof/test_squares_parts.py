"""Each part of the sums-of-squares rule by itself, on numbers that are small enough to follow by hand."""

from dataclasses import replace
from fractions import Fraction
from unittest import mock

import numpy as np
import pytest

from outward.errors import InputError
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.polynomials import ONE, ZERO, Polynomial, PolynomialBounds, Ring, enclose_ratios
from outward.kernel.arithmetic.rounding import gamma
from outward.kernel.graph.formulas import parse_formula
from outward.kernel.graph.functions import FUNCTIONS
from outward.kernel.proof.cells import Space
from outward.kernel.proof.squares import Sectors, Squares, SquaresRule, facts
from outward.kernel.proof.squares.atoms import Call, Opaque, Pair, Part
from outward.kernel.proof.squares.expansion import Lifting, RingExpansion
from outward.kernel.proof.squares.identities import value_call
from outward.kernel.proof.squares.matrices import Basis, Ellipsoid, semidefinite_slack
from outward.kernel.proof.squares.ranges import Ranges, SectorBounds, carriers
from outward.kernel.proof.squares.rule import Combination, SquaresForm
from outward_trainer.testing.oracle import assert_encloses, mp
from outward_trainer.testing.strategies import interval
from written_obligations import never

X, Y = Polynomial.variable(0), Polynomial.variable(1)
SIN, RELU = FUNCTIONS["sin"], FUNCTIONS["relu"]
FIRST_TERM = ((0, Fraction(1)),)


def test_a_product_has_a_greatest_degree():
    low, high = (Polynomial({(): 1, (0,) * degree: 1}) for degree in (32, 33))
    assert Ring().multiply(low, low)[(0,) * 64] == 1
    assert Ring().multiply(low, ZERO) == Ring().multiply(ZERO, low) == ZERO
    with pytest.raises(InputError, match="degree 64"):
        Ring().multiply(low, high)
    with pytest.raises(InputError, match="bits"):
        Ring().multiply(Polynomial({(0,): 2**40_000}), Y)


def test_a_ratio_is_enclosed_even_if_it_underflows():
    ratios = [(1, 3), (1, 10), (1, 2**1100), (-1, 2**1100)]
    assert assert_encloses(enclose_ratios(ratios), [Fraction(*ratio) for ratio in ratios]) == 4


@pytest.mark.parametrize("ends", [(0.0, 1.0), (-1.0, 0.0)])
def test_a_long_sum_is_charged_at_both_ends(ends):
    total = PolynomialBounds([Polynomial({(i,): 1 for i in range(100)})])
    bounds, charge = total.on(Interval(*np.reshape(ends, (2, 1, 1)).repeat(100, 2))), 100 * gamma(100) / 2
    assert bounds.lo <= 100 * ends[0] - charge and 100 * ends[1] + charge <= bounds.hi
    assert np.isnan(total.on(Interval.of(np.full((1, 100), 1e300))).lo)


def expanded(text, kind=RingExpansion, opaque=()):
    obligation = never(f"{text} <= 0")
    graph = obligation.terms.graph
    expansion = kind(graph, (), [parse_formula(each, graph, obligation.scope) for each in opaque])
    return expansion, (expansion.quadratic if kind is Lifting else expansion.of)(obligation.terms)[0]


@pytest.mark.parametrize("text", ["sin(-x) + sin(x)", "cos(x - y) - cos(y - x)", "(x + pi)*x - x*x - x*pi"])
def test_equal_things_cancel(text):
    assert expanded(text)[1] == ZERO


@pytest.mark.parametrize(
    ("text", "opaque"), [("x*y", ["x*y"]), ("x**2", ["x**2"]), ("sin(x*y)", ["sin(x*y)"]), ("2**0.5 - 2**0.5 + x", [])]
)
@pytest.mark.parametrize("kind", [RingExpansion, Lifting])
def test_an_opaque_node_or_an_irrational_constant_is_one_atom(kind, text, opaque):
    expansion, polynomial = expanded(text, kind, opaque)
    assert [type(atom) for atom in expansion.atoms.values()] == [Opaque]
    assert polynomial == Polynomial.variable(2 if opaque else 0)


@pytest.mark.parametrize(
    ("text", "atoms", "degree"),
    [
        ("3*(x*y) - y**2", [], 2),
        ("x*(pi + 1)", [Opaque], 2),
        ("x**3", [Call], 1),
        ("x*y*x", [Pair], 2),
        ("sin(pi*x + y*exp(1))", [Opaque, Opaque, Call], 2),
        ("sin(x*(pi + y))", [Opaque, Pair, Call], 1),
    ],
)
def test_a_lifting_multiplies_out_only_constants_and_the_outermost_products(text, atoms, degree):
    expansion, polynomial = expanded(text, Lifting)
    assert list(expansion.atoms) == list(range(2, 2 + len(atoms)))
    assert [type(atom) for atom in expansion.atoms.values()] == atoms and max(map(len, polynomial)) == degree


def test_only_a_value_and_a_slope_at_zero_come_from_the_table():
    expansion, _ = expanded("x")
    assert expansion.part(SIN, Part.CHORD, Fraction(0)) == ONE
    assert expansion.part(SIN, Part.CURVATURE, Fraction(0)) == Polynomial.variable(2)
    assert value_call(expansion, 2) is None and facts.exact_slope(FUNCTIONS["erf"], Fraction(0)) is None


def test_a_kink_at_an_end_gives_the_slopes_of_both_sides():
    slopes = facts.slopes(RELU, Interval(np.array([0.0, -1, 1, 2]), np.array([1.0, 0, 1, 1])))
    assert np.array_equal([slopes.lo, slopes.hi], [[0, 0, 1, np.nan], [1, 1, 1, np.nan]], equal_nan=True)


def test_there_is_no_fact_outside_the_domain_or_on_crossed_ends():
    assert np.isnan(facts.slopes(FUNCTIONS["log"], interval(-2, -1)).lo)
    assert np.isnan(facts.chord_slopes(SIN, interval(0), interval(1, -1)).lo)
    assert assert_encloses(facts.chord_slopes(SIN, interval(0), interval(1)), mp.sin(1))


def test_each_atom_has_its_own_sectors():
    value, remainder = (Call("sin", part, Fraction(0), X, SIN) for part in (Part.VALUE, Part.REMAINDER))
    assert list(map(carriers, [None, value, remainder, Pair((X, Y))])) == [(ONE,), (ONE,), (ONE, X), (ONE, X, Y)]


def ranges_of(expansion, radius=None):
    """Of every variable, for x and y in [−1, 1]; and with |a·x| ≤ radius for each operand."""
    ranges = Ranges(expansion, expansion.atoms)
    radii = None if radius is None else np.array([[1, 1, *[radius] * (len(ranges.directions) - 2)]])
    return ranges.on(Interval(-np.ones((1, 2)), np.ones((1, 2))), {}, radii)


def test_an_atom_is_bounded_after_those_that_it_reads():
    assert np.isclose(ranges_of(expanded("exp(x + sin(x))")[0]).values.hi[0, -1], np.exp(1 + np.sin(1)))


def test_a_bound_along_an_operand_narrows_it():
    assert np.isclose(ranges_of(expanded("exp(x + y + 1)")[0], 0.5).values.hi[0, -1], np.exp(1.5))


@pytest.mark.parametrize(("start", "value", "slope", "width"), [(0, 0, 1, 0.4), (0.5, 0, 3, 7.4), (0.5, 1, 1, 3.5)])
def test_a_remainder_is_bounded_whatever_value_it_leaves_out(start, value, slope, width):
    expansion, _ = expanded("x")
    expansion.atom(Call("sin", Part.REMAINDER, Fraction(start), X, SIN, Fraction(value), Fraction(slope)))
    bounds = ranges_of(expansion)
    assert assert_encloses(bounds.values[0, 2], [mp.sin(start + d) - value - slope * d for d in (-1, 0, 1)]) == 3
    assert bounds.values.width().hi[0, 2] < width
    assert 0 <= bounds.error[0, 2, 1] - abs(mp.sin(start) - value) < 1e-12


def test_a_term_goes_to_the_first_members_that_divide_it():
    assert Basis([(0,), (1,), (2,)], Ring()).factored((0, 1, 2)) == (1, 2, (2,))


@pytest.mark.parametrize(("lo", "hi"), [(0, 0.5), (-0.5, 0)])
def test_only_a_row_that_is_zero_at_both_ends_is_left_out(lo, hi):
    crosswise = 1 - np.eye(2)[None]
    assert semidefinite_slack(Interval(lo * crosswise, hi * crosswise), None) < 0
    assert semidefinite_slack(Interval.of(0 * crosswise), None) >= 0


@pytest.mark.parametrize(("guess", "residual"), [(0.1, 0.9), (1.0, 3.0)])
def test_a_wrong_guess_only_widens_an_ellipsoid(guess, residual):
    """With P in [1, 4] and a = 1, the bound is √(4y²·level) + max |a − Py|·|x|."""
    ellipsoid = Ellipsoid(Polynomial({(0, 0): 1, (): -9}), 1)
    ellipsoid.matrix = interval(1, 4)[None]
    with mock.patch.object(np.linalg, "pinv", lambda *_, **__: np.full((1, 1), 2.5 * guess)):
        assert np.isclose(ellipsoid.radii(np.ones((1, 1)), interval(-5, 1)[None]), 6 * guess + 5 * residual)


def outcome(obligation, rule):
    space = Space(obligation)
    return rule.apply(space, space.roots(), np.zeros(1, int))


def sectors(*rows):
    """Each row is a variable, the number of its sector, low, high and τ."""
    columns = np.array(rows, float).reshape(-1, 5).T
    return Sectors(*columns[:2].astype("i4"), *columns[2:])


@pytest.mark.parametrize(
    ("obligation", "hints", "closed"),
    [
        (never("x < 0"), {"multipliers": ((0, Fraction(0)),)}, False),
        (never("x <= 0"), {"basis": ()}, False),
        (never("(x - 2)**2*(x - 1.5) < 0", x=(1, 3)), {"basis": ("x - 2",), "centre": (Fraction(2),)}, False),
        (never("(x - 2)**2*(x - 0.5) < 0", x=(1, 3)), {"basis": ("x - 2",), "centre": (Fraction(2),)}, True),
        (never("x*x - 0.9 <= 0", x=(-2, -1)), {"multipliers": (), "ellipsoid": 0}, True),
        (never("x < 0"), {"squares": (Squares(("1",), np.ones((1, 1)), "x"),)}, False),
        (never("x*x < 0"), {"squares": (Squares(("1",), np.ones((1, 1)), "0"),)}, True),
        (never("x*x < 0"), {"sectors": sectors()}, True),
        (never("x*x < 0"), {"sectors": sectors((0, 0, -2, 2, 0))}, True),
        (never("x*x < 0"), {"units": np.ones(3)}, True),
        (never("x*y*y < 0", x=(0, 1)), {"sweep": 0}, True),
        (never("sin(y) - y < 0", y=(0, 1)), {"sweep": 1}, False),
    ],
)
def test_which_hints_close_a_cell(obligation, hints, closed):
    assert outcome(obligation, replace(SquaresRule(FIRST_TERM), **hints)).closed.all() == closed


def test_a_goal_without_the_terms_gets_no_bound():
    assert outcome(never("x*x < 0 | y <= 0"), SquaresRule(FIRST_TERM)).bound[0, 1] == -np.inf


@pytest.mark.parametrize(
    ("hints", "message"),
    [
        ({"sectors": sectors((0, 0, -2, 2, 1), (0, 0, -2, 2, -1))}, "is negative"),
        ({"sectors": sectors((2, 0, -2, 2, 1))}, "no such variable"),
        ({"sectors": Sectors(*np.zeros((5, 1, 1), "i4"))}, "differ in length"),
        ({"units": np.ones(2)}, "3 positive numbers"),
    ],
)
def test_a_malformed_hint_is_refused(hints, message):
    with pytest.raises(InputError, match=message):
        outcome(never("x*x < 0"), replace(SquaresRule(FIRST_TERM), **hints))


def test_an_unknown_stays_an_atom_only_if_its_equations_are_used():
    obligation = never("x*y*y*y < 0; x*x*x*y < 0")
    a, b = obligation.terms.args
    obligation = replace(obligation, unknowns=[a], equations=[a - a], noise_unknowns=[b], noise_equations=[b - b])
    for numbers, unknowns in [((), []), ((0,), [a]), ((1,), [a, b]), ((0, 1), [a, b])]:
        rule = SquaresRule(FIRST_TERM, equations=tuple((number, "1") for number in numbers))
        assert Combination(rule, obligation).unknowns == unknowns


def form_of(**hints):
    rule = SquaresRule((), **hints)
    return SquaresForm(rule, Combination(rule, never("x <= 0")))


@pytest.mark.parametrize(("lo", "hi", "holds"), [(-1, 2, True), (-1.01, 2, False), (-1, 2.01, False)])
def test_every_sector_is_verified_and_its_error_charged(lo, hi, holds):
    """The second sector has |d| ≤ 3 and |e| ≤ ½, and so costs τ·(e² + |e·d|·(high − low)) = 9.5 of Q₀₀ = −4."""
    form, shape = form_of(sectors=sectors((0, 0, -9, 9, 0), (1, 0, -1, 2, 2))), (1, 2, 3)
    bounds = SectorBounds(Interval(np.full(shape, lo), np.full(shape, hi)), np.full(shape, 3.0), np.full(shape, 0.5))
    corner = form.matrices(form.quadratics[0], bounds).lo[0, 0, 0]
    assert np.isclose(corner, -13.5) if holds else np.isnan(corner)


def test_a_side_adds_its_force_times_the_distance_from_its_end():
    matrices, inputs = Interval(*np.ones((2, 2, 3, 3))), Interval(np.full((2, 2), 2.0), np.full((2, 2), 3.0))
    form_of()._add_sides(matrices, inputs, np.array([[4.0, 0], [-4, 2]]))
    assert np.allclose(matrices.lo[:, 0], [[1 - 4 * 3, 3, 1], [1 + 4 * 2 - 2 * 3, -1, 2]])
    assert np.array_equal(matrices.lo, matrices.lo.mT)

"""The sums-of-squares rule: its parts against exact values, and its near misses."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import assume, given, settings

from outward.claims.systems.claim import SystemClaim
from outward.claims.systems.system import Witness
from outward.errors import InputError
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.arithmetic.polynomials import Polynomial, PolynomialBounds, Ring
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.functions import FUNCTIONS, Power
from outward.kernel.proof.cells import Space
from outward.kernel.proof.obligation import Obligation, Role
from outward.kernel.proof.squares import Sectors, Squares, SquaresRule, facts
from outward.kernel.proof.squares.atoms import Opaque, Pair, Part
from outward.kernel.proof.squares.expansion import Lifting, RingExpansion
from outward.kernel.proof.squares.identities import with_taylor_forms, with_waves_summed
from outward.kernel.proof.squares.matrices import Ellipsoid
from outward.kernel.proof.squares.ranges import Ranges, carriers
from outward_trainer.lyapunov import arm
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.sketch import Sketch
from outward_trainer.prover.squares.closing import close_by_squares
from outward_trainer.testing.graphs import RandomGraph
from outward_trainer.testing.oracle import DOMAINS, EXACT, assert_between, assert_encloses, mp, real
from outward_trainer.testing.strategies import hostile, rngs
from written_obligations import never

fewer = settings(max_examples=max(settings().max_examples // 2, 20))
ONE = ((0, Fraction(1)),)
STEP = mp.mpf(2) ** -600


def value_of(polynomial, variables):
    total = 0
    for monomial in polynomial:
        term = real(polynomial[monomial])
        for variable in monomial:
            term *= variables[variable]
        total += term
    return real(total)


def random_polynomial(rng, wild):
    numbers = hostile(rng, 5) if wild else rng.normal(size=5)
    terms = [Polynomial({tuple(sorted(rng.integers(3, size=rng.integers(4)).tolist())): 1}) for _ in numbers]
    return Ring().add((Fraction(x) / int(rng.integers(1, 8)), term) for x, term in zip(numbers, terms, strict=True))


@given(rngs)
def test_sums_and_products_are_exact(rng):
    a, b, ring = random_polynomial(rng, False), random_polynomial(rng, False), Ring()
    point = [Fraction(int(k), 7) for k in rng.integers(-20, 20, 3)]

    def at(polynomial):
        return sum(polynomial[m] * np.prod([Fraction(1), *(point[v] for v in m)]) for m in polynomial)

    assert at(ring.add([(Fraction(1, 3), ring.multiply(a, b)), (-0.1, a)])) == at(a) * (at(b) / 3 - Fraction(0.1))
    assert ring.add([(1, a), (1, b), (-1, b)]) == a and not ring.add([(1, a), (-1, a)])


@given(rngs)
def test_polynomials_are_enclosed(rng):
    wild = rng.random() < 0.5
    polynomials = [random_polynomial(rng, wild), Polynomial({}), random_polynomial(rng, wild)]
    point = hostile(rng, 3) if wild else rng.normal(size=3)
    box = Interval(*(point + sign * rng.random(3) * (rng.random() < 0.5) for sign in (-1, 1)))
    bounds = PolynomialBounds(polynomials).on(box[None])[0]
    finite = assert_encloses(bounds, [value_of(each, list(map(real, point))) for each in polynomials])
    assert (bounds.lo[1], bounds.hi[1]) == (0, 0) and (wild or finite == 3)


@given(rngs)
def test_a_matrix_that_is_repeated_in_blocks_is_expanded_exactly(rng):
    blocks, rows, columns = rng.integers(1, 4, 3).tolist()
    graph, weights, bias = Graph(blocks * rows), rng.normal(size=(rows, columns)), rng.normal(size=blocks * columns)
    polynomials = RingExpansion(graph, ()).of(graph.linear(graph.input, Matrix(weights, blocks), bias))
    whole = np.kron(np.eye(blocks), weights)
    assert [[each[i,] for each in polynomials] for i in range(len(whole))] == whole.tolist()
    assert [each[()] for each in polynomials] == bias.tolist()


def total(name):
    """As the proofs extend a function: by 0 outside its domain."""
    return lambda x: EXACT[name](x) if DOMAINS.get(name, lambda _: True)(x) else mp.zero


def slope(f, x):
    return (f(x + STEP) - f(x - STEP)) / (2 * STEP)


@pytest.mark.parametrize("name", [*FUNCTIONS, "power 2", "power 5"])
def test_the_table_of_facts(name):
    function, f = FUNCTIONS.get(name) or Power(int(name[-1])), total(name)
    rng, finite = np.random.default_rng(0), 0
    for start, size in [(0.0, 0.7), (0.4, 0.3), (0.5, 0.5), (-0.3, 1e-4), (1.3, 6.0), (-2.0, 2.5), (3.0, 1.0)]:
        offset = Interval(-size * rng.uniform(0.5, 1, 1), np.full(1, size))
        chord, curved = (
            fact(function, Interval.of([start]), offset) for fact in (facts.chord_slopes, facts.curvatures)
        )
        x = real(start)
        for d in map(real, [offset.lo[0], offset.hi[0], *rng.uniform(offset.lo, offset.hi, 2)]):
            finite += assert_encloses(chord, [(f(x + d) - f(x)) / d])
            assert_encloses(curved, [(f(x + d) - f(x) - slope(f, x) * d) / d**2])
    assert bool(finite) == function.continuous
    if name in facts.AT_ZERO:
        assert f(mp.zero) == facts.AT_ZERO[name][0] and abs(slope(f, mp.zero) - facts.AT_ZERO[name][1]) < 1e-300


def test_the_sector_of_a_sine_is_tight():
    chord = facts.chord_slopes(FUNCTIONS["sin"], Interval.of([0.0]), Interval(-np.ones(1), np.ones(1)))
    assert np.sin(1) - 0.01 < chord.lo[0] and chord.hi[0] < 1 + 1e-12


def variables_at(expansion, point, nodes):
    """From the table in proofs/squares.md."""
    values = [real(x) - real(centre) for x, centre in zip(point, expansion.centre, strict=True)]
    for atom in expansion.atoms.values():
        operands = [value_of(operand, values) for operand in atom.operands]
        if isinstance(atom, Opaque | Pair):
            values.append(operands[0] * operands[1] if operands else nodes[atom.node][atom.element] - real(atom.less))
            continue
        f, start, d = total(atom.name), real(atom.start), operands[0]
        if atom.part in (Part.VALUE, Part.REMAINDER):
            values.append(f(start + d) - real(atom.value) - real(atom.slope) * d)
        else:
            d = d if abs(d) > STEP else STEP**0.5
            chord = (f(start + d) - f(start)) / d
            values.append(chord if atom.part is Part.CHORD else (chord - slope(f, start)) / d)
    return values


@pytest.mark.parametrize("lifted", [False, True])
@fewer
@given(rngs)
def test_an_expansion_keeps_its_value_and_its_atoms_their_bounds(lifted, rng):
    functions = ("sin", "cos", "sin", "cos", "tanh", "relu", "abs", "exp", "reciprocal", "sqrt", "log", "sign")
    case = RandomGraph(rng, False, noise=False, functions=functions)
    boxes = case.boxes(1)
    point = case.point_in(boxes[0])
    assume(nodes := case.values(point))
    centre = [Fraction(int(k), 4) * (rng.random() < 0.7) for k in rng.integers(-3, 4, len(point))]
    expansion, element = (Lifting if lifted else RingExpansion)(case.graph, centre), rng.integers(case.output.size)
    try:
        polynomial = (expansion.quadratic if lifted else expansion.of)(case.output)[element]
        assume(len(polynomial) < 40)
        if not lifted:
            polynomial = with_waves_summed(expansion, polynomial)
            polynomial = with_taylor_forms(expansion, polynomial, lambda m: int(rng.integers(3)) * (len(m) < 4))
    except InputError:
        assume(False)
    assume(len(expansion.atoms) < 40 and len(polynomial) < 2000)
    values = variables_at(expansion, point, nodes)
    assert abs(value_of(polynomial, values) - nodes[case.output][element]) < 1e-40

    ranges, inputs = Ranges(expansion, range(len(values))), boxes - Interval.around(centre)
    along = np.abs(ranges.directions @ np.array(values[: len(point)], float))[None]
    radii = along * (1 + 1e-9) + 1e-12 if rng.random() < 0.5 else None
    bounds = ranges.on(inputs, {case.graph.input: boxes}, radii)
    for variable, w in enumerate(values):
        for number, carrier in enumerate(carriers(expansion.atoms.get(variable))):
            d, place = value_of(carrier, values), (0, variable, number)
            low, high, error = bounds.slopes.lo[place], bounds.slopes.hi[place], bounds.error[place]
            if np.isfinite(low + high + error):
                ends = sorted([real(low) * d, real(high) * d])
                assert ends[0] - error - STEP**0.4 <= w <= ends[1] + error + STEP**0.4
                assert_between(-bounds.carrier[place], bounds.carrier[place], d)


@given(rngs)
def test_an_ellipsoid_bounds_each_direction_tightly(rng):
    root, ring = rng.normal(size=(3, 3)) * 10.0 ** rng.integers(-3, 4, 3), Ring()
    rows = [ring.add(zip(row, map(Polynomial.variable, range(3)), strict=True)) for row in root.tolist()]
    tilt = ring.add([(rng.normal() * (rng.random() < 0.3), Polynomial.variable(0))])
    direction = rng.normal(size=3)
    point = np.linalg.solve(root, np.linalg.solve(root.T, direction))  # where the ellipsoid reaches furthest
    form = ring.add([*((1, ring.multiply(row, row)) for row in rows), (1, tilt)])
    level = np.nextafter(float(value_of(form, list(map(real, point)))), np.inf)
    ellipsoid = Ellipsoid(ring.add([(1, form), (-level, Polynomial.constant(1))]), 3)
    radius = ellipsoid.radii(direction[None], Interval(-2 * abs(point), 2 * abs(point))[None])[0, 0]
    reached = abs(sum(real(a) * real(x) for a, x in zip(direction, point, strict=True)))
    assert not radius < reached and (tilt or np.linalg.cond(root / abs(root).max(0)) > 1e3 or radius < 1.001 * reached)


def obligation(*alternatives, box=((-1, 1), (-1, 1))):
    """Each alternative lists formulas that are all ≤ 0, or < 0 after a "<"."""
    text = "|".join(";".join(f"{t[1:]} < 0" if t[0] == "<" else f"{t} <= 0" for t in each) for each in alternatives)
    return never(text, x=box[0], y=box[1])


def closes(made, rule):
    space = Space(made)
    return bool(rule.apply(space, space.roots(), np.zeros(1, int)).closed.all())


def sector(variable, number, low, high, multiplier):
    columns = [np.array([each], np.int32) for each in (variable, number)]
    return Sectors(*columns, *(np.array([each], float) for each in (low, high, multiplier)))


def square(*members, **others):
    return (Squares(members, np.ones((1, len(members))), **others),)


LIFTED, EXPANDED = SquaresRule(ONE), SquaresRule(ONE, basis=("x", "y"))
SINE = replace(LIFTED, sectors=sector(2, 1, -0.17, 0.001, 5.9))  # sin x = x + w
IN_DISC = replace(LIFTED, sectors=sector(2, 1, -0.05, 0.001, 20), ellipsoid=1)
PUSHED = replace(LIFTED, forces=np.array([[-2.0, 0]]))
RIGHT = ((1, 2), (-1, 1))


@pytest.mark.parametrize(
    ("true", "false", "rule"),
    [
        (obligation(["<x**2 - x*y + y**2"]), obligation(["x**2 - x*y + y**2"]), LIFTED),
        (obligation(["x**2 + 1e-9"]), obligation(["<x**2 - 1e-300"]), LIFTED),
        (obligation(["<x*sin(x) - 0.82*x**2"]), obligation(["<x*sin(x) - 0.85*x**2"]), SINE),
        (obligation(["<x*sin(x) - 0.82*x**2"]), obligation(["<x*sin(x) - 0.82*x**2"], box=((-2, 1), (0, 1))), SINE),
        (obligation(["<1 - cos(x) - 0.41*x**2"]), obligation(["<1 - cos(x) - 0.46*x**2"]), EXPANDED),
        (obligation(["<x**2 - x*abs(x)/2"]), obligation(["<x**2 - 1.01*x*abs(x)"]), EXPANDED),
        (obligation(["<x**2/(2 + x)"]), obligation(["<x**2/(0.5 + x)"]), EXPANDED),
        (
            obligation(["<sin(x + y) - sin(x)*cos(y) - cos(x)*sin(y) + sin(y)**2 + cos(y)**2 - 1"]),
            obligation(["<sin(x - y) - sin(x)*cos(y) - cos(x)*sin(y)"]),
            replace(EXPANDED, angles=True),
        ),
        (obligation(["x**2 - 0.99"], box=RIGHT), obligation(["x**2 - 1.01"], box=RIGHT), PUSHED),
        (obligation(["x**2 - 0.99"], box=RIGHT), obligation(["x**2 - 0.99"], box=((-2, -0.9), (0, 1))), PUSHED),
        *[
            (obligation(["<x*sin(x) - 0.94*x**2", "x**2 + y**2 - 0.25"]), false, IN_DISC)
            for false in (
                obligation(["<x*sin(x) - 0.94*x**2", "x**2 + y**2 - 0.5"]),
                obligation(["<x*sin(x) - 0.94*x**2", "x**2 - y**2 - 0.25"]),
                obligation(["<x*sin(x) - 0.94*x**2", "x**2 - x/2 - 0.25"]),
                obligation(["<x*sin(x) - 0.94*x**2"], ["x**2 + y**2 - 0.25"]),
            )
        ],
        (
            obligation(["x**2 - 0.999999"], box=RIGHT),
            obligation(["x**2 - 1"], box=RIGHT),
            SquaresRule((), ellipsoid=0),
        ),
        (
            obligation(["<x*(x*y + 1)**2"], box=RIGHT),
            obligation(["<x*(x*y + 1)**2"]),
            replace(EXPANDED, squares=square("x*y", "1", weight="x")),
        ),
        (
            obligation(["<x*y**2", "-x"]),
            obligation(["<x*y**2"], ["-x", "y - 2"]),
            replace(EXPANDED, squares=square("y", term=1)),
        ),
        (
            obligation(["<x**4 - x**2*y**2 + y**4"]),
            obligation(["<x**4 - 2.1*x**2*y**2 + y**4"]),
            SquaresRule(ONE, basis=("x**2", "y**2")),
        ),
    ],
)
def test_a_rule_closes_what_is_true_and_not_its_near_miss(true, false, rule):
    assert closes(true, rule) and not closes(false, rule)


def test_the_error_of_a_rounded_value_is_charged():
    """At x = 1/2 the remainder is sin(1/2) less its 40 bits, and not the 0 of a sector through the origin."""
    rule = SquaresRule((*ONE, (1, Fraction(0))), (Fraction(1, 2),), sectors=sector(2, 1, -1, 1, 1e30))
    lifted = Lifting(Graph(1), [])
    rounded = lifted.apply(FUNCTIONS["sin"], Polynomial.constant(Fraction(1, 2)))[()]
    assert rounded != mp.sin(0.5)
    made = obligation([f"<1e31*(x - 0.5)**2 - (sin(x) - {rounded})**2", "x - 1"], box=((0.4, 0.6), (0, 1)))
    assert not closes(made, rule)


@pytest.mark.parametrize(
    ("hints", "message"),
    [
        ({"multipliers": ((0, Fraction(-1)),)}, "a multiplier is negative"),
        ({"sectors": sector(0, 0, -1, 1, -1)}, "a multiplier is negative"),
        ({"multipliers": ((-1, Fraction(1)),)}, "no such term"),
        ({"ellipsoid": 1}, "no such term"),
        ({"ellipsoid": 0}, "not a polynomial in the inputs"),
        ({"sectors": sector(-1, 0, -1, 1, 1)}, "no such variable"),
        ({"sectors": sector(0, 1, -1, 1, 1)}, "no such sector"),
        ({"sectors": replace(sector(0, 0, -1, 1, 1), low=np.zeros(2))}, "differ in length"),
        ({"equations": ((0, "1"),)}, "no such equation"),
        ({"units": np.array([1.0, 0, 1, 1])}, "4 positive numbers"),
        ({"basis": ("x + y",)}, "not a single product"),
        ({"basis": ("y",), "forces": np.ones((1, 2))}, "not in the basis"),
        ({"squares": (Squares(("x",), np.ones(3)),)}, "one column for each member"),
        ({"basis": ("x",), "squares": square("x**65")}, "the expansion passes degree"),
        (
            {"basis": ("x",), "squares": square("(x + y + sin(x) + cos(x) + exp(y) + 1)**30")},
            "the expansion needs more",
        ),
    ],
)
def test_a_malformed_hint_is_refused(hints, message, monkeypatch):
    monkeypatch.setattr("outward.kernel.arithmetic.polynomials.MAX_WORK", 2**15)
    with pytest.raises(InputError, match=message):
        closes(obligation(["x*sin(x)"]), replace(LIFTED, **hints))


def test_what_shows_an_equation_defined_may_not_use_it():
    for definite in (False, True):
        obligations = SystemClaim(arm(2, "actuator"), Witness("theta1**2", definite_mass=definite)).obligations
        first = [each for each in obligations if each.role in (Role.DEFINEDNESS, Role.MASS)]
        assert first and not any(each.equations or each.noise_equations for each in first)
        assert any(each.equations and each.noise_equations for each in obligations)


@fewer
@given(rngs)
def test_the_search_never_closes_a_planted_counterexample(rng):
    """Optimised hints come far nearer to closing it than random ones do."""
    case = RandomGraph(rng, False, noise=False, functions=("sin", "cos", "tanh", "relu", "abs", "exp", "reciprocal"))
    graph, boxes = case.graph, case.boxes(1)
    point = case.point_in(boxes[0])
    assume(nodes := case.values(point))
    centre = [Fraction(f"{x:.2f}") for x in boxes.midpoint()[0]]
    inputs, value = graph.elements(graph.input), graph.gather(case.output, [0])
    bowl = graph.total([(x - c) ** 2 for x, c in zip(inputs, centre, strict=True)])
    height = sum((Fraction(x) - c) ** 2 for x, c in zip(point, centre, strict=True))
    steepness, level = (
        Fraction(int(rng.choice([0, -30, 30]))),
        Fraction(np.nextafter(float(nodes[case.output][0]), 1e308)),
    )
    terms = [(value - level + steepness * (bowl - height), False), (bowl - height, False)]
    planted = Obligation.of("", boxes, [terms])
    planted.scope = {f"x{i}": x for i, x in enumerate(inputs)}
    basis = tuple(f"(x{i} - ({c}))" for i, c in enumerate(centre))
    outlines = [SquaresRule((), tuple(centre)), SquaresRule((), tuple(centre), basis)]
    sketch = Sketch(Space(planted))
    assume(sketch.space.size < 150)
    assert len(close_by_squares(sketch, sketch.space.roots(), outlines, Budget(2)).lo) == 1

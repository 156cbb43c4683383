"""The exact value of a random graph lies inside every kind of enclosure, whatever the hints."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outward.errors import InputError
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.enclosures.affine import propagate
from outward.kernel.enclosures.exact import exact_value
from outward.kernel.enclosures.intervals import enclose
from outward.kernel.enclosures.linear import Hint, Linearisation
from outward.kernel.enclosures.polynomial import Expansion
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.formulas import parse_formula
from outward.kernel.graph.nodes import Apply, ancestors
from outward_trainer.testing.graphs import RandomGraph, evaluate
from outward_trainer.testing.oracle import assert_encloses, mp, real, reals
from outward_trainer.testing.strategies import rngs


def linear_bounds(case, known, **options):
    size, boxes = case.output.size, len(known[case.graph.input].lo)
    seeds = np.tile(np.vstack([np.eye(size), -np.eye(size)]), (boxes, 1, 1))
    found = Linearisation(case.nodes, enclose(case.nodes, known), **options).lower({case.output: seeds})
    return Interval(found[:, :size], -found[:, size:])


METHODS = {
    "interval": lambda case, known: enclose(case.nodes, known)[case.output],
    "affine": lambda case, known: propagate(case.nodes, known).range(),
    "zonotope": lambda case, known: propagate(case.nodes, known, zonotope=True).range(),
    "one symbol": lambda case, known: propagate(case.nodes, known, True, np.zeros(1, int)).range(),
    "second order": lambda case, known: propagate(case.nodes, known, True, second_order=True).range(),
    "linear": linear_bounds,
    "shallow": lambda case, known: linear_bounds(case, known, shallow=True),
    "pruned": lambda case, known: linear_bounds(case, known, prune=True),
}
BOXES = max(2, settings().max_examples // 75)  # a long run spends less on each box by taking many at once


def samples(case, boxes):
    for box in range(len(boxes.lo)):
        for point in np.unique([case.point_in(boxes[box]) for _ in range(2)], axis=0):
            if values := case.values(point):
                yield box, values


@pytest.mark.soak
@pytest.mark.parametrize("wild", [False, True])
@given(rngs)
def test_every_enclosure_holds_the_value(counts, wild, rng):
    case = RandomGraph(rng, wild, axes=True)
    boxes = case.boxes(BOXES)
    found = [method(case, {case.graph.input: boxes}) for method in METHODS.values()]
    for box, values in samples(case, boxes):
        counts["containment cases"] += sum(assert_encloses(bounds[box], values[case.output]) for bounds in found)
        counts["points of random graphs"] += 1
    counts["random graphs"] += 1


@pytest.mark.parametrize("method", METHODS)
def test_every_enclosure_is_tight_on_a_small_box(method):
    for seed in range(60):
        case = RandomGraph(np.random.default_rng(seed), wild=False, noise=False)
        centre = case.numbers(1, case.graph.input.size)
        bounds = METHODS[method](case, {case.graph.input: Interval(centre - 1e-10, centre + 1e-10)})
        assert (bounds.hi - bounds.lo < 1e-6 * (1 + np.abs(bounds.hi))).all(), seed


@pytest.mark.soak
@pytest.mark.parametrize("wild", [False, True])
@given(rngs)
def test_a_backward_pass_holds_for_any_seeds_and_slopes(counts, wild, rng):
    case = RandomGraph(rng, wild, axes=True)
    boxes = case.boxes()
    seeds = {n: case.numbers(2, 3, n.size) for n in case.nodes if n is case.output or rng.random() < 0.3}
    activations = [n for n in case.nodes if isinstance(n, Apply) and n.function.splittable]
    bounds, hints = enclose(case.nodes, {case.graph.input: boxes}), {}
    for node in activations:
        chosen = np.flatnonzero(rng.random(node.size) < 0.7)
        hints[node] = Hint(
            chosen, rng.choice([0, 1, rng.random()], (2, 3, len(chosen))), bounds[node.args[0]][:, chosen]
        )
    found = Linearisation(case.nodes, bounds, prune=rng.random() < 0.5).lower(seeds, hints=hints)
    for box, values in samples(case, boxes):
        assert_encloses(Interval(found[box], np.inf), sum(reals(a[box]) @ values[n] for n, a in seeds.items()))
        counts["containment cases"] += int(np.isfinite(found[box]).sum())


def test_only_a_zonotope_cancels_a_relaxation_error():
    graph = Graph(1)
    y = graph.apply("relu", graph.input)
    nodes, known = ancestors([y - y]), {graph.input: Interval(np.array([[-1.0], [0.5]]), np.ones((2, 1)))}
    assert (propagate(nodes, known, zonotope=True).range().hi < 1e-12).all()
    assert propagate(nodes, known).range().hi[0] > 0.4


@given(rngs)
def test_exact_values(rng):
    case = RandomGraph(rng, wild=False, noise=False, functions=("relu", "abs", "reciprocal"))
    point = [Fraction(x) for x in case.numbers(case.graph.input.size)]
    found = exact_value(case.output, point)
    assert (found is None) == (case.graph.pi() in case.nodes)
    if found is not None:
        assert max(abs(reals(found) - case.values(point)[case.output])) < mp.ldexp(1, -2000)


def assert_expands_to_itself(node, point, expansion, dense=None):
    polynomials = [expansion.reduced(p) for p in expansion.of(node)]
    atoms = {atom: node.graph.nodes[atom] for p in polynomials for monomial in p for atom in monomial}
    values = evaluate(ancestors([node, *atoms.values()]), point, dense)
    for polynomial, value in zip(polynomials, values[node], strict=True):
        total = sum(real(c) * mp.fprod(values[atoms[a]][0] for a in monomial) for monomial, c in polynomial.items())
        assert abs(total - value) < mp.ldexp(1, -2000)


@given(rngs, st.lists(st.fractions(-2, 2, max_denominator=5), max_size=3), st.booleans(), st.sampled_from([0, 2, 3]))
def test_an_expansion_has_the_value_of_its_graph(rng, centre, angles, power):
    case = RandomGraph(rng, wild=False, noise=False, functions=("sin", "cos", "abs", "tanh", "relu", "reciprocal"))
    expansion = Expansion(case.graph, centre, [n for n in case.nodes if rng.random() < 0.1], angles, power)
    expansion._terms = 2_000_000 - 2000  # keeps the test quick
    try:
        assert_expands_to_itself(case.output, case.numbers(case.graph.input.size), expansion, case.dense)
    except InputError as error:
        assert "the expansion" in str(error)


def formula(text):
    graph = Graph(2)
    return parse_formula(text, graph, dict(zip("xy", graph.elements(graph.input), strict=True)))


@pytest.mark.parametrize("power", [0, 2, 3])
@pytest.mark.parametrize("angles", [False, True])
@pytest.mark.parametrize(
    "text", ["sin(y - 2*x + 1)**3 * cos(-x)", "abs(sin(x) - y)**5", "(x*x + y)**7", "sin(x - x) + cos(0*y) + abs(-2)"]
)
def test_expansions_of_identities(text, angles, power):
    node = formula(text)
    assert_expands_to_itself(node, [0.3, 1.7], Expansion(node.graph, [Fraction(1, 3)], [], angles, power))


@pytest.mark.parametrize(
    "text",
    [
        "(x + y)**2 - x*x - 2*y*x - y**2",
        "sin(x)**2 + cos(x)**2 - 1",
        "cos(x - y) - cos(x)*cos(y) - sin(x)*sin(y)",
        "sin(x - y) + sin(y - x)",
        "abs(x - y)**2 - (y - x)**2",
        "abs(sin(x))**2 + cos(x)**2 - 1",
    ],
)
def test_an_expansion_cancels(text):
    node = formula(text)
    expansion = Expansion(node.graph, [], [], True, 0)
    assert expansion.reduced(expansion.of(node)[0]) == {}


def test_an_expansion_has_a_limit():
    node = formula("x**65")
    with pytest.raises(InputError, match="passes degree 64"):
        Expansion(node.graph, [], [], False, 0).of(node)


@pytest.mark.parametrize(("blocks", "terms"), [(1, 2), (2, 1)])
def test_an_expansion_follows_a_whole_matrix_and_not_one_in_blocks(blocks, terms):
    graph = Graph(2 * blocks)
    node = graph.linear(graph.input, Matrix(np.ones((2, 1)), blocks))
    assert len(Expansion(graph, [], [], False, 0).of(node)[0]) == terms


def test_exact_values_have_a_greatest_length():
    assert exact_value(formula("x*y"), [Fraction(2**20_000)] * 2) is None

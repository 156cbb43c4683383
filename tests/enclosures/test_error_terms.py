"""Each charge is at least what `proofs/arithmetic.md` needs, in rationals.

The bounds hold for any BLAS and rounding mode. The one at hand seldom meets a worst case, so containment alone would
not miss a term.
"""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.arithmetic.rounding import FLOOR, gamma
from outward.kernel.arithmetic.steps import Sums
from outward.kernel.enclosures.intervals import enclose
from outward.kernel.enclosures.linear import ALL, Linearisation, Pass
from outward.kernel.enclosures.pruning import SparseRows
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.nodes import ancestors
from outward_trainer.testing.oracle import assert_between, assert_encloses, fractions
from outward_trainer.testing.strategies import hostile, rngs

SIZE = 6


def floor(x):
    return abs(fractions(x)) + Fraction(FLOOR)


def largest(x):
    return np.maximum(floor(x.lo), floor(x.hi))


def sparse(rng, *shape):
    """Often zero, so that every term of a bound is sometimes the only one. No product of two overflows."""
    return np.clip(hostile(rng, *shape), -1e60, 1e60) * rng.integers(2, size=shape[-1])


def random_box(rng):
    lo, hi = np.sort(sparse(rng, 2, 1, SIZE), 0)
    return Interval(lo, np.where(rng.random(SIZE) < 0.5, lo, hi))


def linearised(node, box):
    nodes = ancestors([node])
    return Linearisation(nodes, enclose(nodes, {node.graph.input: box}))


def distance(x, centre):
    return np.maximum(fractions(x.hi) - fractions(centre), fractions(centre) - fractions(x.lo))


@given(rngs)
def test_each_step_of_a_backward_pass_charges_its_rounding(rng):
    graph, box, weights, bias = Graph(SIZE), random_box(rng), sparse(rng, SIZE, SIZE), sparse(rng, SIZE)
    x, turned = graph.input, graph.gather(graph.input, np.arange(SIZE)[::-1])
    layer, product, both = graph.linear(x, Matrix(weights), bias), x * turned, x - turned
    model = linearised(whole := graph.concat([layer, product, both]), box)
    half, size, other = Fraction(model.gamma) / 2, largest(box), box[:, ::-1]
    needs = {
        x: distance(box, model.step(x).centre[0]) + half * size,
        turned: half * largest(other),
        layer: half * (size @ floor(weights) + floor(bias)),
        both: half * (size + largest(other)),
        product: distance(box, box.midpoint()) * distance(other, other.midpoint()) + 3 * half * size * largest(other),
        whole: half * largest(model.bounds[whole]),
    }
    for node, need in needs.items():
        assert assert_between(0, model.step(node).radius, need) == node.size


@pytest.mark.parametrize("name", ["relu", "abs", "tanh"])
@given(rngs)
def test_a_relaxation_charges_its_rounding(name, rng):
    graph, box = Graph(SIZE), random_box(rng)
    model = linearised(node := graph.apply(name, graph.input), box)
    lower, upper, offset = node.function.relax(box)
    step = model.step(node)
    slopes = np.maximum(floor(lower), floor(upper))
    need = distance(offset, step.centre[0]) + Fraction(model.gamma) / 2 * (slopes * largest(box) + largest(offset))
    assert assert_between(0, step.radius, need) == SIZE


@pytest.mark.parametrize(("inputs", "outputs", "edges"), [(1, 99, 1), (99, 1, 1), (1, 1, 99)])
def test_one_gamma_covers_the_longest_sum_of_a_pass(inputs, outputs, edges):
    graph = Graph(inputs)
    node = graph.sum([graph.linear(graph.input, Matrix(np.ones((inputs, outputs))))] * edges, [1] * edges)
    model = linearised(node, Interval.of(np.ones((1, inputs))))
    assert model.gamma >= gamma(max(inputs, outputs) + 2 * (edges + 1) + 6 * 3)


@pytest.mark.parametrize("seed", [0.0, 1.0, -1.0])
def test_a_seed_is_charged_as_a_rounded_sum_and_a_zero_as_an_underflow(seed):
    graph = Graph(1)
    model, seeds = linearised(later := -graph.input, Interval.of([[3.0]])), np.full((1, 1, 1), seed)
    for others, halves in (({}, 1), ({later: np.zeros((1, 1, 1))}, 3)):  # nothing is added to a seed that is alone
        found = model.lower({graph.input: seeds} | others)
        assert found.item() <= 3 * Fraction(seed) - Fraction(halves, 2) * Fraction(model.gamma) * 3 * floor(seed)


@pytest.mark.parametrize("ends", [(-3.0, 0.0), (0.0, 3.0)])
def test_a_seed_that_another_may_add_to_is_charged_for_that_sum(ends):
    x = Graph(1).input
    model, seed = linearised(x * 2, Interval(*np.reshape(ends, (2, 1, 1)))), np.ones((1, 1, 1))
    found = Pass(model, {x: SparseRows(seed), model.nodes[-1]: SparseRows(0 * seed)}, ALL).sums.spread
    assert found.item() >= Fraction(model.gamma) / 2 * 3


def test_the_last_difference_of_a_pass_is_rounded_down():
    assert Sums(np.ones(1), np.full(1, 2.0**-60)).lower() < 1


def test_noise_neither_underflows_nor_rounds_back_to_its_limit():
    graph = Graph(1)
    faint, brimming = graph.noise(graph.input, 2.0**-700, 0.0, 9.0), graph.noise(graph.input, 0.0, 2.0**-60, 1.0)
    bounds = enclose([graph.input, faint, brimming], {graph.input: Interval.of([[2.0**-500], [1.0]])})
    assert bounds[faint].hi[0] > 0 and np.isnan(bounds[brimming].hi[1])


def test_a_pass_that_may_overflow_is_unknown():
    graph = Graph(1)
    assert np.isnan(linearised(graph.input, Interval.of([[1e300]])).lower({graph.input: np.ones((1, 1, 1))}))


@pytest.mark.parametrize("mapped", [False, True])
@given(rngs)
def test_noise_is_as_large_as_it_says(mapped, rng):
    graph, box, weights = Graph(SIZE), random_box(rng), sparse(rng, SIZE, SIZE)
    relative, (absolute, offset) = rng.random(), np.abs(sparse(rng, 2, SIZE))
    scale = np.maximum(abs(fractions(box.lo)), abs(fractions(box.hi)))
    scale = scale @ abs(fractions(weights)) + fractions(offset) if mapped else scale
    error = scale * Fraction(relative) + fractions(absolute)

    def bounds(limit):
        node = graph.noise(graph.input, relative, absolute, limit, Matrix(weights) if mapped else None, offset)
        return enclose([graph.input, node], {graph.input: box})[node]

    assert assert_encloses(bounds(np.inf), [-error, error]) == 2 * SIZE
    for i, reach in enumerate((scale + error)[0]):
        assert np.isnan(bounds(np.nextafter(float(reach), -1) if float(reach) >= reach else float(reach)).hi[0, i])

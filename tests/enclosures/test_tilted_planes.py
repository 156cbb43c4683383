"""Backward passes through products whose planes a hint tilts, against exact rationals."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.enclosures.intervals import enclose
from outward.kernel.enclosures.linear import Linearisation
from outward.kernel.graph.builder import Graph
from outward.kernel.proof.cells import Space
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.rules import slope_hints
from outward_trainer.testing.oracle import assert_between
from outward_trainer.testing.strategies import hostile, rngs

exactly = np.vectorize(Fraction, [object])


def product_space(boxes, matrices):
    graph, half = Graph(boxes.lo.shape[1]), boxes.lo.shape[1] // 2
    x, y = (graph.gather(graph.input, start + np.arange(half)) for start in (0, half))
    node = graph.bilinear(x, y, 1, 2, 2, 2) if matrices else graph.multiply(x, y)
    terms = np.arange(node.size)
    return Space(Obligation("", boxes, node, terms < 0, terms[:, None]), every_operand=True), node


def lower(space, seeds, listed, codes, prune=False):
    with np.errstate(all="ignore"):
        bounds = enclose(space.nodes, space.known(space.roots()))
        hints = slope_hints(space, listed, codes, bounds)
        return Linearisation(space.nodes, bounds, prune=prune).lower({space.obligation.terms: seeds}, hints=hints)


@pytest.mark.parametrize("matrices", [False, True])
@settings(max_examples=settings().max_examples // 3)
@given(rngs)
def test_no_tilt_lifts_a_bound_above_a_corner(matrices, rng):
    """A product is least at a corner, where a plane may touch it: only the charge for rounding keeps them apart."""
    draw = hostile if rng.random() < 0.3 else lambda rng, *shape: rng.normal(size=shape)
    ends = np.sort(draw(rng, 2, 2, 8), 0)
    ends[1] = np.where(rng.random((2, 8)) < 0.4, ends[0], ends[1])
    space, node = product_space(Interval(*ends), matrices)
    listed = np.flatnonzero(rng.random(space.width) < 0.8)
    seeds = draw(rng, 2, 3, 4) * (rng.random((2, 3, 4)) < 0.5)
    codes = rng.choice([0, 255, 255, 0, rng.integers(256)], (2, 3, len(listed)))
    found = lower(space, seeds, listed, codes, prune=rng.random() < 0.5)
    corners = np.take_along_axis(exactly(ends), (np.arange(256)[:, None, None] >> np.arange(8)) & 1, 0)
    values = node.times(corners[..., :4], corners[..., 4:])  # (corners, boxes, elements)
    assert_between(found, np.inf, (exactly(seeds) @ values.transpose(1, 2, 0)).min(-1))


def test_a_tilt_reaches_mccormicks_plane():
    """xy ≥ 0 on the unit square, where the central plane gives −1/2."""
    space, _ = product_space(Interval(np.zeros((1, 2)), np.ones((1, 2))), matrices=False)
    found = lower(space, np.ones((1, 2, 1)), np.array([2, 3]), np.array([[[0, 0], [127, 128]]]))
    assert found[0] == pytest.approx([0, -0.5], abs=1e-9)

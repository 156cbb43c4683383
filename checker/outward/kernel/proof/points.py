"""Decides conditions at single points, as rigorously as a proof."""

from collections.abc import Iterable, Sequence
from fractions import Fraction

import numpy as np

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.enclosures.exact import exact_value
from outward.kernel.enclosures.intervals import enclose
from outward.kernel.enclosures.whole_numbers import enclose_at
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.nodes import Node, ancestors
from outward.kernel.proof.cells import Space
from outward.kernel.proof.obligation import Condition, Obligation
from outward.kernel.proof.tighten import LOWER, UPPER, Tighten, tighten_where

Point = tuple[Fraction, ...]


def bounds_on(node: Node, boxes: Interval) -> Interval:
    return enclose(ancestors([node]), {node.graph.input: boxes})[node]


def bounds_at(node: Node, point: Sequence[Fraction]) -> Interval:
    return bounds_on(node, Interval.around(point)[None])[0]


def tight_bounds_on(node: Node, boxes: Interval) -> Interval:
    """Linear bounds. Even at one point, intervals make a deep network's rounding errors grow with each layer."""
    space = Space(Obligation("", boxes, node, np.zeros(0, bool), np.zeros((0, 1), int)))
    model = Tighten().linearise(space, space.roots())
    for side in (LOWER, UPPER):
        tighten_where(model, node, np.ones((len(boxes.lo), node.size), bool), side)
    return model.bounds[node]


def guards_hold(graph: Graph, points: Interval, tight: bool = True, others: Sequence[Node] = ()) -> Array:
    """For each point, whether every guard is sure to be defined there. Elsewhere the graph is not the model."""
    hold, guards = np.ones(len(points.lo), bool), [*graph.guards, *others]
    bounds = enclose(ancestors(guards), {graph.input: points}) if guards else {}
    for guard in guards:
        defined = np.broadcast_to(np.isfinite(bounds[guard].magnitude()).all(-1), hold.shape).copy()
        if tight and (left := hold & ~defined).any():
            defined[left] = np.isfinite(tight_bounds_on(guard, points[left]).magnitude()).all(-1)
        hold &= defined
    return hold


def met(obligation: Obligation, terms: Array) -> Array:
    """Which alternatives are met, given the terms' values or upper bounds on them: (..., alternatives)."""
    below = (terms < 0) | (terms <= 0) & ~obligation.strict
    return np.all(below[..., obligation.alternatives], -1)


def breaks(obligation: Obligation, point: Sequence[Fraction]) -> bool:
    """Whether `point` is sure to meet an alternative. The caller must show that it lies in the exact domain."""
    bounds = enclose_at(obligation.nodes, Interval.around(point)[None])[0]
    if met(obligation, bounds.hi).any():
        return True
    if not met(obligation, np.fmax(bounds.lo, -np.inf)).any():
        return False
    exact = exact_value(obligation.terms, point)
    highest = tight_bounds_on(obligation.terms, Interval.around(point)[None]).hi if exact is None else exact
    return bool(met(obligation, highest).any())


def lies_in(alternatives: Iterable[Sequence[Condition]], point: Sequence[Fraction]) -> bool:
    return any(breaks(Obligation.of("", Interval.of(0.0), [each]), point) for each in alternatives)

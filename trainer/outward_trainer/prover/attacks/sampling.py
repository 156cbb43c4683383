"""Looks for points that break an obligation, by sampling and projected gradient steps on the checker's graph."""

import numpy as np

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.enclosures.intervals import enclose
from outward.kernel.enclosures.linear import Coefficients, Linearisation
from outward.kernel.proof.cells import Space
from outward.kernel.proof.tree import batch_size


def clearance(space: Space, terms: Array) -> Array:
    """How far each point is from meeting an alternative; it meets one only if this is at most 0."""
    return np.nan_to_num(terms, nan=0.0)[:, space.obligation.alternatives].max(-1).min(-1)


def terms_at(space: Space, points: Array) -> Interval:
    step, terms = batch_size(space), space.obligation.terms
    found = Interval(*np.empty((2, len(points), terms.size)))
    for start in range(0, len(points), step):
        rows = slice(start, start + step)
        found[rows] = enclose(space.nodes, {space.graph.input: Interval.of(points[rows])})[terms]
    return found


def descend(space: Space, points: Array, boxes: Interval, steps: int, stride: float = 0.1) -> Array:
    """The best point that each start reaches, inside its own box."""
    terms, alternatives = space.obligation.terms, space.obligation.alternatives
    best, least, rows = points.copy(), np.full(len(points), np.inf), np.arange(len(points))
    for step in range(steps + 1):
        bounds = enclose(space.nodes, {space.graph.input: Interval.of(points)})
        values = np.broadcast_to(bounds[terms].midpoint(), (len(points), terms.size))
        better = (gap := clearance(space, values)) < least
        best[better], least[better] = points[better], gap[better]
        if step == steps:
            break
        nearest = alternatives[values[:, alternatives].max(-1).argmin(-1)]
        seeds = np.zeros((len(points), 1, terms.size))
        seeds[rows, 0, nearest[rows, values[rows[:, None], nearest].argmax(-1)]] = 1
        trace: Coefficients = {}
        Linearisation(space.nodes, bounds).lower({terms: seeds}, trace=trace)
        if space.graph.input in trace:
            move = np.nan_to_num(np.sign(trace[space.graph.input][:, 0])) * (boxes.hi - boxes.lo)
            points = np.clip(points - stride * 0.02 ** (step / steps) * move, boxes.lo, boxes.hi)
    return best


def attack(space: Space, samples: int = 512, starts: int = 16, steps: int = 6, seed: int = 0) -> Array:
    """Likely counterexamples. A fifth of all sampled coordinates lie on a face, where violations often do."""
    random, whole = np.random.default_rng(seed), space.obligation.boxes
    boxes = whole[random.integers(len(whole.lo), size=samples)]
    shares = np.clip(random.uniform(-0.125, 1.125, boxes.lo.shape), 0, 1)
    shares[:3] = [[0.5], [0.0], [1.0]]
    points = np.clip(boxes.lo * (1 - shares) + boxes.hi * shares, boxes.lo, boxes.hi)
    chosen = np.argsort(clearance(space, terms_at(space, points).midpoint()), kind="stable")[:starts]
    return np.concatenate([descend(space, points[chosen], boxes[chosen], steps), points[:3]])

"""How near points are to breaking an obligation, and a short descent towards that."""

from collections.abc import Callable

import numpy as np

from outward.interface.enclosures import enclose_at
from outward.interface.graphs import Array, Interval
from outward.interface.proofs import Space, batch_size
from outward_trainer.prover.attacks import pgd
from outward_trainer.prover.evaluation import PointGraph, gradient


def clearance(space: Space, terms: Array) -> Array:
    """How far each point is from meeting an alternative; it meets one only if this is at most 0."""
    return np.nan_to_num(terms, nan=0.0)[:, space.obligation.alternatives].max(-1).min(-1)


def terms_at(space: Space, points: Array) -> Interval:
    step, terms = batch_size(space), space.obligation.terms
    found = Interval(*np.empty((2, len(points), terms.size)))
    for start in range(0, len(points), step):
        rows = slice(start, start + step)
        found[rows] = enclose_at(space.nodes, Interval.of(points[rows]))
    return found


def greatest_term(graph: PointGraph, goals: Callable[[Array], Array], blur: Array) -> pgd.Slopes:
    """What a descent lowers. From the terms' values, `goals` gives each point's own terms: (points, width)."""
    [target] = graph.targets

    def slopes(x: Array, wanted: bool) -> tuple[Array, Array | None]:
        values, rows = graph.values(x), np.arange(len(x))
        terms = np.broadcast_to(values[target], (len(x), target.size))
        own = goals(terms)
        greatest = own[rows, terms[rows[:, None], own].argmax(1)]
        seeds = np.zeros(terms.shape)
        seeds[rows, greatest] = 1.0
        return terms[rows, greatest], gradient(values, target, seeds, blur) if wanted else None

    return slopes


def descend(space: Space, points: Array, boxes: Interval, steps: int, stride: float = 0.1) -> Array:
    """The best point that each start reaches inside its own box, heading for the nearest alternative."""
    alternatives, graph = space.obligation.alternatives, PointGraph([space.obligation.terms])
    slopes = greatest_term(graph, lambda t: alternatives[t[:, alternatives].max(-1).argmin(-1)], np.zeros((1, 1)))
    return pgd.descend(np, slopes, points, boxes.lo, boxes.hi, pgd.shrinking(stride, steps)).points

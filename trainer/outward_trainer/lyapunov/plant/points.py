"""Points of a system's inputs, exact or in floating point, and the values of formulas at them."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from outward.interface.graphs import Array, Interval, Node, rational
from outward.interface.proofs import Point, bounds_on
from outward.interface.systems import Theorem, Variables
from outward_trainer.lyapunov.sampled.sampler import Sampler


def values_at(nodes: Sequence[Node], points: Array) -> Array:
    joined = nodes[0].graph.concat(nodes)
    return np.broadcast_to(bounds_on(joined, Interval.of(points)).midpoint(), (len(points), joined.size))


def rest_point(names: Variables) -> Point:
    """The equilibrium, exactly where it is rational, then the middle of each ranged parameter, and a fresh sample."""
    texts = names.system.equilibrium or ("0",) * len(names.system.states)
    nodes = [names.formula("equilibrium", text, names.constants) for text in texts]
    near = Sampler(names)(np.append(names.enclosures(nodes).midpoint(), names.box.midpoint()[0, len(nodes) :]))
    exact = [*map(rational, nodes), *[None] * len(names.ranged)]
    return tuple(Fraction(f"{x:.15g}") if value is None else value for value, x in zip(exact, near, strict=False))


def exact_range(names: Variables, number: int) -> tuple[Fraction, Fraction]:
    """The ends of one input. An end that is not rational gives way to a float just inside it."""
    lo, hi = rational(names.lower[number]), rational(names.upper[number])
    return Fraction(names.low.hi[number]) if lo is None else lo, Fraction(names.high.lo[number]) if hi is None else hi


def exact_point(theorem: Theorem, point: Array) -> Point:
    """Short decimals, inside the exact box; a coordinate at an end of it is that very end."""
    dynamics, result = theorem.dynamics, []
    for i, x in enumerate(point[: len(dynamics.lower)]):
        lo, hi = exact_range(dynamics, i)
        if x <= dynamics.low.hi[i]:
            result.append(lo)
        elif x >= dynamics.high.lo[i]:
            result.append(hi)
        else:
            result.append(min(max(Fraction(f"{x:.12g}"), lo), hi))
    return tuple(result)


def draw_from_box(box: Interval, count: int, overhang: float, random: np.random.Generator) -> Array:
    """Points that are often on a face: they are drawn up to `overhang` widths beyond each, and moved back onto it."""
    fractions = random.uniform(-overhang, 1 + overhang, (count, box.lo.shape[-1])).clip(0, 1)
    return (box.lo + fractions * (box.hi - box.lo)).clip(box.lo, box.hi)


def jacobian(names: Variables, nodes: Sequence[Node]) -> Array:
    """At the rest point, by central differences, which also suit a drift with kinks."""
    count, point = len(names.system.states), np.array(rest_point(names), float)
    sides = (names.box.hi - names.box.lo)[0]
    steps = 1e-5 * np.eye(count, len(point)) * sides
    ahead, behind = np.split(values_at(nodes, np.concatenate([point + steps, point - steps])), 2)
    return (ahead - behind).T / (2e-5 * sides[:count])

"""A proposed W, with what its family knows about proving it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np

from outward.interface.certificates import at_least, at_most, exactly
from outward.interface.graphs import Array, Interval, Node, rational
from outward.interface.proofs import Point, QuadraticRule, Role, Space, bounds_on
from outward.interface.squares import SquaresRule
from outward.interface.systems import LowerBowl, RareExit, Theorem, Variables, Witness
from outward_trainer.lyapunov.sampled.sampler import Sampler
from outward_trainer.prover.driver import Bounder


@dataclass
class Candidate:
    family: str
    witness: Witness
    settled: bool = False  # whether the witness has its constants already
    theorem: Theorem | None = None  # for this W, if the family has derived it already
    hints: dict[Role, list[QuadraticRule]] = field(default_factory=dict)
    outlines: dict[Role, list[SquaresRule]] = field(default_factory=dict)  # the search adds their multipliers
    rare_outline: Callable[[Fraction], SquaresRule] | None = None  # for rare exits, if it depends on θ
    bowl: LowerBowl | None = None  # one that the outlines prove
    rare: Sequence[RareExit] = ()  # constants of rare exits for a report on stability, the boldest first
    core: Interval | None = None  # a box that holds {W ≤ m}, on which alone LW need be bounded
    power: tuple[str, int] | None = None  # V and p, if W = V**p with V quadratic
    retrain: Callable[[], "Candidate"] | None = None  # once the swarms have adopted the point at which this W fails
    bounder: Callable[[Space, Sequence[Any], bool], Bounder] | None = None  # for the obligations with hints


def rounded_up(value: float, digits: int = 4) -> Fraction:
    return Fraction(at_most(float(value), digits))


def rounded_down(value: float, digits: int = 4) -> Fraction:
    return Fraction(at_least(float(value), digits))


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


def exact_point(theorem: Theorem, point: Array) -> Point:
    """Short decimals, inside the exact box; a coordinate at an end of it is that very end."""
    dynamics, result = theorem.dynamics, []
    for i, x in enumerate(point[: len(dynamics.lower)]):
        lo, hi = rational(dynamics.lower[i]), rational(dynamics.upper[i])
        lo, hi = Fraction(dynamics.low.hi[i]) if lo is None else lo, Fraction(dynamics.high.lo[i]) if hi is None else hi
        result.append(
            lo
            if x <= dynamics.low.hi[i]
            else hi
            if x >= dynamics.high.lo[i]
            else min(max(Fraction(f"{x:.12g}"), lo), hi)
        )
    return tuple(result)


def jacobian(names: Variables, nodes: Sequence[Node]) -> Array:
    """At the rest point, by central differences, which also suit a drift with kinks."""
    count, point = len(names.system.states), np.array(rest_point(names), float)
    sides = (names.box.hi - names.box.lo)[0]
    steps = 1e-5 * np.eye(count, len(point)) * sides
    ahead, behind = np.split(values_at(nodes, np.concatenate([point + steps, point - steps])), 2)
    return (ahead - behind).T / (2e-5 * sides[:count])


def shifted(names: Iterable[str], centre: Iterable[Fraction]) -> list[str]:
    """x - centre, as formulas."""
    return [f"({x} - {exactly(c)})".replace("- -", "+ ") if c else x for x, c in zip(names, centre, strict=False)]


def combination(weights: Array, terms: Sequence[str], digits: int = 6) -> str:
    least = 10.0 ** -(digits + 3) * np.abs(weights).max(initial=0)
    parts = [f"{w:.{digits}g}*{term}" for w, term in zip(weights, terms, strict=True) if abs(w) > least]
    return " + ".join(parts).replace("+ -", "- ") or "0"


def squares(rows: Array, terms: Sequence[str], digits: int = 6) -> str:
    """|rows @ terms|², written so that intervals see that it is not negative."""
    return " + ".join(f"({combination(row, terms, digits)})**2" for row in rows)


def short_form(form: Array) -> tuple[tuple[Fraction, ...], ...]:
    """Exactly symmetric, with entries that are only rounding errors dropped."""
    sizes = np.sqrt(form.diagonal())
    form = np.where(np.abs(form) > 1e-8 * sizes * sizes[:, None], (form + form.T) / 2, 0.0)
    form = np.triu(form) + np.triu(form, 1).T
    return tuple(tuple(Fraction(f"{entry:.7g}") for entry in row) for row in form)

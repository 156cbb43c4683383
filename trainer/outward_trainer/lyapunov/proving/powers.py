"""Proofs without splitting for a quadratic V in many dimensions, and for W = V**p on a linear system."""

from fractions import Fraction
from itertools import combinations
from typing import NamedTuple

import numpy as np
import scipy  # it loads a submodule on first use

from outward.interface.certificates import exactly
from outward.interface.commands import InputError
from outward.interface.enclosures import Expansion, Polynomial
from outward.interface.graphs import Array, Node
from outward.interface.proofs import Cells, IntervalRule, Point, QuadraticRule, Role, join
from outward.interface.systems import Barrier, Theorem, Witness, below
from outward_trainer.lyapunov.candidate import FIRST_TERM, HIGH
from outward_trainer.lyapunov.formulas import shifted, squares
from outward_trainer.lyapunov.plant.points import exact_point, rest_point
from outward_trainer.lyapunov.plant.swarm import extent
from outward_trainer.prover.bounders.cheap_rules import try_rule
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.peeling import peel
from outward_trainer.prover.sketch import Sketch
from outward_trainer.prover.squares.gram import Block, gram_factors


class Bowl(NamedTuple):
    """V = xᵀPx + q·x + r with P positive definite."""

    P: Array
    q: Array
    r: float

    @staticmethod
    def of(node: Node, states: int) -> "Bowl | None":
        atoms = {x.index: i for i, x in enumerate(node.graph.elements(node.graph.input)[:states])}
        try:
            polynomial = Expansion(node.graph, (), (), False, 3).of(node)[0]
        except InputError:
            return None
        if any(len(monomial) > 2 or not atoms.keys() >= set(monomial) for monomial in polynomial):
            return None
        form = np.zeros((states + 1, states + 1))
        for monomial, coefficient in polynomial.items():
            form[(*map(atoms.__getitem__, monomial), states, states)[:2]] += float(coefficient)
        P = (form + form.T)[:-1, :-1] / 2
        return Bowl(P, form[:-1, -1], form[-1, -1]) if np.linalg.eigvalsh(P)[0] > 0 else None

    def bottom(self, lo: Array, hi: Array) -> tuple[Array, float]:
        """The lowest point in a box, and V there."""
        root = np.linalg.cholesky(self.P).T
        bounds = lo, np.maximum(hi, np.nextafter(lo, np.inf))  # scipy refuses a side of no length
        x = scipy.optimize.lsq_linear(root, -np.linalg.solve(root.T, self.q) / 2, bounds, "bvls").x
        return x, float(x @ self.P @ x + self.q @ x + self.r)


def lowest_on_faces(theorem: Theorem, text: str) -> list[Point]:
    """For a quadratic, exactly what a random search in many dimensions would only come near."""
    bowl, n = Bowl.of(theorem.dynamics.formula("V", text), theorem.states), theorem.states
    faces = next(theorem.never_on_boundary("", below(theorem.W, 0))).boxes
    found = [(*bowl.bottom(lo[:n], hi[:n]), lo[n:]) for lo, hi in zip(faces.lo, faces.hi, strict=True)] if bowl else []
    return [exact_point(theorem, np.append(x, rest)) for x, _, rest in sorted(found, key=lambda face: face[1])[:2]]


def close_by_convexity(
    sketch: Sketch, cells: Cells, bowl: Bowl, names: tuple[str, ...], cut: str | None = None
) -> Cells:
    """Expand about each cell's lowest point, where the slope can only point inwards.

    It shows the first term positive or, given `cut`, a level less V, that V is nowhere at most that level.
    """
    rest, n = [cells.take(slice(0))], len(names)
    for row in range(len(cells.lo)):
        cell = cells.take(slice(row, row + 1))
        centre = tuple(Fraction(f"{x:.12g}") for x in bowl.bottom(cell.lo[0, :n], cell.hi[0, :n])[0])
        multipliers = () if cut else FIRST_TERM
        rest.append(
            try_rule(sketch, cell, QuadraticRule(multipliers, tuple(shifted(names, centre)), cut or "0", centre=centre))
        )
    return join(rest)


def peel_to(sketch: Sketch, cells: Cells, theorem: Barrier, name: str, growth: float) -> Cells:
    """Cuts one cell down to the box around one of the claim's sets, and closes the pieces that intervals can."""
    return try_rule(sketch, join(peel(sketch, cells, extent(theorem, name, growth))), IntervalRule())


class PowerProof:
    """Splits on the value of V itself, the proof's one cut. Below a level V is convex; above it, W is large."""

    def __init__(self, theorem: Barrier, witness: Witness, text: str, power: int, budget: Budget) -> None:
        self.budget = budget
        self.theorem, self.witness, self.text, self.power = theorem, witness, text, power
        self.node, self.names = theorem.dynamics.formula("V", text), theorem.system.states
        self.bowl = Bowl.of(self.node, theorem.states)

    def simplify(self, sketch: Sketch, cells: Cells) -> Cells:
        role, theorem = sketch.space.obligation.role, self.theorem
        if self.bowl is None or not len(cells.lo):
            return cells
        if role in HIGH:
            cells = peel_to(sketch, cells, theorem, "unsafe", 1e-4) if role is Role.UNSAFE else cells
            level = float(self.witness.b) ** (1 / self.power) * (1 + 1e-9)
            return self._cut(sketch, cells, level, IntervalRule()) if len(cells.lo) else cells
        if role is Role.GENERATOR and theorem.goal:
            slabs = peel_to(sketch, cells, theorem, "goal", -1e-4)
            n = theorem.states
            level = 0.95 * min(
                (self.bowl.bottom(lo[:n], hi[:n])[1] for lo, hi in zip(slabs.lo, slabs.hi, strict=True)), default=0
            )
            rule = self._decay(sketch, level) if level > 0 else None
            return slabs if rule is None else self._cut(sketch, slabs, level, rule)
        return cells

    def _cut(self, sketch: Sketch, cells: Cells, level: float, above: IntervalRule | QuadraticRule) -> Cells:
        assert self.bowl
        count, variable = len(cells.lo), sketch.space.places[self.node].start
        low, high = sketch.split(cells, np.full(count, variable), np.full(count, level))
        low = close_by_convexity(sketch, low, self.bowl, self.names, f"{exactly(Fraction(level))} - ({self.text})")
        return join([low, try_rule(sketch, high, above)])

    def _decay(self, sketch: Sketch, level: float) -> QuadraticRule | None:
        """-LW = V**(p - 2)·quartic. Write that as V**(p - 2)·(squares) + κ·V**p, which is above ζ where V ≥ level."""
        theorem, graph, half = self.theorem, sketch.space.graph, self.power // 2 - 1
        if self.power % 2 or half in (1, 2):
            return None
        centre = rest_point(theorem.dynamics)[: theorem.states]
        kappa = Fraction(f"{2 * float(self.witness.zeta) / level**self.power:.3g}")
        expansion = Expansion(graph, centre, (), False, half)
        atoms = [next(iter(expansion.of(x - c)[0]))[0] for x, c in zip(theorem.dynamics.inputs, centre, strict=False)]
        try:
            polynomial = expansion.of(-theorem.LW - kappa * theorem.W)[0]
        except InputError:
            return None
        reach = (theorem.dynamics.box.hi - theorem.dynamics.box.lo)[0] / 2
        pairs = [*combinations(range(len(atoms)), 2), *((i, i) for i in range(len(atoms)))]  # so x²y² goes to (xy)²
        factors = gram_factors(_quartic(polynomial, atoms, reach), [Block(pairs, {(): 1.0})], self.budget)
        if factors is None:
            return None
        x = [
            f"{offset}/{exactly(Fraction(f'{size:.15g}'))}"
            for offset, size in zip(shifted(self.names, centre), reach, strict=False)
        ]
        products, V = [f"({x[i]}*{x[j]})" for i, j in pairs], f"({self.text})"
        rest = f"{V}**{2 * half}*({squares(factors[0], products, 9)}) + {exactly(kappa)}*{V}**{self.power}"
        return QuadraticRule(FIRST_TERM, tuple(f"{V}**{half}*{z}" for z in products), rest, centre=centre, power=half)


def _quartic(polynomial: Polynomial, atoms: list[int], reach: Array) -> dict[tuple[int, ...], float]:
    """The terms by their states, each in units of its half range. The rule itself will refuse any of another degree."""
    number = {atom: i for i, atom in enumerate(atoms)}
    states = {monomial: tuple(sorted(number[a] for a in monomial if a in number)) for monomial in polynomial}
    return {key: float(polynomial[m]) * reach[list(key)].prod() for m, key in states.items() if len(key) == 4}

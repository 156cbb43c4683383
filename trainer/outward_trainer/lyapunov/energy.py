"""W for a mechanical system M(q)·dv = F dt: its energy, plus a cross term that makes the positions decay too.

W = ½vᵀMv + ε·qᵀMv + ½qᵀ(K + εD)q, with K and D the stiffness and damping at the equilibrium.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

import numpy as np

from outward.claims.systems.dynamics import Variables
from outward.claims.systems.system import System, Witness
from outward.claims.systems.theorems import DEFAULT_MARGIN, Stability
from outward.kernel.arithmetic.definite import dominance
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph.nodes import rational
from outward.kernel.proof.cells import Space
from outward.kernel.proof.obligation import Role
from outward.kernel.proof.quadratic import QuadraticRule, enclose_form
from outward_trainer.lyapunov.candidate import (
    Candidate,
    combination,
    jacobian,
    rest_point,
    rounded_down,
    rounded_up,
    shifted,
    squares,
    values_at,
)
from outward_trainer.lyapunov.proving import BOUNDS_W_BELOW

ABOVE_LEAST_COUPLING = (1.15, 1.06, 2.5)
KINK = 0.05  # |v| ≤ (KINK + v²/KINK)/2


def energy_candidates(system: System) -> Iterator[Candidate]:
    """Nothing, unless the states are positions and then their rates, with a mass matrix on the rates."""
    if system.claim.kind != "stability" or system.mass is None or len(system.states) % 2:
        return
    mechanism = Mechanism(system)
    if mechanism.is_second_order() and (least := mechanism.least_coupling()):
        for factor in ABOVE_LEAST_COUPLING:
            yield mechanism.candidate(float(f"{factor * least:.3g}"))


class Mechanism:
    def __init__(self, system: System) -> None:
        assert system.mass is not None
        self.system, self.names, self.n = system, Variables(system), len(system.states) // 2
        n, names = self.n, self.names
        self.mass, self.centre = names.matrix("mass", system.mass, 2 * n), rest_point(names)
        self.forces = [names.formula("drift", text) for text in system.drift]
        self.inertia = [entry for row in self.mass[n:] for entry in row[n:]]
        self.M = values_at(self.inertia, np.array([self.centre], float)).reshape(n, n)
        slopes = -jacobian(names, self.forces[n:])
        self.K, self.D = (_symmetric(part) for part in (slopes[:, :n], slopes[:, n:]))
        offsets = shifted(system.states, self.centre)
        self.q, self.v = offsets[:n], offsets[n:]
        # W may not read a ranged parameter, so it takes each one's middle.
        self.entries = [[self._fixed(text) for text in row[n:]] for row in system.mass[n:]]

    def _fixed(self, text: str) -> str:
        for name, value in zip(self.names.ranged, self.centre[2 * self.n :], strict=True):
            text = re.sub(rf"(?<![\w.]){re.escape(name)}(?!\w)", f"({value})", text)
        return text

    def is_second_order(self) -> bool:
        n = self.n
        blocks = ((i, j) for i in range(2 * n) for j in range(2 * n) if min(i, j) < n)
        plain = all(rational(self.mass[i][j]) == (i == j) for i, j in blocks)
        return plain and self.forces[:n] == self.names.inputs[n : 2 * n]

    def least_coupling(self) -> float | None:
        """The least ε with which the linearised system meets the claim."""
        alpha, M, K, D = float(self.system.claim.alpha or 0), self.M, self.K, self.D
        for epsilon in alpha / 2 * 1.01 ** np.arange(1, 300):
            cross = -alpha * epsilon * M / 2
            decay = np.block(
                [[epsilon * K - alpha / 2 * (K + epsilon * D), cross], [cross, D - (epsilon + alpha / 2) * M]]
            )
            if np.isfinite(decay).all() and np.linalg.eigvalsh(decay)[0] > 0:
                return float(epsilon)
        return None

    def candidate(self, epsilon: float) -> Candidate:
        candidate = self._scaled(epsilon, 1.0)
        tolerance = self.system.claim.tolerance
        if tolerance and candidate.witness.c > tolerance:  # the inequality is linear in W
            return self._scaled(epsilon, float(rounded_down(float(tolerance / candidate.witness.c) / 2, 1)))
        return candidate

    def _scaled(self, epsilon: float, scale: float) -> Candidate:
        q, v, n = self.q, self.v, self.n
        spring = self.K + epsilon * self.D
        momenta = [" + ".join(f"({self.entries[i][j]})*{v[j]}" for j in range(n)) for i in range(n)]
        parts = [
            f"({v[i]}/2 + {epsilon}*{q[i]})*({momenta[i]}) + {q[i]}*({combination(spring[i] / 2, q)})" for i in range(n)
        ]
        witness = Witness(" + ".join(parts) if scale == 1 else f"{scale}*({' + '.join(parts)})")
        u = [f"({v[i]} + {epsilon}*{q[i]})" for i in range(n)]
        plain = QuadraticRule(((0, 1 / Fraction(str(scale))),), (*v, *q), centre=self.centre[: 2 * n])
        decay, c = self._decay(witness, replace(plain, equations=("0",) * n + tuple(u)))
        hints = {Role.GENERATOR: [decay]} | {role: [plain] for role in BOUNDS_W_BELOW}
        if not self._is_chain():
            return Candidate("energy", witness, hints=hints)
        # M ⪰ floor·I, and W = ½uᵀMu + ½qᵀ(spring - ε²M)q ≥ ½(soft·|v|² + stiff·|q|²).
        floor = 0.98 * np.linalg.eigvalsh(self.M)[0]
        soft = 0.7 * floor
        stiff = 0.995 * np.linalg.eigvalsh(spring)[0] - epsilon**2 * (2 * np.abs(self.M).sum(1).max() + 2.5 * floor)
        weights = np.array([stiff] * n + [soft] * n) / 2
        rest = f"({self._chain_squares(u, floor)})/2 + {combination(weights, [f'{x}**2' for x in q + v], 9)}"
        hints |= {role: [replace(plain, rest=rest, angles=True), plain] for role in BOUNDS_W_BELOW}
        probes = [f"_v{i}" for i in range(2 * n)]
        rest = f"{self._chain_squares(probes[n:], floor)} + {squares(min(floor, 1) ** 0.5 / 2 * np.eye(2 * n), probes)}"
        hints[Role.MASS] = [QuadraticRule(((0, Fraction(1)),), tuple(probes), rest, angles=True)]
        box, centre = self.names.box[0, : 2 * n], np.array(self.centre[: 2 * n], float)
        m = 0.999 * scale * (weights * np.minimum(box.hi - centre, centre - box.lo) ** 2).min()
        witness = replace(witness, definite_mass=True)
        aim = self.system.claim
        margin = DEFAULT_MARGIN if aim.margin is None else aim.margin
        enough = c is not None and m * float(aim.alpha or 0) >= scale * c * float(margin)
        if c is None or not enough or stiff <= 0 or self.system.constraints:
            return Candidate("energy", witness, hints=hints)
        return Candidate("energy", replace(witness, c=rounded_up(scale * c), m=rounded_down(m)), True, hints)

    def _decay(self, witness: Witness, rule: QuadraticRule) -> tuple[QuadraticRule, float | None]:
        """The hint for LW + αW ≤ c, and the c with which it closes the whole region at once, if it does."""
        space = Space(next(Stability(self.system, witness).obligations(witness)))
        form, graph = rule.form(space), space.graph
        sizes = {
            graph.apply("abs", x).index: name
            for x, name in zip(graph.elements(graph.input), self.system.states, strict=False)
        }
        kinks = {sizes[m[0]]: -c / 2 for m, c in form.remainder.items() if len(m) == 1 and m[0] in sizes and c < 0}
        if kinks:  # noise that grows with |v| leaves a term in |v|, which a square absorbs
            rule = replace(rule, rest=" + ".join(f"{k}/{KINK}*(abs({name}) - {KINK})**2" for name, k in kinks.items()))
            form = rule.form(space)
        matrices, rest = enclose_form(space, form, space.roots())
        if dominance(matrices)[0] < 0 and matrices.lo.shape[1] == len(rule.basis):
            units = _balanced(*matrices[0].ball())
            rule = replace(rule, basis=tuple(f"{1 / d:.4g}*{z}" for d, z in zip(units, rule.basis, strict=True)))
            matrices, rest = enclose_form(space, rule.form(space), space.roots())
        closes = dominance(matrices)[0] >= 0 and np.isfinite(rest.lo[0])
        return rule, max(-float(rest.lo[0]), 0.0) * 1.0001 if closes else None

    def _is_chain(self) -> bool:
        """Whether M(q)ᵢⱼ = Mᵢⱼ·cos(qᵢ - qⱼ), as for planar links in absolute angles."""
        box, n = self.names.box, self.n
        points = np.random.default_rng(0).uniform(box.lo, box.hi, (4, box.lo.shape[1]))
        expected = self.M * np.cos(points[:, :n, None] - points[:, None, :n])
        alike = np.allclose(values_at(self.inertia, points).reshape(-1, n, n), expected, rtol=1e-12, atol=1e-12)
        return alike and not any(self.centre[: 2 * n]) and np.linalg.eigvalsh(self.M)[0] > 0

    def _chain_squares(self, u: list[str], floor: float) -> str:
        """uᵀM(q)u - floor·|u|², which is |R·cos(q)·u|² + |R·sin(q)·u|² with RᵀR = M - floor·I."""
        root = np.linalg.cholesky(self.M - floor * np.eye(self.n)).T
        waves = ([f"({f}({q})*{x})" for q, x in zip(self.q, u, strict=True)] for f in ("cos", "sin"))
        return " + ".join(squares(root, terms, 9) for terms in waves)


def _balanced(centre: Array, radius: Array) -> Array:
    """Units for the basis in which moving each row's radius to the diagonal costs least: the weakest direction."""
    units = np.ones(len(centre))
    for _ in range(40):
        weakest = np.abs(np.linalg.eigh(centre - np.diag(radius @ units / units))[1][:, 0])
        units = units**0.8 * (weakest + 0.02 * weakest.max()) ** 0.2
    return units


def _symmetric(matrix: Array) -> Array:
    tidy = (matrix + matrix.T) / 2
    return np.where(np.abs(tidy) > 1e-7 * np.abs(tidy).max(), tidy, 0.0)

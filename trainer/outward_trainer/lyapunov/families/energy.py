"""W for a mechanical system M(q)·q̈ = F: its energy, plus a cross term that makes the positions decay too.

W = ½q̇ᵀMq̇ + U(q) + ε·qᵀMq̇ + ½ε·qᵀDq, with D the damping at the equilibrium. With u = q̇ + εq, the accelerations
enter LW as uᵀMq̈, so the equations of motion remove them, and W is ½uᵀMu plus a function of q.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import cached_property, partial

import numpy as np

from outward.interface.certificates import exactly
from outward.interface.commands import InputError
from outward.interface.graphs import Array, Interval, rational
from outward.interface.proofs import Role, Space
from outward.interface.squares import Squares, SquaresRule
from outward.interface.systems import LowerBowl, Stability, System, Witness
from outward_trainer.lyapunov.candidate import Candidate
from outward_trainer.lyapunov.families.mass_squares import Gram
from outward_trainer.lyapunov.families.mechanism import Mechanism, times
from outward_trainer.lyapunov.families.quadratic import least_c
from outward_trainer.lyapunov.formulas import combination, rounded_down, rounded_up, short_form
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.squares.closing import Model

PLACES = (0.15, 0.05, 0.35, 0.6)  # of ε, between the least and the greatest that the linearisation allows
CORES = 0.8 ** np.arange(20)  # fractions of the region's box, for a sublevel claim
MOST_STATES_UNSETTLED = 8  # in more, an energy that sums of squares give no constants is not worth splitting
MOST_STATES_TO_INVERT = 4  # beyond them, M⁻¹σ multiplied out has too many terms
ON_W = (Role.NONNEGATIVE, Role.BOUNDARY, Role.CONSTRAINT, Role.RANGE, Role.BOWL)


def energy_candidates(system: System, budget: Budget | None = None) -> Iterator[Candidate]:
    """Nothing, unless the states are positions and their rates. A candidate that needs no splitting goes first."""
    if system.claim.kind != "stability" or len(system.states) % 2:
        return
    budget, unsettled = budget or Budget(), []
    with suppress(InputError, np.linalg.LinAlgError):  # past one of the rule's limits, or past the floats
        if not (mechanism := Mechanism(system)).joints:
            return
        energy = Energy(mechanism, budget)
        for epsilon in energy.couplings():
            if not budget.left():
                break
            candidate = energy.candidate(epsilon)
            if candidate.settled:
                yield candidate
                return
            unsettled.append(candidate)
    if system.mass is not None and (len(system.states) <= MOST_STATES_UNSETTLED or system.constraints):
        yield from unsettled[:3]


def with_definite_mass(system: System, candidate: Candidate, budget: Budget) -> Candidate:
    """For a W of another family."""
    mechanism = Mechanism(system)
    return Energy(mechanism, budget).with_definite_mass(candidate) if mechanism.joints else candidate


class Energy:
    """The candidates for one mechanism, each with the outlines that prove it."""

    def __init__(self, mechanism: Mechanism, budget: Budget) -> None:
        self.mechanism, self.system, self.budget = mechanism, mechanism.system, budget
        self.alpha = float(self.system.claim.alpha or 0)

    @cached_property
    def grams(self) -> list[tuple[str, Gram]]:
        return self.mechanism.grams(self.budget)

    @cached_property
    def potential(self) -> tuple[list[str], Array, bool]:
        return self.mechanism.potential()

    def couplings(self) -> list[Fraction]:
        """Values of ε with which the linearised system meets the claim."""
        alpha, M, K, D = self.alpha, self.mechanism.M, self.mechanism.K, self.mechanism.D

        def decays(epsilon: float) -> bool:
            cross = -alpha * epsilon * M / 2
            stiff, damped = epsilon * K - alpha / 2 * (K + epsilon * D), D - (epsilon + alpha / 2) * M
            try:
                return bool(np.isfinite(np.linalg.cholesky(np.block([[stiff, cross], [cross, damped]]))).all())
            except np.linalg.LinAlgError:
                return False

        good = [epsilon for epsilon in alpha / 2 * 1.015 ** np.arange(1, 300) if decays(epsilon)]
        chosen = (Fraction(f"{good[0] * (good[-1] / good[0]) ** place:.3g}") for place in PLACES if good)
        return list(dict.fromkeys(chosen))

    def candidate(self, epsilon: Fraction) -> Candidate:
        candidate, tolerance = self._scaled(epsilon, Fraction(1)), self.system.claim.tolerance
        if tolerance and candidate.witness.c > tolerance:  # the inequality is linear in W
            return self._scaled(epsilon, rounded_down(float(tolerance / candidate.witness.c) / 2, 1))
        return candidate

    def _function(self, epsilon: Fraction) -> str:
        """The formula of W."""
        mechanism, (parts, stiffness, exact) = self.mechanism, self.potential
        q, spring = mechanism.q, (stiffness + float(epsilon) * mechanism.D) / 2
        momenta = mechanism.times_mass(mechanism.offsets)
        terms = [
            f"({v}/2 + {exactly(epsilon)}*{x})*{times(weight, momentum)} + {x}*({combination(row, q, 8)})"
            for x, v, weight, momentum, row in zip(q, mechanism.v, mechanism.weights, momenta, spring, strict=True)
        ]
        lift = 1e-10 * np.abs(mechanism.K.diagonal() * mechanism.q_reach**2).max()  # outweighs the rounding in U
        return " + ".join([*terms, *parts, *([] if exact else [f"{lift:.1g}"])])

    def _scaled(self, epsilon: Fraction, scale: Fraction) -> Candidate:
        """The candidate scale·W, with its constants if sums of squares give them."""
        mechanism, function = self.mechanism, self._function(epsilon)
        witness = Witness(function if scale == 1 else f"{exactly(scale)}*({function})")
        theorem = Stability(self.system, witness)
        u = [f"({v} + {exactly(epsilon)}*{x})" for x, v in zip(mechanism.q, mechanism.v, strict=True)]
        states = [joint.velocity for joint in mechanism.joints] + [joint.position for joint in mechanism.joints]
        plain = SquaresRule((), mechanism.centre, tuple(mechanism.offsets[state] for state in states))
        lower = replace(plain, squares=mechanism.kinetic_squares(self.grams, u, scale / 2), angles=True)
        decay = partial(self._decay_outline, theorem, plain, u, scale)
        outlines = {Role.GENERATOR: [decay()], Role.RARE_EXIT: [decay()], Role.STARTS: [plain]}
        candidate = Candidate("energy", witness, theorem=theorem, outlines=outlines | {role: [lower] for role in ON_W})
        candidate.rare_outline = decay if theorem.dynamics.noise_unknowns else None
        candidate = self.with_definite_mass(candidate) if theorem.dynamics.unknowns else candidate
        if self.system.constraints:
            return candidate
        choices = [candidate]
        if theorem.dynamics.noise_unknowns and theorem.states <= MOST_STATES_TO_INVERT:
            # For so few joints, the enclosure of M⁻¹σ may be tighter than the floor under M.
            enclosing = self._decay_outline(theorem, plain, u, scale, solving_for_noise=False)
            choices.append(replace(candidate, outlines=candidate.outlines | {Role.GENERATOR: [enclosing]}))
        settled = (self._settled(theorem, each) for each in choices)
        return min(settled, key=lambda each: (not each.settled, -each.witness.m, each.witness.c))

    def _decay_outline(
        self,
        theorem: Stability,
        plain: SquaresRule,
        u: list[str],
        scale: Fraction,
        theta: Fraction = Fraction(0),
        solving_for_noise: bool = True,
    ) -> SquaresRule:
        """Each equation of motion is taken u times, which removes the accelerations.

        With a forcing σ, each column g = M⁻¹σ of the noise is unknown too. Its equations are taken g times, and then
        gᵀMg ≥ floor·|g|² bounds it. For rare exits, they also turn (θ/2)·(uᵀMg)² into (θ/2)·(uᵀσ)².
        """
        mechanism, dynamics, count = self.mechanism, theorem.dynamics, len(self.system.states)
        outline = replace(plain, angles=mechanism.multiplies_waves)
        if not dynamics.unknowns:
            return outline
        rows, weights = [joint.velocity for joint in mechanism.joints], [scale * each for each in mechanism.weights]
        pushes = [times(weight, speed) for weight, speed in zip(weights, u, strict=True)]
        equations, squares = list(zip(rows, pushes, strict=True)), list[Squares]()
        if not solving_for_noise:
            return replace(outline, equations=tuple(equations))
        names = {node: f"_u{i}" for i, node in enumerate([*dynamics.unknowns, *dynamics.noise_unknowns])}
        for number, column in enumerate(dynamics.noise if dynamics.noise_unknowns else ()):
            entries = [names.get(entry) or f"({exactly(rational(entry) or Fraction(0))})" for entry in column]
            g = [times(joint.rate, entries[joint.velocity]) for joint in mechanism.joints]
            multipliers = [times(weight, x) for weight, x in zip(weights, g, strict=True)]
            if theta:
                forcing = [f"({row[number]})" for row in self.system.forcing or ()]
                both = zip(pushes, mechanism.times_mass(entries), rows, strict=True)
                slopes = " + ".join(f"{push}*({momentum} + {forcing[row]})" for push, momentum, row in both)
                multipliers = [
                    f"{mu} + {times(theta / 2, push)}*({slopes})" for mu, push in zip(multipliers, pushes, strict=True)
                ]
            equations += [((number + 1) * count + row, mu) for row, mu in zip(rows, multipliers, strict=True)]
            squares += mechanism.kinetic_squares(self.grams, g, scale / 2)
        basis = (*(names[node] for node in dynamics.noise_unknowns), *(plain.basis or ()))
        angles = outline.angles or bool(squares)
        return replace(outline, equations=tuple(equations), squares=tuple(squares), basis=basis, angles=angles)

    def _mass_outline(self) -> SquaresRule:
        """For vᵀEv > 0, where each row of E has the weight that makes this form uᵀMu on the velocities."""
        mechanism = self.mechanism
        u = [times(joint.rate, f"_v{joint.velocity}") for joint in mechanism.joints]
        squares = mechanism.kinetic_squares(self.grams, u, Fraction(1))
        basis = tuple(f"_v{i}" for i in range(len(self.system.states)))
        return SquaresRule((), mechanism.centre, basis, squares=squares, angles=True)

    def with_definite_mass(self, candidate: Candidate) -> Candidate:
        """Shows the mass matrix nonsingular by its sum of squares. Its pivots' enclosures are too wide for that."""
        if not self.grams:
            return candidate
        weights = self.mechanism.row_weights()
        witness = replace(candidate.witness, definite_mass=True, mass_weights=None if set(weights) == {1} else weights)
        return replace(candidate, witness=witness, outlines=candidate.outlines | {Role.MASS: [self._mass_outline()]})

    def _settled(self, theorem: Stability, candidate: Candidate) -> Candidate:
        """With c and m, if the rule's own matrices give them on the region or, for a sublevel claim, on a core."""
        obligations = theorem.obligations(Witness(""))
        decay, lower = (
            Model(Space(each), candidate.outlines[each.role][0], [0]) for each in (next(obligations), next(obligations))
        )
        whole, centre, count = decay.space.roots(), np.array(self.mechanism.centre, float), theorem.states
        if not (convex := lower.convex_part(whole)):
            return candidate
        places = [lower.basis.places[state,] for state in range(count)]
        form = convex[1][np.ix_(places, places)]  # W is at least this form of the states
        reach = np.minimum(whole.hi[0] - centre, centre - whole.lo[0])[:count]
        level = (reach**2 / np.linalg.inv(form).diagonal()).min()
        bowl = LowerBowl(short_form(0.95 * form), Fraction(0) if self.potential[2] else rounded_up(1e-6 * level, 1))
        for fraction in CORES if theorem.sublevel else (1.0,):
            scales = np.where(np.arange(len(centre)) < count, fraction, 1.0)
            core = Interval(*(centre + scales * (ends[0] - centre) for ends in (whole.lo, whole.hi)))
            cell = whole if fraction == 1 else whole._replace(lo=core.lo[None], hi=core.hi[None])
            m = 0.999 * fraction**2 * level
            most_c = 0.999 * self.alpha * m / float(theorem.margin) if theorem.margin else np.inf
            if (c := least_c(decay.on(cell)[1][0], self.alpha * m, most_c)) is not None:
                witness = replace(candidate.witness, c=c, m=rounded_down(m))
                return replace(
                    candidate, witness=witness, settled=True, bowl=bowl, core=None if fraction == 1 else core
                )
        return candidate

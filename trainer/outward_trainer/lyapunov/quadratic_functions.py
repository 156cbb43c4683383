"""States a quadratic W, and finds one for a system that has too many nonlinear terms to lift."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from outward.interface.graphs import Array
from outward.interface.proofs import Role, Space
from outward.interface.squares import SquaresRule
from outward.interface.systems import Face, Stability, Witness
from outward_trainer.lyapunov.candidate import (
    Candidate,
    jacobian,
    rest_point,
    rounded_down,
    shifted,
    squares,
)
from outward_trainer.lyapunov.energy import least_c
from outward_trainer.lyapunov.lyapunov_equation import lyapunov_matrix
from outward_trainer.lyapunov.networks import quadratic_form
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.squares.closing import Model

MOST_STATES_IN_A_FORMULA = 24  # a larger W is written as a network, whose derivatives are far cheaper
LEVELS = 0.7 ** np.arange(60)


def top_level(theorem: Stability) -> float:
    """Scaling W changes no ratio, and makes any tolerance easy: c never needs to pass α·m."""
    tolerance = theorem.aim.tolerance
    return min(1.0, float(tolerance / theorem.alpha)) if tolerance else 1.0


def quadratic_witness(theorem: Stability, P: Array) -> Witness:
    """W = (x − x*)ᵀP(x − x*), with no constants."""
    offsets = shifted(theorem.system.states, rest_point(theorem.dynamics))
    if theorem.states <= MOST_STATES_IN_A_FORMULA:
        return Witness(squares(np.linalg.cholesky(P).T, offsets, 9))
    name = next(name for name in (f"P{i or ''}" for i in range(10**4)) if name not in theorem.dynamics.scope)
    return Witness(f"{name}({', '.join(offsets)})", {name: quadratic_form(P)})


def room_about_equilibrium(theorem: Stability, sealed: tuple[Face, ...]) -> Array:
    """For each state, the distance to the nearer face on which W must be high."""
    centre, box = np.array(rest_point(theorem.dynamics), float), theorem.dynamics.box[0]
    room = {"lower": centre - box.lo, "upper": box.hi - centre}
    for face in sealed:
        room[face.side][theorem.system.states.index(face.state)] = np.inf
    return np.minimum(*room.values())[: theorem.states]


def by_taylor_forms(theorem: Stability, budget: Budget, sealed: tuple[Face, ...]) -> Candidate | None:
    """The linearisation's W, on the highest level set where the enclosure of LW's matrix is definite."""
    dynamics, alpha = theorem.dynamics, float(theorem.alpha)
    if dynamics.unknowns or dynamics.constraints:
        return None
    centre, top, units = rest_point(dynamics), top_level(theorem), room_about_equilibrium(theorem, sealed)
    varying = [column for column in dynamics.noise if any(entry.varies for entry in column)]
    A, *noises = (jacobian(dynamics, column) * units / units[:, None] for column in (dynamics.drift, *varying))
    if (P := lyapunov_matrix(A, noises, alpha)) is None:
        return None
    witness = quadratic_witness(theorem, top * np.linalg.inv(P).diagonal().max() * P / units[:, None] / units)
    obligation = next(Stability(theorem.system, witness).obligations(replace(witness, m=Fraction(1))))
    outline = SquaresRule((), centre, tuple(shifted(theorem.system.states, centre)))
    model = Model(Space(obligation), outline, list(range(obligation.terms.size)))
    for m in (rounded_down(0.9999 * top * level) for level in (LEVELS if theorem.sublevel else LEVELS[:1])):
        most_c = float(theorem.alpha * m / theorem.margin) * 0.999 if theorem.margin else np.inf
        ball = model.on(model.space.roots(), float(m))[1][0]
        if (c := least_c(ball, alpha * float(m), most_c)) is not None:
            outlines = {role: [outline] for role in (Role.GENERATOR, Role.RARE_EXIT)}
            return Candidate("ellipsoid", replace(witness, c=c, m=m, sealed=sealed or None), True, outlines=outlines)
        if not budget.left():
            break
    return None

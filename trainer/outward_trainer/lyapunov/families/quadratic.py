"""What the quadratic families have in common, and a W for a system that has too many nonlinear terms to lift."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from outward.interface.graphs import Array
from outward.interface.proofs import Role, Space
from outward.interface.squares import SquaresRule
from outward.interface.systems import Face, Stability, Witness
from outward_trainer.lyapunov.candidate import Candidate
from outward_trainer.lyapunov.formulas import rounded_down, rounded_up, shifted, squares, unused_name
from outward_trainer.lyapunov.networks import quadratic_form
from outward_trainer.lyapunov.plant.lyapunov_equation import lyapunov_matrix
from outward_trainer.lyapunov.plant.points import jacobian, rest_point
from outward_trainer.lyapunov.plant.problem import scale_for_tolerance
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.squares.closing import Ball, Model

MOST_STATES_IN_A_FORMULA = 24  # a larger W is written as a network, whose derivatives are far cheaper
LEVELS = 0.7 ** np.arange(60)


def quadratic_witness(theorem: Stability, P: Array) -> Witness:
    """W = (x − x*)ᵀP(x − x*), with no constants."""
    offsets = shifted(theorem.system.states, rest_point(theorem.dynamics))
    if theorem.states <= MOST_STATES_IN_A_FORMULA:
        return Witness(squares(np.linalg.cholesky(P).T, offsets, 9))
    name = unused_name("P", theorem.dynamics.scope)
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
    centre, top, units = rest_point(dynamics), scale_for_tolerance(theorem.aim), room_about_equilibrium(theorem, sealed)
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
            return Candidate("quadratic", replace(witness, c=c, m=m, sealed=sealed or None), True, outlines=outlines)
        if not budget.left():
            break
    return None


def least_c(ball: Ball, size: float, most: float) -> Fraction | None:
    """A c with which the matrices of −LW − αW + c are all definite, on a ladder that starts at the noise floor."""
    ball = ball.part(np.union1d([0], np.flatnonzero(ball.used())))
    if not ball.part(np.arange(1, len(ball.centre))).best_units()[1] > 0:
        return None
    if not ball.used()[0]:
        return Fraction(0)
    floor = max(ball.radius[0, 0] - ball.centre[0, 0], 0.0)
    centre, radius = ball.centre.copy(), ball.radius.copy()
    radius[0, 0] = 0.0  # the proof will see only the constant's lower end, and must find the same units
    for spare in max(1e-3 * floor, 1e-9 * size) * 2.0 ** np.arange(48):
        c = rounded_up(min(floor + spare, most))  # the very c of the claim: `best_units` is not monotone in it
        centre[0, 0] = ball.centre[0, 0] - ball.radius[0, 0] + float(c)
        if Ball(centre, radius).best_units()[1] > 1e-5:
            return c
        if c >= most:
            break
    return None

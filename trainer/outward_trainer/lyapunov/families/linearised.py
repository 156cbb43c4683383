"""Quadratic functions from the linearised system, which need no training."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from outward.interface.graphs import Array
from outward.interface.systems import Barrier, Stability, Witness
from outward_trainer.lyapunov.candidate import Candidate
from outward_trainer.lyapunov.constants import rare_exits
from outward_trainer.lyapunov.constants.estimates import rare_wish
from outward_trainer.lyapunov.constants.probe import Values
from outward_trainer.lyapunov.formulas import shifted, squares
from outward_trainer.lyapunov.plant.integrator import Integrator
from outward_trainer.lyapunov.plant.lyapunov_equation import lyapunov_matrix
from outward_trainer.lyapunov.plant.points import rest_point
from outward_trainer.lyapunov.plant.problem import Problem

SAMPLES = 1536


def linearised_candidates(problem: Problem) -> Iterator[Candidate]:
    suits = problem.theorem.aim.kind != "reach-avoid" or problem.system.step is not None
    if suits and (form := first_form(problem)) is not None:
        offsets = shifted(problem.system.states, rest_point(problem.dynamics))
        root = np.linalg.cholesky(form * problem.scale_for_tolerance).T / problem.half_widths[: problem.count]
        yield Candidate("quadratic", Witness(squares(root, offsets, 7)))


@lru_cache(1)
def first_form(problem: Problem) -> Array | None:
    """A form in units of the region, which is 1 on its boundary if the centre is its middle."""
    theorem, half = problem.theorem, problem.half_widths[: problem.count]
    if isinstance(theorem, Barrier):
        return _best_for_safety(problem)
    A, *noises = (matrix * half / half[:, None] for matrix in (problem.slopes, *problem.noise_slopes))
    form = lyapunov_matrix(A, noises, float(theorem.alpha) if isinstance(theorem, Stability) else 0.0)
    return None if form is None else form * np.linalg.inv(form).diagonal().max()


def _ellipsoids(problem: Problem) -> Iterator[Array]:
    """Forms P, in units of the region, with AᵀP + PA + P(GGᵀ + εI)P + aP = 0.

    P⁻¹ is the covariance that the noise and a little more would leave, and is tight for rare exits as ε and a go to 0.
    Larger values leave room for what is not linear, and for the size of the initial set.
    """
    half = problem.half_widths[: problem.count]
    A, G = problem.slopes * half / half[:, None], problem.kicks / half[:, None]
    slowest, spread = problem.decay_rates.min(), G @ G.T
    steps = [] if problem.system.step is None else [A.T]
    assert problem.swarms.initial
    starts = (problem.swarms.initial.reservoir - problem.centre)[:, : problem.count] / half
    shapes = [np.eye(len(A)), starts.T @ starts / len(starts) + 1e-6 * np.mean(starts**2) * np.eye(len(A))]
    for decay in (0.1, 0.4, 1.0):
        for shape in shapes:
            for extra in (0.003, 0.03, 0.3, 3) if spread.any() else (1,):
                forcing = spread + extra * (np.trace(spread) or 1) / (np.trace(shape) or 1) * shape
                if (covariance := lyapunov_matrix(A.T, steps, decay * slowest, forcing)) is not None:
                    yield np.linalg.inv(covariance) * covariance.diagonal().max()


def _best_for_safety(problem: Problem) -> Array | None:
    """The form for which samples promise the least risk, or with no noise the widest gap beyond the starts."""
    theorem, swarms, count = problem.theorem, problem.swarms, problem.count
    assert isinstance(theorem, Barrier) and swarms.initial
    half, integrator, random = problem.half_widths[:count], Integrator(problem.dynamics), np.random.default_rng(0)
    unit = random.normal(size=(SAMPLES, count))
    unit *= (random.random(SAMPLES) ** 0.7 / np.linalg.norm(unit, axis=1))[:, None]
    unit[0] = 0
    bases = random.choice(swarms.inside.reservoir, SAMPLES)

    def heights(form: Array, points: Array) -> Array:
        z = (points - problem.centre)[:, :count] / half
        return np.einsum("ij,ij->i", z @ form, z)

    def promise(form: Array) -> float:
        start = heights(form, swarms.initial.reservoir).max()  # type: ignore[union-attr]
        edge = min([heights(form, swarm.reservoir).min() for swarm in swarms.edges] or [1e3 * start + 1])
        if swarms.walls and not problem.sealed:  # samples miss the lowest point of a face in many dimensions
            box = problem.dynamics.box[0]
            room = np.minimum(box.hi - problem.centre, problem.centre - box.lo)[:count] / half
            edge = min(edge, (room**2 / np.linalg.inv(form).diagonal()).min())
        z = np.linalg.solve(np.linalg.cholesky(form).T, unit.T).T * edge**0.5
        points = bases.copy()
        points[:, :count] = problem.centre[:count] + z * half
        slope = 2 * z @ form / half
        LW, variance = (slope * integrator.drift(points)).sum(1), np.zeros(SAMPLES)
        if problem.system.step is not None:  # the mean step's own second-order term
            change = integrator.drift(points) / half
            LW, slope = LW + np.einsum("pi,pi->p", change @ form, change), slope + 2 * change @ form / half
        if integrator.noise:
            columns = integrator.noise(points).reshape(SAMPLES, -1, count)
            LW += np.einsum("pki,pki->p", columns / half @ form, columns / half)
            variance = np.square(np.einsum("pki,pi->pk", columns, slope)).sum(1)
        table = np.stack([heights(form, points), LW, variance])
        values = Values(*table[:, np.argsort(table[0])])
        if not (integrator.noise and theorem.horizon):
            rising = values.W[(start < values.W) & ~(values.LW < 0)]
            return -float(np.log(rising.min(initial=edge) / max(start, 1e-12 * edge)))
        choice = rare_exits.from_table(values, rare_wish(theorem, start, edge, 0.25), rough=True)
        return choice.log_risk if choice else np.inf

    return min(_ellipsoids(problem), key=promise, default=None)

"""For a barrier under additive noise: W is a sum of exponentials, with weights from a linear program on samples.

Such a W is convex and positive, and its mean after a step has a closed form. It gives Chernoff's bound in each
direction, so it suits a tail that is not Gaussian, an unsafe set on one side, and paths that drift until the horizon.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
import scipy  # it loads a submodule on first use

from outward.interface.graphs import Array
from outward.interface.steps import Exponential, Law, Normal
from outward.interface.systems import Barrier, Witness
from outward_trainer.lyapunov.candidate import Candidate
from outward_trainer.lyapunov.constants.estimates import SMALL_RISK
from outward_trainer.lyapunov.formulas import combination, rounded_up
from outward_trainer.lyapunov.plant.integrator import Integrator
from outward_trainer.lyapunov.steps.problem import DiscreteProblem
from outward_trainer.prover.budget import Budget

MOST_STATES_FOR_EXPONENTIALS = 3
# How much a term's exponent rises from the starts to the edge, over the logarithm of the risk.
STEEPNESS = (0.15, 0.4, 0.7, 1.0, 1.25, 1.6, 2.2, 3.2, 5.0)
GROWTHS = (0.0, 0.3, 1.0, 2.5)  # by which W may grow over the horizon, likewise
FIRST_POINTS, MORE_POINTS, ROUNDS = 200, 40, 8


def exponential_candidates(problem: DiscreteProblem, budget: Budget) -> Iterator[Candidate]:
    theorem, dynamics = problem.theorem, problem.dynamics
    assert isinstance(theorem, Barrier)
    additive = not any(entry.varies for column in dynamics.noise[:-1] for entry in column)
    if not (theorem.wanted < 1 and dynamics.noisy and additive and not problem.cuts):
        return
    if not (problem.edges and dynamics.is_affine_in_noise()):
        return
    allowed = max(float(1 - theorem.wanted), 1e-100) if theorem.wanted else SMALL_RISK
    exponent = 2 - math.log(allowed)
    terms = Terms(problem, exponent)
    for growth in GROWTHS if theorem.horizon else GROWTHS[:1]:
        rate = growth * exponent / float(theorem.horizon or 1)
        if (weights := _weights(terms, rate, allowed * math.exp(-growth * exponent), budget)) is not None:
            witness = Witness(terms.text(weights))
            yield Candidate("exponential", replace(witness, growth_rate=rounded_up(math.expm1(rate)) or None))


class Terms:
    """The functions e^(slope·x − offset). Each is about 1 where it first reaches a place at which a path fails."""

    def __init__(self, problem: DiscreteProblem, exponent: float) -> None:
        assert problem.swarms.initial
        self.problem, self.count, self.drift = problem, problem.count, Integrator(problem.dynamics).drift
        starts = problem.swarms.initial.reservoir[:, : self.count]
        edges = np.vstack([swarm.reservoir[:, : self.count] for swarm in problem.edges])
        directions = _directions(self.count) / problem.half_widths[: self.count]
        # How far it is from the starts to the edge, along the ray from their middle in each direction.
        middle, scale = starts.mean(0), problem.half_widths[: self.count]
        outwards = (edges - middle) / scale
        closeness = outwards @ (directions * scale).T / np.linalg.norm(outwards, axis=1, keepdims=True)
        along = edges @ directions.T
        far = np.where(closeness >= closeness.max(0) - 0.02, along, np.inf).min(0)
        gaps = far - (starts @ directions.T).max(0)
        directions, far, gaps = directions[gaps > 0.01], far[gaps > 0.01], gaps[gaps > 0.01]
        sizes = np.array(STEEPNESS)[:, None] * exponent / gaps
        slopes = _short((sizes[..., None] * directions).reshape(-1, self.count))
        offsets = _short((sizes * far).ravel())
        laws = [each.law for each in problem.dynamics.noises]
        by_noise = [
            _log_moment(law, slopes @ kick / float(law.deviation))
            for law, kick in zip(laws, problem.kicks.T, strict=True)
        ]
        log_gains = np.sum(by_noise, 0)
        box = problem.dynamics.box[0, : self.count]
        highest = np.maximum(slopes * box.lo, slopes * box.hi).sum(1) - offsets
        usable = (log_gains < 100) & (highest < 400)
        self.slopes, self.offsets, self.log_gains = slopes[usable], offsets[usable], log_gains[usable]

    def values(self, points: Array) -> Array:
        return np.exp((points[:, : self.count] @ self.slopes.T - self.offsets).clip(-600, 600))

    def after_step(self, points: Array) -> Array:
        """Their means."""
        return self.values(points[:, : self.count] + self.drift(points)) * np.exp(self.log_gains)

    def text(self, weights: Array) -> str:
        used = np.flatnonzero(weights > 0)
        offsets = self.offsets[used] - np.log(weights[used])
        exponents = (combination(slope, self.problem.system.states) for slope in self.slopes[used])
        terms = (f"exp({exponent} - {offset:.8g})" for exponent, offset in zip(exponents, offsets, strict=True))
        return " + ".join(terms).replace("- -", "+ ")


def _short(values: Array) -> Array:
    return np.vectorize(lambda value: float(f"{value:.5g}"), otypes=[float])(np.where(abs(values) > 1e-9, values, 0))


def _directions(count: int) -> Array:
    """Unit vectors towards the points of a small grid."""
    reach = 3 if count == 2 else 1
    grid = np.array([each for each in product(range(-reach, reach + 1), repeat=count) if math.gcd(*each) == 1])
    return grid / np.linalg.norm(grid, axis=1, keepdims=True)


def _log_moment(law: Law, rates: Array) -> Array:
    """Of e^(rate·z); inf where that is infinite, or nearly."""
    if isinstance(law, Normal):
        return rates**2 / 2
    if isinstance(law, Exponential):
        return np.where(rates < 0.98, -rates - np.log(1 - rates.clip(max=0.98)), np.inf)
    sizes = np.abs(rates).clip(1e-6, 600)
    return np.log(np.sinh(sizes) / sizes)


def _weights(terms: Terms, rate: float, allowed: float, budget: Budget) -> Array | None:
    """Those that minimise a + c·T with b = 1, if that is below `allowed`.

    W may also grow by e^rate in each step. With no horizon, c is 0. The last two unknowns are a and c·T, in units of
    `allowed`. Each row is scaled by its largest entry.
    """
    problem, size = terms.problem, len(terms.offsets)
    assert problem.swarms.initial
    inside, starts = problem.swarms.inside.reservoir, problem.swarms.initial.reservoir
    horizon, edges = float(problem.stated.claim.horizon or 0), np.vstack([swarm.reservoir for swarm in problem.edges])

    def block(linear: Array, a: float, c: float, bound: float) -> Array:
        return np.column_stack([linear, np.tile([a, c, bound], (len(linear), 1))])

    heights = terms.values(inside)
    growth = terms.after_step(inside) - math.exp(rate) * heights
    growth += 0.05 * np.abs(growth) + 0.003 * heights  # room for the proof
    blocks = [
        block(growth * horizon / allowed, 0, -1, 0) if horizon else block(growth, 0, 0, 0),
        block(terms.values(starts) / allowed, -1, 0, 0),
        block(-terms.values(edges), 0, 0, -1),
    ]
    chosen, solution = [each[:: max(len(each) // FIRST_POINTS, 1)] for each in blocks], None
    for _ in range(ROUNDS if size else 0):
        rows = np.vstack(chosen)
        rows = rows / np.abs(rows).max(1, keepdims=True)
        found = scipy.optimize.linprog(np.append(np.zeros(size), [1, 1]), rows[:, :-1], rows[:, -1])
        if not (budget.left() and found.success and found.fun < 0.9):
            return None
        solution = np.append(found.x, -1)
        excesses = [each @ solution / (np.abs(each) @ np.abs(solution)) for each in blocks]
        excesses[0][heights @ found.x[:size] > 1.2] = 0  # no path is followed where W is above b
        if max(excess.max() for excess in excesses) < 0.005:
            break
        worst = [np.argsort(-excess)[: 4 * MORE_POINTS : 4] for excess in excesses]
        chosen = [np.vstack([old, each[fresh]]) for old, each, fresh in zip(chosen, blocks, worst, strict=True)]
    return None if solution is None else solution[:size]

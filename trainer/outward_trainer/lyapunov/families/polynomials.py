"""Polynomial functions W for systems of a few states, each from a convex program for one theorem."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from outward.interface.graphs import Array
from outward.interface.systems import Attraction, Barrier, Stability, Witness
from outward_trainer.lyapunov.candidate import Candidate
from outward_trainer.lyapunov.constants.estimates import log_of_allowed_risk
from outward_trainer.lyapunov.families.linearised import first_form
from outward_trainer.lyapunov.families.point_program import Basis, Condition, Program, Rows
from outward_trainer.lyapunov.plant.problem import Problem
from outward_trainer.prover.budget import Budget

MOST_COEFFICIENTS = 130
MOST_COEFFICIENTS_TO_GROW = 45  # where a dozen programs are solved in turn
MOST_PARAMETERS = 4  # that a W may read
MOST_STATES_FOR_MARKOV = 2  # in more, the degree that a small risk needs is out of reach
GROWTH_STEPS, FIRST_GROWTH = 20, 1.4
Height = Callable[[Array], Array]  # an earlier W, over its level


def polynomial_candidates(problem: Problem, budget: Budget) -> Iterator[Candidate]:
    """In order of degree. A W reads parameters only where one that does not is not found."""
    fitter, theorem = Fitter(problem, budget), problem.theorem
    reading, uncertain = False, len(problem.dynamics.uncertain)
    most = MOST_COEFFICIENTS_TO_GROW if problem.maximises_volume else MOST_COEFFICIENTS
    for degree in (2, 4, 6, 8):
        size = math.comb(problem.count + degree, degree)
        if size * (1 + reading * uncertain) > most or not budget.left():
            return
        if not isinstance(theorem, Barrier):
            fit = fitter.level_set if problem.maximises_volume else fitter.whole_region
            text = fit(degree, reading)
            if not (text or reading) and 0 < uncertain <= MOST_PARAMETERS and size * (1 + uncertain) <= most:
                reading = bool(text := fit(degree, True))
        elif not problem.dynamics.noisy and theorem.aim.kind == "safety":
            text = fitter.pathwise(degree)
        else:
            has_rare_exits = theorem.aim.kind == "safety" and problem.system.step is None
            text = (fitter.rare(degree) if has_rare_exits else None) or fitter.markov(degree)
        if text:
            yield Candidate("polynomial", Witness(text))


class Fit(NamedTuple):
    basis: Basis
    solution: Array  # W's coefficients, and then the program's other unknowns

    @property
    def extent(self) -> Array:
        """About that of the set on which it was fitted, in each state."""
        return self.basis.scale[: self.basis.count]

    def height(self, level: float = 1.0) -> Height:
        return lambda points: self.basis.values(points) @ self.solution[: self.basis.size] / level


def _scaled(height: Height, factor: float) -> Height:
    return lambda points: factor * height(points)


class Fitter:
    """Each method returns the formula of a W, or None if its program has no solution that meets the claim."""

    def __init__(self, problem: Problem, budget: Budget) -> None:
        self.problem, self.budget, self.theorem = problem, budget, problem.theorem
        self.inside, count = problem.swarms.inside, problem.count
        offsets = (self.inside.reservoir - problem.centre)[:, :count]
        self.scale = np.maximum(np.abs(offsets).max(0), 1e-6 * problem.half_widths[:count])
        rates = problem.decay_rates
        speeds = np.abs(Basis(problem, range(1), self.scale).integrator.drift(self.inside.reservoir)) / self.scale
        typical = float(np.nanmedian(speeds.max(1))) or 1.0
        self.pace = rates.min() if rates.min() > 1e-3 * typical else 0.3 * typical  # a rate at which things decay
        self.grown: Fit | None = None  # the largest level set so far

    def _high_on_edges(self, basis: Basis, bound: float, *extra: float) -> list[Condition]:
        return [Condition(edge, lambda x: Rows(-basis.values(x), bound, extra)) for edge in self.problem.edges]

    def _low_at_starts(self, basis: Basis, bound: float, *extra: float) -> Condition:
        assert self.problem.swarms.initial
        return Condition(self.problem.swarms.initial, lambda x: Rows(basis.values(x), bound, extra))

    def _at_least(self, basis: Basis, floor: float) -> Condition:
        return Condition(self.problem.everywhere, lambda x: Rows(-basis.values(x) / floor**0.5, -(floor**0.5)))

    @staticmethod
    def _cost(basis: Basis, *others: float) -> Array:
        return np.append(np.zeros(basis.size), others)

    def _pool(self, extent: Array) -> Array:
        """The region's own points, and as many again within `extent` of the centre."""
        count, points = self.problem.count, self.inside.reservoir[::-1]
        near, centre = points.copy(), self.problem.centre[:count]
        near[:, :count] = centre + (points[:, :count] - centre) * np.minimum(1.5 * extent / self.scale, 1)
        return np.vstack([points[::2], near[self.inside.holds(near)]])

    # Stability.

    def _decay(self, basis: Basis, points: Array, spare: float) -> Rows:
        """LW + αW is well within what the margin allows; the last unknown is the slack. Attraction has α = 0."""
        theorem, restless = self.theorem, self.problem.is_restless
        weight = basis.squared_distance(points) + (0.01 if restless else 1e-9)
        alpha, allowed = 0.0, np.zeros(len(points))
        if isinstance(theorem, Stability):
            alpha = float(theorem.alpha)
            allowed += alpha / max(float(theorem.margin), 1) * (0.8 if restless else 0.05 * np.minimum(weight * 10, 1))
        growth = basis.generator(points)[0] + (alpha + spare * self.pace) * basis.values(points)
        return Rows(growth / (self.pace * weight)[:, None], allowed / (self.pace * weight), [1.0])

    def _bowl_shaped(self, basis: Basis, most: float, pool: Array | None = None) -> list[Condition]:
        """W lies between two multiples of the squared distance from the centre, of which the upper is `most`."""

        def ratio(points: Array) -> Array:
            return basis.values(points) / (basis.squared_distance(points)[:, None] + 1e-300)

        def above(points: Array) -> Rows:
            distance = basis.squared_distance(points)
            return Rows(-ratio(points), -0.05 / np.maximum(distance, 1), asked=distance > 0)

        below = Condition(
            self.inside, lambda x: Rows(ratio(x) / most, 1.0, asked=basis.squared_distance(x) < 4 * basis.count), pool
        )
        return [Condition(self.inside, above, pool), below]

    def whole_region(self, degree: int, parameters: bool) -> str | None:
        """W is at least 1 on the boundary, and decays everywhere with as much slack as it can."""
        basis = Basis(self.problem, range(2, degree + 1), self.scale, parameters)
        for most in (8.0, 300.0):
            conditions = [Condition(self.inside, lambda x: self._decay(basis, x, 0.0)), *self._bowl_shaped(basis, most)]
            program = Program(basis, conditions + self._high_on_edges(basis, -1.0), self._cost(basis, -1))
            if (solution := program.solve(self.budget, lambda v: v[-1] > 1e-4)) is not None:
                return basis.text(solution * self.problem.scale_for_tolerance)
        return None

    def level_set(self, degree: int, parameters: bool) -> str | None:
        """Grows {W < 1}: each step asks for decay on a larger set than the last, and makes W as low on it as it can.

        When the set cannot grow all round, it grows only where the last W falls, and then by a smaller factor.
        """
        if self.grown is None:
            self._first_level_set(parameters)
        if self.grown is None:
            return None
        first, growth, all_round = self.grown, FIRST_GROWTH, True
        for _ in range(GROWTH_STEPS):
            last = self.grown
            domain = _scaled(last.height(), 1 / growth) if all_round else self._where_it_falls(last, growth)
            step, pool = self._fit_within(domain, last.extent, degree, parameters), self._pool(last.extent)
            if step and (step.height()(pool) < 1).sum() > 1.005 * (last.height()(pool) < 1).sum():
                self.grown = step
            elif all_round:
                all_round = False
            elif (growth := growth**0.4) > 1.03:
                all_round = True
            else:
                break
        if self.grown is first and degree > 2:
            return None
        # The steps trusted their samples. The last one hunts for worse points, on a set that it is sure to keep.
        basis, solution = self.grown
        careful = self._growing(basis, self.grown.height(0.99), self._pool(self.grown.extent)).solve(self.budget)
        return basis.text((solution if careful is None else careful) * self.problem.scale_for_tolerance)

    def _first_level_set(self, parameters: bool) -> None:
        """Within the largest level set of the linearisation's form that has room for one."""
        if (form := first_form(self.problem)) is not None:
            for shrink in 3.0 ** np.arange(10):
                extent = self.problem.half_widths[: self.problem.count] / shrink**0.5
                if not self.grown and self.budget.left():
                    self.grown = self._fit_within(_scaled(self._height_of(form), shrink), extent, 2, parameters)

    def _fit_within(self, domain: Height, extent: Array, degree: int, parameters: bool) -> Fit | None:
        """`extent` is about that of the domain."""
        pool = self._pool(extent)
        within = pool[domain(pool) <= 1]
        if len(within) < 50:
            return None
        extent = np.abs(within - self.problem.centre).max(0)[: self.problem.count]
        basis = Basis(self.problem, range(2, degree + 1), extent, parameters)
        solution = self._growing(basis, domain, pool).solve(self.budget, climbing=False)
        return None if solution is None else Fit(basis, solution)

    def _where_it_falls(self, fit: Fit, growth: float) -> Height:
        """It draws back a little where W hardly falls, since a set pressed against a saddle cannot change shape."""
        basis, coefficients = fit.basis, fit.solution[: fit.basis.size]

        def domain(points: Array) -> Array:
            heights, rates = basis.values(points) @ coefficients, basis.generator(points)[0] @ coefficients
            return np.maximum(heights / growth, heights + np.minimum(rates / self.pace + 0.6 * heights, 0.2))

        return domain

    def _growing(self, basis: Basis, height: Height, pool: Array) -> Program:
        """W decays where `height` is at most 1, and beyond that it keeps rising, so that no island appears."""
        core = 0.0  # where a disturbance may keep W from falling, inside the goal
        if isinstance(self.theorem, Attraction) and self.problem.is_restless:
            core = 0.7 * height(self.problem.away.reservoir).min()

        def decay(points: Array) -> Rows:
            heights = height(points)
            return self._decay(basis, points, 0.05)._replace(asked=(core <= heights) & (heights <= 1))

        def rising(points: Array) -> Rows:
            heights = height(points)
            return Rows(-basis.values(points), -(heights.clip(1, 4) ** 0.5), asked=heights > 1)

        conditions = [Condition(self.inside, decay, pool), Condition(self.inside, rising, pool)]
        conditions += [*self._bowl_shaped(basis, 300.0, pool), *self._high_on_edges(basis, -1.0)]
        within = pool[height(pool) <= 1]
        weights = basis.squared_distance(within)  # it is the rim that matters
        cost = np.append(weights @ basis.values(within) / weights.sum(), 0.0)
        return Program(basis, conditions, cost, [(self._cost(basis, -1), 0.0)])

    def _height_of(self, form: Array) -> Height:
        problem = self.problem

        def height(points: Array) -> Array:
            z = ((points - problem.centre) / problem.half_widths)[:, : problem.count]
            return np.einsum("ij,ij->i", z @ form, z)

        edge = min((height(swarm.reservoir).min() for swarm in problem.edges), default=1.0)
        return lambda points: height(points) / edge

    # Safety and reach-avoid.

    def rare(self, degree: int) -> str | None:
        """With θW = size·W. The other unknowns are W's bound at the starts, its level, b/a, and the exponent/size."""
        assert isinstance(self.theorem, Barrier)
        needed = -log_of_allowed_risk(self.theorem)
        if needed == math.inf:
            return None
        size, basis, best = 2 * needed + 30, Basis(self.problem, range(degree + 1), self.scale), None
        form = first_form(self.problem)
        for rate, height in ((0.1, None), (0.1, form), (0.5, None), (0.5, form)):
            domain = None if height is None else self._height_of(height)
            for _ in range(1 if domain is None else 4):
                solution = self._rare_on(basis, size, rate * self.pace, domain)
                if solution is None:
                    domain = _scaled(domain, 2) if domain else None
                    continue
                best = solution if best is None or solution[-1] > best[-1] else best
                if size * best[-1] > 1.25 * needed + 5:
                    return basis.text(best)
                domain = Fit(basis, solution).height(1.15 * solution[-3])
        return basis.text(best) if best is not None and size * best[-1] > needed else None

    def _rare_on(self, basis: Basis, size: float, a: float, height: Height | None) -> Array | None:
        assert isinstance(self.theorem, Barrier)

        def growth(points: Array) -> Rows:
            generator, kicks = basis.generator(points)
            asked = None if height is None else height(points) <= 1
            return Rows(
                generator / a + 1.1 * basis.values(points), 0.0, [0, 0, -1], kicks * (0.55 * size / a) ** 0.5, asked
            )

        conditions = [Condition(self.inside, growth), self._at_least(basis, 0.01), self._low_at_starts(basis, 0.0, -1)]
        conditions += self._high_on_edges(basis, 0.0, 0, 1)
        if height is not None:
            conditions.append(
                Condition(self.inside, lambda x: Rows(-basis.values(x), 0.0, [0, 1], asked=height(x) > 1))
            )
        waiting = (math.log(a * float(self.theorem.horizon)) - 1) / size
        fixed = [
            (self._cost(basis, 1, -1, 0, 1), 0.0),
            (self._cost(basis, 0, -1, 1, 1), -waiting),
            (self._cost(basis, 0, 0, 0, 1), 10.0),
        ]
        return Program(basis, conditions, self._cost(basis, 0, 0, 0, -1), fixed).solve(self.budget, lambda v: v[-1] > 0)

    def markov(self, degree: int) -> str | None:
        """W is 1 where a path fails. The other unknowns are W's bound at the starts, and c times the horizon."""
        assert isinstance(self.theorem, Barrier)
        basis, allowed = Basis(self.problem, range(degree + 1), self.scale), float(1 - self.theorem.wanted)
        horizon = float(self.theorem.horizon)
        if allowed < 1e-5 or self.problem.count > MOST_STATES_FOR_MARKOV:
            return None

        def growth(points: Array) -> Rows:
            generator = basis.generator(points)[0]
            if horizon:
                return Rows(generator * horizon / allowed, 0.0, [0, -1 / allowed])
            return Rows(generator / self.pace + 0.02 * basis.values(points))

        conditions = [Condition(self.inside, growth), self._at_least(basis, 0.02 * allowed)]
        conditions += [self._low_at_starts(basis, 0.0, -1), *self._high_on_edges(basis, -1.0)]
        program = Program(basis, conditions, self._cost(basis, 1, 1), [(self._cost(basis, 0, -1), 0.0)])
        solution = program.solve(self.budget, lambda v: v[-2] + v[-1] < 0.97 * allowed)
        return None if solution is None else basis.text(solution)

    def pathwise(self, degree: int) -> str | None:
        """B = W − 1 is below 0 at the starts, above 0 where a path fails, and has LB + λB < 0.

        With λ = 0 it may instead rise, but too slowly for the horizon. The unknowns end with that rise and the margin.
        """
        assert isinstance(self.theorem, Barrier)
        basis, best, horizon = Basis(self.problem, range(degree + 1), self.scale), None, float(self.theorem.horizon)
        for factor in (1.0, 0.2, 4.0, 0.0):

            def growth(points: Array, factor: float = factor) -> Rows:
                change = basis.generator(points)[0] / self.pace + factor * basis.values(points)
                if factor:
                    return Rows(change / max(factor, 1), 0.0, [0, 0.3])
                return Rows(change * self.pace * horizon, 0.0, [-1, 0.3])

            conditions = [Condition(self.inside, growth), self._low_at_starts(basis, 0.0, 1, 1)]
            conditions += self._high_on_edges(basis, 0.0, 0, 1)
            conditions.append(Condition(self.inside, lambda x: Rows(-basis.values(x), 0.5)))
            conditions.append(Condition(self.inside, lambda x: Rows(basis.values(x) / 30, 1.0)))
            program = Program(basis, conditions, self._cost(basis, 0, -1), [(self._cost(basis, -1, 0), 0.0)])
            least = 1e-4 if best is None else best[-1]
            if (solution := program.solve(self.budget, lambda v, least=least: v[-1] > least)) is not None:  # type: ignore[misc]
                best = solution
                if best[-1] > 0.005:
                    break
        return None if best is None else f"1 + {basis.text(best)}"

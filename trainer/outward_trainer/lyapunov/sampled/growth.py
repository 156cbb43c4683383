"""Grows the envelope of a W by a sequence of semidefinite programs, from the linearised loop's own."""

import numpy as np
import scipy  # it loads a submodule on first use

from outward.interface.graphs import Array
from outward.interface.systems import Barrier, outside
from outward_trainer.lyapunov.plant.swarm import swarm_on
from outward_trainer.lyapunov.sampled.extremes import Extremes
from outward_trainer.lyapunov.sampled.loop import Loop
from outward_trainer.lyapunov.sampled.program import Program, Shape, Tilting, TooLarge, Wish
from outward_trainer.prover.budget import Budget

DEGREES = (1, 2, 3, 5, 8, 12)
STEPS = 14
ROUNDS = 5  # of adding the points at which a controller that is only evaluated breaks a solution
MOST_REACH, LEAST_REACH = 1.0, 0.06
WORTHWHILE_GAIN = 0.01  # in the logarithm of a semi-axis, or of the risk's exponent
IN_THE_GOAL = 0.6  # how much of the least W outside the goal c/α may be


class Sets:
    """Those of the claim that shape W, beside the faces of the region."""

    def __init__(self, loop: Loop) -> None:
        problem, theorem = loop.problem, loop.problem.theorem
        swarms = [problem.swarms.unsafe]
        if problem.dynamics.constraints and theorem.aim.leaving != "allowed":
            swarms.append(swarm_on(theorem, theorem.constraint_reached(), seed=problem.seed))
        self.obstacles = [Extremes(problem, swarm, -1) for swarm in swarms if swarm and not swarm.empty]
        self.starts = self.away = None
        if isinstance(theorem, Barrier) and problem.swarms.initial:
            self.starts = Extremes(problem, problem.swarms.initial, 1)
        if theorem.aim.goal:
            away = swarm_on(theorem, outside(theorem.claimed_set("goal")), seed=problem.seed)
            self.away = None if away.empty else Extremes(problem, away, -1, around_centre=True)


class Growth:
    """The programs for one `Wish`. The *envelope* is an ellipsoid that holds {W ≤ 1}, and sets the sectors."""

    def __init__(self, loop: Loop, sets: Sets, wish: Wish, budget: Budget) -> None:
        self.loop, self.sets, self.wish, self.budget, self.n = loop, sets, wish, budget, loop.count

    def bowl(self, shape: Shape) -> Array:
        """A form in the states that lies under W."""
        return np.linalg.inv(shape.X[: self.n, : self.n])

    def clear_level(self, shape: Shape) -> float:
        """Up to which the envelope keeps off the faces and the obstacles."""
        walls, bowl = self.loop.walls, self.bowl(shape)
        reach = np.vecdot(walls @ shape.X[: self.n, : self.n], walls).max(initial=0)
        return min([1 / reach if reach else np.inf, *(each.of(bowl) for each in self.sets.obstacles)])

    def solved(self, shape: Shape, reach: float | None, linear: bool = False) -> Shape | None:
        """One program about an earlier shape, which is first shrunk until it clears the boundary and has sectors."""
        sets, wish = self.sets, self.wish
        if not (level := self.clear_level(shape)) > 0:
            return None
        shape = _shrunk(shape, min(level, 1.0))
        for _ in range(0 if linear or self.loop.whole_region else 40):
            if self.loop.has_sectors(shape.X):
                break
            shape = _shrunk(shape, 0.5)
        if sets.obstacles:
            wish = wish._replace(obstacles=np.vstack([each.offsets() for each in sets.obstacles]))
        if sets.starts:
            sets.starts.of(self.bowl(shape) if shape.V is None else shape.V[1:, 1:])
            wish = wish._replace(starts=sets.starts.offsets())
        if sets.away:
            rim = min(sets.away.of(self.bowl(shape)), 1.0)
            if not rim > 0:
                return None
            wish = wish._replace(most_c=IN_THE_GOAL * wish.alpha * rim)
        for _ in range(2 if reach else ROUNDS):
            try:
                program = Program(self.loop, wish, shape, reach, linear)
            except TooLarge:
                return None
            found = program.solve(self.budget)
            if found is None or found.P is None or found.V is None or linear or self.loop.controller:
                break
            if not (found.decays and self.loop.finds_trouble(shape.X, found.P[0], found.V, program.gap / 2)):
                break
        return found

    def worth(self, shape: Shape) -> float:
        """In logarithms: of a small c, a large set, or a small risk, whichever the claim asks for."""
        assert shape.V is not None
        if self.loop.whole_region:
            return -np.log(shape.c + 1e-9 * self.loop.pace) / 10
        if self.sets.starts is None:
            return -np.linalg.slogdet(shape.V[1:, 1:])[1] / 2 / self.n
        if self.wish.tilted:
            return np.log(shape.theta) + np.log(max(1 - shape.start, 0.1)) - 10 * max(shape.start - 0.9, 0)
        return -np.log(shape.start + 1e-9) / 2

    def merit(self, shape: Shape) -> float:
        return self.worth(shape) - 20 * shape.lack - 2 * shape.excess

    def _seed(self) -> Shape:
        """The ellipsoid of the period's Lyapunov equation, as large as the region allows."""
        loop, half = self.loop, self.loop.problem.half_widths[: self.n]
        rate = min(loop.pace / 4, loop.linear.decay() - loop.pace / 2)  # below the loop's own
        step = loop.linear.over(loop.period) * half / half[:, None] * np.exp(rate * loop.period / 2)
        X = np.linalg.inv(scipy.linalg.solve_discrete_lyapunov(step.T, np.eye(self.n)))
        return self._with_held_values((X + X.T) / 2 / X.diagonal().max() * half * half[:, None])

    def _with_held_values(self, X: Array) -> Shape:
        """Each is as far from K·x as K·x can be from 0."""
        loop = self.loop
        images = np.vstack([np.eye(self.n), loop.K])[: len(loop.bounded)]
        whole = images @ X @ images.T
        least = np.append(np.zeros(self.n), (1e-3 * loop.held_sizes(np.linalg.cholesky(X))) ** 2)[: len(whole)]
        return Shape(whole + np.diag(np.where(np.arange(len(whole)) < self.n, 0, whole.diagonal() + least)))

    def _for_the_linear_loop(self) -> Shape | None:
        """It also chooses the degree in the clock: the first beyond which there is little to gain."""
        best, shape = None, self._seed()
        for degree in DEGREES:
            chosen, self.wish = self.wish, self.wish._replace(degree=degree)
            trial = self.solved(shape, None, linear=True)
            if trial and best is None:  # once more, now that the coordinates suit it
                trial = self.solved(trial, None, linear=True) or trial
            if best and best.decays and not (trial and self.merit(trial) > self.merit(best) + 2 * WORTHWHILE_GAIN):
                self.wish = chosen
                break
            if trial:
                best = trial
                shape = trial if trial.decays else shape
        if best is None or len(self.loop.bounded) == self.n:
            return best
        return best._replace(X=self._with_held_values(best.X[: self.n, : self.n]).X)

    def run(self) -> Shape | None:
        """The best solution with true sectors. It may fall short of the wish."""
        if (shape := self._for_the_linear_loop()) is None:
            return None
        if self.loop.whole_region:
            best = (first := self.solved(shape, None)) and (self.solved(first, None) or first)
        else:
            best = self._decaying(shape, 0.3, 16)
        if best is None:  # a term has no sector, though splitting may still prove the linearised loop's W
            return shape._replace(lack=np.inf)
        if self.loop.whole_region or not best.decays:
            return best
        trusted, shape, reach = best, best, MOST_REACH
        for _ in range(STEPS):
            if reach < LEAST_REACH or not self.budget.left():
                break
            trial = self.solved(shape, reach)
            if trial is None or not trial.decays:  # the step to `shape` went too far for the next to make up
                shape, reach = trusted, reach / 2.5
                continue
            gain, trusted, shape = self.merit(trial) - self.merit(shape), shape, trial
            if abs(gain) < WORTHWHILE_GAIN / 3:
                break
            if gain < 0.1 * np.log1p(reach):
                reach /= 2
        last = self._decaying(shape, 0.97, 4, hasten=True)
        if not (last and last.decays) and trusted is not best:
            last = self._decaying(trusted, 0.97, 4, hasten=True)
        return max(filter(None, (best, last)), key=lambda each: (each.meets_wish, each.decays, self.merit(each)))

    def tilted(self, shape: Shape) -> tuple[float, Shape] | None:
        """For this very W, a slower rate a′ and the θ that it leaves room for. W then settles below ½."""
        rate = float(np.clip(3 * shape.c, 0.1 * self.wish.alpha, self.wish.alpha))
        wish = self.wish._replace(alpha=rate, most_c=0.45 * rate, exact=False, tilted=True)
        found = Tilting(self.loop, wish, shape).solve(self.budget)
        return (rate, found) if found and found.decays else None

    def _decaying(self, shape: Shape, factor: float, tries: int, hasten: bool = False) -> Shape | None:
        """On ever smaller envelopes, until the sectors are narrow enough."""
        found = None
        for _ in range(tries):
            earlier, found = found, self.solved(shape, 0.0) or found
            if (found and found.decays) or not self.budget.left():
                break
            if not hasten and earlier and found and 0.95 * earlier.lack < found.lack < 1.05 * earlier.lack:
                break  # as at a kink, whose sector does not narrow
            shape, factor = _shrunk(found or shape, factor), factor**2.5 if hasten else factor
        return found


def _shrunk(shape: Shape, factor: float) -> Shape:
    """The level `factor` of W becomes its level 1."""
    P, V = (None if form is None else form / factor for form in (shape.P, shape.V))
    multipliers = shape.multipliers and (shape.multipliers[0] / factor, shape.multipliers[1] / factor)
    return shape._replace(X=shape.X * factor, P=P, V=V, theta=shape.theta * factor, multipliers=multipliers)

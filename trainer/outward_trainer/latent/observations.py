"""Observed transitions of a plant, with its stated noise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from outward.interface.certificates import exactly
from outward.interface.commands import PathLike, require
from outward.interface.graphs import Array
from outward.interface.proofs import Point
from outward.interface.readers import read_system
from outward.interface.systems import MAX_LEARNED_STATES, Aim, Dynamics, System
from outward_trainer.lyapunov.formulas import substituted
from outward_trainer.lyapunov.plant.equilibrium import find_equilibrium
from outward_trainer.lyapunov.plant.points import jacobian, rest_point
from outward_trainer.lyapunov.simulation import real_array, simulate
from outward_trainer.lyapunov.systems import as_text
from outward_trainer.options import require_in, whole

LEAST_TRANSITIONS = 100
RECORDED_STEPS = [1, 2, 4, 6, 10, 16, 32, 64]


@dataclass(frozen=True)
class Observations:
    before: Array  # (transitions, states)
    after: Array
    dt: Array  # (transitions,)
    typical: Array  # marks the transitions whose states size the region and score the model
    system: System  # the names, Σ and x*; the drift too, if `simulated`
    simulated: bool = False

    def __len__(self) -> int:
        return len(self.dt)

    def take(self, rows: Array) -> "Observations":
        return replace(
            self, before=self.before[rows], after=self.after[rows], dt=self.dt[rows], typical=self.typical[rows]
        )

    def __add__(self, later: "Observations") -> "Observations":
        require(self.system.states == later.system.states, "the observations are of different states")
        names = ("before", "after", "dt", "typical")
        joined: dict[str, Any] = {name: np.concatenate([getattr(self, name), getattr(later, name)]) for name in names}
        return replace(later, **joined)

    def split(self) -> tuple["Observations", "Observations"]:
        """Nine tenths to train on, and a tenth to hold out, in blocks: neighbours on a path are alike."""
        held = np.arange(len(self)) * 100 // len(self) % 10 == 5
        return self.take(~held), self.take(held & self.typical)

    @property
    def rest(self) -> Point:
        return rest_point(Dynamics(self.system))

    @property
    def scales(self) -> Array:
        """The root mean square distance of each state from the equilibrium, to four digits."""
        offsets = self.before[self.typical] - np.array(self.rest, float)
        return np.array([float(f"{size:.4g}") or 1.0 for size in np.sqrt(np.square(offsets).mean(0))])


def from_paths(
    paths: Any, dt: Any, sigma: Any, names: Sequence[str] | None = None, equilibrium: Sequence[Any] | None = None
) -> Observations:
    """`paths` is (paths, steps, states) or (steps, states), and `dt` the time from each step to the next."""
    states, gaps = real_array("the states", paths), real_array("the times", dt)
    require(states.ndim in (2, 3) and states.size, "the states must be (paths, steps, states) or (steps, states)")
    states = states.reshape(-1, *states.shape[-2:])
    shape = (len(states), states.shape[1] - 1)
    require(gaps.shape in ((), (1,), shape[1:], shape), f"give one dt, or one for each of the {shape[1]} steps")
    before, after = (part.reshape(-1, states.shape[2]) for part in (states[:, :-1], states[:, 1:]))
    return from_transitions(before, after, np.broadcast_to(gaps, shape).flatten(), sigma, names, equilibrium)


def from_transitions(
    before: Array, after: Array, dt: Array, sigma: Any, names: Sequence[str] | None, equilibrium: Sequence[Any] | None
) -> Observations:
    """Σ is one number for every state, a number for each, or a matrix; an entry may be a formula in the names."""
    count = before.shape[1]
    names = tuple(names or (f"x{i + 1}" for i in range(count)))
    require(
        0 < count <= MAX_LEARNED_STATES, f"there are {count} states, and there must be from 1 to {MAX_LEARNED_STATES}"
    )
    require(len(names) == count, f"there are {count} states and {len(names)} names")
    require(len(dt) >= LEAST_TRANSITIONS, f"there are {len(dt)} transitions; give at least {LEAST_TRANSITIONS}")
    require(all(np.isfinite(part).all() for part in (before, after, dt)), "a state or a time is not finite")
    require((dt > 0).all(), "time must increase along each path")
    for name, spread in zip(names, np.ptp(before, axis=0), strict=True):
        require(spread > 0, f"{name} never changes, so it is not a state; leave it out")
    require(sigma is not None, "the noise must be stated: give sigma, or 0 if there is none")
    given = as_text({"sigma": sigma, "equilibrium": None if equilibrium is None else list(equilibrium)})
    fitting = equilibrium is None or [type(entry) for entry in given["equilibrium"]] == [str] * count
    require(fitting, f"equilibrium: give {count} numbers, one for each state")
    system = System(
        names,
        ("0",) * count,
        dict.fromkeys(names, ("-1", "1")),
        Aim("stability", alpha=Fraction(1)),
        diffusion=_noise_matrix(given["sigma"], count),
        equilibrium=None if equilibrium is None else tuple(given["equilibrium"]),
    )
    observations = Observations(before, after, dt, np.ones(len(dt), bool), system)
    rest = np.array(observations.rest, float)
    low, high = before.min(0), before.max(0)
    near = (1.25 * low - 0.25 * high <= rest) & (rest <= 1.25 * high - 0.25 * low)
    far = near.argmin()
    require(
        near.all(), f"{names[far]} never comes near {rest[far]:g}; give the equilibrium (the default is the origin)"
    )
    return observations


def _noise_matrix(sigma: Any, count: int) -> tuple[tuple[str, ...], ...]:
    entries = np.array(sigma, dtype=object)
    is_even = entries.ndim <= 2 and all(isinstance(entry, str) for entry in entries.flat)
    require(is_even, "sigma: a matrix needs rows of equal length, and a number or a formula in each place")
    if entries.ndim < 2:
        require(entries.size in (1, count), f"sigma: give one number, or one for each of the {count} states")
        entries = np.where(np.eye(count, dtype=bool), entries, "0")
    return tuple(map(tuple, entries.tolist()))


def observe(plant: System | PathLike, count: int = 32768, seed: int = 0, starts: Array | None = None) -> Observations:
    """Euler–Maruyama steps from states drawn in the region's box, and from along paths that start there.

    Given `starts`, one step from each of those. Each parameter and disturbance stays at the middle of its range.
    """
    system = plant if isinstance(plant, System) else read_system(plant)
    require(len(system.states) <= MAX_LEARNED_STATES, f"a latent model has at most {MAX_LEARNED_STATES} states")
    is_continuous = system.step is None and not system.sampled
    require(is_continuous, "a model is learned only from a system in continuous time, with no step and no [sampled]")
    require_in(whole(LEAST_TRANSITIONS), "count", count)
    box = Dynamics(system).box[0][: len(system.states)]
    dynamics = Dynamics(system := _nominal(system))
    if system.equilibrium is None and (found := find_equilibrium(dynamics)):
        dynamics = Dynamics(system := replace(system, equilibrium=tuple(map(exactly, found))))
    fastest = np.abs(np.linalg.eigvals(np.nan_to_num(jacobian(dynamics, dynamics.drift)))).max() or 1.0
    dt, drawn = 0.05 / fastest, 0
    if starts is None:
        paths = count // (4 * len(RECORDED_STEPS))
        drawn = count - paths * len(RECORDED_STEPS)
        starts = np.random.default_rng(seed).uniform(box.lo, box.hi, (drawn, len(box.lo)))
        later = simulate(system, starts[: paths + 1], 4 * dt * RECORDED_STEPS[-1], RECORDED_STEPS[-1], seed)
        starts = np.concatenate([starts, *later[RECORDED_STEPS, :paths]])
    after = simulate(system, starts, dt, 1, seed + 1)[1]
    kept = (np.abs(after - box.midpoint()) < 4 * (box.hi - box.lo)).all(1)  # a path may blow up
    require(kept.any(), "the equations give no finite step from the region")
    return Observations(starts, after, np.full(len(kept), dt), np.arange(len(kept)) < drawn, system, True).take(kept)


def _nominal(system: System) -> System:
    """With each ranged parameter and each disturbance as a fixed parameter, at the middle of its range."""
    given = {**system.parameters, **(system.disturbances or {})}
    # The ends of a range may name fixed parameters, and a fixed parameter may not.
    values = {name: f"({ends[0]})" for name, ends in given.items() if len(ends) == 1}
    middles = {name: f"(({ends[0]}) + ({ends[1]}))/2" for name, ends in given.items() if len(ends) == 2}
    fixed = {name: (substituted(middle, values),) for name, middle in middles.items()}
    return replace(system, parameters=system.parameters | fixed, disturbances=None)

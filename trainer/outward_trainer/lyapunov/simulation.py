"""Simulated paths, for a user to hold against what a certificate states."""

from typing import Any

import numpy as np

from outward.interface.commands import InputError, PathLike, require
from outward.interface.graphs import Array
from outward.interface.systems import System, dynamics_of
from outward_trainer.design.controllers import under_controller
from outward_trainer.lyapunov.plant.integrator import integrator_for
from outward_trainer.options import COUNT, POSITIVE, SEED, require_in


def simulate(
    system: System | PathLike,
    starts: Any,
    duration: float | None = None,
    steps: int = 0,
    seed: int = 0,
    controller: PathLike | None = None,
) -> Array:
    """The states of one Euler–Maruyama path from each start, as (steps + 1, paths, states). None stops at the boundary.

    A start may end with a value for each ranged parameter and then each disturbance, in order of name, and these stay
    constant. Otherwise each path draws its own parameters, and its disturbances switch at random times.
    In discrete time the steps are the system's own, and there is no `duration` to give.
    Under sampled control, a step is cut at each sample that falls within it.
    `controller` is the ONNX file that sets the system's [controls].
    """
    require_in(SEED, "seed", seed)
    require_in(COUNT, "steps", steps)
    system = under_controller(system, controller)
    integrator = integrator_for(dynamics_of(system), seed)
    if system.step is not None:
        require(duration in (None, steps), "in discrete time, give the number of steps alone: simulate(…, steps=100)")
        duration = steps
    require_in(POSITIVE, "duration", duration)
    assert duration
    points, box, count = np.atleast_2d(real_array("starts", starts)), integrator.box, integrator.count
    fits = points.ndim == 2 and len(points) and points.shape[1] in (count, len(integrator.stated))
    require(fits and np.isfinite(points).all(), f"starts: give one or more, each of {count} finite numbers")
    x = integrator.random.uniform(box.lo, box.hi, (len(points), len(box.lo)))
    x[:, integrator.stated[: points.shape[1]]] = points
    paths = [x[:, :count].copy()]
    with np.errstate(all="ignore"):
        integrator.begin(x)
        for _ in range(steps):
            if points.shape[1] == count:
                integrator.disturb(x)
            integrator.euler_step(x, duration / steps)
            paths.append(x[:, :count].copy())
    return np.stack(paths)


def real_array(name: str, values: Any) -> Array:
    """A user's numbers, as floats."""
    try:
        array = np.asarray(values)
        require(array.dtype.kind in "fiuO", f"{name} must be real numbers")  # O for fractions and sympy's numbers
        return array.astype(float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be real numbers, in lists of equal length") from None

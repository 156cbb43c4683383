"""Euler–Maruyama paths, to hold against what a certificate states."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from outward.claims.systems.dynamics import Dynamics
from outward.claims.systems.system import System
from outward.errors import require
from outward.files import PathLike
from outward.formats.system_file import read_system
from outward.kernel.arithmetic.rounding import Array
from outward_trainer.lyapunov.plant import Plant
from outward_trainer.options import require_in, whole


def simulate(system: System | PathLike, starts: Any, duration: float, steps: int, seed: int = 0) -> Array:
    """The states of one path from each start, as (steps + 1, paths, states). Paths do not stop at the boundary.

    A start may end with a value for each ranged parameter, in order of name; otherwise each path draws its own.
    """
    require_in(whole(0, 2**64 - 1), "seed", seed)  # all that torch takes
    dynamics = Dynamics(system if isinstance(system, System) else read_system(system))
    plant, points, box = Plant(dynamics), np.atleast_2d(np.asarray(starts, float)), dynamics.box[0]
    require(points.shape[1] in (plant.states, len(box.lo)), f"each start needs {plant.states} numbers")
    require(duration > 0 and steps > 0, "the duration and the number of steps must be above 0")
    drawn = np.random.default_rng(seed).uniform(box.lo, box.hi, (len(points), len(box.lo)))
    drawn[:, : points.shape[1]] = points
    return np.stack(list(_path(plant, plant.graph.tensor(drawn), duration / steps, steps, seed)))


def _path(plant: Plant, points: torch.Tensor, dt: float, steps: int, seed: int) -> Iterator[Array]:
    random, x = torch.Generator(points.device).manual_seed(seed), points[:, : plant.states]
    yield x.cpu().numpy().copy()
    for _ in range(steps):
        drift, noise = plant.fields(points)
        kicks = torch.randn(*noise.shape[:2], 1, generator=random, dtype=x.dtype, device=x.device)
        x += drift * dt + (noise * kicks).sum(1) * dt**0.5
        yield x.cpu().numpy().copy()

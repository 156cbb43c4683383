"""Reads trajectories from an .npz or CSV file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from outward.interface.commands import PathLike, at, require
from outward.interface.readers import read_arrays
from outward_trainer.latent.observations import Observations, from_paths, from_transitions
from outward_trainer.latent.trajectory_table import Layout, read_transitions


def read_observations(
    path: PathLike,
    sigma: Any = None,
    equilibrium: Sequence[Any] | None = None,
    *,
    states: Sequence[str] | None = None,
    path_column: str | None = None,
    time_scale: float | None = None,
) -> Observations:
    """The keywords are for a CSV file: its columns of states, the one that names the paths, and its unit of time."""
    layout = Layout(states or None, path_column, time_scale)
    require(time_scale is None or 0 < time_scale < np.inf, "the time scale must be above 0")
    with at(path):
        if Path(path).suffix.lower() == ".npz":
            require(layout == Layout(), "--states, --path and --time-scale are for a CSV file")
            return _read_npz(path, sigma, equilibrium)
        before, after, dt, names = read_transitions(path, layout)
        return from_transitions(before, after, dt, sigma, names, equilibrium)


def _read_npz(path: PathLike, sigma: Any, equilibrium: Sequence[Any] | None) -> Observations:
    arrays = read_arrays(path)
    found = ", ".join(arrays)
    require("states" in arrays and ("dt" in arrays) != ("t" in arrays), f"it needs states, and dt or t; it has {found}")
    if "t" in arrays:
        require(arrays["t"].ndim and arrays["t"].dtype.kind in "fiu", "t must list the time of each step")
        arrays["dt"] = np.diff(arrays["t"].astype(float))
    if equilibrium is None and "equilibrium" in arrays:
        equilibrium = arrays["equilibrium"].ravel().tolist()
    return from_paths(
        arrays["states"], arrays["dt"], arrays.get("sigma") if sigma is None else sigma, None, equilibrium
    )

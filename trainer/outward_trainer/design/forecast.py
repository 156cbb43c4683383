"""Estimates what a proof by splitting will cost, by following a random part of each depth of its tree."""

from typing import NamedTuple

import numpy as np

from outward_trainer.prover.branchers.inputs import InputBrancher
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.driver import Bounder
from outward_trainer.prover.sketch import Sketch

FOLLOWED = 1536  # cells of each depth
DEEPEST = 24  # splits of each input


class Forecast(NamedTuple):
    cells: float
    seconds: float  # for one process


def forecast(bounder: Bounder, budget: Budget, seed: int = 0) -> Forecast:
    """A cell that is followed stands for those that were dropped beside it, so the count has no bias.

    It is often off by half, since a few small places may hold much of the tree.
    """
    space, random = bounder.space, np.random.default_rng(seed)
    brancher, cells = InputBrancher(space), space.roots()
    weight, total, examined, clock = 1.0, 0.0, 0, budget.part()
    for _ in range(DEEPEST * space.inputs):
        if not budget.left():
            break
        if len(cells.lo) > FOLLOWED:
            weight *= len(cells.lo) / FOLLOWED
            cells = cells.take(random.choice(len(cells.lo), FOLLOWED, replace=False))
        total, examined, sketch = total + weight * len(cells.lo), examined + len(cells.lo), Sketch(space)
        unresolved = bounder.examine(cells, sketch)
        if not len(unresolved.cells.lo):
            return Forecast(total, total / examined * clock.spent())
        cells = brancher.split(unresolved, sketch).cells
        if not len(cells.lo):
            break
    return Forecast(np.inf, np.inf)

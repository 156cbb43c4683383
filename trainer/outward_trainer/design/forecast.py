"""Estimates what a proof by splitting will cost, by following a random part of each depth of its tree."""

from typing import NamedTuple

import numpy as np

from outward.interface.graphs import Array
from outward_trainer.prover.branchers.inputs import InputBrancher
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.driver import Bounder
from outward_trainer.prover.sketch import Sketch

FOLLOWED = 1536  # cells of each depth
DEEPEST = 24  # splits of each input


class Forecast(NamedTuple):
    cells: float
    seconds: float  # for one process
    obstinate: Array | None = None  # the middle of a cell that no splitting closes


def forecast(bounder: Bounder, budget: Budget, seed: int = 0) -> Forecast:
    """For an obligation with one alternative. A cell is followed with some chance, and then counts for its reciprocal.

    So the count has no bias. A few small places may hold much of the tree, so a cell that is far from closing has a
    better chance than the others.
    """
    space, random, clock = bounder.space, np.random.default_rng(seed), budget.part()
    brancher, cells = InputBrancher(space), space.roots()
    weights, total, examined = np.ones(len(cells.lo)), 0.0, 0
    for _ in range(DEEPEST * space.inputs):
        if not budget.left():
            break
        total, examined, sketch = total + weights.sum(), examined + len(weights), Sketch(space)
        unresolved = bounder.examine(cells, sketch)
        if not len(unresolved.cells.lo):
            return Forecast(total, total / examined * clock.spent())
        children = brancher.split(unresolved, sketch)
        if children.stuck:
            break
        weights = np.tile(weights[np.isin(cells.label, unresolved.cells.label)], 2)
        nearness = np.nan_to_num(children.priorities + 1).clip(0, 1)  # a cell closes at about 1
        importance = weights / (nearness + 0.03) ** 2
        chances = np.minimum(FOLLOWED * importance / importance.sum(), 1) if len(weights) > FOLLOWED else 1.0
        followed = random.random(len(weights)) < chances
        cells, weights = children.cells.take(followed), (weights / chances)[followed]
        if not len(weights):
            return Forecast(total, total / examined * clock.spent())
    middle = (cells.lo + cells.hi)[0, : space.inputs] / 2
    return Forecast(np.inf, np.inf, middle if budget.left() else None)

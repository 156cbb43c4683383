"""The best multipliers for a domain in which every ReLU is split, as the duals of a linear program (HiGHS).

Such a domain is a polytope on which the terms are affine, so either they close it or its optimum breaks the obligation.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from outward.interface.commands import raise_if_late
from outward.interface.graphs import Array
from outward_trainer.prover.bounders.relaxed import Layer, Relaxed

MOST_ENTRIES = 2**20


class Solution(NamedTuple):
    corner: Array  # the ε at the optimum
    mixture: Array  # λ, which adds up to 1
    multipliers: Array  # of the splits, each at least 0


def is_small(net: Relaxed) -> bool:
    return not net.curves and (net.size + 1) * net.row_elements <= MOST_ENTRIES


def solve(net: Relaxed, split: Tensor, goal: Tensor, margins: Tensor) -> Solution | None:
    """Minimises the greatest of the goal's terms and the splits' violations, which is possible even if it is empty."""
    from scipy.optimize import linprog  # it is slow to import, and few searches come here

    raise_if_late()
    seeds = split.new_zeros(len(goal) + net.size, len(margins))
    seeds[torch.arange(len(goal)), goal] = 1.0
    violations = torch.cat([split.new_zeros(len(goal), net.size), torch.diag(-split.sign())])

    def through(layer: Layer, a: Tensor) -> Tensor:
        return a * (split[layer.place] > 0) + violations[:, layer.place]

    pulled = net.pull_back(net.target(seeds), through, exact=True)
    constants, rows = (part.double().cpu().numpy() for part in (pulled.constant - seeds @ margins, pulled.pull))
    scales = np.abs(rows).sum(1) + np.abs(constants) + 1e-30
    if not np.isfinite(scales).all():
        return None
    found = linprog(
        np.append(np.zeros(net.inputs), 1.0),
        A_ub=np.column_stack([rows / scales[:, None], -np.ones(len(rows))]),
        b_ub=-constants / scales,
        bounds=[(-1, 1)] * net.inputs + [(None, None)],
    )
    if not found.success:
        return None
    duals = np.maximum(-found.ineqlin.marginals, 0.0)
    duals[: len(goal)] += 0.1 * abs(found.fun) / len(goal) + 1e-9  # a leaf needs a term, even if the domain is empty
    duals /= scales * (duals / scales)[: len(goal)].sum()
    return Solution(found.x[:-1], duals[: len(goal)], duals[len(goal) :])

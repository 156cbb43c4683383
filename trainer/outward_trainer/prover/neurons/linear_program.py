"""The best hints for one domain of a small network of ReLUs, as the duals of a linear program (HiGHS).

Its unknowns are ε, and h for each free neuron, which lies in its triangle. A domain in which every ReLU is split is a
polytope on which the terms are affine, so either the duals close it or the optimum breaks the obligation.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from outward.interface.commands import raise_if_late
from outward.interface.graphs import Array
from outward_trainer.prover.neurons.relaxed import Layer, NeuronForms, Relaxed

MOST_ENTRIES = 2**20


class Solution(NamedTuple):
    closes: bool  # whether no point of the relaxation meets the goal
    corner: Tensor  # the ε at the optimum
    mixture: Tensor  # λ, which adds up to 1
    hints: Tensor
    group_forces: Tensor


def is_small(net: Relaxed) -> bool:
    return not net.curves and (net.size + 1) * net.row_elements <= MOST_ENTRIES


def solve(net: Relaxed, split: Tensor, goal: Tensor, margins: Tensor) -> Solution | None:
    """Minimises the greatest of the goal's terms and the constraints, which is possible even in an empty domain."""
    from scipy.optimize import linprog  # it is slow to import, and few searches come here

    raise_if_late()
    free, blocks = split == 0, _constraints(net, split, len(goal))
    constants, rows = _written_out(net, split, goal, margins, NeuronForms(*map(torch.cat, zip(*blocks, strict=True))))
    scales = np.abs(rows).sum(1) + np.abs(constants) + 1e-30
    if not np.isfinite(scales).all():
        return None
    found = linprog(
        np.append(np.zeros(rows.shape[1]), 1.0),
        A_ub=np.column_stack([rows / scales[:, None], -np.ones(len(rows))]),
        b_ub=-constants / scales,
        bounds=[(-1, 1)] * net.inputs + [(None, None)] * (int(free.sum()) + 1),
        options={"presolve": False},  # the rows are dense, so it finds nothing
    )
    if not found.success:
        return None
    duals = np.maximum(-found.ineqlin.marginals, 0.0)
    duals[: len(goal)] += 0.1 * abs(found.fun) / len(goal) + 1e-9  # a leaf needs a term, even if the domain is empty
    duals /= scales * (duals / scales)[: len(goal)].sum()
    sizes = [len(block.constants) for block in blocks]
    mixture, of_splits, of_zero, of_z, _, of_groups = net.graph.tensor(duals).split_with_sizes(sizes)
    hints = torch.empty_like(split)
    hints[~free], hints[free] = of_splits / split[~free].abs(), (of_z / (of_zero + of_z)).nan_to_num()
    return Solution(found.fun > 0, net.graph.tensor(found.x[: net.inputs]), mixture, hints, of_groups)


def _constraints(net: Relaxed, split: Tensor, terms: int) -> list[NeuronForms]:
    """Forms that are at most 0: blanks for the terms, the splits, the triangles' three sides, and the groups' cuts."""

    def without_constants(on_z: Tensor, on_h: Tensor) -> NeuronForms:
        return NeuronForms(split.new_zeros(len(on_z)), on_z, on_h)

    free, blank = split == 0, split.new_zeros(terms, net.size)
    each_free, violations = torch.diag(torch.ones_like(split))[free], torch.diag(-split.sign())[~free]
    upper = net.hi / (net.hi - net.lo)
    return [
        without_constants(blank, blank),
        without_constants(violations, 0 * violations),
        without_constants(0 * each_free, -each_free),  # h ≥ 0
        without_constants(each_free, -each_free),  # h ≥ z
        NeuronForms((net.lo * upper)[free], -upper * each_free, each_free),  # h is under its line
        net.group_cuts or without_constants(blank[:0], blank[:0]),
    ]


def _written_out(net: Relaxed, split: Tensor, goal: Tensor, margins: Tensor, forms: NeuronForms) -> tuple[Array, Array]:
    """The constants of the forms, and their coefficients of the unknowns. The goal's terms fill the first rows."""
    seeds = split.new_zeros(len(forms.constants), len(margins))
    seeds[torch.arange(len(goal)), goal] = 1.0

    def through(layer: Layer, a: Tensor) -> Tensor:
        return (a + forms.on_h[:, layer.place]) * (split[layer.place] > 0) + forms.on_z[:, layer.place]

    constants, pull, weights, _ = net.pull_back(net.target(seeds), through, exact=True)
    lines = forms.on_h > 0  # a neuron's plane takes its line's place. No group has such a neuron
    constants = net.add_cuts(constants + forms.constants - seeds @ margins, pull, -forms.on_h * lines, lines, True)
    rows = torch.cat([pull, (weights + forms.on_h)[:, split == 0]], 1)
    return constants.double().cpu().numpy(), rows.double().cpu().numpy()

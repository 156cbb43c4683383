"""Cuts that relax a group of ReLUs together, each proved as a lemma by a small tree.

Where a bound takes the line above a ReLU, it assumes that the neuron meets that line, as it does only at the ends of
its range. But neurons that read the same inputs in different ways cannot all be at an end at once. So the weighted
sum of their *shortfalls*, line(z) − relu(z), has a positive least value, which the goal's bound gains. The gains of
all the groups add up, while their trees stay apart: one tree for all those neurons would be as large as their product.
"""

from copy import copy

import numpy as np
import torch
from torch import Tensor

from outward.interface.enclosures import Coefficients, Linearisation
from outward.interface.graphs import Array, Node
from outward.interface.proofs import LemmaForms, Space
from outward_trainer.prover.neurons.condensed import Condensed
from outward_trainer.prover.neurons.cuts import CutNetwork
from outward_trainer.prover.neurons.domains import Bounded, DomainBounder, Domains
from outward_trainer.prover.neurons.lemmas import first_elements, state_lemmas
from outward_trainer.prover.neurons.margins import margins
from outward_trainer.prover.neurons.refinement.forest import FOREST_ELEMENTS, Forest
from outward_trainer.prover.neurons.relaxed import Layer, NeuronForms, Target
from outward_trainer.prover.sketch import Sketch

MOST_GROUPS = 128
LEFT_TO_THE_TREE = 16  # the neurons that lose most, which the goal's own tree will split
KEPT_LOSS = 0.95  # of the other neurons, those that lose this much of the whole are put in groups
LEAST_GAIN = 0.05  # of what the root lacks
LEAST_GROUP_GAIN = 0.01  # of the group's loss
SLACK = 2e-4  # of a group's loss: by this much more than its margin, a leaf clears its lemma
FIRST_FORCE = 0.9


def with_groups(
    bounder: DomainBounder, net: Condensed, root: Bounded, model: Linearisation, sketch: Sketch, splits: int
) -> tuple[DomainBounder, Domains] | None:
    """For one open root: the bounder that has its cuts, and the domain below their lemmas. None if they gain little.

    `net` is the bounder's network without any cuts, and `splits` is about how many all the trees may have.
    """
    space, splits = bounder.space, min(splits, FOREST_ELEMENTS // net.size)
    slopes = net.hi / (net.hi - net.lo)
    lifts, weights = -net.lo * slopes, _weights(bounder, root)
    if not root.result.bound.isfinite().all() or not len(members := _groups(net, weights * lifts, splits)):
        return None
    # Each group's shortfalls add up to losses + on_z·z + on_h·h.
    losses, on_z, on_h = (members @ (weights * lifts)).cpu().numpy(), members * weights * slopes, -members * weights
    targets, seeds = _as_targets(net, on_z, on_h), _seeds(space, net, on_z, on_h)
    room = margins(space, net, model, seeds, targets).cpu().numpy() + SLACK * losses
    forest = Forest(space, net, targets, np.ceil(splits * losses / losses.sum()).astype(int))
    forest.grow(0 * losses, np.arange(len(losses)), 0 * losses)
    least = (forest.settle(0 * losses) - room).astype(np.float32)
    kept = np.flatnonzero(least + losses > LEAST_GROUP_GAIN * losses)
    if not (least + losses)[kept].sum() > -LEAST_GAIN * float(root.result.bound[0]):
        return None
    forms = _forms(space, {node: -a[kept] for node, a in seeds.items()}, least[kept])
    variables, roots = np.full((2, len(losses)), -1)
    variables[kept], roots[kept], label = state_lemmas(sketch, root.cells.label.cpu().numpy(), forms)
    forest.write(sketch, roots, net.listed, variables, -np.ones(len(losses)))
    own = copy(bounder)
    own.conflicts = None  # the old ones have no multipliers for these cuts
    own.net, own.lemmas = copy(bounder.net), np.concatenate([bounder.lemmas, variables[kept]])
    own.net.group_cuts = NeuronForms(net.graph.tensor(least[kept]), -on_z[kept], -on_h[kept])
    forces = on_z.new_full((1, len(kept)), FIRST_FORCE)
    return own, root.cells._replace(label=root.cells.label.new_tensor(label), group_forces=forces)


def _weights(bounder: DomainBounder, root: Bounded) -> Tensor:
    """How hard the root's bound pushes each ReLU up against its line. It is 0 for those that have a cut already."""
    weights = (-root.result.weights[0]).clamp(min=0).nan_to_num(0, 0, 0)
    for at, _ in bounder.net.curves:
        weights[at] = 0.0
    if isinstance(bounder.net, CutNetwork):
        weights[bounder.net.neurons] = 0.0
    return weights


def _groups(net: Condensed, losses: Tensor, splits: int) -> Tensor:
    """(groups, neurons): 1 for each member. A group takes in turn the neuron that is most at odds with those it has."""
    losses, order = (part[LEFT_TO_THE_TREE:] for part in losses.sort(descending=True))
    count = int((losses.cumsum(0) < KEPT_LOSS * losses.sum()).sum())
    size = 2  # and then the largest at which the splits allow each group a tree of that depth
    while min(count / (size + 1), MOST_GROUPS) * 2**size <= splits and size < count:
        size += 1
    count = min(count, size * MOST_GROUPS)
    members = losses.new_zeros(count // size, net.size)
    if not len(members):
        return members
    losses, order = losses[:count], order[:count]
    odds = (_odds(net, order) * torch.minimum(losses[:, None], losses)).cpu().numpy()
    free = np.ones(count, bool)
    for group in members:
        scores = np.zeros(count)
        for _ in range(size):
            chosen = np.where(free, scores, -np.inf).argmax()
            group[order[chosen]], free[chosen] = 1.0, False
            scores += odds[chosen]
    return members


def _odds(net: Condensed, neurons: Tensor) -> Tensor:
    """For each pair of neurons, from 0 to 1: how far they read the same inputs, less how far they move alike."""
    slopes = net.hi / (net.hi - net.lo)
    seeds = slopes.new_zeros(len(neurons), net.size).scatter_(1, neurons[:, None], 1.0)

    def through(layer: Layer, a: Tensor) -> Tensor:
        return seeds[:, layer.place] + a * (0.5 if layer.curve else slopes[layer.place])

    directions = torch.nn.functional.normalize(net.pull_back(_nothing(net, len(seeds)), through, exact=False).pull)
    return (directions.abs() @ directions.abs().T - (directions @ directions.T).abs()).nan_to_num()


def _nothing(net: Condensed, rows: int) -> Target:
    return Target(net.b.new_zeros(rows), net.b.new_zeros(rows, net.inputs), net.b.new_zeros(rows, net.size))


def _as_targets(net: Condensed, on_z: Tensor, on_h: Tensor) -> Target:
    """With each z written out in the inputs and the earlier neurons."""
    z = net.pull_back(_nothing(net, len(on_z)), lambda layer, _: on_z[:, layer.place], exact=True)
    return Target(z.constant, z.pull, on_h + z.weights)


def _seeds(space: Space, net: Condensed, on_z: Tensor, on_h: Tensor) -> Coefficients:
    """The coefficients on the graph's own nodes, each (groups, size)."""
    seeds: dict[Node, Array] = {}
    for function in space.activations:
        place = space.places[function.args[0]]
        neurons = np.flatnonzero((place.start <= net.variables) & (net.variables < place.stop))
        for node, coefficients in ((function.args[0], on_z), (function, on_h)):
            if (own := coefficients.cpu().numpy()[:, neurons]).any():
                a = seeds.setdefault(node, np.zeros((len(own), node.size)))
                a[:, net.variables[neurons] - place.start] += own
    return seeds


def _forms(space: Space, seeds: Coefficients, constants: Array) -> LemmaForms:
    firsts = first_elements(space)
    elements = np.concatenate([firsts[node] + np.arange(node.size) for node in seeds])
    rows, columns = (coefficients := np.hstack(list(seeds.values()))).nonzero()
    starts = rows.searchsorted(np.arange(len(constants) + 1)).astype(np.int32)
    return LemmaForms(
        starts, elements[columns].astype(np.int32), coefficients[rows, columns].astype(np.float32), constants
    )

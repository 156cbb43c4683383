"""Raises lower bounds on many linear forms at once, each by a small tree of splits, worst leaf first."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from outward.interface.graphs import Array
from outward.interface.proofs import LinearRule, Space
from outward_trainer.prover.neurons.brancher import NeuronBrancher, force_units, losses
from outward_trainer.prover.neurons.condensed import Condensed
from outward_trainer.prover.neurons.domains import DomainBounder, Domains, holding
from outward_trainer.prover.neurons.dual import Ascent, Pass, backward, default_rows, forward
from outward_trainer.prover.neurons.relaxed import Target
from outward_trainer.prover.sketch import Sketch, with_rows

ROOT_STEPS, STEPS, RATE = 12, 5, 0.4
ROUNDS = 24  # a tree with more splits than this takes several of its worst leaves at a time
WIDEST_WEIGHT = 0.05  # in a neuron's score, of its loss at its widest, beside its loss at the minimum
FOREST_ELEMENTS = 2**24  # the splits of one forest, times the neurons that they may choose from
NO_CHILD = 0  # which is a root's number


class FormBounder(DomainBounder):
    """A domain's `goal` is the row of `targets` that it bounds."""

    def __init__(self, space: Space, net: Condensed, targets: Target) -> None:
        super().__init__(space, net, net.lo[:0], lambda _: np.zeros(0))
        self.targets = targets

    def target(self, domains: Domains) -> Target:
        return self.targets.take(domains.goal)

    def ascend(self, domains: Domains, steps: int) -> tuple[Pass, Tensor]:
        """Improves the domains' hints in place. Returns a rough last pass, and z near the relaxation's minimum."""
        target, ascent = self.target(domains), Ascent(self.net, domains.rows(), RATE)
        mean_z = torch.zeros_like(domains.hints)
        for step in range(steps):
            result = backward(self.net, target, ascent.rows, exact=False)
            z = forward(self.net, result)[1]
            mean_z.lerp_(z, 2 / (step + 2))
            ascent.step(result, z)
        return backward(self.net, target, ascent.rows, exact=False), mean_z


class Forest:
    """A tree for each target. Domains are numbered as they are made, so the roots come first.

    Call `grow`, then `settle` for the bounds, and then `write` for their proofs.
    """

    def __init__(self, space: Space, net: Condensed, targets: Target, splits: Array) -> None:
        """`splits` is the most that each tree may have."""
        self.net, self.splits, self.trees = net, splits, len(splits)
        self.bounder = FormBounder(space, net, targets)
        self.brancher = NeuronBrancher(self.bounder)
        room, numbers = self.trees + 2 * int(splits.sum()), torch.arange(self.trees, device=net.lo.device)
        no_terms = net.lo.new_zeros(self.trees, 0)
        roots = Domains(numbers, numbers, 0 * numbers, no_terms, *default_rows(net, self.trees, splits=True))
        self.domains = Domains(*(part.new_empty(room, *part.shape[1:]) for part in roots))
        self.size = 0
        # For each domain: its tree, its rough bound, and its first child, which the other follows.
        self.tree, self.bound, self.child = np.zeros(room, int), np.zeros(room), np.full(room, NO_CHILD)
        # The neuron that it would split, the unit of that split's multiplier, and about what the split may gain.
        self.neuron, self.unit, self.gain = numbers.new_zeros(room), net.lo.new_zeros(room), np.zeros(room)
        self._generations: list[Array] = []  # the domains that each round split
        self._rules: list[tuple[Array, LinearRule]] = []  # with the leaves that each closes
        for batch in self._batches(np.arange(self.trees), self.bounder.batch):
            self._add(roots.take(batch), ROOT_STEPS)

    def grow(self, enough: Array, opposite: Array, least_gain: Array) -> None:
        """A tree stops early once it or its `opposite` has a bound that is `enough`, or once a split gains little."""
        left, quota = self.splits.copy(), -(-self.splits // ROUNDS)
        while True:
            leaves = np.flatnonzero(self.child[: self.size] == NO_CHILD)
            leaves = leaves[np.lexsort((self.bound[leaves], self.tree[leaves]))]
            tree = self.tree[leaves]
            firsts = tree.searchsorted(np.arange(self.trees))
            reached = self.bound[leaves[firsts]] >= enough
            left[reached | reached[opposite] | ~(self.gain[leaves[firsts]] > least_gain)] = 0
            among_worst = np.arange(len(leaves)) - firsts[tree] < np.minimum(quota, left)[tree]
            parents = leaves[among_worst & (self.bound[leaves] < enough[tree]) & (self.gain[leaves] > 0)]
            if not len(parents):
                return
            left -= np.bincount(self.tree[parents], minlength=self.trees)
            self._generations.append(parents)
            for batch in self._batches(parents, self.bounder.batch // 2):
                self._split(batch)

    def settle(self, enough: Array) -> Array:
        """Cuts each tree back to the domains that its bound needs, and returns those bounds, by exact passes."""
        best = self.bound[: self.size].copy()  # with the help of the domains below
        for parents in reversed(self._generations):
            below = np.minimum(best[self.child[parents]], best[self.child[parents] + 1])
            best[parents] = np.maximum(best[parents], below)
        needed, aim = np.arange(self.size) < self.trees, np.minimum(best[: self.trees], enough)
        for number, parents in enumerate(self._generations):
            kept = needed[parents] & (self.bound[parents] < aim[self.tree[parents]])
            self.child[parents[~kept]] = NO_CHILD
            self._generations[number] = parents = parents[kept]
            needed[self.child[parents]] = needed[self.child[parents] + 1] = True
        bounds = np.full(self.trees, np.inf)
        for leaves in self._batches(np.flatnonzero(needed & (self.child[: self.size] == NO_CHILD)), self.bounder.batch):
            domains = self.domains.take(leaves)
            result = backward(self.net, self.bounder.target(domains), domains.rows())
            np.minimum.at(bounds, self.tree[leaves], result.bound.cpu().numpy())
            self._rules.append((leaves, self.bounder.rule(domains, result)))
        return bounds

    def write(self, sketch: Sketch, roots: Array, listed: Array, variables: Array, signs: Array) -> None:
        """Shows that some cells are empty. Tree i bounds signs[i]·variables[i], which lies below that bound in the
        cell whose label is roots[i]. A tree with the label −1 is left out. `listed` are the leaves' `neurons`.
        """
        labels = np.concatenate([roots, np.full(self.size - self.trees, -1)])
        for generation in self._generations:
            if len(parents := generation[labels[generation] >= 0]):
                neurons, pieces = self.neuron[parents], self.domains.pieces[parents]
                split, values = self.net.variables[neurons.cpu().numpy()], self.brancher.places(pieces, neurons)
                labels[self.child[parents, None] + [0, 1]] = sketch.split_labels(labels[parents], split, values)
        columns = listed.searchsorted(self.net.listed)
        for leaves, rule in self._rules:
            slopes, trees = np.zeros((len(leaves), 1, len(listed)), np.uint8), self.tree[leaves, None]
            assert rule.slopes is not None
            slopes[..., columns] = rule.slopes
            rule = replace(rule, multipliers=None, neurons=listed, slopes=slopes, empty=True)
            if (used := labels[leaves] >= 0).any():
                sketch.close_labels(
                    labels[leaves[used]], with_rows(holding(rule, variables[trees], signs[trees]), used)
                )

    def _split(self, parents: Array) -> None:
        domains, neurons, units = self.domains.take(parents), self.neuron[parents], self.unit[parents, None]
        self.child[parents] = self.size + 2 * np.arange(len(parents))
        self._add(self.brancher.children(domains, neurons, units), STEPS)

    def _add(self, domains: Domains, steps: int) -> None:
        """Bounds new domains, and chooses the neuron that each would split: the one that costs most at its minimum."""
        result, z = self.bounder.ascend(domains, steps)
        widest, at_minimum = losses(self.net, domains.pieces, result, z)
        scores = at_minimum.add_(widest, alpha=WIDEST_WEIGHT).masked_fill_(~self.bounder.splittable(domains), 0)
        gains, neurons = scores.nan_to_num_().max(1)
        new = slice(self.size, self.size + len(z))
        for stored, part in zip(self.domains, domains, strict=True):
            stored[new] = part
        self.tree[new], self.bound[new] = domains.goal.cpu().numpy(), result.bound.nan_to_num(-np.inf).cpu().numpy()
        self.neuron[new], self.gain[new] = neurons, gains.cpu().numpy()
        self.unit[new] = force_units(result).gather(1, neurons[:, None])[:, 0]
        self.size = new.stop

    @staticmethod
    def _batches(numbers: Array, most: int) -> list[Array]:
        return np.array_split(numbers, -(-len(numbers) // most))

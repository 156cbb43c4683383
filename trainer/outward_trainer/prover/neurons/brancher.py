"""Splits a neuron: a ReLU at zero, and any other function at the place that its table gives."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from outward_trainer.prover.branchers import Children
from outward_trainer.prover.neurons.domains import Bounded, DomainBounder, Domains, joined
from outward_trainer.prover.neurons.dual import Pass, backward
from outward_trainer.prover.neurons.relaxed import Relaxed
from outward_trainer.prover.sketch import Sketch

CANDIDATES = 2  # from each of two scores


def losses(net: Relaxed, pieces: Tensor, result: Pass, z: Tensor) -> tuple[Tensor, Tensor]:
    """Two estimates of what each neuron's relaxation costs each bound: at its widest, and at the minimum `z`."""
    upper, pushing = net.hi / (net.hi - net.lo), (-result.weights).clamp(min=0)
    tie_break = 1e-6 * result.weights.abs() * (-net.lo * upper)
    gaps = -net.lo * upper, (upper * (z - net.lo) - z.relu()).clamp(min=0)
    widest, at_minimum = (pushing * gap + tie_break for gap in gaps)
    for at, curve in net.curves:
        if curve.function:
            lo, hi = curve.range_of(pieces[:, at])
            points = torch.stack([torch.lerp(lo, hi, 0.25), torch.lerp(lo, hi, 0.75), z[:, at].clamp(lo, hi)])
            lost = curve.function.value(torch, points) - (result.slopes[:, at] * points + result.offsets[:, at])
            lost = (lost * result.weights[:, at]).nan_to_num().clamp(min=0)
            widest[:, at], at_minimum[:, at] = lost[:2].mean(0), lost[2]
    for at, effect in net.factor_effects(result.others, z):  # a split takes away half of it
        widest[:, at], at_minimum[:, at] = (net.graph.tensor(loss[0] / 2) for loss in effect[1:])
    return widest, at_minimum


def force_units(result: Pass) -> Tensor:
    """A split's multiplier is measured in units of about its neuron's coefficient."""
    sizes = result.weights.abs()
    return sizes + 0.1 * sizes.mean(1, keepdim=True) + 1e-12


class NeuronBrancher:
    """The deepest domains go first, so that few of them wait."""

    deepest_first, unit = True, "domains"

    def __init__(self, bounder: DomainBounder) -> None:
        self.bounder, self.net = bounder, bounder.net
        self.is_relu = torch.ones_like(self.net.lo, dtype=torch.bool)
        for at, _ in self.net.curves:
            self.is_relu[at] = False

    def batches(self, parts: Sequence[Domains]) -> list[Domains]:
        return [joined(parts)]

    def weight(self, cells: Domains) -> float:
        return float((0.5 ** cells.depth.double()).sum())

    def split(self, unresolved: Bounded, sketch: Sketch) -> Children[Domains]:
        domains, result, z = unresolved.cells, unresolved.result, unresolved.z
        free = self.bounder.splittable(domains)
        usable = free.any(1) & result.bound.isfinite()
        if stuck := int((~usable).sum()):
            domains, result, z, free = domains.take(usable), result.take(usable), z[usable], free[usable]
        if not len(z):
            return Children(domains, np.zeros(0), stuck)
        if cuts := self.net.group_cuts:  # a cut hides its neurons' coefficients, but a split of one still gains
            result = result._replace(weights=result.weights - domains.group_forces @ cuts.on_h)
        units = force_units(result)
        neuron = self._best_candidate(unresolved._replace(cells=domains, result=result, z=z), free, units)
        variables = self.net.variables[neuron.cpu().numpy()]
        labels = sketch.split_labels(domains.label.cpu().numpy(), variables, self.places(domains.pieces, neuron))
        children = self.children(domains, neuron, units.gather(1, neuron[:, None]))
        children = children._replace(label=torch.tensor(labels.ravel(), device=z.device))
        return Children(children, -children.depth.double().cpu().numpy(), stuck)

    def children(self, domains: Domains, neuron: Tensor, unit: Tensor) -> Domains:
        """The two halves of each domain in turn. They keep their parent's label."""
        halves = [self._child(domains, neuron, unit, side) for side in (0, 1)]
        return Domains(*(torch.stack(pair, 1).flatten(0, 1) for pair in zip(*halves, strict=True)))

    def _best_candidate(self, bounded: Bounded, free: Tensor, units: Tensor) -> Tensor:
        """The best of a few neurons, judged by one pass for each of their children."""
        estimates = losses(self.net, bounded.cells.pieces, bounded.result, bounded.z)
        scores = [loss.masked_fill_(~free, -1) for loss in estimates]
        count = min(CANDIDATES, self.net.size)
        first = scores[0].topk(count, 1).indices
        candidates = torch.cat([first, scores[1].scatter_(1, first, -0.5).topk(count, 1).indices], 1)
        allowed = free.gather(1, candidates)
        candidates = torch.where(allowed, candidates, first[:, :1])
        target, gains = self.bounder.target(bounded.cells), []
        for neuron in candidates.T:
            children = (self._child(bounded.cells, neuron, units.gather(1, neuron[:, None]), side) for side in (0, 1))
            below, above = (backward(self.net, target, child.rows(), exact=False).bound for child in children)
            gains.append(torch.maximum(below, above))  # measured to give smaller trees than the minimum or the sum
        best = torch.stack(gains, 1).nan_to_num(-1e30).argmax(1, keepdim=True)
        return candidates.gather(1, best)[:, 0]

    def places(self, pieces: Tensor, neuron: Tensor) -> np.ndarray:
        """The value at which each domain's neuron is split."""
        values, chosen = np.zeros(len(neuron)), neuron.cpu().numpy()
        for at, curve in self.net.curves:
            rows = np.flatnonzero((at.start <= chosen) & (chosen < at.stop))
            piece = pieces.cpu().numpy()[rows, chosen[rows]]
            values[rows] = curve.ends[2 * piece, chosen[rows] - at.start, 1]
        return values

    def _child(self, domains: Domains, neuron: Tensor, unit: Tensor, side: int) -> Domains:
        """Side 0 lies below the split, and side 1 above."""
        place = neuron[:, None]
        relu = self.is_relu[place]
        child = domains._replace(
            depth=domains.depth + 1,
            hints=domains.hints.scatter(1, place, domains.hints.gather(1, place) * ~relu),
            split=domains.split.scatter(1, place, unit if side else torch.where(relu, -unit, unit)),
        )
        if not self.net.curves:
            return child
        pieces = domains.pieces.scatter(1, place, 2 * domains.pieces.gather(1, place) + side)
        for at, curve in self.net.curves:
            curve.fill(pieces[:, at])
        return child._replace(pieces=pieces, forces=domains.forces.scatter(1, place, 0.0))

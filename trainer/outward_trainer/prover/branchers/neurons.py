"""Branch and bound on the signs of ReLUs, over one box whose neuron bounds are fixed."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from outward.kernel.proof.rules import LinearRule
from outward_trainer.prover.bounders.condensed import Condensed, Forms
from outward_trainer.prover.bounders.dual import (
    Adam,
    Ascent,
    Pass,
    Rows,
    Target,
    backward,
    default_rows,
    forward,
    slope_bytes,
)
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.sketch import Sketch

BATCH = 256
STEPS = 6
RATE = 0.4
ROOT_STEPS = 60
CANDIDATES = 2  # from each of two scores


class Domains(NamedTuple):
    labels: Tensor
    goals: Tensor
    mixture: Tensor  # λ
    hints: Tensor
    upper_hints: Tensor
    split: Tensor
    share: Tensor  # of the tree

    def take(self, rows: Tensor | slice) -> "Domains":
        return Domains(*(part[rows] for part in self))

    def rows(self) -> Rows:
        return Rows(self.hints, self.upper_hints if self.upper_hints.shape[1] else None, self.split)


class Bounded(NamedTuple):
    domains: Domains
    result: Pass
    corner: Tensor  # ε and z averaged over the ascent, which is near the relaxation's own minimum
    z: Tensor


class Splitter:
    def __init__(self, net: Condensed, terms: Forms, sketch: Sketch, margins: Tensor) -> None:
        """`margins` is what each term's bound must clear, for the checker to agree."""
        self.net, self.sketch = net, sketch
        self.terms = Forms(terms.centre - margins, terms.slopes)
        self.alternatives = torch.from_numpy(sketch.space.obligation.alternatives).to(net.b.device)
        self.relus = torch.zeros_like(net.b, dtype=torch.bool)
        for layer in net.layers:
            self.relus[layer.place] = layer.function.name == "relu"
        self.examined = self.stuck = 0
        self.roughness = 0.0  # how far above zero a rough bound has been seen to be wrong
        self.stack: list[Domains] = []

    @property
    def proved(self) -> bool:
        return not self.stack and not self.stuck

    def roots(self, labels: np.ndarray, goals: np.ndarray) -> Domains:
        rows, device = default_rows(self.net, len(goals)), self.net.b.device
        upper = rows.hints[:, :0] if rows.upper_hints is None else rows.upper_hints
        mixture = rows.hints.new_full((len(goals), self.alternatives.shape[1]), 1 / self.alternatives.shape[1])
        share = torch.full((len(goals),), 1 / len(goals), dtype=torch.float64)
        parts = (torch.tensor(labels), torch.tensor(goals), mixture, rows.hints, upper, 0 * rows.hints, share)
        return Domains(*(part.to(device) for part in parts))

    def _target(self, domains: Domains) -> Target:
        weights = domains.mixture.new_zeros(len(domains.goals), self.terms.centre.shape[1])
        return Target.of(
            self.net, self.terms, weights.scatter_add_(1, self.alternatives[domains.goals], domains.mixture)
        )

    def bound(self, domains: Domains, steps: int, rate: float = RATE, exact: bool = False) -> Bounded | None:
        """Close the domains that ascent can, and return the others.

        A rough pass only nominates a domain. One that the exact pass then refuses goes back on the stack.
        """
        net, target = self.net, self._target(domains)
        self.examined += len(domains.labels)
        ascent, mixer, nominees = Ascent(net, domains.rows(), rate), Adam(domains.mixture), []
        done = torch.zeros_like(domains.goals, dtype=torch.bool)
        mean_corner, mean_z = torch.zeros_like(target.x), torch.zeros_like(target.h)
        for step in range(steps + 1):
            result = backward(net, target, ascent.rows, exact)
            if (closing := (result.bound > (0 if exact else self.roughness)) & ~done).any():
                nominees.append((domains.take(closing), result.bound[closing]))
                done |= closing
            if done.all():
                break
            if done.any() and (step == steps or done.float().mean() > 0.2):
                rest = (~done).nonzero()[:, 0]
                domains, target, result = domains.take(rest), target.take(rest), result.take(rest)
                done, mean_corner, mean_z = done[rest], mean_corner[rest], mean_z[rest]
                ascent.keep(rest, domains.rows())
                mixer.keep(rest)
            if step < steps:
                corner, z, h = forward(net, result)
                mean_corner.lerp_(corner, 2 / (step + 2))
                mean_z.lerp_(z, 2 / (step + 2))
                if self.alternatives.shape[1] > 1:
                    target = self._remix(domains, mixer, torch.cat([corner, h], 1), ascent.rate / 2)
                ascent.step(result, z)
        if nominees:
            self._confirm(_joined([each for each, _ in nominees]), torch.cat([bounds for _, bounds in nominees]))
        return None if done.all() else Bounded(domains, result, mean_corner, mean_z)

    def _remix(self, domains: Domains, mixer: Adam, point: Tensor, rate: float) -> Target:
        values = (self.terms.centre + point @ self.terms.slopes).gather(1, self.alternatives[domains.goals])
        mixer.step(domains.mixture, values - (values * domains.mixture).sum(1, keepdim=True), rate)
        domains.mixture.clamp_(min=1e-9).div_(domains.mixture.sum(1, keepdim=True))
        return self._target(domains)

    def _confirm(self, domains: Domains, rough: Tensor) -> None:
        result = backward(self.net, self._target(domains), domains.rows())
        closed = result.bound > 0
        if closed.any():
            self._close(domains.take(closed), result.weights[closed])
        if not closed.all():
            self.roughness = max(self.roughness, 1.1 * float(rough[~closed].max()))
            self.stack.append(domains.take(~closed))

    def _close(self, domains: Domains, weights: Tensor) -> None:
        mixture = domains.mixture[:, None].cpu().numpy() if self.alternatives.shape[1] > 1 else None
        slopes = slope_bytes(self.net, domains.rows(), weights)[:, None]
        held = forces = None
        pulls = -domains.hints * domains.split
        if count := int((pulls != 0).sum(1).max()):
            top = pulls.abs().topk(min(-(-count // 16) * 16, self.net.size), 1).indices
            forces = pulls.gather(1, top)[:, None].cpu().numpy()
            held = self.net.variables[top.cpu().numpy()] * (forces[:, 0] != 0)
        rule = LinearRule(mixture, self.net.listed, slopes, held, forces, reuse=True)
        self.sketch.close_labels(domains.labels.cpu().numpy(), rule)

    def branch(self, bounded: Bounded) -> Domains:
        """Split each domain on the best of a few candidates, judged by one pass for each of their children."""
        net, (domains, result, _, z) = self.net, bounded
        free = self.relus & (domains.split == 0)
        if not (splittable := free.any(1)).all():
            self.stuck += int((~splittable).sum())
            domains, z, free = domains.take(splittable), z[splittable], free[splittable]
            result = result.take(splittable)
        if not len(z):
            return domains
        upper, pushing = net.hi / (net.hi - net.lo), (-result.weights).clamp(min=0)
        gap = (upper * (z - net.lo) - z.relu()).clamp(min=0)
        tie_break = 1e-6 * result.weights.abs() * (-net.lo * upper)
        scores = [(pushing * s + tie_break).masked_fill_(~free, -1) for s in (-net.lo * upper, gap)]
        count = min(CANDIDATES, net.size)
        first = scores[0].topk(count, 1).indices
        candidates = torch.cat([first, scores[1].scatter_(1, first, -0.5).topk(count, 1).indices], 1)
        units = result.weights.abs() + 0.1 * result.weights.abs().mean(1, keepdim=True) + 1e-12
        target, gains = self._target(domains), []
        for neuron in candidates.T:
            below, above = (
                backward(net, target, _child(domains, neuron, sign * units).rows(), False).bound for sign in (-1, 1)
            )
            gains.append(torch.maximum(below, above))  # measured to give smaller trees than the minimum or the sum
        best = (
            torch.stack(gains, 1)
            .nan_to_num(-1e30)
            .masked_fill_(~free.gather(1, candidates), -torch.inf)
            .argmax(1, keepdim=True)
        )
        neuron = candidates.gather(1, best)[:, 0]
        variables = net.variables[neuron.cpu().numpy()]
        labels = torch.from_numpy(
            self.sketch.split_labels(domains.labels.cpu().numpy(), variables, np.zeros(len(variables)))
        )
        halves = [
            _child(domains, neuron, sign * units)._replace(labels=label.to(z.device), share=domains.share / 2)
            for sign, label in zip((-1, 1), labels.T, strict=True)
        ]
        return Domains(*(torch.stack(pair, 1).flatten(0, 1) for pair in zip(*halves, strict=True)))

    def run(self, start: Bounded | None, budget: Budget, judge: Callable[[Tensor], Any]) -> Any:
        """Depth first, so that few domains wait. Returns a counterexample if `judge` finds one among the minima."""
        stack = self.stack
        stack += [self.branch(start)] if start else []
        with budget.bar(self.sketch.space.obligation.name) as bar:
            while stack and budget.left() and self.examined < budget.cells and not self.stuck:
                if self.sketch.is_full():
                    break
                bounded = self.bound(_pop(stack), STEPS)
                if bounded and not (self.relus & (bounded.domains.split == 0)).any(1).all():
                    bounded = self.bound(bounded.domains, 10 * ROOT_STEPS, 1.0, exact=True)  # nothing is left to split
                if bounded:
                    if evidence := judge(bounded.corner[bounded.result.bound.argsort()[:4]]):
                        return evidence
                    stack.append(self.branch(bounded))
                if bar is not None:
                    bar.set_postfix_str(f"{self.examined:,} domains", refresh=False)
                    bar.update(max(1 - sum(float(d.share.sum()) for d in stack) - bar.n, 0))
        return None


def _child(domains: Domains, neuron: Tensor, units: Tensor) -> Domains:
    place = neuron[:, None]
    return domains._replace(
        hints=domains.hints.scatter(1, place, 0.0), split=domains.split.scatter(1, place, units.gather(1, place))
    )


def _pop(stack: list[Domains]) -> Domains:
    taken, count = [], BATCH
    while stack and count:
        top = stack.pop()
        if len(top.labels) > count:
            stack.append(top.take(slice(-count)))
            top = top.take(slice(-count, None))
        taken.append(top)
        count -= len(top.labels)
    return _joined(taken[::-1])


def _joined(batches: list[Domains]) -> Domains:
    return Domains(*(torch.cat(parts) for parts in zip(*batches, strict=True)))

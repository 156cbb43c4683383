"""Bounds domains, which are the parts of one box that splits of neurons leave, by ascent on a relaxed network."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from outward.interface.graphs import Array
from outward.interface.proofs import LinearRule, Space
from outward_trainer.prover.bounders import linear_program
from outward_trainer.prover.bounders.dual import (
    Adam,
    Ascent,
    Pass,
    Rows,
    backward,
    default_rows,
    forward,
    slope_bytes,
    split_multipliers,
)
from outward_trainer.prover.bounders.relaxed import Relaxed, Target
from outward_trainer.prover.sketch import Sketch

BATCH = 256
BATCH_ELEMENTS = 2**22
STEPS, RATE = 6, 0.4
ROOT_STEPS, ROOT_RATE = 60, 0.3
LAST_STEPS, LAST_RATE = 600, 1.0  # for a domain with nothing left to split


class Domains(NamedTuple):
    label: Tensor
    goal: Tensor
    depth: Tensor
    mixture: Tensor  # λ
    hints: Tensor  # this and the rest are its `Rows`
    split: Tensor
    upper_hints: Tensor
    pieces: Tensor
    forces: Tensor
    group_forces: Tensor

    def take(self, rows: Any) -> "Domains":
        rows = torch.from_numpy(rows) if isinstance(rows, np.ndarray) else rows
        return Domains(*(part[rows] for part in self))

    def rows(self) -> Rows:
        return Rows(*self[4:])

    def __reduce__(self) -> tuple:
        """As arrays, since torch would send each tensor to a worker through a file of its own."""
        return _from_arrays, tuple(part.cpu().numpy() for part in self)


def _from_arrays(*parts: Array) -> Domains:
    return Domains(*map(torch.tensor, parts))


def joined(batches: Sequence[Domains]) -> Domains:
    return Domains(*(torch.cat(parts) for parts in zip(*batches, strict=True)))


class Bounded(NamedTuple):
    """The domains that an ascent left open."""

    cells: Domains
    result: Pass
    corner: Tensor  # ε and z averaged over the ascent, which is near the relaxation's own minimum
    z: Tensor
    suspects: Array

    def only(self, row: int) -> "Bounded":
        rows = self.cells.label.new_tensor([row])
        return Bounded(self.cells.take(rows), self.result.take(rows), self.corner[rows], self.z[rows], self.suspects)


class DomainBounder:
    def __init__(
        self, space: Space, net: Relaxed, margins: Tensor, suspects: Callable[[Tensor], Array], steps: int = ROOT_STEPS
    ) -> None:
        """`margins` is what each term's bound must clear, for the checker to agree.

        `suspects` turns corners into inputs that are worth judging, and `steps` is for a root.
        """
        self.space, self.net, self.margins, self.suspects, self.root_steps = space, net, margins, suspects, steps
        self.alternatives = torch.from_numpy(space.obligation.alternatives).to(net.lo.device)
        self.batch = int(np.clip(BATCH_ELEMENTS // (net.row_elements + 1), 4, BATCH))
        self.portable = net.lo.device.type == "cpu"  # a GPU is this process's own
        self.lemmas = np.zeros(0, np.int32)  # the variables of the lemmas that state the network's cuts
        self.roughness = 0.0  # how far above zero a rough bound has been seen to be wrong

    def roots(self, labels: Array, goals: Array) -> Domains:
        rows, width = default_rows(self.net, len(goals), splits=True), self.alternatives.shape[1]
        label, goal = (torch.tensor(part, device=self.net.lo.device) for part in (labels, goals))
        return Domains(label, goal, torch.zeros_like(goal), rows.hints.new_full((len(goals), width), 1 / width), *rows)

    def target(self, domains: Domains) -> Target:
        weights = domains.mixture.new_zeros(len(domains.goal), len(self.margins))
        weights.scatter_add_(1, self.alternatives[domains.goal], domains.mixture)
        target = self.net.target(weights)
        return target._replace(centre=target.centre - weights @ self.margins)

    def splittable(self, domains: Domains) -> Tensor:
        free = domains.split == 0
        for at, curve in self.net.curves:
            free[:, at] = 2 * domains.pieces[:, at] < len(curve.ends)
        return free

    def examine(self, cells: Domains, sketch: Sketch) -> Bounded:
        for at, curve in self.net.curves:
            curve.fill(cells.pieces[:, at])
        steps, rate = (STEPS, RATE) if cells.depth.all() else (self.root_steps, ROOT_RATE)
        bounded = self._raised(cells, sketch, steps, rate)
        if len(last := (~self.splittable(bounded.cells).any(1)).nonzero()[:, 0]):
            if linear_program.is_small(self.net):
                return self._by_linear_programs(bounded, last, sketch)
            bounded = self._raised(bounded.cells, sketch, LAST_STEPS if self.net.size else steps, LAST_RATE, exact=True)
        if len(bounded.z):
            bounded = bounded._replace(suspects=self.suspects(bounded.corner[bounded.result.bound.argsort()[:4]]))
        return bounded

    def _by_linear_programs(self, bounded: Bounded, rows: Tensor, sketch: Sketch) -> Bounded:
        """Gives the rows that have nothing left to split their best multipliers. Their optima are the suspects."""
        domains, corners = bounded.cells, bounded.corner[rows]
        for number, row in enumerate(rows):
            split, goal = domains.split[row], self.alternatives[domains.goal[row]]
            if found := linear_program.solve(self.net, split, goal, self.margins):
                corners[number], domains.mixture[row], multipliers = map(self.net.graph.tensor, found)
                domains.hints[row], domains.group_forces[row] = multipliers / split.abs(), 0.0
        result = backward(self.net, self.target(domains), domains.rows())
        if (closed := result.bound > 0).any():
            self._close(domains.take(closed), result.take(closed), sketch)
        rest = ~closed
        return Bounded(
            domains.take(rest), result.take(rest), bounded.corner[rest], bounded.z[rest], self.suspects(corners)
        )

    def _raised(self, domains: Domains, sketch: Sketch, steps: int, rate: float, exact: bool = False) -> Bounded:
        """Close the domains that ascent can. A rough pass only nominates one, and an exact pass then decides."""
        net, target = self.net, self.target(domains)
        ascent, mixer, nominees = Ascent(net, domains.rows(), rate), Adam(domains.mixture), []
        done = torch.zeros_like(domains.goal, dtype=torch.bool)
        mean_corner, mean_z = domains.hints.new_zeros(len(done), net.inputs), torch.zeros_like(domains.hints)
        for step in range(steps + 1):
            result = backward(net, target, ascent.rows, exact)
            if (closing := (result.bound > (0 if exact else self.roughness)) & ~done).any():
                nominees.append((domains.take(closing), result.bound[closing]))
                done |= closing
            if done.any() and (step == steps or done.float().mean() > 0.2):
                rest = (~done).nonzero()[:, 0]
                domains, target, result = domains.take(rest), target.take(rest), result.take(rest)
                done, mean_corner, mean_z = done[rest], mean_corner[rest], mean_z[rest]
                ascent.keep(rest, domains.rows())
                mixer.keep(rest)
            if step == steps or not len(done):
                break
            corner, z, terms = forward(net, result)
            mean_corner.lerp_(corner, 2 / (step + 2))
            mean_z.lerp_(z, 2 / (step + 2))
            if self.alternatives.shape[1] > 1:
                target = self._remix(domains, mixer, terms(), ascent.rate / 2)
            ascent.step(result, z)
        if nominees:
            rough = torch.cat([bounds for _, bounds in nominees])
            refused = self._confirm(joined([each for each, _ in nominees]), rough, sketch)
            if len(refused.label) and not exact:
                again = self._raised(refused, sketch, steps, rate, exact=True)
                mean_corner, mean_z = torch.cat([mean_corner, again.corner]), torch.cat([mean_z, again.z])
                refused = again.cells
            elif len(refused.label):  # the same pass in another batch rounded otherwise
                mean_corner, mean_z = (
                    torch.cat([x, x.new_zeros(len(refused.label), x.shape[1])]) for x in (mean_corner, mean_z)
                )
            if len(refused.label):
                domains = joined([domains, refused])
                result = backward(net, self.target(domains), domains.rows(), exact)
        return Bounded(domains, result, mean_corner, mean_z, np.zeros((0, self.space.inputs)))

    def _remix(self, domains: Domains, mixer: Adam, terms: Tensor, rate: float) -> Target:
        values = (terms - self.margins).gather(1, self.alternatives[domains.goal])
        mixer.step(domains.mixture, values - (values * domains.mixture).sum(1, keepdim=True), rate)
        domains.mixture.clamp_(min=1e-9).div_(domains.mixture.sum(1, keepdim=True))
        return self.target(domains)

    def _confirm(self, domains: Domains, rough: Tensor, sketch: Sketch) -> Domains:
        """Close the nominees that an exact pass accepts, and return the others."""
        result = backward(self.net, self.target(domains), domains.rows())
        closed = result.bound > 0
        if closed.all():
            self._close(domains, result, sketch)
        else:
            self.roughness = max(self.roughness, 1.1 * float(rough[~closed].max()))
            if closed.any():
                self._close(domains.take(closed), result.take(closed), sketch)
        return domains.take(~closed)

    def _close(self, domains: Domains, result: Pass, sketch: Sketch) -> None:
        sketch.close_labels(domains.label.cpu().numpy(), self.rule(domains, result))

    def rule(self, domains: Domains, result: Pass) -> LinearRule:
        mixture = domains.mixture[:, None].cpu().numpy() if self.alternatives.shape[1] > 1 else None
        slopes = slope_bytes(self.net, domains.rows(), result)[:, None]
        held = forces = None
        if domains.rows().splits and (pulls := -split_multipliers(self.net, domains.rows())).any():
            count = int((pulls != 0).sum(1).max())
            top = pulls.abs().topk(min(-(-count // 16) * 16, self.net.size), 1).indices  # few widths, so few tables
            forces = pulls.gather(1, top)[:, None].cpu().numpy()
            held = self.net.variables[top.cpu().numpy()] * (forces[:, 0] != 0)
        rule = LinearRule(mixture, self.net.listed, slopes, held, forces, reuse=True)
        return (
            holding(rule, self.lemmas, self.lemma_forces(domains, result).cpu().numpy()) if len(self.lemmas) else rule
        )

    def lemma_forces(self, domains: Domains, result: Pass) -> Tensor:
        return domains.group_forces


def holding(rule: LinearRule, variables: Array, forces: Array) -> LinearRule:
    """The rule with more multipliers, (rows, count), for variables that broadcast to that shape."""
    held, forces = np.broadcast_to(variables, forces.shape).astype(np.int32), forces.astype(np.float32)[:, None]
    if rule.held is not None and rule.forces is not None:
        held, forces = np.hstack([rule.held, held]), np.concatenate([rule.forces, forces], -1)
    return replace(rule, held=held, forces=forces)

"""Bounds domains, which are the parts of one box that splits of neurons leave, by ascent on a relaxed network."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from outward.interface.graphs import Array
from outward.interface.proofs import LinearRule, Space
from outward_trainer.prover.neurons import linear_program
from outward_trainer.prover.neurons.conflicts import Conflicts
from outward_trainer.prover.neurons.dual import (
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
from outward_trainer.prover.neurons.relaxed import Relaxed, Target
from outward_trainer.prover.sketch import Sketch

BATCH = 256
BATCH_ELEMENTS = 2**22
STEPS, RATE = 6, 0.4
ROOT_STEPS, ROOT_RATE = 60, 0.3
LAST_STEPS, LAST_RATE = 600, 1.0  # for a domain with nothing left to split
DEEP, DEEP_STEPS = 0.5, 20  # with this fraction of its ReLUs split, a domain has many multipliers to raise
FEW_FREE = 1 / 8  # with only this fraction of them free, a domain that ascent leaves open may get a linear program
STALLED_PROGRAMS = 4  # the most of those in one batch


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
        return self.take(self.cells.label.new_tensor([row]))

    def take(self, rows: Tensor) -> "Bounded":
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
        self.conflicts: Conflicts | None = None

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
        """Ascent first. What it leaves open may be closed by a conflict, a linear program, or a far longer ascent."""
        for at, curve in self.net.curves:
            curve.fill(cells.pieces[:, at])
        steps, rate = self._effort(cells)
        bounded = self._by_conflicts(self._raised(cells, sketch, steps, rate), sketch)
        corners = bounded.corner[:0]
        if linear_program.is_small(self.net):
            bounded, corners = self._by_linear_programs(bounded, sketch)
        elif not self.splittable(bounded.cells).any(1).all():
            bounded = self._raised(bounded.cells, sketch, LAST_STEPS if self.net.size else steps, LAST_RATE, exact=True)
        if len(bounded.z):
            worst = bounded.corner[bounded.result.bound.argsort()[:4]]
            bounded = bounded._replace(suspects=self.suspects(torch.cat([corners, worst])))
        return bounded

    def _effort(self, cells: Domains) -> tuple[int, float]:
        """The steps and the rate of a batch's ascent."""
        if not cells.depth.all():
            return self.root_steps, ROOT_RATE
        return DEEP_STEPS if self._any_deep(cells) else STEPS, RATE

    def _any_deep(self, domains: Domains) -> bool:
        return not self.net.curves and bool((domains.depth >= DEEP * self.net.size).any())

    def _by_conflicts(self, bounded: Bounded, sketch: Sketch) -> Bounded:
        """Closes the domains that have all the phases which an earlier leaf needed."""
        if self.conflicts is None:
            return bounded
        rows, found = self.conflicts.within(bounded.cells.goal, bounded.cells.split)
        if not len(rows):
            return bounded
        domains = bounded.cells.take(rows)
        hinted = domains._replace(
            mixture=found.mixture, hints=found.hints(domains.split), group_forces=found.group_forces
        )
        return self._retried(bounded, hinted, sketch)

    def _by_linear_programs(self, bounded: Bounded, sketch: Sketch) -> tuple[Bounded, Tensor]:
        """Gives some domains their best hints. Also returns the optima of the programs that do not close theirs.

        Each domain with nothing left to split gets one. So do some that have few free neurons: those nearest to
        closing, until one program shows a gap that is the relaxation's, and not the ascent's.
        """
        domains, free = bounded.cells, (bounded.cells.split == 0).sum(1)
        has_few = (free > 0) & (free <= FEW_FREE * self.net.size)
        nearest = bounded.result.bound.argsort(descending=True)
        stalled = nearest[has_few[nearest]][:STALLED_PROGRAMS]
        hinted, corners = [], [bounded.corner[:0]]
        for row in [*(free == 0).nonzero()[:, 0].tolist(), *stalled.tolist()]:
            goal = self.alternatives[domains.goal[row]]
            found = linear_program.solve(self.net, domains.split[row], goal, self.margins)
            if found and found.closes:
                mixture, hints, forces = found.mixture[None], found.hints[None], found.group_forces[None]
                hinted.append(domains.take([row])._replace(mixture=mixture, hints=hints, group_forces=forces))
            elif found:
                corners.append(found.corner[None])
                if free[row]:
                    break
        if hinted:
            bounded = self._retried(bounded, joined(hinted), sketch)
        return bounded, torch.cat(corners)

    def _retried(self, bounded: Bounded, hinted: Domains, sketch: Sketch) -> Bounded:
        """`hinted` are some of the domains, with other hints. Those that these do not close keep their own."""
        result = backward(self.net, self.target(hinted), hinted.rows())
        if not (closed := result.bound > 0).any():
            return bounded
        self._close(hinted.take(closed), result.take(closed), sketch)
        return bounded.take(~torch.isin(bounded.cells.label, hinted.label[closed]))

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
        if self._any_deep(domains):  # higher up, a leaf needs nearly all its splits
            learned = Conflicts.of(domains.goal, domains.mixture, domains.rows(), result)
            self.conflicts = learned.after(self.conflicts) if len(learned.goal) else self.conflicts

    def rule(self, domains: Domains, result: Pass) -> LinearRule:
        """The hints with which the checker repeats this pass, a row for each domain."""
        mixture = domains.mixture[:, None].cpu().numpy() if self.alternatives.shape[1] > 1 else None
        slopes = slope_bytes(self.net, domains.rows(), result)[:, None]
        held = forces = None
        if domains.rows().splits and (pulls := -split_multipliers(self.net, domains.rows())).any():
            count = int((pulls != 0).sum(1).max())
            top = pulls.abs().topk(min(-(-count // 16) * 16, self.net.size), 1).indices  # few widths, so few tables
            forces = pulls.gather(1, top)[:, None].cpu().numpy()
            held = self.net.variables[top.cpu().numpy()] * (forces[:, 0] != 0)
        rule = LinearRule(mixture, self.net.listed, slopes, held, forces, reuse=True)
        if len(self.lemmas):
            return holding(rule, self.lemmas, self.lemma_forces(domains, result).cpu().numpy())
        return rule

    def lemma_forces(self, domains: Domains, result: Pass) -> Tensor:
        return domains.group_forces


def holding(rule: LinearRule, variables: Array, forces: Array) -> LinearRule:
    """The rule with more multipliers, (rows, count), for variables that broadcast to that shape."""
    held, forces = np.broadcast_to(variables, forces.shape).astype(np.int32), forces.astype(np.float32)[:, None]
    if rule.held is not None and rule.forces is not None:
        held, forces = np.hstack([rule.held, held]), np.concatenate([rule.forces, forces], -1)
    return replace(rule, held=held, forces=forces)

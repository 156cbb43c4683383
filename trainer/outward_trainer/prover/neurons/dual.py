"""Raises linear bounds on a relaxed network by gradient ascent on slopes and multipliers (α,β-CROWN).

Each row is one bound. The gradient needs no autograd: it is the relaxed network run forward at the worst corner.
The ReLU's lines are written out here, for speed. All other lines come from the checker, through `curves.py`.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from outward.interface.commands import raise_if_late
from outward.interface.graphs import Array, Node
from outward_trainer.prover.neurons.curves import Lines
from outward_trainer.prover.neurons.relaxed import Layer, Relaxed, Target

SLOPE_RATE = 0.25
LEAF_STEP = 17  # in 255ths, between the slopes that a leaf of a tree may take
DECAY = 0.93  # of the rate, at each step
GROUP_RATE = 0.3  # beside that of the slopes


class Rows(NamedTuple):
    """The free choices for a batch of bounds. Each is (rows, neurons), or has no columns where it is not needed."""

    hints: Tensor  # places the line below. For a split ReLU it is the split's multiplier, in units of |split|
    split: Tensor  # 0 if free. For a ReLU, positive where z ≥ 0 and negative where z ≤ 0
    upper_hints: Tensor  # this and the rest are for curves
    pieces: Tensor
    forces: Tensor  # a split's multiplier, in units of split: positive for the piece's lower end, and else its upper
    group_forces: Tensor  # (rows, cuts): the multipliers of the network's `group_cuts`

    @property
    def splits(self) -> bool:
        return self.split.shape[1] > 0


class Pass(NamedTuple):
    bound: Tensor
    pull: Tensor  # the coefficients of ε
    weights: Tensor  # the coefficients of h
    slopes: Tensor  # the line that each neuron took
    offsets: Tensor
    curved: dict[int, Lines]  # by the start of a curve's layer
    others: dict[Node, Tensor]

    def take(self, rows: Tensor) -> "Pass":
        curved = {start: Lines(*(part[rows] for part in lines)) for start, lines in self.curved.items()}
        others = {node: a[rows] for node, a in self.others.items()}
        return Pass._make([*(part[rows] for part in self[:5]), curved, others])


def default_rows(net: Relaxed, count: int, splits: bool = False) -> Rows:
    lower, upper = (net.hi > -net.lo).to(net.lo.dtype), torch.zeros_like(net.lo)
    for place, curve in net.curves:
        lower[place], upper[place] = curve.central_positions()
    hints, curved = lower.repeat(count, 1), net.size * bool(net.curves)
    pieces = torch.ones(count, curved, dtype=torch.uint8, device=hints.device)
    split, forces = hints.new_zeros(count, net.size * splits), hints.new_zeros(count, curved * splits)
    return Rows(hints, split, upper[:curved].repeat(count, 1), pieces, forces, hints.new_zeros(count, 0))


def _relu_bytes(hints: Tensor, rows: Rows) -> Tensor:
    """The leaves of a tree take few distinct values, which compress well and cost a bound next to nothing."""
    step = LEAF_STEP if rows.splits else 1
    return (hints * (255 // step)).round_().mul_(step)


def split_multipliers(net: Relaxed, rows: Rows) -> Tensor:
    """ν for each neuron, where the bound gains −ν·z, and ν times the end of z's range that ν's sign picks."""
    multipliers = rows.hints * rows.split
    for place, _ in net.curves:
        multipliers[:, place] = rows.forces[:, place] * rows.split[:, place]
    return multipliers


def backward(net: Relaxed, target: Target, rows: Rows, exact: bool = True, seeds: Tensor | None = None) -> Pass:
    """A lower bound for each row. `seeds` are coefficients of z, which are added to the target."""
    raise_if_late()
    if net.group_cuts and rows.group_forces.shape[1]:
        constant, on_z, on_h = (rows.group_forces @ part for part in net.group_cuts)
        target = Target(target.centre + constant, target.x, target.h + on_h)
        seeds = on_z if seeds is None else seeds + on_z
    if not all(layer.curve for layer in net.layers):
        upper = net.hi / (net.hi - net.lo)
        lift = (-net.lo * upper).expand_as(rows.hints)
        below, above = _relu_bytes(rows.hints, rows).div_(255), upper.expand_as(rows.hints)
        if rows.splits:
            free, active = rows.split == 0, (rows.split > 0).to(upper.dtype)
            below, above, lift = torch.where(free, below, active), torch.where(free, above, active), lift * free
    multipliers = split_multipliers(net, rows) if rows.splits else None
    slopes, offsets = torch.empty_like(rows.hints), torch.empty_like(rows.hints)
    curved, gained = {}, []

    def through(layer: Layer, a: Tensor) -> Tensor:
        at, curve = layer
        if curve:
            positions = torch.where((a < 0) & curve.two_sided, rows.upper_hints[:, at], rows.hints[:, at])
            lines = curved[at.start] = curve.lines(rows.pieces[:, at], a < 0, positions)
            slopes[:, at], offsets[:, at] = lines.slope, lines.offset
            if multipliers is not None and curve.function:
                lo, hi = curve.range_of(rows.pieces[:, at])
                gained.append(torch.minimum(multipliers[:, at] * lo, multipliers[:, at] * hi).sum(1))
        else:
            negative = (a < 0).to(a.dtype)
            torch.lerp(below[:, at], above[:, at], negative, out=slopes[:, at])
            torch.mul(lift[:, at], negative, out=offsets[:, at])
        passed = a * slopes[:, at] if seeds is None else torch.addcmul(seeds[:, at], a, slopes[:, at])
        return passed if multipliers is None else passed.sub_(multipliers[:, at])

    constant, pull, weights, others = net.with_tilts(rows.hints, rows.pieces).pull_back(target, through, exact)
    constant = net.add_cuts(constant, pull, weights, offsets, exact)
    bound = sum(gained, constant) + (weights * offsets).sum(1) + net.least(pull)
    return Pass(bound, pull, weights, slopes, offsets, curved, others)


def forward(net: Relaxed, result: Pass) -> tuple[Tensor, Tensor, Callable[[], Tensor]]:
    """ε and z where the relaxed network attains the bound, and a way to get the terms there."""
    corner = net.corner(result.pull)
    return corner, *net.push(corner, result.slopes, result.offsets, result.others)


class Adam:
    """Ascent with steps of about `rate`, whatever the scale of the gradient."""

    def __init__(self, like: Tensor) -> None:
        self.mean, self.power, self.steps = torch.zeros_like(like), torch.zeros_like(like), 0

    def step(self, value: Tensor, gradient: Tensor, rate: float) -> None:
        self.steps += 1
        self.mean.lerp_(gradient, 0.4)
        self.power.mul_(0.95).addcmul_(gradient, gradient, value=0.05)
        correction = (1 - 0.95**self.steps) ** 0.5 / (1 - 0.6**self.steps)
        value.addcdiv_(self.mean, self.power.sqrt().add_(1e-20), value=rate * correction)

    def keep(self, rows: Tensor) -> None:
        self.mean, self.power = self.mean[rows], self.power[rows]


class Ascent:
    """Changes the hints of `rows` in place."""

    def __init__(self, net: Relaxed, rows: Rows, rate: float = SLOPE_RATE) -> None:
        self.net, self.rows, self.rate = net, rows, rate
        self.lower, self.upper, self.forcing = Adam(rows.hints), Adam(rows.upper_hints), Adam(rows.forces)
        self.grouping = Adam(rows.group_forces)

    def step(self, result: Pass, z: Tensor) -> None:
        """`z` is overwritten."""
        rows, curves = self.rows, self.net.curves
        held = rows.split != 0 if rows.splits else None  # the ReLUs whose hints are multipliers
        if (cuts := self.net.group_cuts) and rows.group_forces.shape[1]:
            h = torch.addcmul(result.offsets, result.slopes, z)
            self.grouping.step(
                rows.group_forces, cuts.constants + z @ cuts.on_z.T + h @ cuts.on_h.T, GROUP_RATE * self.rate
            )
            rows.group_forces.clamp_(min=0)
        if curves and held is not None:
            self._step_forces(z)
        for at, _ in curves:  # how each line rises at z as its hint grows, which for a ReLU is z itself
            lines = result.curved[at.start]
            z[:, at].mul_(lines.slope_rate).add_(lines.offset_rate)
            if held is not None:
                held[:, at] = False
        gradient = result.weights.clamp(min=0).mul_(z)
        for at, effect in self.net.factor_effects(result.others, z):
            gradient[:, at] = self.net.graph.tensor(effect.gradient[0])
        if held is not None:
            gradient = torch.where(held, -rows.split * z, gradient)
        self.lower.step(rows.hints, gradient, self.rate)
        rows.hints.clamp_(min=0)
        if held is None:
            rows.hints.clamp_(max=1)
        else:
            rows.hints.clamp_(max=torch.where(held, 1e9, 1.0))
        if curves:
            self.upper.step(rows.upper_hints, result.weights.clamp(max=0).mul_(z), self.rate)
            rows.upper_hints.clamp_(0, 1)
        self.rate *= DECAY

    def _step_forces(self, z: Tensor) -> None:
        """A multiplier grows while z lies beyond its piece, and comes to rest at zero when z is inside."""
        rows, gradient = self.rows, torch.zeros_like(z)
        for at, curve in self.net.curves:
            (lo, hi), force = curve.range_of(rows.pieces[:, at]), rows.forces[:, at]
            end = torch.where(force > 0, lo, torch.where(force < 0, hi, z[:, at].clamp(lo, hi)))
            gradient[:, at] = (end - z[:, at]) * rows.split[:, at]
        before = rows.forces.clone()
        self.forcing.step(rows.forces, gradient, self.rate)
        rows.forces.mul_(before * rows.forces >= 0)

    def keep(self, chosen: Tensor, rows: Rows) -> None:
        self.rows = rows
        for optimiser in (self.lower, self.upper, self.forcing, self.grouping):
            optimiser.keep(chosen)


def slope_bytes(net: Relaxed, rows: Rows, result: Pass) -> Array:
    """The hints as a certificate holds them. One that was not used is zero, which compresses well."""
    used = (result.weights > 0) & (rows.split == 0) if rows.splits else result.weights > 0
    codes = _relu_bytes(rows.hints.clamp(max=1) * used, rows)
    for at, _ in net.curves:
        codes[:, at] = result.curved[at.start].byte
    return codes.to(torch.uint8).cpu().numpy()[:, net.listing]

"""Raises linear bounds on a condensed network by gradient ascent on slopes and multipliers (α,β-CROWN).

Each row is one bound. The gradient needs no autograd: it is the relaxed network run forward at the worst corner.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from outward.kernel.arithmetic.rounding import Array
from outward_trainer.prover.bounders.condensed import Condensed, Forms, Layer

SLOPE_RATE = 0.25
LEAF_STEP = 17
DECAY = 0.93


class Rows(NamedTuple):
    """The free choices for a batch of bounds, each (rows, neurons)."""

    hints: Tensor  # a free neuron's slope hint, or the size of a split neuron's multiplier in units of |split|
    upper_hints: Tensor | None = None  # for the lines above sigmoids
    split: Tensor | None = None  # 0 if free; otherwise positive where z ≥ 0, and negative where z ≤ 0


class Target(NamedTuple):
    """centre + x·ε + h·f(z), for each row."""

    centre: Tensor
    x: Tensor
    h: Tensor

    @staticmethod
    def of(net: Condensed, forms: Forms, weights: Tensor | None = None) -> "Target":
        """The forms themselves, or the combinations `weights` @ forms."""
        centre, slopes = (part.T if weights is None else weights @ part.T for part in forms)
        h = slopes.new_zeros(len(slopes), net.size)
        h[:, : slopes.shape[1] - net.inputs] = slopes[:, net.inputs :]
        return Target(centre[:, 0], slopes[:, : net.inputs].contiguous(), h)

    def take(self, rows: Tensor | slice) -> "Target":
        return Target(*(part[rows] for part in self))


class Pass(NamedTuple):
    bound: Tensor
    pull: Tensor  # the coefficients of ε
    weights: Tensor  # the coefficients of h
    slopes: Tensor  # the line that each neuron took
    offsets: Tensor
    touches: dict[int, Tensor]  # by layer start: where a sigmoid's line touches it

    def take(self, rows: Tensor) -> "Pass":
        touches = {start: places[rows] for start, places in self.touches.items()}
        return Pass(
            self.bound[rows], self.pull[rows], self.weights[rows], self.slopes[rows], self.offsets[rows], touches
        )


def default_rows(net: Condensed, count: int) -> Rows:
    lower, upper = (net.hi > -net.lo).to(net.lo.dtype), torch.zeros_like(net.lo)
    for layer in net.layers:
        if layer.place.start in net.curves:
            lower[layer.place], upper[layer.place] = net.curves[layer.place.start][[3, 6]]
    return Rows(lower.repeat(count, 1), upper.repeat(count, 1) if net.curves else None)


def as_bytes(hints: Tensor, rows: Rows) -> Tensor:
    """The leaves of a ReLU tree take few distinct values, which compress well and cost a bound next to nothing."""
    step = LEAF_STEP if rows.split is not None and rows.upper_hints is None else 1
    return (hints * (255 // step)).round_().mul_(step)


def backward(net: Condensed, target: Target, rows: Rows, exact: bool = True) -> Pass:
    upper = net.hi / (net.hi - net.lo)
    lift = (-net.lo * upper).expand_as(rows.hints)
    below, above = as_bytes(rows.hints, rows).div_(255), upper.expand_as(rows.hints)
    forces = None
    if rows.split is not None:
        free, active = rows.split == 0, (rows.split > 0).to(upper.dtype)
        below, above, lift = torch.where(free, below, active), torch.where(free, above, active), lift * free
        forces = rows.hints * rows.split
    weights = target.h.clone()
    slopes, offsets, passed = (torch.empty_like(weights) for _ in range(3))
    touches = {}
    for layer in reversed(net.layers):
        at, a = layer.place, weights[:, layer.place]
        if at.start in net.curves:
            slopes[:, at], offsets[:, at], touches[at.start] = _curved_lines(net, layer, a > 0, rows)
        else:
            negative = (a < 0).to(a.dtype)
            torch.lerp(below[:, at], above[:, at], negative, out=slopes[:, at])
            torch.mul(lift[:, at], negative, out=offsets[:, at])
        torch.mul(a, slopes[:, at], out=passed[:, at])
        if forces is not None:
            passed[:, at] -= forces[:, at]
        layer.earlier.add_left(weights, passed[:, at], exact)
    pull = target.x.clone()
    net.X.add_left(pull, passed, exact)
    bound = target.centre + passed @ net.b + (weights * offsets).sum(1) - torch.linalg.vector_norm(pull, 1, 1)
    return Pass(bound, pull, weights, slopes, offsets, touches)


def _curved_lines(net: Condensed, layer: Layer, below: Tensor, rows: Rows) -> tuple[Tensor, Tensor, Tensor]:
    """The checker's lines for a sigmoid or tanh. The line above is the mirror image of one below."""
    assert rows.upper_hints is not None
    at, table, sigmoid = layer.place, net.curves[layer.place.start], layer.function.name == "sigmoid"
    f, stretch = (torch.sigmoid, 2.0) if sigmoid else (torch.tanh, 1.0)
    slope = table[0] + table[1] / 255 * as_bytes(torch.where(below, rows.hints[:, at], rows.upper_hints[:, at]), rows)
    lo, hi = torch.where(below, net.lo[at], -net.hi[at]), torch.where(below, net.hi[at], -net.lo[at])
    root = (1 - slope * stretch**2).clamp_(0, 1).sqrt_()  # f' = slope where tanh(x / stretch) = -root
    t = torch.maximum(torch.minimum(-stretch * torch.atanh(root), hi), lo)
    tangent, end = f(t) - slope * t, f(hi) - slope * hi
    offset, t = torch.minimum(tangent, end), torch.where(tangent <= end, t, hi)
    return slope, torch.where(below, offset, float(sigmoid) - offset), torch.where(below, t, -t)


def forward(net: Condensed, result: Pass) -> tuple[Tensor, Tensor, Tensor]:
    """ε, z and h where the relaxed network attains the bound."""
    corner = -torch.sign(result.pull)
    z = net.b.repeat(len(corner), 1)
    net.X.add_right(z, corner)
    h = torch.empty_like(z)
    for at, _, earlier in net.layers:
        earlier.add_right(z[:, at], h[:, : at.start])
        torch.addcmul(result.offsets[:, at], result.slopes[:, at], z[:, at], out=h[:, at])
    return corner, z, h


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
    def __init__(self, net: Condensed, rows: Rows, rate: float = SLOPE_RATE) -> None:
        self.net, self.rows, self.rate = net, rows, rate
        self.optimisers = [Adam(hints) for hints in (rows.hints, rows.upper_hints) if hints is not None]

    def step(self, result: Pass, z: Tensor) -> None:
        net, rows = self.net, self.rows
        for layer in net.layers:
            if layer.place.start in result.touches:
                z[:, layer.place] -= result.touches[layer.place.start]
        gradient = result.weights.clamp(min=0).mul_(z)
        if rows.split is not None:
            gradient = torch.where(rows.split == 0, gradient, -rows.split * z)
        self.optimisers[0].step(rows.hints, gradient, self.rate)
        rows.hints.clamp_(min=0)
        rows.hints.clamp_(max=1) if rows.split is None else rows.hints.clamp_(
            max=torch.where(rows.split == 0, 1.0, 1e9)
        )
        if rows.upper_hints is not None:
            self.optimisers[1].step(rows.upper_hints, result.weights.clamp(max=0).mul_(z), self.rate)
            for at, _, _ in net.layers:
                if (table := net.curves.get(at.start)) is not None:
                    for hints, ends in ((rows.hints, table[2:5]), (rows.upper_hints, table[5:])):
                        hints[:, at].clamp_(ends.amin(0), ends.amax(0))
        self.rate *= DECAY

    def keep(self, chosen: Tensor, rows: Rows) -> None:
        self.rows = rows
        for optimiser in self.optimisers:
            optimiser.keep(chosen)


def slope_bytes(net: Condensed, rows: Rows, weights: Tensor) -> Array:
    """The hints as a certificate holds them. One that was not used is zero, which compresses well."""
    hints = torch.where(weights > 0, rows.hints.clamp(max=1), 0.0 if rows.upper_hints is None else rows.upper_hints)
    codes = as_bytes(hints if rows.split is None else hints * (rows.split == 0), rows).to(torch.uint8)
    return codes.cpu().numpy()[:, np.unique(net.variables, return_index=True)[1]]

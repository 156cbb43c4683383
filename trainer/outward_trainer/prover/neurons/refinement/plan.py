"""Decides how many splits each bound of each neuron is worth.

A *side* is one bound: 2·v for the lower bound of variable v, and 2·v + 1 for its upper bound. Its tree closes a part
of its *gap*, which is what the relaxations before it cost that bound. The part grows about as the logarithm of the
tree's size. So the goals gain most if the sizes are in proportion to the gap times the side's *influence*, which is how
fast the goals' bounds rise as it tightens, directly and through the bounds of later neurons.
"""

import numpy as np
import torch
from torch import Tensor

from outward.interface.graphs import Array
from outward.interface.proofs import Space
from outward_trainer.prover.neurons.brancher import losses
from outward_trainer.prover.neurons.domains import Bounded
from outward_trainer.prover.neurons.dual import backward, default_rows
from outward_trainer.prover.neurons.relaxed import UNLISTED, Relaxed

MOST_SIDES = 2048  # each makes the proof one step deeper, and the checker limits its depth
ROWS = 256


def worths(space: Space, net: Relaxed, root: Bounded) -> Array:
    """For each side of each variable, its gap times its influence on the open goals of `root`."""
    lacks = (-root.result.bound).clamp(min=1e-30)
    lost = (lacks / lacks.max()) @ losses(net, root.cells.pieces, root.result, root.z)[0]  # by each neuron
    rates, worth = _loss_rates(net), net.lo.new_zeros(net.size, 2)
    for layer in reversed(net.layers[1:]):
        sides = torch.arange(2 * layer.place.start, 2 * layer.place.stop, device=lost.device)
        for rows in sides.split(ROWS):
            influence, own = lost[rows // 2] * rates.view(-1)[rows], _side_losses(space, net, rows)
            worth.view(-1)[rows] = influence * own.sum(1)
            lost += influence @ own
    result, listed = np.zeros((space.width, 2)), net.variables != UNLISTED
    result[net.variables[listed]] = worth.nan_to_num(0, 0, 0).cpu().numpy()[listed]
    return result.ravel()


def divide(worth: Array, splits: int, earlier: Array | None = None) -> Array:
    """About `splits` in all, in proportion to worth.

    A side that an `earlier` refinement made stable now seems to be worth nothing, so none gets fewer than it had.
    """
    result = np.round(splits * worth / (worth.sum() or 1.0)).astype(int)
    if earlier is not None:
        result = np.maximum(result, earlier)
    result[np.argsort(-result, kind="stable")[MOST_SIDES:]] = 0
    return result


def _loss_rates(net: Relaxed) -> Tensor:
    """(neurons, side): the fraction of a relaxation's loss that goes for each unit by which that bound tightens."""
    width = (net.hi - net.lo)[:, None]
    rates = torch.stack([-net.hi / net.lo, -net.lo / net.hi], 1)  # a triangle is −lo·hi/width high
    for at, _ in net.curves:
        rates[at] = 1.0
    return (rates / width).nan_to_num(0, 0, 0)


def _side_losses(space: Space, net: Relaxed, sides: Tensor) -> Tensor:
    """(sides, neurons): what each relaxation costs each of these bounds, which are numbered among the neurons."""
    seeds = net.lo.new_zeros(len(sides), net.size).scatter_(1, sides[:, None] // 2, 1.0 - 2 * (sides[:, None] % 2))
    nothing, rows = net.target(seeds.new_zeros(1, space.obligation.terms.size)), default_rows(net, len(sides))
    result = backward(net, nothing.take(0 * sides), rows, exact=False, seeds=seeds)
    return losses(net, rows.pieces, result, seeds)[0].nan_to_num(0, 0, 0)

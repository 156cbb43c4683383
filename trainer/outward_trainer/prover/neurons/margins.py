"""How far a bound of the search must clear its aim, for the checker's own pass to clear it too."""

import numpy as np
import torch
from torch import Tensor

from outward.interface.enclosures import Coefficients, Linearisation
from outward.interface.graphs import Array
from outward.interface.proofs import Space, slope_hints
from outward_trainer.prover.neurons.dual import backward, default_rows, slope_bytes
from outward_trainer.prover.neurons.relaxed import Relaxed, Target

FLOAT32_MARGIN = 4e-6  # of the size of a bound's parts
PASS_ELEMENTS = 2**24


def passes(space: Space, rows: Array) -> list[Array]:
    """Divides rows into parts that the checker's pass can hold."""
    return np.array_split(rows, min(1 + len(rows) * space.size // PASS_ELEMENTS, len(rows)))


def margins(space: Space, net: Relaxed, model: Linearisation, seeds: Coefficients, target: Target) -> Tensor:
    """For each row of `seeds`, which are (rows, size) and which `target` states in the network's terms.

    It leaves room for float32 error, and for what the network leaves out of the checker's bound.
    """
    rows = default_rows(net, len(target.centre))
    ours = backward(net, target, rows)
    hints = slope_hints(space, net.listed, slope_bytes(net, rows, ours)[None], model.bounds)
    theirs = net.graph.tensor(model.lower({node: a[None] for node, a in seeds.items()}, hints=hints)[0])
    heights = torch.maximum(net.hi, -net.lo).repeat(len(target.centre), 1)
    for at, _ in net.curves:
        heights[:, at] = heights[:, at] * ours.slopes[:, at].abs() + ours.offsets[:, at].abs()
    size = target.centre.abs() + ours.pull.abs().sum(1) + (ours.weights.abs() * heights).sum(1)
    return 1.5 * (ours.bound - theirs).clamp(min=0) + FLOAT32_MARGIN * size


def term_margins(space: Space, net: Relaxed, model: Linearisation, used: Array) -> Tensor:
    """A margin for each term, which is 0 unless it is `used`."""
    terms = space.obligation.terms
    result = net.lo.new_zeros(terms.size)
    for chosen in passes(space, used):
        seeds = (chosen[:, None] == np.arange(terms.size)) * 1.0
        result[chosen] = margins(space, net, model, {terms: seeds}, net.target(net.graph.tensor(seeds)))
    return result

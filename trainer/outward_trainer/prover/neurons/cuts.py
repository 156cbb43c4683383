"""Cuts that relax a first-layer ReLU together with all its inputs, and the lemmas that prove them.

The triangle's upper line sees only the range of z = w·x + b. The least concave function above relu(z) on the box of x
is lower, and most so where a neuron has few inputs, as in a convolution. Each of its facets comes from one order of the
inputs. A mixture of facets is a plane above the neuron too, so ascent can find one plane for each neuron and goal,
which then stands in for the triangle's line.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from outward.interface.enclosures import Bounds, Linearisation
from outward.interface.graphs import Apply, Array, Node, ancestors
from outward.interface.proofs import LemmaForms, LinearRule, Space
from outward_trainer.prover.neurons.banded import Banded
from outward_trainer.prover.neurons.condensed import Condensed
from outward_trainer.prover.neurons.domains import Bounded, DomainBounder, Domains
from outward_trainer.prover.neurons.dual import Ascent, Pass, backward, forward
from outward_trainer.prover.neurons.lemmas import first_elements, state_lemmas
from outward_trainer.prover.neurons.relaxed import Relaxed
from outward_trainer.prover.sketch import Sketch

STEPS, RATE = 50, 0.1
MOST_INPUTS = 256  # of a neuron. With more, its envelope is next to the triangle wherever a bound is least
LEAST_GAIN = 0.05  # of what the root lacks
MOST_WEIGHTS = 2**26  # of the layer, written out in full
KEPT_GAIN = 0.9  # the cuts that bring this much of the whole gain are kept
MARGIN = 1e-6  # of a neuron's range, by which a lemma clears the checker's bound
ROWS = 64  # lemmas in one pass


class Planes(NamedTuple):
    """For each of some neurons, h ≤ constant + Σ slopes·ε[reads]."""

    neurons: Tensor
    reads: Tensor  # (neurons, most inputs)
    slopes: Tensor
    constants: Tensor

    def take(self, rows: Tensor) -> "Planes":
        return Planes(*(part[rows] for part in self))

    def at(self, corners: Tensor) -> Tensor:
        """(rows, inputs) to (rows, neurons)."""
        return self.constants + (corners[:, self.reads] * self.slopes).sum(-1)


class CutNetwork(Condensed):
    """A condensed network in which some free neurons of the first layer have a plane above them, and not a line."""

    def __init__(self, net: Condensed, planes: Planes, lines: Planes) -> None:
        vars(self).update(vars(net))
        self.neurons, self.lowering = planes.neurons, Banded()
        changes = planes.slopes.new_zeros(len(planes.neurons), net.inputs)
        self.lowering.append(changes.scatter_add_(1, planes.reads, planes.slopes - lines.slopes).T)
        self.drops = planes.constants - lines.constants

    def cut_multipliers(self, weights: Tensor, offsets: Tensor) -> Tensor:
        """A neuron has an offset just where it took the line above."""
        return -weights[:, self.neurons] * (offsets[:, self.neurons] > 0)

    def add_cuts(self, constant: Tensor, pull: Tensor, weights: Tensor, offsets: Tensor, exact: bool) -> Tensor:
        coefficients = -self.cut_multipliers(weights, offsets)
        self.lowering.add_left(pull, coefficients, exact)
        return constant + coefficients @ self.drops

    def drops_at(self, corner: Tensor) -> Tensor:
        """Each plane less its line."""
        drops = self.drops.repeat(len(corner), 1)
        self.lowering.add_right(drops, corner)
        return drops

    def push(
        self, corner: Tensor, slopes: Tensor, offsets: Tensor, others: dict[Node, Tensor]
    ) -> tuple[Tensor, Callable[[], Tensor]]:
        lowered = offsets.clone()
        lowered[:, self.neurons] += self.drops_at(corner) * (offsets[:, self.neurons] > 0)
        return super().push(corner, slopes, lowered, others)


class FirstLayer:
    """The ReLUs that read the input alone: z = w·ε + b."""

    def __init__(self, space: Space, net: Condensed, node: Apply, weights: Tensor) -> None:
        self.space, self.net, self.node, count = space, net, node, len(weights)
        reads = weights.abs().topk(int((weights != 0).sum(1).max()), 1).indices
        self.z = Planes(torch.arange(count, device=reads.device), reads, weights.gather(1, reads), net.b[:count])
        slope = (net.hi / (net.hi - net.lo))[:count]
        self.lines = self.z._replace(slopes=slope[:, None] * self.z.slopes, constants=slope * (net.b - net.lo)[:count])

    @staticmethod
    def of(space: Space, net: Relaxed) -> "FirstLayer | None":
        """None where cuts cannot be had, or would gain little."""
        if not isinstance(net, Condensed) or not net.layers or net.layers[0].curve or space.graph.ball is not None:
            return None
        count, first = net.layers[0].place.stop, net.variables[0]
        node = next(node for node in space.activations if _holds(space.places[node.args[0]], first))
        is_linear = not any(each.varies and each.relaxed_operands for each in ancestors(node.args))
        if count * net.inputs > MOST_WEIGHTS or not is_linear:
            return None
        weights = net.b.new_zeros(count, net.inputs)
        for rows, columns, block, _ in net.X.blocks:
            if columns.stop <= count:
                weights[columns, rows] = block.T
        return FirstLayer(space, net, node, weights) if 1 < (weights != 0).sum(1).max() <= MOST_INPUTS else None

    def facets(self, point: Tensor) -> Planes:
        """The least plane at one ε: raise the inputs from their worst ends in turn, the furthest raised first."""
        z = self.z
        order = (z.slopes.sign() * point[z.reads]).argsort(1, descending=True)
        least = (z.constants - z.slopes.abs().sum(1))[:, None]
        heights = (least + 2 * z.slopes.abs().gather(1, order).cumsum(1)).relu()
        rises = torch.empty_like(heights).scatter_(1, order, heights.diff(dim=1, prepend=least.relu()))
        return z._replace(slopes=rises * z.slopes.sign() / 2, constants=least[:, 0].relu() + rises.sum(1) / 2)

    def best_planes(self, bounder: DomainBounder, root: Domains, point: Tensor) -> tuple[Planes, float]:
        """For one domain, whose bound is least near `point`: the planes that are worth a lemma, and their bound."""
        root, target, planes = root.take(torch.tensor([0])), bounder.target(root), self.lines
        net = _Moving(self.net, self.lines)
        ascent, point = Ascent(net, root.rows(), RATE), point.clone()
        for step in range(STEPS):
            rate, facets = 2 / (step + 8), self.facets(point)
            net.planes = planes = planes._replace(
                slopes=planes.slopes.lerp(facets.slopes, rate), constants=planes.constants.lerp(facets.constants, rate)
            )
            corner, z, _ = forward(net, result := backward(net, target, ascent.rows))
            point.lerp_(corner[0], rate)
            ascent.step(result, z)
        drops = (-net.drops_at(point[None])[0]).clamp(min=0)
        gains, order = (net.cut_multipliers(result.weights, result.offsets)[0] * drops).sort(descending=True)
        # Half as much again as closes the root leaves room for the estimate's error.
        needed = min(KEPT_GAIN * float(gains.sum()), float(gains.sum()) - 0.5 * float(result.bound[0]))
        kept = order[: int((gains.cumsum(0) < needed).sum()) + 1].sort().values
        return planes.take(kept), float(result.bound[0])

    def lemmas(self, planes: Planes, bounds: Bounds) -> tuple[LemmaForms, Planes]:
        """h − slopes·x − constant ≤ 0, with each constant raised to what the checker proves; and those planes."""
        space, source, argument = self.space, self.space.graph.input, self.node.args[0]
        middle, half = (part[0] for part in bounds[source].ball())
        inputs = self.net.moving[planes.reads.cpu().numpy()]
        slopes = (planes.slopes.double().cpu().numpy() / half[inputs]).astype(np.float32)
        elements = self.net.variables[planes.neurons.cpu().numpy()] - space.places[argument].start
        at_middle = np.vecdot(slopes, middle[inputs])
        least = at_middle - np.vecdot(np.abs(slopes), half[inputs])  # of slopes·x − h, where h is 0
        model = Linearisation(ancestors([argument]), bounds)
        for rows in np.split(np.arange(len(least)), range(ROWS, len(least), ROWS)):
            seeds = {node: np.zeros((1, len(rows), node.size)) for node in (source, argument)}
            np.add.at(seeds[source][0], (np.arange(len(rows))[:, None], inputs[rows]), slopes[rows])
            seeds[argument][0, np.arange(len(rows)), elements[rows]] -= 1.0
            least[rows] = np.minimum(least[rows], model.lower(seeds)[0])  # where h is z
        constants = MARGIN * (bounds[argument].hi - bounds[argument].lo)[0, elements] - least
        firsts = first_elements(space)
        named = np.column_stack([firsts[self.node] + elements, firsts[source] + inputs]).astype(np.int32)
        coefficients = np.column_stack([np.ones(len(least), np.float32), -slopes])
        starts = np.concatenate([[0], np.count_nonzero(coefficients, 1).cumsum()]).astype(np.int32)
        forms = LemmaForms(starts, named[coefficients != 0], coefficients[coefficients != 0], -constants)
        return forms, planes._replace(constants=self.net.graph.tensor(constants + at_middle))


def _holds(place: slice, variable: int) -> bool:
    return bool(place.start <= variable < place.stop)


class _Moving(CutNetwork):
    """For one row, with planes that change at every step, and so are not worth laying out in blocks."""

    def __init__(self, net: Condensed, lines: Planes) -> None:
        vars(self).update(vars(net))
        self.neurons, self.lines, self.planes = lines.neurons, lines, lines

    def add_cuts(self, constant: Tensor, pull: Tensor, weights: Tensor, offsets: Tensor, exact: bool) -> Tensor:
        coefficients = -self.cut_multipliers(weights, offsets)[0]
        changes = coefficients[:, None] * (self.planes.slopes - self.lines.slopes)
        pull[0].index_add_(0, self.lines.reads.ravel(), changes.ravel())
        return constant + coefficients @ (self.planes.constants - self.lines.constants)

    def drops_at(self, corner: Tensor) -> Tensor:
        return self.planes.at(corner) - self.lines.at(corner)


class CutBounder(DomainBounder):
    """Its leaves lie below the steps that prove its network's planes, whose forms are the variables `lemmas`."""

    def __init__(self, plain: DomainBounder, net: CutNetwork, lemmas: Array) -> None:
        vars(self).update(vars(plain))
        self.net = self.cut_network = net
        self.lemmas = lemmas

    def lemma_forces(self, domains: Domains, result: Pass) -> Tensor:
        return torch.cat([self.cut_network.cut_multipliers(result.weights, result.offsets), domains.group_forces], 1)


def prove_planes(sketch: Sketch, label: Array, forms: LemmaForms, neurons: Array) -> tuple[Array, Array]:
    """Below one cell. Returns the lemmas' variables, and the label of the cell that has them.

    Each is proved by a split of its neuron, since the neuron is linear on both sides.
    """
    variables, broken, label = state_lemmas(sketch, label, forms)
    for rows in np.split(np.arange(len(neurons)), range(ROWS, len(neurons), ROWS)):
        leaves = sketch.split_labels(broken[rows], neurons[rows], np.zeros(len(rows))).ravel()
        slopes, forces = np.zeros((len(leaves), 1, len(rows)), np.uint8), np.full((len(leaves), 1, 1), -1, np.float32)
        held = variables[rows].repeat(2)[:, None]
        sketch.close_labels(leaves, LinearRule(None, neurons[rows], slopes, held, forces, reuse=True, empty=True))
    return variables, label


def with_planes(
    layer: FirstLayer, plain: DomainBounder, root: Bounded, bounds: Bounds, sketch: Sketch
) -> tuple[DomainBounder, Domains] | None:
    """For one open root: a bounder with its planes, and the domain below their lemmas. None if they gain little."""
    before = float(root.result.bound[0])
    planes, after = layer.best_planes(plain, root.cells, root.corner[0])
    if not after - before > -LEAST_GAIN * before:
        return None
    forms, planes = layer.lemmas(planes, bounds)
    neurons = layer.net.variables[planes.neurons.cpu().numpy()]
    variables, label = prove_planes(sketch, root.cells.label.cpu().numpy(), forms, neurons)
    net = CutNetwork(layer.net, planes, layer.lines.take(planes.neurons))
    return CutBounder(plain, net, variables), root.cells._replace(label=root.cells.label.new_tensor(label))

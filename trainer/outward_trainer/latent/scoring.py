"""Holds a stated latent model against its plant. Nothing here enters a proof."""

from functools import cached_property

import numpy as np
import torch

from outward.interface.commands import require
from outward.interface.graphs import Array, Node
from outward.interface.systems import Dynamics, System, Transport, Witness
from outward_trainer.latent.observations import Observations
from outward_trainer.prover.torch_graph import TorchGraph

CHUNK = 1024


def evaluate(node: Node, points: Array) -> Array:
    graph = TorchGraph([node], torch.float64)
    return torch.cat([graph(part)[0] for part in graph.tensor(points).split(CHUNK)]).cpu().numpy()


def _relative(model: Array, truth: Array) -> float:
    return float(np.linalg.norm(model - truth) / np.linalg.norm(truth))


class Comparison:
    """Each push-forward is Itô's, second-order term included, and comes from the checker's own jets."""

    def __init__(self, model: System, plant: System) -> None:
        require(model.learned, "the system is not a learned model")
        assert model.learned
        require(model.learned.states == plant.states, "the model is of a plant with other states")
        self.learned, self.model, self.plant = model.learned, Dynamics(model), Dynamics(plant)
        require(not self.plant.ranged, "the plant's parameters must be fixed")
        self.y = Transport(self.learned, self.plant.graph).forward(self.plant.inputs)

    @cached_property
    def x(self) -> Node:
        return self.model.graph.concat(Transport(self.learned, self.model.graph).inverse(self.model.inputs))

    def inside(self, y: Array) -> Array:
        walls = [evaluate(h, y)[:, 0] <= 0 for h in self.model.constraints]
        return np.all([*walls, (np.abs(y) <= self.model.box.hi).all(1)], 0)

    def drift(self, x: Array) -> Array:
        """The model's, in the plant's coordinates."""
        return evaluate(self.model.generator(self.x), evaluate(self.y, x))

    def latent_drift(self, y: Array) -> Array:
        return evaluate(self.model.graph.concat(self.model.drift), y)

    def noise_variance(self, x: Array) -> Array:
        """The diagonal of ΣΣᵀ, as the plant states it."""
        entries = [entry for column in self.plant.noise for entry in column]
        if not entries:
            return np.zeros_like(x)
        return np.square(evaluate(self.plant.graph.concat(entries), x)).reshape(len(x), -1, x.shape[1]).sum(1)

    def error(self, data: Observations) -> float:
        """Of the drift in the plant's coordinates, each over its scale: against the equations, or else the data."""
        if data.simulated:
            truth = evaluate(self.plant.graph.concat(self.plant.drift), data.before)
        else:
            truth = (data.after - data.before) / data.dt[:, None]
        scales = data.scales
        return _relative(self.drift(data.before) / scales, truth / scales)

    def latent_error(self, x: Array) -> float:
        return _relative(self.latent_drift(evaluate(self.y, x)), evaluate(self.plant.generator(self.y), x))

    def excess(self, witness: Witness, x: Array) -> Array:
        """LW + αW − c for W∘T under the plant's own generator. The plant breaks the inequality where it is above 0."""
        plant, system = Dynamics(self.plant.system), self.model.system
        y = plant.graph.elements(Transport(self.learned, plant.graph).forward(plant.inputs))
        plant.scope = dict(zip(system.states, y, strict=True))
        plant.declare_networks(witness.networks)
        W = plant.formula("W", witness.function)
        return evaluate(plant.generator(W) + (system.claim.alpha or 0) * W - witness.c, x)[:, 0]

"""Trees for the bounds of neurons: they close what one tree cannot, and the checker accepts their steps."""

import numpy as np
import pytest
import torch

from outward.kernel.proof.replay import replay
from outward_trainer.properties.claims import read_claim
from outward_trainer.properties.prove import prove
from outward_trainer.prover.neurons.condensed import condense
from outward_trainer.prover.neurons.refinement import refiner
from outward_trainer.prover.neurons.root import RootPlanner
from outward_trainer.prover.sketch import Sketch
from outward_trainer.prover.strategies import space_of
from outward_trainer.prover.torch_graph import TorchGraph
from outward_trainer.testing import twins

INPUTS = 12


def deep_space(folder, activation, arithmetic):
    layers = twins.random_layers(np.random.default_rng(0), (INPUTS, 12, 12, 12, 1))
    model = twins.write_model(folder / "f.onnx", [layers], activation)
    goals = ["(or (> Y_0 0.0) (< Y_0 0.1))"]
    query = twins.write_query(folder / "q.vnnlib", -np.ones(INPUTS), np.ones(INPUTS), 1, goals)
    return space_of(read_claim(model, query, arithmetic).obligations[0])


@pytest.mark.parametrize(
    ("activation", "arithmetic", "room"),
    [("Relu", "real", 2**24), ("Relu", "float32", 2**24), ("Relu", "real", 2**10), ("Tanh", "real", 2**24)],
)
def test_refined_bounds_are_tighter_and_the_checker_follows(tmp_path, monkeypatch, activation, arithmetic, room):
    monkeypatch.setattr(refiner, "FOREST_ELEMENTS", room)
    space = deep_space(tmp_path, activation, arithmetic)
    graph, box, sketch = TorchGraph([space.obligation.terms]), space.roots(), Sketch(space)
    refining, planner = refiner.Refiner(sketch, box, 10, np.full(2 * space.width, 30), 1), RootPlanner(space, 10)
    with np.errstate(all="ignore"), torch.no_grad():
        for improver in (refining, planner):
            condense(space, graph, space.known(box), improver)
        tally = replay(space.obligation, sketch.proof())
        plain, refined = (
            space.known(cell)[list(space.neurons)[-1]] for cell in (planner.rule().apply(space, box), refining.cell)
        )
    assert tally.leaves > 100 and tally.failed == 1  # the refined cell itself, which has no proof here
    assert (refined.hi - refined.lo).sum() < {"Relu": 0.9, "Tanh": 1.0}[activation] * (plain.hi - plain.lo).sum()


def test_a_deep_perceptron_whose_root_bound_is_far_off(tmp_path, shared):
    suite = shared / "vnncomp2021" / "eran"
    query = suite / "specs" / "mnist" / "mnist_spec_idx_225_eps_0.01500.vnnlib.gz"
    report = prove(suite / "nets" / "mnist_relu_9_200.onnx", query, tmp_path / "a.json", timeout=120, jobs=1)
    assert report.verdict == "holds"

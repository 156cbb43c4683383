"""The quick stages for a data set with many inputs: the condensed network, and the small trees on it."""

import numpy as np
import pytest
import torch

from onnx_models import Net, as_model, run_onnxruntime
from outward.claims.networks.arithmetic import build
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.enclosures.intervals import enclose
from outward.kernel.enclosures.linear import Linearisation
from outward.kernel.proof.obligation import Obligation
from outward_trainer import certify_dataset
from outward_trainer.accuracy import search, trees
from outward_trainer.prover.neurons.condensed import condense
from outward_trainer.prover.neurons.condensed_backward import condense_backward
from outward_trainer.prover.neurons.dual import backward, default_rows
from outward_trainer.prover.strategies import space_of
from outward_trainer.prover.torch_graph import TorchGraph

IMAGES = np.random.default_rng(1).integers(256, size=(12, 72)).astype(np.uint8)


def network(activation="Relu"):
    """With a normalisation, a residual sum and a pooling."""
    rng, net = np.random.default_rng(0), Net(x=[1, 2, 6, 6])
    x = net.add("Div", net.add("Sub", "x", 0.5), 0.3)
    first = net.add(activation, net.add("Conv", x, rng.normal(size=(4, 2, 3, 3)) / 4, rng.normal(size=4), pads=[1] * 4))
    joined = net.add(
        "Relu", net.add("Add", first, net.add("Conv", first, rng.normal(size=(4, 4, 3, 3)) / 6, pads=[1] * 4))
    )
    pooled = net.add("Flatten", net.add("MaxPool", joined, kernel_shape=[2, 2], strides=[2, 2]))
    hidden = net.add("Relu", net.add("MatMul", pooled, rng.normal(size=(36, 16)) / 6))
    net.add("MatMul", hidden, rng.normal(size=(16, 3)))
    return net


@pytest.mark.parametrize(("activation", "arithmetic"), [("Relu", "real"), ("Relu", "float32"), ("Tanh", "float32")])
def test_condensing_backward_gives_the_network_that_forward_does(activation, arithmetic):
    terms, x = build(as_model(network(activation).proto()), arithmetic), IMAGES[:1] / 255
    sides = 0.02 * (np.arange(72) % 5 > 0)
    space = space_of(Obligation("", Interval(x - sides, x + sides), terms, np.zeros(3, bool), np.arange(3)[:, None]))
    graph, known = TorchGraph([terms]), space.known(space.roots())
    model = Linearisation(space.nodes, enclose(space.nodes, known))
    nets = condense(space, graph, known), condense_backward(space, graph, model, np.array([0, 2]))
    forward, back = (backward(net, net.target(torch.eye(3)[::2]), default_rows(net, 2)) for net in nets)
    assert nets[0].size > 20 and nets[0].variables.tolist() == nets[1].variables.tolist()
    for part in ("bound", "pull", "weights"):
        assert torch.allclose(getattr(forward, part), getattr(back, part), atol=1e-4)


@pytest.fixture
def certified(tmp_path, monkeypatch):
    """With no portfolio after the brief searches."""
    monkeypatch.setattr(search, "decisions", lambda *_: ())
    net = network()
    labels = [run_onnxruntime(net.proto(), x / np.float32(255))[0].argmax() for x in IMAGES]

    def run(*efforts, **options):
        monkeypatch.setattr(search, "EFFORTS", efforts)
        (tmp_path / "c.json").unlink(missing_ok=True)
        radius = "0.2" if options else "0.02"
        report = certify_dataset(
            net.save(tmp_path / "m.onnx"), IMAGES, labels, radius, tmp_path / "c.json", jobs=1, **options
        )
        assert report.verdict == "holds"
        return round(report.certified * len(IMAGES))

    return run


@pytest.mark.parametrize("options", [{}, {"norm": "l2"}])
def test_small_trees_certify_more_than_their_roots(certified, options):
    counts = [certified(*efforts, **options) for efforts in ([], [trees.Effort(False, 0)], [trees.Effort(False, 24)])]
    assert counts[0] <= counts[1] < counts[2]


def test_a_tree_that_the_checker_refuses_costs_only_its_own_image(certified, monkeypatch):
    honest = certified(trees.Effort(True, 0))
    monkeypatch.setattr(trees, "term_margins", lambda *_: torch.full((2,), -100.0))
    assert certified(trees.Effort(True, 0)) <= honest < len(IMAGES)

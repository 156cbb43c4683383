"""A small model of a table has more inputs than it has neurons that bend, so those are the ones to split."""

import numpy as np
import pytest
import torch  # noqa: F401  (a search that has yet to import it begins without it)

from outward_trainer.properties.claims import read_claim
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.neurons.search import NeuronSearch
from outward_trainer.prover.portfolio import _field
from outward_trainer.prover.strategies import Problem, space_of
from outward_trainer.testing import twins


@pytest.mark.parametrize(
    ("widths", "activation", "neurons_first"),
    [((10, 8, 1), "Relu", True), ((10, 8, 1), "Tanh", False), ((3, 8, 1), "Relu", False), ((8, 64, 1), "Relu", False)],
)
def test_which_search_begins(tmp_path, widths, activation, neurons_first):
    model = twins.write_model(tmp_path / "m.onnx", [twins.random_layers(np.random.default_rng(0), widths)], activation)
    spec = twins.write_query(tmp_path / "p.vnnlib", -np.ones(widths[0]), np.ones(widths[0]), 1, ["(>= Y_0 0)"])
    space = space_of(read_claim(model, spec).obligations[0])
    with np.errstate(all="ignore"):
        first = _field(Problem(space, space.roots(), lambda points: None), Budget(60))[0]
        assert isinstance(first.begin(), NeuronSearch) == neurons_first

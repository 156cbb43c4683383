"""Cuts on a first layer and on groups: they close what the triangle cannot, and the checker accepts their lemmas."""

import json

import numpy as np
import pytest

from outward.kernel.proof.replay import replay
from outward_trainer.properties.claims import read_claim
from outward_trainer.properties.prove import prove
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.neurons import search as neuron_search
from outward_trainer.prover.strategies import space_of
from outward_trainer.testing import twins


def searched(folder, layers, level, arithmetic=None, domains=3000):
    inputs = layers[0][0].shape[1]
    model = twins.write_model(folder / "f.onnx", [layers])
    query = twins.write_query(
        folder / "q.vnnlib", -np.ones(inputs), np.ones(inputs), 1, [f"(or (> Y_0 {level}) (> Y_0 {level + 0.1}))"]
    )
    space = space_of(read_claim(model, query, arithmetic).obligations[0])
    search = neuron_search.NeuronSearch(space, space.roots(), lambda _: None)
    with np.errstate(all="ignore"):
        search.advance(Budget(cells=domains), np.inf)
    return search


def many_neurons(count):
    """y = Σ relu(a + b) − a over pairs of inputs. A pair gives at most 1, and 2 by the triangle's line."""
    first = np.kron(np.eye(count), [[1, 1], [1, 0]])
    return [(first, np.tile([0, 2], count)), (np.tile([1, -1], count)[None], np.array([2.0 * count]))]


@pytest.mark.parametrize("arithmetic", ["real", "float32"])
def test_cuts_close_what_would_need_a_split_of_every_neuron(tmp_path, arithmetic):
    search = searched(tmp_path, many_neurons(30), 30 * 1.3, arithmetic)
    proof = search.sketch.proof()
    assert search.proved and proof.lemmas.constants.size > 30
    assert not replay(search.space.obligation, proof).failed


def test_without_cuts_that_stays_open(tmp_path, monkeypatch):
    monkeypatch.setattr(neuron_search.FirstLayer, "of", lambda space, net: None)
    monkeypatch.setattr(neuron_search, "with_groups", lambda *_: None)
    assert not searched(tmp_path, many_neurons(30), 30 * 1.3, domains=300).proved


def test_cuts_and_splits_together(tmp_path, monkeypatch):
    monkeypatch.setattr(neuron_search, "DOMAINS_BEFORE_CUTS", 0)
    monkeypatch.setattr("outward_trainer.prover.neurons.cuts.LEAST_GAIN", -np.inf)
    monkeypatch.setattr(neuron_search, "ROOT_EFFORTS", neuron_search.ROOT_EFFORTS[1:])
    search = searched(tmp_path, twins.random_layers(np.random.default_rng(0), (6, 16, 8, 1)), 1.26)
    proof = search.sketch.proof()
    tally = replay(search.space.obligation, proof)
    assert search.proved and not tally.failed and tally.leaves > 2 * proof.lemmas.constants.size + 4


def test_groups_close_what_would_need_a_split_of_every_neuron(tmp_path, monkeypatch):
    """y = Σ relu(a + b) + relu(a − b) − a over 30 pairs of inputs. A pair gives at most 1, and 2 by the triangles."""
    monkeypatch.setattr(neuron_search.FirstLayer, "of", lambda space, net: None)
    first = np.kron(np.eye(30), [[1, 1], [1, -1], [1, 0]])
    layers = [(first, np.tile([0, 0, 2], 30)), (np.tile([1, 1, -1], 30)[None], np.array([60.0]))]
    for arithmetic in ("real", "float32"):
        search = searched(tmp_path, layers, 30 * 1.5, arithmetic)
        proof = search.sketch.proof()
        assert search.proved and proof.lemmas.constants.size > 3
        assert not replay(search.space.obligation, proof).failed
    monkeypatch.setattr(neuron_search, "with_groups", lambda *_: None)
    assert not searched(tmp_path, layers, 30 * 1.5, domains=1000).proved


def test_average_pooling(tmp_path, shared):
    suite = shared / "vnncomp2021" / "verivital"
    query = suite / "specs" / "avgpool_specs" / "prop_7_0.04.vnnlib.gz"
    assert prove(suite / "Convnet_avgpool.onnx", query, tmp_path / "a.json", timeout=120, jobs=1).verdict == "holds"
    assert "lemmas" in json.loads((tmp_path / "a.json").read_text())["proofs"][0]

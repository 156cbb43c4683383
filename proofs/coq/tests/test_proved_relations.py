"""The prover's own proofs of relations hold in the proved checker, and prove nothing about other networks."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from outward.certificate.document import parse_certificate, read_certificate_text
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.graph.builder import Graph
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.relations import MonotoneRule, RelationRule
from outward.kernel.proof.replay import replay as replay_of_check
from outward.proved.claims import judge, replay
from outward.proved.engine import Engine
from outward_trainer.properties.prove import prove
from outward_trainer.properties.questions import certify_agreement, certify_monotone
from outward_trainer.testing import twins
from small_claims import proof

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
LAYERS = twins.random_layers(np.random.default_rng(0), (20, 8, 8, 1))


def read(path):
    certificate = parse_certificate(read_certificate_text(path))
    assert any(rule.kind == "relation" for steps in certificate.proofs for rule in steps.rules)
    return certificate


def verdict(certificate):
    return judge(Engine(), certificate).verdict


def with_model_changed(certificate, change):
    """The last of its first model's tensors that is a matrix."""
    model = certificate.claim.model
    name = [name for name, tensor in model.tensors.items() if np.ndim(tensor) == 2][-1]
    changed = replace(model, tensors=model.tensors | {name: change(model.tensors[name])})
    return replace(certificate, claim=replace(certificate.claim, model=changed))


@pytest.mark.parametrize("name", ["agreement.json", "monotone.json", "products.json.gz"])
def test_an_example_with_its_last_layer_negated(name):
    assert verdict(with_model_changed(read(EXAMPLES / name), np.negative)) == "unproven"


@pytest.mark.parametrize("arithmetic", ["real", "float32"])
def test_a_network_agrees_with_its_rounded_copy(tmp_path, arithmetic):
    both = enumerate((LAYERS, twins.quantised(LAYERS, 12)))
    models = [twins.write_model(tmp_path / f"{number}.onnx", [each]) for number, each in both]
    options = {"box": [(-1, 1)] * 20, "tolerance": "0.05", "arithmetic": arithmetic, "jobs": 1}
    assert certify_agreement(*models, tmp_path / "a.json", **options)
    certificate = read(tmp_path / "a.json")
    assert verdict(certificate) == "holds"
    assert verdict(with_model_changed(certificate, lambda weights: 2 * weights)) == "unproven"


def test_near_inputs_have_near_outputs(tmp_path):
    model = twins.write_model(tmp_path / "f.onnx", [twins.side_by_side(LAYERS, LAYERS, False)])
    near = [f"(<= -0.001 (- X_{i} X_{20 + i}) 0.001)" for i in range(20)]
    query = twins.write_query(tmp_path / "q.vnnlib", -np.ones(40), np.ones(40), 2, [*near, twins.apart(0.1)])
    assert prove(model, query, tmp_path / "a.json", jobs=1)
    certificate = read(tmp_path / "a.json")
    assert verdict(certificate) == "holds"
    assert verdict(with_model_changed(certificate, lambda weights: 1000 * weights)) == "unproven"


@pytest.mark.parametrize("activation", ["Relu", "Tanh"])
def test_a_network_of_positive_weights_rises(tmp_path, activation):
    model = twins.write_model(tmp_path / "f.onnx", [[(np.abs(w), bias) for w, bias in LAYERS]], activation)
    assert certify_monotone(model, [(-1, 1)] * 20, tmp_path / "a.json", increasing=3, jobs=1)
    assert verdict(read(tmp_path / "a.json")) == "holds"


@pytest.mark.parametrize("kind", ["maximum", "product"])
@pytest.mark.parametrize("sign", [1, -1], ids=["rising", "falling"])
def test_rates_pass_through_maxima_and_products(kind, sign):
    graph = Graph(3)
    x, moved, other = graph.elements(graph.input)

    def f(u):
        return graph.maximum(sign * u, other) if kind == "maximum" else (sign * u + 5) * (other + 2)

    goal = [(f(moved) - f(x), True), (3 * x - 3 * moved, False)]
    obligation = Obligation.of("", Interval(-np.ones((1, 3)), np.ones((1, 3))), [goal])
    inner = proof([3], rules=[MonotoneRule(((0, 1),), (1,))])
    steps = inner.actions, inner.arguments, inner.values, inner.rules
    relation = proof([3], rules=[RelationRule(*steps, (), np.array([[1, 0]], "i4"), np.array([1], "i4"))])
    assert replay(Engine(), obligation, relation).failed == replay_of_check(obligation, relation).failed == (sign < 0)

"""Two networks, or one at two inputs, from their files to the checker's verdict."""

import json

import numpy as np
import pytest

from outward_trainer.properties.claims import read_claim
from outward_trainer.properties.prove import prove
from outward_trainer.prover.relations.search import find_relation
from outward_trainer.prover.strategies import space_of
from outward_trainer.testing import twins


def network(*widths, side=0):
    return twins.random_layers(np.random.default_rng(0), widths, side)


def box(inputs, radius=1.0):
    return np.full(inputs, -radius), np.full(inputs, radius)


def verdict(folder, models, query, by_relation=True):
    report = prove(models, query, folder / "a.json", timeout=60, jobs=1)
    if report.verdict == "holds" and by_relation:
        rules = json.loads((folder / "a.json").read_text())["proofs"][0]["rules"]
        assert "relation" in [rule["kind"] for rule in rules]
    return report.verdict


def two_files(folder, first, second, activation="Relu", side=0):
    return [twins.write_model(folder / f"{i}.onnx", [each], activation, side) for i, each in enumerate((first, second))]


@pytest.mark.parametrize(("element_type", "tolerance"), [("real", 0.0), ("real", 1e-9), ("float32", 0.001)])
def test_a_network_agrees_with_its_own_copy(tmp_path, element_type, tolerance):
    layers = network(20, 16, 16, 1)
    query = twins.write_agreement(tmp_path / "q.vnnlib", *box(20), tolerance, element_type)
    assert verdict(tmp_path, two_files(tmp_path, layers, layers), query) == "holds"


def test_float32_copies_keep_their_own_rounding(tmp_path):
    layers = network(20, 16, 1)
    query = twins.write_agreement(tmp_path / "q.vnnlib", *box(20), 1e-9, "float32")
    assert (
        prove(two_files(tmp_path, layers, layers), query, tmp_path / "a.json", timeout=0.5, jobs=1).verdict
        == "unproven"
    )


@pytest.mark.parametrize(("activation", "side"), [("Relu", 0), ("Tanh", 0), ("Elu", 0), ("Relu", 4)])
def test_a_quantised_copy_is_close_but_not_the_same(tmp_path, activation, side):
    layers = network(1, 3, 3, 1, side=side) if side else network(16, 16, 16, 1)
    models = two_files(tmp_path, layers, twins.quantised(layers, 12), activation, side)
    for tolerance, expected in [(0.1, "holds"), (1e-4, "violated")]:
        assert verdict(tmp_path, models, twins.write_agreement(tmp_path / "q.vnnlib", *box(16), tolerance)) == expected


@pytest.mark.parametrize("layout", ["branches", "blocks"])
def test_one_file_with_a_copy_that_has_lost_and_reordered_neurons(tmp_path, layout):
    (w, b), (v, c) = network(16, 24, 1)
    v[:, :3] *= 1e-3
    kept = 3 + np.random.default_rng(0).permutation(21)
    first, second = [(w, b), (v, c)], [(w[kept], b[kept]), (v[:, kept], c)]
    branches = [first, second] if layout == "branches" else [twins.side_by_side(first, second)]
    query = twins.write_query(tmp_path / "q.vnnlib", *box(16), 2, [twins.apart(0.02)])
    assert verdict(tmp_path, twins.write_model(tmp_path / "f.onnx", branches), query) == "holds"


def at_two_inputs(folder, layers, conditions, activation="Relu"):
    model = twins.write_model(folder / "f.onnx", [twins.side_by_side(layers, layers, same_input=False)], activation)
    return verdict(folder, model, twins.write_query(folder / "q.vnnlib", *box(6), 2, conditions))


@pytest.mark.parametrize("activation", ["Relu", "Tanh"])
@pytest.mark.parametrize(("direction", "expected"), [("<", "holds"), (">", "violated")])
def test_monotone_with_weights_of_both_signs(tmp_path, activation, direction, expected):
    """The second neuron falls with input 0, but the first rises faster wherever it does."""
    layers = [
        (np.array([[1, 0.3, -0.2], [1, 0.3, -0.2], [0, 1, 1]]), np.array([0.3, -0.1, 0])),
        (np.array([[3, -0.5, 1]]), np.zeros(1)),
    ]
    conditions = ["(>= X_0 X_3)", "(= X_1 X_4)", "(= X_2 X_5)", f"({direction} Y_0 Y_1)"]
    if activation == "Relu":
        layers[0][1][0] = 2.0  # so that the slope is nowhere exactly 0
    assert at_two_inputs(tmp_path, layers, conditions, activation) == expected


@pytest.mark.parametrize(("tolerance", "expected"), [(0.02, "holds"), (0.001, "violated")])
def test_close_inputs_give_close_outputs(tmp_path, tolerance, expected):
    conditions = [f"(<= -0.002 (- X_{i} X_{i + 3}) 0.002)" for i in range(3)]
    assert at_two_inputs(tmp_path, network(3, 12, 12, 1), [*conditions, twins.apart(tolerance)]) == expected


@pytest.mark.parametrize("name", ["monotone_twin", "global_robust"])
def test_the_reported_cases(tmp_path, shared, name):
    assert verdict(tmp_path, shared / "reported" / f"{name}.onnx", shared / "reported" / f"{name}.vnnlib") == "holds"


def test_one_network_is_not_taken_for_two(tmp_path):
    model = twins.write_model(tmp_path / "f.onnx", [network(5, 50, 50, 2)])
    query = twins.write_query(tmp_path / "q.vnnlib", *box(5), 2, [twins.apart(9)])
    space = space_of(read_claim(model, query, None).obligations[0])
    assert find_relation(space, space.roots()) is None


@pytest.mark.parametrize(("bits", "margin"), [(None, 0), (None, 1e-6), (14, 0.02)])
def test_a_copy_gives_the_same_labels(tmp_path, bits, margin):
    """No one term can be bounded here: only the sum of the two networks' leads is small."""
    layers = network(16, 16, 16, 2)
    layers[-1][1][0] += 1
    model = twins.write_model(tmp_path / "f.onnx", [layers, twins.quantised(layers, bits) if bits else layers])
    differ = f"(or (and (> (- Y_0 Y_1) {margin:f}) (>= Y_3 Y_2)) (and (> (- Y_1 Y_0) {margin:f}) (>= Y_2 Y_3)))"
    assert verdict(tmp_path, model, twins.write_query(tmp_path / "q.vnnlib", *box(16), 4, [differ])) == "holds"


@pytest.mark.parametrize(("element_type", "bits", "tolerance"), [("float32", 7, 0.37), ("real", 13, 0.006)])
def test_products_prove_what_no_splits_of_many_inputs_would(tmp_path, element_type, bits, tolerance):
    layers = network(24, 16, 16, 1)
    query = twins.write_agreement(tmp_path / "q.vnnlib", *box(24), tolerance, element_type)
    assert verdict(tmp_path, two_files(tmp_path, layers, twins.quantised(layers, bits)), query) == "holds"
    [relation] = json.loads((tmp_path / "a.json").read_text())["proofs"][0]["rules"]
    assert "products" in [rule["kind"] for rule in relation["rules"]]

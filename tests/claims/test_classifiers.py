"""Heads: a softmax, a sigmoid of one logit or a label is certified by its scores, and never beyond what is true."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import outward
from onnx_comparison import untyped
from onnx_models import Net, as_model, run_onnxruntime, single
from outward.claims.networks.classifiers import classifier
from outward.claims.networks.heads import softmax_slack
from outward.claims.networks.network import NetworkClaim
from outward.errors import InputError
from outward.formats.vnnlib import read_property
from outward.kernel.graph.nodes import ancestors
from outward_trainer import certify_dataset, prove


def accuracy(tmp_path, net, x, labels, radius="0", arithmetic="float32", outputs=()):
    path, output = net.save(tmp_path / "m.onnx", *outputs), tmp_path / f"{arithmetic}{radius}.json"
    options = {"valid_range": None, "arithmetic": arithmetic, "timeout": 1, "jobs": 1}
    details = certify_dataset(path, np.float32(x), np.array(labels), radius, output, **options).details
    return details["certified_accuracy"], details["refuted_accuracy"]


def chain(shape, *ops):
    net, last = Net(x=shape), "x"
    for op in ops:
        last = net.add(op, last, **({"axis": 1} if op == "ArgMax" else {}))
    return net


@pytest.mark.parametrize("head", [["Softmax"], ["LogSoftmax"], ["Softmax", "ArgMax"], ["Softmax", "Flatten"]])
def test_scores_that_a_float32_softmax_ties_are_not_certified(tmp_path, head):
    x = [[0, 1e-9, -5], [0, 200, 199]]
    [tied] = run_onnxruntime(single("Softmax", [1, 3]), np.float32(x[0]))[0]
    assert tied[0] == tied[1]
    assert accuracy(tmp_path, chain([1, 3], *head), x, [1, 1]) == (0.5, 0)
    assert accuracy(tmp_path, chain([1, 3], *head), x, [1, 1], arithmetic="real") == (1, 0)


@given(st.sampled_from(["Softmax", "LogSoftmax"]), st.lists(st.floats(-200, 200, width=32), min_size=2, max_size=20))
def test_a_lead_of_the_gap_survives_onnxruntimes_softmax(op, scores):
    x = np.float32(scores)
    x[0] = np.nextafter(np.float32(float(x.max()) + 2 * softmax_slack(len(x))), np.float32(np.inf))
    [y] = run_onnxruntime(single(op, [len(x)]), x)
    assert y[0] > y[1:].max()


def test_saturated_sigmoids_tie_in_float32(tmp_path):
    net = chain([1, 2], "Sigmoid", "ArgMax")
    assert run_onnxruntime(untyped(net.proto()), np.float32([30, 40]))[0] == 0
    assert accuracy(tmp_path, net, [[30, 40], [-1, 1]], [1, 1]) == (0.5, 0)


def test_a_sigmoid_of_one_logit(tmp_path):
    net, x = chain([1, 1], "Sigmoid"), [[-50], [50], [1e-9], [1]]
    assert accuracy(tmp_path, net, x, [0, 1, 1, 0]) == (0.5, 0.25)
    assert accuracy(tmp_path, net, x, [0, 1, 1, 0], arithmetic="real") == (0.75, 0.25)
    assert accuracy(tmp_path, net, x, [False, True, True, True], radius="2") == (0.5, 0.5)


def test_a_threshold_is_the_models_own(tmp_path):
    net = chain([1, 1], "Sigmoid")
    net.add("Cast", net.add("Greater", "n0", 0.9), to=7)
    assert accuracy(tmp_path, net, [[1], [3], [1]], [0, 1, 1]) == (2 / 3, 1 / 3)


def test_a_softmax_over_another_axis_is_not_taken_off():
    net = Net(x=[1, 3])
    net.add("Softmax", "x", axis=0)
    assert [layer.op for layer in classifier(as_model(net.proto())).body.layers] == ["Softmax"]


def test_rearranged_probabilities_keep_their_new_order(tmp_path):
    net = chain([1, 3], "Softmax")
    net.add("Gather", "n0", [2, 0, 1], axis=1)
    assert accuracy(tmp_path, net, [[0, 0, 3]], [0]) == (1, 0)


def test_labels_are_the_models_own(tmp_path):
    net = chain([1, 3], "ArgMax")
    net.add("Gather", [7, 2, 0], "n0")
    x = np.eye(3, dtype=np.float32)
    assert accuracy(tmp_path, net, x, [7, 2, 2]) == (2 / 3, 1 / 3)
    gate = {"model": tmp_path / "m.onnx", "eps": 0, "valid_range": None}
    assert outward.check(tmp_path / "float320.json", data=(x, np.array([7, 2, 2])), **gate)
    assert "label of image 0" in outward.check(tmp_path / "float320.json", data=(x, np.array([0, 2, 2])), **gate).reason
    with pytest.raises(InputError, match="label 1 is none of the model's"):
        accuracy(tmp_path, net, x, [0, 1, 2])


def test_a_second_output_is_not_counted_as_classes(tmp_path):
    net = chain([1, 2], "Relu", "Softmax", "Tanh")
    assert accuracy(tmp_path, net, [[0, 1]], [1], outputs=("n0", "n1")) == (1, 0)
    with pytest.raises(InputError, match="2 outputs"):
        accuracy(tmp_path, net, [[0, 1]], [1], outputs=("n1", "n2"))


def query(tmp_path, sides, unsafe):
    lines = [f"(declare-const {name}_{i} Real)" for name in "XY" for i in range(len(sides))]
    lines += [f"(assert (>= X_{i} {lo}))(assert (<= X_{i} {hi}))" for i, (lo, hi) in enumerate(sides)]
    (tmp_path / "p.vnnlib").write_text("\n".join([*lines, f"(assert {unsafe})"]))
    return tmp_path / "p.vnnlib"


WIDE, UNDERFLOWING = [(1, 90), (-90, 0.99), (-90, 0.99)], [(0, 0), (-300, -250), (-240, -200)]
NOT_FIRST, SECOND = "(or (<= Y_0 Y_1) (<= Y_0 Y_2))", "(and (>= Y_1 Y_0) (>= Y_1 Y_2))"


@pytest.mark.parametrize(
    ("sides", "unsafe", "arithmetic", "verdicts"),
    [
        (WIDE, NOT_FIRST, "real", {"holds"}),
        (WIDE, NOT_FIRST, "float32", {"holds"}),
        (WIDE, SECOND, "float32", {"holds"}),
        (UNDERFLOWING, "(<= Y_2 Y_1)", "real", {"holds"}),
        (UNDERFLOWING, "(<= Y_2 Y_1)", "float32", {"unproven", "violated"}),  # both are 0
        ([(1e-9, 1e-9), (0, 0), (-1, -1)], NOT_FIRST, "float32", {"unproven", "violated"}),
        ([(0, 2), (0, 1), (0, 1)], NOT_FIRST, "float32", {"violated"}),
        ([(0.1, 0.2), (0, 0), (0, 0)], "(<= Y_0 (* 2 Y_1))", "real", {"violated"}),
        ([(0.1, 0.2), (0, 0), (0, 0)], "(<= Y_0 (+ 0.09 Y_1))", "real", {"violated"}),
    ],
)
def test_properties_that_compare_probabilities(tmp_path, sides, unsafe, arithmetic, verdicts):
    model, spec = chain([1, 3], "Softmax").save(tmp_path / "m.onnx"), query(tmp_path, sides, unsafe)
    assert prove(model, spec, tmp_path / "c.json", arithmetic=arithmetic, timeout=0.5, jobs=1).verdict in verdicts


@pytest.mark.parametrize(("axis", "restated"), [(0, False), (1, True)])
def test_only_probabilities_of_one_distribution_are_restated(tmp_path, axis, restated):
    spec = read_property(query(tmp_path, [(0, 1)] * 4, "(<= Y_2 Y_3)"))
    claim = NetworkClaim(as_model(single("Softmax", [2, 2], axis=axis)), spec, "real")
    assert (claim.output not in ancestors([claim.safety[0].terms])) == restated

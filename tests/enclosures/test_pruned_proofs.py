"""Pruning hides no overflow, and a small certificate cannot make a backward pass take much memory."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pytest

from onnx_models import Net, as_model
from outward.certificate.document import Certificate
from outward.claims.networks.network import NetworkClaim
from outward.claims.networks.operators import tensors
from outward.claims.networks.property import Box, Case, Comparison, Property
from outward.errors import InputError
from outward.kernel.arithmetic import convolution
from outward.kernel.arithmetic.convolution import Convolution
from outward.kernel.proof import tighten
from outward.kernel.proof.rules import LinearRule
from outward.kernel.proof.tighten import Targets, Tighten
from outward.kernel.proof.tree import FIRST_RULE
from outward_trainer.testing.graphs import dense_convolution
from small_claims import chain, checked, never_above, proof

ONE = np.ones((1, 1, 1, 1))


def tightened(claim, rule, reuse=False):
    steps = proof([FIRST_RULE, FIRST_RULE + 1], rules=[rule, LinearRule(reuse=reuse)])
    return Certificate(1, claim, (steps,) * len(claim.obligations))


def first_neuron(inputs, times=1):
    return Tighten((Targets(np.full(times, 2 * inputs, "i4")),))


def summed(net, x, size):
    return net.add("MatMul", net.add("Flatten", net.add("Relu", x)), np.ones((size, 1)))


def bounded(net, inputs=1, cases=1):
    box, unsafe = Box((Fraction(-1),) * inputs, (Fraction(1),) * inputs), ((inputs, Fraction(-1)),)
    case = Case((box,), ((Comparison(unsafe, Fraction(10**9), False),),))
    return NetworkClaim(as_model(net.proto()), Property(inputs, 1, (case,) * cases), "real")


def with_peak(work, *arguments):
    """The result, and the most MiB that it took."""
    tracemalloc.start()
    try:
        return work(*arguments), tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("rule", [Tighten(), Tighten((Targets(np.arange(12, dtype="i4")),))])
@pytest.mark.parametrize(("arithmetic", "verdict"), [("real", "holds"), ("float32", "unproven")])
def test_a_dead_neuron_hides_no_overflow(rule, arithmetic, verdict):
    layers = [("MatMul", [[3e38, 3e38]]), ("Relu",), ("MatMul", [[-4], [2]]), ("Relu",), ("MatMul", [[1]]), ("Relu",)]
    claim = never_above(chain(1, *layers), "0.9", 1, 1, arithmetic=arithmetic)  # in float32, -inf + inf
    assert checked(tightened(claim, rule)).verdict == verdict


@pytest.mark.parametrize("pads", [(0, 0, 0, 0), (0, 0, 256, 256)])
def test_padding_and_strides_do_not_multiply_with_the_rows(monkeypatch, pads):
    monkeypatch.setattr(convolution, "TRANSPOSE_ELEMENTS", 2**17)
    layout = (3 * ONE[None], (1, 1), (256, 256), (1, 1), pads, 2)
    map, dense = Convolution(*layout), dense_convolution(*layout)
    x, y = (np.arange(33.0 * size).reshape(3, 11, size) for size in dense.shape)
    (image, back), peak = with_peak(lambda: (map.apply(x, map.weights), map.transposed(y)))
    assert np.array_equal(image, x @ dense) and np.array_equal(back, y @ dense.T) and peak < 12


def test_filled_kernels_count_together(monkeypatch):
    monkeypatch.setattr(tensors, "MAX_WORK", 2**15)
    net, x = Net(x=[1, 1, 1, 1]), "x"
    for _ in range(3):
        x = net.add("Conv", x, ONE, strides=[128, 128], pads=[0, 0, 127, 127])
    summed(net, x, 1)
    assert "filled out to its strides" in checked(Certificate(1, bounded(net))).reason


def test_a_transpose_with_huge_patches_is_refused():
    map = Convolution(np.ones((1, 1, 2**14, 1, 1)), (1, 2**14), (1, 1), (1, 1), (0, 0, 0, 0))
    with pytest.raises(InputError, match="too large for a backward pass"):
        map.transposed(np.ones((1, 1)))


def test_the_rows_of_a_pass_allow_for_every_branch(monkeypatch):
    monkeypatch.setattr(tighten, "MAX_ROW_ELEMENTS", 2**19)
    net = Net(x=[1, 1])
    x, *branches = [net.add("Mul", "x", [factor + 2.0]) for factor in range(50)]
    for branch in branches:
        x = net.add("Sub", x, branch)
    summed(net, x, 1)
    report, peak = with_peak(checked, tightened(bounded(net), first_neuron(1, 2**17)))
    assert report and peak < 30


def test_strips_do_not_add_up_over_obligations():
    net = Net(x=[1, 1, 1023])
    kernel = net.tensor(np.ones((1, 1, 512)))
    for _ in range(12):
        net.add("Div", [1.0], net.add("Add", summed(net, net.add("Conv", "x", kernel), 512), [1.0]))
    report, peak = with_peak(checked, tightened(bounded(net, 1023), first_neuron(1023)))
    assert report.verdict != "error" and peak < 30


def test_shared_relaxations_do_not_add_up_over_obligations():
    net = Net(x=[1, 1])
    summed(net, net.add("MatMul", "x", np.ones((1, 2**13))), 2**13)
    report, peak = with_peak(checked, tightened(bounded(net, cases=60), Tighten(), reuse=True))
    assert report and peak < 30

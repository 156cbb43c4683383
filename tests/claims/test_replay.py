"""A replay is an execution: where float32 leaves no choice of order, it is onnxruntime's."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onnx_models import Net, as_model, run_onnxruntime
from outward.claims.networks.arithmetic import COMPARISONS, replayed

VALUES = st.sampled_from([0.0, 0.1, 0.2, 0.3, -0.3, 1.0, 2.0**24, 1e-8]).map(np.float32)


@pytest.mark.parametrize("comparison", sorted(COMPARISONS))
@settings(max_examples=15)
@given(VALUES, VALUES, VALUES)
def test_sums_and_comparisons(comparison, a, b, level):
    net = Net(x=[1, 2])
    total, mean = net.add("ReduceSum", "x"), net.add("ReduceMean", net.add("Abs", "x"))
    truth = net.add("Xor", net.add(comparison, total, level), net.add("Not", net.add(comparison, mean, level)))
    net.add("Concat", total, mean, net.add("Cast", truth, to=1), axis=1)
    found = replayed(as_model(net.proto()), [Fraction(float(a)), Fraction(float(b))])
    assert list(found) == run_onnxruntime(net.proto(), np.array([a, b]))[0].ravel().tolist()


def test_what_float32_would_do_otherwise_is_not_replayed():
    constants, double = Net(x=[1]), Net(x=[1])
    absorbed = constants.add("Equal", constants.add("Add", 2.0**24, 1.0), 2.0**24)
    constants.add("Add", "x", constants.add("Cast", absorbed, to=1))
    wide = double.add("Cast", "x", to=11)
    double.add("Cast", double.add("Mul", wide, wide), to=1)
    assert all(replayed(as_model(net.proto()), [Fraction(1)]) is None for net in (constants, double))

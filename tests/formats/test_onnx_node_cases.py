"""ONNX's own node tests, for every operator that we name: none is read wrongly, and nine in ten are read."""

import contextlib
from dataclasses import replace

import numpy as np
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as failures

from node_cases import node_cases
from onnx_comparison import bounds, run_by_default
from onnx_models import as_model, flat
from outward.claims.networks.lowering import Lowering, input_size
from outward.claims.networks.operators.table import OPERATORS
from outward.errors import InputError
from outward.kernel.graph.builder import Graph

# Its expected values count places beyond the padding, which onnxruntime, torch and the checker leave out.
DISPUTED = {"averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"}
CANNOT_RUN = (
    failures.Fail,
    failures.InvalidArgument,
    failures.InvalidGraph,
    failures.NotImplemented,
    failures.RuntimeException,
)


def is_read(case, computed):
    """Whether the checker reads it, with so many inputs computed. It fails if what it reads is wrong."""
    proto, x = case.model(computed)
    try:
        model = as_model(proto)
        lowering = Lowering(model, Graph(len(x)).input)
        ports, values = lowering.ports(), [lowering.read(name) for name in model.outputs]
        constant = not any(value.node for value in values)
        found = None if constant else bounds(model, x, "real")
    except InputError:
        return False
    expected = run_by_default(proto.SerializeToString(), model, x) if case.name in DISPUTED else case.outputs
    assert ports == [(y.shape, y.dtype.name) for y in expected], case.name
    wanted, tolerance = flat(expected).astype(float), 4e-3 if any(y.dtype == np.float16 for y in expected) else 1e-4
    if constant:
        given = flat([value.array for value in values]).astype(float)
        assert np.allclose(given, wanted, tolerance, tolerance, equal_nan=True), case.name
        return True
    slack = tolerance * (1 + np.abs(np.nan_to_num(wanted, posinf=0, neginf=0)))
    assert not ((wanted < found.lo - slack) | (found.hi + slack < wanted)).any(), case.name
    if not np.isfinite(found.hi - found.lo).all():  # such as the logarithm of 0: no claim could hold
        return False
    with contextlib.suppress(InputError, *CANNOT_RUN):
        rounded, executed = bounds(model, x, "float32"), flat(run_by_default(proto.SerializeToString(), model, x))
        assert not ((executed < rounded.lo) | (rounded.hi < executed)).any(), f"{case.name}, in float32"
    return True


@pytest.fixture(scope="module")
def results():
    """A case is tried with all its float inputs computed, with the first alone, and with none."""
    return {
        case.name: [is_read(case, computed) for computed in (9, 1, 0)] for case in node_cases() if case.has_our_types()
    }


def test_nine_in_ten_are_read_and_none_wrongly(results):
    read = sum(any(tries) for tries in results.values())
    print(f"{read} of {len(results)} read, of {len(node_cases())} with those of other element types")
    assert len(results) > 700
    assert read >= 0.9 * len(results)


def test_each_operator_that_has_cases_passes_one(results):
    tested = {case.op for case in node_cases() if case.name in results}
    assert tested == {case.op for case in node_cases() if any(results.get(case.name, ()))}


NUMBERS = [0, 1, -1, 2, 3, -5, 2**31, 2**63 - 1, -(2**63)]
ARRAYS = [np.zeros(shape, dtype) for shape in [(), (0,), (1,), (2, 0), (1, 1, 1)] for dtype in ("f4", "i8", "?")]


@pytest.mark.parametrize("seed", range(4))
def test_damaged_cases_raise_only_input_errors(seed):
    rng = np.random.default_rng(seed)

    def choose(*options):
        return options[rng.integers(len(options))]

    for case in node_cases()[seed::4]:
        if not case.has_our_types() or case.op not in OPERATORS or sum(x.size for x in case.inputs) > 1000:
            continue
        with contextlib.suppress(InputError):
            model = as_model(case.model(choose(0, 1, 9))[0])
            [layer], operator = model.layers, OPERATORS[case.op]
            for _ in range(6):
                numbers = [choose(*NUMBERS) for _ in range(choose(0, 1, 1, 2, 2, 4))]
                attribute = {choose("b", *operator.attributes): choose(*numbers, numbers, 0.0, -1.0, "", [0.5])}
                name = choose(*layer.inputs)
                other = choose(*ARRAYS, np.array(numbers, np.int64), np.array(numbers, np.float32))
                damaged = choose(
                    replace(model, layers=[replace(layer, attributes=layer.attributes | attribute)]),
                    replace(model, layers=[replace(layer, inputs=[choose(n, name, "") for n in layer.inputs])]),
                    replace(
                        model,
                        tensors=model.tensors | {"other": other},
                        layers=[replace(layer, inputs=["other" if n == name else n for n in layer.inputs])],
                    ),
                )
                with contextlib.suppress(InputError), np.errstate(all="ignore"):
                    Lowering(damaged, Graph(input_size(model)).input, choose("real", "float32")).output()

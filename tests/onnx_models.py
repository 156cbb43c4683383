"""Small ONNX models for tests, and two ways to evaluate one: onnxruntime and the checker."""

import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

from outward.claims.networks.lowering import input_size, lower
from outward.formats.onnx_file import read_model
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.graph.builder import Graph
from outward.kernel.proof.points import bounds_on

LEVELS = onnxruntime.GraphOptimizationLevel
INPUT_TYPES = {"tensor(float16)": "f2", "tensor(float)": "f4", "tensor(double)": "f8"}


class Net:
    """`net = Net(x=[1, 3]); net.add("Relu", net.add("MatMul", "x", weights)); net.save(path)`."""

    def __init__(self, opset=18, dtype=np.float32, **inputs):
        self.opset, self.dtype, self.inputs = opset, np.dtype(dtype), inputs
        self.nodes, self.tensors = [], []

    def tensor(self, value):
        """A name as it is, None as an input left out, and anything else as a new initializer."""
        if value is None or isinstance(value, str):
            return value or ""
        array = np.asarray(value)
        array = array.astype(self.dtype) if array.dtype.kind == "f" else array
        self.tensors.append(numpy_helper.from_array(array, f"w{len(self.tensors)}"))
        return self.tensors[-1].name

    def add(self, op, *inputs, **attributes):
        name = f"n{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, list(map(self.tensor, inputs)), [name], name, **attributes))
        return name

    def split(self, parts, *inputs, **attributes):
        self.add("Split", *inputs, **attributes)
        self.nodes[-1].output.extend(f"{self.nodes[-1].name}_{number}" for number in range(1, parts))
        return list(self.nodes[-1].output)

    def proto(self, *outputs):
        """The outputs default to the last node's."""
        kind = helper.np_dtype_to_tensor_dtype(self.dtype)
        inputs = [helper.make_tensor_value_info(name, kind, shape) for name, shape in self.inputs.items()]
        results = [helper.make_tensor_value_info(name, kind, None) for name in outputs or self.nodes[-1].output[:1]]
        graph = helper.make_graph(self.nodes, "test", inputs, results, self.tensors)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=8)

    def save(self, path, *outputs):
        Path(path).write_bytes(self.proto(*outputs).SerializeToString())
        return path


def single(op, shape, *operands, opset=18, **attributes):
    """One node, whose first input is x."""
    net = Net(opset, x=shape)
    net.add(op, "x", *operands, **attributes)
    return net.proto()


def mlp(sizes, activation="Relu", seed=0):
    """A Net of Gemm layers with random weights."""
    rng, net, last = np.random.default_rng(seed), Net(x=[1, sizes[0]]), "x"
    for n, m in pairwise(sizes):
        last = net.add(activation, last) if net.nodes else last
        last = net.add("Gemm", last, rng.normal(size=(n, m)) / n**0.5, rng.normal(size=m) / 4)
    return net


def as_model(proto):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        path.write_bytes(proto.SerializeToString())
        return read_model(path)


def open_session(source, level=LEVELS.ORT_ENABLE_ALL, saved_at=""):
    """Of a file or its bytes. With no `level`, only the threads and the logging differ from onnxruntime's defaults."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level, options.optimized_model_filepath = level, saved_at
    return onnxruntime.InferenceSession(source, options)


def run_flat(session, x, shapes=None):
    """The outputs at the flat input x. Without `shapes`, each dynamic axis is 1."""
    feed = {}
    for number, port in enumerate(session.get_inputs()):
        shape = shapes[number] if shapes else [size if isinstance(size, int) else 1 for size in port.shape]
        part, x = np.split(x, [int(np.prod(shape))])
        feed[port.name] = part.reshape(shape).astype(INPUT_TYPES[port.type], copy=False)
    return session.run(None, feed)


def run_onnxruntime(proto, x, optimize=False):
    level = LEVELS.ORT_ENABLE_BASIC if optimize else LEVELS.ORT_DISABLE_ALL
    return run_flat(open_session(proto.SerializeToString(), level), x)


def flat(arrays):
    return np.concatenate([np.ravel(array) for array in arrays])


def lowered(model, arithmetic="real"):
    return lower(model, Graph(input_size(model)).input, arithmetic)


def enclosure(model, x, arithmetic="real"):
    """Interval bounds on the outputs at the flat input x."""
    with np.errstate(all="ignore"):
        return bounds_on(lowered(model, arithmetic), Interval.of(x[None]))[0]

"""Every supported ONNX operator, with the inputs and attributes that it may have."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from outward.claims.networks.operators import elementwise, movement, products, windows
from outward.claims.networks.operators.tensors import Tensor

OPSETS = range(7, 30)
FLAG, INT, INTS, FLOAT, TEXT = "0 or 1", "an integer", "a list of integers", "a finite float32", "a string"


class Operator(NamedTuple):
    function: Callable[..., Tensor]  # of a Builder, the inputs in order and the attributes by name
    required: int = 1  # inputs
    optional: int = 0
    attributes: Mapping[str, str] = {}
    outputs: int = 1  # those after the first may be named, but not read
    moved_at: int = 0  # before this opset, the inputs after the first were the attributes `moved`
    moved: Mapping[str, str] = {}


_WINDOW = {"auto_pad": TEXT, "dilations": INTS, "kernel_shape": INTS, "pads": INTS, "strides": INTS}
_NORMALIZATION = {"epsilon": FLOAT, "momentum": FLOAT, "spatial": FLAG, "training_mode": FLAG}

OPERATORS = {
    "Add": Operator(elementwise.add, 2),
    "AveragePool": Operator(windows.average_pool, attributes=_WINDOW | {"ceil_mode": FLAG, "count_include_pad": FLAG}),
    "BatchNormalization": Operator(elementwise.batch_normalization, 5, 0, _NORMALIZATION),
    "Clip": Operator(elementwise.clip, 1, 2, moved_at=11, moved={"min": FLOAT, "max": FLOAT}),
    "Concat": Operator(movement.concat, attributes={"axis": INT}),  # and any number of further inputs
    "Conv": Operator(windows.convolution, 2, 1, _WINDOW | {"group": INT}),
    "Div": Operator(elementwise.divide, 2),
    "Dropout": Operator(movement.dropout, 1, 2, {"seed": INT}, outputs=2, moved_at=12, moved={"ratio": FLOAT}),
    "Exp": Operator(elementwise.exp),
    "Flatten": Operator(movement.flatten, attributes={"axis": INT}),
    "Gather": Operator(movement.gather, 2, 0, {"axis": INT}),
    "Gemm": Operator(products.gemm, 2, 1, {"alpha": FLOAT, "beta": FLOAT, "transA": FLAG, "transB": FLAG}),
    "GlobalAveragePool": Operator(windows.global_average_pool),
    "Identity": Operator(movement.identity),
    "LeakyRelu": Operator(elementwise.leaky_relu, attributes={"alpha": FLOAT}),
    "MatMul": Operator(products.matmul, 2),
    "MaxPool": Operator(windows.max_pool, attributes=_WINDOW | {"ceil_mode": FLAG, "storage_order": FLAG}, outputs=2),
    "Mul": Operator(elementwise.multiply, 2),
    "Neg": Operator(elementwise.negate),
    "Pad": Operator(movement.pad, 2, 2, {"mode": TEXT}, moved_at=11, moved={"pads": INTS, "value": FLOAT}),
    "Relu": Operator(elementwise.relu),
    "Reshape": Operator(movement.reshape, 2, 0, {"allowzero": FLAG}),
    "Shape": Operator(movement.shape, attributes={"start": INT, "end": INT}),
    "Sigmoid": Operator(elementwise.sigmoid),
    "Slice": Operator(movement.sliced, 3, 2, moved_at=10, moved={"starts": INTS, "ends": INTS, "axes": INTS}),
    "Squeeze": Operator(movement.squeeze, 1, 1, moved_at=13, moved={"axes": INTS}),
    "Sub": Operator(elementwise.subtract, 2),
    "Tanh": Operator(elementwise.tanh),
    "Transpose": Operator(movement.transpose, attributes={"perm": INTS}),
    "Unsqueeze": Operator(movement.unsqueeze, 2, moved_at=13, moved={"axes": INTS}),
}

"""The ai.onnx.ml domain, as skl2onnx writes scalers, linear models and pipelines.

A label that is a string stands for its place in the model's list of labels.
"""

from collections.abc import Sequence

import numpy as np

from outward.claims.networks import float32
from outward.claims.networks.model import ML
from outward.claims.networks.operators.conversions import converted
from outward.claims.networks.operators.labels import looked_up
from outward.claims.networks.operators.signature import FLOAT, FLOATS, INT, INTS, TEXT, TEXTS, Operator
from outward.claims.networks.operators.tensors import Builder, Tensor, floats
from outward.errors import require
from outward.kernel.graph.nodes import Node

FLOAT32 = np.dtype(np.float32)
LAST_AXIS = Tensor(np.array([-1]))


def as_rows(x: Tensor) -> Tensor:
    require(len(x.shape) in (1, 2) and x.array.size, "the input must be rows of features")
    return x.moved(np.atleast_2d(x.array))


def class_labels(numbers: Sequence[int], strings: Sequence[str]) -> Sequence[int]:
    require(not (numbers and strings), "it has two lists of labels")
    return numbers or range(len(strings))


def scaler(b: Builder, x: Tensor, offset: Sequence[float] = (), scale: Sequence[float] = ()) -> Tensor:
    features = as_rows(x).shape[1]
    require(len(offset) == len(scale) and len(scale) in (1, features), "offset and scale do not fit the features")
    return b.call("Mul", b.call("Sub", x, floats(offset)), floats(scale)).typed(FLOAT32)


def normalizer(b: Builder, x: Tensor, norm: str = "MAX") -> Tensor:
    """A row of zeros is left undefined. For L2, onnxruntime takes the root of x²/Σx² (lemma `float32-normalizer`)."""
    require(norm in ("L1", "L2"), "runtimes disagree on the norm MAX; use L1 or L2")
    as_rows(x)

    def slipped(node: Node) -> Node:
        return float32.plus(node, b.graph.noise(node, float32.gamma(2), 2.0**-62, float32.LARGEST))

    size = b.call(f"Reduce{norm}", x, LAST_AXIS)
    if b.rounds and norm == "L2":
        return b.each(slipped, b.call("Div", b.each(slipped, x), size)).typed(FLOAT32)
    return b.call("Div", x, size).typed(FLOAT32)


def binarizer(b: Builder, x: Tensor, threshold: float = 0.0) -> Tensor:
    return converted(b, b.call("Greater", x, floats(threshold)).typed(np.dtype(bool)), b.type_of(x))


def imputer(
    b: Builder, x: Tensor, imputed_value_floats: Sequence[float] = (), replaced_value_float: float = 0.0
) -> Tensor:
    """The reader has made an Identity of one that replaces NaN."""
    require(len(imputed_value_floats) in (1, as_rows(x).shape[1]), "the imputed values do not fit the features")
    return b.call("Where", b.call("Equal", x, floats(replaced_value_float)), floats(imputed_value_floats), x)


def linear_regressor(
    b: Builder,
    x: Tensor,
    coefficients: Sequence[float] = (),
    intercepts: Sequence[float] = (),
    targets: int = 1,
    post_transform: str = "NONE",
) -> Tensor:
    rows = as_rows(converted(b, x, FLOAT32))
    fitting = 0 < len(coefficients) == targets * rows.shape[1] and len(intercepts) in (0, targets)
    require(fitting, "the coefficients and intercepts do not fit the features")
    require(post_transform == "NONE", f"the post_transform {post_transform!r} is not supported")
    weights = Tensor(floats(coefficients).array.reshape(targets, -1))
    return b.call("Gemm", rows, weights, floats(intercepts) if intercepts else None, transB=1).typed(FLOAT32)


def linear_classifier(
    b: Builder,
    x: Tensor,
    coefficients: Sequence[float] = (),
    intercepts: Sequence[float] = (),
    classlabels_ints: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    multi_class: int = 0,
    post_transform: str = "NONE",
) -> list[Tensor]:
    """The label is that of the largest score before the transform."""
    classes = class_labels(classlabels_ints, classlabels_strings)
    require(len(classes) == len(intercepts) > 1, "it needs a row of coefficients and an intercept for each class")
    require(
        post_transform in ("NONE", "LOGISTIC", "SOFTMAX"), f"the post_transform {post_transform!r} is not supported"
    )
    require(x.node, "the input must depend on the model's")
    scores = linear_regressor(b, x, coefficients, intercepts, len(classes))
    label = looked_up(b, classes, b.call("ArgMax", scores, axis=1, keepdims=0))
    if post_transform != "NONE":
        scores = b.call("Sigmoid" if post_transform == "LOGISTIC" else "Softmax", scores)
    return [label, scores.typed(FLOAT32)]


def feature_extractor(b: Builder, x: Tensor, indices: Tensor) -> Tensor:
    """Gathers along the last axis. With computed indices, it names labels."""
    require(x.shape, "the input is a scalar")
    indices = indices.moved(indices.array.ravel())
    if indices.node:
        require(x.is_integer() and len(x.shape) == 1, "computed indices can only pick from a constant list of labels")
        picked = looked_up(b, x.array, indices).typed(x.array.dtype)
    else:
        require(indices.array.min(initial=0) >= 0, "an index is negative")
        picked = b.call("Gather", x, indices, axis=-1)
    return picked.moved(np.atleast_2d(picked.array))


def label_encoder(b: Builder, x: Tensor, keys_int64s: Sequence[int] = (), values_strings: Sequence[str] = ()) -> Tensor:
    """Only as the reader writes a lookup in a tensor of strings."""
    fitting = x.node and values_strings and list(keys_int64s) == list(range(len(values_strings)))
    require(fitting, "it may only name the result of ArgMax")
    return looked_up(b, keys_int64s, x.moved(x.array.reshape(1, -1)))


def zip_map(
    b: Builder, x: Tensor, classlabels_int64s: Sequence[int] = (), classlabels_strings: Sequence[str] = ()
) -> Tensor:
    """The values of the maps, in the order of the labels."""
    rows = as_rows(x)
    require(rows.shape[1] == len(classlabels_int64s) + len(classlabels_strings), "it needs a label for each column")
    return rows


_LINEAR = {"coefficients": FLOATS, "intercepts": FLOATS, "post_transform": TEXT}
_CLASSES = {"classlabels_ints": INTS, "classlabels_strings": TEXTS, "multi_class": INT}

OPERATORS = {
    f"{ML}ArrayFeatureExtractor": Operator(feature_extractor, 2),
    f"{ML}Binarizer": Operator(binarizer, attributes={"threshold": FLOAT}),
    f"{ML}Imputer": Operator(imputer, attributes={"imputed_value_floats": FLOATS, "replaced_value_float": FLOAT}),
    f"{ML}LabelEncoder": Operator(label_encoder, attributes={"keys_int64s": INTS, "values_strings": TEXTS}),
    f"{ML}LinearClassifier": Operator(linear_classifier, attributes=_LINEAR | _CLASSES, outputs=2),
    f"{ML}LinearRegressor": Operator(linear_regressor, attributes=_LINEAR | {"targets": INT}),
    f"{ML}Normalizer": Operator(normalizer, attributes={"norm": TEXT}),
    f"{ML}Scaler": Operator(scaler, attributes={"offset": FLOATS, "scale": FLOATS}),
    f"{ML}ZipMap": Operator(zip_map, attributes={"classlabels_int64s": INTS, "classlabels_strings": TEXTS}),
}

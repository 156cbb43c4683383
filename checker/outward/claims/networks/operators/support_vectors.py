"""Support vector machines of the ai.onnx.ml domain, as skl2onnx writes SVR and an SVC of two classes."""

from collections.abc import Sequence
from typing import Any

from outward.claims.networks.model import ML
from outward.claims.networks.operators.conversions import converted
from outward.claims.networks.operators.labels import looked_up
from outward.claims.networks.operators.signature import FLAG, FLOATS, INT, INTS, TEXT, TEXTS, Operator
from outward.claims.networks.operators.tabular import FLOAT32, LAST_AXIS, as_rows, class_labels
from outward.claims.networks.operators.tensors import Builder, Tensor, floats
from outward.errors import require


def regressor(
    b: Builder,
    x: Tensor,
    coefficients: Sequence[float] = (),
    support_vectors: Sequence[float] = (),
    rho: Sequence[float] = (),
    n_supports: int = 0,
    kernel_type: str = "LINEAR",
    kernel_params: Sequence[float] = (),
    one_class: int = 0,
    post_transform: str = "NONE",
) -> Tensor:
    """Σ coefficient·kernel(x, vector) + rho."""
    rows = as_rows(converted(b, x, FLOAT32))
    require(not one_class and post_transform == "NONE", "one_class and a post_transform are not supported")
    fitting = 0 < n_supports == len(coefficients) and len(support_vectors) == n_supports * rows.shape[1]
    require(fitting and len(rho) == 1 and len(kernel_params) == 3, "its attributes do not fit the features")
    vectors = Tensor(floats(support_vectors).array.reshape(n_supports, -1))
    kernels = _kernels(b, rows, vectors, kernel_type, *kernel_params)
    return b.call("Gemm", kernels, Tensor(floats(coefficients).array[:, None]), floats(rho)).typed(FLOAT32)


def _kernels(b: Builder, rows: Tensor, vectors: Tensor, kind: str, gamma: float, shift: float, degree: float) -> Tensor:
    """For each row and support vector."""
    require(kind in ("LINEAR", "POLY", "RBF", "SIGMOID"), f"the kernel_type {kind!r} is unknown")
    if kind == "LINEAR":
        return b.call("Gemm", rows, vectors, transB=1)
    if kind == "RBF":
        differences = b.call("Sub", rows.moved(rows.array[:, None]), vectors)
        distances = b.call("ReduceSumSquare", differences, LAST_AXIS, keepdims=0)
        return b.call("Exp", b.call("Mul", distances, floats(-gamma)))
    products = b.call("Gemm", rows, vectors, floats(shift), alpha=gamma, transB=1)
    return b.call("Pow", products, floats(degree)) if kind == "POLY" else b.call("Tanh", products)


def as_regression(attributes: dict[str, Any]) -> dict[str, Any]:
    """A classifier's attributes, for the regression whose sign chooses its class."""
    kept = {key: value for key, value in attributes.items() if key in _MACHINE}
    return kept | {"n_supports": sum(attributes.get("vectors_per_class", ()))}


def classifier(b: Builder, x: Tensor, **attributes: Any) -> list[Tensor]:
    """The first class is the one where the regression s is above 0. Its scores are −s and s."""
    classes = class_labels(attributes.get("classlabels_ints", ()), attributes.get("classlabels_strings", ()))
    counts = attributes.get("vectors_per_class", ())
    require(len(classes) == len(counts) == 2 and min(counts) >= 0, "only a machine of two classes is supported")
    require(not (attributes.get("prob_a") or attributes.get("prob_b")), "its probabilities are not supported")
    require(min(attributes.get("coefficients", ()), default=0) < 0, "no coefficient is negative")
    require(x.node, "the input must depend on the model's")
    score = regressor(b, x, **as_regression(attributes))
    both = b.call("Concat", b.call("Neg", score), score, axis=1)
    return [looked_up(b, classes[::-1], b.call("ArgMax", both, axis=1, keepdims=0)), both.typed(FLOAT32)]


_MACHINE = dict.fromkeys(("coefficients", "kernel_params", "rho", "support_vectors"), FLOATS)
_MACHINE |= {"kernel_type": TEXT, "post_transform": TEXT}
_CLASSES = {"classlabels_ints": INTS, "classlabels_strings": TEXTS, "vectors_per_class": INTS}

OPERATORS = {
    f"{ML}SVMClassifier": Operator(
        classifier, attributes=_MACHINE | _CLASSES | {"prob_a": FLOATS, "prob_b": FLOATS}, outputs=2
    ),
    f"{ML}SVMRegressor": Operator(regressor, attributes=_MACHINE | {"n_supports": INT, "one_class": FLAG}),
}

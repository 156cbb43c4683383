"""Every supported ONNX operator. Each module declares its own, and all that none declares is refused."""

from collections import Counter
from collections.abc import Sequence

from outward.claims.networks.operators import (
    activations,
    attention,
    conditions,
    constants,
    conversions,
    convolutions,
    einsum,
    elementwise,
    folding,
    functions,
    indexing,
    labels,
    movement,
    normalizations,
    products,
    quantization,
    recurrences,
    reductions,
    resizing,
    sequences,
    softmax,
    sorting,
    support_vectors,
    tabular,
    windows,
)
from outward.claims.wording import counted
from outward.errors import require

OPSETS = range(7, 30)
MODULES = (
    activations,
    attention,
    conditions,
    constants,
    conversions,
    convolutions,
    einsum,
    elementwise,
    functions,
    indexing,
    labels,
    movement,
    normalizations,
    products,
    quantization,
    recurrences,
    reductions,
    resizing,
    sequences,
    softmax,
    sorting,
    support_vectors,
    tabular,
    windows,
)
OPERATORS = {name: operator for module in MODULES for name, operator in module.OPERATORS.items()}
SUPPORTED = frozenset({*OPERATORS, *folding.RULES, "If"})
# Certificates of format 1 number the neurons of models that have only these, with no float arithmetic folded.
FIRST_OPERATORS = frozenset(
    """Add AveragePool BatchNormalization Clip Concat Conv Div Dropout Exp Flatten Gather Gemm GlobalAveragePool
    Identity LeakyRelu MatMul MaxPool Mul Neg Pad Relu Reshape Shape Sigmoid Slice Squeeze Sub Tanh Transpose
    Unsqueeze""".split()  # noqa: SIM905
)


def require_supported(unsupported: Sequence[str]) -> None:
    """Takes the operator of each node that is not supported, and names them all at once."""
    counts = sorted(Counter(unsupported).items())
    listed = ", ".join(f"{repr(op[:60])[1:-1]} ({counted(nodes, 'node')})" for op, nodes in counts)
    require(not counts, f"{'these operators are' if len(counts) > 1 else 'this operator is'} not supported: {listed}")

"""Numbers, intervals and the primitives of a graph."""

from outward.kernel.arithmetic import elementary
from outward.kernel.arithmetic.ball import Ball, lowest_shift
from outward.kernel.arithmetic.convolution import Convolution, Pair
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import LinearMap, Matrix
from outward.kernel.arithmetic.rounding import Array, float_above, float_below, require_ieee_defaults
from outward.kernel.arithmetic.sparse_matrix import SparseMatrix
from outward.kernel.graph import nodes
from outward.kernel.graph.builder import MAX_ELEMENTS, Graph
from outward.kernel.graph.derivatives import Jets
from outward.kernel.graph.formulas import NAME, RESERVED
from outward.kernel.graph.functions import FUNCTIONS, Function, Power
from outward.kernel.graph.functions.function import Relaxation
from outward.kernel.graph.nodes import (
    Apply,
    Bilinear,
    Concat,
    Constant,
    Gather,
    Input,
    Linear,
    LogSumExp,
    Maximum,
    Node,
    Noise,
    OfTwoFactors,
    Pi,
    Product,
    Sum,
    ancestors,
    rational,
)
from outward.kernel.graph.nodes.base import Restated
from outward.kernel.graph.nodes.linear import Straight
from outward.kernel.graph.nodes.pairs import Change

__all__ = [
    "FUNCTIONS",
    "MAX_ELEMENTS",
    "NAME",
    "RESERVED",
    "Apply",
    "Array",
    "Ball",
    "Bilinear",
    "Change",
    "Concat",
    "Constant",
    "Convolution",
    "Function",
    "Gather",
    "Graph",
    "Input",
    "Interval",
    "Jets",
    "Linear",
    "LinearMap",
    "LogSumExp",
    "Matrix",
    "Maximum",
    "Node",
    "Noise",
    "OfTwoFactors",
    "Pair",
    "Pi",
    "Power",
    "Product",
    "Relaxation",
    "Restated",
    "SparseMatrix",
    "Straight",
    "Sum",
    "ancestors",
    "elementary",
    "float_above",
    "float_below",
    "lowest_shift",
    "nodes",
    "rational",
    "require_ieee_defaults",
]

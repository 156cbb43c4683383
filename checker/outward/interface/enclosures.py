"""The checker's own bounds, so that a search sees what a check will."""

from outward.kernel.arithmetic.affine_forms import Affine
from outward.kernel.arithmetic.second_order import count_symbols
from outward.kernel.arithmetic.steps import Step, Sums, pick, scatter
from outward.kernel.enclosures.affine import propagate
from outward.kernel.enclosures.exact import exact_value
from outward.kernel.enclosures.intervals import Bounds, enclose, enclose_node
from outward.kernel.enclosures.linear import ALL, Coefficients, Hint, Linearisation
from outward.kernel.enclosures.polynomial import Expansion, Polynomial
from outward.kernel.enclosures.pruning import Pruning, SparseRows, StripsMemo, vanishes
from outward.kernel.enclosures.two_passes import TwoPasses
from outward.kernel.enclosures.whole_numbers import enclose_at

__all__ = [
    "ALL",
    "Affine",
    "Bounds",
    "Coefficients",
    "Expansion",
    "Hint",
    "Linearisation",
    "Polynomial",
    "Pruning",
    "SparseRows",
    "Step",
    "StripsMemo",
    "Sums",
    "TwoPasses",
    "count_symbols",
    "enclose",
    "enclose_at",
    "enclose_node",
    "exact_value",
    "pick",
    "propagate",
    "scatter",
    "vanishes",
]

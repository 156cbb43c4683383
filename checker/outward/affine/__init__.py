"""Affine arithmetic for your own code, on the checker's outward-rounded forms. No verdict depends on this package.

`expression`, `engine` and `matrices` are what a user calls, and test its arguments. `symbols`, `columns` and `layers`
hold the numbers and do the arithmetic.
"""

from outward.affine.engine import AffineExpressionEngine
from outward.affine.expression import AffineExpression
from outward.affine.matrices import matmul_bounds

__all__ = ["AffineExpression", "AffineExpressionEngine", "matmul_bounds"]

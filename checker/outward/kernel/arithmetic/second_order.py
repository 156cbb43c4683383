"""Products of affine forms that keep their quadratic part, so that it can cancel (lemma `second-order`).

Let the inputs have the symbols ε₀ … εₙ₋₁. The next n(n + 1)/2 symbols then stand for εᵢεⱼ with i < j, and for
2εᵢ² − 1, in the order of `np.triu_indices`. Each lies in [−1, 1], so every other operation treats it as any symbol.
"""

import numpy as np

from outward.kernel.arithmetic.affine_forms import Affine, require_room, total
from outward.kernel.arithmetic.matrix_stacks import ProductShape
from outward.kernel.arithmetic.rounding import Array, capped, gamma


def count_symbols(inputs: int) -> int:
    return inputs + inputs * (inputs + 1) // 2


def product(x: Affine, y: Affine, inputs: int, shape: ProductShape | None = None) -> Affine:
    """xy = x·y₀ + x₀·y₁ + x₁·y₁, where x₁ is the part of x in the inputs' symbols, and x₀ the rest.

    It is the elementwise product, or that of matrices of the given shape.
    """

    def first_order(a: Affine, b: Affine) -> Affine:
        return a * b if shape is None else a.matrix_product(b, shape)

    if min(len(x.slopes), len(y.slopes)) < max(inputs, 1):  # one of them is a constant
        return first_order(x, y)
    (x0, x1), (y0, y1) = _parts(x, inputs), _parts(y, inputs)
    return total([first_order(x, y0), first_order(x0, y1), _quadratic(x1, y1, shape)])


def sum_of_squares(factors: Array) -> Affine:
    """Σₖ (f[k, 0] + Σᵢ f[k, 1 + i]·εᵢ)² for each matrix f. `factors` is (boxes, elements, k, 1 + inputs)."""
    boxes, elements, count, width = factors.shape
    flat = factors.reshape(boxes, elements * count, width)
    roots = Affine(flat[..., 0], np.moveaxis(flat[..., 1:], -1, 0), np.zeros(flat.shape[:2]))
    return product(roots, roots, width - 1, ProductShape(elements, 1, count, 1))


def _parts(x: Affine, inputs: int) -> tuple[Affine, Affine]:
    """Nothing is rounded."""
    later, zero = x.slopes.copy(), np.zeros_like(x.centre)
    later[:inputs] = 0.0
    return Affine(x.centre, later, x.error), Affine(zero, x.slopes[:inputs], zero)


def _quadratic(x: Affine, y: Affine, shape: ProductShape | None) -> Affine:
    """Σ Cᵢⱼεᵢεⱼ, with Cᵢⱼ the product of x's slope i and y's slope j, and εᵢ² = ½ + ½(2εᵢ² − 1)."""
    times, inner = (np.multiply, 1) if shape is None else (shape.times, shape.inner)
    inputs = len(x.slopes)
    error = capped(gamma(4 * (inner + inputs)) * times(x.magnitude, y.magnitude))
    require_room(inputs * inputs * error.size)
    pairs, (i, j) = times(x.slopes[:, None], y.slopes[None]), np.triu_indices(inputs)
    slopes = np.zeros((count_symbols(inputs), *error.shape))
    slopes[inputs:] = np.where((i == j)[:, None, None], 0.5 * pairs[i, j], pairs[i, j] + pairs[j, i])
    return Affine(slopes[inputs:][i == j].sum(0), slopes, error)

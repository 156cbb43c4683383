"""Narrows ranges to where a convex quadratic term is met, for the hint `ellipsoid`. It is not trusted.

Write the term as ‖u‖² + remainder, where u is affine in the inputs. One form bounds the remainder from below, and so
‖u‖² from above. Then, for any λ > 0, b·u = (λ‖u‖² + b·u) − λ‖u‖², and completing the squares bounds the first part.
"""

from fractions import Fraction

import numpy as np

from outward.errors import InputError
from outward.kernel.arithmetic.polynomials import Polynomial
from outward.proved.algebra import Algebra
from outward.proved.helpers import NO_MEMBER, Form, Helpers, Script
from outward.proved.scalars import Apply

SHRINK = 2.0**-46  # of the diagonal, for each input: more than the errors of the factor, so the remainder is convex


class Ellipsoid:
    def __init__(self, term: int, algebra: Algebra, helpers: Helpers) -> None:
        self.algebra, self.helpers, scalars = algebra, helpers, helpers.scalars
        polynomial = algebra.of(term)
        self.atoms = sorted(m[0] for m in polynomial if len(m) == 2 and m[0] == m[1])
        self.factor, middle, self.level = _completed(polynomial, self.atoms)
        self.roots = [
            scalars.affine([(k, w) for k, w in zip(self.atoms, row, strict=True) if w], shift)
            for row, shift in zip(self.factor.tolist(), (-self.factor @ middle).tolist(), strict=True)
        ]
        self.less_norm = scalars.affine((scalars.once(Apply((u,), "power", 2)), -1) for u in self.roots)  # −‖u‖²
        remainder = algebra.add([(1, polynomial), (1, algebra.of(self.less_norm))])
        quadratic = [m for m in remainder if len(m) <= 2 and set(m) <= set(self.atoms)]
        entries = [(*(*m, NO_MEMBER, NO_MEMBER)[:2], scalars.affine([], remainder[m])) for m in quadratic]
        rest = scalars.affine([(term, -1), (algebra.node(remainder.without(quadratic)), 1)])
        self.norm_form = helpers.form(Form(self.less_norm, [*entries, (NO_MEMBER, NO_MEMBER, rest)]))  # type: ignore[list-item]
        self._forms: dict[int, list[int]] = {}

    def start(self, script: Script, operands: dict[int, Polynomial]) -> None:
        """Narrows the inputs, and has the script narrow each operand when it comes to that."""
        script.use([self.norm_form])
        for k in self.atoms:
            script.use(self._narrowing(k, Polynomial.variable(k)))
        for k, polynomial in operands.items():
            if k not in script.listed:
                script.narrowing[k] += self._narrowing(k, polynomial)

    def _narrowing(self, variable: int, polynomial: Polynomial) -> list[int]:
        """The variable equals the polynomial. The ellipsoid bounds its linear part, and intervals the rest."""
        direction = np.array([float(polynomial[k,]) for k in self.atoms])
        if variable in self._forms or not direction.any():
            return self._forms.get(variable, [])
        helpers, scalars, algebra = self.helpers, self.helpers.scalars, self.algebra
        slopes = np.linalg.solve(self.factor.T, direction)
        weight = float(np.linalg.norm(slopes) / (2 * np.sqrt(self.level)))
        along = [(-Fraction(b), algebra.of(u)) for b, u in zip(slopes.tolist(), self.roots, strict=True)]
        rest = algebra.node(algebra.add([(1, polynomial), *along]))

        def from_below(subject: int, sign: int) -> int:
            entries = [(u, u, scalars.affine([], weight)) for u in self.roots]
            entries += [
                (u, NO_MEMBER, scalars.affine([], sign * b)) for u, b in zip(self.roots, slopes.tolist(), strict=True)
            ]
            entries.append((NO_MEMBER, NO_MEMBER, scalars.affine([(self.less_norm, weight), (rest, sign)])))
            return helpers.form(Form(subject, entries))

        negated = scalars.affine([(variable, -1)])
        forms = [
            from_below(variable, 1),
            from_below(negated, -1),
            helpers.equation(variable, scalars.affine([(negated, -1)])),
        ]
        return self._forms.setdefault(variable, forms)


def _completed(polynomial: Polynomial, atoms: list[int]) -> tuple[np.ndarray, np.ndarray, float]:
    """R, x₀ and ℓ, such that the polynomial's quadratic part in the atoms is nearly ‖R(x − x₀)‖² − ℓ."""
    matrix = np.array([[float(polynomial[min(i, j), max(i, j)]) / (1 + (i != j)) for i in atoms] for j in atoms])
    linear = np.array([float(polynomial[k,]) for k in atoms])
    try:
        factor = np.linalg.cholesky(matrix - SHRINK * len(atoms) * np.diag(matrix.diagonal())).T
        middle = np.linalg.solve(factor.T @ factor, -linear / 2)
    except (np.linalg.LinAlgError, ValueError):
        raise InputError("the ellipsoid's matrix is not definite") from None
    level = -float(polynomial[()]) - middle @ linear / 2
    if not np.isfinite([*factor.flat, *middle, level]).all():
        raise InputError("the ellipsoid's numbers are too large")
    return factor, middle, level if level > 0 else 1.0

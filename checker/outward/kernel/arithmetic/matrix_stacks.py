"""Products of stacks of matrices that are stored flat, row by row, on an array's last axis."""

from typing import NamedTuple

from outward.kernel.arithmetic.rounding import Array


class ProductShape(NamedTuple):
    """`pairs` products, each of a (rows, inner) matrix and an (inner, columns) one. Leading axes broadcast."""

    pairs: int
    rows: int
    inner: int
    columns: int

    def times(self, left: Array, right: Array) -> Array:
        return _flat(self._stack(left, self.rows, self.inner) @ self._stack(right, self.inner, self.columns))

    def transposed(self, a: Array, left: Array, right: Array) -> tuple[Array, Array]:
        """The coefficients of X in a·(X @ right), and those of Y in a·(left @ Y)."""
        a = self._stack(a, self.rows, self.columns)
        left, right = self._stack(left, self.rows, self.inner), self._stack(right, self.inner, self.columns)
        return _flat(a @ right.mT), _flat(left.mT @ a)

    def _stack(self, flat: Array, rows: int, columns: int) -> Array:
        return flat.reshape(*flat.shape[:-1], self.pairs, rows, columns)


def _flat(stack: Array) -> Array:
    *leading, pairs, rows, columns = stack.shape
    return stack.reshape(*leading, pairs * rows * columns)

"""Hints for the rule `products`. Nothing here is trusted.

Each fact is a helper that is not negative. The products that share a left factor are one helper too, so the rule's sum
is not negative by intervals. A Taylor model of degree 2, with a symbol for each input and each ReLU that bends, then
shows that it is negative. As in `check`, the facts are about the graph without its rounding errors.
"""

from collections import defaultdict
from fractions import Fraction
from typing import Any

import numpy as np

from outward.kernel.arithmetic.polynomials import ONE, ZERO, Polynomial
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.enclosures.intervals import enclose
from outward.kernel.graph import nodes as kernel
from outward.kernel.proof.cells import Cells, Space
from outward.kernel.proof.relations.products import FactKind
from outward.proved.helpers import Helpers, Law, Script
from outward.proved.scalars import Apply, Noise, Scalars
from outward.proved.twins import LinearForms, Parts, Twins
from outward.proved.wire import Request


class Facts(Twins):
    """The facts of one cell. Each variable's twin has no rounding errors, and none of the ReLUs that do not bend."""

    def __init__(self, space: Space, cell: Cells, scalars: Scalars, helpers: Helpers) -> None:
        super().__init__(helpers)
        self.terms = scalars.of(space.obligation.terms).tolist()
        self.variables = np.concatenate([scalars.of(node) for node in space.places]).tolist()
        self.linear = LinearForms(helpers, (), self.variables[: space.inputs])
        bounds = enclose(space.nodes, space.known(cell))
        narrowed = space.narrowed(cell, bounds)
        self.lo, self.hi = narrowed.lo[0].tolist(), narrowed.hi[0].tolist()
        self.relus: dict[int, int] = {}  # by the number of the argument
        self.sizes: dict[int, float] = defaultdict(float)  # about how large each error is
        for node in space.nodes:
            if isinstance(node, kernel.Apply) and node.varies and node.function.name == "relu":
                self.relus |= enumerate(scalars.of(node).tolist(), space.places[node.args[0]].start)
            elif isinstance(node, kernel.Noise):
                for k, size in zip(scalars.of(node).tolist(), bounds[node].hi[0].tolist(), strict=True):
                    self.sizes[max(self.linear.of(k))[0]] = size
        self.arguments = {relu: v for v, relu in self.relus.items()}
        moving = [self.variables[i] for i in range(space.inputs) if self.lo[i] < self.hi[i]]
        self.symbols = sorted({*moving, *(self._bent(v) for v in self.relus if self.bends(v))})

    def bends(self, v: int) -> bool:
        return v in self.relus and self.lo[v] < 0 < self.hi[v]

    def fact(self, number: int) -> int | None:
        """A variable for the fact that has this number in the rule, or None if it is 0."""
        v, kind = divmod(number, len(FactKind))
        if v >= len(self.variables):
            term = number - len(FactKind) * len(self.variables)
            return self._side(self.terms[term], -1, 0.0) if term < len(self.terms) else self.scalars.affine([], 1)
        if kind == FactKind.ABOVE_LOWER:
            return self._side(self.variables[v], 1, self.lo[v])
        if kind == FactKind.BELOW_UPPER:
            return self._side(self.variables[v], -1, self.hi[v])
        if self.bends(v):
            return self._bent(v) if kind == FactKind.VALUE else self._excess(self._bent(v))
        is_zero = v not in self.relus or (self.lo[v] >= 0) != (kind == FactKind.VALUE)
        return None if is_zero else self._side(self.variables[v], 1 if kind == FactKind.VALUE else -1, 0.0)

    def zero_product(self, v: int) -> int:
        """relu(a)·(relu(a) − a)."""
        relu = self._bent(v)
        product = self.scalars.product(relu, self._excess(relu))
        law = Law("relu squared", (Polynomial.variable(self._argument(relu)),), (relu,))
        return self._equated(product, self.scalars.affine([]), {law: ONE})

    def _of_atom(self, k: int) -> Parts:
        return Parts(ZERO, Polynomial.variable(k), ()) if isinstance(self.scalars[k], Noise) else super()._of_atom(k)

    def _of_node(self, k: int, node: Any) -> Parts:
        if (v := self.arguments.get(k)) is None:
            return super()._of_node(k, node)
        argument = self.of(node.operands[0])
        if self.lo[v] >= 0:
            error = self.linear.add([(1, argument.error), (1, Polynomial.variable(self._excess(k)))])
            return argument._replace(error=error)
        if not self.bends(v):
            return Parts(ZERO, Polynomial.variable(k), ())
        parts = super()._of_node(k, node)
        self.sizes.update((error, self._size(argument.error)) for (error,) in parts.error)
        return parts

    def _size(self, error: Polynomial) -> float:
        return sum(abs(float(error[m])) * self.sizes[m[0]] for m in error)

    def _side(self, variable: int, sign: int, end: float) -> int | None:
        """sign·(twin − end), plus the size of the error. The variable's own bound shows that it is not negative."""
        parts, add = self.of(variable), self.linear.add
        if not np.isfinite(constant := self._size(parts.error) - sign * end):
            return None
        same = add([(sign, Polynomial.variable(variable)), (-sign, parts.error), (Fraction(constant), ONE)])
        return self._equated(self.node(add([(sign, parts.twin), (Fraction(constant), ONE)])), self.node(same), {})

    def _bent(self, v: int) -> int:
        return max(self._of_atom(self.relus[v]).twin)[0]

    def _argument(self, relu: int) -> int:
        return self.scalars.operands(relu)[0]

    def _excess(self, relu: int) -> int:
        """relu(a) − a, which is relu(−a)."""
        scalars, a = self.scalars, self._argument(relu)
        mirror = scalars.once(Apply((scalars.affine([(a, -1)]),), "relu"))
        law = Law("relu mirror", (Polynomial.variable(a),), (relu, mirror))
        return self._equated(scalars.affine([(relu, 1), (a, -1)]), mirror, {law: ONE})

    def _equated(self, subject: int, value: int, uses: dict[Law, Polynomial]) -> int:
        self.helpers.narrow(subject, value, uses)
        return subject


def write_products(
    out: Request, factors: Array, multipliers: Array, space: Space, cell: Cells, scalars: Scalars, script: Script
) -> None:
    """One leaf, as `products` in driver/hints.ml reads it."""
    facts, helper = Facts(space, cell, scalars, script.helpers), script.helpers.scalars
    variables = {number: facts.fact(number) for number in np.unique(factors).tolist()}
    partners: dict[int, list[tuple[int, float]]] = defaultdict(list)
    summed: list[tuple[int, float]] = []
    for (left, right), multiplier in zip(factors.tolist(), multipliers.tolist(), strict=True):
        first, second, (v, kind) = variables[left], variables[right], divmod(left, len(FactKind))
        if facts.bends(v) and kind == FactKind.VALUE and right == left + 1:
            summed.append((facts.zero_product(v), multiplier))
        elif first is not None and second is not None and multiplier > 0:
            partners[first].append((second, multiplier))
    summed += [(helper.product(first, helper.affine(others)), 1.0) for first, others in partners.items()]
    out.wholes(script.enclose(k for k, _ in summed).steps)
    out.wholes(facts.symbols)
    out.wholes([k for k, _ in summed])
    out.floats([weight for _, weight in summed])

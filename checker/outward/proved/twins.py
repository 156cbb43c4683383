"""Shows that two variables are equal, or how they differ, by following them from the inputs. It is not trusted.

An *atom* is an input or a node that is not affine. Each atom gets a *twin*, which is the first atom that is made in the
same way from the twins of its operands. It also gets a *rate* for each of some directions d, and an *error*:

    atom = twin + Σ d·rate + error.

Forms show that each error is 0. With no directions, that equates a graph with its copy. With some, the twins are the
graph where each d is 0, and the rates say how it changes from there.
"""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from outward.errors import require
from outward.kernel.arithmetic.polynomials import ONE, ZERO, Polynomial
from outward.proved.algebra import Algebra
from outward.proved.helpers import Helpers, Law, Script
from outward.proved.scalars import Affine, Apply, Maximum, Product, Scalar


class Parts(NamedTuple):
    """Each is a linear form in variables."""

    twin: Polynomial
    error: Polynomial
    rates: tuple[Polynomial, ...]


class LinearForms(Algebra):
    def expands(self, node: Scalar) -> bool:
        return isinstance(node, Affine)


class Twins:
    def __init__(self, helpers: Helpers, directions: Sequence[int] = ()) -> None:
        self.helpers, self.scalars, self.directions = helpers, helpers.scalars, directions
        self.linear = LinearForms(helpers, (), directions)
        self.still = (ZERO,) * len(directions)
        self._parts = {d: Parts(ZERO, ZERO, tuple(ONE if d == e else ZERO for e in directions)) for d in directions}
        self._first: dict[Any, int] = {}  # by how it is made

    def assume(self, variable: int, twin: int, error: int) -> None:
        """For an input that is the sum of the other two."""
        self._parts[variable] = Parts(Polynomial.variable(twin), Polynomial.variable(error), self.still)

    def follow(self, targets: Sequence[int]) -> None:
        """Those that no direction moves go first, so that they are the twins of the others, and have tight bounds."""
        nodes, moving = Script(self.helpers, self._parts).missing(targets), set(self.directions)
        moving.update(k for k in nodes if not moving.isdisjoint(self.scalars.operands(k)))
        for k in sorted(nodes, key=moving.__contains__):
            if not isinstance(self.scalars[k], Affine):
                self._of_atom(k)

    def of(self, variable: int) -> Parts:
        form = self.linear.of(variable)
        parts = [(form[m], self._of_atom(m[0]) if m else Parts(ONE, ZERO, self.still)) for m in form]
        return self.combined(parts)

    def combined(self, parts: list[tuple[Fraction, Parts]]) -> Parts:
        add = self.linear.add
        rates = tuple(add((w, each.rates[i]) for w, each in parts) for i in range(len(self.directions)))
        return Parts(add((w, each.twin) for w, each in parts), add((w, each.error) for w, each in parts), rates)

    def equation(self, subject: int, other: int) -> int:
        """A form that gives the subject the bounds of another variable with the same twin."""
        gap = self.combined([(Fraction(1), self.of(subject)), (Fraction(-1), self.of(other))])
        require(not gap.twin, "a copy differs from its original")
        return self.helpers.equation(
            subject, self.node(self.linear.add([(1, Polynomial.variable(other)), (1, gap.error)]))
        )

    def node(self, form: Polynomial) -> int:
        return self.linear.node(form)

    def _of_atom(self, k: int) -> Parts:
        if k not in self._parts:
            node = self.scalars[k]
            is_own = not isinstance(node, Apply | Product | Maximum)  # an input, π or a rounding error
            self._parts[k] = Parts(Polynomial.variable(k), ZERO, self.still) if is_own else self._of_node(k, node)
        return self._parts[k]

    def _of_node(self, k: int, node: Any) -> Parts:
        operands = [self.of(a) for a in node.operands]
        read = tuple(each.twin for each in operands)
        made = (type(node), node[1:], frozenset(read) if isinstance(node, Product) else read)
        if made not in self._first:
            is_own = all(each.twin == self.linear.of(a) for each, a in zip(operands, node.operands, strict=True))
            starts = () if is_own else tuple(self.node(each.twin) for each in operands)
            self._first[made] = k if is_own else self.scalars.once(node._replace(operands=starts))
        if (twin := self._first[made]) == k:
            return Parts(Polynomial.variable(k), ZERO, self.still)
        change, uses = self._change(k, twin, operands)
        moves = [
            (self.scalars.product(d, self.node(rate)), -1)
            for d, rate in zip(self.directions, change.rates, strict=True)
            if rate
        ]
        error = self.scalars.affine([(k, 1), (twin, -1), *moves])
        self.helpers.narrow(error, self.node(change.error), uses)
        return Parts(Polynomial.variable(twin), Polynomial.variable(error), change.rates)

    def _change(self, k: int, twin: int, operands: list[Parts]) -> tuple[Parts, dict[Law, Polynomial]]:
        """The rates and the error of k − twin, and the laws by which that is so."""
        node: Any = self.scalars[k]
        other: Any = self.scalars[twin]
        one = Fraction(1)
        if isinstance(node, Apply):
            secant = self.helpers.secant(k, twin)
            residue = Parts(ZERO, Polynomial.variable(secant.residue), self.still)
            return self.combined([(one, self._times(secant.slope, operands[0])), (one, residue)]), {}
        if isinstance(node, Product):  # xy − x′y′ = (x − x′)·y + x′·(y − y′)
            x_twin = next(a for a in other.operands if self.linear.of(a) == operands[0].twin)
            changes = [self._times(node.operands[1], operands[0]), self._times(x_twin, operands[1])]
            return self.combined([(one, each) for each in changes]), {}
        relu, law = self._as_relu(k)
        rectified = self._of_atom(relu)
        _, twin_law = self._as_relu(twin, max(rectified.twin)[0])
        return self.combined([(one, operands[1]), (one, rectified)]), {law: ONE, twin_law: Polynomial.constant(-1)}

    def _as_relu(self, maximum: int, relu: int | None = None) -> tuple[int, Law]:
        """max(a, b) = b + relu(a − b)."""
        a, b = self.scalars.operands(maximum)
        relu = relu or self.scalars.once(Apply((self.scalars.affine([(a, 1), (b, -1)]),), "relu"))
        return relu, Law("maximum", (), (maximum, a, b, relu))

    def _times(self, factor: int, parts: Parts) -> Parts:
        def times(form: Polynomial) -> Polynomial:
            return Polynomial.variable(self.scalars.product(factor, self.node(form))) if form else ZERO

        return Parts(ZERO, times(parts.error), tuple(map(times, parts.rates)))

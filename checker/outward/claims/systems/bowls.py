"""A *bowl* is a convex quadratic that bounds W, and so its level sets, which are ellipsoids, bound those of W.

See "Answers in states" in proofs/theorems.md.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import permutations

import numpy as np

from outward.claims.systems.variables import Variables
from outward.errors import InputError
from outward.kernel.arithmetic import elementary
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.enclosures.polynomial import Expansion
from outward.kernel.graph.functions import Power
from outward.kernel.graph.nodes import Apply, Concat, Gather, Input, Linear, Node, Product, Sum, ancestors, rational

PI_FROM_BELOW = Fraction("3.14159265358979")


@dataclass(frozen=True)
class Shape:
    """What is verified of a symmetric, positive definite matrix P."""

    exact: Array  # P itself, as Fractions
    matrix: Interval
    inverse_diagonal: Interval  # its upper ends are at least the diagonal of P⁻¹
    determinant: Fraction  # at least that of P

    @staticmethod
    def of(exact: Array) -> "Shape | None":
        """With X any upper triangular matrix and ‖XᵀPX − I‖ ≤ ε < 1, P lies between (1 ± ε)·(XXᵀ)⁻¹.

        None unless that is shown. Here X is `guess`, and ε is `error`.
        """
        count, entries = len(exact), Interval.around(exact.ravel())
        matrix = Interval(entries.lo.reshape(exact.shape), entries.hi.reshape(exact.shape))
        try:
            guess = np.triu(np.linalg.inv(np.linalg.cholesky(matrix.midpoint())).T)
        except np.linalg.LinAlgError:
            return None
        right = (matrix[:, None, :] * guess.T[None]).sum()  # PX
        both = (Interval(right.lo.T, right.hi.T)[None] * guess.T[:, None]).sum()  # XᵀPX
        error = abs(both - np.eye(count)).sum().hi.max()  # the greatest row sum bounds a symmetric matrix's norm
        if not error < 0.5:
            return None
        inverse_diagonal = (Interval.of(guess) ** 2).sum() / (1 - Interval.of(error))
        determinant = (1 + Fraction(error)) ** count / math.prod(map(Fraction, guess.diagonal())) ** 2
        return Shape(exact, matrix, inverse_diagonal, determinant)

    def reach(self, height: Fraction) -> Interval:
        """Its upper ends bound each |zᵢ| where zᵀPz ≤ height."""
        return elementary.sqrt(self.inverse_diagonal * Interval.around([max(height, Fraction(0))]))

    def inner_box(self, height: Fraction) -> Array:
        """Half-widths of a box on which zᵀPz ≤ height. Any proportions would do; these suit each axis alone."""
        proportions = Interval.of(self.matrix.hi.diagonal() ** -0.5)
        at_corner = ((abs(self.matrix) * proportions).sum() * proportions).sum()
        return (proportions * elementary.sqrt(Interval.around([height]) / at_corner)).lo

    def mirrored(self, states: Sequence[int]) -> "Shape | None":
        """A form that is at least this one, and that stays the same when one of the `states` changes its sign.

        Each of their cross terms is charged to the diagonal: 2|zᵢzⱼ| ≤ zᵢ²·tᵢ/tⱼ + zⱼ²·tⱼ/tᵢ, for any t > 0.
        """
        t, form = [*map(Fraction, np.sqrt(self.matrix.hi.diagonal()))], self.exact.copy()
        for i, j in permutations(range(len(form)), 2):
            if i in states or j in states:
                form[i, i] += abs(self.exact[i, j]) * t[i] / t[j]
                form[i, j] = Fraction(0)
        return Shape.of(form)

    def squared_volume(self, height: Fraction) -> Fraction:
        """At most the square of the volume of {zᵀPz < height}."""
        count = len(self.matrix.lo)
        ball = Fraction(1 + count % 2)  # the unit ball, whose volume gains 2π/n from dimension n − 2 to n
        for dimension in range(2 + count % 2, count + 1, 2):
            ball *= 2 * PI_FROM_BELOW / dimension
        return ball**2 * height**count / self.determinant


@dataclass(frozen=True)
class Bowl:
    """q + low ≤ W ≤ q + high, for q = (x − centre)ᵀP(x − centre). `high` is None if only the first is known."""

    centre: Interval
    shape: Shape
    low: Fraction
    high: Fraction | None = None
    is_at_equilibrium: bool = False  # whether the centre is exactly x*


def exact_bowl(W: Node, names: Variables, equilibrium: list[Node]) -> Bowl | None:
    """The bowl of a W that is itself a convex quadratic in the states. Its bounds hold on the region's box."""
    count = len(names.system.states)
    form = _homogeneous_form(W, names.inputs[:count])
    if form is None or (shape := Shape.of(form[:count, :count])) is None:
        return None

    def expanded_about(centre: list[Fraction]) -> Bowl:
        """W = q + slope·(x − centre) + W(centre), and the middle term is charged to the ends."""
        point = np.array([*centre, Fraction(1)])
        image = form @ point
        ends = zip(names.box.lo[0], names.box.hi[0], centre, strict=False)
        reach = [max(abs(Fraction(lo) - x), abs(Fraction(hi) - x)) for lo, hi, x in ends]
        tilt = 2 * np.abs(image[:count]) @ np.array(reach)
        return Bowl(Interval.around(centre), shape, point @ image - tilt, point @ image + tilt)

    given = [value for value in map(rational, equilibrium) if value is not None]
    if len(given) == count and (bowl := expanded_about(given)).low == bowl.high:
        return replace(bowl, is_at_equilibrium=True)
    bottom = np.linalg.solve(shape.matrix.midpoint(), -Interval.around(form[:count, count]).midpoint())
    return expanded_about([*map(Fraction, bottom)]) if np.isfinite(bottom).all() else None


def _homogeneous_form(W: Node, states: list[Node]) -> Array | None:
    """The symmetric matrix of exact rationals for which W = (x, 1)ᵀ·matrix·(x, 1), if there is one."""
    if _degree(W) != 2:
        return None
    try:
        polynomial = Expansion(W.graph, (), (), False, 0).of(W)[0]
    except InputError:
        return None
    places, one = {x.index: i for i, x in enumerate(states)}, len(states)
    form = np.full((one + 1, one + 1), Fraction(0))
    for monomial, coefficient in polynomial.items():
        if len(monomial) > 2 or not places.keys() >= set(monomial):
            return None
        i, j, *_ = (*(places[atom] for atom in monomial), one, one)
        form[i, j] += coefficient / 2
        form[j, i] += coefficient / 2
    return form


def _degree(target: Node) -> float:
    """As it is written. It only saves the cost of expanding what cannot be a quadratic."""
    degrees: dict[Node, float] = {}
    for node in ancestors([target]):
        below = [degrees[arg] for arg in node.args]
        match node:
            case _ if not node.varies:
                degrees[node] = 0
            case Input():
                degrees[node] = 1
            case Sum() | Gather() | Concat() | Linear():
                degrees[node] = max(below)
            case Product():
                degrees[node] = sum(below)
            case Apply(function=Power(exponent=2)):
                degrees[node] = 2 * below[0]
            case _:
                return math.inf
        if degrees[node] > 2:
            return math.inf
    return degrees[target]

"""Lemma `affine-forms`, before rounding: each operation on affine forms keeps |value − centre − Σ slopes·ε| ≤ error."""

import numpy as np
import z3

from outward.kernel.arithmetic import affine_forms as affine
from outward.kernel.arithmetic.affine_forms import Affine
from outward.kernel.arithmetic.linear_maps import LinearMap, Matrix

from .controls import controls
from .solver import anything, around, assume, inside, prove, term, terms

SYMBOLS = z3.Reals("epsilon0 epsilon1")


def form():
    """Any form in two symbols, and any value that it stands for."""
    x, miss = Affine(anything(1, 1), anything(2, 1, 1), anything(1, 1)), term(anything())
    assume(-term(x.error) <= miss, miss <= term(x.error), *(z3.And(e >= -1, e <= 1) for e in SYMBOLS))
    return x, linear_part(x) + miss


def linear_part(x):
    return term(x.centre) + sum(slope * e for slope, e in zip(terms(x.slopes), SYMBOLS, strict=True))


def stands_for(x, value):
    miss = z3.simplify(value - linear_part(x), som=True)
    return [-term(x.error) <= miss, miss <= term(x.error)]


def test_the_range_holds_the_value(monkeypatch):
    def statement():
        x, value = form()
        return [inside(value, x.range())]

    prove(monkeypatch, statement)


def test_the_product(monkeypatch):
    """The range above shows that the radius bounds |value − centre|, and nothing else is used of it."""

    def loose_form():
        x, value = form()
        x.radius, offset = anything(1, 1), term(anything())
        assume(-term(x.radius) <= offset, offset <= term(x.radius))
        return x, value - linear_part(x), offset

    def statement():
        (x, miss_x, dx), (y, miss_y, dy) = loose_form(), loose_form()
        p, q, product = term(x.centre), term(y.centre), x * y
        u, v = linear_part(x) + miss_x, linear_part(y) + miss_y
        miss = q * miss_x + p * miss_y + dx * dy
        identity = z3.simplify(u * v - linear_part(product) - z3.substitute(miss, (dx, u - p), (dy, v - q)), som=True)
        return [identity == 0, *(z3.simplify(sign * miss, som=True) <= term(product.error) for sign in (1, -1))]

    prove(monkeypatch, statement)


def test_scaling(monkeypatch):
    def statement():
        (x, value), slope, shift = form(), anything(1, 1), term(anything())
        return stands_for(x.scaled(slope, around(shift, (1, 1))), term(slope) * value + shift)

    prove(monkeypatch, statement)


def test_sums(monkeypatch):
    def statement():
        (x, u), (y, v), (z, w) = form(), form(), form()
        return stands_for(affine.total([x, -y, z]), u - v + w)

    prove(monkeypatch, statement)


def test_a_linear_map(monkeypatch):
    def statement():
        (x, u), (y, v), map = form(), form(), Matrix(np.zeros((2, 1)))
        map.weights = anything(2, 1)
        parts = ((x.centre, y.centre), (x.slopes, y.slopes), (x.error, y.error))
        a, b = terms(map.weights)
        return stands_for(Affine(*(np.concatenate(part, -1) for part in parts)).mapped(map), a * u + b * v)

    prove(monkeypatch, statement)


test_controls = controls(
    (test_the_product, Affine, "__mul__", "self.radius * other.radius", "0.5 * self.radius * other.radius"),
    (test_the_product, Affine, "__mul__", "np.abs(q) * self.error", "q * self.error"),
    (test_the_product, Affine, "__mul__", "q * self.slopes", "p * self.slopes"),
    (test_scaling, Affine, "scaled", " + np.abs(radius)", ""),
    (test_a_linear_map, LinearMap, "spread", "self.magnitudes", "self.weights"),
)

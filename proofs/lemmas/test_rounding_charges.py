"""Lemmas `linear-maps`, `affine-forms` and `matrix-products`: a charge covers every rounding, its own included.

The checker's code runs on polynomials in the sizes of its operands. Each operation may be off by a relative 2⁻⁵², may
underflow, and may read a subnormal operand as zero. What is left of the charge has no negative coefficient.
"""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from sympy import QQ, ring

from outward.kernel.arithmetic import affine_forms as affine
from outward.kernel.arithmetic import linear_maps, rounding
from outward.kernel.arithmetic.affine_forms import Affine
from outward.kernel.arithmetic.linear_maps import LinearMap, Matrix
from outward.kernel.arithmetic.matrix_stacks import ProductShape
from outward.kernel.graph.nodes import Bilinear, products

from .controls import controls, demand

RING, *SIZES = ring("s:24", QQ)
ULP, TINY = QQ(1, 2**52), QQ(1, 2**1022)


class Rounded:
    """A float within `error` of an ideal value. That is `size`, or if `signed` anything from −size to size."""

    def __init__(self, size, error=RING.zero, signed=False):
        self.size, self.error, self.signed = size, error, signed

    @staticmethod
    def of(x):
        return x if isinstance(x, Rounded) else Rounded(RING(QQ(*abs(x).as_integer_ratio())), signed=x < 0)

    def _combine(self, other, operation):
        other = Rounded.of(other)
        size = operation(self.size, other.size)
        most = operation(self.size + self.error + TINY, other.size + other.error + TINY)
        return Rounded(size, most * (1 + ULP) + TINY - size, self.signed or other.signed)

    def __add__(self, other):
        return self._combine(other, lambda a, b: a + b)

    def __mul__(self, other):
        return self._combine(other, lambda a, b: a * b)

    __radd__, __rmul__, __sub__ = __add__, __mul__, __add__

    def __abs__(self):
        assert not self.error, "only an operand's size is known exactly"
        return Rounded(self.size)


class Operands:
    def __init__(self):
        self._sizes = iter(SIZES)

    def floats(self, *shape, signed=True):
        values = [Rounded(next(self._sizes), signed=signed) for _ in range(np.prod(shape))]
        return np.array(values).reshape(shape)

    def form(self, symbols, size=1):
        return Affine(self.floats(1, size), self.floats(symbols, 1, size), self.floats(1, size, signed=False))

    def matrix(self, fan_in):
        map = Matrix(np.zeros((fan_in, 1)))
        map.weights = self.floats(fan_in, 1)
        return map

    def bounds(self, size=1):
        """An interval's magnitude is at least half of its ball's centre and radius together."""
        centre, radius = self.floats(1, size), self.floats(1, size, signed=False)
        floor = Rounded.of(rounding.FLOOR).size
        magnitude = [Rounded((c.size + r.size + floor) / 2) for c, r in zip(centre.flat, radius.flat, strict=True)]
        return SimpleNamespace(ball=lambda: (centre, radius), magnitude=lambda: np.array([magnitude]))


def assert_covered(monkeypatch, operation):
    """Without its charges the code gives the error that test_affine_forms.py shows to be enough."""
    for module in (affine, linear_maps):
        monkeypatch.setattr(module, "capped", lambda error: error)
    form = operation(Operands())
    for module in (affine, linear_maps):
        monkeypatch.setattr(module, "gamma", lambda _: 0.0)
    monkeypatch.setattr(linear_maps, "floored", np.abs)
    needed, bound = operation(Operands()).error.item().size, form.error.item()
    spare = bound.size - bound.error - needed - sum(part.error for part in (*form.centre.flat, *form.slopes.flat))
    demand(not bound.signed and min(spare.coeffs()) > 0, "some rounding is not paid for")


@pytest.mark.parametrize("symbols", [0, 1, 4])
def test_the_product(monkeypatch, symbols):
    assert_covered(monkeypatch, lambda new: new.form(symbols) * new.form(symbols))


@pytest.mark.parametrize("symbols", [0, 1, 8])
def test_scaling(monkeypatch, symbols):
    assert_covered(monkeypatch, lambda new: new.form(symbols).scaled(new.floats(1, 1), new.bounds()))


@pytest.mark.parametrize("count", [2, 6])
def test_sums(monkeypatch, count):
    assert_covered(monkeypatch, lambda new: affine.total([new.form(2) for _ in range(count)]))


@pytest.mark.parametrize("fan_in", [1, 4])
def test_a_linear_map_of_forms(monkeypatch, fan_in):
    assert_covered(monkeypatch, lambda new: new.form(2, fan_in).mapped(new.matrix(fan_in)))


@pytest.mark.parametrize("fan_in", [1, 8])
def test_the_spread_of_a_linear_map(monkeypatch, fan_in):
    def image(new):
        map, centre, radius = new.matrix(fan_in), new.floats(1, fan_in), new.floats(1, fan_in, signed=False)
        return Affine(map.apply(centre, map.weights), np.zeros(0), map.spread(radius, np.abs(centre)))

    assert_covered(monkeypatch, image)


@pytest.mark.parametrize("inner", [1, 3])
def test_a_matrix_product_of_forms(monkeypatch, inner):
    shape = ProductShape(1, 1, inner, 1)
    assert_covered(monkeypatch, lambda new: new.form(1, inner).matrix_product(new.form(1, inner), shape))


@pytest.mark.parametrize("inner", [1, 4])
def test_the_interval_of_a_matrix_product(monkeypatch, inner):
    node, reaches = Bilinear(None, 0, 1, (), True, ProductShape(1, 1, inner, 1)), []

    def product(new):
        left, right = new.bounds(inner), new.bounds(inner)
        node.enclose([left, right])
        return Affine(node.shape.times(left.ball()[0], right.ball()[0]), np.zeros(0), reaches.pop())

    monkeypatch.setattr(products, "capped", lambda reach: reaches.append(reach) or reach)
    monkeypatch.setattr(products, "rounding", SimpleNamespace(gamma=lambda terms: linear_maps.gamma(terms)))
    for outward in ("sum_down", "sum_up"):
        monkeypatch.setattr(products, outward, lambda end: end)
    assert_covered(monkeypatch, product)


spread, product = partial(test_the_spread_of_a_linear_map, fan_in=2), partial(test_the_product, symbols=1)
test_controls = controls(
    (partial(test_a_matrix_product_of_forms, inner=1), Affine, "matrix_product", "left_out + rounding", "left_out"),
    (partial(test_the_interval_of_a_matrix_product, inner=1), Bilinear, "enclose", "4 * rounding", "0.5 * rounding"),
    (spread, LinearMap, "spread", "reach * (1 + relative)", "reach"),
    (spread, LinearMap, "spread", "(magnitude + FLOOR)", "magnitude"),
    (product, Affine, "__mul__", " + rounding", ""),
    (partial(test_scaling, symbols=1), Affine, "scaled", "floored(slope)", "np.abs(slope)"),
    (partial(test_sums, count=6), affine, "total", "gamma(2 * len(forms))", "2.0**-50"),
)

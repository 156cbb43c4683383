"""Lemma `semidefinite`, before rounding, for 2 × 2 matrices: a dominant rest shows Q ⪰ 0, as does a balanced Q."""

from types import SimpleNamespace

import numpy as np
import z3

from outward.kernel.arithmetic import definite
from outward.kernel.arithmetic.interval import Interval

from .controls import controls
from .solver import anything, array, assume, prove, term, terms

X, Y = z3.Reals("x y")


def symmetric():
    a, b, c = terms(anything(3))
    return array([a, b, b, c], (1, 2, 2))


def quadratic_form(matrix):
    a, b, c, d = terms(matrix)
    return z3.simplify(a * X * X + (b + c) * X * Y + d * Y * Y, som=True)


def with_guesses(monkeypatch, **guesses):
    monkeypatch.setattr(definite, "np", SimpleNamespace(**vars(np) | guesses))


def test_dominance_leaves_a_semidefinite_rest(monkeypatch):
    """For any factor F, and any Q in the interval matrix, Q − FFᵀ ⪰ 0."""

    def statement():
        vectors, rest, below, above = anything(1, 2, 2), symmetric(), symmetric(), symmetric()
        eigh = SimpleNamespace(eigh=lambda _: (np.ones((1, 2)), vectors))
        with_guesses(monkeypatch, linalg=eigh, nan_to_num=lambda x, **_: x)
        q = vectors @ vectors.mT + rest
        assume(*(slack >= 0 for slack in terms(below) + terms(above)))
        return [z3.Implies(term(definite.dominance(Interval(q - below, q + above))) >= 0, quadratic_form(rest) >= 0)]

    monkeypatch.setattr(Interval, "ball", lambda _: np.zeros((2, 1, 2, 2)))  # it only feeds the guess
    prove(monkeypatch, statement)


def test_balancing_is_a_congruence(monkeypatch):
    """zᵀ(DQD)z = (Dz)ᵀQ(Dz), for any scales."""

    def statement():
        q, scales = symmetric(), anything(1, 2)
        with_guesses(monkeypatch, ldexp=lambda *_: scales, frexp=lambda _: (None, np.zeros((1, 2), int)))
        scaled = z3.substitute(quadratic_form(q), *((v, v * d) for v, d in zip((X, Y), terms(scales), strict=True)))
        result = definite.balanced(Interval.of(q))
        return [quadratic_form(result.lo) == scaled, quadratic_form(result.hi) == scaled]

    prove(monkeypatch, statement)


test_controls = controls(
    (test_dominance_leaves_a_semidefinite_rest, definite, "dominance", "-abs(rest).hi", "-abs(rest).lo"),
    (test_balancing_is_a_congruence, definite, "balanced", "scale[:, None]", "scale[:, :, None]"),
)

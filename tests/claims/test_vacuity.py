"""A property that no network could break is called vacuous, passes no gate, and no other is called so."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given

from outward.claims.networks.network import NetworkClaim
from outward.claims.networks.property import Box, Case, Comparison, Property
from outward.claims.networks.vacuity import conditions_conflict
from outward.formats.vnnlib import read_property
from outward_trainer.testing.strategies import rngs
from small_claims import chain, checked, proved

HEAD = "".join(f"(declare-const {name} Real)" for name in ("X_0", "X_1", "Y_0", "Y_1", "Y_2"))
SQUARE = "(assert (>= X_0 0))(assert (<= X_0 1))(assert (>= X_1 0))(assert (<= X_1 1))"
MODEL = chain(2, ("MatMul", [[1, 2, 0], [3, -1, 1]]))


def query(folder, condition):
    (path := folder / "p.vnnlib").write_text(f"{HEAD}{SQUARE}(assert {condition})")
    return path


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("(and (>= Y_0 1) (<= Y_0 0))", True),
        ("(and (> Y_0 1) (<= Y_0 1))", True),
        ("(and (>= Y_0 1) (<= Y_0 1))", False),
        ("(and (<= (+ X_0 X_1) -1) (>= Y_0 0))", True),
        ("(and (<= (+ X_0 X_1) 0) (>= Y_0 0))", False),
        ("(and (<= (+ X_0 X_1) 0) (> X_0 0))", True),
        ("(and (<= (+ X_0 0.1) X_1) (<= (+ X_1 0.1) X_0))", True),
        ("(and (< Y_0 Y_1) (<= Y_1 Y_2) (<= Y_2 Y_0))", True),
        ("(and (<= Y_0 Y_1) (<= Y_1 Y_2) (<= Y_2 Y_0))", False),
        ("(and (<= Y_0 X_0) (>= Y_0 2))", True),
        ("(and (<= Y_0 X_0) (>= Y_0 1))", False),
        ("(and (<= Y_0 X_0) (> Y_0 1))", True),
        ("(and (< Y_0 X_0) (>= Y_0 1))", True),
        ("(and (< X_0 1) (<= Y_0 X_0) (>= Y_0 1))", True),
        ("(and (>= (+ X_0 X_1) 1.5) (>= (- X_0 X_1) 0.6))", True),
        ("(and (<= (+ X_0 X_1) 0.5) (<= (- X_0 X_1) -0.6))", True),
        ("(and (>= Y_0 1) (<= Y_1 0))", False),
        ("(or (and (>= Y_0 1) (<= Y_0 0)) (>= Y_1 99))", False),
    ],
)
def test_conflicts(tmp_path, condition, expected):
    assert conditions_conflict(read_property(query(tmp_path, condition))) == expected


@given(rngs)
def test_conditions_that_a_point_meets_do_not_conflict(rng):
    point, comparisons = rng.integers(-2, 3, 4), []
    for factors in rng.integers(-2, 3, (rng.integers(1, 7), 4)):
        terms, slack = tuple(enumerate(map(Fraction, factors.tolist()))), int(rng.integers(2))
        comparisons.append(Comparison(terms, Fraction(-int(factors @ point) - slack), bool(slack)))
    lower, upper = (tuple(map(Fraction, (point[:2] + s * rng.integers(2, size=2)).tolist())) for s in (-1, 1))
    assert not conditions_conflict(Property(2, 2, (Case((Box(lower, upper),), (tuple(comparisons),)),)))


def test_conditions_conflict_if_one_of_them_is_a_false_constant():
    comparisons = Comparison((), Fraction(1), False), Comparison(((1, Fraction(1)),), Fraction(0), False)
    assert conditions_conflict(Property(1, 1, (Case((Box((Fraction(0),), (Fraction(1),)),), (comparisons,)),)))


def test_it_gives_up_on_many_dense_conditions():
    rows = np.random.default_rng(0).integers(-9, 10, (60, 30)).tolist()
    comparisons = tuple(Comparison(tuple(enumerate(map(Fraction, row))), Fraction(-1), False) for row in rows)
    assert not conditions_conflict(Property(1, 29, (Case((Box((Fraction(0),), (Fraction(1),)),), (comparisons,)),)))


@pytest.mark.parametrize("condition", ["(<= X_0 -1)", "(and (>= Y_0 1) (<= Y_0 0))"])
def test_a_vacuous_claim_says_so_and_passes_no_gate(tmp_path, condition):
    claim = NetworkClaim(MODEL, read_property(query(tmp_path, condition)), "real")
    report = checked(certificate := proved(claim))
    assert report.verdict == "holds" and report.certified == 0 and "every network" in str(report)
    assert checked(certificate, spec=query(tmp_path, "(>= Y_0 1)")).verdict == "error"
    assert checked(certificate, at_least=0).verdict == "error"
    honest = proved(replace(claim, property=read_property(query(tmp_path, "(>= Y_0 99)"))))
    assert "vacuous" not in checked(honest).details

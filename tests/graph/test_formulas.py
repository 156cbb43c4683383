import re
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from outward.errors import InputError
from outward.kernel.enclosures.exact import exact_value
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.formulas import parse_formula, parse_set
from outward.kernel.graph.nodes import rational
from outward.kernel.graph.numbers import parse_number
from outward.kernel.proof.points import bounds_at, lies_in
from outward_trainer.testing.oracle import EXACT, assert_encloses, mp, real


def parsed(text, parse=parse_formula):
    graph = Graph(2)
    x, y = graph.elements(graph.input)
    return parse(text, graph, {"x": x, "y": y, "pair": graph.concat})


def in_python(text, x, y):
    return eval(re.sub(r"[\d.]+(e-?\d)?", r"F('\g<0>')", text), {"F": Fraction, "x": x, "y": y})


def grown(inner):
    return st.one_of(
        st.builds("{} {} {}".format, inner, st.sampled_from("+-*/"), inner),
        st.builds(str.format, st.sampled_from(["-{}", "+{}", "({})", "abs({})"]), inner),
        st.builds(str.format, st.sampled_from(["({})**2", "({})**-1", "({})**-2**2", "({})**0", "{} * -y**3"]), inner),
        st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), inner, inner),
    )


formulas = st.recursive(st.sampled_from(["x", "y", "0", "1", "0.1", "3.", ".5", "2e-3"]), grown, max_leaves=10)
points = st.tuples(*[st.fractions(-2, 2, max_denominator=4)] * 2)


@given(formulas, points)
def test_formulas_mean_what_python_means(text, point):
    try:
        expected = in_python(text, *point)
    except ZeroDivisionError:
        return
    assert exact_value(parsed(text), point)[0] == expected


comparisons = st.sampled_from(["x <= y", "x >= 0.5", "-1 <= x <= 1", "y >= x * x <= 1", "(x + 1) * y <= 0"])
shapes = st.sampled_from(["{} and {}", "{} or {}", "({} or {})"])


@example("x <= y", (Fraction(2), Fraction(1)))
@example("x <= y and x >= 0.5", (Fraction(0), Fraction(1)))
@given(st.recursive(comparisons, lambda inner: st.builds(str.format, shapes, inner, inner), max_leaves=6), points)
def test_sets_mean_what_python_means(text, point):
    alternatives = [[(node, False) for node in each] for each in parsed(text, parse_set)]
    assert lies_in(alternatives, point) == in_python(text, *point)


@pytest.mark.parametrize(
    ("text", "exact"),
    [
        ("tan(x) + pi", mp.tan(2) + mp.pi),
        ("x**0.5 + x**-1.5", mp.sqrt(2) + mp.sqrt(2) ** -3),
        ("x**(1/3) * x**y", mp.cbrt(2) * 8),
        ("exp(x) - log(y) * tanh(x) / sqrt(y)", mp.exp(2) - mp.log(3) * mp.tanh(2) / mp.sqrt(3)),
        ("pair(x, sin(y))[1] + pair(max(x, 1, y))[0]", mp.sin(3) + 3),
    ],
)
def test_irrational_formulas(text, exact):
    bounds = bounds_at(parsed(text), (Fraction(2), Fraction(3)))
    assert_encloses(bounds, exact)
    assert bounds.hi - bounds.lo < 1e-11


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x^2", "character 2: write ** for a power"),
        ("2x", "write an operator, such as *"),
        ("z + 1", "character 1: unknown name 'z'; the names here are x, y"),
        ("__import__('os')", "unknown name '__import__'"),
        ("x + 10 +", "character 9: the formula ends too early"),
        ("x(y)", "write an operator"),
        ("pair(x, y)[y]", "pair has 2 outputs"),
        (" " * (2**22 + 1), "more than 4,194,304 characters"),
        ("", "ends too early"),
        ("(x", "ends too early"),
        ("x − 1", "ASCII minus"),
        ("sin x", "write sin(...)"),
        ("sin(x, y)", "sin takes one argument"),
        ("min(x)", "two or more arguments"),
        ("x <= 1", "expected a number, not a comparison"),
        ("x**1025", "exponent is larger than 1024"),
        ("pair(x, y)", "pair has 2 outputs"),
        ("pair(x, y)[2]", "pair has 2 outputs"),
        ("(" * 65 + "x" + ")" * 65, "nested more than 64 deep"),
        ("-" * 5000 + "x", "nested more than 64 deep"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_formula_is_explained(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        parsed(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x < 1", "write <="),
        ("x == 1", "write <= and >="),
        ("x <= 1 & y <= 1", "write and"),
        ("x", "expected a comparison"),
        (" and ".join(["(x <= 1 or y <= 1)"] * 13), "more than 4096 alternatives"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_set_is_explained(text, message):
    with pytest.raises(InputError, match=message):
        parsed(text, parse_set)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[("0*x", 0), ("x*0", 0), ("0**2", 0), ("2**-2 + 1", Fraction(5, 4)), ("0**-1", None)],
        ("(9**1000)**9", None),
        ("1/3**1000 + 1/5**1000 + 1/7**1000 - 1/5**1000 - 1/7**1000", None),
    ],
)
def test_constants_fold_where_they_are_defined_and_small(text, value):
    assert rational(parsed(text)) == value


def test_a_half_power_is_defined_at_zero():
    assert bounds_at(parsed("x**0.5"), (Fraction(0),) * 2).hi == 0


def test_a_tower_of_powers_builds_no_huge_integer():
    node = parsed("((9**1000)**1000)**1000")
    assert exact_value(node, (Fraction(0),) * 2) is None
    assert not np.isfinite(bounds_at(node, (Fraction(0),) * 2).hi).any()


@pytest.mark.parametrize("text", ["", "nan", "inf", "1/0", "1e1000", "1_0", " 1", "٣", "0x1", "1" * 1201], ids=len)
def test_bad_numbers(text):
    with pytest.raises(InputError, match="not a finite number"):
        parse_number(text)


@pytest.mark.parametrize("name", ["atan", "asin", "acos", "sinh", "cosh", "sigmoid", "erf"])
def test_a_newer_function_is_called_unless_the_scope_has_its_name(name):
    point = (Fraction(1, 4), Fraction(0))
    assert assert_encloses(bounds_at(parsed(f"{name}(x)"), point), EXACT[name](mp.mpf(0.25)))
    graph = Graph(1)
    assert parse_formula(name, graph, {name: graph.input}) is graph.input
    assert parse_formula(f"{name}(0)", graph, {name: lambda _: graph.input}) is graph.input
    with pytest.raises(InputError, match="hides the function"):
        parse_formula(f"{name}(1)", graph, {name: graph.input})


@given(points)
def test_atan2_is_right_in_each_quadrant_and_undefined_on_its_cut(point):
    x, y = point
    bounds = bounds_at(parsed("atan2(y, x)"), point)
    if y == 0 and x <= 0:
        assert np.isnan(bounds.lo)
    else:
        assert assert_encloses(bounds, mp.atan2(real(y), real(x))) and bounds.hi - bounds.lo < 1e-11

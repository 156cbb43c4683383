"""Obligations lose no unsafe point of a query, and a counterexample is one. The oracle evaluates the query's text."""

import math
import operator
from dataclasses import replace
from fractions import Fraction
from functools import reduce
from itertools import product

import numpy as np
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from onnx_models import Net, as_model, run_onnxruntime
from outward.certificate.document import Certificate
from outward.claims.networks import binary32
from outward.claims.networks.network import NetworkClaim
from outward.claims.networks.property import Affine, Network, Operation, Result
from outward.claims.networks.regions import Constraints, ImpliedEnd
from outward.errors import InputError
from outward.formats.vnnlib import read_property
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.proof.points import bounds_on, met
from outward_trainer.properties.implied_ends import implied_ends
from queries import network, query, spelled, within
from small_claims import chain, checked, refuted

FIRST = chain(2, ("Gather", [0]))
FIRST = replace(FIRST, tensors={"w0_0": np.array([0])}, layers=[replace(FIRST.layers[0], attributes={"axis": 1})])
RELATIONS = {"<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt}
RELATIONS |= {"==": operator.eq, "!=": operator.ne}
FLOATS = st.floats(width=32, allow_nan=False, allow_infinity=False)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("queries") / "q.vnnlib"
    return lambda kind, *assertions: read_property(query(path, network(kind=kind, X=[2], Y=[1]), *assertions))


def evaluate(item, values, number):
    """As the standard's semantics has it, in the type `number`."""
    if isinstance(item, str):
        return values[item] if item in values else number(item)
    head, (first, *rest) = item[0], [evaluate(arg, values, number) for arg in item[1:]]
    if head in RELATIONS:
        return RELATIONS[head](first, *rest)
    if head == "-":
        return first - reduce(operator.add, rest) if rest else -first
    return reduce({"+": operator.add, "*": operator.mul, "and": operator.and_, "or": operator.or_}[head], rest, first)


def is_unsafe(formulas, point, kind):
    number = Fraction if kind == "real" else lambda value: np.float32(float(value))
    values = {"X[0]": number(point[0]), "X[1]": number(point[1]), "Y[0]": number(point[0])}
    return all(evaluate(formula, values, number) for formula in formulas)


def is_covered(claim, point):
    """Whether some obligation's box holds the point, and its terms' bounds there leave an alternative possible."""
    for obligation in claim.safety:
        lo, hi = obligation.boxes.lo.copy(), obligation.boxes.hi.copy()
        at = Interval.around(point)
        inside = ((lo[:, :2] <= at.lo) & (at.hi <= hi[:, :2])).all(1)
        lo[:, :2], hi[:, :2] = at.lo, at.hi
        least = np.broadcast_to(bounds_on(obligation.terms, Interval(lo, hi)).lo, (len(lo), obligation.terms.size))
        if (inside & met(obligation, np.fmax(least, -np.inf)).any(1)).any():
            return True
    return False


def forms(heads, operands, least, most):
    return st.builds(
        lambda h, args: (h, *args), st.sampled_from(heads), st.lists(operands, min_size=least, max_size=most)
    )


NUMBERS = st.sampled_from(["0", "1", "-1", "0.1", "0.7", "0.3", "3", "0.00000001", "16777216"])
WORDS = st.sampled_from(["X[0]", "X[1]", "Y[0]"]) | NUMBERS
TERMS = st.recursive(WORDS, lambda terms: forms("+*", terms, 2, 3) | forms("-", terms, 1, 3), max_leaves=5)
COMPARISONS = forms(list(RELATIONS), TERMS, 2, 2)
VALUES = [Fraction(float(np.float32(x))) for x in (0, 1e-8, 0.1, 0.3, 0.7, 0.70000005, 1, -1)]


@pytest.mark.parametrize("kind", ["real", "float32"])
@settings(max_examples=60)
@example(("<=", ("+", "Y[0]", "1"), "1"))
@example(("==", ("+", "X[0]", "X[1]", "16777216"), "16777216"))
@example((">", ("*", "3", "Y[0]"), "0.3"))
@example(("<", ("-", "X[0]", "X[1]", "16777216"), ("-", "16777216")))
@example((">=", ("*", "X[0]", "X[0]"), ("*", "0.7", "0.7")))
@example(("==", ("+", "X[0]", "1"), ("+", "X[1]", "1")))
@given(COMPARISONS | forms(["and", "or"], COMPARISONS, 2, 2))
def test_literals_and_terms_are_those_of_the_declared_type(read, kind, formula):
    claim = NetworkClaim(FIRST, read(kind, within("X", [2], -1, 1), spelled(formula)), kind)
    for point in product(VALUES, VALUES[::2]):
        unsafe = is_unsafe([formula], point, kind)
        assert bool(claim.refuted_by({"input": point})) == unsafe, point
        assert not unsafe or is_covered(claim, point), point


@given(FLOATS, st.fractions(-1, 1), st.booleans())
def test_float32_neighbours_and_rounding_match_numpy(x, offset, strict):
    assume(abs(x) < 3e38)
    lower, upper = (Fraction(float(np.nextafter(np.float32(x), np.float32(end)))) for end in (-np.inf, np.inf))
    assert (binary32.below(Fraction(x), True), binary32.above(Fraction(x), True)) == (lower, upper)
    limit, is_strict = binary32.before_rounding(Fraction(x), strict)
    for value in ((lower + Fraction(x)) / 2, (upper + Fraction(x)) / 2, Fraction(float(x + offset * (upper - lower)))):
        rounded = float(np.float32(float(value)))
        assert binary32.nearest(value) == rounded
        assert (value < limit if is_strict else value <= limit) == (rounded < x if strict else rounded <= x)


SMALL = st.sampled_from(["0", "1", "-1", "0.1", "-0.7", "2", "-3"])
SUMS = st.builds(
    lambda a, b, c: ("+", ("*", a, "X[0]"), ("*", b, "X[1]"), *c), SMALL, SMALL, st.lists(SMALL, max_size=1)
)
CONSTRAINTS = st.tuples(st.just("<="), SUMS, SMALL) | st.tuples(st.sampled_from(["<=", ">="]), WORDS, SMALL)
MULTIPLIERS = st.lists(st.tuples(st.integers(0, 5), st.fractions(0, 3, max_denominator=4)), max_size=3)
GRID = [Fraction(x) for x in (-(2**127), -(2**20), -30, -3, -1, -0.5, 0, 0.5, 1, 2, 10, 2**20, 2**127)]


@pytest.mark.parametrize("kind", ["real", "float32"])
@settings(max_examples=80)
@given(st.lists(CONSTRAINTS, min_size=2, max_size=5), st.lists(st.tuples(st.integers(0, 3), MULTIPLIERS), max_size=5))
def test_no_hint_makes_a_box_that_misses_a_point_of_its_region(read, kind, formulas, hints):
    spec = read(kind, *map(spelled, formulas))
    assume(spec.cases and spec.cases[0].region)
    constraints, found = Constraints(spec, spec.cases[0]), implied_ends(spec, spec.cases[0])
    missing = [side for side in product((0, 1), (1, -1)) if side not in constraints.stated]
    forged = []
    for choice, multipliers in hints:
        number, sign = missing[choice % len(missing)]
        forged.append(ImpliedEnd(number, sign > 0, tuple(m for m in multipliers if m[0] < len(constraints.forms))))
    unsafe = [point for point in product(GRID, GRID) if is_unsafe(formulas, point, kind)]
    for given_hints in (found, tuple(forged), (*found, *forged)):
        box = constraints.enclosure(given_hints)
        assert all(box.lo[i] <= point[i] <= box.hi[i] for point in unsafe for i in (0, 1))


DIAMOND = [f"(<= (+ (* {a} X[0]) (* {b} X[1])) 1)" for a, b in product((1, -1), repeat=2)]


@pytest.mark.parametrize("kind", ["real", "float32"])
@pytest.mark.parametrize(
    ("assertions", "lower", "upper"),
    [
        (["(>= X[0] 0)", "(>= X[1] 0)", "(<= (+ (* 0.5 X[0]) (* 0.25 X[1])) 1)"], [0, 0], [2, 4]),
        (DIAMOND, [-1, -1], [1, 1]),
        (["(<= 0 X[0] 1)", "(<= X[1] (+ X[0] 0.5))", "(>= X[1] (- X[0] 0.5))"], [0, -0.5], [1, 1.5]),
        (["(<= 0 X[0] 1)", "(== X[1] X[0])"], [0, 0], [1, 1]),
        (["(<= 0 X[0] 1)", "(<= X[1] X[0])"], [0, -math.inf], [1, 1]),
        (["(<= 0 X[0] 1)", "(<= 0 X[1] Y[0])"], [0, 0], [1, math.inf]),
    ],
)
def test_the_box_around_a_region_is_tight(read, kind, assertions, lower, upper):
    spec = read(kind, *assertions)
    box = Constraints(spec, spec.cases[0]).enclosure(implied_ends(spec, spec.cases[0]))
    assert (box.lo <= lower).all() and (box.hi >= upper).all()
    assert np.allclose(box.lo, lower, atol=1e-5) and np.allclose(box.hi, upper, atol=1e-5)


def test_multipliers_that_do_not_cancel_widen_the_box(read):
    spec, near = read("real", *DIAMOND), Fraction(9, 10)
    pairs = {(0, True): (0, 1), (0, False): (2, 3), (1, True): (0, 2), (1, False): (1, 3)}
    hints = tuple(ImpliedEnd(*side, ((a, Fraction(1)), (b, near))) for side, (a, b) in pairs.items())
    box = Constraints(spec, spec.cases[0]).enclosure(hints)
    assert (box.hi > 1).all() and (box.hi < 1.1).all() and (box.lo < -1).all() and (box.lo > -1.1).all()
    assert np.isinf(Constraints(spec, spec.cases[0]).enclosure(hints[:3]).lo[1])


def test_a_sum_that_may_overflow_downward_bounds_nothing(read):
    """At X = (−2¹²⁷, 2¹²⁷) the float32 sum is −∞ before it meets X[1]."""
    total = ("+", "X[0]", "X[0]", *["X[1]"] * 8)
    formulas = [(">=", "X[0]", str(-(2**127))), ("<=", "X[0]", "0"), (">=", "X[1]", "0"), ("<=", total, "0")]
    assert is_unsafe(formulas, (-(2**127), 2**127), "float32")
    spec = read("float32", *map(spelled, formulas))
    assert Constraints(spec, spec.cases[0]).forms == []


def test_only_a_constraint_of_every_alternative_bounds_a_region(read):
    spec = read("real", "(<= 0 X[0] 1)", "(>= X[1] 0)", "(or (<= X[1] X[0]) (<= X[1] (* 5 X[0])))")
    assert [Constraints(spec, case).enclosure(implied_ends(spec, case)).hi[1] for case in spec.cases] == [1, 5]
    joined = replace(spec.cases[0], alternatives=spec.cases[0].alternatives + spec.cases[1].alternatives)
    assert Constraints(spec, joined).forms == []


@pytest.mark.parametrize(
    ("hint", "cause"),
    [
        (ImpliedEnd(0, True, ((0, Fraction(-1)),)), "at least 0"),
        (ImpliedEnd(0, True, ((-1, Fraction(1)),)), "constraints that exist"),
        (ImpliedEnd(0, True, ((1, Fraction(1)),)), "constraints that exist"),
        (ImpliedEnd(0, False, ((0, Fraction(1)),)), "the region lacks"),
        (ImpliedEnd(2, True, ((0, Fraction(1)),)), "the region lacks"),
    ],
)
def test_a_malformed_hint_is_an_error(read, hint, cause):
    spec = read("real", "(>= X[0] 0)", "(>= X[1] 0)", "(<= (+ X[0] X[1]) 1)")
    assert cause in checked(Certificate(2, NetworkClaim(FIRST, spec, "real", implied_ends=((hint,),)))).reason


def test_a_counterexample_must_meet_the_constraints_and_not_just_their_box(read):
    spec = read("real", "(>= X[0] 0)", "(>= X[1] 0)", "(< (+ X[0] X[1]) 1)", "(>= Y[0] 0.5)")
    claim = NetworkClaim(FIRST, spec, "real", implied_ends=(implied_ends(spec, spec.cases[0]),))
    verdicts = [checked(refuted(claim, input=p)).verdict for p in ((0.5, 0.25), (0.5, 0.5), (1, 1), (0.5, -1))]
    assert verdicts == ["violated", "unproven", "unproven", "unproven"]


@pytest.mark.parametrize("kind", ["real", "float32"])
@settings(max_examples=25)
@given(st.lists(st.tuples(SMALL, st.sampled_from(["<", "<=", ">="]), SMALL, SMALL), min_size=2, max_size=6))
def test_pooled_cases_keep_their_own_constants(read, kind, cases):
    formula = ("or", *(("and", ("==", "X[1]", x), (r, "Y[0]", a), ("<=", "Y[0]", b)) for x, r, a, b in cases))
    claim = NetworkClaim(FIRST, read(kind, "(<= -4 X[0] 4)", spelled(formula)), kind, pooled=True)
    number = Fraction if kind == "real" else lambda text: Fraction(float(np.float32(text)))
    for point in product(map(number, ("-4", "-1", "0", "0.1", "2")), {number(case[0]) for case in cases}):
        unsafe = is_unsafe([formula], point, kind)
        assert bool(claim.refuted_by({"input": point})) == unsafe
        assert not unsafe or is_covered(claim, point)


@pytest.mark.parametrize(
    ("operands", "cause"),
    [
        ([0], "number of operands"),
        ([0, 0, 0], "number of operands"),
        ([0, 3], "no such variable"),
        ([0, -1], "no such"),
    ],
)
def test_a_malformed_operation_is_an_error(read, operands, cause):
    spec = read("real", within("X", [2], 0, 1), "(>= (* X[0] X[1]) 2)")
    operation = Operation("*", tuple(Affine(((i, Fraction(1)),), Fraction(0)) for i in operands))
    with pytest.raises(InputError, match=cause):
        NetworkClaim(FIRST, replace(spec, operations=(operation,)), "real").obligations  # noqa: B018


def test_a_term_that_overflows_proves_and_refutes_nothing(read):
    spec = read("float32", within("X", [2], "1e30", "2e30"), "(> (* X[0] X[1]) (* X[0] X[1] 2))")
    claim, point = NetworkClaim(FIRST, spec, "float32"), (Fraction(float(np.float32(1.5e30))),) * 2
    assert is_covered(claim, point) and not claim.refuted_by({"input": point})


def test_a_result_is_no_float32_over_the_reals_whatever_a_certificate_declares(read):
    """1 + 2⁻⁷⁰ is above 1, which is the only float32 in its enclosure."""
    spec = read("real", "(= X[0] 1)", "(= X[1] 1)", "(<= Y[0] 1)")
    networks = (Network("N", ((2,),), (Result((1,), "float32"),)),)
    spec = replace(spec, input_shapes=(), output_shapes=(), networks=networks)
    claim = NetworkClaim(chain(2, ("MatMul", [[1], [2.0**-70]])), spec, "real")
    assert checked(refuted(claim, input=(1, 1))).verdict == "unproven"


SQUARE = ("*", "X[0]", "X[0]")
NAN_AFTER_OVERFLOW = [("-", SQUARE, SQUARE), ("*", "0", SQUARE), ("+", ("*", "0", SQUARE), "X[1]")]


@pytest.mark.parametrize("term", NAN_AFTER_OVERFLOW)
@pytest.mark.parametrize("relation", ["==", "!="])
@pytest.mark.parametrize("against_itself", [False, True])
def test_an_overflow_does_not_cancel(read, term, relation, against_itself):
    formula = (relation, term, term if against_itself else "0")
    claim = NetworkClaim(FIRST, read("float32", within("X", [2], 0, "1e30"), spelled(formula)), "float32")
    with np.errstate(all="ignore"):
        huge, small = (Fraction(2**80), Fraction(0)), (Fraction(1), Fraction(0))
        assert is_unsafe([formula], huge, "float32") == (relation == "!=")
        assert relation == "==" or is_covered(claim, huge)
        assert not claim.refuted_by({"input": huge})
        assert bool(claim.refuted_by({"input": small})) == (relation == "==")


@pytest.mark.parametrize(("x", "refutes"), [(1, True), (3, False)])
def test_no_probability_is_ranked_where_a_third_score_is_undefined(tmp_path, x, refutes):
    net = Net(x=[1, 1])
    net.add("Softmax", net.add("Concat", net.add("Neg", "x"), "x", net.add("Log", net.add("Sub", 2.0, "x")), axis=1))
    path = query(tmp_path / "q.vnnlib", network(X=[1], Y=[3]), within("X", [1], 0, 4), "(<= Y[0] Y[1])")
    claim = NetworkClaim(as_model(net.proto()), read_property(path), "real")
    assert np.isnan(run_onnxruntime(net.proto(), np.array([x], np.float32))).all() != refutes
    with np.errstate(all="ignore"):
        assert bool(claim.refuted_by({"input": (Fraction(x),)})) == refutes

"""The normal form means what the file says, and anything else is refused with its line."""

import gzip
import operator
from dataclasses import astuple
from fractions import Fraction
from itertools import pairwise, product

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from outward.claims.networks.property import Box, Case, Comparison, Property
from outward.errors import InputError
from outward.formats import normal_form
from outward.formats.s_expressions import parse
from outward.formats.vnnlib import read_property
from outward.formats.vnnlib_variables import Variables
from outward.kernel.graph.numbers import MAX_DIGITS

NAMES = ["X_0", "X_1", "Y_0"]
DECLARED = "".join(f"(declare-const {name} Real)" for name in NAMES) + "\n"
BOXED = DECLARED + "(assert (<= -1 X_0 1))(assert (<= -1 X_1 1))\n"
NETWORK = "(vnnlib-version <2.0>)\n(declare-network N\n{})\n"
PORTS = "(declare-input X float32 [1, 2]) (declare-output Y float32 [2])"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("vnnlib") / "p.vnnlib"

    def read(text):
        path.write_bytes(text.encode())
        return read_property(path)

    return read


def forms(heads, operands, least=1, most=3):
    return st.builds(lambda head, args: (head, *args), heads, st.lists(operands, min_size=least, max_size=most))


NUMBERS = st.sampled_from(["0", "1", "-1", "0.5", "-.5", "2e0"])
WORDS = st.sampled_from(NAMES) | NUMBERS
TERMS = st.recursive(
    WORDS,
    lambda terms: (
        forms(st.sampled_from("+-"), terms)
        | st.tuples(st.just("*"), NUMBERS, terms, NUMBERS)
        | st.tuples(st.just("/"), terms, st.just("-2"))
    ),
    max_leaves=3,
)
RELATIONS = {"<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt, "=": operator.eq}
FORMULAS = st.recursive(
    st.tuples(st.sampled_from([*RELATIONS, "distinct"]), st.sampled_from(NAMES), NUMBERS)
    | forms(st.sampled_from(list(RELATIONS)), TERMS, 2)
    | st.sampled_from(["true", "false"]),
    lambda formulas: forms(st.sampled_from(["and", "or"]), formulas) | st.tuples(st.just("not"), formulas),
    max_leaves=7,
)
OPERATIONS = {
    "and": all,
    "or": any,
    "not": lambda args: not args[0],
    "distinct": lambda args: args[0] != args[1],
    "+": sum,
    "-": lambda args: args[0] - sum(args[1:]) if args[1:] else -args[0],
    "*": lambda args: args[0] * args[1] * args[2],
    "/": lambda args: args[0] / args[1],
}


def written(item):
    return item if isinstance(item, str) else f"({' '.join(map(written, item))})"


def evaluate(item, point):
    """Every number here is a small multiple of a power of two, so floats are exact."""
    if isinstance(item, str):
        words = dict(zip(NAMES, point, strict=True), true=True, false=False)
        return words[item] if item in words else float(item)
    args = [evaluate(arg, point) for arg in item[1:]]
    if item[0] in RELATIONS:
        return all(RELATIONS[item[0]](a, b) for a, b in pairwise(args))
    return OPERATIONS[item[0]](args)


def contains(case, point):
    def inside(box):
        within = all(lo <= x <= hi for lo, x, hi in zip(box.lower, point, box.upper, strict=False))
        left_out = [(i, box.lower[i]) for i in box.strict_lower] + [(i, box.upper[i]) for i in box.strict_upper]
        return within and all(point[i] != end for i, end in left_out)

    def meets(comparison):
        value = comparison.constant + sum(coefficient * point[i] for i, coefficient in comparison.terms)
        return value < 0 if comparison.strict else value <= 0

    return any(map(inside, case.boxes)) and any(all(map(meets, option)) for option in case.alternatives)


@example([("<", "X_0", "0"), ("<=", "X_0", "0"), (">", "X_1", "0"), (">=", "X_1", "0")])
@example([("<=", "X_0", "0"), ("<", "X_0", "0.5")])
@example([("or", ("and", (">=", "X_0", "0"), ("<=", "Y_0", "0")), ("and", (">=", "X_1", "0"), (">=", "Y_0", "1")))])
@example([("<=", "X_0", ("-", "0.5")), ("<=", "X_1", "0", "Y_0")])
@example([("=", "X_0", "X_1", "Y_0")])
@given(st.lists(FORMULAS, min_size=1, max_size=2))
def test_the_normal_form_agrees_with_direct_evaluation(read, formulas):
    cases = read(BOXED + "".join(f"(assert {written(formula)})" for formula in formulas)).cases
    for point in product([-1, -0.5, 0, 0.5, 1, 2], [-1, 0, 0.5, 1], [-1, 0, 0.5, 2]):
        wanted = point[0] <= 1 and all(evaluate(formula, point) for formula in formulas)
        assert any(contains(case, point) for case in cases) == wanted, point


def test_numbers_are_exact_and_text_may_come_from_any_editor(read, tmp_path):
    text = "\ufeff; (unclosed\r(set-logic QF_LRA)(declare-fun X_0 () Real)\r\n(declare-const Y_0 Real)"
    text += "(assert(> X_0 0.1)) ; note\r\n(assert(<=(* 3 X_0) 1))(assert(>= Y_0(- 1e-3)))(check-sat)"
    box = Box((Fraction(1, 10),), (Fraction(1, 3),), strict_lower=(0,))
    wanted = Property(1, 1, (Case((box,), ((Comparison(((1, Fraction(-1)),), Fraction(-1, 1000), False),),)),))
    (tmp_path / "p.vnnlib.gz").write_bytes(gzip.compress(text.encode()))
    assert read(text) == read_property(tmp_path / "p.vnnlib.gz") == wanted


@pytest.mark.parametrize(
    ("formula", "sizes"),
    [
        ("true", [(1, [0])]),
        ("(or (<= Y_0 0) (<= 0 1))", [(1, [0])]),
        ("(or (<= Y_0 0) (<= 1 0))", [(1, [1])]),
        ("(< (- Y_0 Y_0) 0)", []),
        ("(> X_0 1)", []),
        ("(< X_0 -1)", []),
        ("(>= X_0 1)", [(1, [0])]),
        ("(<= X_0 X_1)", [(1, [1])]),
        ("(and (or (<= X_0 0) (<= X_1 0)) (or (<= Y_0 0) (= Y_0 1)))", [(2, [1, 2])]),
        ("(or (and (<= X_0 0) (<= Y_0 0)) (and (<= X_0 0.0) (>= Y_0 1)))", [(1, [1, 1])]),
        ("(or (and (<= X_0 0) (<= Y_0 0)) (and (<= X_1 0) (>= 0 Y_0)))", [(2, [1])]),
        ("(or (and (<= X_0 0) (<= Y_0 0)) (and (<= X_1 0) (>= Y_0 1)))", [(1, [1]), (1, [1])]),
    ],
)
def test_cases_share_boxes_and_alternatives(read, formula, sizes):
    cases = read(f"{BOXED}(assert {formula})").cases
    assert [(len(case.boxes), list(map(len, case.alternatives))) for case in cases] == sizes


def test_version_2_flattens_several_inputs_and_outputs(read):
    ports = "(declare-input A float32 [2,\n 2]) (declare-input b float32 []) (declare-output Y float32[3])"
    bounds = "".join(f"(assert (== A [{i}, {j}] {2 * i + j}.0))" for j, i in product((0, 1), (0, 1)))
    found = read(
        NETWORK.format(ports + "(declare-output Z float32 [1])") + bounds + "(assert (== b 4))(assert (!= Y[2] Z[0]))"
    )
    assert (found.inputs, found.outputs, found.element_type) == (5, 4, "float32")
    assert (found.input_shapes, found.output_shapes) == (((2, 2), ()), ((3,), (1,)))
    [case] = found.cases
    assert case.boxes == (Box((0, 1, 2, 3, 4), (0, 1, 2, 3, 4)),)
    assert [option[0].terms for option in case.alternatives] == [((7, 1), (8, -1)), ((7, -1), (8, 1))]
    assert {type(factor) for option in case.alternatives for _, factor in option[0].terms} == {Fraction}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "must declare"),
        (DECLARED + "(declare-const X_3 Real)", "X_2 is not declared"),
        (DECLARED + "(declare-const X_0 Real)", "line 2: X_0 is declared twice"),
        (DECLARED + "(declare-const X_02 Real)", "line 2: a declaration"),
        (DECLARED + "(declare-const X_2 Int)", "line 2: a declaration"),
        (DECLARED + "(declare-const)", "line 2: a declaration"),
        (BOXED + "(assert (<= Y_0 0)", "line 3: .* never closed"),
        (BOXED + "(assert (<= Y_0 0)))", "line 3: .* outside"),
        (BOXED + "(assert true false)", "line 3: .* not a supported command"),
        (BOXED + "(check-sat)(assert false)", "line 3: .* not a supported command"),
        (BOXED + "()", "line 3: .* not a supported command"),
        (BOXED + "(assert\n(<= Y_1 0))", "line 4: 'Y_1' is not a declared"),
        (BOXED + "(assert (<= Y_0 inf))", "line 3: 'inf'"),
        (BOXED + "(assert (<= Y_0 1_0))", "line 3: '1_0' is not a finite number"),
        (BOXED + "(assert (<= X_0 1e9999))", "line 3: .* not a finite number"),
        (BOXED + "(assert (<= Y_0 (* 1e999 1e999)))", "line 3: .* bits"),
        (BOXED + "(assert (<= (* 1e-999 X_0) 1e999))", "line 3: .* bits"),
        (BOXED + "(assert (<= (/ 1 Y_0) 0))", "line 3: .* divides by a variable"),
        (BOXED + "(assert (<= (/ Y_0 0) 0))", "line 3: .* zero"),
        (BOXED + "(assert (<= (abs Y_0) 0))", "line 3: .* not a supported term"),
        (BOXED + "(assert (<= Y_0))", "line 3: .* not a supported formula"),
        (BOXED + "(assert (distinct X_0 X_1 Y_0))", "line 3: .* not a supported formula"),
        (BOXED + "(assert (or))", "line 3: .* not a supported formula"),
        (BOXED + "(assert (= Y_0))", "line 3: .* not a supported formula"),
        (BOXED + "(assert (not true true))", "line 3: .* not a supported formula"),
        (BOXED + "(assert (<= (/ 2) Y_0))", "line 3: .* not a supported term"),
        (BOXED + "(assert ())", "line 3: .* not a formula"),
        (BOXED + "(assert ((<= Y_0 0)))", "line 3: .* not a formula"),
        (BOXED + "(assert Y_0)", "line 3: .* not a formula"),
        (BOXED + "(" * 10_000, "line 3: .* nested"),
        (BOXED + "(assert (or (<= Y_0 0) (<= Y_0 1)))" * 100, "too large"),
        (BOXED + "(assert (or (<= X_0 0) (<= Y_0 1)))" * 100, "too large"),
        (NETWORK.format(PORTS) + "(assert (<= X[0,2] 1))", "line 4: .* not a declared"),
        (NETWORK.format(PORTS) + "(assert (<= X[1] 1))", "line 4: .* not a declared"),
        (NETWORK.format(PORTS) + "(assert (<= X[0,0 1] 1))", "line 4: "),
        (NETWORK.format(PORTS) * 2, "line 5: N is declared twice"),
        (NETWORK.format(PORTS + '(declare-hidden H float32 [1] "h")'), "line 3: inputs must come before hidden"),
        (NETWORK.format(PORTS + "(declare-input Z float32 [1])"), "line 3: inputs must come before"),
        (NETWORK.format(PORTS + "(declare-output X float32 [1])"), "line 3: X is declared twice"),
        (NETWORK.format(PORTS + "(declare-output Z real [1])"), "line 3: .* the element types"),
        (NETWORK.format(PORTS.replace("float32", "int8")), "line 3: .* the element types"),
        (NETWORK.format(PORTS.replace("2]", "2] initialized", 1)), "line 3: an input with an initializer"),
        (NETWORK.format(PORTS.replace("1, 2", "99999, 99999")), "line 3: there are more than"),
        (NETWORK.format(PORTS).replace("2.0", "3.0"), "line 1: "),
    ],
    ids=lambda value: value[-30:],
)
def test_refusals_name_the_file_and_the_cause(read, text, cause):
    with pytest.raises(InputError, match=f"p.vnnlib: .*{cause}"):
        read(text)


def test_what_is_just_within_the_limits_is_read(read):
    assert read(BOXED + "(assert " + "(not " * 198 + "(<= Y_0 0)" + ")" * 199) == read(BOXED + "(assert (<= Y_0 0))")
    [case] = read(f"{BOXED}(assert (<= Y_0 {2**1799 + 1}/{2**1799 + 2}))").cases
    assert 1000 < len(str(case.alternatives[0][0].constant)) <= MAX_DIGITS


def test_the_work_does_not_multiply_inputs_by_alternatives(read, monkeypatch):
    monkeypatch.setattr(normal_form, "MAX_WORK", 50_000)
    text = "".join(f"(declare-const X_{i} Real)(assert (>= X_{i} 0))(assert (<= X_{i} 1))" for i in range(1000))
    text += "(declare-const Y_0 Real)(assert (or" + "".join(f"(and (>= Y_0 {i}))" for i in range(1000)) + "))"
    assert len(read(text).cases[0].alternatives) == 1000


def test_competition_properties(shared):
    [case] = read_property(shared / "vnncomp2021/acasxu/prop_6.vnnlib").cases
    assert (len(case.boxes), len(case.alternatives)) == (2, 4)
    image = read_property(min(shared.glob("vnncomp2021/oval21/**/*.vnnlib.gz")))
    assert (image.inputs, image.outputs, len(image.cases[0].alternatives)) == (3072, 10, 9)
    assert read_property(shared / "traps/crossed_bounds.vnnlib").cases == ()


def test_the_largest_property_of_each_2024_suite_is_read(shared):
    suites = sorted((shared / "vnncomp2024").iterdir())
    largest = [max(suite.rglob("*.vnnlib*"), key=lambda path: path.stat().st_size) for suite in suites]
    boxes = {suite.name: read_property(path).cases for suite, path in zip(suites, largest, strict=True)}
    assert all(cases and not any(case.region for case in cases) for cases in boxes.values())
    assert sum(len(case.boxes) for case in boxes["nn4sys"]) == 2887


def typed(kinds="float32 float32 float32"):
    """Declares the input X, and the outputs Y and Z. They are the variables 0, 1 and 2."""
    ports = zip(("input X", "output Y", "output Z"), kinds.split(), strict=True)
    return NETWORK.format("".join(f"(declare-{port} {kind} [])" for port, kind in ports))


def only_comparison(spec):
    [[comparison]] = spec.cases[0].alternatives
    return dict(comparison.terms), comparison.constant, comparison.strict


HALF_STEP, ETA = Fraction(1, 2**24), Fraction(1, 2**149)


@pytest.mark.parametrize(
    ("formula", "comparison", "operations"),
    [
        ("(<= (+ Y Z) 1)", ({1: 1, 2: 1}, -1 - HALF_STEP, False), 0),
        ("(>= (+ Y Z) -1)", ({1: -1, 2: -1}, -1 - HALF_STEP, False), 0),
        ("(<= (+ Y Z) 0)", ({1: 1, 2: 1}, 0, False), 0),
        ("(<= (+ Y 1) 1)", ({1: 1}, -HALF_STEP, False), 0),
        ("(<= (* 0.25 Y) 0)", ({1: 1}, -2 * ETA, False), 0),
        ("(< Y 1)", ({1: 1}, HALF_STEP - 1, False), 0),
        ("(<= Y (+ 0.25 0.5))", ({1: 1}, -0.75, False), 0),
        ("(<= (* -1 Y) Z)", ({1: -1, 2: -1}, 0, False), 0),
        ("(<= (+ Y Z) X)", ({0: -1, 3: 1}, 0, False), 1),
        ("(<= (* Y 2) Z)", ({2: -1, 3: 1}, 0, False), 1),
        ("(<= (* 2 Y) Z)", ({2: -1, 3: 1}, 0, False), 1),
        ("(<= (+ (* Y Z) 1) 1)", ({3: 1}, -HALF_STEP, False), 1),
        ("(<= (+ (* Y Z) X) X)", ({0: -1, 4: 1}, 0, False), 2),
        ("(<= (+ (* Y Z) 1) (+ (* Y Z) 1))", ({4: 1, 5: -1}, 0, False), 3),
        ("(and (<= (+ Y Z) (+ Y Z)) (<= (- Y Y) 0) (<= (* 0 Z) 0) (<= Y Z))", ({1: 1, 2: -1}, 0, False), 1),
    ],
)
def test_how_a_float32_comparison_is_stated(read, formula, comparison, operations):
    spec = read(f"{typed()}(assert {formula})")
    assert (only_comparison(spec), len(spec.operations or ())) == (comparison, operations)
    assert all(type(coefficient) is Fraction for coefficient in only_comparison(spec)[0].values())


@pytest.mark.parametrize(
    ("kinds", "element_type", "by_shapes"),
    [
        ("float32 float32 float32", "float32", True),
        ("float32 int64 float32", "float32", False),
        ("float32 float64 float32", "float64", False),
        ("float16 float32 float32", "float16", False),
    ],
)
def test_a_query_is_in_float32_only_if_every_float_is(read, kinds, element_type, by_shapes):
    spec = read(typed(kinds))
    assert (spec.element_type, spec.networks is None) == (element_type, by_shapes)


def test_integers_are_only_compared(read, tmp_path):
    text = typed("float32 int64 float32")
    assert only_comparison(read(f"{text}(assert (< Y 16777217))")) == ({1: 1}, -16777217, True)
    (tmp_path / "p.vnnlib").write_text(f"{text}(assert (< (+ Y Z) 0.5))")
    assert only_comparison(read_property(tmp_path / "p.vnnlib", "real")) == ({1: 1, 2: 1}, -0.5, True)


def second(relation, shape="[]", hidden=""):
    ports = f"(declare-input U float32 {shape}) {hidden} (declare-output V float32 []) (declare-output W float32 [])"
    return f"(declare-network M {relation} {ports})"


def test_related_networks_and_hidden_nodes(read):
    for relation, equal_to in (("(equal-to N)", 0), ("(isomorphic-to N)", None)):
        assert read(typed() + second(relation)).networks[1].equal_to == equal_to
    assert read(second("", hidden='(declare-hidden H float32 [] "h")')).networks[0].results[0].hidden == "h"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (typed("float32 int64 float32") + "(assert (< Y 0.5))", "not whole"),
        (typed("float32 int64 float32") + "(assert (< Y Z))", "different types"),
        (typed("int64 float32 float32"), "X is int64"),
        (typed("float32 bool float32"), "Y is bool"),
        (typed() + "(assert (< Y (* -1e30 1e30)))", "too large for float32"),
        (typed() + "(assert (< W 1))", "not a declared"),
        (typed() + second("(equal-to M)"), "must name an earlier network"),
        (typed() + second("(equal-to N N)"), "must name an earlier network"),
        (typed() + second("(equal-to N)", "[2]"), "must have the shapes"),
        (NETWORK.format(PORTS.replace("[2]", "[4194303]")), "more than 4,194,304 variables"),
        (BOXED + "(assert (<= Y_0 (* 1e-999 1e-999)))", "bits"),
        (BOXED + "(assert (and abc))", "not a formula"),
    ],
)
def test_more_refusals(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@pytest.mark.parametrize(
    ("formula", "sides"),
    [
        ("(and (< X_0 1) (<= X_0 1.0) (> X_1 0) (>= X_1 0.0))", [((None, 0), (1, None), (1,), (0,))]),
        ("(and (< X_0 1) (>= 1.0 X_0) (> X_1 0) (<= 0.0 X_1))", [((None, 0), (1, None), (1,), (0,))]),
        ("(and (<= X_0 1) (< X_0 2) (< X_1 3))", [((None, None), (1, 3), (), (1,))]),
        ("(and (<= 0 X_0 1) (<= 2 X_1 1))", []),
        ("(not (or (<= X_0 1) (>= X_1 2)))", [((1, None), (None, 2), (0,), (1,))]),
        (
            "(or (and (<= X_0 X_1) (<= Y_0 X_0)) (and (<= X_0 X_1) (<= (* X_0 Y_0) 0)))",
            [((None,) * 2, (None,) * 2, (), ())],
        ),
    ],
)
def test_the_ends_of_a_region(read, formula, sides):
    assert [astuple(case.input_sets[0]) for case in read(f"{DECLARED}(assert {formula})").cases] == sides


def test_words_and_their_lines():
    [first, second] = parse('(a "b;c" X [0,\n 1] (d)) ; (e\n(f Y [ 2 ] Z[)')
    assert (first, second) == (["a", '"b;c"', "X[0,1]", ["d"]], ["f", "Y[2]", "Z", "["])
    assert (first.line, second.line) == (1, 3)
    assert [form.line for form in parse("(< a b)\n(< a b)")] == [1, 2]


def test_each_variable_has_its_own_name():
    text = "(declare-network N (declare-input A real [1, 2]) (declare-input b real []) (declare-input C real [2])"
    variables = Variables(parse(f"{text} (declare-output Y real [1]))"))
    assert list(map(variables.name, range(5))) == ["A[0, 0]", "A[0, 1]", "b", "C[0]", "C[1]"]


def hidden(rest):
    return (
        f"(declare-network N (declare-input X real []) (declare-hidden H real [1] {rest}) (declare-output Y real []))"
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *[(f"(declare-const {name} Real)", "must declare inputs and outputs") for name in ("X_0", "Y_0")],
        ("(declare-const (X_0) Real)", "a declaration must be"),
        (f"(declare-const X_0 Real)(declare-network N {PORTS})", "its variables inside it"),
        *[(f"(declare-network {name} {PORTS})", "needs a name") for name in ("(N)", "1N", "N word", "N ()")],
        ("(declare-network N)", "a network must declare"),
        *[
            (f"(declare-network N (declare-{role} X real []))", "a network must declare")
            for role in ("input", "output")
        ],
        ("(declare-network N (declare-const X real []))", "is not an input"),
        *[
            (f"(declare-network N (declare-input {rest}))", "it must be like")
            for rest in (
                "X",
                "(X) real []",
                "1 real []",
                "X[1] real []",
                "X 1 []",
                "X real",
                "X real [0]",
                "X real [] a",
            )
        ],
        *[(hidden(rest), "it must be like") for rest in ("", "h")],
    ],
)
def test_a_declaration_that_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        Variables(parse(text))

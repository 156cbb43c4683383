"""The parts of a claim about a property, one at a time, on properties that are built by hand."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from float32_noise import LARGEST, Term, assert_terms, gamma
from onnx_models import Net, as_model
from outward.claims.networks import binary32, counterexamples, float32, layout, terms
from outward.claims.networks.arithmetic import default_runtime, replayed
from outward.claims.networks.network import NetworkClaim
from outward.claims.networks.ports import fits
from outward.claims.networks.property import (
    CONSTANT,
    Affine,
    Box,
    Case,
    Comparison,
    Network,
    Operation,
    Property,
    Region,
    Result,
)
from outward.claims.networks.regions import Constraints, ImpliedEnd
from outward.errors import InputError
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.graph.nodes import Noise, ancestors
from outward.kernel.proof.points import bounds_at
from small_claims import chain, never_above

F, TENTH = Fraction, Fraction(1, 10)
SAME, NEGATED = chain(2, ("Identity",)), chain(2, ("Neg",))


def form(coefficients, constant=0):
    return Affine(tuple((variable, F(value)) for variable, value in coefficients.items()), F(constant))


def at_most_zero(coefficients, constant=0, strict=False):
    return Comparison(form(coefficients).terms, F(constant), strict)


def operation(operator, *operands):
    """A whole number stands for that variable."""
    return Operation(operator, tuple(form({each: 1}) if isinstance(each, int) else each for each in operands))


def ends(values):
    return tuple(None if value is None else F(value) for value in values)


def case(*alternatives, lower=(0, 0), upper=(1, 1)):
    alternatives = tuple(map(tuple, alternatives))
    if None in (*lower, *upper):
        return Case((), alternatives, Region(ends(lower), ends(upper)))
    return Case((Box(ends(lower), ends(upper)),), alternatives)


NEVER, ANY = at_most_zero({}, 1), case([])


def claim_of(*cases, model=SAME, arithmetic="real", **keys):
    """Its variables are the inputs 0 and 1, the outputs 2 and 3, and then any operations."""
    own = {key: keys.pop(key) for key in ("pooled", "implied_ends", "other_models") if key in keys}
    return NetworkClaim(model, Property(**{"inputs": 2, "outputs": 2, "cases": cases} | keys), arithmetic, **own)


def declared(equal_to=None, inputs=((2,),), results=((2,),), element_type="real", hidden=None):
    extra = (Result((2,), element_type, hidden),) if hidden else ()
    return Network("f", inputs, (*extra, *(Result(shape, element_type) for shape in results)), equal_to)


TWICE = {"inputs": 4, "outputs": 4, "networks": (declared(), declared(0))}


@pytest.mark.parametrize(
    ("claim", "cause"),
    [
        (claim_of(ANY, implied_ends=((), ())), "a list for each case"),
        (claim_of(ANY, implied_ends=((ImpliedEnd(0, True, ()),),)), "only a case with a region"),
        (claim_of(replace(ANY, region=Region((None,) * 2, (None,) * 2))), "not both"),
        (claim_of(ANY, element_type="float32"), "about float32, not real"),
        (claim_of(case([Comparison(((0, F(1)), (0, F(1))), F(0), False)])), "a variable twice"),
        (claim_of(ANY, operations=(operation("+", 0),)), "number of operands"),
        (claim_of(inputs=3), "2 inputs, the property 3"),
        (claim_of(outputs=3), "2 outputs, the property 3"),
        (claim_of(other_models=(SAME,)), "about 1 models, not 2"),
        (claim_of(input_shapes=((2,),)), "declares 0 output tensors"),
        (claim_of(output_shapes=((2,),)), "declares 0 input tensors"),
        (claim_of(networks=(declared(inputs=((3,),)),)), "the query declares \\[3\\]"),
        (claim_of(networks=(declared(results=((3,),)),)), "the query declares \\[3\\]"),
        (claim_of(networks=(declared(element_type="int64"),)), "the query declares int64"),
        (claim_of(networks=(declared(hidden="h"),)), "no node of the model has the output 'h'"),
        *[(claim_of(**TWICE | {"networks": (declared(), declared(n))}), "an earlier network") for n in (-1, 1)],
    ],
)
def test_a_malformed_claim(claim, cause):
    with pytest.raises(InputError, match=cause):
        claim.obligations  # noqa: B018


def test_operations_nest_only_so_deep():
    nested = [operation("+", 0, 1), *(operation("+", 4, 4 + n) for n in range(terms.MAX_DEPTH))]
    assert terms.depths(Property(2, 2, (), operations=tuple(nested[:-1])))[-1] == terms.MAX_DEPTH
    with pytest.raises(InputError, match="nested more than"):
        terms.depths(Property(2, 2, (), operations=tuple(nested)))
    squares = (operation("*", 0, 0), *(operation("*", 4 + n, 4 + n) for n in range(60)))
    assert len(terms.operations_behind(Property(2, 2, (), operations=squares), [form({64: 1})])) == 61


@pytest.mark.parametrize(
    ("shape", "actual", "fitting"),
    [
        ((2, 3), [1, 2, 3], True),
        ((6,), [2, 3], True),
        ((2, 3), [6], True),
        ((3, 2), [2, 3], False),
        ((5,), [2, 3], False),
    ],
)
def test_shapes_fit_if_an_index_can_mean_only_one_element(shape, actual, fitting):
    assert fits(shape, actual) == fitting


@pytest.mark.parametrize(("hidden", "values"), [("y1", [10, 21]), ("w0_0", [5, 7])])
def test_a_hidden_node_comes_before_the_outputs(hidden, values):
    claim = claim_of(model=chain(2, ("Mul", [5, 7]), ("Neg",)), outputs=4, networks=(declared(hidden=hidden),))
    assert np.allclose(bounds_at(claim.output, [2, 3]).lo, [*values, -10, -21])


def softmax():
    net = Net(x=[1, 2])
    net.add("Softmax", "x")
    return as_model(net.proto())


def test_each_network_reads_its_own_inputs_and_ranks_its_own_scores():
    unsafe = case([at_most_zero({6: 1, 7: -1}), at_most_zero({4: 1, 5: -1})], lower=(0,) * 4, upper=(9,) * 4)
    claim = claim_of(unsafe, model=NEGATED, other_models=(softmax(),), **TWICE | {"networks": (declared(),) * 2})
    assert np.allclose(bounds_at(claim.safety[0].terms, [1, 2, 3, 8]).lo, [-5, 1])


OPERATIONS = (
    operation("*", 0, 3),
    operation("*", 1, 1),
    operation("+", 4, form({1: 2, 2: 1}, 1), 5),
    operation("+", 0, 6),
)
VALUES = [2, 3, -2, -3, -6, 9, 8, 10]  # of the variables of NEGATED, and of those operations


@pytest.mark.parametrize("matrix", [0, 2**18])
@pytest.mark.parametrize(
    "rows",
    [
        [({0: 1, 2: 3, 7: TENTH}, 0), ({3: -1}, 5), ({}, 0)],
        [({3: 1}, 0), ({4: 1}, 0)],
        [({4: 2}, 0), ({5: 1}, 0)],
        [({7: 1}, 0), ({6: 1}, 1)],
        [({}, 0)],
    ],
)
def test_the_terms_have_the_values_of_the_comparisons(monkeypatch, rows, matrix):
    monkeypatch.setattr(terms, "SMALL_MATRIX", matrix)
    claim = claim_of(case([at_most_zero(*row) for row in rows]), model=NEGATED, operations=OPERATIONS)
    expected = [float(constant + sum(c * VALUES[v] for v, c in row.items())) for row, constant in rows]
    assert np.allclose(bounds_at(claim.safety[0].terms, VALUES[:2]).lo, expected)


@pytest.mark.parametrize(("operator", "operands"), [("*", 2), ("+", 2), ("+", 3), ("+", 5)])
def test_the_noise_of_a_float32_term(operator, operands):
    keys = {"operations": (operation(operator, *[0, 1, 0, 1, 0][:operands]),), "element_type": "float32"}
    claim = claim_of(case([at_most_zero({4: 1})]), arithmetic="float32", **keys)
    noise = [node for node in ancestors([claim.safety[0].terms]) if isinstance(node, Noise)][-1]
    found = Term(*map(F, (noise.relative, noise.absolute, noise.limit)))
    assert_terms([found], [Term(gamma(operands - 1), operands * binary32.SMALLEST)])


def test_the_constants_of_a_pool_are_inputs_beside_operations_and_scores():
    def unsafe(first, second):
        return case([at_most_zero({4: 1}, first), at_most_zero({2: 1, 3: -1}), at_most_zero({5: 1}, second)])

    cases = unsafe(TENTH, 5), case([at_most_zero({0: 1}, 7)]), unsafe("0.7", 6)
    claim = claim_of(*cases, model=softmax(), operations=(operation("*", 0, 1), operation("+", 0, 4)), pooled=True)
    pooled, alone = claim.safety
    assert pooled.boxes.lo[0, 2] < TENTH < pooled.boxes.hi[0, 2] and alone.boxes.hi.tolist() == [[1, 1, 0, 0]]
    assert np.allclose(pooled.boxes.lo[:, 2:], [[0.1, 5], [0.7, 6]])
    assert np.allclose(bounds_at(pooled.terms, [2, 3, 10, 20]).lo, [16, -1, 28])


def test_a_counterexample_meets_the_constants_of_its_own_case():
    cases = [case([at_most_zero({2: -1}, n), at_most_zero({2: 1}, -n)], lower=(0, n), upper=(9, n)) for n in (1, 2)]
    for arithmetic in ("real", "float32"):
        claim = claim_of(*cases, pooled=True, arithmetic=arithmetic)
        assert [bool(claim.refuted_by({"input": ends(x)})) for x in ((2, 2), (1, 2), (1, 1))] == [True, False, True]


def equal(first, second):
    return [at_most_zero({first: 1, second: -1}), at_most_zero({first: -1, second: 1})]


@pytest.mark.parametrize(
    ("comparisons", "lower", "upper", "sources"),
    [
        (equal(0, 2), (0, 0, 1, 0), (3, 1, 2, 1), [0, 1, 0, 3]),
        (equal(0, 2), (1, 0, 0, 0), (2, 1, 3, 1), [0, 1, 0, 3]),
        (equal(0, 2) + equal(2, 3), (0, 0, 1, 0), (3, 1, 1, 1), [0, 1, 0, 0]),
        (equal(0, 2), (0, 0, 2, 0), (1, 1, 3, 1), [0, 1, 2, 3]),
        (equal(0, 2)[:1], (0,) * 4, (1,) * 4, [0, 1, 2, 3]),
        ([*equal(0, 4), at_most_zero({1: 1}), at_most_zero({})], (0,) * 4, (1,) * 4, [0, 1, 2, 3]),
    ],
)
def test_inputs_are_merged_only_if_they_must_be_equal_and_can_be(comparisons, lower, upper, sources):
    claim = claim_of(case(comparisons, lower=lower, upper=upper), **TWICE)
    assert claim.sources.tolist() == sources
    for i, (lo, hi) in enumerate(zip(claim.safety[0].boxes.lo[0], claim.safety[0].boxes.hi[0], strict=True)):
        same = [j for j in range(4) if sources[j] == i]
        assert (lo, hi) == (max((lower[j] for j in same), default=0), min((upper[j] for j in same), default=0))


def test_merging_needs_two_networks_and_boxes_that_all_meet():
    meeting, apart = (case(equal(0, 2), lower=(0, 0, low, 0), upper=(1, 1, 3, 1)) for low in (0, 2))
    assert claim_of(meeting, apart, **TWICE).sources.tolist() == claim_of(**TWICE).sources.tolist() == [0, 1, 2, 3]
    assert claim_of(case(equal(0, 1))).sources.tolist() == [0, 1]
    crossed = Interval(np.array([[0.0, 0, 2, 0]]), np.array([[3.0, 1, 1, 1]]))
    assert layout.equated_inputs(claim_of(meeting, **TWICE).property, [crossed])[1] == set()
    claim = claim_of(meeting, **TWICE)
    assert [bool(claim.refuted_by({"input": ends(x)})) for x in ((1, 0, 1, 0), (1, 0, 0, 0))] == [True, False]


def test_a_region_may_lack_either_end_even_if_it_is_strict():
    region = Region(ends((None, None, 0)), ends((None, 0, None)), (0, 1), (0, 2))
    assert layout.require_input_sets(Case((), ((),), region), 3) is None


def open_above(*comparisons):
    return case(comparisons, upper=(None, None))


def upper_ends(unsafe, *hints):
    hints = tuple(ImpliedEnd(i, True, tuple((n, F(m)) for n, m in each.items())) for i, each in hints)
    return Constraints(Property(2, 2, (unsafe,)), unsafe).enclosure(hints).hi.tolist()


@pytest.mark.parametrize("slope", [F(1, 4), F(1, 2), F(1, 3), F(2, 7)])
@pytest.mark.parametrize("offset", [F(1), F(1, 3)])
def test_ends_that_bound_one_another(slope, offset):
    unsafe = open_above(at_most_zero({0: 1, 1: -slope}, -offset), at_most_zero({0: -slope, 1: 1}, -offset))
    exact = offset / (1 - slope)
    assert all(exact <= end < exact + 1e-14 for end in upper_ends(unsafe, (0, {0: 1, 1: 0}), (1, {1: 1})))


def test_a_hint_that_implies_nothing_changes_nothing():
    unsafe = open_above(at_most_zero({0: 3}, -1), at_most_zero({0: -1}), at_most_zero({0: 1, 1: -1}, -(10**400)))
    first, second = upper_ends(unsafe, (0, {0: 1}), (0, {1: 1}), (0, {}), (0, {2: 1}))
    assert F(1, 3) < first < 0.334 and second == np.inf
    with pytest.raises(InputError, match="at least 0"):
        upper_ends(unsafe, (0, {0: 1, 1: -1}))


def test_the_estimate_of_a_float32_sum():
    """Lemma `region-constraints`, for s = x + y + 3 and then s + (x − 4 + y) + y, where x ≥ −1 and y ≥ −2."""
    operations = (
        operation("+", 0, 1, form({}, 3)),
        operation("+", 4, form({0: 1, 1: 1}, -4), 1),
        operation("+", 0, 1, 2),
    )
    comparisons = [at_most_zero({4: 1}), at_most_zero({5: 1}), at_most_zero({6: 1}), at_most_zero({0: 0})]
    unsafe = case(comparisons, lower=(-1, -2), upper=(None, None))
    inner, outer = Constraints(Property(2, 2, (unsafe,), "float32", operations=operations), unsafe).forms
    error, underflow = F(float32.gamma(2)), 3 * binary32.SMALLEST
    kept, depth = 1 - error, (1 + error) * 3 + underflow + 7 + 2
    assert inner == {0: kept, 1: kept, CONSTANT: 3 * kept - 2 * error * 3 - underflow}
    constant = kept * (inner[CONSTANT] - 4) - 2 * error * depth - underflow
    assert outer == {0: kept * (kept + 1), 1: kept * (kept + 2), CONSTANT: constant}


def test_a_claim_is_vacuous_only_if_the_ends_of_every_case_cross(monkeypatch):
    monkeypatch.setattr("outward.claims.networks.network.conditions_conflict", lambda spec: False)
    crossing, hint = case([at_most_zero({0: 1}, 1)], upper=(None, 1)), (ImpliedEnd(0, True, ((0, F(1)),)),)
    empty, point = claim_of(crossing, implied_ends=(hint,)), case([NEVER], upper=(0, 0))
    assert "vacuous" in empty.conclude([np.ones(1)]).details
    assert (empty.safety[0].boxes.lo <= empty.safety[0].boxes.hi).all()
    assert claim_of(crossing, point, implied_ends=(hint, ())).conclude([np.ones(1)] * 2).certified == 1


def test_one_box_with_an_undefined_value_certifies_nothing():
    claim = claim_of(replace(ANY, boxes=ANY.boxes * 2))
    assert [claim.conclude([np.ones(2), np.array([1, last])]).certified for last in (1, 0.5)] == [1, 0]


def test_a_float32_box_has_float32_ends():
    assert never_above(chain(1, ("Neg",)), 0, TENTH, 1, arithmetic="float32").boxes[0].hi == float(np.float32(0.1))
    assert (default_runtime("real"), default_runtime("float32")) == (None, "optimizing")
    assert binary32.below(binary32.SMALLEST / 2, strict=True) == 0


BELOW, ABOVE = binary32.below(TENTH), binary32.above(TENTH)


@pytest.mark.parametrize(
    ("side", "x", "single", "found"),
    [
        (Region((None,), (None,)), -5, False, -5),
        (Box((F(0),), (F(1),), strict_lower=(0,)), 0, False, None),
        (Box((F(0),), (F(1),)), TENTH, True, None),
        *[(Region(*sides), TENTH, True, None) for sides in (((None,), (F(1),)), ((F(0),), (None,)))],
        (Box((TENTH,), (TENTH,)), ABOVE, False, None),
        *[(Box((TENTH,), (TENTH,)), x, True, TENTH) for x in (BELOW, TENTH, ABOVE)],
        (Box((TENTH,), (ABOVE,)), BELOW, True, None),
        (Box((TENTH,), (ABOVE,), strict_upper=(0,)), BELOW, True, (TENTH + ABOVE) / 2),
        (Region((None,), (None,)), LARGEST, True, LARGEST),
        *[(Region((None,), (None,)), sign * 10**400, True, None) for sign in (1, -1)],
    ],
)
def test_where_a_coordinate_lies(side, x, single, found):
    assert counterexamples._inside(side, (F(x),), single) == (None if found is None else (found,))


@pytest.mark.parametrize(
    ("comparison", "refuted"),
    [
        (at_most_zero({2: -1}, BELOW - F(1, 10**12)), True),
        (at_most_zero({2: -1}, TENTH - F(1, 10**12)), False),
        (at_most_zero({2: 1, 3: -1}, -F(1, 10**12)), True),  # only linear bounds see that the two outputs are equal
    ],
)
def test_a_side_with_no_float32_is_unsafe_only_on_both_neighbours(comparison, refuted):
    twice = replace(chain(2, ("Gather", [0])), tensors={"w0_0": np.array([0, 0])})
    twice = replace(twice, layers=[replace(twice.layers[0], attributes={"axis": 1})])
    claim = claim_of(case([NEVER], [comparison], lower=(TENTH, 0), upper=(TENTH, 1)), model=twice, arithmetic="float32")
    assert bool(claim.refuted_by({"input": (TENTH, F(1))})) == refuted


def test_another_checker_may_decide_whether_a_point_is_unsafe():
    claim, point = claim_of(ANY), ends((0, 1))
    assert [counterexamples.unsafe_point(claim, point, judge) for judge in (None, lambda *_: False)] == [point, None]


@pytest.mark.parametrize("element_type", ["float32", "real"])
def test_only_a_result_that_is_declared_float32_is_narrowed_to_one(element_type):
    """Max is not replayed, and the output's noise hides the equality from its bounds."""
    one = case([at_most_zero({2: 1}, -1), at_most_zero({2: -1}, 1)])
    keys = {"networks": (declared(element_type=element_type),), "element_type": element_type}
    claim = claim_of(one, model=chain(2, ("Max", [0.5])), arithmetic="float32", **keys)
    assert bool(claim.refuted_by({"input": ends((1, 1))})) == (element_type == "float32")


def test_a_result_with_an_infinite_end_has_no_range():
    bounds = Interval(np.array([0, -np.inf, 0]), np.array([np.inf, 0, 1]))
    assert counterexamples._ranges(bounds) == [None, None, (0, 1)]


@pytest.mark.parametrize(
    ("ranges", "comparison", "element_type", "sure"),
    [
        ([(-1, 2), (2, 3)], at_most_zero({2: 1}, -8), "real", True),
        ([(-1, 2), (2, 3)], at_most_zero({2: 1}, -7), "real", False),
        ([(-1, 2), (2, 3)], at_most_zero({2: -1}, -4), "real", True),
        ([(-1, 2), (2, 3)], at_most_zero({2: -1}, -3), "real", False),
        ([(1, 2), (2, 3)], at_most_zero({2: -1}, 3), "real", True),
        ([(0, LARGEST), (0, 0)], at_most_zero({2: -1}), "float32", True),
        ([(0, LARGEST), (1, 1)], at_most_zero({2: -1}), "float32", False),  # it may overflow
        ([(0, F(2**20000 + 1, 2**20000)), (0, 0)], at_most_zero({2: -1}), "real", False),  # it is too long to follow
    ],
)
def test_a_product_of_ranges(ranges, comparison, element_type, sure):
    """The ranges are of x and y, and the variable 2 is x·(y + 1)."""
    spec = Property(1, 1, (), element_type, operations=(operation("*", 0, form({1: 1}, 1)),))
    assert counterexamples.meets(spec, case([comparison]), list(map(ends, ranges))) == sure


def replayable(build):
    net = Net(x=[1])
    build(net.add)
    return as_model(net.proto())


@pytest.mark.parametrize(
    ("build", "is_replayed"),
    [
        (lambda add: add("Cast", add("Less", add("Neg", "x"), 1.0), to=1), True),
        (lambda add: add("Cast", add("Less", "x", 1.0), to=11), False),
        (lambda add: add("Mul", "x", add("Cast", add("Less", add("Mul", 0.1, 0.7), 0.07), to=1)), False),
        (lambda add: add("Mul", "x", add("Cast", add("Less", add("Shape", "x"), [2]), to=1)), False),
    ],
)
def test_a_comparison_is_replayed_only_if_it_reads_the_input(build, is_replayed):
    assert (replayed(replayable(build), [F(1)]) is not None) == is_replayed


def test_a_model_with_a_float64_weight_is_not_replayed():
    model = chain(1, ("Mul", [2]), ("Mul", [2]))
    assert replayed(replace(model, tensors=model.tensors | {"w0_0": np.array([2.0])}), [F(1)]) is None

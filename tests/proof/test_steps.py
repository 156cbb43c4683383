"""For each kind of step: some that are accepted, then near misses."""

import tracemalloc
from dataclasses import replace
from fractions import Fraction
from itertools import combinations_with_replacement

import numpy as np
import pytest

from outward.errors import InputError
from outward.kernel.arithmetic.affine_forms import Affine
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.enclosures.linear import Linearisation
from outward.kernel.graph.builder import Graph
from outward.kernel.proof.cells import EVERY, Cells, Space
from outward.kernel.proof.lemmas import LemmaForms, Lemmas
from outward.kernel.proof.obligation import Obligation, definedness
from outward.kernel.proof.quadratic import QuadraticRule
from outward.kernel.proof.replay import replay
from outward.kernel.proof.rules import AffineRule, IntervalRule, LinearRule, slope_hints
from outward.kernel.proof.rules.hints import hint_rows
from outward.kernel.proof.rules.outcome import require_room
from outward.kernel.proof.shape import MAX_DEPTH, MAX_STEPS
from outward.kernel.proof.tighten import Targets, Tighten
from outward.kernel.proof.tree import CASES, OPEN, SPLIT, Tree
from outward.kernel.proof.tree import FIRST_RULE as RULE
from small_claims import proof
from written_obligations import never

INTERVAL, AFFINE, LINEAR = IntervalRule(), AffineRule(), LinearRule()


def closes(text, steps):
    return replay(never(text), steps).failed == 0


def leaf(rule, row=0):
    return proof([RULE], [row], rules=[rule])


def weights(*values):
    return np.array([[values]], float)


def slope(byte):
    return LinearRule(neurons=np.array([2], "i4"), slopes=np.array([[[byte]]], "u1"))


def quadratic(*basis, multipliers=(1,), **hints):
    return QuadraticRule(tuple(enumerate(map(Fraction, multipliers))), basis, **hints)


APART = "x + y + 0.1 <= 0; -2*x - 2*y <= 0"
BOWL = "x*x + x*y + y*y"
NEAR_SQUARE, DIFFERENCE = "(x - y)*(x - 1.001*y) + 0.01 <= 0", np.array([[[[0.0, 1, -1], [0, 0, 0]]]])
HALVES = ["neurons", "slopes", "held", "forces"]
ACCEPTED = [
    ("x + 1.001 <= 0", INTERVAL),
    ("x**2 < 0", INTERVAL),
    ("x <= 0; y + 2 <= 0", INTERVAL),
    ("x + 2 <= 0 | y + 2 <= 0", INTERVAL),
    ("x - x + 0.001 <= 0", AFFINE),
    ("x - x + 0.001 <= 0", LINEAR),
    (APART, AffineRule(weights(2, 1))),
    (APART, LinearRule(weights(2, 1))),
    ("relu(x) - x + 0.001 <= 0", slope(255)),
    ("x + 2 <= 0 | x <= 0; y + 2 <= 0", INTERVAL),
    ("x*y - y*(x + 1) + y + 0.01 <= 0", AffineRule(second_order=True)),
    (NEAR_SQUARE, AffineRule(second_order=True, squares=DIFFERENCE)),
    (f"{BOWL} < 0", quadratic("x", "y")),
    (f"{BOWL} + 1e-30 <= 0", quadratic("x", "y")),
    ("x*x - 2*x*y + y*y < 0", quadratic(rest="(x - y)**2")),
    ("x*x*(2 + sin(y)) < 0", quadratic("x")),
    ("x*x - 0.2*x + 0.01 < 0", quadratic("x - 0.1", centre=(Fraction(1, 10),))),
    ("sin(x)**2 + cos(x)**2 - 1 < 0", quadratic(angles=True)),
    ("x - y < 0; y - x <= 0", quadratic(multipliers=(1, 1))),
    ("x - x + 1 <= 0", quadratic()),
    ("x*x*(relu(y) - relu(y) + 0.1) < 0", quadratic("x", variables=(0,))),
    # Squares count only with second-order symbols to cancel.
    ("x - x + 0.001 <= 0", AffineRule(squares=np.zeros(1))),
    ("x + 2 <= 0", AffineRule(inputs=np.zeros(0, "i4"), second_order=True, squares=np.zeros(1))),
    # One term is enough, whatever the multipliers are.
    *[("x + 2 <= 0; y <= 0", rule(weights(0, 1))) for rule in (AffineRule, LinearRule)],
    # Half of a hint is no hint.
    *[("x - x + 0.001 <= 0", LinearRule(**{name: np.zeros((1, 1, 1))})) for name in HALVES],
]
REFUSED = [
    # The claim is false, if only at one point.
    *[(text, rule) for text in ("x + 1 <= 0", "x**2 <= 0", "x + 0.99 < 0") for rule in (INTERVAL, AFFINE, LINEAR)],
    *[("x + 2 <= 0 | y <= 0", rule) for rule in (INTERVAL, AFFINE, LINEAR, quadratic())],
    (f"{BOWL} <= 0", quadratic("x", "y")),
    ("x*x + 2.000000001*x*y + y*y < 0", quadratic("x", "y")),
    ("x*x*(0.8 + sin(y)) < 0", quadratic("x")),
    *[(f"x*x + y*y {sign} x*y*(1.5 + sin(x)) < 0", quadratic("x", "y")) for sign in "+-"],
    ("x - y <= 0; y - x <= 0", quadratic(multipliers=(1, 1))),
    ("x < 0", quadratic(rest="x")),
    ("x < 0", quadratic(rest="1")),
    # The multipliers say nothing, or have the wrong sign.
    *[("x - 2 <= 0; y - 2 < 0", rule(weights(w, w))) for rule in (AffineRule, LinearRule) for w in (0, -1)],
    ("x < 0", quadratic(multipliers=(0,))),
    # An operation is undefined.
    *[("(1/x)**2 + 1 <= 0", rule) for rule in (INTERVAL, AFFINE, LINEAR, quadratic("1"))],
    # The claim is true, but the hint does not show it.
    (NEAR_SQUARE, AffineRule(second_order=True)),
    (APART, AffineRule(weights(1, 1))),
    (APART, LinearRule(weights(1, 1))),
    ("relu(x) - x + 0.001 <= 0", slope(254)),
    (f"{BOWL} < 0", quadratic("x")),
]


@pytest.mark.parametrize(("text", "rule"), ACCEPTED)
def test_accepted_leaves(text, rule):
    assert closes(text, leaf(rule))


@pytest.mark.parametrize(("text", "rule"), REFUSED)
def test_refused_leaves(text, rule):
    assert not closes(text, leaf(rule))


def outcome(text, rule, *boxes, space=None, rows=None):
    """Each box is the lower ends of the first variables, then the upper ends."""
    space, ends = space or Space(never(text)), np.array(boxes or [[-1, -1, 1, 1]], float)
    cells = Cells(*np.hsplit(ends, 2), np.full(len(ends), EVERY), np.zeros(len(ends), int))
    return rule.apply(space, cells, cells.label if rows is None else np.array(rows))


@pytest.mark.parametrize("rule", [AffineRule, LinearRule])
def test_the_bound_reported_is_the_better_of_the_sum_and_a_term_alone(rule):
    assert np.isclose(outcome(APART, rule(weights(2, 1))).bound, 0.2)
    assert np.isclose(outcome("x + 2 <= 0; y <= 0", rule(weights(0, 1))).bound, 1)


def test_a_bound_of_zero_on_a_sum_closes_nothing(monkeypatch):
    monkeypatch.setattr(Linearisation, "lower", lambda *_, **__: np.zeros((1, 1)))
    monkeypatch.setattr(Affine, "range", lambda form: Interval.of(np.zeros_like(form.centre)))
    for rule in (AFFINE, LINEAR):
        assert outcome("x <= 0; -x <= 0", rule) == (False, 0)


def test_a_quadratic_form_reports_no_bound_that_it_has_not_shown():
    assert outcome("1 - 2*x*x <= 0", quadratic("x")).bound < 0
    assert outcome("x*x + 1 <= 0 | y <= 0", quadratic("x")).bound[0, 1] == -np.inf


def test_a_quadratic_form_is_enclosed_on_every_cell_of_a_long_batch(monkeypatch):
    monkeypatch.setattr("outward.kernel.proof.quadratic.BATCH_ELEMENTS", 1)
    found = outcome("x*x*y < 0", quadratic("x"), *[[-1, y, 1, 1] for y in (0.5, -1, 0.25, -1)])
    assert found.closed.ravel().tolist() == [True, False, True, False]


@pytest.mark.parametrize("rows", [[0, -1], [0, 1]])
def test_one_bad_row_in_a_batch_is_refused(rows):
    with pytest.raises(InputError, match="a row that multipliers does not have"):
        outcome("x <= 0", LinearRule(weights(1)), *[[0, 0, 1, 1]] * 2, rows=rows)


def test_cases_let_each_alternative_have_its_own_rule():
    rules = [INTERVAL, QuadraticRule(((1, Fraction(1)),), ("x", "y"))]
    assert closes(f"x + 2 <= 0 | {BOWL} < 0", proof([CASES, RULE, RULE + 1], rules=rules))
    assert not closes(f"x + 2 <= 0 | {BOWL} < 0", proof([CASES, RULE + 1, RULE + 1], rules=rules))


@pytest.mark.parametrize("reuse", [False, True])
@pytest.mark.parametrize(("force", "expected"), [(0.5, True), (0.0, False), (-0.5, False)])
def test_a_split_neuron_is_held_by_a_force(force, expected, reuse):
    rule = LinearRule(held=np.array([[2], [2]], "i4"), forces=np.array([[[0.0]], [[-force]]]), reuse=reuse)
    steps = proof([RULE + 2, SPLIT, RULE + 1, RULE], [0, 2, 0, 1], [0], [rule, INTERVAL, Tighten()])
    # Where x + y ≥ 0 the term is (x + y)/2 + 0.1, which only the split shows to be positive.
    assert closes("relu(x + y) + 0.1 - 0.5*relu(x + y) <= 0", steps) == expected


def test_cells_that_share_relaxations_are_each_held_by_their_own_bounds():
    rule = LinearRule(held=np.array([[2]], "i4"), forces=weights(-1), reuse=True)
    found = outcome("x + y + 0.001*relu(x + y) <= 0", rule, [-1, -1, -2, 1, 1, 1], [-1, -1, 1, 1, 1, 2])
    assert found.closed.ravel().tolist() == [False, True]


@pytest.mark.parametrize(
    ("text", "cuts", "held"),
    [
        ("x + y + 0.001*relu(x + y) <= 0", (), [2, 0]),  # a neuron and an input
        ("x + y + 0.001*relu(x + y) <= 0", ("x*y",), [2, 3]),  # a cut that the terms do not read
        ("x - x + 1 <= 0", ("x - x + 1",), [2, 0]),  # the terms themselves, whose multipliers must stay
    ],
)
def test_any_variables_may_be_held(text, cuts, held):
    space, rule = Space(never(text), cuts), LinearRule(held=np.array([held], "i4"), forces=weights(-1, 0))
    lows = [-1, -1, 1 if "relu" in text else -9, -9][: space.width]
    assert outcome(text, rule, lows + [1, 1, 9, 9][: space.width], space=space).closed.all()


@pytest.mark.parametrize(("held", "forces", "bound"), [([2, 2], (-0.5, -0.5), 0.998), ([2, 0], (-1, 0.5), -0.002)])
def test_each_force_is_taken_back_once(held, forces, bound):
    rule = LinearRule(held=np.array([held], "i4"), forces=weights(*forces))
    assert np.isclose(outcome("x + y + 0.001*relu(x + y) <= 0", rule, [-1, -1, 1, 1, 1, 2]).bound, bound)


def test_a_hinted_target_relaxes_earlier_neurons_over_their_whole_range():
    space = Space(never("relu(relu(x) - 0.5) <= 0"))
    rule = Tighten((Targets(np.array([7], "i4"), np.array([2], "i4"), np.zeros((1, 1), "u1")),))
    assert 0.5 <= rule.apply(space, space.roots()).hi[0, 3] < 0.501


def below(text, anchor):
    ends = np.array([anchor], float)
    return Space(never(text)).below(Cells(*np.hsplit(ends, 2), np.full(1, EVERY), np.zeros(1, int)))


def test_only_a_cell_with_the_inputs_of_its_anchor_reuses_its_relaxations():
    text, rule = "x*y <= 0", LinearRule(neurons=np.zeros(0, "i4"), reuse=True)
    boxes = [[lo, lo, hi, hi] for lo, hi in combinations_with_replacement([-2, 1, 3], 2)]
    alone = [outcome(text, rule, box).bound.item() for box in boxes]
    for anchor in boxes:
        assert np.allclose(outcome(text, rule, *boxes, space=below(text, anchor)).bound.ravel(), alone)


@pytest.mark.parametrize("listed", [[], [2]])
def test_an_anchor_serves_no_cell_that_sticks_out_of_it(listed):
    low, high = [-1, -1, -2, 1, 1, -1], [-1, -1, 1, 1, 1, 2]
    rule = LinearRule(neurons=np.array(listed, "i4"), reuse=True)
    for text, anchor, cell in (("relu(x + y) - 0.5 <= 0", high, low), ("0.5 - relu(x + y) <= 0", low, high)):
        assert outcome(text, rule, anchor, cell, space=below(text, anchor)).closed.ravel().tolist() == [True, False]


def test_cells_that_differ_in_listed_neurons_reuse_one_linearisation(monkeypatch):
    text, made, linearised = "1.5 - relu(x + y) <= 0", [], LinearRule._linearised
    monkeypatch.setattr(LinearRule, "_linearised", lambda *given: made.append(given) or linearised(*given))
    rule, space = replace(slope(0), reuse=True), below(text, [-1, -1, -2, 1, 1, 2])
    assert outcome(text, rule, [-1, -1, -2, 1, 1, 0], space=space).closed.all()
    assert not outcome(text, rule, [-1, -1, 0, 1, 1, 2], space=space).closed.any()
    assert len(made) == 1


def test_with_every_operand_the_other_nonlinear_nodes_are_numbered_last_and_may_be_split():
    text, cuts = "sin(x + y) - 1.5*relu(x) + (x - y)*(y + 3) + 20 <= 0", ("x*y",)
    old, new = Space(never(text), cuts), Space(never(text), cuts, every_operand=True)
    assert list(new.places.values())[:3] == list(old.places.values()) and (old.width, new.width) == (4, 7)
    steps = proof([SPLIT, RULE, RULE], [2, 0, 0], [0], [INTERVAL], every_operand=True)
    assert closes("sin(x + y) + 0.1 <= 0; 0.1 - (x + y) <= 0", steps)
    assert not closes("sin(x + y) - 0.1 <= 0; 0.1 - (x + y) <= 0", steps)


@pytest.mark.parametrize("parts", [1, 2])
def test_reuse_does_not_depend_on_which_boxes_are_in_a_batch(monkeypatch, parts):
    obligation = never("x - y + 0.5 <= 0")
    obligation.boxes = Interval.of([[0.0, 0.0], [1.0, 1.0], [0.0, 1.0], [1.0, 1.0]])
    steps = proof([RULE] * 4 + [RULE + 1] * 4, rules=[Tighten(), LinearRule(reuse=True)])
    monkeypatch.setattr("outward.kernel.proof.replay.count_pieces", lambda units: parts)
    failures = [tally for part in range(parts) if (tally := replay(obligation, steps, part, parts)).failed]
    assert [(tally.failed, tally.first.step) for tally in failures] == [(1, 6)]


def test_a_cut_is_split_like_a_neuron():
    steps = proof([SPLIT, RULE, RULE], [2, 0, 0], [0.25], [INTERVAL], cuts=("x*y",))
    assert closes("x*y <= 0; 0.5 - x*y <= 0", steps)
    assert not closes("x*y - 0.25 <= 0; 0.25 - x*y <= 0", steps)


@pytest.mark.parametrize(("sides", "expected"), [(None, True), ([7], True), ([6], False), ([], False)])
def test_tightened_bounds_are_reused_below(sides, expected):
    rule = Tighten(None if sides is None else (Targets(np.array(sides, "i4")),))
    text = "1.5 - relu(relu(x + y + 2) - x - y - 1) <= 0"  # the outer neuron, variable 3, is 1
    assert closes(text, proof([RULE, RULE + 1], rules=[rule, INTERVAL])) == expected


def two_layers(*boxes):
    """Variable 1 is a neuron that equals x + 9. Variables 2 and 3 then equal 5 and 1, which intervals do not see."""
    graph = Graph(1)
    first = graph.linear(graph.input, Matrix(np.ones((1, 1))), np.array([9.0]))
    both = graph.concat([graph.apply("relu", first), graph.input])
    hidden = graph.linear(both, Matrix(np.array([[1.0, 1], [-1, -1]])), np.array([-4.0, -8]))
    ends = Interval(*np.array(boxes, float).T[..., None])
    return Space(Obligation("", ends, graph.apply("relu", hidden), np.zeros(2, bool), np.array([[0]])))


def test_by_default_each_cell_tightens_the_neurons_that_bend_on_it():
    space = two_layers((0, 0.5), (0, 2), (0, 8))
    assert np.allclose(Tighten().apply(space, space.roots()).lo[:, 2:], [[4.5, 0.5], [3, 1], [5, 1]])
    assert np.allclose(Tighten().apply(space, space.roots().take([1])).lo[:, 2:], [3, 1])


@pytest.mark.parametrize("half", [{}, {"neurons": np.array([1], "i4")}, {"slopes": np.zeros((1, 1), "u1")}])
def test_only_a_listed_side_is_tightened(half):
    space = two_layers((0, 8))
    cells = Tighten((Targets(np.array([4], "i4"), **half),)).apply(space, space.roots())
    assert np.allclose([cells.lo[0, 2:], cells.hi[0, 2:]], [[5, -7], [13, 9]])


def test_an_empty_cell_is_closed_whatever_its_rule_finds():
    tree = Tree(never("y <= 0"), proof([SPLIT, RULE, RULE], values=[-2], rules=[INTERVAL]))
    [leaves] = tree.walk(lambda cells: cells.label >= 0)
    assert sorted(zip(leaves.cells.label, leaves.closed, leaves.bound, strict=True)) == [
        (1, True, np.inf),
        (2, False, -1),
    ]


def test_a_failure_names_its_worst_goal():
    assert replay(never("x <= 0 | 2*y <= 0"), leaf(INTERVAL)).first.bound < -1.5


@pytest.mark.parametrize("inputs", [1, 4096])
def test_a_failed_fraction_is_rounded_up(inputs):
    graph, ends = Graph(inputs), np.ones((1, inputs))
    obligation = Obligation.of("", Interval(-ends, ends), [[(graph.gather(graph.input, [0]), False)]])
    [fraction] = replay(obligation, proof([SPLIT, OPEN, RULE], values=[2.0**-60], rules=[INTERVAL])).proved_fractions(1)
    assert 0.49 < fraction < 0.5


def test_every_worker_has_some_of_the_leaves(monkeypatch):
    monkeypatch.setattr("outward.kernel.proof.replay.count_pieces", lambda units: 6)
    assert [replay(never("x <= 0", boxes=6), proof([OPEN] * 6), part, 3).leaves for part in range(3)] == [2, 2, 2]


def test_a_cell_remembers_the_tighter_of_two_bounds():
    space = Space(never("relu(x + y) <= 0"))
    cells = space.narrowed(space.roots(), {node: Interval(np.zeros((1, 1)), np.ones((1, 1))) for node in space.neurons})
    cells = space.narrowed(cells, {space.graph.input: Interval(np.array([[np.nan, 0.5]]), np.array([[0.5, 9]]))})
    assert (cells.lo.tolist(), cells.hi.tolist()) == ([[-1, 0.5, 0]], [[0.5, 1, 1]])


def test_an_input_and_a_neuron_may_be_split_in_one_batch():
    space = Space(never("relu(x + y) <= 0", boxes=2))
    lower, _ = space.split(space.roots(), np.array([0, 2]), np.zeros(2))
    assert lower.hi.tolist() == [[0, 1, np.inf], [1, 1, 0]]


@pytest.mark.parametrize("value", [-5, -1, 1, 5])
def test_a_split_at_or_past_an_end_hides_nothing(value):
    tally = replay(never("x <= 0"), proof([SPLIT, OPEN, OPEN], values=[value]))
    assert tally.failed == (2 if abs(value) == 1 else 1)
    assert tally.proved_fractions(1) == [0]


def test_fractions_and_the_first_failure():
    steps = proof([SPLIT, RULE, SPLIT, RULE, RULE, OPEN], [0, 0, 1, 0, 0, 0], [0.5, 0], [INTERVAL])
    tally = replay(never("x + 2 <= 0", boxes=2), steps)
    assert (tally.leaves, tally.failed, tally.first.step, tally.first.point) == (4, 1, 5, [-0.25, 0.5])
    fractions = tally.proved_fractions(2)
    assert 0.625 - 1e-11 < fractions[0] <= 0.625
    assert fractions[1] == 1


def integers(*shape):
    return np.zeros(shape, "i4")


MALFORMED = [
    (proof([]), "a step for each box"),
    (proof([OPEN], [0, 0]), "one argument"),
    (proof([[OPEN]], [[0]]), "one argument"),
    (proof([RULE]), "unknown action"),
    (proof([-1]), "unknown action"),
    *[(proof([CASES, action]), "unknown action") for action in (-1, RULE)],
    (
        proof([RULE, OPEN], rules=[Tighten((Targets(np.array([4], "i4"), integers(1), np.zeros((2, 1), "u1")),))]),
        "a row for each side",
    ),
    (proof([SPLIT, OPEN, OPEN]), "one value"),
    (proof([SPLIT, OPEN, OPEN], [3, 0, 0], [0]), "unknown variable"),
    (proof([SPLIT, OPEN, OPEN], [-1, 0, 0], [0]), "unknown variable"),
    (proof([SPLIT, OPEN], values=[0]), "do not form a tree"),
    (proof([OPEN, OPEN]), "do not form a tree"),
    (proof([OPEN, CASES]), "do not form a tree"),  # step 1 is its own child
    (proof([OPEN, SPLIT, OPEN], values=[0]), "do not form a tree"),
    (proof([CASES] * MAX_DEPTH + [OPEN]), "more than 4096 deep"),
    (proof([OPEN], cuts=("z",)), "cuts: .* unknown name"),
    (leaf(LinearRule(weights(1)), 1), "a row that multipliers does not have"),
    (leaf(AffineRule(weights(1)), -1), "a row that multipliers does not have"),
    (leaf(LinearRule(weights(1, 1))), "has shape"),
    (leaf(LinearRule(neurons=integers(), slopes=np.zeros((1, 1, 1), "u1"))), "must be an increasing list"),
    (leaf(LinearRule(neurons=integers(2), slopes=np.zeros((1, 1, 2), "u1"))), "must be an increasing list"),
    (leaf(LinearRule(held=integers(), forces=weights(1))), "held"),
    (leaf(LinearRule(held=integers(1), forces=weights(1))), "held"),
    (proof([RULE, OPEN], rules=[Tighten((Targets(integers()),))]), "must be a list"),
    (leaf(quadratic(multipliers=(-1,))), "negative"),
    (leaf(QuadraticRule(((0, Fraction(1)), (0, Fraction(-2))))), "negative"),
    (leaf(quadratic(multipliers=(1, 1))), "no such term"),
    (leaf(quadratic("x + y")), "not a single product"),
    (leaf(quadratic("0")), "not a single product"),
    (leaf(quadratic(equations=("x",))), "one μ for each equation"),
    *[(leaf(Lemmas(0, count)), "at least one lemma") for count in (0, MAX_STEPS)],
    (proof([RULE, OPEN, OPEN], rules=[Lemmas(-1, 1)]), "unknown lemma"),
]


@pytest.mark.parametrize(("steps", "message"), MALFORMED)
def test_malformed_proofs(steps, message):
    with pytest.raises(InputError, match=message):
        replay(never("relu(x) <= 0"), steps)


@pytest.mark.parametrize(("text", "expected"), [("x + 2 <= 0", True), ("x <= 0", False)])
def test_a_force_on_an_unread_cut_is_ignored_below_an_anchor(text, expected):
    rule = LinearRule(held=np.array([[2]], "i4"), forces=np.full((1, 1, 1), -9.0), reuse=True)
    assert closes(text, proof([RULE, RULE + 1], rules=[Tighten(), rule], cuts=("x*y",))) == expected


def test_a_pass_refuses_a_seed_that_it_would_leave_out():
    space = Space(never("x <= 0"), ("x*y",))
    bounds = dict.fromkeys(space.nodes, Interval(-np.ones((1, 1)), np.ones((1, 1))))
    with pytest.raises(AssertionError, match="seed"):
        Linearisation(space.nodes, bounds).lower({list(space.places)[-1]: np.ones((1, 1, 1))})


def test_many_leaves_with_one_long_row_of_hints_take_little_memory(monkeypatch):
    monkeypatch.setattr("outward.kernel.proof.rules.hints.MOST_COPIED", 2**14)
    rule = LinearRule(held=np.zeros((1, 2**12), "i4"), forces=np.zeros((1, 1, 2**12)))
    obligation, steps = never("x + 2 <= 0", boxes=256), proof([RULE] * 256, rules=[rule])
    tracemalloc.start()
    try:
        assert replay(obligation, steps).failed == 0
        assert tracemalloc.get_traced_memory()[1] < 256 * rule.forces.nbytes
    finally:
        tracemalloc.stop()


def test_the_copies_of_hints_and_the_rows_of_a_pass_are_limited(monkeypatch):
    monkeypatch.setattr("outward.kernel.proof.rules.hints.MOST_COPIED", 1)
    assert hint_rows(np.ones((2, 3)), np.zeros(2, int), (3,), "hints").shape == (2, 3)
    with pytest.raises(InputError, match="too many copies"):
        hint_rows(np.ones((2, 3)), np.zeros(3, int), (3,), "hints")
    with pytest.raises(InputError, match="too many alternatives"):
        require_room(2**40)


def test_a_constant_is_no_variable_and_a_product_with_one_has_no_planes():
    space = Space(never("relu(sin(1)) + 2*x + x*y <= 0"), every_operand=True)
    assert (space.width, len(space.products), space.activations) == (4, 1, [])


def test_a_byte_tilts_a_product_only_if_nothing_else_is_relaxed_over_its_variable():
    space = Space(never("x*y + relu(x) <= 0"), every_operand=True)
    bounds = space.known(space.roots().widened(space.width))
    [relu], [product] = space.activations, space.products
    hints = slope_hints(space, np.array([2, 3]), np.zeros((1, 1, 2)), bounds)
    assert hints.keys() == {relu, product} and [each is None for each in hints[product]] == [True, False]
    assert slope_hints(space, np.array([2, 3]), np.zeros((1, 1, 2)), {}) == {}


def test_a_cell_has_its_own_goal_or_every_one():
    space = Space(never("x <= 0 | y <= 0"))
    assert space.goals(space.roots()).tolist() == [[[0], [1]]]
    assert space.goals(space.cases(space.roots())).tolist() == [[[0]], [[1]]]


def test_only_a_function_with_a_domain_needs_an_obligation():
    obligation = never("log(x) + sin(y) <= 0")
    assert [each.name for each in definedness(obligation.nodes, obligation.boxes)] == [
        "the argument of log is positive"
    ]


@pytest.mark.parametrize("cell", [(-2, 1), (-1, 2)])
def test_an_anchor_serves_no_cell_that_only_overlaps_it(cell):
    space, rule = below("relu(x + y) <= 0", [-1, -1, -1, 1, 1, 1]), replace(slope(0), reuse=True)
    cells = space.anchor.cell._replace(lo=np.array([[-1, -1, cell[0]]]), hi=np.array([[1, 1, cell[1]]]))
    assert rule._may_reuse(space, space.anchor.cell).all() and not rule._may_reuse(space, cells).any()


def test_a_lemma_s_form_needs_no_bound_of_its_own_below_an_anchor():
    lemmas = LemmaForms(np.array([0, 1], "i4"), integers(1), np.ones(1), np.zeros(1))
    rule = LinearRule(held=np.array([[2]], "i4"), forces=weights(0.1), reuse=True)
    assert closes("x - x + 1 <= 0", proof([RULE, RULE + 1], rules=[Tighten(), rule], lemmas=lemmas))


def test_a_hinted_target_sees_the_lower_end_of_an_earlier_neuron():
    space = Space(never("relu(relu(x) - x - 0.5) <= 0"))
    rule = Tighten((Targets(np.array([7], "i4"), np.array([2], "i4"), np.zeros((1, 1), "u1")),))
    assert 0.5 <= rule.apply(space, space.roots()).hi[0, 3] < 0.501


def test_symbols_for_a_node_that_does_not_exist_are_ignored():
    assert closes("x + 2 <= 0", proof([RULE, RULE + 1], rules=[Tighten(symbols=((-1, 1), (4, 1))), INTERVAL]))

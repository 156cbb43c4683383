"""The rule that multiplies facts: each fact is true at every point, and only sound products close a leaf."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import assume, given, settings

from outward.errors import InputError
from outward.kernel.arithmetic.affine_forms import Affine
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.graph.builder import Graph
from outward.kernel.proof.cells import Space
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.relations import ProductsRule, products
from outward.kernel.proof.relations.products import FactKind, linear_facts
from outward.kernel.proof.replay import replay
from outward.kernel.proof.tighten import Tighten
from outward_trainer.testing.graphs import RandomGraph
from outward_trainer.testing.oracle import real
from outward_trainer.testing.strategies import rngs
from random_proofs import Step, flattened, pick
from written_obligations import never

exactly = np.frompyfunc(Fraction, 1, 1)


def symbols_at(space, cell, facts, point):
    """1, and each symbol's exact value at the point, as the lemma defines it."""
    centre, radius = space.known(cell)[space.graph.input][0].ball()
    values = np.array([Fraction(1)] + [Fraction(0)] * len(facts.symbols))
    for column, variable in enumerate(facts.symbols, 1):
        if column <= np.count_nonzero(cell.lo[0, : space.inputs] < cell.hi[0, : space.inputs]):
            values[column] = (Fraction(point[variable]) - Fraction(centre[variable])) / Fraction(radius[variable])
        else:
            excess = exactly(facts.rows[4 * variable + FactKind.EXCESS])
            values[column] = max(-excess @ values, 0) / excess[column]
    return values


@settings(max_examples=settings().max_examples // 2)
@given(rngs)
def test_each_fact_holds_at_each_point(rng):
    case = RandomGraph(rng, wild=False, functions=["relu", "relu", "relu", "tanh"], axes=True)
    box = case.boxes(1)
    values = case.values(point := case.point_in(box[0]))
    space = Space(Obligation("", box, case.output, np.zeros(case.output.size, bool), np.array([[0]])), (), True)
    assume(values and case.graph.input in space.nodes)
    cell = pick(rng, space.roots(), Tighten().apply(space, space.roots()))
    facts = linear_facts(space, cell)
    assume(np.isfinite(facts.rows).all())
    symbols = symbols_at(space, cell, facts, point)
    found = exactly(facts.rows) @ symbols
    of_variables, of_terms = found[: 4 * space.width].reshape(-1, 4), found[4 * space.width : -1]
    assert (abs(symbols) <= 1).all() and (of_variables >= 0).all() and found[-1] == 1
    assert not (of_variables[:, FactKind.VALUE] * of_variables[:, FactKind.EXCESS]).any()
    assert all(real(fact) + term >= -1e-300 for fact, term in zip(of_terms, values[case.output], strict=True))


LOWER, UPPER, VALUE, EXCESS = range(4)  # of the input, which is the ReLU's argument too
TERM, OTHER_TERM, ONE = 4, 5, 6


def fails(level, factors, multipliers, goal=0, noise=0.0):
    """Is 2·relu(x) − x ≥ level somewhere that |x| ≤ 1? It is |x|. The other term is always met."""
    graph = Graph(1)
    x = graph.input
    height = 2 * graph.apply("relu", x) - x
    height = height + graph.noise(x, 0.0, noise, 1e30) if noise else height
    terms = graph.concat([graph.constant(np.array([level])) - height, x - 2])
    obligation = Obligation("", Interval(*np.array([[[-1.0]], [[1.0]]])), terms, np.zeros(2, bool), np.array([[goal]]))
    rule = ProductsRule(np.array(factors, "i4"), np.array([multipliers], float))
    return bool(replay(obligation, flattened([Step(rule)])).failed)


# 2·(|x| − level) + (1 − x²) − 4·h·(h − x) is 2·(1 − level) − (|x| − 1)². A little more of 1 − x² makes it definite.
PROOF = [(TERM, ONE), (LOWER, UPPER), (VALUE, EXCESS)], [2, 1 + 1e-9, -4]


def test_a_proof_is_as_tight_as_its_identity():
    assert not fails(1 + 1e-8, *PROOF)
    assert fails(1.0, *PROOF) and fails(1 - 1e-8, *PROOF)


def test_noise_counts_against_it():
    assert not fails(1.001, *PROOF, noise=0.0009) and fails(1.001, *PROOF, noise=0.0011)


def test_it_refutes_only_the_goals_that_have_its_terms():
    assert fails(2.0, *PROOF, goal=1)


@pytest.mark.parametrize("factors", [(ONE, ONE), (LOWER, LOWER), (UPPER, VALUE), (EXCESS, TERM), (OTHER_TERM, ONE)])
def test_a_negative_multiplier_counts_only_on_a_product_that_is_zero(factors):
    assert fails(0.5, [*PROOF[0], factors], [*PROOF[1], -50])


@pytest.mark.parametrize("multiplier", [np.nan, np.inf, 1e308, 0.0])
def test_a_wild_multiplier_proves_nothing(multiplier):
    assert fails(0.5, PROOF[0], [multiplier, multiplier, -multiplier])


@given(rngs)
def test_no_multipliers_hide_a_point(rng):
    more = rng.integers(ONE + 1, size=(3, 2)).tolist()
    multipliers = np.r_[PROOF[1], 0, 0, 0] + rng.normal(size=6) * rng.choice([0, 1e-9, 0.1, 10], 6)
    assert fails(pick(rng, 1.0, 0.99), [*PROOF[0], *more], multipliers)


@pytest.mark.parametrize(
    ("factors", "multipliers", "cause"),
    [
        ([(0, 7)], [1], "unknown fact"),
        ([(-1, 0)], [1], "unknown fact"),
        ([0, 1], [1], "list of pairs"),
        (np.zeros((0, 2)), [], "list of pairs"),
        ([(0, 1)], [1, 2], "multipliers"),
    ],
)
def test_bad_hints_are_refused(factors, multipliers, cause):
    with pytest.raises(InputError, match=cause):
        fails(2.0, factors, multipliers)


@pytest.mark.parametrize(("limit", "value"), [("MAX_SYMBOLS", 1), ("MAX_COEFFICIENTS", 20)])
def test_its_size_is_limited(monkeypatch, limit, value):
    monkeypatch.setattr(products, limit, value)
    with pytest.raises(InputError, match="products"):
        fails(2.0, *PROOF)


def test_the_factors_of_one_leaf_are_limited(monkeypatch):
    monkeypatch.setattr(products, "MAX_COEFFICIENTS", 500)
    with pytest.raises(InputError, match="too many products"):
        fails(2.0, [(ONE, ONE)] * 100, [0] * 100)


def test_which_multipliers_may_be_negative_and_that_each_cell_has_its_own_facts(monkeypatch):
    space, seen = Space(never("relu(x) <= 0; x <= 0; y <= 0; x + y <= 0", boxes=2)), []
    space.obligation.boxes.hi[1] = 3.0
    monkeypatch.setattr(products, "_negativity", lambda *given: seen.append(given) or 0.0)
    factors = np.array([(8, 9), (10, 10), (10, 11), (14, 15)], "i4")  # of the neuron, and then of the last two terms
    closed = ProductsRule(factors, -np.ones((1, 4))).apply(space, space.roots(), np.zeros(2, int)).closed
    assert [multipliers.tolist() for *_, multipliers in seen] == [[0, 0, -1, 0]] * 2 and not closed.any()
    assert np.allclose([right[0, 0] for _, right, _ in seen], [1, 2])  # hi − v, in the middle of each cell


def test_a_symbol_counts_if_any_factor_has_it():
    one, tilted, multipliers = np.array([[1.0, 0], [0, 0]]), np.array([[-1.0, 5], [0, 0]]), np.ones(2)
    assert products._negativity(one, -one, multipliers) > 0
    assert products._negativity(one, tilted, multipliers) < 0 and products._negativity(tilted, one, multipliers) < 0


@pytest.mark.parametrize("uncertain", [[[0, 0], [0, 0], [0, 0], [0, 1.5]], [[0, 0], [-1.5, 0], [-1.5, 0], [0, 0]]])
def test_both_ends_of_each_entry_count(monkeypatch, uncertain):
    matrix = Interval(*np.array(uncertain).T.reshape(2, 2, 2) - np.eye(2))
    monkeypatch.setattr(Matrix, "enclose", lambda *_: matrix)
    assert products._negativity(np.eye(2), np.eye(2), np.ones(2)) < 0


@pytest.mark.parametrize(("x", "symbols"), [((-1, 1), [0, 2]), ((0, 1), [0]), ((-1, 0), [0])])
def test_only_what_moves_or_bends_gets_a_symbol(x, symbols):
    space = Space(never("relu(x) + relu(sin(1)) <= 0", x=x, y=(1, 1)))
    assert linear_facts(space, space.roots()).symbols.tolist() == symbols


def test_terms_that_read_no_input_are_refused():
    with pytest.raises(InputError, match="do not read the input"):
        linear_facts(space := Space(never("1 <= 0")), space.roots())


def test_the_facts_of_a_relu_that_is_active_dead_zero_or_bent():
    a = Affine(np.full((1, 4), 0.5), np.full((1, 1, 4), 2.0), np.full((1, 4), 0.1))
    x = Interval(np.array([0.0, -1, 0, -1]), np.array([1.0, 0, 0, 3]))
    form, value, excess = products._relu(a, x, np.array([3]), 1, 3)
    assert np.allclose(value, [[0.6, 2, 0], [0, 0, 0], [0.6, 2, 0], [0, 0, 3.1]])
    assert np.allclose(excess, [[0, 0, 0], [-0.4, -2, 0], [0, 0, 0], [-0.5, -2, 3.1]])
    assert form.error.tolist() == [[0.1, 0, 0.1, 0.1]] and Fraction(value[3, 2]) >= 3 + Fraction(0.1)

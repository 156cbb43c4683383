"""The numbers behind the pictures, against the checker's enclosures and closed forms."""

import numpy as np
import pytest
from hypothesis import given, settings

from onnx_models import mlp, run_onnxruntime
from outward.claims.networks.arithmetic import build
from outward.formats.onnx_file import read_model
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.graph.builder import Graph
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.points import bounds_on
from outward.kernel.proof.rules import IntervalRule
from outward.kernel.proof.tree import FIRST_RULE, OPEN, SPLIT, Tree
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.evaluator import Evaluator
from outward_trainer.reports import boxes, proofs
from outward_trainer.reports.landscape import Landscape
from outward_trainer.reports.paths import _affordable, simulate_claim
from outward_trainer.reports.planes import Plane
from outward_trainer.testing import RandomGraph
from outward_trainer.testing.strategies import rngs
from small_claims import NOISY_DECAY, proof, system_claim


@settings(max_examples=60)
@given(rngs)
def test_values_lie_in_the_checkers_enclosures(rng):
    case = RandomGraph(rng)
    points = case.boxes(3).midpoint()
    bounds, values = bounds_on(case.output, Interval.of(points)), Evaluator(case.output)(points)
    room = 1e-12 * (1 + abs(values))
    assert ((bounds.lo - room <= values) & (values <= bounds.hi + room) | ~np.isfinite(bounds.lo + bounds.hi)).all()


def test_a_float32_network_is_evaluated_without_its_rounding_terms(tmp_path):
    net, x = mlp([4, 6, 3]), np.linspace(-1, 1, 4, dtype="f4")
    output = build(read_model(net.save(tmp_path / "m.onnx")), "float32")
    np.testing.assert_allclose(Evaluator(output)(x), run_onnxruntime(net.proto(), x)[0].ravel(), rtol=1e-4)


@pytest.mark.parametrize(("rate", "alpha"), [(1, "1"), (2000, "2")])
def test_the_simulated_mean_follows_the_exact_one_even_if_stiff(rate, alpha):
    system = {**NOISY_DECAY, "drift": [f"-{rate}*x"], "claim": {"kind": "stability", "alpha": alpha}}
    land = Landscape(system_claim(system, "x**2", c="0.01", m="1"))
    paths = simulate_claim(land, land.centre, Budget())
    decay = np.exp(-2 * rate * paths.times)
    np.testing.assert_allclose(paths.mean, 0.5 * decay + 0.01 / (2 * rate) * (1 - decay), rtol=0.35)
    assert (paths.mean <= land.mean_bound(paths.mean[0], paths.times)).all() and not paths.failed.any()


def test_a_slice_through_an_image_takes_little_memory():
    pixels = np.zeros(3072)
    grid = Plane((0, 1), pixels, pixels, pixels + 1, []).grid(Evaluator(Graph(len(pixels)).input))
    assert len(grid) > 30 and grid.nbytes < 2**26


def test_a_costly_system_gets_fewer_paths_and_steps():
    drift = " + ".join(f"0.001*sin({k}*x)" for k in range(1, 2000))
    small, large = (Landscape(system_claim({**NOISY_DECAY, "drift": [f]}, "x**2", m="1")) for f in ("-x", drift))
    assert _affordable(small) == (400, 3000)
    paths, steps = _affordable(large)
    assert paths <= 20 and steps < 1000


def test_paths_that_leave_are_counted_and_stopped():
    land = Landscape(system_claim({**NOISY_DECAY, "drift": ["x"], "diffusion": None}, "x**2", m="1"))
    paths = simulate_claim(land, land.centre, Budget())
    assert (paths.failed[-1], paths.mean[-1]) == (1, 0)
    assert paths.times[-1] == pytest.approx(np.log(2) / 2, abs=0.011)  # from √½ to 1


@pytest.fixture(scope="module")
def large_tree():
    """2²⁰ strips of [0, 1]², on which 2 − x > 0. Those with x ≥ 3/4 are open."""
    graph = Graph(2)
    obligation = Obligation.of(
        "", Interval(np.zeros((1, 2)), np.ones((1, 2))), [[(2 - graph.elements(graph.input)[0], False)]]
    )
    values = np.concatenate([(np.arange(2**level) + 0.5) / 2**level for level in range(20)])
    actions = np.repeat([SPLIT, FIRST_RULE, OPEN], [len(values), 3 * 2**18, 2**18])
    return Tree(obligation, proof(actions, np.zeros(len(actions)), values, [IntervalRule()]))


def test_a_large_proof_is_painted_from_few_of_its_leaves(large_tree):
    plane = Plane((0, 1), np.zeros(2), np.zeros(2), np.ones(2), "xy")
    image, outlines = boxes.paint(large_tree, 0, plane, Budget())
    edge = len(image) * 3 // 4
    assert (image[:edge] == boxes.PROVED).all() and (image[edge:] == boxes.OPEN).all() and not len(outlines)
    assert (boxes.paint(large_tree, 0, plane, Budget(0))[0] == boxes.UNSEEN).any()


def test_a_proof_that_holds_is_painted_without_judging_a_leaf(monkeypatch):
    graph = Graph(2)
    box, term = Interval(np.zeros((1, 2)), np.ones((1, 2))), 2 - graph.elements(graph.input)[0]
    steps = proof([SPLIT, FIRST_RULE, SPLIT, FIRST_RULE, FIRST_RULE], [0, 0, 1, 0, 0], [0.25, 0.5], [IntervalRule()])
    tree = Tree(Obligation.of("", box, [[(term, False)]]), steps)
    plane = Plane((0, 1), np.zeros(2), np.zeros(2), np.ones(2), "xy")
    judged = boxes.paint(tree, 0, plane, Budget())
    monkeypatch.delattr(IntervalRule, "apply")
    image, outlines = boxes.paint(tree, 0, plane, Budget(), holds=True)
    assert (image == judged[0]).all() and sorted(outlines.tolist()) == sorted(judged[1].tolist()) and len(outlines) == 3


def test_a_large_proof_is_sampled_and_says_so(large_tree):
    survey = proofs.Survey([large_tree], Budget())
    assert survey.seen <= proofs.MOST_LEAVES + proofs.SHOWN
    assert survey.tightest[0].bound == pytest.approx(1.25, abs=1e-4) and survey.failing[0].rule == "open"
    size, _, tightest = proofs.proof_section(survey).tables
    assert size.rows[0][-1] == "786,432 interval, 262,144 open" and "of the 1,048,576 leaves" in tightest.note

"""Certificates about systems whose author tries to prove something false, or to have the report say too much."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from outward.claims.systems.claim import SystemClaim
from outward.errors import InputError
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.graph.builder import Graph
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.quadratic import QuadraticRule
from outward.kernel.proof.replay import replay
from outward.kernel.proof.squares import SquaresRule
from outward.kernel.proof.tree import FIRST_RULE, SPLIT
from small_claims import chain, checked, given_function, proof, proved, refuted
from system_claims import claim


def with_network(own, name, model):
    return SystemClaim(own.system, replace(own.witness, networks={name: model}))


def test_a_network_that_one_hint_calls_is_not_another_node_in_the_next():
    """If the call outlived the first hint, the second would take it for tanh x, and find that 0 = cosh x − tanh x."""
    unstable = with_network(claim("stability", drift=["x"], c="0"), "n", chain(1, ("Cosh",)))
    rules = [QuadraticRule((), rest="n(x)"), QuadraticRule((), rest="0*tanh(x) + n(x)")]
    forged, certificate = proof([SPLIT, FIRST_RULE + 1, FIRST_RULE], None, [5.0], rules), proved(unstable)
    report = checked(replace(certificate, proofs=(forged, *certificate.proofs[1:])))
    assert report.verdict == "unproven" and "LW + αW ≤ c" in report.reason

    graph = unstable.theorem.dynamics.graph
    assert replay(unstable.obligations[0], forged).failed and not graph.calls and not graph.weights


def test_nothing_is_built_on_a_forgotten_node():
    graph = Graph(1)
    with graph.scratch():
        forgotten = graph.apply("exp", graph.input)
    for _ in range(2):  # before its index is taken again, and after
        with pytest.raises(ValueError, match="not a node of this graph"):
            graph.apply("sin", forgotten)
        graph.apply("cos", graph.input)


def test_a_network_of_the_witness_does_not_change_what_the_system_means():
    negation = chain(1, ("Neg",))
    for changes, kind in [({"drift": ["atan(x)"]}, "stability"), ({"unsafe": "atan(x) <= 0"}, "safety")]:
        own = claim(kind, **changes)
        assert checked(proved(with_network(own, "atan", negation))).verdict == "unproven"


def test_a_range_that_paths_may_leave_says_until_when_it_is_kept():
    constants = {"a": "2", "b": "80", "c": "0", "pathwise": True, "hazard": ["-0.95"]}
    passing = claim(
        "safety", "exp(-5*x)", drift=["1"], diffusion=None, leaving="allowed", unsafe="x <= -0.9", **constants
    )
    report = checked(proved(passing))  # every path leaves, on the right
    assert "range kept: x from -1 to 1\n  range kept until: the path first leaves the region" in str(report)
    assert "goal" in checked(proved(claim("reach-avoid"))).details["range_kept_until"]
    assert "range_kept_until" not in checked(proved(claim("safety"))).details


@pytest.mark.parametrize("scope", ["region", "sublevel"])
def test_a_single_point_does_not_pass_for_a_box_of_starts(scope):
    own = claim("stability", "x**2 + x**4/100", scope=scope, starts={"level": "0.01", "box": [["0", "0"]]})
    certificate = proved(own)
    pairs = zip(own.obligations, certificate.proofs, strict=True)
    report = checked(replace(certificate, proofs=tuple(proof([0]) if o.optional else p for o, p in pairs)))
    assert report and "no volume" in report.details["caution"]


def test_the_bare_inequality_names_the_point_at_which_its_author_took_the_noise_floor():
    own = claim("stability", drift=["0.5 - x"], found=["0.25"], margin="0", tolerance="0.2", c="0.3")
    report = checked(proved(own))
    assert report and "x* = (0.25)" in report.claim


def test_a_refutation_says_so_if_it_rests_on_an_origin_that_the_system_need_not_mean():
    for drift, assumed in [("0.5 - x", True), ("-x", False)]:
        report = checked(refuted(given_function(claim("stability", "(x - 0.5)**2", drift=[drift])), edge=[1]))
        assert report.verdict == "violated" and ("if x* is the origin" in report.reason) == assumed


def test_sums_of_squares_refuse_an_image_before_they_make_a_matrix_of_its_pixels():
    graph, count = Graph(200_000), 200_000
    obligation = Obligation.of("", Interval(np.zeros((1, count)), np.ones((1, count))), [[(graph.node(1), False)]])
    with pytest.raises(InputError, match="fewer than 2048 inputs"):
        replay(obligation, proof([FIRST_RULE], rules=[SquaresRule(((0, Fraction(1)),), basis=())]))

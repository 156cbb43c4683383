"""Searches that split a few inputs of a large network. Every proof is judged by the kernel's replay."""

import numpy as np
import pytest

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.graph.builder import Graph
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.replay import replay
from outward.kernel.proof.tighten import Tighten
from outward_trainer.prover.bounders.linear import LinearBounder
from outward_trainer.prover.bounders.symbols import halvings_needed, plan_symbols
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.driver import start_search
from outward_trainer.prover.evaluation import PointGraph
from outward_trainer.prover.strategies import space_of


def funnel(x, widths, seed):
    random = np.random.default_rng(seed)
    for number, width in enumerate(widths):
        x = x.graph.apply("relu", x) if number else x
        x = x.graph.linear(x, Matrix(random.normal(size=(x.size, width)) / x.size**0.5), random.normal(size=width) / 4)
    return x


def searched(space, rule=None):
    search = start_search(LinearBounder(space, rule), lambda _: None).run(Budget(cells=3000))
    assert search.proved and replay(space.obligation, search.sketch.proof()).failed == 0
    return search


@pytest.mark.parametrize("targets", [None, ()])
def test_forms_close_a_network_with_a_branch_that_does_not_move(targets):
    graph = Graph(4)
    moving, fixed = (funnel(graph.gather(graph.input, [i, i + 1]), [64, 16, 4, 1], i) for i in (0, 2))
    output, box = (
        moving + graph.apply("tanh", fixed),
        Interval(np.array([[-1.0, -1, 1, 2]]), np.array([[1.0, 1, 1, 2]])),
    )
    samples = PointGraph([output])(np.random.default_rng(0).uniform(box.lo, box.hi, (4000, 4)))[0]
    term = output - graph.constant(samples.min(0) - 0.05 * np.ptp(samples))
    space = space_of(Obligation.of("", box, [[(term, False)]]))
    rule = Tighten(targets, symbols=plan_symbols(space, space.roots()))
    assert rule.symbols[0] == (0, 2) and len(rule.symbols) > 1 and halvings_needed(space, space.roots(), rule, 8) < 8
    search = searched(space, rule)
    tightened = sum(len(steps.labels) for steps in search.sketch.steps if isinstance(steps.action, Tighten))
    assert search.examined > 1 and tightened == (search.examined if targets is None else (search.examined + 1) // 2)


def test_a_constraint_on_the_inputs_does_not_take_every_split():
    """On the cells along x₀ = 0.99, the constraint is the term that comes nearest to closing."""
    graph = Graph(3)
    output = funnel(graph.gather(graph.input, [1, 2]), [32, 32, 32, 1], 0)
    box = Interval(-np.ones((1, 3)), np.ones((1, 3)))
    samples = PointGraph([output])(np.random.default_rng(0).uniform(-1, 1, (4000, 3)))[0]
    term = output - graph.constant(samples.min(0) - 0.05 * np.ptp(samples))
    constraint = graph.gather(graph.input, [0]) - graph.constant(np.array([0.99]))
    assert searched(space_of(Obligation.of("", box, [[(constraint, False), (term, False)]]))).examined < 1000

"""A brief search on one sample with many inputs: some neurons are tightened, and then a small tree splits neurons.

A data set has thousands of problems, of which most are easy. The portfolio would take seconds to set each one up, and
this takes about a tenth of one. Each term of a sample's obligation is an alternative of its own, and so a goal.
"""

from typing import Any, NamedTuple

import numpy as np

from outward.interface.enclosures import Coefficients, Linearisation, enclose
from outward.interface.graphs import Array, Node
from outward.interface.proofs import Cells, LinearRule, Space, Targets, Tighten, Tree
from outward_trainer.prover.bounders.linear import MARGIN
from outward_trainer.prover.bounders.symbols import for_large_graph
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.driver import Search
from outward_trainer.prover.neurons.brancher import NeuronBrancher
from outward_trainer.prover.neurons.condensed import TooLarge, is_modest
from outward_trainer.prover.neurons.condensed_backward import condense_backward
from outward_trainer.prover.neurons.domains import DomainBounder
from outward_trainer.prover.neurons.margins import passes, term_margins
from outward_trainer.prover.neurons.search import Corners
from outward_trainer.prover.sketch import Sketch, Steps
from outward_trainer.prover.strategies import Problem
from outward_trainer.prover.torch_graph import TorchGraph

ROOT_STEPS = 12  # of ascent. The tree's own steps go on from there
TRACED_GOALS = 8  # the worst ones, which choose the neurons to tighten
KEPT_LOSS, MOST_TIGHTENED = 0.7, 128  # those that lose this much of the whole are chosen, but no more than so many
FROM_BELOW = 0.2  # how much of its loss counts where a bound takes the line below a ReLU, which fits any range


class Effort(NamedTuple):
    tightens_all: bool  # or only the neurons that cost the bound most
    domains: int


def search_briefly(problem: Problem, effort: Effort) -> tuple[list[Steps], Any]:
    """The steps of a whole proof of the problem's one cell, or none; and any counterexample."""
    space, sketch = problem.space, Sketch(problem.space)
    if effort.tightens_all or space.graph.ball is not None:  # no interval knows of a ball
        rule = Tighten() if is_modest(space) else for_large_graph(space, problem.cells)
    else:
        rule = _for_costly_neurons(space, problem.cells)
    model = Linearisation(space.nodes, rule.linearise(space, problem.cells).bounds)
    cell = sketch.tighten(space.narrowed(problem.cells, model.bounds), rule)
    is_open = ~(_goal_bounds(space, model) > 0)
    if not is_open.any():
        sketch.close_labels(cell.label, LinearRule())
        return sketch.steps, None
    cases, goals = sketch.cases(cell), np.flatnonzero(is_open)
    sketch.close(cases, LinearRule(reuse=True), ~is_open)
    try:
        net = condense_backward(space, TorchGraph([space.obligation.terms]), model, goals)
    except TooLarge:
        return [], None
    margins, corners = term_margins(space, net, model, goals), Corners(space, net, cell)
    bounder = DomainBounder(space, net, margins, corners.suspects, ROOT_STEPS)
    search = Search(bounder, NeuronBrancher(bounder), problem.judge, sketch)
    search.push(bounder.roots(cases.label[goals], goals))
    search.run(Budget(cells=len(goals) + effort.domains))
    return sketch.steps if search.proved and _is_accepted(sketch, problem.cells, cell) else [], search.evidence


def _seeds(terms: Node, goals: Array) -> Coefficients:
    return {terms: 1.0 * (goals[:, None] == np.arange(terms.size))[None]}


def _goal_bounds(space: Space, model: Linearisation) -> Array:
    """As `LinearRule` finds them with no hints, less a margin for another machine's rounding."""
    terms = space.obligation.terms
    lower = [model.lower(_seeds(terms, goals))[0] for goals in passes(space, np.arange(terms.size))]
    return np.concatenate(lower) - MARGIN * model.bounds[terms].magnitude()[0]


def _for_costly_neurons(space: Space, cell: Cells) -> Tighten:
    """In a network that was trained for intervals, a few late neurons bring nearly all that tightening can gain."""
    model, trace = Linearisation(space.nodes, enclose(space.nodes, space.known(cell))), Coefficients()
    bounds = _goal_bounds(space, model)
    worst = np.argsort(bounds)[: np.clip(np.count_nonzero(~(bounds > 0)), 1, TRACED_GOALS)]
    model.lower(_seeds(space.obligation.terms, worst), trace=trace)
    losses, mixings = np.zeros(space.width), dict[Node, int]()
    for node in space.nodes:  # with fewer than two sums behind a neuron, its interval is already tight
        mixings[node] = max((mixings[arg] for arg in node.args), default=0) + node.mixes
    for node in space.activations:
        if node in trace and mixings[node] > 1:
            a, offset = trace[node][0], node.function.relax(model.bounds[node.args[0]][0]).offset
            weights = np.abs(a) * np.where((a > 0) & (node.function.name == "relu"), FROM_BELOW, 1.0)
            losses[space.places[node.args[0]]] += np.nan_to_num(weights.sum(0) * (offset.hi - offset.lo), posinf=0.0)
    order = np.argsort(-losses, kind="stable")[:MOST_TIGHTENED]
    chosen = np.sort(order[losses[order].cumsum() - losses[order] < KEPT_LOSS * losses.sum()])
    return Tighten((Targets((2 * chosen[:, None] + [0, 1]).ravel().astype(np.int32)),))


def _is_accepted(sketch: Sketch, root: Cells, tightened: Cells) -> bool:
    """Asks the checker, since one leaf that missed its margin would cost the whole data set its verdict."""
    tree = Tree(sketch.space.obligation, sketch.proof(roots=root.label))
    leaves = tree.walk(lambda cells: np.ones(len(cells.lo), bool), lambda *_: tightened)
    return all(each.closed.all() for each in leaves)

"""The ways to decide a problem, and what each is expected to cost before it shows progress."""

import math
import sys
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, Protocol

import numpy as np

from outward.interface.commands import InputError
from outward.interface.enclosures import Bounds, count_symbols, enclose, propagate
from outward.interface.graphs import Array
from outward.interface.proofs import Cells, Obligation, Space, Tighten, join
from outward_trainer.prover.attacks.attacker import Attacker
from outward_trainer.prover.bounders.affine import AffineBounder
from outward_trainer.prover.bounders.linear import LinearBounder
from outward_trainer.prover.bounders.second_order import SecondOrderBounder
from outward_trainer.prover.bounders.symbols import Symbols, cell_seconds, halvings_needed, plan_symbols
from outward_trainer.prover.branchers.inputs import is_moving, moving_inputs
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.driver import Bounder, Judge, start_search
from outward_trainer.prover.evaluation import SECONDS_PER_PRODUCT, PointGraph, gradient, pass_seconds
from outward_trainer.prover.relations.search import find_relation, relation_searches
from outward_trainer.prover.sketch import Sketch, Steps

TORCH_IMPORT_SECONDS = 1.5
MOST_SECOND_ORDER = 32  # inputs; each pair of them has a symbol
# A bound that is nearly good enough needs few splits, however many inputs there are. A few cells show whether it is.
PROBED_CELLS, PROBED_CELL_SECONDS, MOST_PROBED = 24, 0.02, 64
PROBE_DOUBT = 4  # a search may take this many times what a probe of one point has promised
LEAST_SAVING = 4  # affine forms must cost a cell this many times less than its passes do, or they are left out
OUTLOOK = 16  # a strategy that has not begun is thought to need this many times its entry cost
FURTHEST_ENTRY = 3600.0  # seconds
MOST_CONDENSED = 8000  # about how many neurons fit in a condensed network
AFTER_RELATION = 16.0  # seconds
ROOT_SECONDS = 0.5  # the least that a tree on neurons takes to set up


class Problem(NamedTuple):
    space: Space
    cells: Cells
    judge: Judge


def space_of(obligation: Obligation) -> Space:
    """With the operands of all nonlinear nodes as variables, if that adds any."""
    plain, full = Space(obligation), Space(obligation, every_operand=True)
    return full if full.width > plain.width or len(full.activations) > len(plain.activations) else plain


class Strategy(Protocol):
    @property
    def proved(self) -> bool: ...
    @property
    def evidence(self) -> Any: ...
    @property
    def ended(self) -> bool: ...
    @property
    def examined(self) -> int: ...
    @property
    def steps(self) -> list[Steps]: ...

    def advance(self, budget: Budget, turn: float) -> None:
        """Work for about `turn` seconds, and never past the budget."""

    def forecast(self) -> float:
        """The seconds that it still needs."""

    def volume(self) -> float:
        """The fraction of the inputs that its steps prove safe."""


Entrant = tuple[float, Callable[[], Strategy]]  # an entry cost in seconds, and the way to begin


class InputSearch:
    """Branch and bound on the inputs, with one bounder. A probe may have told how many seconds are `expected`."""

    def __init__(self, problem: Problem, bounder: Bounder, expected: float = math.inf) -> None:
        self.search = start_search(bounder, problem.judge, Sketch(problem.space), problem.cells)
        self.steps, self.volume, self.expected = self.search.sketch.steps, self.search.closed, expected
        self.proved, self.ended, self.evidence, self.examined = False, False, None, 0

    def advance(self, budget: Budget, turn: float) -> None:
        search = self.search.run(budget, turn)
        self.proved, self.ended, self.evidence = search.proved, search.ended, search.evidence
        self.examined = search.examined

    def forecast(self) -> float:
        """Early progress says little, so the probe's figure stands until the search has taken several times as long."""
        measured, spent = self.search.forecast(), self.search.seconds
        return min(measured, max(self.expected, spent)) if spent < PROBE_DOUBT * self.expected else measured


def cheap_attack(problem: Problem) -> Any:
    """A counterexample, if a few milliseconds find one."""
    attack = Attacker(*problem)
    attack.advance(Budget())
    return attack.evidence


def attacker(problem: Problem) -> Strategy:
    return Attacker(*problem, first_round=2)


def provers(problem: Problem, budget: Budget) -> list[Entrant]:
    """Each with its entry cost in seconds, the most precise first.

    To split inputs shows progress once every input that matters has been halved. A linear bound on one cell takes a
    pass for each neuron that bends. An affine one takes a pass for each input, but needs smaller cells. So does
    a linear bound that takes its neurons' bounds from affine forms. Second order is for graphs that multiply computed
    values, and takes a pass for each pair of inputs.
    """
    space, boxes = problem.space, len(problem.cells.lo)
    cell = problem.cells.take(slice(boxes // 2, boxes // 2 + 1))
    moving = np.flatnonzero(is_moving(space.known(cell)[space.graph.input])[0])
    inputs, each = min(_effective_inputs(space, cell), 200), pass_seconds(space.nodes)
    bent, symbols = _count_bent(space, enclose(space.nodes, space.known(cell))), plan_symbols(space, problem.cells)
    if symbols and LEAST_SAVING * cell_seconds(space, symbols) < (4 + bent / 8) * each:
        bent = _count_bent(space, Tighten(targets=(), symbols=symbols).linearise(space, cell).bounds)
    else:
        symbols = None
    one_cell = (4 + bent / 8) * each
    linear, affine = boxes * 2**inputs * one_cell, math.inf
    by_linear_bounds = cache(lambda: InputSearch(problem, LinearBounder(space, Tighten(symbols=symbols))))
    if (
        boxes * one_cell < PROBED_CELL_SECONDS < linear / PROBED_CELLS
        and inputs <= MOST_PROBED
        and budget.cells == math.inf
    ):
        by_linear_bounds().advance(budget.part(cells=PROBED_CELLS * boxes), math.inf)
        if by_linear_bounds().proved or by_linear_bounds().evidence:
            return [(0.0, by_linear_bounds)]
        linear = min(linear, by_linear_bounds().forecast())
    if 2**inputs * each < 1:
        affine = boxes * 2 ** min(inputs * _affine_halvings(space, cell, moving), 200) * (4 + len(moving)) * each
    unstable = min(bent, MOST_CONDENSED)
    root = ROOT_SECONDS + bent * each / 8 + SECONDS_PER_PRODUCT * unstable**3 / 6
    second_order, all_moving = math.inf, len(moving_inputs(space))
    if all_moving <= MOST_SECOND_ORDER and any(len(node.relaxed_operands) == 2 for node in space.nodes):
        second_order = boxes * 2**inputs * all_moving * (count_symbols(all_moving) + bent) * each
    relation = find_relation(space, cell)
    if relation and not relation.entry:  # its own search splits the same inputs, with far closer bounds
        linear, affine = max(linear, AFTER_RELATION), max(affine, AFTER_RELATION)
    return [
        *(relation_searches(*problem, relation) if relation else []),
        (second_order, lambda: InputSearch(problem, SecondOrderBounder(space))),
        *([_without_passes(problem, cell, symbols, max(len(moving), 1), budget)] if symbols else []),
        (linear, by_linear_bounds),
        (affine, lambda: InputSearch(problem, AffineBounder(space))),
        (TORCH_IMPORT_SECONDS * ("torch" not in sys.modules) + boxes * root, lambda: _neuron_search(problem)),
    ]


def _count_bent(space: Space, bounds: Bounds) -> int:
    return sum(int(node.function.bends(bounds[node.args[0]]).sum()) for node in space.activations)


def _without_passes(problem: Problem, cell: Cells, symbols: Symbols, moving: int, budget: Budget) -> Entrant:
    """Its cells are so cheap that a few of them can show how small they must be, and so how long it will take."""
    space, rule = problem.space, Tighten(targets=(), symbols=symbols)
    roots = len(problem.cells.lo) * cell_seconds(space, symbols)
    affordable = math.log2(max(min(budget.left(), FURTHEST_ENTRY) / roots, 1)) / moving
    expected = roots * 2 ** (1 + moving * halvings_needed(space, cell, rule, math.ceil(affordable)))
    return expected / OUTLOOK, lambda: InputSearch(problem, LinearBounder(space, rule), expected)


def _affine_halvings(space: Space, cell: Cells, moving: Array) -> float:
    """How often all sides must be halved before an affine form's error is as small as its slopes. At least once."""
    middle, quarter = 0.5 * cell.lo + 0.5 * cell.hi, 0.25 * cell.hi - 0.25 * cell.lo
    both = join([cell, cell._replace(lo=middle - quarter, hi=middle + quarter)])
    try:
        form = propagate(space.nodes, space.known(both), inputs=moving)
    except InputError:
        return math.inf
    errors, slopes = form.error.sum(1), np.abs(form.slopes).sum((0, 2))
    excess = np.log2((errors + 1e-300) / (slopes + 1e-300))
    return max(float(np.nan_to_num(excess[0] / max(excess[0] - excess[-1], 0.5), nan=np.inf)), 0.0) + 1


def _neuron_search(problem: Problem) -> Strategy:
    from outward_trainer.prover.neuron_search import NeuronSearch  # it imports torch

    return NeuronSearch(*problem)


def _effective_inputs(space: Space, cell: Cells) -> float:
    """How many equal inputs would act like these: a third of the halvings that cut Σ slope·width to an eighth."""
    lo, hi = cell.lo[:, : space.inputs], cell.hi[:, : space.inputs]
    random = np.random.default_rng(0)
    points = lo + (hi - lo) * random.random((2, space.inputs))
    terms = space.obligation.terms
    slopes = gradient(PointGraph([terms]).values(points), terms, random.normal(size=(2, terms.size)), np.ones((2, 1)))
    influence = np.nan_to_num(np.abs(slopes).sum(0) * (hi - lo)[0], posinf=0.0)
    if not influence.any():
        return int(np.count_nonzero(hi > lo))
    effects = np.sort((influence[:, None] * 0.5 ** np.arange(1, 12)).ravel())[::-1]  # of each halving, greatest first
    return float(effects.cumsum().searchsorted(7 / 8 * influence.sum()) + 1) / 3

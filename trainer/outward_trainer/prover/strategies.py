"""The ways to decide a problem, and what each is expected to cost before it shows progress."""

import math
import sys
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, Protocol

import numpy as np

from outward.interface.commands import InputError
from outward.interface.enclosures import Bounds, count_symbols, enclose, propagate
from outward.interface.graphs import Apply, Array
from outward.interface.proofs import Cells, Obligation, Space, Tighten, join
from outward_trainer.prover.attacks.attacker import Attacker
from outward_trainer.prover.bounders.affine import AffineBounder
from outward_trainer.prover.bounders.linear import LinearBounder
from outward_trainer.prover.bounders.second_order import SecondOrderBounder
from outward_trainer.prover.bounders.symbols import Symbols, cell_seconds, halvings_needed, plan_symbols
from outward_trainer.prover.bounders.waists import WaistSearch, is_worth_trying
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
PROBE_DOUBT = 2  # a search may take this many times what a probe of a few points has promised
LEAST_SAVING = 4  # affine forms must cost a cell this many times less than its passes do, or they are left out
WIDER_BY_PASSES = 3  # about how many times wider a cell may be if passes bound its neurons, and not forms alone
OUTLOOK = 16  # a strategy that has not begun is thought to need this many times its entry cost
FURTHEST_ENTRY = 3600.0  # seconds
MOST_CONDENSED = 8000  # about how many neurons fit in a condensed network
AFTER_RELATION = 16.0  # seconds
ROOT_SECONDS = 0.5  # the least that a tree on neurons takes to set up
SMALL_ROOT_SECONDS = 0.1  # the same, where few neurons bend
LEAST_INPUTS, BENT_FOR_AN_INPUT = 6, 4  # with so many inputs that matter, so few neurons for each are better to split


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


class Survey(NamedTuple):
    """What the middle box of a problem shows of its costs."""

    cell: Cells
    moving: Array  # its inputs that move
    inputs: float  # how many of them matter
    bent: int  # its neurons that need a pass
    row_seconds: float  # of one row of a pass
    symbols: Symbols | None  # for affine forms, if those cost much less than the passes that they may save

    @property
    def passes_seconds(self) -> float:
        """Of a linear bound on one cell, with a pass for each neuron that bends. Most passes are short."""
        return (4 + self.bent / 8) * self.row_seconds


def _surveyed(problem: Problem) -> Survey:
    space, middle = problem.space, len(problem.cells.lo) // 2
    cell = problem.cells.take(slice(middle, middle + 1))
    bounds = enclose(space.nodes, space.known(cell))
    moving, inputs = np.flatnonzero(is_moving(bounds[space.graph.input])[0]), min(_effective_inputs(space, cell), 200)
    survey = Survey(cell, moving, inputs, _count_bent(space, bounds), pass_seconds(space.nodes), None)
    symbols = plan_symbols(space, problem.cells)
    if not symbols or LEAST_SAVING * cell_seconds(space, symbols) > survey.passes_seconds:
        return survey
    bounds = Tighten(targets=(), symbols=symbols).linearise(space, cell).bounds
    return survey._replace(bent=_count_bent(space, bounds), symbols=symbols)


def _count_bent(space: Space, bounds: Bounds) -> int:
    return sum(int(node.function.bends(bounds[node.args[0]]).sum()) for node in space.activations)


def provers(problem: Problem, budget: Budget) -> list[Entrant]:
    """Of two that can begin at once, the earlier one does. A probe that decides the problem is the only entrant.

    To split inputs shows progress once every input that matters has been halved.
    """
    space, boxes, survey = problem.space, len(problem.cells.lo), _surveyed(problem)
    linear, by_forms = boxes * 2**survey.inputs * survey.passes_seconds, list[Entrant]()
    if survey.symbols:
        by_forms.append(_by_forms(problem, survey.cell, survey.symbols, max(len(survey.moving), 1), budget))
        if (entry := by_forms[0][0]) < math.inf:
            dearer = survey.passes_seconds / cell_seconds(space, survey.symbols)
            linear = max(linear, entry * dearer / WIDER_BY_PASSES ** len(survey.moving))
    by_passes = cache(lambda: InputSearch(problem, LinearBounder(space, Tighten(symbols=survey.symbols))))
    cheap_to_probe = boxes * survey.passes_seconds < PROBED_CELL_SECONDS < linear / PROBED_CELLS
    if cheap_to_probe and survey.inputs <= MOST_PROBED and budget.cells == math.inf:
        by_passes().advance(budget.part(cells=PROBED_CELLS * boxes), math.inf)
        if by_passes().proved or by_passes().evidence:
            return [(0.0, by_passes)]
        linear = min(linear, by_passes().forecast())
    relation = find_relation(space, survey.cell)
    later = AFTER_RELATION if relation and not relation.entry else 0.0  # it splits the same inputs, with closer bounds
    affine, by_affine_rule = _by_affine_rule(problem, survey)
    by_inputs: list[Entrant] = [
        _by_second_order(problem, survey),
        *by_forms,
        (max(linear, later), by_passes),
        (max(affine, later), by_affine_rule),
    ]
    by_neurons = _by_neurons(problem, survey)
    return [
        *(relation_searches(*problem, relation) if relation else []),
        *([(0.0, lambda: WaistSearch(space, problem.cells))] if is_worth_trying(space, survey.cell) else []),
        *([by_neurons, *by_inputs] if _has_few_kinks(space, survey) else [*by_inputs, by_neurons]),
    ]


def _has_few_kinks(space: Space, survey: Survey) -> bool:
    """As in a small model of a table. Each split of a ReLU ends its kink, while a kink crosses ever more cells."""
    only_relus = all(
        isinstance(node, Apply) and node.function.name == "relu" for node in space.nodes if node.relaxed_operands
    )
    return only_relus and survey.inputs >= LEAST_INPUTS and 0 < survey.bent <= BENT_FOR_AN_INPUT * survey.inputs


def _by_forms(problem: Problem, cell: Cells, symbols: Symbols, moving: int, budget: Budget) -> Entrant:
    """Linear bounds whose neurons are bounded by affine forms alone.

    Its cells are so cheap that a few of them can show how small they must be, and so how long it will take.
    """
    space, rule = problem.space, Tighten(targets=(), symbols=symbols)
    roots = len(problem.cells.lo) * cell_seconds(space, symbols)
    affordable = math.log2(max(min(OUTLOOK * budget.left(), FURTHEST_ENTRY) / roots, 1)) / moving
    expected = roots * 2 ** (1 + moving * halvings_needed(space, cell, rule, math.ceil(affordable)))
    return expected / OUTLOOK, lambda: InputSearch(problem, LinearBounder(space, rule), expected)


def _by_second_order(problem: Problem, survey: Survey) -> Entrant:
    """It is for graphs that multiply computed values, and a cell takes a row for each pair of inputs."""
    space, entry, moving = problem.space, math.inf, len(moving_inputs(problem.space))
    if moving <= MOST_SECOND_ORDER and any(len(node.relaxed_operands) == 2 for node in space.nodes):
        rows = moving * (count_symbols(moving) + survey.bent)
        entry = len(problem.cells.lo) * 2**survey.inputs * rows * survey.row_seconds
    return entry, lambda: InputSearch(problem, SecondOrderBounder(space))


def _by_affine_rule(problem: Problem, survey: Survey) -> Entrant:
    """A cell takes only a row for each input, but must be smaller."""
    entry = math.inf
    if 2**survey.inputs * survey.row_seconds < 1:
        halvings = min(survey.inputs * _affine_halvings(problem.space, survey.cell, survey.moving), 200)
        entry = len(problem.cells.lo) * 2**halvings * (4 + len(survey.moving)) * survey.row_seconds
    return entry, lambda: InputSearch(problem, AffineBounder(problem.space))


def _by_neurons(problem: Problem, survey: Survey) -> Entrant:
    condensing = SECONDS_PER_PRODUCT * min(survey.bent, MOST_CONDENSED) ** 3 / 6
    least = SMALL_ROOT_SECONDS if _has_few_kinks(problem.space, survey) else ROOT_SECONDS
    root = least + survey.bent * survey.row_seconds / 8 + condensing
    entry = TORCH_IMPORT_SECONDS * ("torch" not in sys.modules) + len(problem.cells.lo) * root
    return entry, lambda: _neuron_search(problem)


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
    from outward_trainer.prover.neurons.search import NeuronSearch  # it imports torch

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

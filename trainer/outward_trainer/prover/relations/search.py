"""The strategy that proves a related obligation in place of each box, by splitting its inputs."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from outward.interface.commands import InputError
from outward.interface.enclosures import enclose
from outward.interface.graphs import Apply, Array, Change, Interval, Node, ancestors
from outward.interface.proofs import Cells, Obligation, Space
from outward.interface.relations import MonotoneRule, RelationRule, paired
from outward_trainer.prover.branchers.inputs import InputBrancher
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.driver import Judge, Search
from outward_trainer.prover.evaluation import PointGraph
from outward_trainer.prover.relations.bounder import PairBounder
from outward_trainer.prover.relations.matching import compared_inputs, matched_neurons
from outward_trainer.prover.relations.sampled_search import SampledSearch
from outward_trainer.prover.sketch import Sketch, Steps

POINTS = 16
LEAST_RELATED = 0.4  # of all neurons, merged or paired, for a graph to count as two halves
MOSTLY_RELATED = 0.65  # with fewer, the likeness may be beside the point, so the other strategies begin
LATE_ENTRY = 4.0  # seconds
SYMBOLS_IN_A_SECOND, MOST_SYMBOLS = 270, 1000
CANCELLED = 0.25  # two terms cancel if their sum keeps less than this of their variances
NO_STEPS = np.zeros(0, np.int32)
ROUNDING = 1e-9  # a sum of terms this small, beside the terms, may be exactly zero


class Relation(NamedTuple):
    rule: RelationRule  # with no steps yet
    obligation: Obligation
    terms: Array  # at a few points where the differences are least, (points, terms)
    entry: float  # the seconds that other strategies get first


def find_relation(space: Space, cell: Cells) -> Relation | None:
    """None unless the graph has two halves that are much alike."""
    try:
        differences, limits = compared_inputs(space.obligation.terms, space.goals(cell)[0])
        if 1 < len(limits) == space.obligation.terms.size:  # a linear model's change is a multiple of the input's too
            limits = np.delete(limits, np.flatnonzero(space.obligation.strict[limits])[-1:])
        rule = RelationRule(NO_STEPS, NO_STEPS, np.zeros(0), (), (), differences, limits)
        # Merging hashes every weight. It can gain nothing where the functions form one chain.
        merges = len(differences) or not _is_chain(space.nodes)
        obligation = rule.related(space, cell) if merges else space.obligation
        nodes = ancestors([obligation.terms])
        box = obligation.boxes if merges else space.known(cell)[space.graph.input]
        values = _sampled(nodes, box, differences[:, 0])
        pairs = matched_neurons(nodes, values)
        neurons = _neurons(space.nodes)
        related = 2 * (neurons - _neurons(nodes) + sum(len(each.left) for each in pairs))
        if rounded := sum(node.size for node in nodes if isinstance(node, Apply) and node.function.name == "floor"):
            # A quantised activation is clipped by two ReLUs, which need no twin.
            neurons = max(neurons - 2 * rounded, 1)
        if not (neurons or len(differences)) or related < LEAST_RELATED * neurons:
            return None
        if len(limits) == space.obligation.terms.size:  # no term reads a network
            return None
        if not merges:  # pairs number the nodes of the merged graph
            obligation = rule.related(space, cell)
            nodes = ancestors([obligation.terms])
            pairs = matched_neurons(nodes, values := _sampled(nodes, box, differences[:, 0]))
        entry = LATE_ENTRY * (related < MOSTLY_RELATED * neurons)
        return Relation(replace(rule, pairs=pairs), paired(obligation, pairs), values[obligation.terms], entry)
    except InputError:  # past one of the checker's limits
        return None


def relation_searches(
    space: Space, cells: Cells, judge: Judge, first: Relation
) -> list[tuple[float, Callable[[], "RelationSearch"]]]:
    """By linear bounds and by products, each with its entry cost in seconds."""
    begin = partial(RelationSearch, space, cells, judge, first)
    return [(first.entry, begin), (first.entry + _product_seconds(first), partial(begin, by_products=True))]


def _product_seconds(relation: Relation) -> float:
    """About how long one cell takes by the `products` rule, which is for twin ReLUs."""
    nodes, box = ancestors([relation.obligation.terms]), relation.obligation.boxes
    if not any(isinstance(node, Change) and node.function.name == "relu" for node in nodes):
        return math.inf
    bounds = enclose(nodes, {nodes[0].graph.input: box})
    relus = (node for node in nodes if isinstance(node, Apply) and node.function.name == "relu")
    symbols = (box.lo < box.hi).sum() + sum(node.function.bends(bounds[node.args[0]]).sum() for node in relus)
    return float(symbols / SYMBOLS_IN_A_SECOND) ** 3 if symbols <= MOST_SYMBOLS else math.inf


def _neurons(nodes: list[Node]) -> int:
    return sum(node.size for node in nodes if isinstance(node, Apply) and node.varies and node.function.continuous)


def _is_chain(nodes: list[Node]) -> bool:
    depths: dict[Node, int] = {}
    for node in nodes:
        depths[node] = max((depths[arg] for arg in node.args), default=0) + isinstance(node, Apply)
    return 0 < max(depths.values()) == sum(isinstance(node, Apply) for node in nodes)


def _sampled(nodes: list[Node], box: Interval, moved: Array) -> dict[Node, Array]:
    """The terms and the functions' arguments at random points, with each difference as near to 0 as it may be."""
    points = box.lo + (box.hi - box.lo) * np.random.default_rng(0).random((POINTS, box.lo.shape[1]))
    points[:, moved] = np.clip(0.0, box.lo[:, moved], box.hi[:, moved])
    targets = [nodes[-1], *(node.args[0] for node in nodes if isinstance(node, Apply))]
    return dict(zip(targets, PointGraph(targets)(points), strict=True))


@dataclass
class OriginalJudge:
    """Turns the differences in the related obligation's points back into inputs."""

    judge: Judge
    differences: Array
    box: Interval

    def __call__(self, points: Array) -> Any:
        (moved, bases), points = self.differences.T, points.copy()
        points[:, moved] += points[:, bases]
        return self.judge(np.clip(points, self.box.lo, self.box.hi))


class RelationSearch:
    def __init__(self, space: Space, cells: Cells, judge: Judge, first: Relation, by_products: bool = False) -> None:
        self.by_products = by_products
        self.space, self.cells, self.judge, self.sketch = space, cells, judge, Sketch(space)
        self.proved = self.ended = False
        self.evidence: Any = None
        self.examined = self._closed = 0
        self._seconds = 0.0  # that the closed boxes took
        self._relation: Relation | None = first
        self._search: Search | None = None

    @property
    def steps(self) -> list[Steps]:
        return self.sketch.steps

    def volume(self) -> float:
        return self._closed / len(self.cells.lo)

    def forecast(self) -> float:
        spent, needed = (self._search.seconds, self._search.forecast()) if self._search else (0.0, 0.0)
        return needed + (len(self.cells.lo) - self._closed - 1) * (self._seconds + spent) / (self._closed + 1)

    def advance(self, budget: Budget, turn: float) -> None:
        soft = budget.part(seconds=turn)
        while not self.ended:
            cell = self.cells.take(slice(self._closed, self._closed + 1))
            self._relation = self._relation or find_relation(self.space, cell)
            self._search = search = self._search or (self._begin(self._relation, cell) if self._relation else None)
            if self._relation is None or search is None:
                self.ended = True
                return
            search.run(budget, soft.left())
            self.evidence, self.examined, self.ended = search.evidence, search.examined, search.ended
            if not search.proved:
                return
            proof = search.sketch.proof()
            steps = {name: getattr(proof, name) for name in ("actions", "arguments", "values", "rules")}
            self.sketch.close_labels(cell.label, replace(self._relation.rule, **steps))
            self._closed, self._seconds = self._closed + 1, self._seconds + search.seconds
            self._relation = self._search = None
            self.ended = self.proved = self._closed == len(self.cells.lo)

    def _begin(self, relation: Relation, cell: Cells) -> Search | None:
        rule, space = relation.rule, Space(relation.obligation, every_operand=True)
        assert rule.differences is not None and rule.limits is not None
        on_inputs = np.arange(space.obligation.terms.size) >= self.space.obligation.terms.size
        on_inputs[rule.limits] = True
        exact = _monotone_rules(space, relation.terms, on_inputs, tuple(rule.differences[:, 0].tolist()))
        if exact and self.by_products:  # no rounded matrix is definite where a bound is attained
            return None
        sketch, cells = Sketch(space), space.roots()
        if (exact or self.by_products) and len(space.obligation.alternatives) > 1:
            cells = sketch.cases(cells)
        box = self.space.known(cell)[self.space.graph.input]
        weighed, sides = np.flatnonzero(~on_inputs), box[0, rule.differences[:, 0]]
        cancelling = _cancelling(space.obligation.alternatives, relation.terms, on_inputs)
        bounder = PairBounder(space, weighed, rule.differences, sides, exact, cancelling)
        judge = OriginalJudge(self.judge, rule.differences, box)
        if not self.by_products:
            search = SampledSearch(bounder, InputBrancher(space), judge, sketch)
            search.push(cells)
            return search
        from outward_trainer.prover.relations.products import ProductSearch  # it imports scipy

        return ProductSearch(bounder, judge, sketch, cells)


def _cancelling(alternatives: Array, terms: Array, on_inputs: Array) -> Array:
    """For each alternative, multipliers of 1 on the two terms that cancel best, as when both rank two labels."""
    multipliers, changes = np.zeros(alternatives.shape, np.float32), terms - terms.mean(0)
    for row, alternative in zip(multipliers, alternatives, strict=True):
        places = np.flatnonzero(~on_inputs[alternative])
        own = changes[:, alternative[places]]
        products = own.T @ own
        sizes = products.diagonal()[:, None] + products.diagonal()
        left = np.nan_to_num(1 + 2 * products / sizes, nan=1.0)  # of their squares, once the two are added
        if left.min(initial=1.0) < CANCELLED:
            row[places[list(np.unravel_index(left.argmin(), left.shape))]] = 1.0
    return multipliers


def _monotone_rules(space: Space, terms: Array, on_inputs: Array, zeros: tuple[int, ...]) -> dict[int, MonotoneRule]:
    """For each alternative that has one, a term or a sum of two that is exactly 0 where the differences are."""
    rules, least = {}, ROUNDING * np.abs(terms).max()
    for number, alternative in enumerate(space.obligation.alternatives):
        own = np.unique(alternative[~on_inputs[alternative]])
        for strict in own[space.obligation.strict[own]].tolist():
            cancel = own[np.abs(terms[:, own] + terms[:, [strict]]).max(0) <= least]
            if not len(cancel):
                continue
            chosen = [strict] if strict in cancel else sorted([strict, int(cancel[0])])
            rule = MonotoneRule(tuple((term, Fraction(1)) for term in chosen), zeros)
            try:
                if rule.starts_unmet(space):
                    rules[number] = rule
                    break
            except InputError:  # too large for exact forms
                return rules
    return rules

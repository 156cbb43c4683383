"""Collects the steps of a proof in any order, and lays them out as the checker reads them."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np

from outward.interface.commands import MAX_BYTES
from outward.interface.graphs import MAX_ELEMENTS, Array
from outward.interface.proofs import (
    CASES,
    FIRST_RULE,
    OPEN,
    SPLIT,
    Cells,
    LemmaForms,
    Lemmas,
    Proof,
    Rule,
    Space,
    Tighten,
)
from outward.interface.relations import RelationRule

ROW_HINTS = ("multipliers", "slopes", "held", "forces", "squares")  # the arrays of a rule that have a row for each leaf
TABLE_BYTES = MAX_ELEMENTS // 2
FIRST_LABEL = 2**32  # smaller labels are those of roots
MOST_BYTES = MAX_BYTES // 3  # in base64, and beside the claim, this still fits in a file that the checker reads


class Steps(NamedTuple):
    labels: Array
    action: int | Rule
    children: Array  # (steps, arity) of labels
    variables: Array | None = None
    values: Array | None = None
    forms: LemmaForms | None = None  # of the lemmas that this step and the next ones prove

    def take(self, rows: Array) -> "Steps":
        action = self.action if isinstance(self.action, int) else with_rows(self.action, rows)
        variables, values = (None if part is None else part[rows] for part in (self.variables, self.values))
        return Steps(self.labels[rows], action, self.children[rows], variables, values, self.forms)


class Sketch:
    """A cell's label names its step. A cell that never gets one is an open leaf, so a sketch is always a proof."""

    def __init__(self, space: Space, series: int = 0) -> None:
        self.space = space
        self.steps: list[Steps] = []
        self._bytes = self._weighed = 0
        self._next = [(series + 1) * FIRST_LABEL]  # each series of labels is its own
        self._series = [series]

    def size(self) -> int:
        self._bytes += size_of(self.steps[self._weighed :])
        self._weighed = len(self.steps)
        return self._bytes

    def is_full(self) -> bool:
        """A search must stop here, or the checker would refuse its certificate for its size."""
        return self.size() > MOST_BYTES

    def new_series(self) -> int:
        """For a worker's own sketch, whose labels then differ from all others in this one."""
        self._series[0] += 1
        return self._series[0]

    def adopt(self, steps: Sequence[Steps]) -> None:
        """Add the steps of an unrelated sketch. Roots keep their labels, and all other cells get new ones."""
        old = np.sort(np.concatenate([np.zeros(0, int), *(each.children.ravel() for each in steps)]))
        first = self._next[0]
        self._next[0] += len(old)
        for each in steps:
            labels = np.where(each.labels < FIRST_LABEL, each.labels, first + old.searchsorted(each.labels))
            self.steps.append(each._replace(labels=labels, children=first + old.searchsorted(each.children)))

    def branch_off(self) -> "Sketch":
        """An empty sketch, whose steps may later be added to this one or dropped."""
        trial = Sketch(self.space)
        trial._next, trial._series = self._next, self._series
        return trial

    def _labels(self, count: int, arity: int) -> Array:
        self._next[0] += count * arity
        return np.arange(self._next[0] - count * arity, self._next[0]).reshape(count, arity)

    def close(self, cells: Cells, rule: Rule, chosen: Array) -> None:
        """End the chosen cells with `rule`, whose hints have a row for every cell."""
        if chosen.any():
            self.close_labels(cells.label[chosen], with_rows(rule, chosen))

    def close_labels(self, labels: Array, rule: Rule) -> None:
        self.steps.append(Steps(labels, rule, self._labels(len(labels), 0)))

    def tighten(self, cells: Cells, rule: Tighten) -> Cells:
        self.steps.append(Steps(cells.label, rule, self._labels(len(cells.label), 1)))
        return cells._replace(label=self.steps[-1].children[:, 0])

    def split(self, cells: Cells, variables: Array, values: Array) -> tuple[Cells, Cells]:
        children = self.split_labels(cells.label, variables, values)
        below, above = self.space.split(cells, variables, values)
        return below._replace(label=children[:, 0]), above._replace(label=children[:, 1])

    def split_labels(self, labels: Array, variables: Array, values: Array) -> Array:
        self.steps.append(Steps(labels, SPLIT, self._labels(len(labels), 2), variables, values))
        return self.steps[-1].children

    def cases(self, cells: Cells) -> Cells:
        children = self._labels(len(cells.label), len(self.space.obligation.alternatives))
        self.steps.append(Steps(cells.label, CASES, children))
        return self.space.cases(cells)._replace(label=children.ravel())

    def lemmas(self, label: Array, step: Lemmas, forms: LemmaForms | None) -> tuple[Array, Array]:
        """For one cell: the labels of the children in which a lemma is broken, and of the one that has them all.

        Forms are numbered as their steps were made, so only one search may add any to a proof.
        """
        children = self._labels(1, step.count + 1)
        self.steps.append(Steps(label, step, children, forms=forms))
        return children[0, :-1], children[0, -1:]

    def proof(self, cuts: Sequence[str] = (), roots: Array | None = None) -> Proof:
        """`roots` gives the label of each box, if that is not its number."""
        tables: dict[Hashable, list[Steps]] = defaultdict(list)
        filled = Counter[Hashable]()
        for steps in self.steps:
            key = steps.action if isinstance(steps.action, int) else _table_key(steps.action)
            filled[key] += _hint_bytes(steps)
            tables[key, filled[key] // TABLE_BYTES].append(steps)
        rules: list[Rule] = []
        # Columns: label, action, argument, first child, arity, value. The first row stands for every open leaf.
        rows = [(np.array([-1]), np.array([OPEN]), *np.zeros((3, 1), int), np.zeros(1))]
        for group in tables.values():
            labels, children = (np.concatenate([getattr(s, name) for s in group]) for name in ("labels", "children"))
            action, arguments, values = group[0].action, np.zeros(len(labels), int), np.zeros(len(labels))
            if not isinstance(action, int):
                rules.append(_merged([steps.action for steps in group]))
                action, arguments = FIRST_RULE + len(rules) - 1, np.arange(len(labels)) * bool(_row_hints(action))
            elif action == SPLIT:
                arguments, values = (np.concatenate([getattr(s, n) for s in group]) for n in ("variables", "values"))
            ones, arity = np.ones(len(labels), int), children.shape[1]
            rows.append((labels, action * ones, arguments, children[:, 0] if arity else ones, arity * ones, values))
        label, actions, arguments, first, arities, values = map(np.concatenate, zip(*rows, strict=True))
        order = np.concatenate(levels(label, first, arities, self.space.roots().label if roots is None else roots))
        actions, arguments = actions[order].astype(np.int32), arguments[order].astype(np.int32)
        splits = values[order][actions == SPLIT]
        return Proof(
            actions, arguments, splits, tuple(rules), tuple(cuts), self.space.every_operand or None, _forms(self.steps)
        )


def _forms(steps: Sequence[Steps]) -> LemmaForms | None:
    if not (parts := [each.forms for each in steps if each.forms is not None]):
        return None
    starts = np.concatenate([[0], *(np.diff(part.starts) for part in parts)]).cumsum().astype(np.int32)
    lists = (np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(LemmaForms)[1:])
    return LemmaForms(starts, *lists)


def levels(label: Array, first: Array, arity: Array, level: Array) -> list[Array]:
    """The rows of a table of steps that lie at each depth below the labels `level`. Row 0 stands for an open leaf."""
    by_label, order = np.argsort(label), []
    ordered = label[by_label]
    while len(level):
        found = by_label[np.minimum(np.searchsorted(ordered, level), len(label) - 1)]
        order.append(np.where(label[found] == level, found, 0))
        counts = arity[order[-1]]
        level = (first[order[-1]] - (counts.cumsum() - counts)).repeat(counts) + np.arange(counts.sum())
    return order


def _row_hints(rule: Any) -> dict[str, Array]:
    return {name: hint for name in ROW_HINTS if isinstance(hint := getattr(rule, name, None), np.ndarray)}


def size_of(steps: Sequence[Steps]) -> int:
    """About how many bytes they take in a certificate, before base64."""
    return sum(_hint_bytes(each) + 12 * len(each.labels) for each in steps)


def _hint_bytes(steps: Steps) -> int:
    rules, own = [steps.action], 0
    if isinstance(steps.action, RelationRule):
        rules, own = list(steps.action.rules), 12 * len(steps.action.actions)
    return own + sum(hint.nbytes for rule in rules for hint in _row_hints(rule).values())


def with_rows(rule: Any, rows: Array) -> Any:
    return replace(rule, **{name: hint[rows] for name, hint in _row_hints(rule).items()})


def _table_key(rule: Any) -> Hashable:
    """Rules with the same key can go in one table."""
    if isinstance(rule, RelationRule) or (isinstance(rule, Tighten) and rule.targets):
        return id(rule)
    values = {field.name: getattr(rule, field.name) for field in fields(rule)}
    values |= {name: hint.shape[1:] for name, hint in _row_hints(rule).items()}
    return (rule.kind, *(value.tobytes() if isinstance(value, np.ndarray) else value for value in values.values()))


def _merged(rules: list[Any]) -> Rule:
    return replace(
        rules[0], **{name: np.concatenate([getattr(r, name) for r in rules]) for name in _row_hints(rules[0])}
    )

"""Writes a proof as `proofs/coq/driver/hints.ml` reads it. Nothing here is trusted: the theorems hold for any hints."""

from functools import cached_property
from typing import Any

import numpy as np

from outward.claims.systems.theorems import Theorem
from outward.errors import require
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph import nodes as kernel
from outward.kernel.graph.derivatives import Jets
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.rules.hints import hint_rows
from outward.kernel.proof.shape import CASES, FIRST_RULE, SPLIT, Proof
from outward.kernel.proof.tree import Tree
from outward.proved.forms import Forms
from outward.proved.known import Missing
from outward.proved.scalars import Scalars
from outward.proved.wire import Request

FORM_RULES = ("quadratic", "squares")
RULES = ("interval", "affine", "linear", "tighten", "lemmas", *FORM_RULES)


def uses_equations(proof: Proof) -> bool:
    return any(getattr(rule, "equations", ()) for rule in proof.rules)


def generator_guesses(theorem: Theorem, scalars: Scalars) -> bytes:
    """What need not be expanded; and, if W has a network, which nodes hold the derivatives of its layers."""
    dynamics, out = theorem.dynamics, Request()
    out.wholes(list(map(scalars.one, [*dynamics.unknowns, *dynamics.noise_unknowns])))
    nodes = [node for node in kernel.ancestors([theorem.W]) if node.varies and node.args]
    fields = [dynamics.drift, *dynamics.noise] if any(isinstance(node, kernel.Linear) for node in nodes) else []
    out.whole(len(fields))
    for field in fields:
        out.wholes(list(map(scalars.one, field)))
        jets: list[tuple[int, int, int]] = []
        for node in nodes:
            first, second = (np.broadcast_to(scalars.of(part), node.size) for part in Jets(node).along(field, True))
            jets += zip(scalars.of(node), first, second, strict=True)
        out.each(jets, lambda jet: out.whole(*jet))
    return bytes(out)


class Hints:
    """Its helper nodes follow those that `scalars` already has."""

    def __init__(self, obligation: Obligation, proof: Proof, scalars: Scalars) -> None:
        for rule in proof.rules:
            if rule.kind not in RULES:
                raise Missing(f"the rule `{rule.kind}`")
        self.obligation, self.proof, self.scalars = obligation, proof, scalars
        self.first_helper = len(scalars.nodes)
        self.tree = Tree(obligation, proof)
        self.space = self.tree.space
        self.forms = Forms(obligation, scalars)
        self.ignored = self.forms.ignored  # hints that go unused, and so may be why a leaf fails
        self.variables = np.concatenate([scalars.of(node) for node in self.space.places])

    def written(self) -> bytes:
        scalars, space, proof = self.scalars, self.space, self.proof
        rules, out = Request(), Request()
        rules.whole(len(proof.rules))
        for number, rule in enumerate(proof.rules):  # first, since a form adds helpers
            self._rule(rules, rule, proof.actions == FIRST_RULE + number)
        out.each(scalars.nodes[self.first_helper :], out.node)
        self.forms.write(out)
        out.wholes(scalars.behind([*scalars.of(self.obligation.terms), *self.variables]))
        out.wholes([variable for node in space.readers for variable in scalars.of(node)])
        maxima = [node for node in space.nodes if isinstance(node, kernel.Maximum)]
        relus = [pair for m in maxima for pair in zip(scalars.of(m), scalars.of(m.args[2].args[1]), strict=True)]
        out.each(relus, lambda pair: out.whole(*pair))
        splits, arguments, values = proof.actions == SPLIT, proof.arguments.copy(), np.zeros(len(proof.actions))
        arguments[splits], values[splits] = self.variables[arguments[splits]], proof.values
        for column in (proof.actions, arguments, self.tree.children):
            out.wholes(column)
        out.floats(values)
        return bytes(out + rules)

    def _renumbered(self, variables: Array) -> Array:
        """−1 for a hint that names no variable."""
        named = (variables >= 0) & (variables < len(self.variables))
        return np.where(named, self.variables[variables * named], -1)

    def _rule(self, out: Request, rule: Any, steps: Array) -> None:
        rows = self.proof.arguments[steps]
        if rule.kind in ("linear", "tighten"):
            curved = {node.function.name for node in self.space.activations} - {"relu"}
            self.ignored.update(f"the lines of `{rule.kind}` for {name}, other than chords" for name in curved)
        if not len(rows) or rule.kind == "interval":
            out.text("interval")
        elif rule.kind == "affine":
            if rule.second_order:
                self.ignored.add("the hint `second_order` of the rule `affine`")
            if rule.backward:
                self.ignored.add("the hint `backward` of the rule `affine`")
            out.text("affine")
            self._multipliers(out, rule, steps)
        elif rule.kind == "linear":
            self._linear(out, rule, steps)
        elif rule.kind == "tighten":
            out.text("tighten" if rule.targets is None else "targets")
            if rule.targets is not None:
                out.each(rule.targets, lambda targets: self._targets(out, targets))
        elif rule.kind == "lemmas":
            out.text("lemmas")
            first = self.space.first_lemma + rule.first
            require(rule.first >= 0 and first + rule.count <= self.space.width, "a step names an unknown lemma")
            out.wholes(self.variables[first : first + rule.count])
        else:
            out.text("forms")
            out.each(self.forms.for_rule(rule, rows), out.wholes)

    def _table(self, table: Array, steps: Array, last: int, name: str) -> Array:
        """A table of (rows, goals, last), once it is seen to fit each step that reads it."""
        for goals in np.unique(self._goal_counts[steps]).tolist():
            hint_rows(table, self.proof.arguments[steps], (goals, last), name)
        return table

    @cached_property
    def _goal_counts(self) -> Array:
        """For each step: 1 below a `cases` step, and otherwise the number of alternatives."""
        actions, children = self.proof.actions, self.tree.children
        below, parents = np.zeros(len(actions), bool), np.repeat(np.arange(len(actions)), np.diff(children))
        while ((reached := (below | (actions == CASES))[parents]) != below[children[0] :]).any():
            below[children[0] :] = reached
        return np.where(below, 1, len(self.obligation.alternatives))

    def _multipliers(self, out: Request, rule: Any, steps: Array) -> None:
        width = self.obligation.alternatives.shape[1]
        out.floats([] if rule.multipliers is None else self._table(rule.multipliers, steps, width, "multipliers"))

    def _slopes(self, out: Request, neurons: Array | None, slopes: Array | None) -> None:
        if neurons is None or slopes is None:
            neurons, slopes = np.zeros(0, int), np.zeros(0, np.uint8)
        require(neurons.ndim == 1 and slopes.shape[-1:] == neurons.shape, "slopes need a column for each neuron")
        variables = self._renumbered(neurons)
        out.wholes(variables[variables >= 0])
        out.text(slopes[..., variables >= 0].tobytes())

    def _linear(self, out: Request, rule: Any, steps: Array) -> None:
        out.text("linear")
        self._multipliers(out, rule, steps)
        if rule.neurons is not None and rule.slopes is not None:
            self._table(rule.slopes, steps, rule.neurons.size, "slopes")
        self._slopes(out, rule.neurons, rule.slopes)
        held, forces = np.zeros((0, 0), int), np.zeros(0)
        if rule.held is not None and rule.forces is not None:
            require(rule.held.ndim == 2, "held must be a list of rows")
            hint_rows(rule.held, self.proof.arguments[steps], rule.held.shape[1:], "held")
            held, forces = rule.held, self._table(rule.forces, steps, rule.held.shape[1], "forces")
        out.whole(held.shape[1])
        out.wholes(self._renumbered(held))
        out.floats(forces)
        out.whole(rule.shallow, rule.reuse)

    def _targets(self, out: Request, targets: Any) -> None:
        require(targets.sides.ndim == 1, "sides must be a list")
        if targets.neurons is not None and targets.slopes is not None:
            require(targets.slopes.shape[:-1] == targets.sides.shape, "slopes must have a row for each side")
        out.wholes(2 * self._renumbered(targets.sides // 2) + targets.sides % 2)
        self._slopes(out, targets.neurons, targets.slopes)

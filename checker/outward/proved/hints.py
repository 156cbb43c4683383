"""Writes a proof as `proofs/coq/driver/hints.ml` reads it. Nothing here is trusted: the theorems hold for any hints."""

from dataclasses import fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from outward.claims.systems.theorems import Theorem
from outward.errors import require
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph import nodes as kernel
from outward.kernel.graph.derivatives import Jets
from outward.kernel.proof.cells import Cells
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.rules.hints import hint_rows
from outward.kernel.proof.shape import CASES, FIRST_RULE, SPLIT, Proof
from outward.kernel.proof.tree import Tree
from outward.proved.forms import attempts_of
from outward.proved.helpers import Helpers, Script
from outward.proved.known import Missing
from outward.proved.products import write_products
from outward.proved.relations import Relation, monotone
from outward.proved.scalars import Apply, Scalars
from outward.proved.statement import Statement
from outward.proved.wire import Request

# The hints of each rule that are followed, or that only save `check` time. `Steps` notes the parts that are not.
FOLLOWED = {
    "interval": "",
    "affine": "multipliers zonotope inputs second_order squares",
    "linear": "multipliers neurons slopes held forces shallow reuse fixed empty",
    "tighten": "targets float32",
    "lemmas": "first count",
    "quadratic": "multipliers basis rest equations centre angles power variables",
    "squares": "multipliers centre basis equations squares sectors ellipsoid angles units forces",
    "monotone": "multipliers zeros",
    "products": "factors multipliers",
    "relation": "actions arguments values rules pairs differences limits",
}
COMPANIONS = {"sin": "cos", "cos": "sin", "sinh": "cosh", "cosh": "sinh", "log": "reciprocal"}  # of the same argument


def uses_equations(proof: Proof) -> bool:
    return any(getattr(rule, "equations", ()) for rule in proof.rules)


def _generator_guesses(theorem: Theorem, scalars: Scalars) -> bytes:
    """Each function's companion; what need not be expanded; and which nodes hold the derivatives of a network in W."""
    dynamics, out = theorem.dynamics, Request()
    companions = [(k, _companion(scalars, k)) for k in scalars.behind([scalars.one(theorem.W)])]
    out.each([pair for pair in companions if pair[1]], lambda pair: out.whole(*pair))
    out.wholes(list(map(scalars.one, [*dynamics.unknowns, *dynamics.noise_unknowns])))
    nodes = [node for node in kernel.ancestors([theorem.W]) if node.varies and node.args]
    vectors = [dynamics.drift, *dynamics.noise] if any(isinstance(node, kernel.Linear) for node in nodes) else []
    out.whole(len(vectors))
    for field in vectors:
        out.wholes(list(map(scalars.one, field)))
        jets: list[tuple[int, int, int]] = []
        for node in nodes:
            first, second = (np.broadcast_to(scalars.of(part), node.size) for part in Jets(node).along(field, True))
            jets += zip(scalars.of(node), first, second, strict=True)
        out.each(jets, lambda jet: out.whole(*jet))
    return bytes(out)


def _companion(scalars: Scalars, k: int) -> int | None:
    """`companion_of` in Functions.v, as the kernel's own derivatives write it."""
    if not isinstance(node := scalars[k], Apply):
        return None
    if node.function == "atan":
        square, one = scalars.once(Apply(node.operands, "power", 2)), scalars.affine([], 1)
        return scalars.once(Apply((scalars.affine([(square, 1), (one, 1)]),), "reciprocal"))
    if node.function == "sqrt":
        return scalars.once(Apply((k,), "reciprocal"))
    return scalars.once(Apply(node.operands, COMPANIONS[node.function])) if node.function in COMPANIONS else None


class Hints(NamedTuple):
    for_generator: bytes
    for_proof: bytes
    ignored: set[str]  # the hints that are not followed, which may be why a leaf fails


def written_hints(statement: Statement, proof: Proof, theorem: Theorem | None) -> Hints:
    """With a `theorem`, the guesses for its generator too."""
    obligation, out = statement.obligation, Request()
    scalars = Scalars(obligation.terms.graph)
    for node in statement.nodes:
        scalars.of(node)
    guesses = _generator_guesses(theorem, scalars) if theorem else b""
    condensing, helpers = scalars.condensing(statement), Helpers(scalars)
    with obligation.terms.graph.scratch():
        steps = Steps(obligation, proof, scalars, helpers)
        rules = steps.written_rules()  # first, since they add helpers
    helpers.write(out)
    steps.write(out, scalars.behind(steps.targets))
    return Hints(condensing + guesses, condensing + out + rules, helpers.ignored)


class Steps:
    """One tree of steps: a whole proof, or that of a relation."""

    def __init__(self, obligation: Obligation, proof: Proof, scalars: Scalars, helpers: Helpers) -> None:
        for rule in proof.rules:
            if rule.kind not in FOLLOWED:
                raise Missing(f"the rule `{rule.kind}`")
            values = {field.name: getattr(rule, field.name) for field in fields(rule)}
            given = {name for name, value in values.items() if value is not None and value is not False}
            unknown = given - set(FOLLOWED[rule.kind].split())
            helpers.ignored.update(f"the hint `{name}` of the rule `{rule.kind}`" for name in unknown)
        self.obligation, self.proof, self.scalars, self.helpers = obligation, proof, scalars, helpers
        self.tree = Tree(obligation, proof)
        self.space = self.tree.space
        self.variables = np.concatenate([scalars.of(node) for node in self.space.places])
        self.targets = [*scalars.of(obligation.terms).tolist(), *self.variables.tolist()]
        self.arguments = proof.arguments.astype(np.int64)
        self.errors: list[int] = []  # variables that a relation bounds once, for all of its leaves
        self.in_relation = scalars is not helpers.scalars
        for node in self.space.nodes:
            if isinstance(node, kernel.Maximum) and node.args[2] is not node.args[0]:
                relus = scalars.of(node.args[2].args[-1])  # the last operand is b + relu(a − b)
                helpers.restated += zip(scalars.of(node), relus, strict=True)

    def written_rules(self) -> Request:
        writers = {
            "affine": self._affine,
            "linear": self._linear,
            "tighten": self._tighten,
            "lemmas": self._lemmas,
            "quadratic": self._forms,
            "squares": self._forms,
            "monotone": self._monotone,
            "products": self._products,
            "relation": self._relation,
        }
        out = Request()
        out.whole(len(self.proof.rules))
        for number, rule in enumerate(self.proof.rules):
            steps = self.proof.actions == FIRST_RULE + number
            if rule.kind == "interval" or not steps.any():
                out.text("interval")
            else:
                writers[rule.kind](out, rule, steps)
        return out

    def write(self, out: Request, order: list[int]) -> None:
        """All but the rules."""
        proof = self.proof
        out.wholes(order)
        out.wholes([variable for node in self.space.readers for variable in self.scalars.of(node)])
        splits, arguments, values = proof.actions == SPLIT, self.arguments.copy(), np.zeros(len(proof.actions))
        arguments[splits], values[splits] = self.variables[arguments[splits]], proof.values
        for column in (proof.actions, arguments, self.tree.children):
            out.wholes(column)
        out.floats(values)

    # The tree.

    @cached_property
    def _parents(self) -> Array:
        """−1 for a root."""
        children = self.tree.children
        return np.concatenate([np.full(children[0], -1), np.repeat(np.arange(len(children) - 1), np.diff(children))])

    @cached_property
    def _goal_counts(self) -> Array:
        """For each step: 1 below a `cases` step, and otherwise the number of alternatives."""
        below, is_cases = np.zeros(len(self._parents), bool), self.proof.actions == CASES
        while ((reached := (below | is_cases)[self._parents] & (self._parents >= 0)) != below).any():
            below = reached
        return np.where(below, 1, len(self.obligation.alternatives))

    def _cell(self, step: int) -> Cells:
        """The step's goal, and its bounds on the inputs."""
        path = [step]
        while self._parents[path[-1]] >= 0:
            path.append(self._parents[path[-1]])
        cell, proof = self.space.roots().take(slice(path[-1], path[-1] + 1)), self.proof
        for parent, child in zip(path[:0:-1], path[-2::-1], strict=True):
            place = child - self.tree.children[parent]
            if proof.actions[parent] == CASES:
                cell = cell._replace(goal=np.array([place]))
            elif proof.actions[parent] == SPLIT and proof.arguments[parent] < self.space.inputs:
                cell = cell.split(proof.arguments[[parent]], proof.values[self.tree.value_number[[parent]]])[place]
        return cell

    # Tables of hints.

    def _renumbered(self, variables: Array) -> Array:
        """−1 for a hint that names no variable."""
        named = (variables >= 0) & (variables < len(self.variables))
        return np.where(named, self.variables[variables * named], -1)

    def _table(self, table: Array, steps: Array, last: tuple[int, ...], name: str, one_goal: bool = False) -> Array:
        """A table of (rows, goals, *last), once it is seen to fit each step that reads it."""
        for goals in [1] if one_goal else np.unique(self._goal_counts[steps]).tolist():
            hint_rows(table, np.unique(self.proof.arguments[steps]), (goals, *last), name)
        return table

    def _multipliers(self, out: Request, rule: Any, steps: Array) -> None:
        unused = rule.multipliers is None or getattr(rule, "empty", None)
        width = self.obligation.alternatives.shape[1]
        out.floats([] if unused else self._table(rule.multipliers, steps, (width,), "multipliers"))

    def _slopes(self, out: Request, neurons: Array | None, slopes: Array | None) -> None:
        if neurons is None or slopes is None:
            neurons, slopes = np.zeros(0, int), np.zeros(0, np.uint8)
        require(neurons.ndim == 1 and slopes.shape[-1:] == neurons.shape, "slopes need a column for each neuron")
        self._note_tilts(neurons)
        variables = self._renumbered(neurons)
        out.wholes(variables[variables >= 0])
        out.text(slopes[..., variables >= 0].tobytes())

    def _note_tilts(self, neurons: Array) -> None:
        """A slope tilts a product's planes if nothing else is relaxed over its variable."""
        space = self.space
        factors = [space.places[x] for node in space.products for x in node.args if space.readers.get(x) == [node]]
        if any(((place.start <= neurons) & (neurons < place.stop)).any() for place in factors):
            self.helpers.ignored.add("the `slopes` that tilt the planes of products")

    def _note_curves(self, rule: Any) -> None:
        curved = {node.function.name for node in self.space.activations} - {"relu"}
        self.helpers.ignored.update(f"the lines of `{rule.kind}` for {name}, other than chords" for name in curved)

    # The rules, each as `rule` in hints.ml reads it.

    def _affine(self, out: Request, rule: Any, steps: Array) -> None:
        inputs = self.variables[: self.space.inputs]
        named = inputs if rule.inputs is None else inputs[np.isin(np.arange(len(inputs)), rule.inputs)]
        has_squares = rule.squares is not None and rule.second_order and len(named)
        if rule.second_order and rule.zonotope and self.space.neurons:
            self.helpers.ignored.add("the symbols that `zonotope` gives to neurons in `second_order` forms")
        out.text("affine")
        self._multipliers(out, rule, steps)
        out.wholes(named)
        out.whole(rule.zonotope, bool(rule.second_order), bool(rule.backward))
        out.floats(self._table(rule.squares, steps, (len(named), 1 + len(named)), "squares") if has_squares else [])

    def _linear(self, out: Request, rule: Any, steps: Array) -> None:
        self._note_curves(rule)
        empty = bool(rule.empty)
        out.text("linear")
        self._multipliers(out, rule, steps)
        if rule.neurons is not None and rule.slopes is not None:
            self._table(rule.slopes, steps, (rule.neurons.size,), "slopes", empty)
        self._slopes(out, rule.neurons, rule.slopes)
        held, forces = np.zeros((0, 0), int), np.zeros(0)
        if rule.held is not None and rule.forces is not None:
            require(rule.held.ndim == 2, "held must be a list of rows")
            hint_rows(rule.held, np.unique(self.proof.arguments[steps]), rule.held.shape[1:], "held")
            held, forces = rule.held, self._table(rule.forces, steps, rule.held.shape[1:], "forces", empty)
        out.whole(held.shape[1])
        out.wholes(self._renumbered(held))
        out.floats(forces)
        out.whole(rule.shallow, rule.reuse, empty)

    def _tighten(self, out: Request, rule: Any, steps: Array) -> None:
        """A pass for every neuron stands in for the affine forms of `symbols`."""
        self._note_curves(rule)
        if rule.targets is None or rule.symbols is not None:
            out.text("tighten")
        else:
            out.text("targets")
            out.each(rule.targets, lambda targets: self._targets(out, targets))

    def _targets(self, out: Request, targets: Any) -> None:
        require(targets.sides.ndim == 1, "sides must be a list")
        if targets.neurons is not None and targets.slopes is not None:
            require(targets.slopes.shape[:-1] == targets.sides.shape, "slopes must have a row for each side")
        out.wholes(2 * self._renumbered(targets.sides // 2) + targets.sides % 2)
        self._slopes(out, targets.neurons, targets.slopes)

    def _lemmas(self, out: Request, rule: Any, steps: Array) -> None:
        first = self.space.first_lemma + rule.first
        require(rule.first >= 0 and first + rule.count <= self.space.width, "a step names an unknown lemma")
        out.text("lemmas")
        out.wholes(self.variables[first : first + rule.count])

    def _forms(self, out: Request, rule: Any, steps: Array) -> None:
        out.text("forms")
        rows = attempts_of(rule, self.proof.arguments[steps], self.obligation, self.helpers)
        out.each(rows, lambda attempts: out.each(attempts, lambda attempt: attempt.write(out)))

    def _monotone(self, out: Request, rule: Any, steps: Array) -> None:
        form, error = monotone(rule, self.obligation, self.scalars, self.helpers)
        self.errors += [error] * self.in_relation
        given = {*self.errors, *Script(self.helpers).missing(self.targets)}
        out.text("monotone")
        out.wholes(Script(self.helpers, given).use([form]).steps)

    def _products(self, out: Request, rule: Any, steps: Array) -> None:
        """The multipliers suit the bounds that `check` has at the leaf, so its walk supplies those as guesses."""
        leads_there, cells = self.tree.totals(steps) > 0, dict[int, Cells]()
        for leaves in self.tree.walk(lambda cells: leads_there[cells.label]):
            cells |= {int(step): leaves.cells.take(slice(i, i + 1)) for i, step in enumerate(leaves.cells.label)}
        given = set(Script(self.helpers).missing(self.targets))
        out.text("products")
        out.whole(steps.sum())
        for step in np.flatnonzero(steps).tolist():
            multipliers = rule.multipliers[self.proof.arguments[step]]
            script = Script(self.helpers, given)
            write_products(out, rule.factors, multipliers, self.space, cells[step], self.scalars, script)
        self.arguments[steps] = np.arange(steps.sum())

    def _relation(self, out: Request, rule: Any, steps: Array) -> None:
        """Each leaf has a copy of its own, and the leaf's argument becomes the number of that."""
        proof = Proof(rule.actions, rule.arguments, rule.values, rule.rules, (), True)
        self.arguments[steps] = np.arange(steps.sum())
        out.text("relation")
        out.whole(steps.sum())
        for step in np.flatnonzero(steps).tolist():
            relation = Relation(rule, self.space, self._cell(step), self.helpers)
            inner = Steps(relation.related, proof, relation.copy, self.helpers)
            rules = inner.written_rules()
            inner.write(out, relation.write(out, inner.targets, inner.errors))
            out += rules

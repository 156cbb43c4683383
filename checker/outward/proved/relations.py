"""Hints for the rules `relation` and `monotone`. Nothing here is trusted.

The related obligation's graph is built again, as helpers of the original one. Forms then show that each of its terms
equals the original term, so the theorem is still about the original obligation alone.
"""

from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from outward.errors import require
from outward.kernel.arithmetic.polynomials import Polynomial
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph import nodes as kernel
from outward.kernel.graph.nodes.pairs import Change, Paired
from outward.kernel.proof.cells import Cells, Space
from outward.kernel.proof.obligation import Obligation
from outward.proved.helpers import Helpers, Script
from outward.proved.scalars import Scalars
from outward.proved.twins import LinearForms, Twins
from outward.proved.wire import Request


class Copy(Scalars):
    """Appends another graph to the helpers. It reuses no node, so that its own stay in the kernel's order."""

    def __init__(
        self, helpers: Helpers, related: Obligation, inputs: Array, noise: dict[kernel.Node, kernel.Node]
    ) -> None:
        super().__init__(related.terms.graph)
        self.helpers, self.inputs, self.nodes = helpers, helpers.scalars.inputs, helpers.scalars.nodes
        self.variables[related.terms.graph.input] = inputs
        self.original_noise = noise
        self.paired: list[int] = []  # the residues

    def _elements(self, node: Any) -> Array | list[int]:
        if isinstance(node, kernel.Noise):  # a rounding error has no formula, so the copy reads the original
            return [self.affine([(k, 1)]) for k in self.helpers.scalars.of(self.original_noise[node]).tolist()]
        if isinstance(node, Change):  # only `Paired` reads it
            return self.variables[node.args[2]]
        if isinstance(node, Paired):
            values = self.variables[node.args[-1]]
            pairs = zip(values[node.left].tolist(), values[node.right].tolist(), strict=True)
            self.paired += [self.helpers.secant(left, right, self).residue for left, right in pairs if left != right]
            return values
        return super()._elements(node)


class Link(NamedTuple):
    """A term and its copy, and the forms that give each the other's bounds."""

    original: int
    copy: int
    there: int
    back: int


class Relation:
    """One leaf of a `relation` rule."""

    def __init__(self, rule: Any, space: Space, cell: Cells, helpers: Helpers) -> None:
        self.helpers, scalars, original = helpers, helpers.scalars, space.obligation
        self.related = related = rule.related(space, cell)
        self.differences = [] if rule.differences is None else rule.differences.tolist()
        self.sources, self.twins = np.arange(scalars.inputs), Twins(helpers)
        for moved, base in self.differences:
            self.sources[moved] = scalars.affine([(moved, 1), (base, -1)])
            if related.boxes.lo[0, moved] == 0 == related.boxes.hi[0, moved]:  # the copy reads the base alone
                self.twins.assume(moved, base, int(self.sources[moved]))
        self.first = scalars.inputs + len(scalars.nodes)
        self.copy = Copy(helpers, related, self.sources, _original_noise(original.terms, related.terms))
        terms, copies = scalars.of(original.terms).tolist(), self.copy.of(related.terms).tolist()
        self.twins.follow([*terms, *copies])
        equation = self.twins.equation
        self.links = [Link(k, j, equation(j, k), equation(k, j)) for k, j in zip(terms, copies, strict=False)]
        self.limits = [] if rule.limits is None else [terms[t] for t in rule.limits.tolist() if 0 <= t < len(terms)]
        self.sides = copies[len(terms) :]

    def write(self, out: Request, targets: list[int], errors: list[int]) -> list[int]:
        """Writes `relation` of hints.ml, up to its steps. Returns the script that bounds the `targets` on a cell."""
        helpers, boxes = self.helpers, self.related.boxes
        own = Script(helpers, range(self.first)).missing([*targets, *self.copy.paired])
        noise = self._noise_forms()
        setup = self._setup().use(number for forms, _ in noise.values() for number in forms).enclose([*own, *errors])
        out.wholes(self.limits)
        out.wholes(setup.steps)
        out.wholes(self.sources)
        out.floats(boxes.hi[0] - boxes.lo[0])
        out.wholes(self.copy.paired)
        out.whole(len(self.links))
        for link in self.links:
            out.whole(link.original, link.copy)
            out.wholes(self._again(link.there))
            out.wholes(self._again(link.back))
        out.each(self.copy.alternatives(self.related), lambda terms: out.each(terms, lambda term: out.whole(*term)))
        order: list[int] = []
        for k in own:
            forms, originals = noise.get(k, ([], []))
            order += [*(step for number in forms for step in self._again(number)), *originals, k]
        return order

    def _again(self, equation: int) -> list[int]:
        """The script that uses an equation on a later cell. Its errors are still 0."""
        [(_, _, value)] = self.helpers.forms[equation].entries
        return [value, -1 - equation]

    def _noise_forms(self) -> dict[int, tuple[list[int], list[int]]]:
        """By the first variable of each noise node: the forms that narrow its original's operands, and the original."""
        scalars, found = self.helpers.scalars, {}
        for node, original in self.copy.original_noise.items():
            operands = set(zip(scalars.of(original.args[0]).tolist(), self.copy.of(node.args[0]).tolist(), strict=True))
            forms = [self.twins.equation(k, j) for k, j in operands if k != j]
            found[int(self.copy.of(node).min())] = forms, scalars.of(original).tolist()
        return found

    def _setup(self) -> Script:
        """Bounds the differences and the sides of the moved inputs, and shows that each error is 0."""
        scalars = self.helpers.scalars
        script = Script(self.helpers).enclose(self.sources).use(self._limit_forms())
        for side in self.sides:
            form = self.twins.linear.of(side)
            for moved, base in self.differences:  # where the copy reads the base alone, the side is the moved input's
                if self.twins.of(moved).error and form[base,]:
                    script.use([self.twins.equation(side, scalars.affine([(moved, form[base,])], form[()]))])
            script.use([self.helpers.equation(side, self.twins.node(form))])
        return script.use(link.there for link in self.links).use(link.back for link in self.links)

    def _limit_forms(self) -> list[int]:
        """A limit is factor·difference + rest. Each step keeps a bound of exactly 0 exact."""
        scalars, linear, forms = self.helpers.scalars, LinearForms(self.helpers, (), ()), []
        for term in self.limits:
            form = linear.of(term)
            if read := [moved for moved, _ in self.differences if form[moved,]]:
                factor, difference = form[read[0],], int(self.sources[read[0]])
                rest = linear.add([(1, form), (-factor, linear.of(difference))])
                room = linear.add([(1, rest), (1, Polynomial.variable(scalars.affine([(term, -1)])))])
                size = linear.node(linear.add([(1 / abs(factor), room)]))
                forms.append(self.helpers.equation(difference, size if factor < 0 else scalars.affine([(size, -1)])))
        return forms


def _original_noise(original: kernel.Node, related: kernel.Node) -> dict[kernel.Node, kernel.Node]:
    """For each noise node of the copy, its original. The graphs are alike but for the nodes that only move elements."""

    @cache
    def origins(node: kernel.Node) -> Array:
        """For each element, the node that computes it."""
        if isinstance(node, kernel.Gather):
            return origins(node.args[0])[node.indices]
        if isinstance(node, kernel.Concat):
            return np.concatenate([origins(arg) for arg in node.args])
        return origins(node.args[-1]) if isinstance(node, Paired) else np.full(node.size, node.index)

    matched, waiting = set[tuple[kernel.Node, kernel.Node]](), [(original, related)]
    while waiting:
        first, second = waiting.pop()
        for i, j in set(zip(origins(first).tolist(), origins(second).tolist(), strict=False)):
            a, b = pair = original.graph.nodes[i], related.graph.nodes[j]
            if type(a) is type(b) and pair not in matched:
                matched.add(pair)
                waiting += zip(a.args, b.args, strict=True)
    return {b: a for a, b in matched if isinstance(a, kernel.Noise)}


class Monotone(NamedTuple):
    form: int  # it bounds one of the rule's terms
    error: int  # a variable that is 0 on every cell, if it is on the first


def monotone(rule: Any, obligation: Obligation, scalars: Scalars, helpers: Helpers) -> Monotone:
    """Σλe = constant + Σ d·rate + error. The other terms are met, so that bounds the first one from below."""
    source, terms = obligation.terms.graph.input, scalars.of(obligation.terms).tolist()
    usable = rule.multipliers and all(0 <= term < len(terms) and weight > 0 for term, weight in rule.multipliers)
    require(usable, "multipliers must be positive, and on terms that exist")
    require(all(0 <= i < source.size for i in rule.zeros), "zeros must be inputs")
    twins = Twins(helpers, scalars.of(source)[list(rule.zeros)].tolist())
    (first, weight), *others = sorted(rule.multipliers, key=lambda pair: not obligation.strict[pair[0]])
    twins.follow([terms[term] for term, _ in rule.multipliers])
    total = twins.combined([(Fraction(each) / weight, twins.of(terms[term])) for term, each in rule.multipliers])
    error, helper = twins.node(total.error), helpers.scalars
    parts = [(helper.product(d, twins.node(rate)), 1) for d, rate in zip(twins.directions, total.rates, strict=True)]
    met = [(helper.affine([(terms[term], -1)]), each / weight) for term, each in others]
    value = helper.affine([*parts, *met, (twins.node(total.twin), 1), (error, 1)])
    return Monotone(helpers.equation(terms[first], value), error)

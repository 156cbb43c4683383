"""Forges the part of a proof that a counterexample lies in, and replays that part alone.

Whatever the steps are, some leaf that holds the counterexample must stay open. That asks more than that the verdict is
not `holds`, since another leaf that fails cannot hide one that is wrongly closed.
"""

from dataclasses import fields, is_dataclass, replace
from fractions import Fraction
from functools import cache
from typing import NamedTuple

import numpy as np

from outward.certificate.document import canonical
from outward.errors import InputError
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.enclosures.intervals import enclose
from outward.kernel.graph.nodes import Apply, ancestors
from outward.kernel.proof.cells import Space
from outward.kernel.proof.lemmas import LemmaForms, Lemmas
from outward.kernel.proof.points import bounds_on, met
from outward.kernel.proof.relations import MonotoneRule, Pairs, ProductsRule, RelationRule
from outward.kernel.proof.rules import LinearRule
from outward.kernel.proof.tree import CASES, FIRST_RULE, OPEN, SPLIT, Tree
from random_proofs import Step, flattened, grafted, numbers, pick, random_rule, random_tighten, tampered


class Path(NamedTuple):
    steps: set  # those whose cells hold the point
    open_leaves: list  # and the leaves among them that are not closed


def followed(obligation, proof, point):
    """Replays the steps whose cells hold the point, which may leave the last inputs free."""
    around, path = Interval.around(map(Fraction, point)), Path(set(), [])

    def holds_point(cells):
        marks = ((cells.lo[:, : len(point)] <= around.hi) & (around.lo <= cells.hi[:, : len(point)])).all(1)
        path.steps.update(cells.label[marks & ~cells.empty()].tolist())
        return marks

    with obligation.terms.graph.scratch():
        for leaves in Tree(obligation, proof).walk(holds_point):
            path.open_leaves.extend(leaves.cells.label[~leaves.closed].tolist())
    return path


def may_break(obligation, point):
    """Whether intervals leave it open that the point meets an alternative."""
    around, boxes = Interval.around(map(Fraction, point)), obligation.boxes
    boxes = Interval(boxes.lo.copy(), boxes.hi.copy())
    boxes[:, : len(point)] = around
    return met(obligation, np.fmax(bounds_on(obligation.terms, boxes).lo, -np.inf)).any()


def broken(false, honest, point):
    """The point's path in each obligation that it may break, by number. It is sure to break one of them."""
    pairs = enumerate(zip(false.obligations, honest.proofs, strict=True))
    paths = {i: followed(each, proof, point) for i, (each, proof) in pairs if not each.optional}
    return {i: path for i, path in paths.items() if path.open_leaves and may_break(false.obligations[i], point)}


def values_at(space, inputs):
    """Roughly, the value of each node."""
    bounds = enclose(ancestors([*space.nodes, *space.places]), {space.graph.input: Interval.of(inputs[None])})
    return {node: np.nan_to_num(x.midpoint()[0], posinf=0, neginf=0) for node, x in bounds.items()}


def random_lemmas(rng, space, inputs):
    """Two forms, each of which is 0 at the inputs, or nearly."""
    values = values_at(space, inputs)
    flat = np.concatenate([values[node] for node in space.nodes])
    elements, coefficients = rng.integers(len(flat), size=(2, 3)).astype("i4"), rng.normal(size=(2, 3))
    constants = rng.choice([0, 1e-9, 0.1], 2) * rng.normal(size=2) - np.vecdot(coefficients, flat[elements])
    return LemmaForms(np.array([0, 3, 6], "i4"), elements.ravel(), coefficients.ravel(), np.nan_to_num(constants))


class Forger:
    """Draws steps of every kind for one space. Their splits fall at, or near, the values at the given inputs."""

    def __init__(self, rng, space, inputs, nested=False):
        self.rng, self.space, self.inputs, self.nested = rng, space, inputs, nested
        values = values_at(space, inputs)
        self.values = np.concatenate([values[node] for node in space.places])

    def step(self, goals, depth=2):
        rng, space = self.rng, self.space

        def below(count, goals=goals):
            return tuple(self.step(goals, depth - 1) for _ in range(count))

        choice, lemmas = rng.random() if depth else 1, space.width - space.first_lemma
        if choice < 0.25:
            variable = rng.integers(space.width)
            return Step(SPLIT, variable, self.values[variable] + pick(rng, 0, 1e-9, 0.1) * rng.normal(), below(2))
        if choice < 0.32:
            return Step(CASES, children=below(len(space.obligation.alternatives), 1))
        if choice < 0.47:
            return Step(random_tighten(rng, space), children=below(1))
        if choice < 0.7 and lemmas:
            count = int(rng.integers(1, min(lemmas, 2) + 1))
            return Step(Lemmas(int(rng.integers(lemmas - count + 1)), count), children=below(count + 1))
        return Step(self.leaf(goals))

    def leaf(self, goals):
        rng, space, choice = self.rng, self.space, self.rng.random()
        if choice < 0.08:
            return self.monotone()
        if choice < 0.16:
            return self.products()
        if choice < 0.3 and not self.nested:
            return self.relation()
        if choice < 0.5 and space.first_lemma < space.width:
            held = rng.integers(space.first_lemma, space.width, size=(1, 2)).astype("i4")
            return LinearRule(held=held, forces=100 * rng.normal(size=(1, goals, 2)), reuse=pick(rng, False, True))
        return random_rule(rng, space, goals, expand=bool(space.obligation.scope) and not self.nested)

    def goal(self):
        return np.unique(self.rng.choice(self.space.obligation.alternatives))

    def monotone(self):
        """With every input among the zeros, its terms do cancel to a constant, and so its rates are tested."""
        rng, inputs, goal = self.rng, self.space.inputs, self.goal()
        terms = rng.choice(goal, rng.integers(1, min(len(goal), 2) + 1), replace=False).tolist()
        zeros = rng.permutation(inputs)[: pick(rng, 1, inputs) * (self.space.graph.ball is None)].tolist()
        return MonotoneRule(tuple((term, pick(rng, Fraction(1), Fraction(1, 3))) for term in terms), tuple(zeros))

    def products(self):
        """The S-procedure: a term times 1, the two sides of each input, and a ReLU's two facts; then any pairs."""
        rng, space = self.rng, self.space
        first_term, variables = 4 * space.width, rng.permutation(space.width)[:6]
        one = first_term + space.obligation.terms.size
        factors = [(first_term + rng.choice(self.goal()), one), *rng.integers(one + 1, size=(pick(rng, 0, 3), 2))]
        factors += [(4 * v, 4 * v + 1) if v < space.inputs else (4 * v + 2, 4 * v + 3) for v in variables]
        multipliers = numbers(rng, 1, len(factors)) + (np.arange(len(factors)) == 0) + pick(rng, 0, 0.1, 1)
        return ProductsRule(np.array(factors, "i4"), multipliers)

    def relation(self):
        """Its pairs and steps are drawn for the obligation that is related to the first box."""
        rng, space, order = self.rng, self.space, self.rng.permutation(self.space.inputs).astype("i4")
        differences = order[: 2 * rng.integers(min(len(order) // 2, 2) + 1)].reshape(-1, 2)
        nothing, cell = flattened([Step(OPEN)]), space.roots().take(slice(1))
        limits = pick(rng, None, self.goal().astype("i4"))
        rule = RelationRule(nothing.actions, nothing.arguments, nothing.values, (), (), differences, limits)
        if rng.random() < 0.6:
            rule = replace(rule, pairs=random_pairs(rng, ancestors([rule.related(space, cell).terms])))
        related, inputs = Space(rule.related(space, cell), every_operand=True), self.inputs.copy()
        inputs[differences[:, 0]] -= inputs[differences[:, 1]]
        steps = flattened([Forger(rng, related, inputs, nested=True).step(len(related.obligation.alternatives))])
        return replace(rule, actions=steps.actions, arguments=steps.arguments, values=steps.values, rules=steps.rules)


def random_pairs(rng, nodes):
    """Among the nodes that apply one function at one depth."""
    depths, layers, pairs = {}, {}, []
    for number, node in enumerate(nodes):
        depths[node] = max((depths[arg] for arg in node.args), default=0) + isinstance(node, Apply)
        if isinstance(node, Apply):
            layers.setdefault((depths[node], node.function.name), []).append(number)
    for layer in layers.values():
        order = pick(rng, np.arange, rng.permutation)(sum(nodes[number].size for number in layer)).astype("i4")
        if half := len(order) // 2:
            pairs.append(Pairs(tuple(layer), order[:half], order[half : 2 * half]))
    return tuple(pairs)


def nudged(rng, hint):
    """An honest rule or hint, with some of its numbers moved a little or a lot. Whole numbers name things, and stay."""
    if is_dataclass(hint):
        return replace(hint, **{field.name: nudged(rng, getattr(hint, field.name)) for field in fields(hint)})
    if isinstance(hint, tuple):
        return tuple(nudged(rng, each) for each in hint)
    if rng.random() < 0.5:
        return hint
    if isinstance(hint, Fraction):
        return hint * pick(rng, Fraction(1, 1000), Fraction(9, 10), Fraction(1001, 1000), 2, 1000)
    if isinstance(hint, np.ndarray) and hint.dtype.kind == "f":
        factors = pick(rng, 1, 1, 1, 0, -1, 1000) + pick(rng, 0, 1e-6, 1e-2, 0.5) * rng.normal(size=hint.shape)
        return np.nan_to_num((hint * factors).astype(hint.dtype))
    if isinstance(hint, np.ndarray) and hint.dtype == np.uint8:
        return np.where(rng.random(hint.shape) < 0.2, rng.integers(256, size=hint.shape), hint).astype("u1")
    return hint


def forged(rng, obligation, honest, point, path, whole=False):
    """The honest proof, reworked on the point's path. Unless `whole`, all off that path may be left open."""
    leaf, boxes = pick(rng, *path.open_leaves), obligation.boxes
    if rng.random() < 0.3 and (number := honest.actions[leaf] - FIRST_RULE) >= 0:
        rule = nudged(rng, honest.rules[number])
        if canonical(rule) != canonical(honest.rules[number]):
            return replace(honest, rules=(*honest.rules[:number], rule, *honest.rules[number + 1 :]))
    inputs = boxes.midpoint()[-1]
    inputs[: len(point)] = point
    with obligation.terms.graph.scratch():
        proof = honest
        if proof.lemmas is None and not proof.every_operand:  # each adds variables after all that the proof names
            names = [name for name, meaning in obligation.scope.items() if not callable(meaning)]
            cuts = tuple(f"{pick(rng, *names)}*{pick(rng, *names)}" for _ in range(rng.integers(2) * bool(names)))
            lemmas = random_lemmas(rng, Space(obligation), inputs) if rng.random() < 0.25 else None
            proof = replace(proof, cuts=proof.cuts + cuts, every_operand=pick(rng, None, True), lemmas=lemmas)
        tree = Tree(obligation, proof)
        forger = Forger(rng, tree.space, inputs)

        variable, splits = rng.integers(tree.space.width), rng.random() < 0.1
        place = np.nextafter(forger.values[variable], forger.values[variable] + pick(rng, -1, 0, 1))
        new_step = cache(forger.step)  # a point on a split is in several leaves, and they all get the same one

        def regrow(step, goals):
            return Step(SPLIT, variable, place, (step, step)) if splits else new_step(goals)

        steps = set(path.open_leaves) if rng.random() < 0.85 else {pick(rng, *sorted(path.steps))}
        proof = grafted(tree, steps, regrow, None if whole else path.steps)
    return tampered(rng, proof) if rng.random() < 0.15 else proof


def fate(obligation, proof, point):
    """Whether a leaf at the point stays open, or None if the proof is refused; and the steps that were replayed."""
    try:
        path = followed(obligation, proof, point)
    except InputError:
        return None, []
    actions = set(proof.actions[list(path.steps)].tolist())
    return bool(path.open_leaves), [proof.rules[a - FIRST_RULE] if a >= FIRST_RULE else a for a in actions]

"""Chooses the products of facts that bound one goal on one cell, and states them as a semidefinite program.

A constraint is a row (i, j, k, l) of facts' numbers, and stands for (factᵢ − factⱼ)·(factₖ − factₗ). Between twins
those differences are small, which a solver must see before it multiplies them out.
"""

from typing import NamedTuple

import numpy as np

from outward.interface.graphs import Array, Concat
from outward.interface.proofs import Cells, Space
from outward.interface.relations import FactKind, Paired, ProductsRule, linear_facts
from outward_trainer.prover.relations.semidefinite import Program, solve

NONE, ONE = -1, -2  # the facts 0 and 1
# Of a difference between twins, beside the mean. A smaller one gets multipliers that drown the checker in rounding.
LEAST_SCALE = 0.3
ROUNDING = 1e-11
BROKEN = -1e-3  # a product of two unit facts that is below this is worth adding


class Twins(NamedTuple):
    """The variables of paired ReLUs: their arguments, and the difference of those."""

    left: Array
    right: Array
    difference: Array


def twin_relus(space: Space) -> Twins:
    variables, found = np.arange(space.width), [np.zeros((3, 0), int)]
    relus = {node for node in space.activations if node.function.name == "relu"}
    for node in space.nodes:
        if isinstance(node, Paired):
            difference, values = node.args[2], node.args[-1]
            functions = values.args if isinstance(values, Concat) else (values,)
            if relus.issuperset(functions):
                both = np.concatenate([variables[space.places[each.args[0]]] for each in functions])
                found.append(np.stack([both[node.left], both[node.right], variables[space.places[difference]]]))
    return Twins(*np.hstack(found))


class Bound(NamedTuple):
    """What one program found."""

    value: float  # about the least of the objective
    rule: ProductsRule | None  # if that is above 0
    gains: Array  # for each input, how much a split promises
    products: Array  # (count, 2): the optional ones to try next, here or on a part of the cell


class Relaxation:
    def __init__(self, space: Space, twins: Twins, cell: Cells, weights: Array) -> None:
        """`cell` has one goal. The objective is Σ weights·e over that goal's terms e."""
        self.space, self.weights = space, weights
        facts, symbols = linear_facts(space, cell)
        facts = np.vstack([facts, np.zeros_like(facts[0])])
        self.terms = len(FactKind) * space.width + space.goals(cell)[0, 0]
        self.inputs, neurons = symbols[symbols < space.inputs], symbols[symbols >= space.inputs]
        bends = np.isin(twins.left, neurons) | np.isin(twins.right, neurons)
        self.twins = Twins(*(part[bends] for part in twins))
        self.basis, self.followers = self._basis(facts, symbols, cell)
        self.sizes, self.facts, self.leaders = np.abs(facts), facts @ self.basis, np.setdiff1d(neurons, self.followers)
        # The checker's matrix has entries of about 1/scale², and each row must outweigh their rounding by its margin.
        self.margins = np.full(len(self.basis), ROUNDING * np.abs(self.basis.diagonal()).min() ** -2)

    def widen_margins(self, refused: ProductsRule) -> None:
        """To twice the checker's bound on the rounding in that rule."""
        left, right = self.sizes[refused.factors.T]
        products = (left.T * np.abs(refused.multipliers[0])) @ right
        products = (products + products.T) / 2
        errors = 2 * len(left) * np.finfo(float).eps * products.sum(1) + ROUNDING * products.max()
        self.margins = np.maximum(self.margins, 2 * errors)

    def _basis(self, facts: Array, symbols: Array, cell: Cells) -> tuple[Array, Array]:
        """The checker's symbols in terms of the solver's, and the *followers*.

        Those are the twins whose symbol is replaced by the difference of the two, scaled to about 1.
        """
        left, right, difference = self.twins
        replaced, column_of = np.where(np.isin(right, symbols), right, left), np.zeros(self.space.width, int)
        column_of[symbols] = 1 + np.arange(len(symbols))
        heights = facts[_fact(replaced, FactKind.VALUE), column_of[replaced]]
        scales = np.maximum(cell.hi[0, difference], -cell.lo[0, difference]) / heights
        scales = np.maximum(scales, max(LEAST_SCALE * np.minimum(scales, 1).sum() / max(len(scales), 1), 1e-4))
        apart = facts[_fact(left, FactKind.VALUE)] - facts[_fact(right, FactKind.VALUE)]
        change, near = np.eye(facts.shape[1]), scales < 1
        change[column_of[replaced[near]]] = (apart / (scales * heights)[:, None])[near]
        return np.linalg.inv(change), replaced[near]

    def _standing(self) -> tuple[Array, Array]:
        """The equalities and the inequalities that every program has."""
        value, excess = _fact(self.leaders, FactKind.VALUE), _fact(self.leaders, FactKind.EXCESS)
        h, u, twin_h, twin_u = (
            _fact(side, kind) for side in self.twins[:2] for kind in (FactKind.VALUE, FactKind.EXCESS)
        )
        # An objective of one term is no constraint as well: the program would be infeasible just where it succeeds.
        terms = self.terms if np.count_nonzero(self.weights) > 1 else self.terms[self.weights == 0]
        inequalities = [
            _products(_fact(self.inputs, FactKind.ABOVE_LOWER), _fact(self.inputs, FactKind.BELOW_UPPER)),
            _products(np.concatenate([value, excess, terms]), ONE),
            _constraints(h, twin_h, twin_u, u),  # the chord's slope is between 0 and 1
            _constraints(h, NONE, twin_u, u),  # it is 1 where the ReLU is active
            _constraints(twin_h, h, u, NONE),  # and 0 where it is not
        ]
        return _products(value, excess), np.concatenate(inequalities)

    def bound(self, optional: Array, count: int) -> Bound:
        """With the `optional` products. For the next try it keeps `count` of those, and finds as many new ones."""
        equalities, inequalities = self._standing()
        parts = [equalities, inequalities, _products(*optional.T)]
        constraints, part = np.concatenate(parts), np.arange(3).repeat([len(each) for each in parts])
        differences, factors = np.unique(constraints.reshape(-1, 2), axis=0, return_inverse=True)
        forms, factors = self.facts[differences[:, 0]] - self.facts[differences[:, 1]], factors.reshape(-1, 2)
        lengths = np.nan_to_num(np.linalg.norm(forms, axis=1), posinf=0.0)
        usable = (lengths[factors] > 0).all(1) & forms[:, 1:].any(1)[factors].any(1)
        constraints, part, (left, right) = constraints[usable], part[usable], factors[usable].T
        forms = np.where(lengths[:, None] > 0, forms / lengths[:, None], 0.0)
        target = self.weights @ self.facts[self.terms]
        scale = np.linalg.norm(target)
        objective = np.outer(self.facts[ONE], target / scale)
        margin = (self.basis.T * self.margins) @ self.basis
        solution = solve(Program((objective + objective.T) / 2 + margin, forms, left, right, part == 0))
        rule = None
        if solution.negative:
            multipliers = np.r_[solution.multipliers / (lengths[left] * lengths[right]), self.weights / scale]
            rule = self._rule(np.concatenate([constraints, _products(self.terms, ONE)]), multipliers)
        kept = constraints[part == 2][np.argsort(-solution.multipliers[part == 2])[:count], ::2]
        gains = self._gains(constraints, solution.multipliers, solution.moments)
        return Bound(
            -solution.bound * scale, rule, gains, np.concatenate([kept, self._broken(solution.moments, count)])
        )

    def _rule(self, constraints: Array, multipliers: Array) -> ProductsRule:
        """Multiplies the constraints out. Only the products that are exactly 0 come with a minus sign."""
        factors = np.concatenate([constraints[:, pair] for pair in ([0, 2], [1, 3], [0, 3], [1, 2])])
        multipliers = np.concatenate([multipliers, multipliers, -multipliers, -multipliers])
        present = (factors != NONE).all(1) & (multipliers != 0)
        factors, places = np.unique(factors[present] % len(self.facts), axis=0, return_inverse=True)
        return ProductsRule(factors.astype(np.int32), np.bincount(places.ravel(), multipliers[present])[None])

    def _gains(self, constraints: Array, multipliers: Array, moments: Array) -> Array:
        """The multipliers on each input's sides, times its variance: a split leaves a settled input where it is."""
        gains = np.zeros(self.space.inputs)
        variables = constraints[:, 0] // len(FactKind)
        on_inputs = (variables >= 0) & (variables < self.space.inputs)
        np.add.at(gains, variables[on_inputs], np.abs(multipliers[on_inputs]))
        own = 1 + np.arange(len(self.inputs))
        gains[self.inputs] *= np.maximum(moments[own, own] - moments[0, own] ** 2, 0.0) + 0.1
        return gains

    def _broken(self, moments: Array, count: int) -> Array:
        """The products that the moments make most negative. A follower's facts are too like its twin's to add much."""
        lengths = np.linalg.norm(self.facts, axis=1)
        usable = self.facts[:, 1:].any(1) & np.isfinite(lengths)
        usable[len(FactKind) * self.space.width :] = False
        usable[self.terms[self.weights == 0]] = usable[ONE] = True
        for kind in (FactKind.VALUE, FactKind.EXCESS):
            usable[_fact(self.followers, kind)] = False
        for kind in (FactKind.ABOVE_LOWER, FactKind.BELOW_UPPER):
            usable[_fact(self.twins.right, kind)] = False
        numbers = np.flatnonzero(usable)
        units = self.facts[numbers] / lengths[numbers, None]
        values = np.triu(units @ moments @ units.T, 1)
        first, second = np.nonzero(values < BROKEN)
        worst = np.argsort(values[first, second])[:count]
        return numbers[np.column_stack([first[worst], second[worst]])]


def _fact(variables: Array, kind: FactKind) -> Array:
    return len(FactKind) * variables + kind


def _products(left: Array | int, right: Array | int) -> Array:
    return _constraints(left, NONE, right, NONE)


def _constraints(*columns: Array | int) -> Array:
    return np.stack(np.broadcast_arrays(*columns), -1)

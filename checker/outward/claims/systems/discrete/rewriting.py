"""Rewrites a graph exactly: with some nodes replaced, or as a polynomial in some nodes (lemma `step-algebra`)."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import fields
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from outward.errors import InputError, require
from outward.kernel.graph.functions import Power
from outward.kernel.graph.nodes import Apply, Concat, Gather, Linear, Node, Product, Sum, ancestors, rational


class Factor(NamedTuple):
    """A variable z; or e^(rate·z), if the rate is not 0."""

    variable: int
    rate: Fraction = Fraction(0)


Monomial = tuple[Factor, ...]  # sorted, with repeats
Polynomial = dict[Monomial, Node]  # it has the key (), and each coefficient is as long as the node that is expanded

MAX_WORK = 2**20  # nodes visited and terms multiplied, for one expectation
MAX_DEGREE = 128


class NotPolynomial(InputError):
    """A node reads a variable through some function other than a whole power, or exp of something affine."""

    def __init__(self, variables: set[int]) -> None:
        super().__init__("it is not a polynomial in the noise")
        self.variables = variables


class Rewriter:
    """It counts its work: repeated work builds no new node, so the graph's own limit would not stop it."""

    def __init__(self) -> None:
        self._work = 0

    def _spend(self, work: int) -> None:
        self._work += work
        require(self._work <= MAX_WORK, f"the expectation needs more than {MAX_WORK:,} steps")

    def substituted(self, targets: Sequence[Node], values: Mapping[Node, Node]) -> list[Node]:
        """The targets with each key of `values` replaced, all at once, by a node of the same length."""
        rebuilt = dict(values)
        for node in ancestors(targets, values.__contains__):
            self._spend(1 + len(node.args))
            args = [rebuilt.get(arg, arg) for arg in node.args]
            if node not in values and args != list(node.args):
                rebuilt[node] = _with_operands(node, args)
        return [rebuilt.get(target, target) for target in targets]

    def expanded(self, targets: Sequence[Node], variables: Sequence[Node]) -> list[Polynomial]:
        """Each target as a polynomial in `variables` and their exponentials. The coefficients read no variable."""
        done: dict[Node, Polynomial] = {
            variable: {(): variable.graph.zero, (Factor(number),): variable.graph.node(1)}
            for number, variable in enumerate(variables)
        }
        for node in ancestors(targets, done.__contains__):
            if node not in done and any(arg in done for arg in node.args):
                args = [done.get(arg, {(): arg}) for arg in node.args]
                self._spend(len(args) * len(set().union(*args)))
                done[node] = self._expand(node, args)
        return [done.get(target, {(): target}) for target in targets]

    def _expand(self, node: Node, args: list[Polynomial]) -> Polynomial:
        """From the polynomials of the node's operands."""
        match node:
            case Product():
                return self._product(*args)
            case Apply(function=Power(exponent=exponent)):
                return self._power(args[0], exponent)
            case Sum() | Gather() | Concat() | Linear():
                return {monomial: _linear_part(node, args, monomial) for monomial in sorted(set().union(*args))}
            case Apply() if node.function.name == "exp" and (found := _exponential(args[0])):
                return found
        raise NotPolynomial({factor.variable for arg in args for monomial in arg for factor in monomial})

    def _product(self, left: Polynomial, right: Polynomial) -> Polynomial:
        self._spend(len(left) * len(right))
        degree = max(map(len, left)) + max(map(len, right))
        require(degree <= MAX_DEGREE, f"the expectation passes degree {MAX_DEGREE} in the noise")
        terms = defaultdict(list)
        for first, p in left.items():
            for second, q in right.items():
                terms[tuple(sorted(first + second))].append(p * q)
        return _summed(terms)

    def _power(self, base: Polynomial, exponent: int) -> Polynomial:
        """By the binomial theorem, about the constant term. That keeps its powers whole, so that they enclose well."""
        constant, rest = base[()], {monomial: node for monomial, node in base.items() if monomial}
        if not rest:  # the noise has cancelled, as in exp(v − v)
            return {(): constant**exponent}
        terms: dict[Monomial, list[Node]] = defaultdict(list)
        terms[()], raised = [constant**exponent], rest
        for count in range(1, exponent + 1):
            factor = math.comb(exponent, count) * constant ** (exponent - count)
            for monomial, coefficient in raised.items():
                terms[monomial].append(factor * coefficient)
            if count < exponent:
                raised = self._product(raised, rest)
        return _summed(terms)


def degree_in_variables(polynomial: Polynomial) -> float:
    """It is infinite with an exponential."""
    return max(math.inf if any(factor.rate for factor in monomial) else len(monomial) for monomial in polynomial)


def _exponential(exponent: Polynomial) -> Polynomial | None:
    """e^(a + Σ bⱼzⱼ) = eᵃ·Π e^(bⱼzⱼ), if each bⱼ is one rational number."""
    graph, factors = exponent[()].graph, []
    if degree_in_variables(exponent) > 1 or exponent[()].size > 1:
        return None
    for monomial in sorted(exponent.keys() - {()}):
        if (rate := rational(exponent[monomial])) is None:
            return None
        factors += [Factor(monomial[0].variable, rate)] if rate else []
    return {(): graph.zero} | {tuple(factors): graph.apply("exp", exponent[()])}


def _summed(terms: Mapping[Monomial, list[Node]]) -> Polynomial:
    return {monomial: parts[0].graph.total(parts) for monomial, parts in terms.items()}


def _linear_part(node: Node, args: list[Polynomial], monomial: Monomial) -> Node:
    """One coefficient of a linear node: the same map of the operands' coefficients. Only the constant has the bias."""
    graph = node.graph
    if isinstance(node, Sum):
        present = [(arg[monomial], sign) for arg, sign in zip(args, node.signs, strict=True) if monomial in arg]
        return graph.total(*zip(*present, strict=True))
    operands = [
        arg[monomial] if monomial in arg else graph.constant(np.zeros(operand.size))
        for arg, operand in zip(args, node.args, strict=True)
    ]
    if isinstance(node, Linear) and monomial:
        return graph.linear(operands[0], node.map)
    return _with_operands(node, operands)


def _with_operands(node: Node, args: list[Node]) -> Node:
    """The same operation on other operands of the same lengths. Single constants fold, exactly."""
    graph = node.graph
    match node:
        case Sum():
            return graph.total(args, node.signs)
        case Product():
            return args[0] * args[1]
        case Apply(function=Power(exponent=exponent)):
            return args[0] ** exponent
        case Gather():
            return graph.gather(args[0], node.indices)
    own_fields = fields(node)[len(fields(Node)) :]
    return graph.add(type(node), node.size, args, *(getattr(node, field.name) for field in own_fields))

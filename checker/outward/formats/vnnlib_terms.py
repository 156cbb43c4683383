"""Reads the arithmetic of a VNN-LIB file: exactly, or as float32 computes it."""

import struct
from collections.abc import Callable
from fractions import Fraction
from functools import reduce
from typing import Any

from outward.claims.networks import binary32
from outward.claims.networks.property import CONSTANT, ZERO, Affine, Linear, Operation
from outward.errors import InputError
from outward.formats.s_expressions import SExpression, shown
from outward.formats.vnnlib_variables import Variables
from outward.kernel.graph.numbers import MAX_DIGITS, parse_number

MAX_BITS = 3 * MAX_DIGITS  # of a numerator and denominator together; a digit holds over 3.3
FRACTION_COST = 4  # steps of the normal form that one operation on a coefficient counts as

ONE = Fraction(1)
Term = Linear | Operation  # an operation gets a variable only when something reads it


def is_constant(term: Linear) -> bool:
    return term.keys() <= {CONSTANT}


def constant(value: Fraction) -> Linear:
    return {CONSTANT: value} if value else {}


def limited(value: Fraction, form: SExpression) -> Fraction:
    if value.numerator.bit_length() + value.denominator.bit_length() > MAX_BITS:
        raise form.error(f"a number takes more than {MAX_BITS} bits")
    return value


def as_affine(term: Linear) -> Affine:
    return Affine(tuple(sorted(item for item in term.items() if item[0] != CONSTANT)), term.get(CONSTANT, ZERO))


def as_linear(affine: Affine) -> Linear:
    return dict(affine.terms) | constant(affine.constant)


class ExactTerms:
    """Terms over the reals. All that is not linear is a product of two terms, which becomes a new variable."""

    def __init__(self, variables: Variables, spend: Callable[[int], None], operations: dict[Operation, int]) -> None:
        self.variables, self.spend = variables, spend
        self.operations = operations  # each with its variable
        self._literals: dict[str, Fraction] = {}

    def literal(self, word: str, parent: SExpression) -> Fraction:
        if word not in self._literals:  # an image has few distinct values
            try:
                value = parse_number(word)
            except InputError as error:
                raise parent.error(str(error)) from None
            self._literals[word] = self._in_type(limited(value, parent), parent)
        return self._literals[word]

    def term(self, item: Any, parent: SExpression) -> Term:
        if isinstance(item, str):
            return self._word(item, parent)
        head = item[0] if len(item) >= 2 else None
        if head not in ("+", "-", "*", "/") or (head == "/" and len(item) == 2):
            raise item.error(f"{shown(item)} is not a supported term")
        first, *rest = (self.linear(self.term(arg, item)) for arg in item[1:])
        if not rest:
            return self.scaled(first, -ONE, item) if head == "-" else first
        if head == "+":
            return self._add([first, *rest], item)
        if head == "-":  # the standard's semantics: the first, less the sum of the others
            subtracted = self.linear(self._add(rest, item)) if rest[1:] else rest[0]
            return self._add([first, self.scaled(subtracted, -ONE, item)], item)
        result: Term = first
        for factor in rest:
            result = self._multiply(self.linear(result), factor if head == "*" else _reciprocal(factor, item), item)
        return result

    def linear(self, term: Term) -> Linear:
        if isinstance(term, dict):
            return term
        following = self.variables.inputs + self.variables.outputs + len(self.operations)
        return {self.operations.setdefault(term, following): ONE}

    def at_most_zero(self, low: Term, high: Term, strict: bool, form: SExpression) -> tuple[Linear, bool]:
        """low ≤ high, or < if strict, as: the term returned ≤ 0, or < 0 if the flag returned is set."""
        return self.total([self.linear(low), self.scaled(self.linear(high), -ONE, form)], form), strict

    def scaled(self, term: Linear, factor: Fraction, form: SExpression) -> Linear:
        self.spend(FRACTION_COST * len(term))
        return {i: limited(value * factor, form) for i, value in term.items()} if factor else {}

    def total(self, terms: list[Linear], form: SExpression) -> Linear:
        self.spend(FRACTION_COST * sum(map(len, terms)))
        total: Linear = {}
        for term in terms:
            for i, value in term.items():
                total[i] = limited(total[i] + value, form) if i in total else value
        return {i: value for i, value in total.items() if value}

    def _word(self, word: str, parent: SExpression) -> Linear:
        if not word[0].isalpha():
            return constant(self.literal(word, parent))
        if (number := self.variables.number(word)) is None:
            raise parent.error(f"{shown(word)} is not a declared variable")
        return {number: ONE}

    def _in_type(self, literal: Fraction, form: SExpression) -> Fraction:
        return literal

    def _add(self, terms: list[Linear], form: SExpression) -> Term:
        return self.total(terms, form)

    def _multiply(self, left: Linear, right: Linear, form: SExpression) -> Term:
        if is_constant(left):
            left, right = right, left
        if is_constant(right):
            return self.scaled(left, right.get(CONSTANT, ZERO), form)
        return self._product(left, right)

    def _product(self, left: Linear, right: Linear) -> Operation:
        """In one order, so that x·y and y·x are one variable."""
        self.spend(FRACTION_COST * (len(left) + len(right)))
        return Operation("*", tuple(sorted(map(as_affine, (left, right)), key=lambda a: (a.terms, a.constant))))


class IntegerTerms(ExactTerms):
    """Integer variables are only compared, since their arithmetic would wrap around."""

    def _in_type(self, literal: Fraction, form: SExpression) -> Fraction:
        if literal.denominator != 1:
            raise form.error("an integer variable is compared with a number that is not whole")
        return literal

    def _add(self, terms: list[Linear], form: SExpression) -> Term:
        raise form.error("sums of integer variables are not supported")

    def _multiply(self, left: Linear, right: Linear, form: SExpression) -> Term:
        raise form.error("products of integer variables are not supported")


class Float32Terms(ExactTerms):
    """Every literal, sum and product is a float32. So each `Linear` here is a float32 constant, or ± a variable."""

    def __init__(self, variables: Variables, spend: Callable[[int], None], operations: dict[Operation, int]) -> None:
        super().__init__(variables, spend, operations)
        self._may_be_nan: set[int] = set()

    def at_most_zero(self, low: Term, high: Term, strict: bool, form: SExpression) -> tuple[Linear, bool]:
        """Where one rounding is compared with a constant, the limit moves instead, and the condition stays linear."""
        for rounded, other, sign in ((low, high, ONE), (high, low, -ONE)):
            if isinstance(rounded, Operation) and isinstance(other, dict) and is_constant(other):
                if (exact := self._before_rounding(rounded, form)) is None:
                    break
                limit = sign * other.get(CONSTANT, ZERO)
                if limit or rounded.operator == "*":  # a sum never underflows, so rounding keeps its sign
                    limit, strict = binary32.before_rounding(limit, strict)
                low, high = self.scaled(exact, sign, form), constant(limit)
                break
        low, high = self.linear(low), self.linear(high)
        if low == high and self._may_be_nan.intersection(low):  # adding 0 keeps them from cancelling
            high = Operation("+", (as_affine(high), as_affine({})))
        return _on_the_grid(*super().at_most_zero(low, high, strict, form))

    def linear(self, term: Term) -> Linear:
        found = super().linear(term)
        if isinstance(term, Operation) and self._results_read(term):
            self._may_be_nan.update(found)
        return found

    def _results_read(self, operation: Operation) -> set[int]:
        """The results of other operations among its operands. Those alone may be infinite."""
        first = self.variables.inputs + self.variables.outputs
        return {variable for operand in operation.operands for variable, _ in operand.terms if variable >= first}

    def _before_rounding(self, operation: Operation, form: SExpression) -> Linear | None:
        """None unless the operation rounds just once, and is linear before that, where no infinity cancels."""
        if len(operation.operands) > 2:
            return None
        left, right = map(as_linear, operation.operands)
        if operation.operator == "+":
            exact = self.total([left, right], form)
        elif is_constant(left):
            exact = self.scaled(right, left.get(CONSTANT, ZERO), form)
        else:
            return None
        return exact if self._results_read(operation) <= exact.keys() else None

    def _in_type(self, literal: Fraction, form: SExpression) -> Fraction:
        """Through float64, as the standard's own parser and VNN-COMP's validator read a literal."""
        try:
            return Fraction(struct.unpack("<f", struct.pack("<f", float(literal)))[0])
        except OverflowError:
            raise form.error("a number is too large for float32") from None

    def _add(self, terms: list[Linear], form: SExpression) -> Term:
        self.spend(FRACTION_COST * len(terms))
        if all(map(is_constant, terms)):
            values = [term.get(CONSTANT, ZERO) for term in terms]
            return constant(reduce(lambda total, value: _rounded(total + value, form), values))
        return Operation("+", tuple(map(as_affine, terms)))

    def _multiply(self, left: Linear, right: Linear, form: SExpression) -> Term:
        if is_constant(left) and is_constant(right):
            return constant(_rounded(left.get(CONSTANT, ZERO) * right.get(CONSTANT, ZERO), form))
        if any(is_constant(factor) and abs(factor.get(CONSTANT, ZERO)) == 1 for factor in (left, right)):
            return super()._multiply(left, right, form)
        return self._product(left, right)


def _reciprocal(divisor: Linear, form: SExpression) -> Linear:
    if not is_constant(divisor):
        raise form.error(f"{shown(form)} divides by a variable, which is not supported")
    if not divisor:
        raise form.error("it divides by zero")
    return constant(1 / divisor[CONSTANT])


def _rounded(value: Fraction, form: SExpression) -> Fraction:
    if abs(result := binary32.nearest(value)) > binary32.LARGEST:
        raise form.error("a number is too large for float32")
    return result


def _on_the_grid(term: Linear, strict: bool) -> tuple[Linear, bool]:
    """A bound on one float32 variable moves in to the last float32 that meets it. A bound of 0 is left as it is."""
    if len(term) != 2 or CONSTANT not in term:
        return term, strict
    variable = max(term)
    size = abs(term[variable])
    return {variable: term[variable] / size} | constant(-binary32.below(-term[CONSTANT] / size, strict)), False

"""Reads the unsafe set of a VNN-LIB file: version 1.0, or 2.0 with one network."""

from fractions import Fraction
from itertools import pairwise
from typing import Any

from outward.claims.networks.property import Comparison, Property
from outward.errors import InputError, at
from outward.files import PathLike, read_text
from outward.formats.normal_form import Formula, NormalForm
from outward.formats.s_expressions import Form, parse
from outward.formats.vnnlib_variables import Variables
from outward.kernel.graph.numbers import MAX_DIGITS, parse_number

MAX_BYTES = 2**26
MAX_BITS = 3 * MAX_DIGITS  # of a numerator and denominator together; a digit holds over 3.3
FRACTION_COST = 4  # steps of the normal form that one operation on a coefficient counts as
DECLARATIONS = ("declare-const", "declare-fun", "declare-network")
ORDERS = {"<=": (False, False), "<": (False, True), ">=": (True, False), ">": (True, True)}  # reversed, strict
EQUALITIES = {"=": True, "==": True, "!=": False, "distinct": False}

CONSTANT, ONE = -1, Fraction(1)
Linear = dict[int, Fraction]  # the nonzero coefficients of variables, and of CONSTANT


def read_property(path: PathLike) -> Property:
    with at(path):
        forms = parse(read_text(path, MAX_BYTES))
        while forms and forms[-1] in (["check-sat"], ["get-model"], ["exit"]):
            forms.pop()
        declarations, assertions = [], []
        for form in forms:
            if len(form) == 2 and form[0] == "assert":
                assertions.append(form)
            elif form and form[0] in DECLARATIONS:
                declarations.append(form)
            elif form != ["vnnlib-version", "<2.0>"] and form[:1] != ["set-logic"]:
                raise form.error(f"{_shown(form)} is not a supported command")
        variables, normal = Variables(declarations), NormalForm()
        reader = _Reader(variables, normal)
        formula = normal.all_of([reader.formula(form[1], True, form) for form in assertions])
        cases = normal.cases(formula, variables.inputs, variables.input_name)
        shapes = tuple(variables.input_shapes), tuple(variables.output_shapes)
        return Property(variables.inputs, variables.outputs, cases, variables.element_type, *shapes)


def _shown(item: Any) -> str:
    if isinstance(item, str):
        return repr(item[:40])
    words = [repr(word[:40])[1:-1] if isinstance(word, str) else "(…)" for word in item[:4]]
    return f"({' '.join(words)}{' …' * (len(item) > 4)})"


def _limited(value: Fraction, form: Form) -> Fraction:
    if value.numerator.bit_length() + value.denominator.bit_length() > MAX_BITS:
        raise form.error(f"a number takes more than {MAX_BITS} bits")
    return value


class _Reader:
    def __init__(self, variables: Variables, normal: NormalForm) -> None:
        self.variables, self.normal = variables, normal
        self._numbers: dict[str, Fraction] = {}

    def formula(self, item: Any, wanted: bool, parent: Form) -> Formula:
        """Where `item` has the truth value `wanted`."""
        if item in ("true", "false"):
            return self._truth((item == "true") == wanted)
        if isinstance(item, str) or not item or not isinstance(item[0], str):
            raise parent.error(f"{_shown(item)} is not a formula")
        head, args = item[0], item[1:]
        if head in ORDERS and len(args) >= 2:
            reverse, strict = ORDERS[head]
            if (i := self._bounded_input(args)) is not None:  # most of a file, so it skips the arithmetic
                return self.normal.bound((i, reverse != wanted, self._number(args[1], item), strict == wanted))
            terms = [self.term(arg, item) for arg in args]
            pairs = pairwise(terms[::-1] if reverse == wanted else terms)  # not a ≤ b is b < a
            return self._join(wanted, [self._below(a, b, strict == wanted, item) for a, b in pairs])
        if head in EQUALITIES and (len(args) == 2 or (len(args) > 2 and EQUALITIES[head])):
            terms, equal = [self.term(arg, item) for arg in args], EQUALITIES[head] == wanted
            pairs_both_ways = [*pairwise(terms), *pairwise(terms[::-1])]
            return self._join(equal, [self._below(a, b, not equal, item) for a, b in pairs_both_ways])
        if head in ("and", "or") and args:
            return self._join((head == "and") == wanted, [self.formula(arg, wanted, item) for arg in args])
        if head == "not" and len(args) == 1:
            return self.formula(args[0], not wanted, item)
        raise item.error(f"{_shown(item)} is not a supported formula")

    def _bounded_input(self, args: list[Any]) -> int | None:
        """The input, if `args` are an input and a number."""
        if len(args) != 2 or not isinstance(args[0], str) or not isinstance(args[1], str) or args[1][0].isalpha():
            return None
        number = self.variables.number(args[0])
        return number if number is not None and number < self.variables.inputs else None

    def _join(self, every: bool, parts: list[Formula]) -> Formula:
        return parts[0] if len(parts) == 1 else self.normal.all_of(parts) if every else self.normal.any_of(parts)

    def _truth(self, value: bool) -> Formula:
        return self._join(value, [])

    def _below(self, a: Linear, b: Linear, strict: bool, form: Form) -> Formula:
        """a ≤ b, or a < b if strict."""
        terms = self._sum([a, self._scaled(b, -ONE, form)], form)
        constant = terms.pop(CONSTANT, Fraction(0))
        if not terms:
            return self._truth(constant < 0 if strict else constant <= 0)
        if len(terms) == 1 and (i := min(terms)) < self.variables.inputs:
            return self.normal.bound((i, terms[i] > 0, _limited(-constant / terms[i], form), strict))
        return self.normal.comparison(Comparison(tuple(sorted(terms.items())), constant, strict))

    def term(self, item: Any, parent: Form) -> Linear:
        if isinstance(item, str):
            return self._word(item, parent)
        head = item[0] if len(item) >= 2 else None
        if head not in ("+", "-", "*", "/") or (head == "/" and len(item) == 2):
            raise item.error(f"{_shown(item)} is not a supported term")
        terms = [self.term(arg, item) for arg in item[1:]]
        if head in ("+", "-"):
            kept = len(terms) if head == "+" else min(len(terms) - 1, 1)
            return self._sum(terms[:kept] + [self._scaled(term, -ONE, item) for term in terms[kept:]], item)
        if head == "*":
            terms.sort(key=lambda term: term.keys() <= {CONSTANT})
        factor = ONE
        for term in terms[1:]:
            if not term.keys() <= {CONSTANT}:
                raise item.error(f"{_shown(item)} is not linear")
            if head == "/" and not term:
                raise item.error("it divides by zero")
            factor = _limited(factor / term[CONSTANT] if head == "/" else factor * term.get(CONSTANT, 0), item)
        return self._scaled(terms[0], factor, item)

    def _word(self, word: str, parent: Form) -> Linear:
        if not word[0].isalpha():
            return {CONSTANT: value} if (value := self._number(word, parent)) else {}
        if (number := self.variables.number(word)) is None:
            raise parent.error(f"{_shown(word)} is not a declared variable")
        return {number: ONE}

    def _number(self, word: str, parent: Form) -> Fraction:
        if word not in self._numbers:  # an image has few distinct values
            try:
                value = parse_number(word)
            except InputError as error:
                raise parent.error(str(error)) from None
            self._numbers[word] = _limited(value, parent)
        return self._numbers[word]

    def _scaled(self, term: Linear, factor: Fraction, form: Form) -> Linear:
        self.normal.spend(FRACTION_COST * len(term))
        return {i: _limited(value * factor, form) for i, value in term.items()} if factor else {}

    def _sum(self, terms: list[Linear], form: Form) -> Linear:
        self.normal.spend(FRACTION_COST * sum(map(len, terms)))
        total: Linear = {}
        for term in terms:
            for i, value in term.items():
                total[i] = _limited(total[i] + value, form) if i in total else value
        return {i: value for i, value in total.items() if value}

"""Reads the unsafe set of a VNN-LIB file, of version 1.0, 2.0 or 2.1. `docs/vnnlib.md` gives its meaning."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

from outward.claims.networks.property import CONSTANT, ZERO, Comparison, Network, Operation, Property
from outward.errors import at
from outward.files import PathLike, read_text
from outward.formats.normal_form import Bound, Formula, NormalForm
from outward.formats.s_expressions import SExpression, parse, shown
from outward.formats.vnnlib_terms import ExactTerms, Float32Terms, IntegerTerms, Term, limited
from outward.formats.vnnlib_variables import INTEGER_TYPES, Variables

MAX_BYTES = 2**26
VERSIONS = ("2.0", "2.1")  # that a file may declare; 1.0 has no such line
DECLARATIONS = ("declare-const", "declare-fun", "declare-network")
ORDERS = {"<=": (False, False), "<": (False, True), ">=": (True, False), ">": (True, True)}  # reversed, strict
EQUALITIES = {"=": True, "==": True, "!=": False, "distinct": False}


class Query(NamedTuple):
    property: Property
    variables: Variables  # the names, which a property leaves out


def read_property(path: PathLike, arithmetic: str | None = None) -> Property:
    return read_query(path, arithmetic).property


def read_query(path: PathLike, arithmetic: str | None = None) -> Query:
    """In the types that the file declares. If `arithmetic` is "real", every type is read as real instead."""
    with at(path):
        declarations, assertions = _commands(parse(read_text(path, MAX_BYTES)))
        variables = Variables(declarations)
        element_type = "real" if arithmetic == "real" else variables.element_type
        reader = _Reader(variables, element_type)
        formula = reader.all_of([(form[1], form) for form in assertions], True)
        cases = reader.normal.cases(formula, variables.inputs, reader.from_inputs())
    operations = tuple(reader.operations) or None
    unsafe = Property(variables.inputs, variables.outputs, cases, element_type, operations=operations)
    return Query(_with_networks(unsafe, variables.networks), variables)


def read_variables(path: PathLike) -> Variables:
    """The declarations alone."""
    with at(path):
        return Variables(_commands(parse(read_text(path, MAX_BYTES)))[0])


def _commands(forms: list[SExpression]) -> tuple[list[SExpression], list[SExpression]]:
    """The declarations and the assertions."""
    while forms and forms[-1] in (["check-sat"], ["get-model"], ["exit"]):
        forms.pop()
    declarations, assertions = [], []
    for form in forms:
        if len(form) == 2 and form[0] == "assert":
            assertions.append(form)
        elif form and form[0] in DECLARATIONS:
            declarations.append(form)
        elif form[:1] == ["vnnlib-version"]:
            if form[1:] not in [[f"<{version}>"] for version in VERSIONS]:
                raise form.error(f"{shown(form)} is not supported; the versions read are <{'> and <'.join(VERSIONS)}>")
        elif form[:1] != ["set-logic"]:
            raise form.error(f"{shown(form)} is not a supported command")
    return declarations, assertions


def _with_networks(unsafe: Property, networks: list[Network]) -> Property:
    """One network, with no hidden node and one element type, is stated by its shapes alone, as in format 1."""
    if not networks:
        return unsafe
    if unsafe.element_type == "real":
        networks = [replace(n, results=tuple(replace(r, element_type="real") for r in n.results)) for n in networks]
    inputs, results = networks[0].inputs, networks[0].results
    if len(networks) == 1 and all(r.hidden is None and r.element_type == unsafe.element_type for r in results):
        return replace(unsafe, input_shapes=inputs, output_shapes=tuple(result.shape for result in results))
    return replace(unsafe, networks=tuple(networks))


class _Reader:
    """Reads formulas, with `not` pushed down to the comparisons."""

    def __init__(self, variables: Variables, element_type: str) -> None:
        self.variables, self.normal = variables, NormalForm()
        self.operations: dict[Operation, int] = {}
        arithmetic = Float32Terms if element_type == "float32" else ExactTerms
        self.numbers = arithmetic(variables, self.normal.spend, self.operations)
        self.integers = IntegerTerms(variables, self.normal.spend, self.operations)
        types = {tensor.element_type for tensor in variables.tensors.values()}
        self.has_integers = element_type != "real" and not types.isdisjoint(INTEGER_TYPES)
        self._bounds: dict[int, Bound] = {}  # by the identity of the form

    def formula(self, item: Any, wanted: bool, parent: SExpression) -> Formula:
        """Where `item` has the truth value `wanted`."""
        if item in ("true", "false"):
            return self._truth((item == "true") == wanted)
        if isinstance(item, str) or not item or not isinstance(item[0], str):
            raise parent.error(f"{shown(item)} is not a formula")
        head, args = item[0], item[1:]
        if head in ORDERS and len(args) >= 2:
            return self._ordering(item, wanted)
        if head in EQUALITIES and (len(args) == 2 or (len(args) > 2 and EQUALITIES[head])):
            return self._equality(item, wanted)
        if head in ("and", "or") and args:
            if (head == "and") == wanted:
                return self.all_of([(arg, item) for arg in args], wanted)
            return self._join(False, [self.formula(arg, wanted, item) for arg in args])
        if head == "not" and len(args) == 1:
            return self.formula(args[0], not wanted, item)
        raise item.error(f"{shown(item)} is not a supported formula")

    def all_of(self, items: list[tuple[Any, SExpression]], wanted: bool) -> Formula:
        """Where every item, given with its parent, has the truth value `wanted`."""
        bounds, others = [], []
        for item, parent in items:
            if wanted and (bound := self._bounds.get(id(item)) or self._plain_bound(item)):
                bounds.append(bound)
            else:
                others.append(self.formula(item, wanted, parent))
        return self._join(True, [self.normal.bounds(bounds), *others] if bounds else others)

    def from_inputs(self) -> set[int]:
        """The variables that no network has a part in."""
        found = set(range(self.variables.inputs))
        for operation, variable in self.operations.items():
            if all(read in found for operand in operation.operands for read, _ in operand.terms):
                found.add(variable)
        return found

    def _plain_bound(self, item: Any) -> Bound | None:
        """A shortcut for `(<= input number)` and `(>= input number)`, which are most of a file."""
        if isinstance(item, str) or len(item) != 3 or item[0] not in ("<=", ">="):
            return None
        head, name, number = item
        if not isinstance(name, str) or not isinstance(number, str) or number[0].isalpha():
            return None
        variable = self.variables.number(name)
        if variable is None or variable >= self.variables.inputs:
            return None
        self._bounds[id(item)] = bound = (variable, head == "<=", self.numbers.literal(number, item), False)
        return bound

    def _ordering(self, form: SExpression, wanted: bool) -> Formula:
        reverse, strict = ORDERS[form[0]]
        arithmetic = self._arithmetic(form)
        terms = [arithmetic.term(arg, form) for arg in form[1:]]
        pairs = pairwise(terms[::-1] if reverse == wanted else terms)  # not a ≤ b is b < a
        return self._join(wanted, [self._below(arithmetic, *pair, strict == wanted, form) for pair in pairs])

    def _equality(self, form: SExpression, wanted: bool) -> Formula:
        """a = b is a ≤ b and b ≤ a; a ≠ b is a < b or b < a."""
        arithmetic, equal = self._arithmetic(form), EQUALITIES[form[0]] == wanted
        terms = [arithmetic.term(arg, form) for arg in form[1:]]
        pairs = [*pairwise(terms), *pairwise(terms[::-1])]
        return self._join(equal, [self._below(arithmetic, *pair, not equal, form) for pair in pairs])

    def _arithmetic(self, comparison: SExpression) -> ExactTerms:
        """A comparison's variables give it its type."""
        if not self.has_integers:
            return self.numbers
        types = set(filter(None, map(self.variables.type_of, _words(comparison))))
        if len(types) > 1:
            raise comparison.error(f"it compares variables of different types: {' and '.join(sorted(types))}")
        return self.numbers if types.isdisjoint(INTEGER_TYPES) else self.integers

    def _below(self, arithmetic: ExactTerms, low: Term, high: Term, strict: bool, form: SExpression) -> Formula:
        """low ≤ high, or low < high if strict."""
        terms, strict = arithmetic.at_most_zero(low, high, strict, form)
        constant = terms.pop(CONSTANT, ZERO)
        if not terms:
            return self._truth(constant < 0 if strict else constant <= 0)
        if len(terms) == 1:
            [(variable, coefficient)] = terms.items()
            if variable < self.variables.inputs:
                return self.normal.bounds([(variable, coefficient > 0, limited(-constant / coefficient, form), strict)])
        return self.normal.comparison(Comparison(tuple(sorted(terms.items())), constant, strict))

    def _join(self, every: bool, parts: list[Formula]) -> Formula:
        if len(parts) == 1:
            return parts[0]
        return self.normal.all_of(parts) if every else self.normal.any_of(parts)

    def _truth(self, value: bool) -> Formula:
        return self._join(value, [])


def _words(form: SExpression) -> Iterator[str]:
    for item in form:
        yield from [item] if isinstance(item, str) else _words(item)

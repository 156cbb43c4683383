"""Single elements of a graph as exact linear forms in atoms, where equal things cancel (lemma `exact-forms`)."""

from bisect import bisect_right
from collections.abc import Collection, Hashable, Iterable
from fractions import Fraction
from itertools import accumulate
from typing import TypeGuard

import numpy as np

from outward.deadline import raise_if_late
from outward.errors import require
from outward.kernel.arithmetic.rounding import TINY
from outward.kernel.graph.nodes import Apply, Concat, Constant, Gather, Linear, Node, Product, Sum, ancestors
from outward.kernel.graph.nodes.base import Restated
from outward.kernel.graph.numbers import count_bits

Element = tuple[Node, int]
Form = dict[Hashable, Fraction]  # the coefficients of atoms, none of them 0
Parts = list[tuple[Fraction, Element]]

ONE = None  # the atom of a form's constant
WHOLE = -1  # in place of an element's number: the whole result of a map
MAX_WORK = 2**21  # products of rationals
MAX_BITS = 2**12


class Forms:
    """An atom is an element that is not linear in others. The inputs in `zeros` are 0.

    If `deep`, then equal functions or products of equal forms are one atom, wherever in the graph they lie.
    """

    def __init__(self, deep: bool = False, zeros: Collection[int] = ()) -> None:
        self.deep, self.zeros = deep, zeros
        self._forms: dict[Element, Form] = {}
        self._atoms: dict[Hashable, int] = {}
        self._numbers: dict[Hashable, int] = {}  # one for each distinct form that an atom reads
        self._number_by_id: dict[int, int] = {}  # `_forms` keeps those forms alive, so no id is used again
        self._exact_rows: dict[Node, bool] = {}
        self._starts: dict[Node, list[int]] = {}  # of the parts of each concatenation
        self._work = 0

    def combined(self, parts: Parts) -> Form:
        """Σ coefficient·element."""
        return self._sum((coefficient, self.of(element)) for coefficient, element in parts)

    def of(self, wanted: Element) -> Form:
        """Operands first, with a stack of its own, since a graph may be deeper than Python's."""
        stack: list[tuple[Element, Parts | None]] = [(wanted, None)]
        while stack:
            element, parts = stack.pop()
            if element in self._forms:
                continue
            if parts is None:
                parts = self._parts(*element)
                stack += [(element, parts), *((operand, None) for _, operand in parts)]
            else:
                self._forms[element] = self._form(*element, [(factor, self._forms[each]) for factor, each in parts])
        return self._forms[wanted]

    def _parts(self, node: Node, i: int) -> Parts:
        """The elements that element i is made from. Where it is their weighted sum, these are the weights."""
        match node:
            case Linear() if self._has_exact_rows(node):
                self._spend(node.args[0].size // 256)
                map, unit = node.map, 1.0 * (np.arange(node.size) == i)
                row = map.weights[:, i] if map.is_dense else map.transposed(unit[None])[0]
                return [(Fraction(row[j]), (node.args[0], j)) for j in np.flatnonzero(row).tolist()]
            case Sum():
                return [(Fraction(sign), (arg, i)) for sign, arg in zip(node.signs, node.args, strict=True)]
            case Gather():
                return [(Fraction(1), (node.args[0], int(node.indices[i])))]
            case Concat():
                if node not in self._starts:
                    self._starts[node] = list(accumulate((arg.size for arg in node.args), initial=0))
                part = bisect_right(self._starts[node], i) - 1
                return [(Fraction(1), (node.args[part], i - self._starts[node][part]))]
            case Restated():
                return [(Fraction(1), (node.args[-1], i))]
            case Product() | Apply() if self.deep or any(isinstance(arg, Constant) for arg in node.args):
                return [(Fraction(1), (arg, i)) for arg in node.args]
        return []

    def _form(self, node: Node, i: int, parts: list[tuple[Fraction, Form]]) -> Form:
        """The form of element i, from those of its `_parts`. What no case takes is an atom of its own."""
        match node:
            case Constant():
                return self._sum([(Fraction(node.values[i]), {ONE: Fraction(1)})])
            case Linear() if self._has_exact_rows(node):
                return self._sum([*parts, (Fraction(0 if node.bias is None else node.bias[i]), {ONE: Fraction(1)})])
            case Sum() | Gather() | Concat() | Restated():
                return self._sum(parts)
            case Product() if parts:
                for (_, factor), (_, other) in (parts, parts[::-1]):
                    if factor.keys() <= {ONE}:
                        return self._sum([(factor.get(ONE, Fraction(0)), other)])
                return self._atom(frozenset(self._number(form) for _, form in parts))
            case Apply() if parts and self.deep:
                return self._atom((node.function.name, self._number(parts[0][1])))
        return {} if node is node.graph.input and i in self.zeros else {(node, i): Fraction(1)}

    def _has_exact_rows(self, node: Linear) -> bool:
        """The transpose of a unit vector adds zeros to weights. That is exact, unless BLAS reads a subnormal as 0."""
        if node not in self._exact_rows:
            sizes = np.abs(node.map.weights)
            self._exact_rows[node] = not ((sizes > 0) & (sizes < TINY)).any()
        return self._exact_rows[node]

    def _number(self, form: Form) -> int:
        """The same only for equal forms. A long form is read once, however many atoms have it for an operand."""
        if id(form) not in self._number_by_id:
            self._number_by_id[id(form)] = self._numbers.setdefault(frozenset(form.items()), len(self._numbers))
        return self._number_by_id[id(form)]

    def _atom(self, content: Hashable) -> Form:
        return {self._atoms.setdefault(content, len(self._atoms)): Fraction(1)}

    def _sum(self, parts: Iterable[tuple[Fraction, Form]]) -> Form:
        total: Form = {}
        for factor, form in parts:
            self._spend(1 + len(form))
            for atom, coefficient in form.items():
                total[atom] = total.get(atom, 0) + factor * coefficient
        short = all(count_bits(value) <= MAX_BITS for value in total.values())
        require(short, f"an exact form needs numbers of more than {MAX_BITS:,} bits")
        return {atom: coefficient for atom, coefficient in total.items() if coefficient}

    def _spend(self, work: int) -> None:
        raise_if_late()
        self._work += work
        require(self._work <= MAX_WORK, f"exact forms need more than {MAX_WORK:,} operations")


class LayerForms(Forms):
    """Deep forms that do not multiply out the maps which lie behind a function, and so read none of their weights.

    Row i of one map, applied to equal forms, is one atom. So two runs of a network cancel at a cost for each neuron.
    """

    def __init__(self, nodes: Iterable[Node], zeros: Collection[int]) -> None:
        super().__init__(deep=True, zeros=zeros)
        self._hidden = set(ancestors(node for node in nodes if isinstance(node, Apply)))

    def _is_hidden_layer(self, node: Node) -> TypeGuard[Linear]:
        """Any choice of layers is sound, as long as `_parts` and `_form` make the same one."""
        return isinstance(node, Linear) and node in self._hidden

    def _parts(self, node: Node, i: int) -> Parts:
        """An element of a hidden layer is made from the whole result of its map, and that from all the operands."""
        if not self._is_hidden_layer(node):
            return super()._parts(node, i)
        if i != WHOLE:
            return [(Fraction(1), (node, WHOLE))]
        self._spend(node.args[0].size)
        return [(Fraction(1), (node.args[0], j)) for j in range(node.args[0].size)]

    def _form(self, node: Node, i: int, parts: list[tuple[Fraction, Form]]) -> Form:
        if not self._is_hidden_layer(node):
            return super()._form(node, i, parts)
        operands = tuple(self._number(form) for _, form in parts)
        if i == WHOLE:
            return self._atom((node.map, operands))
        bias = Fraction(0 if node.bias is None else node.bias[i])
        return self._sum([(Fraction(1), self._atom((i, operands))), (bias, {ONE: Fraction(1)})])

"""Builds the terms of a case's obligation, from the inputs, the networks' results and the property's operations.

`proofs/queries.md` derives the rounding errors (lemma `float32-terms`).
"""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from outward.claims.networks import binary32
from outward.claims.networks.float32 import gamma
from outward.claims.networks.property import Affine, Comparison, Operation, Property
from outward.errors import require
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.arithmetic.rounding import float_below
from outward.kernel.graph.builder import MAX_ELEMENTS
from outward.kernel.graph.nodes import Node

MAX_DEPTH = 256  # of operations that read operations
NARROW = 4  # a sum of so few variables is built with no matrix, where it has a choice
SMALL_MATRIX = 2**18
Form = Affine | Comparison


def depths(spec: Property) -> list[int]:
    """How deep each operation lies. It validates them, and the variables that the comparisons read."""
    found: list[int] = []
    for operation in spec.operations or ():
        arity = len(operation.operands)
        require(
            arity == 2 or (arity > 2 and operation.operator == "+"), "an operation has the wrong number of operands"
        )
        reads = _variables_of(operation.operands, spec.first_operation + len(found))
        found.append(1 + max((found[v - spec.first_operation] for v in reads if v >= spec.first_operation), default=0))
        require(found[-1] <= MAX_DEPTH, f"the property's products and sums are nested more than {MAX_DEPTH} deep")
    for case in spec.cases:
        _variables_of(case.comparisons(), spec.first_operation + len(found))
    return found


def _variables_of(forms: Sequence[Form], variables: int) -> set[int]:
    require(all(len(dict(form.terms)) == len(form.terms) for form in forms), "a comparison names a variable twice")
    reads = {variable for form in forms for variable, _ in form.terms}
    require(all(0 <= variable < variables for variable in reads), "there is no such variable")
    return reads


def operations_behind(spec: Property, forms: Sequence[Form]) -> dict[int, Operation]:
    """Those that `forms` read, directly or not, by their variables and in order."""
    found: dict[int, Operation] = {}
    operations, unread = spec.operations or (), list(forms)
    while unread:
        for variable, _ in unread.pop().terms:
            if 0 <= variable - spec.first_operation < len(operations) and variable not in found:
                found[variable] = operations[variable - spec.first_operation]
                unread += found[variable].operands
    return dict(sorted(found.items()))


class TermBuilder:
    """Knows where in the graph each variable lies. One is used for one obligation."""

    def __init__(self, spec: Property, inputs: Node, output: Node) -> None:
        self.spec, self.graph, self.output = spec, output.graph, output
        self._parts = [inputs, output]
        self._places: dict[int, int] = {}  # among the parts, of the variables that come after the networks' results

    def define(self, variables: Sequence[int], values: Node) -> None:
        start = sum(part.size for part in self._parts)
        self._places |= {variable: start + i for i, variable in enumerate(variables)}
        self._parts.append(values)

    def terms(self, comparisons: list[Comparison], depths: list[int]) -> Node:
        """The left side of each comparison. Operations of one depth and kind are built together, as one vector."""
        batches: dict[tuple[int, str, int, bool], dict[int, Operation]] = {}
        for variable, operation in operations_behind(self.spec, comparisons).items():
            depth, operands = depths[variable - self.spec.first_operation], operation.operands
            is_square = operands[0] == operands[1]
            batches.setdefault((depth, operation.operator, len(operands), is_square), {})[variable] = operation
        for kind in sorted(batches):
            self.define(list(batches[kind]), self._operations(list(batches[kind].values())))
        return (
            self._by_matrix(comparisons) if _takes_a_matrix(self.spec, comparisons) else self._by_columns(comparisons)
        )

    def _operations(self, operations: list[Operation]) -> Node:
        graph, rounds = self.graph, self.spec.element_type == "float32"
        arity, largest = len(operations[0].operands), float(binary32.LARGEST)
        underflow = float(arity * binary32.SMALLEST)
        if arity > 2:  # each operand passes at most arity − 1 roundings
            require(len(operations) ** 2 * arity <= MAX_ELEMENTS, "the property has too many sums")
            operands = self._affine([operand for each in operations for operand in each.operands])
            adder = Matrix(np.eye(len(operations)).repeat(arity, 0))
            exact = graph.linear(operands, adder)
            error = graph.noise(operands, gamma(arity - 1), underflow, largest, adder) if rounds else None
        else:
            lefts, rights = ([each.operands[i] for each in operations] for i in (0, 1))
            left = self._affine(lefts)
            right = left if rights == lefts else self._affine(rights)  # so that a square is known for one
            exact = graph.sum([left, right], [1, 1]) if operations[0].operator == "+" else graph.multiply(left, right)
            error = graph.noise(exact, gamma(1), underflow, largest) if rounds else None
        return exact if error is None else graph.sum([exact, error], [1, 1])

    def _affine(self, forms: Sequence[Form]) -> Node:
        narrow = max(len(form.terms) for form in forms) <= NARROW
        return self._by_columns(forms) if narrow or _matrix_entries(forms) > MAX_ELEMENTS else self._by_matrix(forms)

    def _read(self, variables: Sequence[int]) -> Node:
        spec = self.spec
        if spec.inputs <= min(variables) and max(variables) < spec.first_operation:
            return self.graph.gather(self.output, np.array(variables) - spec.inputs)
        places = [variable if variable < spec.first_operation else self._places[variable] for variable in variables]
        last = sum(part.size for part in self._parts[:-1])
        if min(places) >= last >= spec.first_operation:  # so that the terms do not depend on the outputs for nothing
            return self.graph.gather(self._parts[-1], np.array(places) - last)
        return self.graph.gather(self.graph.concat(self._parts), places)

    def _by_matrix(self, forms: Sequence[Form]) -> Node:
        """Coefficients that are not floats multiply their variables first, so that the matrix is exact."""
        graph = self.graph
        constants = graph.constant(np.array([form.constant for form in forms]))
        entries = [
            (row, variable, *_factors(coefficient))
            for row, form in enumerate(forms)
            for variable, coefficient in form.terms
        ]
        if not entries:
            return constants
        ordered = sorted({(variable, before) for _, variable, before, _ in entries})
        columns, matrix = {key: i for i, key in enumerate(ordered)}, np.zeros((len(ordered), len(forms)))
        for row, variable, before, after in entries:
            matrix[columns[variable, before], row] = float(after)
        variables, factors = zip(*ordered, strict=True)
        total = graph.linear(self._scaled(variables, factors), Matrix(matrix))
        return graph.sum([total, constants], [1, 1]) if any(form.constant for form in forms) else total

    def _by_columns(self, forms: Sequence[Form]) -> Node:
        """All the first terms, plus all the second ones, and so on. A shorter form is padded with zeros."""
        width, padding = max(len(form.terms) for form in forms), (0, Fraction(0))
        require(width * len(forms) <= MAX_ELEMENTS, "the property has too many comparisons")
        summands = []
        for place in range(width):
            column = [form.terms[place] if place < len(form.terms) else padding for form in forms]
            summands.append(self._scaled(*zip(*column, strict=True)))
        if not summands or any(form.constant for form in forms):
            summands.append(self.graph.constant(np.array([form.constant for form in forms])))
        return self.graph.sum(summands, [1] * len(summands)) if summands[1:] else summands[0]

    def _scaled(self, variables: Sequence[int], factors: Sequence[Fraction]) -> Node:
        x = self._read(variables)
        return self.graph.multiply(x, self.graph.constant(np.array(factors))) if set(factors) != {1} else x


def _factors(coefficient: Fraction) -> tuple[Fraction, Fraction]:
    """The second is a float."""
    return (Fraction(1), coefficient) if float_below(coefficient) == coefficient else (coefficient, Fraction(1))


def _takes_a_matrix(spec: Property, comparisons: list[Comparison]) -> bool:
    """Whatever format 1 could state does, as it did there. Thousands of relations between two images do not."""
    is_new = spec.networks is not None or spec.operations is not None
    narrow = max(len(each.terms) for each in comparisons) <= NARROW
    return _matrix_entries(comparisons) <= (SMALL_MATRIX if is_new and narrow else MAX_ELEMENTS)


def entries(spec: Property, comparisons: list[Comparison]) -> int:
    """How many coefficients `TermBuilder.terms` stores for them."""
    if _takes_a_matrix(spec, comparisons):
        return _matrix_entries(comparisons)
    return len(comparisons) * max(len(each.terms) for each in comparisons)


def _matrix_entries(forms: Sequence[Form]) -> int:
    """The size of their matrix of coefficients, known before it is built."""
    columns = {(variable, _factors(coefficient)[0]) for form in forms for variable, coefficient in form.terms}
    return len(columns) * len(forms)

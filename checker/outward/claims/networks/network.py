"""The claim that no input of a network meets an unsafe condition."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import ClassVar

import numpy as np

from outward.claims.claim import Conclusion, at_most, exactly, shortened
from outward.claims.networks.arithmetic import Arithmetic, Runtime, arithmetic_in_words, build, replayed, widened
from outward.claims.networks.model import Model
from outward.claims.networks.property import Box, Case, Comparison, Property
from outward.errors import require
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.arithmetic.rounding import Array, float_below
from outward.kernel.graph.builder import MAX_ELEMENTS
from outward.kernel.graph.nodes import Node
from outward.kernel.proof.obligation import Obligation, definedness, rectangle
from outward.kernel.proof.points import Point, bounds_at, breaks, met

ALWAYS = Comparison((), Fraction(-1), False)


@dataclass(frozen=True)
class NetworkClaim:
    kind: ClassVar = "network"
    model: Model
    property: Property
    arithmetic: Arithmetic
    runtime: Runtime | None = None

    @cached_property
    def output(self) -> Node:
        output, spec = build(self.model, self.arithmetic, self.runtime), self.property
        sizes = (output.graph.input.size, output.size)
        require(
            sizes == (spec.inputs, spec.outputs),
            f"the model has {sizes[0]} inputs and {sizes[1]} outputs, the property {spec.inputs} and {spec.outputs}",
        )
        declared = spec.element_type
        require(declared in ("real", self.arithmetic), f"the property is about {declared}, not {self.arithmetic}")
        return output

    @cached_property
    def safety(self) -> list[Obligation]:
        """One for each case."""
        self.output  # noqa: B018  (the model is validated even if there is no case)
        require(sum(map(_entries, self.property.cases)) <= MAX_ELEMENTS, "the property has too many comparisons")
        return [self._obligation(number, case) for number, case in enumerate(self.property.cases, 1)]

    @cached_property
    def obligations(self) -> list[Obligation]:
        nodes = self.output.graph.nodes[: self.output.index + 1]
        return self.safety + [each for case in self.safety for each in definedness(nodes, case.boxes)]

    def _obligation(self, number: int, case: Case) -> Obligation:
        require(case.boxes and case.alternatives, "a case needs a box and an alternative")
        for box in case.boxes:
            require(len(box.lower) == len(box.upper) == self.property.inputs, "a box has the wrong number of inputs")
            require(all(0 <= i < len(box.lower) for i in box.strict_lower + box.strict_upper), "there is no such input")
            pinched = any(box.lower[i] == box.upper[i] for i in box.strict_lower + box.strict_upper)
            require(all(map(Fraction.__le__, box.lower, box.upper)) and not pinched, "a box is empty")
        lo = np.array([[float_below(end) for end in box.lower] for box in case.boxes])
        hi = -np.array([[float_below(-end) for end in box.upper] for box in case.boxes])
        numbers: dict[Comparison, int] = {}
        rows = [[numbers.setdefault(c, len(numbers)) for c in each or [ALWAYS]] for each in case.alternatives]
        boxes, strict = widened(Interval(lo, hi), self.arithmetic), np.array([c.strict for c in numbers])
        return Obligation(f"case {number} is unreachable", boxes, self._terms(list(numbers)), strict, rectangle(rows))

    def _terms(self, comparisons: list[Comparison]) -> Node:
        """Coefficients that are not floats multiply their variables first, so that the matrix is exact."""
        graph, inputs = self.output.graph, self.property.inputs
        columns: dict[tuple[int, Fraction], int] = {}
        entries = []
        for row, comparison in enumerate(comparisons):
            require(len(dict(comparison.terms)) == len(comparison.terms), "a comparison names a variable twice")
            for variable, factor in comparison.terms:
                before, after = _factors(factor)
                entries.append((columns.setdefault((variable, before), len(columns)), row, float(after)))
        constants = graph.constant(np.array([comparison.constant for comparison in comparisons]))
        if not columns:
            return constants
        ordered, matrix = sorted(columns), np.zeros((len(columns), len(comparisons)))
        for column, row, weight in entries:
            matrix[column, row] = weight
        variables, factors = zip(*ordered, strict=True)
        require(variables[0] >= 0 and variables[-1] < inputs + self.output.size, "there is no such variable")
        if variables[0] >= inputs:
            x = graph.gather(self.output, np.array(variables) - inputs)
        else:
            x = graph.gather(graph.concat([graph.input, self.output]), variables)
        if any(factor != 1 for factor in factors):
            x = graph.multiply(x, graph.constant(np.array(factors)))
        total = graph.linear(x, Matrix(matrix[[columns[key] for key in ordered]]))
        return graph.sum([total, constants], [1, 1]) if any(c.constant for c in comparisons) else total

    def words(self) -> str:
        spec = self.property
        network = f"a network of {len(self.model.layers)} nodes, {spec.inputs} inputs and {spec.outputs} outputs"
        if not spec.cases:
            return f"The property's input set is empty, or its conditions conflict: it says nothing of {network}."
        cases = shortened("; and ".join(map(self._case_in_words, spec.cases[:8])), 1500)
        more = f"; and {len(spec.cases) - 8} more cases" if len(spec.cases) > 8 else ""
        return f"For {network}, {arithmetic_in_words(self.arithmetic, self.runtime)}: {cases}{more}."

    def _case_in_words(self, case: Case) -> str:
        unsafe = " or ".join(" and ".join(map(self.comparison_in_words, each)) or "true" for each in case.alternatives)
        return f"no input X in {shortened(' or '.join(map(_box_in_words, case.boxes)))} gives {shortened(unsafe)}"

    def comparison_in_words(self, comparison: Comparison) -> str:
        inputs, sides = self.property.inputs, (list[str](), list[str]())
        for variable, factor in comparison.terms:
            name = f"X_{variable}" if variable < inputs else f"Y_{variable - inputs}"
            sides[factor < 0].append(name if abs(factor) == 1 else f"{exactly(abs(factor))}*{name}")
        if comparison.constant:
            sides[bool(sides[0])].append(exactly(-comparison.constant if sides[0] else comparison.constant))
        return (" < " if comparison.strict else " <= ").join(" + ".join(side) or "0" for side in sides)

    def conclude(self, shares: list[Array]) -> Conclusion:
        """Each box counts equally."""
        defined = all((share == 1).all() for share in shares[len(self.safety) :])
        each = [Fraction(share) for case in shares[: len(self.safety)] for share in case]
        return Conclusion(float_below(sum(each, Fraction(0)) / len(each)) * defined if each else 1.0, {})

    def refuted_by(self, points: Mapping[str, Point]) -> str:
        point = points.get("input", ())
        require(len(point) == self.property.inputs, f"the point named input needs {self.property.inputs} numbers")
        for number, (case, obligation) in enumerate(zip(self.property.cases, self.safety, strict=True)):
            if self._inside(case, obligation, point) and (breaks(obligation, point) or self._replays(number, point)):
                x = shortened(", ".join(at_most(value, 9) for value in point), 200)
                bounds = bounds_at(self.output, point)
                y = shortened(", ".join(f"{value:.7g}" for value in bounds.midpoint()), 200)
                sharp = self.arithmetic == "real" and (bounds.hi - bounds.lo < 1e-7 * bounds.magnitude().max()).all()
                return f"the input near [{x}] is unsafe" + f"; its output is near [{y}]" * bool(sharp)
        return ""

    def _inside(self, case: Case, obligation: Obligation, point: Point) -> bool:
        if self.arithmetic == "float32":
            x, boxes = widened(Interval.around(point), "float32"), obligation.boxes
            return bool(((x.lo == x.hi) & (boxes.lo <= x.lo) & (x.hi <= boxes.hi)).all(1).any())
        return any(
            all(lo <= x <= hi for lo, x, hi in zip(box.lower, point, box.upper, strict=True))
            and all(point[i] != box.lower[i] for i in box.strict_lower)
            and all(point[i] != box.upper[i] for i in box.strict_upper)
            for box in case.boxes
        )

    def _replays(self, number: int, point: Point) -> bool:
        outputs = replayed(self.model, point) if self.arithmetic == "float32" else None
        if outputs is None:
            return False
        values = [*point, *outputs]
        comparisons = dict.fromkeys(c for each in self.property.cases[number].alternatives for c in each or [ALWAYS])
        terms = [sum((factor * values[variable] for variable, factor in c.terms), c.constant) for c in comparisons]
        return bool(met(self.safety[number], np.array(terms)).any())


def _factors(coefficient: Fraction) -> tuple[Fraction, Fraction]:
    """The second is a float."""
    return (Fraction(1), coefficient) if float_below(coefficient) == coefficient else (coefficient, Fraction(1))


def _entries(case: Case) -> int:
    """The size of the case's matrix of coefficients and of its padded alternatives, known before either is built."""
    comparisons = {comparison for each in case.alternatives for comparison in each}
    columns = {(variable, _factors(factor)[0]) for c in comparisons for variable, factor in c.terms}
    return len(columns) * len(comparisons) + len(case.alternatives) * max(map(len, case.alternatives), default=0)


def _box_in_words(box: Box) -> str:
    ends = [
        f"{'(' if i in box.strict_lower else '['}{exactly(lo)}, {exactly(hi)}{')' if i in box.strict_upper else ']'}"
        for i, (lo, hi) in enumerate(zip(box.lower[:8], box.upper, strict=False))
    ]
    if len(box.lower) <= 8:
        return " × ".join(ends)
    widest = max(map(Fraction.__sub__, box.upper, box.lower))
    return f"{' × '.join(ends[:3])} × … (a box of {len(box.lower)} sides, each at most {at_most(widest)} wide)"

"""A property in words. Variables go by their numbers, so that no name which an author chose is shown."""

from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from math import prod

import numpy as np

from outward.claims.networks import binary32
from outward.claims.networks.model import Model
from outward.claims.networks.property import Affine, Box, Case, Comparison, Property, Region
from outward.claims.wording import at_least, at_most, counted, exactly, shortened

CASES_SHOWN = SIDES_SHOWN = 8


class PropertyWords:
    def __init__(self, spec: Property) -> None:
        self.spec = spec

    def networks(self, models: Sequence[Model]) -> str:
        """`models` has one for each network."""
        spec = self.spec
        if spec.networks is None or (len(models) == 1 and all(r.hidden is None for r in spec.networks[0].results)):
            return f"a network of {sizes_in_words(models[0], spec.inputs, spec.outputs)}"
        parts, first_input, first_result = [], 0, 0
        for number, (network, model) in enumerate(zip(spec.networks, models, strict=True), 1):
            inputs, results = sum(map(prod, network.inputs)), sum(prod(r.shape) for r in network.results)
            hidden = sum(prod(result.shape) for result in network.results if result.hidden is not None)
            own = f"of {counted(len(model.layers), 'node')}"
            what = own if network.equal_to is None else f"equal to {network.equal_to + 1}"
            stretches = f"from {_stretch('X', first_input, inputs)} to {_stretch('Y', first_result, results)}"
            stretches += f", of which {hidden} hidden" if hidden else ""
            parts.append(f"network {number} ({what}, {stretches})")
            first_input, first_result = first_input + inputs, first_result + results
        return shortened(" and ".join(parts), 800)

    def cases(self) -> str:
        cases = self.spec.cases
        text = shortened("; and ".join(map(self._case, cases[:CASES_SHOWN])), 1500)
        return text + (f"; and {len(cases) - CASES_SHOWN} more cases" if len(cases) > CASES_SHOWN else "")

    def alternative(self, comparisons: Sequence[Comparison]) -> str:
        """Conditions on inputs alone come last, so that thousands of them do not crowd out the rest."""
        present, shown, texts = set(comparisons), set(), []
        for comparison in sorted(comparisons, key=lambda each: all(v < self.spec.inputs for v, _ in each.terms)):
            opposite = Comparison(tuple((v, -factor) for v, factor in comparison.terms), -comparison.constant, False)
            if comparison.strict or opposite not in present:
                texts.append(self.comparison(comparison))
            elif opposite not in shown:
                texts.append(self.comparison(comparison).replace(" <= ", " = "))
                shown.add(comparison)
        return " and ".join(texts) or "true"

    def comparison(self, comparison: Comparison) -> str:
        """With no minus sign before a variable: those with a negative coefficient go to the right."""
        left, right = list[str](), list[str]()
        for variable, coefficient in comparison.terms:
            side = left if coefficient >= 0 else right
            side.append(self._multiple(variable, abs(coefficient), self._operations))
        if comparison.constant and left and not (right and comparison.constant > 0):
            right.append(self.number(-comparison.constant))
        elif comparison.constant:
            left.append(self.number(comparison.constant))
        return f"{' + '.join(left) or 0} {'<' if comparison.strict else '<='} {' + '.join(right) or 0}"

    def number(self, value: Fraction) -> str:
        """Exact. In a float32 property, `0.7f` is the float32 nearest to 0.7."""
        text = exactly(value)
        if self.spec.element_type == "float32" and abs(value) <= binary32.LARGEST and binary32.nearest(value) == value:
            return min(text, f"{np.float32(value)!s}f", key=len)
        return text

    def side(self, box: Box | Region, i: int) -> str:
        lo, hi = box.lower[i], box.upper[i]
        start = "(-inf" if lo is None else f"{'(' if i in box.strict_lower else '['}{self.number(lo)}"
        end = "inf)" if hi is None else f"{self.number(hi)}{')' if i in box.strict_upper else ']'}"
        return f"{start}, {end}"

    def _case(self, case: Case) -> str:
        boxes = " or ".join(map(self._box, case.input_sets[:CASES_SHOWN]))
        more = f" or {len(case.boxes) - CASES_SHOWN} more boxes" if len(case.boxes) > CASES_SHOWN else ""
        unsafe = " or ".join(map(self.alternative, case.alternatives))
        return f"no input X in {shortened(boxes)}{more} gives {shortened(unsafe)}"

    def _box(self, box: Box | Region) -> str:
        """A long box is summed up by its narrow sides as well as its wide ones, so that it never seems larger."""
        count = len(box.lower)
        if count <= SIDES_SHOWN:
            return " × ".join(self.side(box, i) for i in range(count))
        is_cube = box.lower[1:] == box.lower[:-1] and box.upper[1:] == box.upper[:-1]
        if is_cube and not (box.strict_lower or box.strict_upper):
            return f"{self.side(box, 0)}^{count}"
        widths = [hi - lo for lo, hi in zip(box.lower, box.upper, strict=True) if lo is not None and hi is not None]
        wide, facts = sorted(filter(None, widths)), []
        if len(wide) < len(widths):
            facts.append(f"{len(widths) - len(wide)} are single points")
        if wide and wide[0] == wide[-1]:
            facts.append(f"{len(wide)} are {self.number(wide[0])} wide")
        elif wide:
            middle = at_most(wide[(len(wide) - 1) // 2])
            facts.append(
                f"{len(wide)} are {at_least(wide[0])} to {at_most(wide[-1])} wide, half of them at most {middle}"
            )
        if len(widths) < count:
            facts.append(f"{count - len(widths)} lack an end")
        return f"{' × '.join(self.side(box, i) for i in range(3))} × … (a box of {count} sides: {'; '.join(facts)})"

    @cached_property
    def _operations(self) -> list[str]:
        """Each written out in full, as far as that is short."""
        texts: list[str] = []
        function = "float32" * (self.spec.element_type == "float32")
        for operation in self.spec.operations or ():
            operands = (self._operand(operand, texts) for operand in operation.operands)
            texts.append(f"{function}({shortened(f' {operation.operator} '.join(operands), 200)})")
        return texts

    def _operand(self, operand: Affine, operations: list[str]) -> str:
        parts = [self._multiple(variable, factor, operations) for variable, factor in operand.terms]
        if operand.constant or not parts:
            parts.append(self.number(operand.constant))
        return f"({' + '.join(parts)})" if parts[1:] else parts[0]

    def _multiple(self, variable: int, factor: Fraction, operations: list[str]) -> str:
        spec = self.spec
        if variable < spec.first_operation:
            name = f"X_{variable}" if variable < spec.inputs else f"Y_{variable - spec.inputs}"
        else:
            name = operations[variable - spec.first_operation]
        return {1: "", -1: "-"}[int(factor)] + name if abs(factor) == 1 else f"{self.number(factor)}*{name}"


def sizes_in_words(model: Model, inputs: int, outputs: int) -> str:
    return f"{counted(len(model.layers), 'node')}, {counted(inputs, 'input')} and {counted(outputs, 'output')}"


def _stretch(letter: str, first: int, count: int) -> str:
    return f"{letter}_{first}" + (f"…{letter}_{first + count - 1}" if count > 1 else "")

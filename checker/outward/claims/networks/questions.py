"""Questions about a box of inputs, in the user's terms. Each fixes the property that a network claim must state."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import permutations
from typing import Any, ClassVar

import numpy as np

from outward.claims.networks.arithmetic import Arithmetic, widened
from outward.claims.networks.lowering import Lowering, input_size
from outward.claims.networks.model import Model
from outward.claims.networks.property import ZERO, Box, Case, Comparison, Network, Property, Result
from outward.claims.networks.two_models import label_scores, require_same_inputs, require_same_outputs
from outward.claims.wording import at_least, at_most, exactly, in_quotes, shortened
from outward.errors import require
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.graph.nodes import Node
from outward.kernel.proof.points import Point, tight_bounds_on
from outward.kernel.proof.rules import Floats

MAX_ENTRIES = 2**21  # comparisons and ends, in the whole of a property


@dataclass(frozen=True)
class Sides:
    """The user's box, in the order of the model's inputs."""

    lower: tuple[Fraction, ...]
    upper: tuple[Fraction, ...]
    names: tuple[str, ...] | None = None

    def box(self, model: Model, copies: int = 1) -> Box:
        inputs, lengths = input_size(model), {len(each) for each in (self.lower, self.upper, self.names or self.lower)}
        require(lengths == {inputs}, f"the model has {inputs} inputs, and the box {len(self.lower)} sides")
        return Box(self.lower * copies, self.upper * copies)

    def name(self, number: int) -> str:
        return self.names[number] if self.names else f"X_{number}"

    def quoted(self, number: int) -> str:
        return in_quotes(self.names[number]) if self.names else self.name(number)

    def words(self) -> str:
        ends = [f"[{exactly(lo)}, {exactly(hi)}]" for lo, hi in zip(self.lower, self.upper, strict=True)]
        if len(set(ends)) == 1 < len(ends):
            return f"each input in {ends[0]}"
        return shortened(", ".join(f"{self.quoted(i)} in {side}" for i, side in enumerate(ends)))

    def point_in_words(self, point: Point) -> str:
        """Of the first run, if the point is for two."""
        values = enumerate(point[: len(self.lower)])
        return shortened(", ".join(f"{self.quoted(i)} = {at_most(value, 9)}" for i, value in values), 200)


@dataclass(frozen=True)
class OutputRange:
    """Throughout the box, each output lies between its two bounds."""

    kind: ClassVar = "range"
    sides: Sides
    lower: tuple[Fraction, ...]
    upper: tuple[Fraction, ...]
    witnesses: Floats | None = None  # (outputs, 2, inputs): where each output is low, and where it is high

    def property(self, models: Sequence[Model]) -> Property:
        """A case for each bound: the lower and the upper one of the first output, and so on."""
        require(len(models) == 1, "a range is about one model")
        box, outputs = self.sides.box(models[0]), output_count(models[0])
        inputs = len(box.lower)
        require(len(self.lower) == len(self.upper) == outputs, f"each of the {outputs} outputs needs two bounds")
        require(self.witnesses is None or self.witnesses.shape == (outputs, 2, inputs), "each bound needs a witness")
        _require_small(4 * outputs * inputs)
        cases = []
        for y, (lo, hi) in enumerate(zip(self.lower, self.upper, strict=True), inputs):
            cases += [Case((box,), ((outside,),)) for outside in (_below(y, None, -lo), _below(None, y, hi))]
        return Property(inputs, outputs, tuple(cases))

    def words(self) -> str:
        bounds = enumerate(zip(self.lower, self.upper, strict=True))
        ranges = ", ".join(f"Y_{k} in [{exactly(lo)}, {exactly(hi)}]" for k, (lo, hi) in bounds)
        return f"with {self.sides.words()}, the outputs keep {shortened(ranges)}"

    def failure_in_words(self, point: Point, bounds: Interval, outputs: list[str] | None) -> str:
        """`bounds` are on the outputs at the point, and `outputs` are their values if those are known well."""
        failure = "an output passes its bounds"
        for k, (lo, hi) in enumerate(zip(bounds.lo.tolist(), bounds.hi.tolist(), strict=True)):
            if hi < self.lower[k] or lo > self.upper[k]:
                side = f"below {exactly(self.lower[k])}" if hi < self.lower[k] else f"above {exactly(self.upper[k])}"
                failure = f"Y_{k} is {side}" + (f", at about {outputs[k]}" if outputs else "")
                break
        return f"near {self.sides.point_in_words(point)}, {failure}"

    def details(self, output: Node, arithmetic: Arithmetic) -> dict[str, Any]:
        """The bounds; and for each output, a value that it is sure to come down to, and one that it comes up to.

        A witness is clipped to the box, and evaluated on every float that it may round to.
        """
        names = [f"Y_{k}" for k in range(output.size)]
        bounds = zip(names, self.lower, self.upper, strict=True)
        found: dict[str, Any] = {"bounds": {name: [exactly(lo), exactly(hi)] for name, lo, hi in bounds}}
        if self.witnesses is not None:
            lower, upper = Interval.around(self.sides.lower), Interval.around(self.sides.upper)
            found["reached"] = {}
            for k, pair in enumerate(self.witnesses):
                points = widened(Interval.of(pair).maximum(lower).minimum(upper), arithmetic)
                values = tight_bounds_on(output, points)[:, k]
                found["reached"][names[k]] = [at_most(float(values.hi[0])), at_least(float(values.lo[-1]))]
        return found


@dataclass(frozen=True)
class Agreement:
    """Throughout the box, two models' outputs differ by at most the tolerance.

    With no tolerance: wherever a score of the first leads all its others by more than the margin, the same score leads
    in the second. One output with a threshold counts as two scores, itself and that threshold.

    A `gap` is for models that return a label beside their scores. Their scores are then those that decide the label, as
    `classifier` finds them. Both leads must be greater by the gap, so that rounding cannot change either label.
    """

    kind: ClassVar = "agreement"
    sides: Sides
    tolerance: Fraction | None = None
    margin: Fraction | None = None
    threshold: Fraction | None = None
    gap: Fraction | None = None

    def compared(self, models: Sequence[Model]) -> list[Model]:
        """The models, or the parts of them that compute their scores."""
        require(len(models) == 2, "agreement is between two models")
        require_same_inputs(*models)
        if self.gap is None:
            require_same_outputs(*models)
            return list(models)
        scores = label_scores(*models)
        require(self.tolerance is None, "a gap is for labels")
        require(
            self.gap >= scores.gap and self.threshold == scores.threshold, "the gap or threshold is not the models'"
        )
        return scores.models

    def property(self, models: Sequence[Model]) -> Property:
        """Each model has inputs of its own, and every alternative begins by equating them."""
        models = self.compared(models)
        self.sides.box(models[0])  # the box must fit both
        box, inputs = self.sides.box(models[1], 2), len(self.sides.lower)
        outputs, others = map(output_count, models)
        require(outputs == others, f"the models have {outputs} and {others} outputs")
        ours, theirs = (range(start, start + outputs) for start in (2 * inputs, 2 * inputs + outputs))
        if self.tolerance is None:
            require(len(models[0].outputs) == len(models[1].outputs) == 1, "each model must return its scores alone")
            _require_small(outputs**2 * (outputs + 2 * inputs))
            unsafe = self._other_labels(ours, theirs)
        else:
            require(self.margin is None and self.threshold is None, "a margin and a threshold are for labels")
            require(self.tolerance >= 0, "the tolerance must be at least 0")
            _require_small(4 * outputs * inputs)
            pairs = (pair for both in zip(ours, theirs, strict=True) for pair in permutations(both))
            unsafe = [(_below(low, high, self.tolerance),) for low, high in pairs]
        same = _equal_inputs(inputs, range(inputs))
        networks = (_declared("first", models[0]), _declared("second", models[1]))
        return Property(2 * inputs, 2 * outputs, (Case((box,), tuple(same + u for u in unsafe)),), networks=networks)

    def _other_labels(self, ours: range, theirs: range) -> list[tuple[Comparison, ...]]:
        """An alternative for each class that may lead in the first model, and each rival to it in the second."""
        require((self.margin or ZERO) >= 0, "the margin must be at least 0")
        gap = self.gap or ZERO
        margin = (self.margin or ZERO) + gap
        require((len(ours) == 1) == (self.threshold is not None), "one output needs a threshold, and several need none")
        if (threshold := self.threshold) is not None:
            return [
                (_below(None, ours[0], threshold + margin), _below(theirs[0], None, -threshold - gap, False)),
                (_below(ours[0], None, margin - threshold), _below(None, theirs[0], threshold - gap, False)),
            ]
        return [
            (*(_below(y, ours[i], margin) for y in ours if y != ours[i]), _below(theirs[i], theirs[j], -gap, False))
            for i, j in permutations(range(len(ours)), 2)
        ]

    def words(self) -> str:
        if self.tolerance is not None:
            return f"with {self.sides.words()}, each output of the two differs by at most {exactly(self.tolerance)}"
        margin = exactly((self.margin or ZERO) + (self.gap or ZERO))
        if self.threshold is None:
            clear = f"highest score leads by more than {margin}"
        else:
            clear = f"output is more than {margin} from the threshold {exactly(self.threshold)}"
        stated = f"with {self.sides.words()}, wherever the first one's {clear}, the second gives the same label"
        if self.gap is None:
            return stated
        return (
            f"{stated}, by more than {exactly(self.gap)}. Both are measured on the values that the label is read from, "
            "or on their logits if they are one softmax, or one sigmoid that is compared with 1/2"
        )

    def failure_in_words(self, point: Point, bounds: Interval, outputs: list[str] | None) -> str:
        failure = f"near {self.sides.point_in_words(point)}, the two do not agree as claimed"
        if not outputs:
            return failure
        half = len(outputs) // 2
        first, second = (shortened(", ".join(each), 100) for each in (outputs[:half], outputs[half:]))
        return f"{failure}: their {'outputs' if self.gap is None else 'scores'} are about [{first}] and [{second}]"


@dataclass(frozen=True)
class Monotone:
    """When one input alone rises by at least `step`, an output goes the wrong way by at most `tolerance`."""

    kind: ClassVar = "monotone"
    sides: Sides
    feature: int
    output: int
    increasing: bool
    step: Fraction
    tolerance: Fraction

    def property(self, models: Sequence[Model]) -> Property:
        """The model runs twice: before the rise, and after it."""
        require(len(models) == 1, "monotonicity is about one model")
        box, inputs, outputs = self.sides.box(models[0], 2), len(self.sides.lower), output_count(models[0])
        require(0 <= self.feature < inputs, f"the model has no input {self.feature}")
        require(0 <= self.output < outputs, f"the model has no output {self.output}")
        require(self.step >= 0 and self.tolerance >= 0, "the step and the tolerance must be at least 0")
        width = box.upper[self.feature] - box.lower[self.feature]
        require(width > 0 and self.step <= width, f"the box leaves {self.sides.quoted(self.feature)} no room to rise")
        before, after = 2 * inputs + self.output, 2 * inputs + outputs + self.output
        low, high = (after, before) if self.increasing else (before, after)
        unsafe = (
            *_equal_inputs(inputs, [i for i in range(inputs) if i != self.feature]),
            _below(self.feature, inputs + self.feature, self.step, False),
            _below(low, high, self.tolerance),
        )
        networks = (_declared("before", models[0]), _declared("after", models[0], equal_to=0))
        return Property(2 * inputs, 2 * outputs, (Case((box,), (unsafe,)),), networks=networks)

    def words(self) -> str:
        wrong_way, rise = "falls" if self.increasing else "rises", f"{self.sides.quoted(self.feature)} rises"
        if self.tolerance:
            wrong_way += f" by more than {exactly(self.tolerance)}"
        if self.step:
            rise += f" by at least {exactly(self.step)}"
        return f"with {self.sides.words()}, Y_{self.output} never {wrong_way} when {rise} and the other inputs stay"

    def failure_in_words(self, point: Point, bounds: Interval, outputs: list[str] | None) -> str:
        raised = at_most(point[len(self.sides.lower) + self.feature], 9)
        rise = f"from near {self.sides.point_in_words(point)}, raising {self.sides.quoted(self.feature)} to {raised}"
        change = f"Y_{self.output} {'fall' if self.increasing else 'rise'}"
        if outputs:
            change += f" from about {outputs[self.output]} to {outputs[len(outputs) // 2 + self.output]}"
        return f"{rise} makes {change}"


Question = OutputRange | Agreement | Monotone


def output_count(model: Model) -> int:
    return sum(int(np.prod(result.shape)) for result in _declared("", model).results)


def _declared(name: str, model: Model, equal_to: int | None = None) -> Network:
    ports = Lowering.alone(model).ports()
    results = tuple(Result(tuple(port.shape), "real") for port in ports)
    return Network(name, tuple(tuple(port.shape) for port in model.inputs), results, equal_to)


def _below(low: int | None, high: int | None, gap: Fraction, strict: bool = True) -> Comparison:
    """low + gap < high, or ≤. Each is a variable, or None for 0."""
    terms = [(variable, Fraction(sign)) for variable, sign in ((low, 1), (high, -1)) if variable is not None]
    return Comparison(tuple(sorted(terms)), gap, strict)


def _equal_inputs(inputs: int, chosen: Sequence[int]) -> tuple[Comparison, ...]:
    return tuple(_below(low, high, ZERO, False) for i in chosen for low, high in permutations((i, inputs + i)))


def _require_small(entries: int) -> None:
    require(entries <= MAX_ENTRIES, f"the question needs more than {MAX_ENTRIES:,} comparisons and ends")

"""The page of a network's property, or of a counterexample to one."""

from functools import cached_property

import numpy as np

from outward.interface.certificates import exactly, model_in_words
from outward.interface.graphs import Array, Interval
from outward.interface.networks import Model, NetworkClaim, OutputRange
from outward.interface.proofs import SPLIT
from outward_trainer.reports.boxes import draw_boxes
from outward_trainer.reports.content import Picture, Section, Table, listed
from outward_trainer.reports.evaluation import Clearance, Evaluator
from outward_trainer.reports.images import as_image, pairs_figure
from outward_trainer.reports.planes import Plane, draw_slack
from outward_trainer.reports.style import legend_below, panels
from outward_trainer.reports.view import Part, View


def layers_table(model: Model) -> Table:
    rows = (
        (layer.op, layer.name, ", ".join(str(list(model.tensors[n].shape)) for n in layer.inputs if n in model.tensors))
        for layer in model.layers
    )
    return Table("The network", ["operator", "name", "stored tensors="], rows, f"{model_in_words(model)}.")


class NetworkView(View):
    claim: NetworkClaim
    subject = "property of a network"

    def parts(self) -> list[Part]:
        asked = [self.question] if self.claim.question else []
        if self.report.verdict == "violated":
            return [self.counterexample, *asked, self.statement]
        return [*asked, self.statement, *[self.input_set] * bool(self.trees)]

    def question(self) -> Section:
        question, tables = self.claim.question, []
        assert question is not None
        sides = question.sides
        if isinstance(question, OutputRange):
            reached = self.report.details.get("reached", {})
            bounds = (
                (name := f"Y_{k}", exactly(lo), *reached.get(name, ("", "")), exactly(hi))
                for k, (lo, hi) in enumerate(zip(question.lower, question.upper, strict=True))
            )
            head = ["output", "lower bound#", "comes down to#", "comes up to#", "upper bound#"]
            note = "The true extremes lie between each bound and the value beside it." if reached else ""
            tables.append(Table("Bounds" if self.report else "Bounds that are only claimed", head, bounds, note))
            if reached and question.witnesses is not None:
                points = (
                    (f"Y_{k} is {how}", listed(point, 24))
                    for k, pair in enumerate(question.witnesses)
                    for how, point in zip(("low", "high"), pair, strict=True)
                )
                tables.append(Table("Witnesses", ["where", "input="], points))
        ends = enumerate(zip(sides.lower, sides.upper, strict=True))
        box = ((f"X_{i}", sides.name(i), exactly(lo), exactly(hi)) for i, (lo, hi) in ends)
        tables.append(Table("The box", ["input", "name", "low#", "high#"], box))
        twice = not isinstance(question, OutputRange)
        text = "The formulas below number the inputs and outputs of the second run after those of the first." * twice
        return Section("The question", f"It claims that {question.words()}. {text}", tables=tables)

    def statement(self) -> Section:
        words, cases = self.claim.property_words, list(enumerate(self.claim.property.cases, 1))
        unsafe = ((number, words.alternative(each)) for number, case in cases for each in case.alternatives)
        sides = (
            (number, place, f"X_{i} in {words.side(box, i)}")
            for number, case in cases
            for place, box in enumerate(case.input_sets, 1)
            for i in range(len(box.lower))
        )
        tables = [
            Table("Unsafe conditions", ["case#", "condition="], unsafe),
            Table("Input boxes", ["case#", "box#", "side="], sides),
            *map(layers_table, self.claim.models),
        ]
        formula = "for each case, and every X in one of its boxes, with Y = N(X): none of its unsafe conditions is met"
        return Section("The claim in formulas", formulas=[formula], tables=tables)

    def _case_of(self, number: int, box: int) -> tuple[int, int]:
        """For a box of an obligation: the place of its case in the pool, and its own place in that case."""
        counts = [len(self.claim.boxes[case].lo) for case in self.claim.pools[number].cases]
        place = int(np.searchsorted(np.cumsum(counts), box, side="right"))
        return place, box - sum(counts[:place])

    def _whole(self, number: int, box: int, point: Array) -> Interval:
        """That box, cut to a finite one around the point where the query gives it no end."""
        whole, reach = self.claim.safety[number].boxes[box], 2 * np.abs(point).max() + 1
        return Interval(np.where(np.isinf(whole.lo), -reach, whole.lo), np.where(np.isinf(whole.hi), reach, whole.hi))

    def _counterexample_focus(self) -> tuple[int, int, Array]:
        """Of the boxes nearest to the counterexample, one in which it is unsafe."""
        given, inputs = np.array((self.certificate.counterexample or {})["input"], float), self.claim.property.inputs
        read = self.claim.sources == np.arange(inputs)
        found = []
        for number, obligation in enumerate(self.claim.safety):
            lo, hi = obligation.boxes.lo, obligation.boxes.hi
            points = np.hstack([np.tile(given * read, (len(lo), 1)), lo[:, inputs:]])
            outside = np.maximum(lo - points, points - hi).max(1).clip(0)
            found += [(outside[box], number, int(box), points[box]) for box in np.flatnonzero(outside == outside.min())]
        least = min(each[0] for each in found)
        nearest = [each[1:] for each in found if each[0] == least]
        return next((each for each in nearest if Clearance(self.claim.safety[each[0]])(each[2]) <= 0), nearest[0])

    @cached_property
    def focus(self) -> tuple[int, int, Array]:
        """The obligation, the box and the point to show: the counterexample, or else the leaf nearest to failing."""
        cases = self.claim.safety
        if self.report.verdict == "violated":
            return self._counterexample_focus()
        for leaf in (*self.survey.failing, *self.survey.tightest):
            if leaf.obligation < len(cases):
                tree = self.trees[leaf.obligation]
                box = np.searchsorted(tree.box_ends, tree.start[leaf.step], side="right")
                whole = cases[leaf.obligation].boxes[box]
                return leaf.obligation, int(box), np.clip(leaf.middle, whole.lo, whole.hi)
        return 0, 0, np.nan_to_num(cases[0].boxes.midpoint()[0], posinf=0, neginf=0)

    def _plane(self) -> Plane | None:
        """Through the focus, along the inputs that are split most, and then the widest."""
        number, box, point = self.focus
        whole, splits = self._whole(number, box, point), np.zeros(len(point))
        if self.trees:
            variables = self.trees[number].proof.arguments[self.trees[number].proof.actions == SPLIT]
            splits = np.bincount(variables[variables < len(point)], minlength=len(point)).astype(float)
        widths = whole.hi - whole.lo
        order = np.lexsort((-widths, -splits))
        moving = order[widths[order] > 1e-6 * whole.magnitude()[order]][:2]  # a fixed decimal is one float wide
        names = [f"X_{i}" for i in range(len(point))]
        return Plane(tuple(sorted(moving.tolist())), point, whole.lo, whole.hi, names) if len(moving) else None

    def _slice(self, label: str) -> list[Picture]:
        if (plane := self._plane()) is None:
            return []
        number, box, point = self.focus
        clearance = Clearance(self.claim.safety[number])
        figure, row = panels(1 + bool(self.trees))
        grid = plane.grid(clearance)
        draw_slack(row[0], plane, grid, clearance(grid))
        row[0].set_title("Margin to the unsafe set")
        place, own = self._case_of(number, box)
        case = self.claim.pools[number].cases[place]
        entries, caption = [], f"Box {own + 1} of case {case + 1}. Blue inputs are safe, and red ones unsafe."
        if self.trees:
            entries = draw_boxes(row[1], self.trees[number], box, plane, self.budget.part(0.5))
            row[1].set_title("Boxes of the proof")
        for axes in row if label else ():
            plane.mark(axes, point, label)
        legend_below(figure, *entries)
        return [Picture("inputs", figure, caption + plane.in_words())]

    def input_set(self) -> Section:
        return Section("The input set", pictures=self._slice("a leaf that fails" * bool(self.survey.failing)))

    def counterexample(self) -> Section:
        number, box, point = self.focus
        model, both = self.claim.model, np.stack([self._whole(number, box, point).midpoint(), point])
        inputs = both[:, self.claim.sources]
        if len(self.claim.declared_models) > 1 or as_image(model, inputs[1]) is None:
            pictures = self._slice("counterexample")
        else:
            figure = pairs_figure(model, inputs[:1], inputs[1:], [("middle of the box", "counterexample")])
            pictures = [Picture("counterexamples", figure, "The change is magnified.")]
        tables = [
            Table(
                title,
                ["", "at the middle of the box#", "at the counterexample#"],
                ((f"{letter}_{i}", f"{a:.7g}", f"{b:.9g}") for i, (a, b) in enumerate(pair.T)),
                note,
            )
            for title, letter, pair, note in (
                ("Inputs", "X", inputs, "The certificate holds the exact point."),
                ("Outputs", "Y", Evaluator(self.claim.output)(both), "Computed in float64."),
            )
        ]
        return Section("The counterexample", pictures=pictures, tables=tables)

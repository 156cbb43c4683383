"""The page of a network's property, or of a counterexample to one."""

from functools import cached_property

import numpy as np

from outward.interface.certificates import model_in_words
from outward.interface.graphs import Array, Interval
from outward.interface.networks import Agreement, Model, Monotone, NetworkClaim, OutputRange
from outward.interface.proofs import SPLIT
from outward_trainer.prover.evaluator import Clearance, Evaluator
from outward_trainer.reports.boxes import draw_boxes
from outward_trainer.reports.content import Picture, Section, Table
from outward_trainer.reports.images import as_image, pairs_figure
from outward_trainer.reports.planes import Plane, draw_slack
from outward_trainer.reports.questions import TOPICS, bounds_section, input_name, question_section, runs_tables
from outward_trainer.reports.style import legend_below, panels
from outward_trainer.reports.typesetting import typeset
from outward_trainer.reports.view import Part, View


def layers_tables(models: list[Model]) -> list[Table]:
    tables = []
    for number, model in enumerate(models, 1):
        shapes = {name: str(list(tensor.shape)) for name, tensor in model.tensors.items()}
        rows = [
            (layer.op, layer.name, ", ".join(shapes[name] for name in layer.inputs if name in shapes))
            for layer in model.layers
        ]
        title = f"The layers of model {number}" if models[1:] else "The layers of the model"
        head = ["operator", "name", "stored tensors="]
        tables.append(Table(title, head, rows, f"{model_in_words(model)}.", folded=True))
    return tables


class NetworkView(View):
    claim: NetworkClaim

    @property
    def topic(self) -> str:
        if self.claim.question:
            return TOPICS[self.claim.question.kind]
        return "property of several networks" if self.claim.declared_models[1:] else "property of a network"

    @property
    def warning(self) -> str:
        return f"Caution: {self.report.details['vacuous']}." if "vacuous" in self.report.details else ""

    def parts(self) -> list[Part]:
        if self.report.verdict == "violated":
            return [self.counterexample, self.statement]
        answered = [self.answers] * isinstance(self.claim.question, OutputRange)
        return [*answered, self.statement, *[self.input_set] * bool(self.trees)]

    def answers(self) -> Section:
        assert isinstance(self.claim.question, OutputRange)
        return bounds_section(self.claim.question, self.report)

    def statement(self) -> Section:
        question = self.claim.question
        section = question_section(question, bool(self.report)) if question else self._property()
        section.tables = [*section.tables, *layers_tables(self.claim.models)]
        return section

    def _property(self) -> Section:
        words, cases = self.claim.property_words, list(enumerate(self.claim.property.cases, 1))
        unsafe = ((number, typeset(words.alternative(each))) for number, case in cases for each in case.alternatives)
        sides = (
            (number, place, typeset(f"X_{i} ∈ {words.side(box, i)}"))
            for number, case in cases
            for place, box in enumerate(case.input_sets, 1)
            for i in range(len(box.lower))
        )
        text = (
            f"This is about {words.networks(self.claim.declared_models)}. X stands for the inputs, and Y for the "
            "outputs. Each case of the property allows the inputs in its boxes, and lists what would be unsafe. "
            f"{'It is proved' if self.report else 'The claim, which is not proved, is'} that no allowed input meets "
            "any unsafe condition of its case."
        )
        tables = [
            Table("Unsafe conditions", ["case#", "it is unsafe if"], unsafe),
            Table("Allowed inputs", ["case#", "box#", "range"], sides),
        ]
        return Section("The property", text, tables=tables)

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
        names = [input_name(self.claim.question, i) for i in range(len(point))]
        return Plane(tuple(sorted(moving.tolist())), point, whole.lo, whole.hi, names) if len(moving) else None

    def _slice(self, mark: str) -> list[Picture]:
        if (plane := self._plane()) is None:
            return []
        number, box, point = self.focus
        clearance = Clearance(self.claim.safety[number])
        figure, row = panels(1 + bool(self.trees))
        grid = plane.grid(clearance)
        draw_slack(row[0], plane, grid, clearance(grid))
        row[0].set_title("Margin by which the claim is met")
        place, own = self._case_of(number, box)
        case = self.claim.pools[number].cases[place]
        entries, caption = [], "The claim is true of the blue inputs, and false of any red ones."
        if isinstance(question := self.claim.question, OutputRange):
            caption += f" This is for the {('lower', 'upper')[case % 2]} bound of Y_{case // 2}."
        elif question is None:
            caption += f" Box {own + 1} of case {case + 1} is shown."
        if self.trees:
            entries = draw_boxes(row[1], self.trees[number], box, plane, self.budget.part(0.5), bool(self.report))
            row[1].set_title("Boxes of the proof")
        for axes in row if mark else ():
            plane.mark(axes, point, mark)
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
        outputs = Evaluator(self.claim.output)(both)
        if isinstance(question := self.claim.question, Agreement | Monotone):
            return Section("The counterexample", pictures=pictures, tables=runs_tables(question, inputs[1], outputs[1]))
        tables = [
            Table(
                title,
                ["", "at the middle of the box#", "at the counterexample#"],
                ((f"{letter}_{i}", f"{a:.7g}", f"{b:.9g}") for i, (a, b) in enumerate(pair.T)),
                note,
            )
            for title, letter, pair, note in (
                ("Inputs", "X", inputs, "The certificate holds the exact point."),
                ("Outputs", "Y", outputs, "Computed in float64."),
            )
        ]
        return Section("The counterexample", pictures=pictures, tables=tables)

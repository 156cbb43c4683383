"""The page of a network's property, or of a counterexample to one."""

from functools import cached_property

import numpy as np

from outward.claims.claim import exactly
from outward.claims.networks.model import Model
from outward.claims.networks.network import NetworkClaim
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.proof.tree import SPLIT
from outward.tools.explanation import model_in_words
from outward_trainer.reports.boxes import draw_boxes
from outward_trainer.reports.content import Picture, Section, Table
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
        if self.report.verdict == "violated":
            return [self.counterexample, self.statement]
        return [self.statement, *[self.input_set] * bool(self.trees)]

    def statement(self) -> Section:
        claim, cases = self.claim, list(enumerate(self.claim.property.cases, 1))
        unsafe = (
            (number, " and ".join(map(claim.comparison_in_words, each)) or "true")
            for number, case in cases
            for each in case.alternatives
        )
        sides = (
            (
                number,
                place,
                f"{exactly(lo)} {_sign(i in box.strict_lower)} X_{i} {_sign(i in box.strict_upper)} {exactly(hi)}",
            )
            for number, case in cases
            for place, box in enumerate(case.boxes, 1)
            for i, (lo, hi) in enumerate(zip(box.lower, box.upper, strict=True))
        )
        tables = [
            Table("Unsafe conditions", ["case#", "condition="], unsafe),
            Table("Input boxes", ["case#", "box#", "side="], sides),
            layers_table(claim.model),
        ]
        formula = "for each case, and every X in one of its boxes, with Y = N(X): none of its unsafe conditions is met"
        return Section("The claim in formulas", formulas=[formula], tables=tables)

    @cached_property
    def focus(self) -> tuple[int, int, Array]:
        """The case, the box and the point to show: the counterexample, or else the leaf nearest to failing."""
        cases = self.claim.safety
        if self.report.verdict == "violated":
            point = np.array((self.certificate.counterexample or {})["input"], float)
            outside = [np.maximum(case.boxes.lo - point, point - case.boxes.hi).max(1).clip(0) for case in cases]
            distances = np.array([each.min() for each in outside])
            nearest = np.flatnonzero(distances == distances.min()).tolist()
            number = next((n for n in nearest if Clearance(cases[n])(point) <= 0), nearest[0])
            return number, int(outside[number].argmin()), point
        for leaf in (*self.survey.failing, *self.survey.tightest):
            if leaf.obligation < len(cases):
                tree = self.trees[leaf.obligation]
                box = np.searchsorted(tree.box_ends, tree.start[leaf.step], side="right")
                whole = cases[leaf.obligation].boxes[box]
                return leaf.obligation, int(box), np.clip(leaf.middle, whole.lo, whole.hi)
        return 0, 0, cases[0].boxes.midpoint()[0]

    def _plane(self) -> Plane | None:
        """Through the focus, along the inputs that are split most, and then the widest."""
        number, box, point = self.focus
        whole, splits = self.claim.safety[number].boxes[box], np.zeros(len(point))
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
        entries, caption = [], f"Box {box + 1} of case {number + 1}. Blue inputs are safe, and red ones unsafe."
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
        whole, model = self.claim.safety[number].boxes[box], self.claim.model
        middle = whole.midpoint()
        if as_image(model, point) is None:
            pictures = self._slice("counterexample")
        else:
            figure = pairs_figure(model, middle[None], point[None], [("middle of the box", "counterexample")])
            pictures = [Picture("counterexamples", figure, "The change is magnified.")]
        tables = [
            Table(
                title,
                ["", "at the middle of the box#", "at the counterexample#"],
                ((f"{letter}_{i}", f"{a:.7g}", f"{b:.9g}") for i, (a, b) in enumerate(pair.T)),
                note,
            )
            for title, letter, pair, note in (
                ("Inputs", "X", np.stack([middle, point]), "The certificate holds the exact point."),
                ("Outputs", "Y", Evaluator(self.claim.output)(np.stack([middle, point])), "Computed in float64."),
            )
        ]
        return Section("The counterexample", pictures=pictures, tables=tables)


def _sign(strict: bool) -> str:
    return "<" if strict else "≤"

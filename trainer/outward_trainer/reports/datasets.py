"""The page of a classifier on a data set: accuracies by class, and counterexamples."""

from functools import cached_property

import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter

from outward.claims.claim import exactly
from outward.claims.networks.dataset import DatasetClaim
from outward.kernel.arithmetic.rounding import Array
from outward_trainer.reports.content import Pair, Picture, Section, Table
from outward_trainer.reports.evaluation import Evaluator
from outward_trainer.reports.images import pair_png, pairs_figure
from outward_trainer.reports.networks import layers_table
from outward_trainer.reports.style import AMBER, GREEN, MUTED, RED, legend_below, name_axes, panels
from outward_trainer.reports.view import Part, View

OUTCOMES = {"certified": GREEN, "undecided": AMBER, "has a counterexample": RED, "misclassified": MUTED}
CERTIFIED, UNDECIDED, ATTACKED, WRONG = range(4)
LARGE_PAIRS = 6
MOST_PAIRS, GALLERY_BYTES = 5000, 3 * 2**20
BATCH = 256


class DatasetView(View):
    claim: DatasetClaim
    subject = "robust accuracy of a classifier"

    def parts(self) -> list[Part]:
        return [self.by_class, self.counterexamples, self.statement]

    def statement(self) -> Section:
        claim = self.claim
        clipped = f" and x′ in [{', '.join(map(exactly, claim.valid_range))}]ⁿ" if claim.valid_range else ""
        formulas = [
            f"for each certified image x with label y, and every x′ with ‖x′ − x‖∞ ≤ {exactly(claim.radius)}{clipped}:",
            "    N(x′)[y] > N(x′)[k]  for every other class k",
            f"x is the stored image over {exactly(claim.divisor)}",
        ]
        return Section("The claim in formulas", formulas=formulas, tables=[layers_table(claim.model)])

    def name(self, place: int) -> str:
        """A class as the model names it. The text is the certificate's author's, so it is quoted and kept short."""
        labels = self.claim.classifier.labels
        return ascii(labels[place])[:24] if labels and place < len(labels) else str(place)

    @cached_property
    def checked(self) -> Array:
        """Which of the counterexamples given are real."""
        claim = self.claim
        if self.report or not len(claim.refuted):
            return np.ones(len(claim.refuted), bool)
        return claim.are_counterexamples(claim.refuted, claim.counterexamples)

    def by_class(self) -> Section:
        claim, outcome = self.claim, np.full(len(self.claim.labels), CERTIFIED)
        others = np.setdiff1d(np.arange(len(outcome)), claim.certified)
        right, wrong = claim.decided(others)
        outcome[others] = UNDECIDED
        outcome[claim.refuted[self.checked]] = ATTACKED
        outcome[others[wrong]] = WRONG
        places, row = np.unique(claim.labels, return_inverse=True)
        classes = list(map(self.name, places))
        counts = np.zeros((len(classes), len(OUTCOMES)), int)
        np.add.at(counts, (row, outcome), 1)
        clean = counts[:, CERTIFIED] + np.bincount(row[others[right]], minlength=len(classes))
        first = "certified" if self.report else "claimed"
        rows = (
            (label, f"{each.sum():,}", *(f"{1000 * n // each.sum() / 10:.1f}%" for n in (correct, *each)))
            for label, correct, each in zip(
                ["all", *classes], [clean.sum(), *clean], [counts.sum(0), *counts], strict=True
            )
        )
        names = [first, *list(OUTCOMES)[1:]]
        table = Table(
            "By class",
            ["class", "images#", "clean#", *(f"{name}#" for name in names)],
            rows,
            "Shares are rounded down.",
        )
        text = "" if self.report else "The proof fails, so the images that it lists as robust are only claimed to be."
        return Section("Accuracy", text, pictures=[_bars(classes, counts, names)], tables=[table])

    def counterexamples(self) -> Section:
        claim, predict = self.claim, Evaluator(self.claim.output)
        numbers, points = claim.refuted[self.checked], claim.counterexamples[self.checked].astype(float)
        if not len(numbers):
            return Section("Counterexamples", "The certificate holds no checked counterexample.")
        originals, labels = claim.images[numbers[:MOST_PAIRS]] / float(claim.divisor), claim.labels[numbers]
        gallery, rivals, room = list[Pair](), list[int](), GALLERY_BYTES
        for i, original in enumerate(originals):
            if room < 0 or (i >= LARGE_PAIRS and not self.budget.left()):
                break
            if i % BATCH == 0:
                scores = predict(points[i : i + BATCH])
                scores[np.arange(len(scores)), labels[i : i + BATCH]] = -np.inf
                rivals += scores.argmax(1).tolist()
            caption = f"image {numbers[i]}: {self.name(labels[i])} → {self.name(rivals[i])}"
            gallery.append(Pair(pair_png(claim.model, original, points[i]), caption))
            room -= len(gallery[-1].png)
        titles = [
            (f"image {numbers[i]}, class {self.name(labels[i])}", f"taken for {self.name(rivals[i])}")
            for i in range(len(gallery))
        ]
        figure = pairs_figure(claim.model, originals, points, titles[:LARGE_PAIRS])
        caption = "Each original, the input within the radius that loses its label, and the change, magnified."
        text = f"Counterexamples that the checker confirmed: {len(numbers):,}."
        text += f" The first {len(gallery):,} are shown." * (len(gallery) < len(numbers))
        pictures = [Picture("counterexamples", figure, caption)]
        return Section("Counterexamples", text, pictures=pictures, gallery=gallery if gallery[LARGE_PAIRS:] else ())


def _bars(classes: list[str], counts: Array, names: list[str]) -> Picture:
    figure, (axes,) = panels(height=2.9)
    shares = counts / counts.sum(1, keepdims=True)
    tops, edges = shares.cumsum(1), (np.arange(len(classes))[:, None] + [-0.42, 0.42]).ravel()
    for name, colour, top, share in zip(names, OUTCOMES.values(), tops.T, shares.T, strict=True):
        # One outline with gaps, since a rectangle for each of thousands of classes is slow.
        heights, bases = (np.column_stack([end, np.full(len(end), np.nan)]).ravel()[:-1] for end in (top, top - share))
        axes.stairs(heights, edges, baseline=bases, fill=True, color=colour, label=name)
    ticks = [int(t) for t in MaxNLocator(20, integer=True).tick_values(0, len(classes)) if 0 <= t < len(classes)]
    axes.set_xticks(ticks, [classes[tick] for tick in ticks], parse_math=False)
    axes.set(xlim=(-0.6, len(classes) - 0.4), ylim=(0, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    name_axes(axes, "class", "share of its images")
    legend_below(figure)
    return Picture("classes", figure, "What is known of each class's images.")

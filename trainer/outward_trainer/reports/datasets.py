"""The page of a model on a data set: accuracies or radii, each sample's result, and counterexamples."""

from fractions import Fraction
from functools import cached_property

import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter

from outward.interface.certificates import exactly
from outward.interface.graphs import Array, Interval
from outward.interface.networks import DatasetClaim
from outward_trainer.accuracy.results import CERTIFIED, RESULTS, class_names, results, rows
from outward_trainer.reports.content import Pair, Picture, Section, Table, listed
from outward_trainer.reports.evaluation import Evaluator
from outward_trainer.reports.images import pair_png, pairs_figure
from outward_trainer.reports.networks import layers_table
from outward_trainer.reports.style import AMBER, GREEN, MUTED, RED, legend_below, name_axes, panels
from outward_trainer.reports.view import Part, View

COLOURS = (GREEN, AMBER, RED, MUTED)  # of RESULTS
LARGE_PAIRS = 6
MOST_PAIRS, GALLERY_BYTES = 5000, 3 * 2**20
MOST_SAMPLES, MOST_CHANGES = 2000, 8
BATCH = 256


class DatasetView(View):
    claim: DatasetClaim

    @property
    def subject(self) -> str:  # type: ignore[override]
        if self.claim.other_model:
            return "comparison of two models on samples"
        model = "classifier" if self.claim.tolerance is None else "regression"
        return f"robust accuracy of a {model}" if self.claim.radii is None else f"{model}'s robust radii"

    def parts(self) -> list[Part]:
        first = self.by_class if self.claim.radii is None else self.radii
        return [first, self.counterexamples, self.each_sample, self.statement]

    def statement(self) -> Section:
        claim, features = self.claim, self.claim.features
        clipped = f" and x′ in [{', '.join(map(exactly, claim.valid_range))}]ⁿ" if claim.valid_range else ""
        change = "‖(x′ − x)/scales‖" if features else "‖x′ − x‖"
        radius = exactly(claim.radius) if claim.radii is None else "its own radius"
        if claim.tolerance is not None:
            reference = "M(x′)" if claim.other_model else "y"
            goal = f"|N(x′)[k] − {reference}[k]| ≤ {exactly(claim.tolerance)}  for every output k"
        else:
            goal = "N(x′)[y] > N(x′)[k]  for every other class k" + ", and likewise for M" * bool(claim.other_model)
        formulas = [
            f"for each certified {claim.noun} x with label y, and every x′ with {change}{'₂' if claim.norm else '∞'} "
            f"≤ {radius}{clipped}{' and each feature in its range' * bool(features)}:",
            f"    {goal}",
            f"x is the stored {claim.noun} over {exactly(claim.divisor)}",
        ]
        tables = list(map(layers_table, claim.models))
        if features:
            entries = (
                (
                    features.name(i),
                    exactly(scale) if scale else "frozen",
                    *("" if e is None else exactly(e) for e in ends),
                )
                for i, (scale, *ends) in enumerate(zip(features.scales, features.lower, features.upper, strict=True))
            )
            tables.insert(0, Table("Features", ["name", "scale#", "low#", "high#"], entries))
        return Section("The claim in formulas", formulas=formulas, tables=tables)

    @cached_property
    def classes(self) -> list[str]:
        """The text may be the certificate's author's, so it is quoted and kept short."""
        if self.claim.tolerance is not None:
            return ["all"]
        return [
            name if name.isdecimal() and name.isascii() else ascii(name)[:24]
            for name in class_names(self.claim, self.own)
        ]

    @property
    def caveat(self) -> str:
        return (
            ""
            if self.report
            else f"The verdict is not `holds`, so the {self.claim.noun}s listed as robust are only claimed to be."
        )

    def by_class(self) -> Section:
        claim = self.claim
        places, row = np.unique(claim.labels, return_inverse=True)
        classes, counts = [self.classes[place] for place in places], np.zeros((len(places), len(RESULTS)), int)
        np.add.at(counts, (row, results(claim)), 1)
        clean = np.bincount(row[claim.outcomes.right], minlength=len(classes))
        entries = [
            (label, f"{each.sum():,}", *(f"{1000 * n // each.sum() / 10:.1f}%" for n in (correct, *each)))
            for label, correct, each in zip(
                ["all", *classes], [clean.sum(), *clean], [counts.sum(0), *counts], strict=True
            )
        ]
        wrong = "misclassified" if claim.tolerance is None and not claim.other_model else RESULTS[-1]
        names = ["certified" if self.report else "claimed", *RESULTS[1:-1], wrong]
        head = ["class", f"{claim.noun}s#", "clean#", *(f"{name}#" for name in names)]
        table = Table("By class", head, entries if claim.tolerance is None else entries[:1], "Each is rounded down.")
        return Section("Accuracy", self.caveat, pictures=[_bars(classes, counts, names)], tables=[table])

    def radii(self) -> Section:
        (lower, upper), greatest = self.claim.brackets(), float(self.claim.radius)
        figure, (axes,) = panels(height=2.9)
        widest = min(max(lower.max(), upper[np.isfinite(upper)].max(initial=0)) * 1.05, greatest) or 1.0
        grid = np.linspace(0, widest, 400)[1:]
        certified = 1 - np.searchsorted(np.sort(lower), grid, "left") / len(lower)
        unrefuted = 1 - np.searchsorted(np.sort(upper), grid, "right") / len(upper)
        axes.fill_between(grid, certified, color=GREEN, step="pre", label="certified" if self.report else "claimed")
        axes.fill_between(grid, certified, unrefuted, color=AMBER, step="pre", label="undecided")
        axes.set(xlim=(0, widest), ylim=(0, 1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        name_axes(axes, "radius", "robust accuracy")
        legend_below(figure)
        caption = "At each radius, the true robust accuracy lies in the undecided band."
        return Section("Radii", self.caveat, pictures=[Picture("radii", figure, caption)])

    def each_sample(self) -> Section:
        def cells(row: dict) -> list[object]:
            claimed = {RESULTS[CERTIFIED]: "claimed"} if not self.report else {}
            row["result"] = claimed.get(row["result"], row["result"])
            return ["" if cell is None else cell for cell in row.values()]

        head = [
            "number#",
            "name",
            "label",
            "result",
            f"{'certified' if self.report else 'claimed'} radius#",
            "refuted radius#",
        ]
        note = "`certify report --table` writes them all as a CSV file."
        table = Table("Results", head, map(cells, rows(self.claim, self.own)), note, MOST_SAMPLES)
        return Section(f"Each {self.claim.noun}", tables=[table])

    def counterexamples(self) -> Section:
        claim, checked = self.claim, self.claim.outcomes.checked
        numbers, points = claim.refuted[checked], claim.counterexamples[checked][:MOST_PAIRS].astype(float)
        if not len(numbers):
            return Section("Counterexamples", "The certificate holds no checked counterexample.")
        text = f"Counterexamples that the checker confirmed: {len(numbers):,}."
        if claim.features and claim.features.names:
            entries = (
                (number, self._changes(number, point), self._result_at(number, point))
                for number, point in zip(numbers, points, strict=False)
            )
            return Section("Counterexamples", text, tables=[Table("Changes", ["sample#", "change", "result"], entries)])
        originals, gallery, room = (
            claim.images[numbers[:MOST_PAIRS]] / float(claim.divisor),
            list[Pair](),
            GALLERY_BYTES,
        )
        titles = []
        for i, (number, original, point) in enumerate(zip(numbers, originals, points, strict=False)):
            if room < 0 or (i >= LARGE_PAIRS and not self.budget.left()):
                break
            if i % BATCH == 0:
                values = self._values(numbers[: len(points)][i : i + BATCH], points[i : i + BATCH])
            result, label = self._in_words(number, values[i % BATCH]), self.classes[claim.labels[number]]
            if claim.tolerance is None and not claim.other_model:
                caption, title = (
                    f"image {number}: {label} → {result}",
                    (f"image {number}, class {label}", f"taken for {result}"),
                )
            else:
                caption, title = f"{claim.noun} {number}: {result}", (f"{claim.noun} {number}", result[:32])
            titles.append(title)
            gallery.append(Pair(pair_png(claim.model, original, point), caption))
            room -= len(gallery[-1].png)
        figure = pairs_figure(claim.model, originals, points, titles[:LARGE_PAIRS])
        caption = "Each original, the input within the radius at which it fails, and the change, magnified."
        text += f" The first {len(gallery):,} are shown." * (len(gallery) < len(numbers))
        pictures = [Picture("counterexamples", figure, caption)]
        return Section("Counterexamples", text, pictures=pictures, gallery=gallery if gallery[LARGE_PAIRS:] else ())

    @cached_property
    def _evaluate(self) -> Evaluator:
        return Evaluator(self.claim.output)

    def _values(self, numbers: Array, points: Array) -> Array:
        return self._evaluate(self.claim.inputs_at(numbers, Interval.of(points)).lo)

    def _result_at(self, number: int, point: Array) -> str:
        return self._in_words(number, self._values(np.array([number]), point[None])[0])

    def _in_words(self, number: int, values: Array) -> str:
        """What goes wrong, from the claim's output at a counterexample."""
        if self.claim.tolerance is not None:
            return f"off by {listed(values)}"
        if self.claim.other_model:
            return " against ".join(self.classes[scores.argmax()] for scores in np.split(values, 2))
        return self.classes[np.where(np.arange(len(values)) == self.claim.labels[number], -np.inf, values).argmax()]

    def _changes(self, number: int, point: Array) -> str:
        """The largest first, each beside its feature's scale."""
        near = self.claim.near
        assert near.features is not None
        original = near.ends(np.array([number]), Fraction(0)).midpoint()[0]
        sizes = np.nan_to_num(np.abs(point - original) / near.scales.hi, posinf=0)
        moved = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        changes = [f"{near.features.name(i)} {original[i]:.6g} → {point[i]:.6g}" for i in moved[:MOST_CHANGES]]
        return ", ".join(changes) + ", …" * (len(moved) > MOST_CHANGES)


def _bars(classes: list[str], counts: Array, names: list[str]) -> Picture:
    figure, (axes,) = panels(height=2.9)
    fractions = counts / counts.sum(1, keepdims=True)
    tops, edges = fractions.cumsum(1), (np.arange(len(classes))[:, None] + [-0.42, 0.42]).ravel()
    for name, colour, top, fraction in zip(names, COLOURS, tops.T, fractions.T, strict=True):
        # One outline with gaps, since a rectangle for each of thousands of classes is slow.
        heights, bases = (
            np.column_stack([end, np.full(len(end), np.nan)]).ravel()[:-1] for end in (top, top - fraction)
        )
        axes.stairs(heights, edges, baseline=bases, fill=True, color=colour, label=name)
    ticks = [int(t) for t in MaxNLocator(20, integer=True).tick_values(0, len(classes)) if 0 <= t < len(classes)]
    axes.set_xticks(ticks, [classes[tick] for tick in ticks], parse_math=False)
    axes.set(xlim=(-0.6, len(classes) - 0.4), ylim=(0, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    name_axes(axes, "class", "fraction")
    legend_below(figure)
    return Picture("classes", figure, "What is known of each class.")

"""The page of a model on a data set: accuracies or radii, each sample's result, and counterexamples."""

from collections.abc import Iterator
from fractions import Fraction
from functools import cached_property

import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter

from outward.interface.certificates import exactly, in_quotes
from outward.interface.commands import ANSWERS, label, plain
from outward.interface.graphs import Array, Interval
from outward.interface.networks import DatasetClaim
from outward_trainer.accuracy.results import CERTIFIED, RESULTS, class_names, results, rows
from outward_trainer.prover.evaluator import Evaluator
from outward_trainer.reports.content import Formulas, Pair, Picture, Section, Statement, Table, gauge, listed
from outward_trainer.reports.images import pair_png, pairs_figure
from outward_trainer.reports.networks import layers_tables
from outward_trainer.reports.style import AMBER, GREEN, MUTED, RED, legend_below, name_axes, panels
from outward_trainer.reports.typesetting import typeset
from outward_trainer.reports.view import Part, View

COLOURS = (GREEN, AMBER, RED, MUTED)  # of RESULTS
LARGE_PAIRS = 6
MOST_PAIRS, GALLERY_BYTES = 5000, 3 * 2**20
MOST_SAMPLES, MOST_CHANGES = 2000, 8
BATCH = 64
MEANINGS = {
    "clean_accuracy": "shown to be right with no change to the input",
    "certified_accuracy": "proved to be right under every allowed change",
    "refuted_accuracy": "wrong as they stand, or under a change that the checker confirmed",
    "undecided_images": "neither proved nor refuted",
    "undecided_samples": "neither proved nor refuted",
    "median_radius": "the median distance to the nearest failure lies in this range",
}


class DatasetView(View):
    claim: DatasetClaim

    @property
    def topic(self) -> str:
        if self.claim.other_model:
            return "comparison of two models on samples"
        model = "classifier" if self.claim.tolerance is None else "regression"
        return f"robust accuracy of a {model}" if self.claim.radii is None else f"{model}'s robust radii"

    def parts(self) -> list[Part]:
        spread = [self.radii] if self.claim.radii is not None else [self.by_class] * (self.claim.tolerance is None)
        answered = [self.answers] * bool(self.report.details)
        return [*answered, self.statement, *spread, self.counterexamples, self.each_sample]

    def answers(self) -> Section:
        rows = []
        for key in filter(self.report.details.__contains__, ANSWERS):
            value = self.report.details[key]
            bar = gauge((0, 1), starts=(0, value)) if key.endswith("accuracy") and value else ""
            rows.append((label(key), plain(value, key), bar, MEANINGS.get(key, "")))
        text = f"These figures are of the {self.claim.noun}s in the certificate, and of no others."
        return Section("The answers", text, tables=[Table("In all", ["", "#", "~", ""], rows)])

    def _allowed_changes(self) -> Iterator[Statement]:
        claim, features = self.claim, self.claim.features
        change, radius = "(x′ - x)/s" if features else "x′ - x", exactly(claim.radius) if claim.radii is None else "r"
        stored = f", as stored and divided by {exactly(claim.divisor)}" * (claim.divisor != 1)
        meaning = f"x is the {claim.noun}{stored}, and x′ is a changed copy. "
        meaning += "The change's Euclidean length is limited." if claim.norm else "The change to each input is limited."
        meaning += " It is measured in each feature's scale s, and a frozen feature does not change." * bool(features)
        meaning += f" Each {claim.noun} has its own radius r." * (claim.radii is not None)
        yield Statement(typeset(f"""⟦{change}⟧↓{2 if claim.norm else '"∞"'} <= {radius}"""), meaning)
        if claim.valid_range:
            low, high = map(exactly, claim.valid_range)
            yield Statement(typeset(f"{low} <= x′↓i <= {high}"), "Each input stays in its valid range.")
        if features and any(end is not None for end in (*features.lower, *features.upper)):
            yield Statement(typeset('"low"↓i <= x′↓i <= "high"↓i'), "Each feature stays in its range.")

    def _goals(self) -> Iterator[Statement]:
        claim = self.claim
        if claim.tolerance is not None:
            reference, name = ("M(x′)", "that of the other model M") if claim.other_model else ("y", "its target")
            formula = f"abs(N(x′)↓k - {reference}↓k) <= {exactly(claim.tolerance)}"
            yield Statement(typeset(formula), f"Each output k of the model N stays near {name}.")
            return
        for model in "NM"[: len(claim.models)]:
            meaning = f"The model {model} scores the label y above every other class k."
            yield Statement(typeset(f"{model}(x′)↓y > {model}(x′)↓k"), meaning)

    def statement(self) -> Section:
        claim, features = self.claim, self.claim.features
        formulas = [
            Formulas(f"For each certified {claim.noun}, and every change with", list(self._allowed_changes())),
            Formulas("it is proved that" if self.report else "it is claimed, not proved, that", list(self._goals())),
        ]
        tables = layers_tables(claim.models)
        if features:
            scales = (exactly(scale) if scale else "frozen" for scale in features.scales)
            ends = (("" if end is None else exactly(end) for end in side) for side in (features.lower, features.upper))
            entries = zip(map(features.name, range(len(features.scales))), scales, *ends, strict=True)
            tables.insert(0, Table("Features", ["name", "scale#", "low#", "high#"], entries))
        return Section("The claim in formulas", formulas=formulas, tables=tables)

    @cached_property
    def classes(self) -> list[str]:
        """The text may be the certificate's author's, so it is quoted and kept short."""
        names = class_names(self.claim, self.own)
        return [name if name.isdecimal() and name.isascii() else in_quotes(name, 22) for name in names]

    @property
    def caveat(self) -> str:
        if self.report:
            return ""
        return f"The verdict is not `holds`, so the {self.claim.noun}s listed as robust are only claimed to be."

    def by_class(self) -> Section:
        claim = self.claim
        places, row = np.unique(claim.labels, return_inverse=True)
        classes, counts = [self.classes[place] for place in places], np.zeros((len(places), len(RESULTS)), int)
        np.add.at(counts, (row, results(claim)), 1)
        clean = np.bincount(row[claim.outcomes.right], minlength=len(classes))
        entries = [
            (name, f"{each.sum():,}", *(f"{1000 * n // each.sum() / 10:.1f}%" for n in (correct, *each)))
            for name, correct, each in zip(
                ["all", *classes], [clean.sum(), *clean], [counts.sum(0), *counts], strict=True
            )
        ]
        wrong = RESULTS[-1] if claim.other_model else "misclassified"
        names = ["certified" if self.report else "claimed", *RESULTS[1:-1], wrong]
        head = ["class", f"{claim.noun}s#", "clean#", *(f"{name}#" for name in names)]
        table = Table("By class", head, entries, "Each is rounded down.")
        return Section("Each class", self.caveat, pictures=[_bars(classes, counts, names)], tables=[table])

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
        robust = "certified" if self.report else "claimed"

        def cells(row: dict) -> list[object]:
            row["result"] = robust if row["result"] == RESULTS[CERTIFIED] else row["result"]
            return ["" if cell is None else cell for cell in row.values()]

        head = ["number#", "name", "label", "result", f"{robust} radius#", "refuted radius#"]
        note = "`certify report --table` writes them all as a CSV file."
        table = Table("Results", head, map(cells, rows(self.claim, self.own)), note, MOST_SAMPLES)
        return Section(f"Each {self.claim.noun}", tables=[table])

    def counterexamples(self) -> Section:
        """Named features get a table of their changes, and anything else gets pictures."""
        claim, checked = self.claim, self.claim.outcomes.checked
        if not (count := int(checked.sum())):
            return Section("Counterexamples", "The certificate holds no checked counterexample.")
        shown = np.flatnonzero(checked)[:MOST_PAIRS]
        numbers, points = claim.refuted[shown], claim.counterexamples[shown]
        text = f"Counterexamples that the checker confirmed: {count:,}."
        found = zip(numbers, points, self._failures(numbers, points), strict=True)
        if claim.features and claim.features.names:
            entries = ((number, self._changes(number, point), failure) for number, point, failure in found)
            return Section("Counterexamples", text, tables=[Table("Changes", ["sample#", "change", "result"], entries)])
        gallery, titles, room = list[Pair](), [], GALLERY_BYTES
        for number, point, failure in found:
            caption, title = self._captions(number, failure)
            titles.append(title)
            gallery.append(Pair(pair_png(claim.model, self._originals(number), point), caption))
            room -= len(gallery[-1].png)
            if room < 0 or (len(gallery) >= LARGE_PAIRS and not self.budget.left()):
                break
        figure = pairs_figure(claim.model, self._originals(numbers[:LARGE_PAIRS]), points, titles[:LARGE_PAIRS])
        caption = "Each original, the input within the radius at which it fails, and the change, magnified."
        text += f" The first {len(gallery):,} are shown." * (len(gallery) < count)
        pictures = [Picture("counterexamples", figure, caption)]
        return Section("Counterexamples", text, pictures=pictures, gallery=gallery if gallery[LARGE_PAIRS:] else ())

    def _originals(self, numbers: Array | int) -> Array:
        return self.claim.images[numbers] / float(self.claim.divisor)

    def _captions(self, number: int, failure: str) -> tuple[str, tuple[str, str]]:
        """A counterexample's line in the gallery, and the titles of its two large pictures."""
        claim, sample = self.claim, f"{self.claim.noun} {number}"
        if claim.tolerance is not None or claim.other_model:
            return f"{sample}: {failure}", (sample, failure[:32])
        name = self.classes[claim.labels[number]]
        return f"{sample}: {name} → {failure}", (f"{sample}, class {name}", f"taken for {failure}")

    def _failures(self, numbers: Array, points: Array) -> Iterator[str]:
        """For each counterexample. They are evaluated a batch at a time, since most may never be shown."""
        evaluate = Evaluator(self.claim.output)
        for start in range(0, len(numbers), BATCH):
            batch = slice(start, start + BATCH)
            inputs = self.claim.inputs_at(numbers[batch], Interval.of(points[batch].astype(float)))
            yield from map(self._in_words, numbers[batch], evaluate(inputs.lo))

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

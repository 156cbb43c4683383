"""A user's question, as flags or keywords. `certify` makes its claim from them, and `check` demands the same claim."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from enum import Enum
from fractions import Fraction
from typing import Any

from outward.claims.networks.lowering import input_size
from outward.claims.networks.model import Model
from outward.claims.networks.neighbourhoods import Features
from outward.claims.networks.questions import Agreement, Monotone, OutputRange, Question, Sides, output_count
from outward.claims.networks.two_models import label_scores
from outward.errors import InputError, at, require
from outward.formats.feature_tables import Ends, Feature, pairs, read_box, read_features
from outward.formats.labelled_images import LabelledImages, read_labelled_images
from outward.formats.sample_tables import Columns, find, matches
from outward.formats.samples import is_path, read_samples
from outward.kernel.graph.numbers import parse_number

Number = str | int | float | Fraction  # a float stands for its shortest decimal
Names = str | Sequence[str]  # text lists them as a row of a CSV file does


class Usual(Enum):
    RANGE = "0 to 1 for images, and none for a table"


USUAL_RANGE: Any = Usual.RANGE


def exact(flag: str, number: Number) -> Fraction:
    with at(flag):
        return parse_number(str(number))


def names(given: Names | None) -> list[str]:
    if isinstance(given, str):
        return [
            name.strip() for name in next(csv.reader([" ".join(given.splitlines())], skipinitialspace=True)) or [""]
        ]
    return [] if given is None else list(map(str, given))


@dataclass(frozen=True, kw_only=True)
class Options:
    arithmetic: str | None = None
    tolerance: Number | None = None
    # About samples.
    data: Any = None  # see `read_samples`
    eps: Number | None = None
    norm: str | None = None
    divisor: Number | None = None
    valid_range: tuple[Number, Number] | None = USUAL_RANGE
    holdout: int | None = None
    label: Names | None = None
    ignore: Names | None = None
    classes: Names | None = None
    features: Any = None  # see `read_features`
    frozen: Names | None = None
    # About a box.
    box: Any = None  # see `read_box`
    bounds: Any = None  # on the outputs; see `pairs`
    margin: Number | None = None
    threshold: Number | None = None
    increasing: str | int | None = None
    decreasing: str | int | None = None
    output_index: int | None = None
    step: Number | None = None

    def require_consistent(self) -> None:
        """No option may be passed over in silence."""
        require(self.arithmetic in (None, "real", "float32"), "--arithmetic is real or float32")
        require(self.norm in (None, "linf", "l2"), "--norm is linf or l2")
        for name in ("eps", "divisor", "tolerance", "margin", "threshold", "step"):
            self.exact(name)
        described = self.given("divisor", "holdout", "valid_range")
        require(self.data is not None or not described, "--divisor, --range, --unclipped and --holdout need --data")
        for options, needs in (
            (("label", "ignore", "classes", "features", "frozen"), ("data",)),
            (("norm",), ("data", "eps")),
            (("tolerance",), ("data", "eps", "box")),
            (("bounds", "margin", "threshold", "increasing", "decreasing"), ("box",)),
            (("output_index", "step"), ("increasing", "decreasing")),
        ):
            for name in self.given(*options):
                require(self.given(*needs), f"{flag(name)} needs {' or '.join(map(flag, needs))}")
        require(self.box is None or not self.given("data", "eps"), "--box is in place of --data and --eps")
        require(len(self.given("increasing", "decreasing")) < 2, "give --increasing or --decreasing, and not both")

    def given(self, *chosen: str) -> list[str]:
        """Those of the options named that the user has set."""
        return [f.name for f in fields(self) if f.name in chosen and getattr(self, f.name) is not f.default]

    def exact(self, name: str) -> Fraction | None:
        value = getattr(self, name)
        return None if value is None else exact(flag(name), value)

    def read_samples(self) -> LabelledImages:
        """The test samples; or with `holdout`, so many from the end of the training part."""
        if self.holdout is None:
            labels = None if self.label is None else names(self.label)
            return read_samples(self.data, Columns(labels, names(self.ignore)))
        has_parts = is_path(self.data) and not self.given("label", "ignore")
        require(has_parts, "--holdout needs a data set with a training part")
        training = read_labelled_images(self.data, "train")
        require(0 < self.holdout <= len(training), f"{self.data}: it has no {self.holdout} training images to hold out")
        return training[-self.holdout :]

    def read_changes(self, data: LabelledImages) -> "Changes":
        """An input that is no column of a table is named by its number, counted from 0 in the model's order."""
        radius, ends = self.exact("eps"), self._valid_range(data)
        if not (data.columns or self.given("features", "frozen")):
            return Changes(radius, ends, None)
        known = data.columns or list(map(str, range(data.images[0].size)))
        entries = self._feature_entries(known)
        default = Fraction(1)
        if any(entry.radius for entry in entries):  # then the scales are the radii themselves
            lacking = [name for name, entry in zip(known, entries, strict=True) if entry.radius is None]
            require(radius is not None or not lacking, f"{lacking[:20]} have no radius; give each one, or give --eps")
            require(radius is None or lacking, "--eps means nothing here, since each feature has a radius of its own")
            radius, default = Fraction(1), radius or Fraction(0)
        low, high = ends or (None, None)
        features = Features(
            tuple(default if entry.radius is None else entry.radius for entry in entries),
            tuple(low if entry.low is None else entry.low for entry in entries),
            tuple(high if entry.high is None else entry.high for entry in entries),
            data.columns,
        )
        require(any(features.scales), "every feature is frozen; for no change at all, give --eps 0")
        return Changes(radius, None, features)

    def _valid_range(self, data: LabelledImages) -> Ends | None:
        given = self.valid_range
        if given is USUAL_RANGE:
            given = None if data.columns else (0, 1)
        if given is None:
            return None
        is_pair = not isinstance(given, str) and hasattr(given, "__len__") and len(given) == 2
        require(is_pair, "--range needs a low and a high end")
        return exact("--range", given[0]), exact("--range", given[1])

    def _feature_entries(self, known: Sequence[str]) -> list[Feature]:
        """What --features and --frozen say of each input."""
        entries = [Feature()] * len(known)
        listed = {} if self.features is None else read_features(self.features)
        with at("--features"):
            places = [find(name, known, "feature") for name in listed]
            require(len(set(places)) == len(places), "a feature is listed twice")
        for place, entry in zip(places, listed.values(), strict=True):
            entries[place] = entry
        with at("--frozen"):
            for place in (find(name, known, "feature") for name in names(self.frozen)):
                entries[place] = entries[place]._replace(radius=Fraction(0))
        return entries

    def read_sides(self) -> Sides:
        with at("--box"):
            sides, known = read_box(self.box)
        return Sides(tuple(lo for lo, _ in sides), tuple(hi for _, hi in sides), known)

    def question(self, sides: Sides, models: Sequence[Model]) -> Question:
        """One side stands for all, as does one pair of bounds. A range has no bounds unless the user gives them."""
        if len(sides.lower) == 1 and not sides.names:
            sides = Sides(sides.lower * input_size(models[0]), sides.upper * input_size(models[0]))
        if len(models) == 2:
            return self._agreement(sides, *models)
        if self.given("increasing", "decreasing"):
            return self._monotone(sides, output_count(models[0]))
        return self._output_range(sides, output_count(models[0]))

    def _agreement(self, sides: Sides, first: Model, second: Model) -> Agreement:
        self._require_unused("two models", "bounds", "increasing", "decreasing")
        tolerance, margin = self.exact("tolerance"), self.exact("margin") or None
        if tolerance is not None or len(first.outputs) == len(second.outputs) == 1:
            return Agreement(sides, tolerance, margin, self.exact("threshold"))
        self._require_unused("models that return their labels", "threshold")
        scores = label_scores(first, second)
        return Agreement(sides, None, margin, scores.threshold, scores.gap)

    def _monotone(self, sides: Sides, outputs: int) -> Monotone:
        self._require_unused("monotonicity", "bounds", "margin", "threshold")
        is_chosen = self.output_index is not None or outputs == 1
        require(is_chosen, f"choose one of the {outputs} outputs with --output-index")
        rises = self.increasing is not None
        known = sides.names or list(map(str, range(len(sides.lower))))
        feature = find(str(self.increasing if rises else self.decreasing), known, "feature")
        step, tolerance = (self.exact(name) or Fraction(0) for name in ("step", "tolerance"))
        return Monotone(sides, feature, int(self.output_index or 0), rises, step, tolerance)

    def _output_range(self, sides: Sides, outputs: int) -> OutputRange:
        self._require_unused("a range", "tolerance", "margin", "threshold")
        with at("--bounds"):
            bounds = [] if self.bounds is None else pairs(self.bounds)
            bounds = bounds * outputs if len(bounds) == 1 else bounds
            require(len(bounds) in (0, outputs), f"the model has {outputs} outputs, not {len(bounds)}")
        return OutputRange(sides, tuple(lo for lo, _ in bounds), tuple(hi for _, hi in bounds))

    def _require_unused(self, question: str, *options: str) -> None:
        if given := self.given(*options):
            raise InputError(f"{flag(given[0])} means nothing for {question}")

    def usual_arithmetic(self) -> str:
        """Rounding makes almost no model monotone at its smallest steps, so that question is about the reals."""
        return self.arithmetic or ("real" if self.given("increasing", "decreasing") else "float32")


@dataclass(frozen=True)
class Changes:
    """The keys of a data set's claim that say how a sample may change."""

    radius: Fraction | None  # None if the user gives none
    valid_range: tuple[Fraction, Fraction] | None
    features: Features | None


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def in_model_order(data: LabelledImages, ports: Sequence[str]) -> LabelledImages:
    if not data.columns or (order := _order_by_name(data.columns, ports)) is None:
        return data
    return replace(data, images=data.images[:, order], columns=tuple(data.columns[i] for i in order))


def sides_in_model_order(sides: Sides, ports: Sequence[str]) -> Sides:
    if not sides.names or (order := _order_by_name(sides.names, ports)) is None:
        return sides
    lower, upper = (tuple(ends[i] for i in order) for ends in (sides.lower, sides.upper))
    return Sides(lower, upper, tuple(sides.names[i] for i in order))


def _order_by_name(features: Sequence[str], ports: Sequence[str]) -> list[int] | None:
    """A model may have an input for each feature, by name. None if it takes the features as they stand."""
    if len(ports) != len(features):
        return None
    found = [matches(port, features) for port in ports]
    order = [places[0] for places in found if len(places) == 1]
    if len(set(order)) == len(ports):
        return order
    for number, (port, places) in enumerate(zip(ports, found, strict=True)):
        require(
            not places or number in places,
            f"{port!r} is input {number} of the model, and stands elsewhere among the features; "
            f"name or order them as the model does: {list(ports)[:30]}",
        )
    return None

"""The part of a page that is about the proof: its size, its rules and its tightest leaves."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import FuncFormatter, MaxNLocator

from outward.interface.graphs import Array
from outward.interface.proofs import CASES, FIRST_RULE, OPEN, SPLIT, Cells, Tighten, Tree
from outward_trainer.prover.budget import Budget
from outward_trainer.reports.content import Picture, Section, Table, listed
from outward_trainer.reports.style import BLUE, GREEN, MUTED, PURPLE, legend_below, name_axes, panels

SURVEY_WORK = 2**25  # leaves times graph elements
MOST_LEAVES, LEAST_LEAVES = 2**17, 8  # that are looked at: in all, and for each obligation
SHOWN = 8
RULE_COLOURS = {"interval": MUTED, "affine": GREEN, "linear": BLUE, "quadratic": PURPLE}


class Leaf(NamedTuple):
    closed: bool
    bound: float  # -inf where there is none
    obligation: int
    step: int
    rule: str
    middle: list[float]


class Survey:
    """Every leaf of a small proof, and an even sample of a large one. Optional obligations prove nothing."""

    def __init__(self, trees: list[Tree], budget: Budget) -> None:
        self.trees, self.seen = trees, 0
        self.failing: list[Leaf] = []
        self.tightest: list[Leaf] = []
        self.bounds: dict[str, list[Array]] = defaultdict(list)
        needed = {number: tree for number, tree in enumerate(trees) if not tree.space.obligation.optional}
        self.leaves = sum(tree.leaves for tree in needed.values())
        work = sum(tree.leaves * tree.space.size for tree in needed.values())
        fraction = min(SURVEY_WORK / max(work, 1), MOST_LEAVES / max(self.leaves, 1))
        with budget.enforced():
            for number, tree in needed.items():
                if budget.left():
                    self._visit(number, tree, _sample(tree, max(LEAST_LEAVES, int(fraction * tree.leaves))), budget)

    def _visit(self, number: int, tree: Tree, only: Array, budget: Budget) -> None:
        def sampled(cells: Cells) -> Array:
            first = tree.start[cells.label]
            return only.searchsorted(first) < only.searchsorted(first + tree.count[cells.label])

        for cells, rule, closed, bound in tree.walk(sampled):
            self.seen += len(closed)
            self.bounds[rule].append(bound[closed & (bound > 0) & np.isfinite(bound)])
            bound, inputs = np.fmax(bound, -np.inf), slice(tree.space.inputs)
            for kept, chosen in ((self.tightest, closed & np.isfinite(bound)), (self.failing, ~closed)):
                for i in np.flatnonzero(chosen)[np.argsort(bound[chosen], kind="stable")[:SHOWN]]:
                    middle = (cells.lo[i, inputs] / 2 + cells.hi[i, inputs] / 2).tolist()
                    kept.append(Leaf(bool(closed[i]), float(bound[i]), number, int(cells.label[i]), rule, middle))
                kept[:] = sorted(kept, key=_urgency)[:SHOWN]
            if not budget.left():
                return


def _urgency(leaf: Leaf) -> tuple[float, float]:
    return (leaf.bound, leaf.obligation) if leaf.closed else (leaf.obligation, leaf.bound)


def _sample(tree: Tree, count: int) -> Array:
    """A few open leaves are always among them, since those are what a reader looks for."""
    if count >= tree.leaves:
        return np.arange(tree.leaves)
    even = np.linspace(0, tree.leaves - 1, count).astype(np.int64)
    return np.union1d(even, tree.start[np.flatnonzero(tree.proof.actions == OPEN)[:SHOWN]])


def _steps(tree: Tree) -> Counter[str]:
    names = {OPEN: "open", SPLIT: "split", CASES: "cases"}
    names |= {FIRST_RULE + number: rule.kind for number, rule in enumerate(tree.proof.rules)}
    counts = Counter[str]()
    for action, count in enumerate(np.bincount(tree.proof.actions).tolist()):
        counts[names[action]] += count
    return +counts


def _size_row(tree: Tree) -> tuple[str, ...]:
    steps, obligation = _steps(tree), tree.space.obligation
    inner = ("split", "cases", Tighten.kind)
    rules = ", ".join(f"{count:,} {name}" for name, count in steps.most_common() if name not in inner)
    name = obligation.name + " (it may stay open)" * obligation.optional
    return name, f"{obligation.boxes.count():,}", f"{steps.total():,}", f"{tree.leaves:,}", rules


def _leaf_table(title: str, leaves: list[Leaf], survey: Survey, note: str) -> Table:
    rows = (
        (
            survey.trees[leaf.obligation].space.obligation.name,
            leaf.step,
            leaf.rule,
            "none" if leaf.rule == "open" else f"{leaf.bound:.3g}",
            listed(leaf.middle, 5),
        )
        for leaf in leaves
    )
    among = f" Found among {survey.seen:,} of the {survey.leaves:,} leaves." if survey.seen < survey.leaves else ""
    return Table(title, ["obligation", "step#", "rule", "bound#", "middle of the cell="], rows, note + among)


def _histogram(survey: Survey) -> list[Picture]:
    powers = {rule: np.log10(np.concatenate(parts)) for rule, parts in survey.bounds.items() if sum(map(len, parts))}
    if not powers:
        return []
    every = np.concatenate(list(powers.values()))
    high = np.ceil(every.max() + 1e-9)
    low = max(np.floor(every.min()), high - 16)
    figure, (axes,) = panels(height=2.5)
    heaps, colours = [each.clip(low) for each in powers.values()], [RULE_COLOURS.get(rule, MUTED) for rule in powers]
    axes.hist(heaps, 60, range=(low, high), stacked=True, color=colours, label=list(powers), rwidth=0.9)
    axes.xaxis.set(major_locator=MaxNLocator(integer=True), major_formatter=FuncFormatter(lambda x, _: f"{10**x:g}"))
    name_axes(axes, "bound", "leaves")
    legend_below(figure)
    return [Picture("bounds", figure, "How far above zero the closed leaves' bounds are, by rule.")]


def proof_section(survey: Survey) -> Section:
    trees = survey.trees
    steps, leaves = sum(len(tree.proof.actions) for tree in trees), sum(tree.leaves for tree in trees)
    text = (
        f"The checker derives the obligations from the claim. Each has a tree of splits, and each leaf names a rule "
        f"that must close it. Obligations: {len(trees):,}. Steps: {steps:,}. Leaves: {leaves:,}."
    )
    meaning = "A leaf needs a bound above 0, or of 0 where equality is allowed. Each obligation has its own scale."
    if any(leaf.rule == "quadratic" for leaf in survey.tightest):
        meaning += " A quadratic leaf's bound leaves out its semidefinite part, so it is often exactly 0."
    tables = [
        Table("Size and rules", ["obligation", "boxes#", "steps#", "leaves#", "rules"], map(_size_row, trees)),
        _leaf_table("Leaves that fail", survey.failing, survey, "An open leaf is one that the search gave up on."),
        _leaf_table("Tightest leaves", survey.tightest, survey, meaning),
    ]
    return Section("The proof", text, pictures=_histogram(survey), tables=tables)

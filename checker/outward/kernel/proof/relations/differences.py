"""Bounds the difference of two inputs by the terms that compare them (lemma `input-differences`)."""

from fractions import Fraction
from math import isfinite
from typing import NamedTuple

import numpy as np

from outward.errors import require
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array, float_above
from outward.kernel.enclosures.intervals import Bounds, enclose
from outward.kernel.graph.nodes import Node, ancestors
from outward.kernel.proof.relations.forms import ONE, Form, Forms


class Differences(NamedTuple):
    """Input moved[k] is input bases[k] plus a difference within ranges[k]. No input is both moved and a base."""

    moved: Array
    bases: Array
    ranges: Interval


def differences_within(box: Interval, terms: Node, goals: Array, pairs: Array, limits: Array) -> Differences:
    """The ranges hold at each point of the box, (1, inputs), that meets one of the goals, (goals, width).

    `pairs` has rows (moved, base), and `limits` lists terms. A term that some goal lacks bounds nothing.
    """
    require(pairs.shape[1:] == (2,) and limits.ndim == 1, "differences must be pairs, and limits a list")
    moved, bases = pairs.T
    require(((pairs >= 0) & (pairs < box.lo.shape[1])).all(), "a difference names an unknown input")
    once = len(np.unique(moved)) == len(moved) and not np.isin(bases, moved).any()
    require(once, "an input is moved twice, or is both moved and a base")
    ranges = box[0, moved] - box[0, bases]
    for goal in goals:
        limits = np.intersect1d(limits, goal)
    if not len(limits):
        return Differences(moved, bases, ranges)
    source, forms = terms.graph.input, Forms()
    bounds = enclose(ancestors([terms]), {source: box})
    number = {(source, int(i)): k for k, i in enumerate(moved)}
    for term in limits.tolist():
        form = forms.of((terms, term))
        if (k := min((number[atom] for atom in form if atom in number), default=None)) is None:
            continue
        # The term is factor·(moved − base) + rest, and it is at most 0.
        base, rest = (source, int(bases[k])), dict(form)
        factor = rest.pop((source, int(moved[k])))
        rest[base] = rest.get(base, 0) + factor
        if (least := _least(rest, bounds)) is None:
            continue
        reach = float_above(-least / abs(factor))
        if factor > 0:
            ranges.hi[k] = min(ranges.hi[k], reach)
        else:
            ranges.lo[k] = max(ranges.lo[k], -reach)
    # Ends that cross leave no point, and any range holds for none.
    return Differences(moved, bases, Interval(ranges.lo, np.maximum(ranges.lo, ranges.hi)))


def _least(form: Form, bounds: Bounds) -> Fraction | None:
    """A lower bound on a form, unless one of its atoms has no bound."""
    least = Fraction(0)
    for atom, coefficient in form.items():
        if atom is ONE:
            least += coefficient
            continue
        if not isinstance(atom, tuple):
            return None
        node, i = atom
        end = float((bounds[node].lo if coefficient > 0 else bounds[node].hi)[0, i])
        if not isfinite(end):
            return None
        least += coefficient * Fraction(end)
    return least

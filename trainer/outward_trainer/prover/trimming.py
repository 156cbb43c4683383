"""Cuts an unfinished proof down to the part that is worth checking.

Such a proof shows only which fraction of the volume is safe. Most of that lies in a few large cells near the root,
while most of the checker's time would go to small cells, or to a tree on neurons that shows nothing until it is whole.
"""

from itertools import pairwise

import numpy as np

from outward.interface.graphs import Array
from outward.interface.proofs import SPLIT
from outward_trainer.prover.sketch import Sketch, Steps, levels

CHECKED_FRACTION = 0.15  # of the search's time. A step takes at most as long to check as it took to find
LEAST_SECONDS = 1.0


def worth_checking(sketches: list[Sketch], seconds: list[float], total: float) -> list[Sketch]:
    """The sketches of an unfinished claim, which took `seconds` each in a search of `total`. The cheapest go first."""
    allowed, kept = max(LEAST_SECONDS, CHECKED_FRACTION * total), list(sketches)
    for number in np.argsort(seconds).tolist():
        if seconds[number] > allowed:
            kept[number] = trimmed(sketches[number], allowed / seconds[number])
        allowed = max(allowed - seconds[number] * bool(kept[number].steps), 0.0)
    return kept


def trimmed(sketch: Sketch, fraction: float) -> Sketch:
    """Keep at most `fraction` of the steps that apply a rule, the highest first, and only what shows some volume."""
    result = sketch.branch_off()
    if not sketch.steps:
        return result
    rows = [np.array([[-1, 0, 0, 0, 0, 0]])]  # an open leaf
    rows += [_described(steps, sketch.space.inputs) for steps in sketch.steps]
    label, first, arity, is_rule, halves_volume, splits_neuron = np.concatenate(rows).T
    tree = levels(label, first, arity, sketch.space.roots().label)

    def useful_among(present: Array) -> Array:
        whole, useful = np.zeros((2, len(label)), bool)
        below = np.zeros(0, int)
        for level in reversed(tree):
            parent = np.arange(len(level)).repeat(arity[level])
            whole_children, useful_children = (np.bincount(parent, x[below], len(level)) for x in (whole, useful))
            whole[level] = present[level] & (whole_children == arity[level])
            enough = useful_children >= np.where(halves_volume[level], 1, arity[level])
            useful[level] = whole[level] | (present[level] & enough & (splits_neuron[level] == 0))
            below = level
        for level, children in pairwise(tree):
            useful[children] &= useful[level].repeat(arity[level])
        return useful

    kept, order = useful_among(label >= 0), np.concatenate(tree)
    kept[order[(kept * is_rule)[order].cumsum() > fraction * is_rule.sum()]] = False
    chosen = np.split(useful_among(kept), np.cumsum([len(part) for part in rows[:-1]]))[1:]
    result.steps = [steps.take(marks) for steps, marks in zip(sketch.steps, chosen, strict=True) if marks.any()]
    return result


def _described(steps: Steps, inputs: int) -> Array:
    arity, is_rule = steps.children.shape[1], not isinstance(steps.action, int)
    is_split = not is_rule and steps.action == SPLIT
    on_input = steps.variables is not None and steps.variables < inputs
    first = steps.children[:, 0] if arity else 0
    columns = (steps.labels, first, arity, is_rule, on_input, is_split & ~np.asarray(on_input))
    return np.column_stack(np.broadcast_arrays(*columns))

"""Spares the parts of a cell the alternatives that the cell itself has refuted."""

from collections.abc import Callable, Sequence

import numpy as np

from outward.interface.graphs import Array
from outward.interface.proofs import Cells, Rule
from outward_trainer.prover.sketch import Sketch


def with_one_goal(
    cells: Cells, unmet: Array, hints: Sequence[Array | None], rule: Callable[..., Rule], sketch: Sketch
) -> Cells:
    """The same cells, but each that has a single alternative left now closes the others with `rule`.

    `unmet` is (cells, goals), and each of the rule's `hints` has those leading axes.
    """
    single = np.flatnonzero(unmet.sum(1) == 1)
    if unmet.shape[1] == 1 or not len(single):
        return cells
    cases, left = sketch.cases(cells.take(single)), unmet[single].ravel()
    own = (None if hint is None else hint[single].reshape(len(left), 1, *hint.shape[2:]) for hint in hints)
    sketch.close(cases, rule(*own), ~left)
    goal, label = cells.goal.copy(), cells.label.copy()
    goal[single], label[single] = cases.goal[left], cases.label[left]
    return cells._replace(goal=goal, label=label)

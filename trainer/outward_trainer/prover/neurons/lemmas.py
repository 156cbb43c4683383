"""Writes the steps that state lemmas. Those who find the lemmas write their proofs."""

import numpy as np

from outward.interface.graphs import Array, Node
from outward.interface.proofs import LemmaForms, Lemmas, Space
from outward_trainer.prover.sketch import Sketch

PER_STEP = 64  # the checker makes the cells of one step all at once


def first_elements(space: Space) -> dict[Node, int]:
    """The number by which a form names each node's first element."""
    return dict(zip(space.nodes, np.cumsum([0, *(node.size for node in space.nodes)]).tolist(), strict=False))


def state_lemmas(sketch: Sketch, label: Array, forms: LemmaForms) -> tuple[Array, Array, Array]:
    """Below one cell: each lemma's variable, the label of the cell that breaks it, and that of the cell that has all.

    The sketch must hold every earlier lemma of its proof.
    """
    first = sum(steps.forms.constants.size for steps in sketch.steps if steps.forms is not None)
    count, broken = forms.constants.size, []
    for start in range(0, count, PER_STEP):
        step = Lemmas(first + start, min(PER_STEP, count - start))
        labels, label = sketch.lemmas(label, step, None if start else forms)
        broken.append(labels)
    return sketch.space.width + first + np.arange(count, dtype=np.int32), np.concatenate(broken), label

"""Where equations are continuous, and where they are Lipschitz. See "Setting" in proofs/theorems.md."""

from collections.abc import Iterator, Sequence

import numpy as np

from outward.claims.systems.sets import Set, zero_of
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.graph.nodes import Apply, Node, ancestors
from outward.kernel.proof.obligation import Obligation, Role


def continuity(nodes: Sequence[Node], boxes: Interval, subject: str = "the equations are") -> Iterator[Obligation]:
    """That no argument among `nodes` meets a jump of its function. Every other primitive is continuous."""
    for node in nodes:
        if isinstance(node, Apply) and node.varies and (marker := node.function.jump_marker(node.args[0])) is not None:
            terms = node.graph.concat([marker, -marker])
            alternatives = np.arange(terms.size).reshape(2, -1).T  # an element is both ≤ 0 and ≥ 0
            name = f"{subject} continuous, as {node.function.name} never jumps"
            yield Obligation(name, boxes, terms, np.zeros(terms.size, bool), alternatives, role=Role.CONTINUITY)


def not_lipschitz(targets: Sequence[Node]) -> Set:
    """Outside this set, targets that are defined and continuous are Lipschitz on a whole ball about each point."""
    points: Set = []
    for node in ancestors(targets):
        if isinstance(node, Apply) and node.varies:
            marker = node.function.singularity(node.args[0], node)
            for element in [] if marker is None else node.graph.elements(marker):
                points += zero_of(element)
    return points

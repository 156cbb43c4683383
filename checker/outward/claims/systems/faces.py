"""The faces of the region's box, and what shows that no path crosses one. See "Sealed faces" in proofs/theorems.md."""

from collections.abc import Sequence

import numpy as np

from outward.claims.systems.discrete.rewriting import Rewriter
from outward.claims.systems.dynamics import Dynamics
from outward.claims.systems.names import quoted
from outward.claims.systems.regularity import not_lipschitz
from outward.claims.systems.sets import Set, above, below, not_above
from outward.claims.systems.system import Face
from outward.errors import require
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.graph.nodes import Node


def face_number(dynamics: Dynamics, face: Face) -> int:
    """State i has the lower face 2i and the upper face 2i + 1."""
    require(face.state in dynamics.system.states, "sealed: a face names no state")
    return 2 * dynamics.system.states.index(face.state) + (face.side == "upper")


def end_of(dynamics: Dynamics, face: Face) -> Node:
    """The exact value of the state on its face."""
    return (dynamics.upper if face.side == "upper" else dynamics.lower)[face_number(dynamics, face) // 2]


def face_in_words(face: Face) -> str:
    return f"the {face.side} face of {quoted(face.state)}"


def _all_boxes(dynamics: Dynamics) -> Interval:
    """A face is as thick as the enclosure of its end."""
    state = np.arange(len(dynamics.drift))
    boxes = dynamics.box[np.zeros(2 * len(state), int)]
    boxes[2 * state, state], boxes[2 * state + 1, state] = dynamics.low[state], dynamics.high[state]
    return boxes


def face_box(dynamics: Dynamics, face: Face) -> Interval:
    return _all_boxes(dynamics)[[face_number(dynamics, face)]]


def faces_other_than(dynamics: Dynamics, sealed: Sequence[Face]) -> Interval:
    boxes, numbers = _all_boxes(dynamics), {face_number(dynamics, face) for face in sealed}
    require(len(numbers) == len(sealed), "sealed: a face is listed twice")
    return boxes[np.array([number not in numbers for number in range(len(boxes.lo))])]


def crossing(dynamics: Dynamics, face: Face) -> Set:
    """The points of a face at which a path might cross it.

    At a strict face, the drift fails to point inward. At any other, the drift points outward, or the noise moves the
    state off the face, or one of those two is not Lipschitz.
    """
    state = face_number(dynamics, face) // 2
    normal = [dynamics.drift[state], *(column[state] for column in dynamics.noise)]
    # The exact end makes x·(1 − x) exactly zero on a face, which an enclosure of the end might not.
    drift, *kicks = Rewriter().substituted(normal, {dynamics.inputs[state]: end_of(dynamics, face)})
    inward = drift if face.side == "lower" else -drift
    if face.strict:
        require(not dynamics.noisy, "sealed: a strict face is for a system with no noise")
        return not_above(inward, 0)
    points = below(inward, 0)
    for kick in kicks:
        if kick is not dynamics.graph.zero:
            points += below(kick, 0) + above(kick, 0)
    return points + not_lipschitz(normal)

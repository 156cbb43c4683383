"""Shows from the way W is written that it is convex, or not negative, for all real states (lemma `convexity`)."""

from enum import IntEnum

import numpy as np

from outward.claims.systems.variables import Variables
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.enclosures.intervals import Bounds, enclose
from outward.kernel.graph.functions import Power
from outward.kernel.graph.nodes import Apply, Concat, Gather, Input, Linear, Maximum, Node, Product, Sum, ancestors

CONVEX_FUNCTIONS = ("abs", "cosh")
RISING_CONVEX_FUNCTIONS = ("exp", "relu", "softplus")


class Curvature(IntEnum):
    """Of each element of a node, in the states. Each kind is also all the later kinds."""

    CONSTANT = 0
    AFFINE = 1
    CONVEX = 2
    UNKNOWN = 3


def _bounds_everywhere(W: Node, names: Variables) -> Bounds:
    """For all real states, with the other inputs in their ranges."""
    box = names.box[[0]]
    box[:, : len(names.system.states)] = Interval(np.array(-np.inf), np.array(np.inf))
    with np.errstate(all="ignore"):
        return enclose(ancestors([W]), {names.graph.input: box})


def is_nonnegative(W: Node, names: Variables) -> bool:
    return bool(_bounds_everywhere(W, names)[W].lo.item() >= 0)


def is_convex(W: Node, names: Variables) -> bool:
    bounds, found = _bounds_everywhere(W, names), dict[Node, Curvature]()
    states = len(names.system.states)
    for node in ancestors([W]):
        if isinstance(node, Gather) and node.args[0] is names.graph.input and node.indices.min() >= states:
            found[node] = Curvature.CONSTANT  # a parameter
        else:
            found[node] = _curvature(node, [found[arg] for arg in node.args], bounds)
    return found[W] <= Curvature.CONVEX


def _curvature(node: Node, args: list[Curvature], bounds: Bounds) -> Curvature:
    """From those of the node's operands."""
    worst = max(args, default=Curvature.CONSTANT)

    def convex_if(condition: bool) -> Curvature:
        return Curvature.CONVEX if condition and worst <= Curvature.CONVEX else Curvature.UNKNOWN

    def nonnegative(operand: Node) -> bool:
        return bool((bounds[operand].lo >= 0).all())

    affine = worst is Curvature.AFFINE
    match node:
        case Input():
            return Curvature.AFFINE
        case _ if worst is Curvature.CONSTANT:
            return worst
        case Gather() | Concat():
            return worst
        case Linear() | Sum() if affine:
            return worst
        case Sum():
            subtracted = [arg for sign, arg in zip(node.signs, args, strict=True) if sign != 1]
            return convex_if(all(arg <= Curvature.AFFINE for arg in subtracted))
        case Product() if Curvature.CONSTANT in args:
            return worst if affine else convex_if(nonnegative(node.args[args.index(Curvature.CONSTANT)]))
        case Maximum():
            return Curvature.CONVEX if max(args[:2]) <= Curvature.CONVEX else Curvature.UNKNOWN
        case Apply(function=Power(exponent=exponent)):
            return convex_if((affine and exponent % 2 == 0) or nonnegative(node.args[0]))
        case Apply():
            name = node.function.name
            return convex_if(name in RISING_CONVEX_FUNCTIONS or (affine and name in CONVEX_FUNCTIONS))
    return Curvature.UNKNOWN

"""Small obligations, written as formulas in x and y."""

import numpy as np

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.formulas import parse_formula
from outward.kernel.proof.obligation import Obligation


def never(text, boxes=1, x=(-1, 1), y=(-1, 1)):
    """As in `a <= 0; b < 0 | c <= 0`, where | parts the alternatives. Variables 0 and 1 are x and y."""
    graph = Graph(2)
    scope = dict(zip("xy", graph.elements(graph.input), strict=True), relu=lambda args: graph.apply("relu", args[0]))
    alternatives = [
        [(parse_formula(term.split("<")[0], graph, scope), "<=" not in term) for term in each.split(";")]
        for each in text.split("|")
    ]
    ends = np.array([x, y], float).T[:, None].repeat(boxes, 1)
    obligation = Obligation.of("test", Interval(*ends), alternatives)
    obligation.scope = scope
    return obligation

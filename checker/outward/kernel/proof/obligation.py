"""What a claim must show. The checker derives obligations from the claim; a certificate never supplies one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

import numpy as np

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph.formulas import Scope
from outward.kernel.graph.functions.function import Domain
from outward.kernel.graph.nodes import Apply, Node, ancestors

Condition = tuple[Node, bool]  # node ≤ 0, or node < 0 if the flag is set


class Role(StrEnum):
    """The part that an obligation plays in its theorem. Searches and reports go by this; `replay` never reads it."""

    PROPERTY = "property"  # the claim itself: a case of a property, or the robustness of a class
    DEFINEDNESS = "definedness"  # a function's argument stays in its domain
    CONTINUITY = "continuity"  # a function's argument stays off its jumps
    MASS = "mass"  # the mass matrix is positive definite
    LIMITS = "limits"  # a controller keeps each control within its limits
    GENERATOR = "generator"  # the theorem's inequality on LW
    RARE_EXIT = "rare exit"  # the inequality on LW and the variance of W, which bounds e^(θW)
    NONNEGATIVE = "nonnegative"  # W ≥ 0
    CENTRE = "centre"  # a condition at one point: the equilibrium, or a start
    BOUNDARY = "boundary"  # W is at least its level on the faces of the region
    CONSTRAINT = "constraint"  # and where a constraint is tight
    UNSAFE = "unsafe"  # and on the unsafe set
    INITIAL = "initial"  # W is low on the initial set
    GOAL = "goal"  # where W is low, the state is in the goal
    INWARD = "inward"  # no path crosses a face
    LANDING = "landing"  # in discrete time, a step lands in a box
    LEAP = "leap"  # and W is high on the part of that box that is outside the region
    INVARIANT = "invariant"  # a step from below a level of W stays below it
    SAMPLE = "sample"  # under sampled control, a sample does not raise W
    STARTS = "starts"  # W is low on the box of starts that the report gives
    RANGE = "range"  # W is at least its level outside the box that the report says is kept
    BOWL = "bowl"  # W is at least a quadratic form
    VOLUME = "volume"  # W is below its level, on as much of the region as the proof can show


@dataclass
class Obligation:
    """No point of any box meets every term of any one alternative. A term is met if ≤ 0, or < 0 where strict."""

    name: str  # for people; nothing may branch on it
    boxes: Interval  # (boxes, inputs)
    terms: Node
    strict: Array  # (terms,)
    alternatives: Array  # (alternatives, width) of term numbers; a shorter one repeats its terms
    scope: Scope = field(default_factory=dict)  # the names that hints may use
    unknowns: Sequence[Node] = ()  # nodes that an expansion leaves as atoms, such as those that `equations` determine
    equations: Sequence[Node] = ()  # each is zero at every point
    optional: bool = False  # it only measures a volume, and may stay open
    role: Role = Role.PROPERTY
    noise_unknowns: Sequence[Node] = ()  # more of both, for the noise, which the quadratic rule does not read
    noise_equations: Sequence[Node] = ()
    measured_inputs: int | None = None  # if given, a cell that fails counts as spanning all inputs after so many

    @cached_property
    def nodes(self) -> list[Node]:
        """The terms and all that they read, operands first."""
        return ancestors([self.terms])

    @staticmethod
    def of(
        name: str, boxes: Interval, alternatives: Sequence[Sequence[Condition]], role: Role = Role.PROPERTY
    ) -> Obligation:
        """From conditions that each have one element. Terms are numbered as they first appear."""
        numbers: dict[Condition, int] = {}
        rows = [[numbers.setdefault(condition, len(numbers)) for condition in each] for each in alternatives]
        nodes, strict = zip(*numbers, strict=True)
        return Obligation(name, boxes, nodes[0].graph.concat(nodes), np.array(strict), rectangle(rows), role=role)


def rectangle(rows: list[list[int]]) -> Array:
    """Each row is filled out with its own first term, which does not change what it means."""
    width = max(map(len, rows))
    return np.array([row + row[:1] * (width - len(row)) for row in rows])


def definedness(nodes: Sequence[Node], boxes: Interval) -> list[Obligation]:
    """That no function among `nodes` is ever applied outside its domain."""
    obligations = []
    for node in nodes:
        if isinstance(node, Apply) and (domain := node.function.domain):
            terms, strict, alternatives = _outside(domain, node.args[0])
            what = "a divisor" if domain == "nonzero" else f"the argument of {node.function.name}"
            name = f"{what} is {domain}"
            obligations.append(Obligation(name, boxes, terms, strict, alternatives, role=Role.DEFINEDNESS))
    return obligations


def _outside(domain: Domain, x: Node) -> tuple[Node, Array, Array]:
    """Terms, their strictness, and alternatives that are met just where an element of x is outside the domain."""
    match domain:
        case "positive":
            terms, strict, width = x, False, 1
        case "nonnegative":
            terms, strict, width = x, True, 1
        case "nonzero":
            terms, strict, width = x.graph.concat([x, -x]), False, 2
        case "between -1 and 1":
            terms, strict, width = x.graph.concat([1 + x, 1 - x]), True, 1
        case _:
            raise NotImplementedError(f"no obligation shows that an argument is {domain}")
    return terms, np.full(terms.size, strict), np.arange(terms.size).reshape(width, -1).T

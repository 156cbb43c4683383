"""Finds bounds on a model's outputs over a box. Each bound closes in on the furthest value that a point attains."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from outward.interface.certificates import VERSION, Certificate, at_least
from outward.interface.commands import require
from outward.interface.graphs import Array, Interval, Node
from outward.interface.networks import Model, NetworkClaim, OutputRange, output_count
from outward.interface.proofs import Cells, LinearRule, Proof, Tighten, bounds_on, tight_bounds_on
from outward_trainer.prover.attacks import pgd
from outward_trainer.prover.bounders.cheap_rules import try_cheap_rules, try_rule
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.evaluation import PointGraph, gradient
from outward_trainer.prover.portfolio import decide
from outward_trainer.prover.sketch import MOST_BYTES, Sketch
from outward_trainer.prover.strategies import Problem, space_of

PRECISION = 1e-3  # a bound this near to its witness, beside the output's spread, is finished
UNKNOWN_GAP = 1e30  # to try where an enclosure has no end
FIRST_SHRINK, LEAST_SHRINK = 3.0, 1.05  # by which an attempt narrows a gap
STARTS, STEPS = 32, 60  # of an attack
ELEMENTS = 2**22  # in the nodes' values during one; a large graph gets fewer starts

Stating = Callable[[OutputRange], NetworkClaim]


@dataclass
class Side:
    """A lower bound on sign·output. The least value lies between `bound`, once that is proved, and `reached`."""

    output: int
    sign: int
    witness: Array
    reached: float
    bound: Fraction = Fraction(0)
    proof: Proof | None = None
    is_proved: bool = False
    shrink: float = FIRST_SHRINK

    def below(self, gap: float) -> Fraction:
        """A short decimal that is `gap` below the witness, or a little more."""
        digits = 3 + max(math.ceil(math.log10(abs(self.reached) / gap + 1e-300)), 0)
        return Fraction(at_least(self.reached - gap, digits))

    @property
    def gap(self) -> float:
        return self.reached - float(self.bound)


def search_range(stating: Stating, asked: OutputRange, model: Model, budget: Budget) -> Certificate:
    """A proof's steps do not depend on the other bounds, so each bound keeps the best proof that it has had."""
    zeros = (Fraction(0),) * output_count(model)
    blank = stating(replace(asked, lower=zeros, upper=zeros))
    sides = [_attacked(blank.output, blank.boxes[0], k, sign) for k in range(len(zeros)) for sign in (1, -1)]
    require(all(math.isfinite(side.reached) for side in sides), "an output is not finite at some point of the box")
    spreads = [-high.reached - low.reached for low, high in zip(sides[::2], sides[1::2], strict=True)]
    enough = [max(PRECISION * spreads[side.output], 1e-9 * abs(side.reached), 1e-30) for side in sides]

    def stated(bounds: list[Fraction]) -> NetworkClaim:
        witnesses = np.array([side.witness for side in sides]).reshape(len(zeros), 2, -1)
        return stating(
            replace(asked, lower=tuple(bounds[::2]), upper=tuple(-b for b in bounds[1::2]), witnesses=witnesses)
        )

    def bound_directly(enclose: Callable[[Node, Interval], Interval], prove: Callable[[Sketch], Cells]) -> None:
        """Just outside an enclosure, by the rule that finds it again."""
        whole = enclose(blank.output, blank.boxes[0])[0]
        ends = np.stack([whole.lo, -whole.hi], 1).ravel()
        gaps = np.nan_to_num([side.reached for side in sides] - ends, nan=UNKNOWN_GAP, posinf=UNKNOWN_GAP)
        bounds = [side.below(1.001 * max(gap, 0) + least) for side, gap, least in zip(sides, gaps, enough, strict=True)]
        for side, bound, obligation in zip(sides, bounds, stated(bounds).safety, strict=True):
            closed = not len(prove(sketch := Sketch(space_of(obligation))).lo)
            if side.proof is None or (closed and (bound > side.bound or not side.is_proved)):
                side.bound, side.proof, side.is_proved = bound, sketch.proof(), closed

    bound_directly(bounds_on, try_cheap_rules)
    with budget.enforced():
        bound_directly(tight_bounds_on, _try_tightening)
    narrowing = budget.part(0.9 if len(blank.obligations) > len(blank.safety) else 1.0)
    while narrowing.left():
        waiting = [i for i, side in enumerate(sides) if side.gap > 1.1 * enough[i] and side.shrink > LEAST_SHRINK]
        if not waiting:
            break
        bounds = [side.below(max(side.gap / side.shrink, least)) for side, least in zip(sides, enough, strict=True)]
        attempt, seconds = stated(bounds), narrowing.left() / 2 / len(waiting)
        for i in waiting:
            _narrow(sides[i], attempt, i, bounds[i], enough[i], narrowing.part(seconds=seconds))
    claim = stated([side.bound for side in sides])
    return Certificate(VERSION, claim, (*(side.proof for side in sides if side.proof), *_definedness(claim, budget)))


def _try_tightening(sketch: Sketch) -> Cells:
    cells = sketch.tighten(Tighten().apply(sketch.space, sketch.space.roots()), Tighten())
    return try_rule(sketch, cells, LinearRule())


def _narrow(side: Side, claim: NetworkClaim, number: int, bound: Fraction, enough: float, budget: Budget) -> None:
    """One attempt, which raises the bound, or lowers the witness, or makes the next attempt more modest."""
    box, sketch = claim.boxes[number], Sketch(space_of(claim.safety[number]))

    def judge(points: Array) -> Side | None:
        found = _lowest(claim.output, side.output, side.sign, np.clip(points, box.lo, box.hi))
        return found if found.reached < bound + enough / 2 else None

    cells = sketch.space.roots()
    with budget.enforced():
        cells = try_cheap_rules(sketch)
    decision = decide(Problem(sketch.space, cells, judge), budget) if len(cells.lo) else None
    if decision is not None and decision.evidence is not None and decision.evidence.reached < side.reached:
        better = _attacked(claim.output, box, side.output, side.sign, decision.evidence.witness)
        side.witness, side.reached = better.witness, better.reached
        return
    sketch.adopt(decision.steps if decision is not None and decision.proved else [])
    if (decision is None or decision.proved) and sketch.size() <= MOST_BYTES / len(claim.safety):
        side.bound, side.proof, side.is_proved = bound, sketch.proof(), True
        side.shrink = min(side.shrink ** (2 if budget.spent() < budget.seconds / 8 else 1), 1e6)
    else:
        side.shrink = math.sqrt(min(side.shrink, side.gap / enough))


def _lowest(output: Node, number: int, sign: int, points: Array) -> Side:
    values = np.nan_to_num(sign * PointGraph([output])(points)[0][:, number], nan=np.inf, posinf=np.inf, neginf=-np.inf)
    return Side(number, sign, points[values.argmin()], float(values.min()))


def _attacked(output: Node, box: Interval, number: int, sign: int, hint: Array | None = None) -> Side:
    """The lowest point that descents reach, from random starts and from `hint` or the middle."""
    graph, random = PointGraph([output]), np.random.default_rng(number)
    starts = int(np.clip(ELEMENTS // sum(node.size for node in graph.nodes), 2, STARTS))
    points = box.lo + (box.hi - box.lo) * random.random((starts, box.lo.shape[1]))
    points[0] = box.midpoint()[0] if hint is None else hint
    seeds, blur = np.zeros((starts, output.size)), np.zeros((starts, 1))
    seeds[:, number] = sign

    def slopes(x: Array, wanted: bool) -> tuple[Array, Array | None]:
        values = graph.values(x)
        heights = sign * np.broadcast_to(values[output], seeds.shape)[:, number]
        return heights, gradient(values, output, seeds, blur) if wanted else None

    found = pgd.descend(np, slopes, points, box.lo, box.hi, pgd.shrinking(0.2, STEPS), momentum=0.5)
    return _lowest(output, number, sign, found.points)


def _definedness(claim: NetworkClaim, budget: Budget) -> list[Proof]:
    """Every case has the same box, so the proofs for the first serve them all."""
    each = len(claim.obligations) // len(claim.safety) - 1
    proofs = []
    for obligation in claim.obligations[len(claim.safety) :][:each]:
        cells = try_cheap_rules(sketch := Sketch(space_of(obligation)))
        if len(cells.lo):
            sketch.adopt(decide(Problem(sketch.space, cells, lambda _: None), budget).steps)
        proofs.append(sketch.proof())
    return proofs * len(claim.safety)

"""Proves the obligations of one witness, and tells a real violation from a loose bound."""

import re
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from outward.interface.graphs import Array
from outward.interface.proofs import (
    Cells,
    IntervalRule,
    Obligation,
    Point,
    Proof,
    QuadraticRule,
    Role,
    Space,
    breaks,
    join,
)
from outward.interface.squares import SquaresRule
from outward.interface.systems import Barrier, SystemClaim
from outward_trainer.lyapunov.candidate import BOUNDS_LW, BOUNDS_W_BELOW, FIRST_TERM, Candidate
from outward_trainer.lyapunov.formulas import shifted
from outward_trainer.lyapunov.plant.points import exact_point, rest_point
from outward_trainer.lyapunov.proving.powers import PowerProof, peel_to
from outward_trainer.lyapunov.sampled.proving import by_sweeping
from outward_trainer.prover.attacks.sampling import clearance, terms_at
from outward_trainer.prover.bounders.affine import AffineBounder
from outward_trainer.prover.bounders.cheap_rules import closes, try_rule
from outward_trainer.prover.bounders.two_passes import bounder_for
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.driver import start_search
from outward_trainer.prover.peeling import peel
from outward_trainer.prover.sketch import Sketch
from outward_trainer.prover.squares.closing import close_by_squares

MEASURING_BOXES = 20_000
MOST_STATES_TO_SPLIT = 4  # beyond them, sums of squares of a higher degree are tried first


class Setback(NamedTuple):
    """Where the proof of one obligation stopped."""

    obligation: str
    point: Point
    real: bool  # the point is checked to break the obligation; otherwise the bounds near it were too loose
    role: Role = Role.PROPERTY
    progress: float = 0.0  # the fraction of the search that is closed
    forecast: float = 0.0  # the seconds that the rest may take

    def describe(self, names: Sequence[str]) -> str:
        place = ", ".join(f"{name} = {float(x):.6g}" for name, x in zip(names, self.point, strict=False))
        if self.real:
            return f"a real violation: '{self.obligation}' is false at {place}; ask for less, or try another W"
        advice = "no point was found to break it, so allow more time or boxes"
        return f"a loose bound: '{self.obligation}' is open near {place}; {advice}"


class Attempt(NamedTuple):
    claim: SystemClaim
    proofs: tuple[Proof, ...]
    setback: Setback | None  # the first, if the proofs are not whole

    @property
    def is_broken(self) -> bool:
        """Whether a point shows that these constants cannot be proved."""
        return bool(self.setback and self.setback.real)


def attempt(claim: SystemClaim, candidate: Candidate, budget: Budget, measuring: bool = False) -> Attempt:
    """Stops at the first setback or, when `measuring`, proves what it can of each obligation. A volume stays open."""
    proofs, setback = [], None
    for obligation in claim.obligations:
        if obligation.optional or (setback and not measuring):
            proofs.append(Sketch(Space(obligation)).proof())
            continue
        proof, found = prove_obligation(claim, obligation, candidate, budget, measuring)
        proofs.append(proof)
        setback = setback or found
    return Attempt(claim, tuple(proofs), setback)


def prove_obligation(
    claim: SystemClaim, obligation: Obligation, candidate: Candidate, budget: Budget, measuring: bool = False
) -> tuple[Proof, Setback | None]:
    """First by the rules that close whole cells, the cheapest first. Then it splits the cells that they leave open."""
    theorem, role = claim.theorem, obligation.role
    needs_structure = theorem.states > 2 and role in (*BOUNDS_LW, *BOUNDS_W_BELOW, Role.INITIAL)
    cuts = (candidate.power[0],) if candidate.power and needs_structure else ()
    sketch = Sketch(Space(obligation, cuts))
    hints = candidate.hints.get(role, [])
    if role is Role.GOAL and obligation.terms.size > 1:  # a goal may be a level set of W itself
        hints = [*hints, QuadraticRule(((0, Fraction(1)), (1, Fraction(1))))]

    cells = sketch.space.roots()
    for rule in hints:
        cells = try_rule(sketch, cells, rule)
    if role not in candidate.outlines:
        cells = try_rule(sketch, cells, IntervalRule())
    if len(cells.lo) and not (candidate.bounder or candidate.power or measuring):
        cells = _by_squares(claim, candidate, sketch, cells, budget)
    if role in candidate.outlines:  # where intervals seldom do, and cost as much
        cells = try_rule(sketch, cells, IntervalRule())
    if len(cells.lo) and needs_structure and isinstance(theorem, Barrier):
        cells = _simplify(claim, candidate, sketch, cells, budget)
    setback = _by_splitting(claim, candidate, sketch, cells, hints, budget, measuring) if len(cells.lo) else None
    return sketch.proof(cuts), setback


def _by_splitting(
    claim: SystemClaim,
    candidate: Candidate,
    sketch: Sketch,
    cells: Cells,
    hints: list[QuadraticRule],
    budget: Budget,
    measuring: bool,
) -> Setback | None:
    """Branch and bound. It ends at the first point that is checked to break the obligation, unless `measuring`."""
    theorem, space, obligation = claim.theorem, sketch.space, sketch.space.obligation

    def judge(points: Array) -> Point | None:
        gaps = clearance(space, terms_at(space, points).hi)
        exact = (exact_point(theorem, points[i]) for i in np.argsort(gaps)[:2] if gaps[i] < 1e-12 and not measuring)
        return next((point for point in exact if breaks(obligation, point)), None)

    bounder = candidate.bounder if candidate.bounder and hints else AffineBounder
    outlines = candidate.outlines.get(obligation.role, [])
    if outlines and candidate.settled and (theorem.states >= MOST_STATES_TO_SPLIT or claim.system.sampled):
        budget = budget.part(cells=0)  # a W that was made for one cell gains nothing from a few more
    outlined = [replace(rule, multipliers=FIRST_TERM) for rule in outlines if rule.basis is not None]
    rules: Sequence[Any] = hints or outlined or (_local_hints(claim, space) if budget.cells else [])
    is_plain = bounder is AffineBounder and not (rules or measuring)
    search = start_search(bounder_for(space) if is_plain else bounder(space, rules, measuring), judge, sketch, cells)
    search.run(budget.part(cells=MEASURING_BOXES) if measuring and not candidate.bounder else budget)
    if search.proved:
        return None
    loosest = obligation.boxes.midpoint()[0] if search.worst is None else search.worst
    place, is_real = search.evidence or exact_point(theorem, loosest), search.evidence is not None
    return Setback(obligation.name, place, is_real, obligation.role, search.closed(), search.forecast())


def _by_squares(claim: SystemClaim, candidate: Candidate, sketch: Sketch, cells: Cells, budget: Budget) -> Cells:
    """By the family's own outlines, or else by the S-procedure, by Taylor forms and by Gram matrices, in turn."""
    theorem, role = claim.theorem, sketch.space.obligation.role
    if claim.system.sampled:
        return cells if _is_neural(claim) else by_sweeping(claim, candidate, sketch, cells, budget)
    if _splits_faster(claim, role):
        return cells
    outlines = candidate.outlines.get(role)
    if not outlines:
        if role is Role.MASS or _is_neural(claim):
            return cells
        centre = rest_point(theorem.dynamics)
        outlines = [SquaresRule((), centre), SquaresRule((), centre, tuple(shifted(claim.system.states, centre)))]
        return close_by_squares(sketch, cells, outlines, budget, any_degree=theorem.states > MOST_STATES_TO_SPLIT)
    if role is Role.RARE_EXIT and candidate.rare_outline and claim.witness.rare:
        outlines = [candidate.rare_outline(claim.witness.rare.theta)]
    if candidate.core is None or role not in BOUNDS_LW:
        return close_by_squares(sketch, cells, outlines, budget)
    slabs, core = peel(sketch, cells, candidate.core)  # the second term, W ≤ m, fails on the slabs
    above = [replace(rule, multipliers=((1, Fraction(1)),)) for rule in candidate.outlines[Role.BOUNDARY]]
    return join([close_by_squares(sketch, slabs, above, budget), close_by_squares(sketch, core, outlines, budget)])


def _splits_faster(claim: SystemClaim, role: Role) -> bool:
    """In discrete time: a landing has a case for each side, and a cut or a high moment makes a very long polynomial."""
    if claim.witness.moment and role is Role.RARE_EXIT:
        return True
    is_cut = bool(claim.witness.cuts) and role in (*BOUNDS_LW, Role.INVARIANT)
    return claim.theorem.states < MOST_STATES_TO_SPLIT and (role is Role.LANDING or is_cut)


def _is_neural(claim: SystemClaim) -> bool:
    """A user's own network in W may need the exact rules at the equilibrium, which attraction leaves out."""
    networks = list(claim.witness.networks.values())
    if claim.system.claim.kind == "attraction":
        called = set(re.findall(r"\w+", claim.witness.function))
        networks += [network for name, network in claim.system.networks.items() if name in called]
    layers = (layer for network in networks for layer in network.layers)
    return any(layer.op not in ("Gemm", "MatMul", "Mul") for layer in layers)


def _simplify(claim: SystemClaim, candidate: Candidate, sketch: Sketch, cells: Cells, budget: Budget) -> Cells:
    """What structure can close, where splitting would be hopeless."""
    theorem, role = claim.theorem, sketch.space.obligation.role
    if isinstance(theorem, Barrier) and role is Role.INITIAL:
        return peel_to(sketch, cells, theorem, "initial", 1e-4)
    if isinstance(theorem, Barrier) and candidate.power:
        return PowerProof(theorem, claim.witness, *candidate.power, budget).simplify(sketch, cells)
    return cells


def _local_hints(claim: SystemClaim, space: Space) -> list[QuadraticRule]:
    """The quadratic form about the equilibrium, if it closes a small box there. Only it can show equality."""
    theorem = claim.theorem
    if _is_neural(claim) or space.obligation.role not in (*BOUNDS_LW, Role.NONNEGATIVE, Role.BOWL):
        return []
    centre = rest_point(theorem.dynamics)
    offsets = shifted(claim.system.states, centre)
    roots = space.roots()
    middle, reach = np.array(centre, float), 1e-4 * (roots.hi - roots.lo)
    small = roots._replace(lo=middle - reach, hi=middle + reach)
    for basis in (offsets, [f"{x}**2" for x in offsets]):
        rule = QuadraticRule(FIRST_TERM, tuple(basis), centre=centre[: theorem.states])
        if closes(space, small, rule).all():
            return [rule]
    return []

"""Adds to a proved claim what its report should say: rare exits, answers in states, and a measured volume.

Each addition is proposed from samples and then proved. One that cannot be proved in its time is left out.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fractions import Fraction

import numpy as np

from outward.interface.graphs import Interval
from outward.interface.proofs import Obligation, Proof, Role
from outward.interface.systems import Answers, LowerBowl, Stability, Starts, Witness, rounded_inward
from outward.interface.systems import rare_exits as theorem_of_rare_exits
from outward_trainer.lyapunov.candidate import Candidate
from outward_trainer.lyapunov.constants import rare_exits
from outward_trainer.lyapunov.constants.probe import Probe
from outward_trainer.lyapunov.formulas import rounded_up, short_form
from outward_trainer.lyapunov.plant.problem import FEW_STATES, with_constants
from outward_trainer.lyapunov.proving.obligations import Attempt, prove_obligation
from outward_trainer.lyapunov.proving.volume import measure
from outward_trainer.prover.budget import Budget

BOXES = 60_000  # for one addition
BOXES_IN_MANY_STATES = 200  # where splitting is hopeless
MANY_STATES = 6
MOST_STATES_TO_SAMPLE = 48  # beyond them samples promise far more than a proof can show


class Finisher:
    """Adds the answers one by one. `result` is a whole proof at every moment, so the work may be cut short."""

    ran_out = False  # of time for some answer

    def __init__(self, probe: Probe, proved: Attempt, candidate: Candidate) -> None:
        self.probe, self.result, self.theorem = probe, proved, proved.claim.theorem
        hints = {Role.RARE_EXIT: Role.GENERATOR, Role.RANGE: Role.BOUNDARY, Role.BOWL: Role.NONNEGATIVE}
        borrowed = {role: candidate.hints[like] for role, like in hints.items() if like in candidate.hints}
        self.candidate = replace(candidate, hints=borrowed | candidate.hints)
        self.level = float(self.theorem.level(self.witness))
        if candidate.bowl and candidate.core is None:
            self.candidate.core = self._box_of_level_set(candidate.bowl)

    def _box_of_level_set(self, bowl: LowerBowl) -> Interval | None:
        """Rare exits are asked only there. None if it is not much smaller than the region, in any state."""
        centre, sides = self.probe.problem.centre[: self.probe.count], self.probe.problem.half_widths
        reach = np.sqrt((self.level + float(bowl.offset)) * np.linalg.inv(np.array(bowl.matrix, float)).diagonal())
        reach = np.where(reach < sides[: len(reach)] / 2, reach, np.inf)
        return Interval(centre - reach, centre + reach) if np.isfinite(reach).any() else None

    @property
    def witness(self) -> Witness:
        return self.result.claim.witness

    def finish(self, budget: Budget) -> None:
        """In the order of their obligations."""
        theorem, answers = self.theorem, self.probe.claim.answers
        if isinstance(theorem, Stability) and not theorem.margin:  # it has no level to answer about
            return
        stability = isinstance(theorem, Stability)
        self._measure(budget.part(0.6))
        if stability and theorem.dynamics.noisy:
            self._add(self._rare_exits(), budget.part(0.6))
        if answers.exact:
            return
        if theorem.start_level(self.witness) is not None:
            self._add(self._starts(), budget.part(0.4))
        if self.probe.count <= FEW_STATES or not stability:
            self._add(self._ranges(), budget.part(0.5))
        if stability:
            self._add(self._bowls(), budget)

    def _add(self, proposals: Iterable[tuple[Witness, Obligation]], budget: Budget) -> None:
        """Keeps the first proposal that is proved. Each is a witness, and the one obligation that it adds."""
        boxes = BOXES if self.probe.count < MANY_STATES else BOXES_IN_MANY_STATES
        for witness, obligation in proposals if budget.left() else ():
            proof, setback = prove_obligation(
                with_constants(self.result.claim, witness), obligation, self.candidate, budget.part(0.6, cells=boxes)
            )
            if not setback:
                self._replace(witness, (*self.result.proofs, proof))
                return
            if not budget.left():
                break
            if setback.real:
                self.probe.adopt(setback.point)
        self.ran_out |= not budget.left()

    def _replace(self, witness: Witness, proofs: tuple[Proof, ...]) -> None:
        self.result = Attempt(with_constants(self.result.claim, witness), proofs, None)

    def _measure(self, budget: Budget) -> None:
        """Proves a volume for the level set, if the claim asks for one."""
        claim, proofs = self.result.claim, list(self.result.proofs)
        if self.probe.claim.answers.exact and not self.witness.sealed:
            return  # the checker has an ellipsoid's volume from its determinant
        for number, obligation in enumerate(claim.obligations):
            if obligation.role is Role.VOLUME:
                rim = self.probe.points_below(self.level)[:, : self.probe.count]
                longest = max(len(proof.actions) for proof in proofs)
                proofs[number] = measure(obligation, np.ptp(rim, axis=0), budget, longest)
        self._replace(self.witness, tuple(proofs))

    def _rare_exits(self) -> Iterator[tuple[Witness, Obligation]]:
        for choice in self._rare_choices():
            rare = choice.constants()
            yield replace(self.witness, rare=rare), self.theorem.rare_obligation(rare, self.witness.m)

    def _rare_choices(self) -> Iterator[rare_exits.Choice]:
        """For the starts that the report will give, and for a year. The boldest come first.

        In very many states each try is slow, so the bold ones are made only if no cautious one would say anything.
        """
        assert isinstance(self.theorem, Stability)
        m, year = self.level, float(theorem_of_rare_exits.SPANS["year"])
        wish = rare_exits.Wish(m / 2, np.array([m]), year, 0.0, math.log(year / 60))
        few = self.probe.count <= MOST_STATES_TO_SAMPLE
        self.probe.explore(m)

        def sampled(*eases: float) -> Iterator[rare_exits.Choice]:
            wishes = (wish._replace(ease=ease) for ease in eases)
            return filter(None, (rare_exits.choose(self.probe, each, self._says_something) for each in wishes))

        if few:
            yield from sampled(0.25, 1.0)
        modest = rare_exits.within_decay(self.probe.table(), wish, float(self.theorem.alpha), float(self.witness.c))
        cautious = [*sampled(3.0), *modest] if few else [*sampled(3.0, 8.0), *modest[-3:]]
        useful = sorted(filter(self._says_something, cautious), key=lambda choice: choice.log_risk)
        yield from useful if useful or few else sampled(0.25)

    def _says_something(self, choice: rare_exits.Choice) -> bool:
        m = self.witness.m
        return theorem_of_rare_exits.risk(choice.constants(), m / 2, m, theorem_of_rare_exits.SPANS["minute"]) < 0.5

    def _starts(self) -> Iterator[tuple[Witness, Obligation]]:
        """Boxes about the centre, each side in proportion to how far that state can go alone."""
        probe, level = self.probe, self.theorem.start_level(self.witness)
        assert level is not None
        answers, centre = Answers(self.theorem, self.witness), probe.centre[: probe.count]
        axes = np.vstack([-np.eye(probe.count), np.eye(probe.count)])
        below, above = np.split(probe.reach(probe.with_parameters(len(axes)), axes, float(level))[0], 2)
        fractions = probe.random.uniform(-1, 2, (1024, probe.count)).clip(0, 1)
        fitting = float(
            probe.reach(probe.with_parameters(1024), fractions * (below + above) - below, float(level))[0].min()
        )
        for shrink in (0.97, 0.85, 0.6, 0.3, 0.1):
            lo = np.maximum(centre - shrink * fitting * below, answers.inner.lo)
            hi = np.minimum(centre + shrink * fitting * above, answers.inner.hi)
            if not (lo < hi).all():
                return
            box = tuple(rounded_inward(Fraction(a), Fraction(b)) for a, b in zip(lo, hi, strict=True))
            yield replace(self.witness, starts=Starts(level, box)), answers.starts_obligation(box, level)

    def _ranges(self) -> Iterator[tuple[Witness, Obligation]]:
        """Ever roomier boxes around the samples of the level set, while one would say more than the region does."""
        probe, answers = self.probe, Answers(self.theorem, self.witness)
        inside = np.vstack([probe.points_below(self.level), probe.problem.swarms.inside.reservoir])
        inside = inside[probe.W(inside) < self.level][:, : probe.count]
        if not len(inside):
            return
        lo, hi = inside.min(0), inside.max(0)
        for room in (0.01, 0.05, 0.2):
            ends = zip(lo - room * (hi - lo), hi + room * (hi - lo), strict=True)
            box = tuple(rounded_inward(Fraction(a), Fraction(b)) for a, b in ends if a < b)
            if len(box) < probe.count:
                return
            if not any(a > x or b < y for (a, b), x, y in zip(box, answers.outer.lo, answers.outer.hi, strict=True)):
                return
            yield replace(self.witness, kept=box), answers.kept_obligation(box)

    def _bowls(self) -> Iterator[tuple[Witness, Obligation]]:
        """Multiples of W's own form at the equilibrium. An offset spares the proof an equality there."""
        probe, theorem, witness = self.probe, self.theorem, self.witness
        assert isinstance(theorem, Stability)
        if own := self.candidate.bowl:
            yield replace(witness, bowl=own), Answers(theorem, witness).bowl_obligation(own)
        top = self.level if theorem.sublevel else np.inf
        floor = max(float(witness.c / theorem.alpha), 1e-4 * self.level)
        exact = not witness.c and not witness.networks
        points = np.vstack([probe.points_below(self.level), probe.problem.swarms.inside.reservoir])
        points = points[probe.W(points) <= top]
        z = (points - probe.problem.centre)[:, : probe.count]
        heights = np.einsum("ij,jk,ik->i", z, probe.form, z)
        for offset, part in [(0.0, 0.9)] * exact + [(0.05 * floor, 0.9), (0.3 * floor, 0.6), (floor, 0.2)]:
            scale = part * np.min((probe.W(points) + offset) / heights, where=heights > 0, initial=np.inf)
            if 0 < scale < np.inf:
                bowl = LowerBowl(short_form(scale * probe.form), rounded_up(offset, 2))
                yield replace(witness, bowl=bowl), Answers(theorem, witness).bowl_obligation(bowl)

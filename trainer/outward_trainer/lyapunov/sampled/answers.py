"""Adds its answers in states to a proved claim under sampled control."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

import numpy as np

from outward.interface.proofs import Obligation
from outward.interface.systems import Answers, Stability, Witness, rounded_inward
from outward_trainer.lyapunov.proving.answers import Finisher
from outward_trainer.prover.budget import Budget


class SampledFinisher(Finisher):
    """A quadratic V gives the starts and the volume with no proof, and the family's bowl gives the range kept."""

    @property
    def _has_ellipsoid(self) -> bool:
        return self.probe.claim.answers.exact_at_starts is not None

    def _measure(self, budget: Budget) -> None:
        if not self._has_ellipsoid or self.witness.sealed:
            super()._measure(budget)

    def _rare_exits(self) -> Iterator[tuple[Witness, Obligation]]:
        if not self.candidate.settled:
            yield from super()._rare_exits()
        for rare in self.candidate.rare if self.candidate.settled else ():
            yield replace(self.witness, rare=rare), self.theorem.rare_obligation(rare, self.witness.m)

    def _starts(self) -> Iterator[tuple[Witness, Obligation]]:
        return iter(()) if self._has_ellipsoid else super()._starts()

    def _ranges(self) -> Iterator[tuple[Witness, Obligation]]:
        if (bowl := self.candidate.bowl) is None:
            yield from super()._ranges()
        elif not isinstance(self.theorem, Stability):  # which proves the bowl itself
            centre, answers = self.probe.problem.centre[: self.probe.count], Answers(self.theorem, self.witness)
            reach = np.sqrt(self.level * np.linalg.inv(np.array(bowl.matrix, float)).diagonal())
            if ((centre - reach > answers.outer.lo) | (centre + reach < answers.outer.hi)).any():
                ends = zip(centre - 1.002 * reach, centre + 1.002 * reach, strict=True)
                box = tuple(rounded_inward(Fraction(lo), Fraction(hi)) for lo, hi in ends)
                yield replace(self.witness, kept=box), answers.kept_obligation(box)

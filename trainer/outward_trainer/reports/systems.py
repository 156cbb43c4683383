"""The page of a system: the order of its parts, and where to slice it for the pictures."""

from fractions import Fraction
from functools import cached_property

import numpy as np

from outward.interface.certificates import at_most
from outward.interface.graphs import Array, Interval
from outward.interface.proofs import Role, bounds_on
from outward.interface.systems import STABLE_MARGIN, Stability, SystemClaim, rare_exits
from outward_trainer.reports import system_pictures
from outward_trainer.reports.argument import Argument
from outward_trainer.reports.content import Section, Table
from outward_trainer.reports.equations import Equations
from outward_trainer.reports.feedback import feedback_section
from outward_trainer.reports.landscape import Landscape
from outward_trainer.reports.paths import Paths, simulate_claim
from outward_trainer.reports.planes import GRID_WORK, Plane
from outward_trainer.reports.system_answers import answers_section
from outward_trainer.reports.typesetting import typeset, typeset_risk
from outward_trainer.reports.view import Part, View

DRAWN_ROLES = (Role.GENERATOR, Role.RARE_EXIT)
MOST_SAMPLES = 20_000
HORIZONS = (1, 10, 100, 1000)


class SystemView(View):
    claim: SystemClaim

    @property
    def topic(self) -> str:
        theorem, system = self.claim.theorem, self.claim.system
        weak = isinstance(theorem, Stability) and theorem.margin < STABLE_MARGIN
        kind = "decay inequality" if weak else system.claim.kind.replace("attraction", "region-of-attraction")
        return f"{kind} claim about {'a learned model' if system.learned else 'a system'}"

    @property
    def warning(self) -> str:
        if not (learned := self.claim.system.learned):
            return ""
        return (
            "This is about a learned model, and not about the plant. The verdict, the formulas and the pictures are "
            f"all of that model, in its own coordinates. Its error, put at {at_most(100 * learned.error, 3)}% by its "
            "author, is not checked."
        )

    @property
    def qualifier(self) -> str:
        return " for a learned model" * bool(self.claim.system.learned)

    def parts(self) -> list[Part]:
        stated = [self.system, self.argument]
        drawn = [self.level_sets, *[self.feedback] * bool(self.claim.system.controls), self.expectation]
        if not self.report:
            return [*stated, self.condition, *drawn]
        answered = [self.answers] * ("range_kept" in self.report.details)
        return [*answered, *stated, *drawn, self.condition]

    def answers(self) -> Section:
        return answers_section(self.claim, self.report.details)

    @cached_property
    def equations(self) -> Equations:
        return Equations(self.claim)

    def system(self) -> Section:
        return self.equations.section()

    def argument(self) -> Section:
        return Argument(self.claim, self.equations, bool(self.report), bool(self.trees)).section()

    @cached_property
    def land(self) -> Landscape:
        return Landscape(self.claim)

    @cached_property
    def given_points(self) -> dict[str, Array]:
        points, land = self.certificate.counterexample or {}, self.land
        return {name: land.inside(point) for name, point in points.items() if len(point) == len(land.names)}

    @cached_property
    def marks(self) -> dict[str, Array]:
        """Why the claim does not hold, as well as points can say it. Slices go through the first."""
        land = self.land
        if self.report:
            return {}
        if self.given_points:
            order = sorted(self.given_points, key=lambda name: name != "inside")
            return {f"counterexample: {name}": self.given_points[name] for name in order}
        count = int(np.clip(GRID_WORK // land.growth.cost, 64, MOST_SAMPLES))
        points = land.around(land.centre, count, np.random.default_rng(0))
        slack = np.nan_to_num(land.slack(points), nan=np.inf)
        if slack.min() < 0 and self._beyond_rounding(points[slack.argmin()]):
            return {"worst point sampled": points[slack.argmin()]}
        leaves = [leaf for leaf in self.survey.failing if len(leaf.middle) == len(land.names)]
        return {"a leaf that fails": land.inside(leaves[0].middle)} if leaves else {}

    def _beyond_rounding(self, point: Array) -> bool:
        return bool(bounds_on(self.land.growth_node, Interval.of(point[None])).lo.item() > self.land.limit)

    @cached_property
    def planes(self) -> list[Plane]:
        """Up to three. A state that is another's rate is paired with it, for a phase portrait."""
        land, system = self.land, self.claim.system
        places = {name: i for i, name in enumerate(system.states)}
        pairs = [(i, places[rate]) for i, rate in enumerate(system.drift) if places.get(rate, i) != i]
        if land.states <= 2 or len(pairs) < 2:
            pairs = [(i, i + 1) for i in range(land.states - 1)] + [(0, 2)] * (land.states == 3)
        chosen: list[tuple[int, ...]] = [pairs[i] for i in sorted({0, len(pairs) // 2, len(pairs) - 1}) if pairs]
        anchor = next(iter(self.marks.values()), land.centre)
        return [Plane(pair, anchor, land.box.lo, land.box.hi, land.names) for pair in chosen or [(0,)]]

    @cached_property
    def paths(self) -> Paths | None:
        return simulate_claim(self.land, self.given_points.get("initial", self.land.centre), self.budget.part(0.3))

    def level_sets(self) -> Section:
        picture = system_pictures.level_sets(self.land, self.planes, self.paths, self.marks)
        return Section("W and the paths", pictures=[picture])

    def feedback(self) -> Section:
        return feedback_section(self.claim, self.land, self.planes[0], bool(self.report))

    def condition(self) -> Section:
        land, text = self.land, ""
        tree = next((tree for tree in self.trees if tree.space.obligation.role in DRAWN_ROLES), None)
        if (worst := self.marks.get("worst point sampled")) is not None:
            place = ", ".join(f"{name} = {value:.4g}" for name, value in zip(land.names, worst, strict=True))
            text = (
                f"In floating point, {land.condition} is false by {-land.slack(worst):.3g} at {place}. More search "
                "cannot prove it for this W and these constants: ask for less, or try another W."
            )
        elif not self.trees:
            text = f"A counterexample needs no constants, so this is drawn with {land.limit:g} on the right-hand side."
        budget = self.budget.part(0.5)
        picture = system_pictures.condition(land, self.planes[0], tree, self.marks, budget, bool(self.report))
        return Section("Where the condition on LW is met", text, pictures=[picture])

    def expectation(self) -> Section:
        if self.paths is None:
            return Section("The bounds in time", "No start was found to simulate from.")
        bound = "proved bound" if self.report else "bound claimed, not proved" if self.trees else ""
        picture = system_pictures.expectation(self.land, self.paths, bound)
        return Section("The bounds in time", pictures=[picture], tables=self._exit_table())

    def _exit_table(self) -> list[Table]:
        theorem, witness = self.claim.theorem, self.claim.witness
        if not (self.report and isinstance(theorem, Stability) and theorem.margin and theorem.dynamics.noisy):
            return []
        starts = {"x = x∗": self.land.W_at_rest}
        starts |= {f"W_0 <= m/{divisor}": witness.m / divisor for divisor in (100, 10, 2)}
        rows = []
        for formula, start in starts.items():
            risks = (rare_exits.in_words(theorem.risk(witness, start, Fraction(time))) for time in HORIZONS)
            rows.append((typeset(formula), *map(typeset_risk, risks)))
        head = ["start", *(f"by {'step' if self.land.in_steps else 'time'} {time}#" for time in HORIZONS)]
        note = "Each is the best of the theorem's bounds, rounded up. The point x* is given above, or is the origin."
        return [Table("The risk of leaving from other starts", head, rows, note)]

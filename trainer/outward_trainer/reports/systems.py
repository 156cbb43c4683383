"""The page of a stochastic system: its equations, its theorem, and where to slice it."""

from fractions import Fraction
from functools import cached_property

import numpy as np

from outward.interface.certificates import at_most, exactly, model_in_words
from outward.interface.commands import plain
from outward.interface.graphs import Array, Interval
from outward.interface.proofs import Role, bounds_on
from outward.interface.systems import STABLE_MARGIN, Rows, Safety, Stability, SystemClaim, face_in_words, rare_exits
from outward_trainer.reports import system_pictures
from outward_trainer.reports.content import Section, Table
from outward_trainer.reports.landscape import Landscape
from outward_trainer.reports.paths import Paths, simulate_claim
from outward_trainer.reports.planes import GRID_WORK, Plane
from outward_trainer.reports.steps import statement_in_steps
from outward_trainer.reports.view import Part, View

DRAWN_ROLES = (Role.GENERATOR, Role.RARE_EXIT)
MOST_SAMPLES = 20_000
HORIZONS = (1, 10, 100, 1000)
CONCLUSIONS = {
    "stability": ["E[W(xₜ); t < τ] ≤ e^(−αt)·W₀ + (c/α)·(1 − e^(−αt))", "P(τ ≤ T) ≤ (W₀ + c·T)/m"],
    "safety": ["P(no exit and nothing unsafe up to time T) ≥ 1 − (a + c·T)/b"],
    "reach-avoid": ["P(the goal comes before an exit and before anything unsafe) ≥ 1 − a/b"],
    "attraction": ["from W < b, the path stays in the region, and is in the goal from the time (b − a)/ζ on"],
}

RARE_EXITS = "P(W reaches {level} by time T) ≤ (e^(θW₀) + a′·e^(θb′/a′ − 1)·T)·e^(−θ{level})"
PATHWISE = "with no noise, W stays below b for as long as a + c·T < b"
TILTED_REACH = "and at least 1 − e^(θ·(a − b)), since LW + (θ/2)·|gᵀ∇W|² ≤ −ζ"
SURE_REACH = "and 1, since with no noise W falls along each path"
CONSTANTS = {"stability": "c m", "safety": "a b", "reach-avoid": "a b zeta", "attraction": "a b zeta"}


class SystemView(View):
    claim: SystemClaim

    @property
    def subject(self) -> str:  # type: ignore[override]
        theorem, system = self.claim.theorem, self.claim.system
        weak = isinstance(theorem, Stability) and theorem.margin < STABLE_MARGIN
        kind = "decay inequality" if weak else system.claim.kind.replace("attraction", "region-of-attraction")
        return f"{kind} claim about {'a learned model' if system.learned else 'a system'}"

    @property
    def warning(self) -> str:  # type: ignore[override]
        if not (learned := self.claim.system.learned):
            return ""
        return (
            "This is about a learned model, and not about the plant. The verdict, the formulas and the pictures are "
            f"all of that model, in its own coordinates. Its error, put at {at_most(100 * learned.error, 3)}% by its "
            "author, is not checked."
        )

    def parts(self) -> list[Part]:
        if not self.report:
            return [self.condition, self.level_sets, self.expectation, self.statement]
        answered = [self.answers] * ("range_kept" in self.report.details)
        return [*answered, self.level_sets, self.condition, self.expectation, self.statement]

    def answers(self) -> Section:
        details = self.report.details
        titles = {"starts": "starts covered#", "range_kept": "range kept#", "settles_to_rms": "settles to, in rms#"}
        columns = {title: details[key] for key, title in titles.items() if key in details}
        rows = ((name, *(plain(column[name]) for column in columns.values())) for name in details["range_kept"])
        tables = [Table("Each state", ["state=", *columns], rows)]
        if risks := details.get("risk_at_most"):
            head = [f"by the {span}#" if span == "horizon" else f"in one {span.replace('_', ' ')}#" for span in risks]
            tables.append(
                Table(
                    f"The risk of {'failure' if 'range_kept_until' in details else 'leaving that range'} is at most",
                    head,
                    [[*risks.values()]],
                    "" if self.land.in_steps else "Time is taken to be in seconds.",
                )
            )
        origin = (
            "the initial set"
            if self.land.barrier
            else "the starts"
            if "starts" in details
            else "a start where W is low"
        )
        until = f" until {details['range_kept_until']}" if "range_kept_until" in details else ""
        text = f"From {origin}, a path keeps to this range{until}, but for the risk that the claim gives."
        if "settles_to_rms" in details:
            text += (
                " The size that it settles to is measured from the equilibrium, and counts a path as 0 after an exit."
            )
        return Section("The answer, in states", text, tables=tables)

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
        picture = system_pictures.condition(land, self.planes[0], tree, self.marks, self.budget.part(0.5))
        return Section("The condition on LW", text, pictures=[picture])

    def expectation(self) -> Section:
        if self.paths is None:
            return Section("The bounds in time", "No start was found to simulate from.")
        bound = "proved bound" if self.report else "bound claimed, not proved" if self.trees else ""
        picture = system_pictures.expectation(self.land, self.paths, bound)
        return Section("The bounds in time", pictures=[picture], tables=self._exit_table())

    def _exit_table(self) -> list[Table]:
        theorem, witness = self.claim.theorem, self.claim.witness
        if not (self.report and isinstance(theorem, Stability) and theorem.margin):
            return []
        rest = Fraction(bounds_on(theorem.W, theorem.centre).hi.item())
        starts = {"the equilibrium": rest} | {f"W₀ ≤ m/{share}": witness.m / share for share in (100, 10, 2)}
        rows = [
            (name, *(rare_exits.in_words(theorem.risk(witness, start, Fraction(time))) for time in HORIZONS))
            for name, start in starts.items()
        ]
        head = ["start", *(f"by {'step' if self.land.in_steps else 'time'} {time}#" for time in HORIZONS)]
        return [
            Table(
                "The probability of an exit is at most", head, rows, "This is the best of the bounds below, rounded up."
            )
        ]

    def statement(self) -> Section:
        system, witness, theorem = self.claim.system, self.claim.witness, self.claim.theorem
        if self.land.in_steps:
            return statement_in_steps(self.claim, bool(self.report), self._named())
        noise, learned = system.diffusion or system.forcing, system.learned
        kick = " + g ∘ dB" if system.calculus == "stratonovich" else " + g dB"
        formulas = [f"dx = f dt{kick * bool(noise or (learned and learned.diffusion))}", f"W = {witness.function}"]
        if learned:
            formulas.insert(1, "x = T(z), for the plant's states z; g = J_T(z)·Σ(z), for its noise Σ")
        with_clock = f" + (∂W/∂{theorem.dynamics.clock})/period" * bool(system.sampled)
        formulas.append(f"LW = ∇W·f + ½ tr(gᵀ Hess W g){with_clock}" + ", in the Itô form" * (system.calculus != "ito"))
        if system.sampled:
            formulas += [f"V = {witness.between}"] * bool(witness.between)
            formulas.append(f"W just after a sample ≤ {'V ≤ ' * bool(witness.between)}W just before it")
        bare = isinstance(theorem, Stability) and not theorem.margin
        lead = "so" if self.report else "claimed, not proved:"
        conclusions = [PATHWISE] if witness.pathwise else CONCLUSIONS[system.claim.kind][: 1 if bare else 2]
        if system.claim.leaving == "allowed":
            conclusions = [
                line.replace("no exit and nothing unsafe", "nothing unsafe before an exit") for line in conclusions
            ]
        conclusions += [RARE_EXITS.format(level=theorem.level_name)] * bool(witness.rare)
        if system.sampled and system.claim.kind == "reach-avoid":
            conclusions += [TILTED_REACH] * bool(witness.theta) + [SURE_REACH] * (not theorem.dynamics.noisy)
        formulas += [f"{lead} {line}" for line in conclusions]
        head = ["state=", "range=", "E·f=" if system.mass else "f=", "E·g dB=" if system.forcing else "g dB="]
        states = [
            (name, f"[{', '.join(system.region[name])}]", system.drift[i], _kicks(noise, i))
            for i, name in enumerate(system.states)
        ]
        note = "The noise is what the author states of the plant, carried into these coordinates." if learned else ""
        width = 4 if noise else 3
        tables = [
            Table("Equations", head[:width], (row[:width] for row in states), note),
            Table(
                "Mass matrix E", ["row#", "entries="], ((i, ", ".join(r)) for i, r in enumerate(system.mass or (), 1))
            ),
            Table("Constants, sets and networks", ["name", "value="], self._named()),
        ]
        return Section("The claim in formulas", formulas=formulas, tables=tables)

    def _named(self) -> list[tuple[str, str]]:
        system, witness = self.claim.system, self.claim.witness
        aim = {name: value for name, value in vars(system.claim).items() if name not in ("kind", "function")}
        rows = [(name, v if isinstance(v, str) else exactly(v)) for name, v in aim.items() if v is not None]
        theorem = self.claim.theorem
        if self.trees:
            rows += [(name, exactly(getattr(witness, name))) for name in CONSTANTS[system.claim.kind].split()]
            rows += [("c", exactly(theorem.rate(witness)))] if isinstance(theorem, Safety) else []
        if rare := witness.rare:
            rows += [("θ", exactly(rare.theta)), ("a′", exactly(rare.a)), ("b′", exactly(rare.b))]
        if sampled := system.sampled:
            rows += [("θ", exactly(witness.theta))] if witness.theta else []
            rows += [("period", sampled.period), (theorem.dynamics.clock, "the part of the period that has passed")]
            rows += [
                (name, f"sampled and held: {sampled.held.get(name, 'a control')}") for name in theorem.dynamics.held
            ]
        excused = "no path crosses" if system.step is None else "W need not be high on"
        rows += [(excused, face_in_words(face)) for face in witness.sealed or ()]
        rows += [("equilibrium", ", ".join(theorem.system.equilibrium))] if theorem.system.equilibrium else []
        rows += [(name, f"any signal in [{', '.join(ends)}]") for name, ends in (system.disturbances or {}).items()]
        rows += [("constraint", text) for text in system.constraints]
        for name, ends in system.parameters.items():
            rows.append((name, ends[0] if len(ends) == 1 else f"every value in [{', '.join(ends)}]"))
        rows += [(name, model_in_words(model)) for name, model in (system.networks | witness.networks).items()]
        if learned := system.learned:
            what = "E·Σ dB" if learned.mass else "Σ dB"
            rows += [(f"{what} of the plant's {z}", _kicks(learned.diffusion, i)) for i, z in enumerate(learned.states)]
            rows += [(f"row {i} of the plant's E", ", ".join(row)) for i, row in enumerate(learned.mass or (), 1)]
        return rows


def _kicks(noise: Rows | None, state: int) -> str:
    entries = enumerate(noise[state] if noise else (), 1)
    return " + ".join(f"({entry}) dB{column}" for column, entry in entries if entry != "0") or "0"

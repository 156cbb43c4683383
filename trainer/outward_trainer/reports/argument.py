"""Why a system's claim follows, for a reader who has not met the theorem: W, its conditions, and their consequences.

It restates the theorems of the checker, and no verdict rests on it.
"""

from collections.abc import Iterator
from fractions import Fraction

from markupsafe import Markup

from outward.interface.certificates import at_most, exactly
from outward.interface.commands import label
from outward.interface.proofs import Role
from outward.interface.steps import DiscreteDynamics
from outward.interface.systems import Safety, Stability, SystemClaim, face_in_words
from outward_trainer.reports.content import Formulas, Section, Statement, Table
from outward_trainer.reports.equations import Equations
from outward_trainer.reports.typesetting import typeset, typeset_risk

IDEAS = {
    "stability": "W is like an energy: it is small near the equilibrium, and the equations drive it down.",
    "safety": "W is like a height: paths start low, would have to climb high to fail, and cannot climb fast.",
    "reach-avoid": "W is like a height: paths start low, would have to climb high to fail, and go down until the goal.",
    "attraction": "W is like a height: paths go down it, and all the lowest ground is in the goal.",
}
Line = tuple[str, str]  # a formula, and what it means


class Argument:
    def __init__(self, claim: SystemClaim, equations: Equations, proved: bool, has_constants: bool) -> None:
        """A counterexample needs no constants, and gives none."""
        self.theorem, self.witness = claim.theorem, claim.witness
        self.system, self.aim = claim.system, claim.system.claim
        self.equations, self.proved, self.has_constants = equations, proved, has_constants
        self.roles = {obligation.role for obligation in claim.obligations}
        self.in_steps, self.noisy = claim.system.step is not None, claim.theorem.dynamics.noisy
        self.level, self.time = self.theorem.level_name, "K" if self.in_steps else "T"

    def section(self) -> Section:
        text = f"The argument rests on one function W of the state. The idea is that {IDEAS[self.aim.kind]}"
        checked = "What the checker proved of W" if self.proved else "What would have to be true of W (not proved)"
        follows = "What follows" if self.proved else "What would follow (claimed, not proved)"
        note = "These are the main conditions. “The proof” lists them all." * self.has_constants
        formulas = [
            Formulas("", [*self._functions(), *_set(self._rates())]),
            Formulas(checked, _set(self._growth()) + _set(self._levels()), note),
            Formulas(follows, _set(self._conclusions())),
        ]
        symbols = ((typeset(symbol), meaning, _value(value)) for symbol, meaning, value in self._symbols())
        own = "These are the theorem's own. A name in the system that is spelt the same is another thing."
        tables = [Table("The symbols", ["", "what it is", "value"], symbols, own, folded=False), self._noises()]
        return Section("Why it follows" if self.proved else "The argument", text, formulas, tables=tables)

    def _functions(self) -> Iterator[Statement]:
        whose = "given with the claim" if self.aim.function else "chosen by the certificate's author"
        yield Statement(self.equations.math(f"W = {self.witness.function}"), f"The function, {whose}.")
        if between := self.witness.between:
            yield Statement(self.equations.math(f"V = {between}"), "It links W before a sample to W after it.")

    def _rates(self) -> Iterator[Line]:
        witness = self.witness
        if self.in_steps and self.noisy and not witness.pathwise:
            tails = " W counts as 0 after the rarest noise." * bool(witness.cuts)
            yield 'L W = 𝔼[W(x↓"next")] - W', f"LW is the mean change of W in one step.{tails}"
        elif self.in_steps:
            yield 'L W = W(x↓"next") - W', "LW is the change of W in one step."
        else:
            noise = ' + 1/2*tr(g**"T" "∇²"W g)' * self.noisy
            clock = ' + 1/"period"*(∂W/∂"clock")' * bool(self.system.sampled)
            meaning = f"LW is how fast W changes along a path{', on average' * self.noisy}."
            if self.system.calculus != "ito" or self.system.mass:
                meaning += " Here f and g are those of dx = f dt + g dB, in the Itô form."
            yield f"L W = ∇W*f{noise}{clock}", meaning
        if witness.rare or witness.theta:
            bound = '>= 1/θ*log(𝔼[e**(θ*(W(x↓"next") - W))])' if self.in_steps else '= L W + θ/2*⟦g**"T" ∇W⟧**2'
            tails = " It leaves out the rarest noise." * bool(witness.cuts)
            yield f"L↓θ W {bound}", f"A stricter rate, which also charges for how much the noise shakes W.{tails}"

    def _growth(self) -> Iterator[Line]:
        """The conditions on how W changes."""
        witness, theorem, kind = self.witness, self.theorem, self.aim.kind
        rate = "L↓θ W" if witness.theta else "L W"
        if isinstance(theorem, Stability):
            where = "Where W ≤ m" if theorem.sublevel else "Throughout the region"
            yield "L W + α*W <= c", f"{where}, W decays at the rate α, but for a push of at most c."
        elif kind == "attraction":
            yield "L W <= -ζ", "Between the levels a and b, W falls at least as fast as ζ."
        elif kind == "reach-avoid":
            yield f"{rate} <= -ζ", "Where W ≤ b, outside the goal and anything unsafe, W falls at least as fast as ζ."
        elif witness.pathwise and self.in_steps:
            yield 'W(x↓"next") <= max(W, a) + c', "Where W ≤ b and the path is safe, a step adds little to W."
        elif witness.pathwise:
            yield "L W <= c", "Between the levels a and b, while the path is safe, W rises no faster than c."
        elif not witness.rare:
            limit = "r*W + c" if witness.growth_rate else "c"
            yield f"{rate} <= {limit}", "Where W ≤ b and the path is safe, W rises no faster than this."
        if witness.rare:
            where = f"Where W ≤ {self.level}" + " and the path is safe" * (kind == "safety")
            yield "L↓θ W + a′*W <= b′", f"{where}, W is pulled down even at the stricter rate."
        if witness.moment:
            yield "L((W/m)**p) <= D", "Where W ≤ m, a high power of W gains little in a step."
        if self.system.sampled:
            middle = "V <= " * bool(witness.between)
            yield f'W↓"after" <= {middle}W↓"before"', "Taking a sample does not raise W."

    def _levels(self) -> Iterator[Line]:
        """The conditions on where W is low, and where it is high."""
        theorem, roles = self.theorem, self.roles
        if Role.NONNEGATIVE in roles:
            yield "W >= 0", "Throughout the region."
        if Role.INITIAL in roles:
            yield "W <= a", "Wherever a path starts."
        if Role.GOAL in roles:
            yield "W > a", "Everywhere in the region outside the goal."
        if Role.UNSAFE in roles:
            yield "W >= b", "Wherever the state is unsafe."
        if Role.BOUNDARY in roles or Role.CONSTRAINT in roles:
            excused = [*["the goal"] * (self.aim.kind == "reach-avoid"), *map(face_in_words, self.witness.sealed or ())]
            but = f", but for {', '.join(excused)}" * bool(excused)
            yield f"W >= {self.level}", f"On the boundary of the region{but}."
        if isinstance(theorem, Stability) and theorem.margin:
            meaning = "The boundary is at least this many times the level c/α, to which W settles."
            yield f"m >= {exactly(theorem.margin)}*c/α", meaning

    def _conclusions(self) -> Iterator[Line]:
        witness, time, kind = self.witness, self.time, self.aim.kind
        if kind == "stability":
            yield from self._of_stability()
        elif kind == "attraction":
            unit = "number of steps" if self.in_steps else "time"
            meaning = f"From W < b, a path stays in the region. After this {unit}, it is in the goal for good."
            yield f"{time} >= (b - a)/ζ", meaning
        elif kind == "reach-avoid":
            risk = "min(a/b, e**(-θ*(b - a)))" if witness.theta else "a/b"
            sure = not self.noisy and (self.in_steps or self.system.sampled)
            meaning = "To fail is to leave the region or meet anything unsafe before the goal, or never to reach it."
            yield f'ℙ("failure") {"= 0" if sure else f"<= {risk}"}', meaning
        else:
            yield self._of_safety()
        if witness.rare:
            gain = "a′/(1 - a′)*K" if self.in_steps else "a′*T"
            bound = f"(e**(θ*W_0) + {gain}*e**(θ*b′/a′ - 1))*e**(-θ*{self.level})" + " + δ*K" * bool(witness.cuts)
            yield f'ℙ(W "reaches" {self.level} "by" {time}) <= {bound}', "A bound for rare events, often far smaller."

    def _of_stability(self) -> Iterator[Line]:
        witness, theorem, time = self.witness, self.theorem, self.time
        assert isinstance(theorem, Stability)
        now, decay = ("k", "(1 - α)**k") if self.in_steps else ("t", "e**(-α*t)")
        meaning = "The mean of W goes from its first value to c/α or below. A path that has left counts as 0."
        yield f"𝔼[W(x↓{now}); {now} < τ] <= {decay}*W_0 + c/α*(1 - {decay})", meaning
        if theorem.margin:
            meaning = f"The risk of leaving by {'step' if self.in_steps else 'time'} {time}."
            yield f"ℙ(τ <= {time}) <= (W_0 + c*{time})/m", meaning
        if witness.moment:
            yield "ℙ(τ <= K) <= (W_0/m)**p + D*K", "The same risk, by the high power."
        if witness.invariant is not None:
            yield "ℙ(τ <= K) <= δ*K", "The same risk from W₀ ≤ ℓ, a level that only the rarest noise can pass."

    def _of_safety(self) -> Line:
        witness, time = self.witness, self.time
        meaning = "To fail is to leave the region, or meet anything unsafe."
        if self.aim.leaving == "allowed":
            meaning = "To fail is to meet anything unsafe before leaving the region."
        if witness.pathwise:
            risk, meaning = "δ*K" if self.in_steps else "0", f"{meaning} This is for as long as a + c·{time} < b."
        elif witness.theta:
            risk = "e**(θ*(a + c*K - b))"
        else:
            risk = "(1 + r)**K*" * bool(witness.growth_rate) + f"(a + c*{time})/b"
        return f'ℙ("failure by" {time}) <= {risk}', meaning

    def _symbols(self) -> Iterator[tuple[str, str, Fraction | Markup | None]]:
        theorem, dynamics = self.theorem, self.theorem.dynamics
        if isinstance(theorem, Stability):
            yield "α", f"{label('alpha')}: how fast the mean of W falls", theorem.alpha
        for symbol, meaning, value in self._constants():
            yield symbol, meaning, value if self.has_constants else None
        if isinstance(dynamics, DiscreteDynamics) and (self.witness.cuts or self.witness.pathwise):
            tail = typeset_risk(at_most(dynamics.tail, 3))
            yield "δ", "the chance of the rarest noise at a step, which counts as a failure", tail
        if isinstance(theorem, Safety):
            yield self.time, "the horizon of the claim", theorem.horizon
        if isinstance(theorem, Stability) or self.witness.rare:
            yield "W_0", "the value of W at the start", None
        if isinstance(theorem, Stability):
            yield "τ", "when the path first leaves the region" + ", or W reaches m" * theorem.sublevel, None
        if self.aim.kind != "attraction":
            yield "ℙ", "a probability, over the noise", None
        if isinstance(theorem, Stability) or (self.in_steps and self.noisy):
            yield "𝔼", "a mean, over the noise", None

    def _constants(self) -> Iterator[tuple[str, str, Fraction]]:
        """Those that the certificate's author chose."""
        theorem, witness = self.theorem, self.witness
        if isinstance(theorem, Stability):
            yield "c", "the most that noise and disturbances push W up", witness.c
            if theorem.margin:
                yield "m", "the level that W must reach before a path can leave", witness.m
        elif self.aim.kind == "attraction":
            yield "a", "the level of W below which a state is in the goal", witness.a
            yield "b", "the level of W below which a start is covered", witness.b
        else:
            yield "a", "the most that W is at a start", witness.a
            yield "b", "the level that W must reach before a path can fail", witness.b
        if isinstance(theorem, Safety):
            yield "c", "the fastest that W rises", theorem.rate(witness)
        elif not isinstance(theorem, Stability):
            yield "ζ", f"{label('zeta')}: the slowest that W falls", witness.zeta
        if theta := witness.rare.theta if witness.rare else witness.theta:
            yield "θ", "how steeply the risk falls with the height that W must climb", theta
        if witness.rare:
            yield "a′", "the rate of decay, in the bound for rare events", witness.rare.a
            yield "b′", "the push, in the bound for rare events", witness.rare.b
        if witness.growth_rate:
            yield "r", "the part of itself that W may gain in a step", witness.growth_rate
        if witness.moment:
            yield "p", "the high power", Fraction(witness.moment.power)
            yield "D", "the most that this power of W/m gains in a step", witness.moment.growth
        if witness.invariant is not None:
            yield "ℓ", "a level of W that no usual step passes", witness.invariant

    def _noises(self) -> Table:
        rows = []
        for name in self.system.noise or ():
            cut = (self.witness.cuts or {}).get(name)
            how = "at its worst" if self.witness.pathwise else "by its moments"
            if cut and cut.cells is not None:
                how = f"in {len(cut.cells) + 1} cell{'s' * bool(cut.cells)}"
            window = f", up to a size of {exactly(cut.window)} in standard units" if cut else ""
            rows.append((self.equations.math(name), how + window))
        return Table("How each noise is averaged", ["noise", "it is taken"], rows, folded=True)


def _set(lines: Iterator[Line]) -> list[Statement]:
    return [Statement(typeset(formula), meaning) for formula, meaning in lines]


def _value(value: Fraction | Markup | None) -> Markup:
    return typeset(exactly(value)) if isinstance(value, Fraction) else value or Markup()

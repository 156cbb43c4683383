"""The claim in formulas, for a system in discrete time."""

from outward.interface.certificates import at_most, exactly
from outward.interface.steps import DiscreteDynamics, law_in_words
from outward.interface.systems import Stability, SystemClaim
from outward_trainer.reports.content import Section, Table

MEAN = "E[W(xₖ); k < τ] ≤ (1 − α)ᵏ·W₀ + (c/α)·(1 − (1 − α)ᵏ)"
RARE_EXITS = "P(W reaches {level} by step K) ≤ (e^(θW₀) + e^(θb′/a′ − 1)·K·a′/(1 − a′))·e^(−θ{level})"


def statement_in_steps(claim: SystemClaim, proved: bool, named: list[tuple[str, str]]) -> Section:
    """`named` are the rows that any system has: its constants, sets and networks."""
    system, witness = claim.system, claim.witness
    noisy = bool(system.noise) and not witness.pathwise
    formulas = ["next = F(x)" if not system.noise else "next = F(x, noise)", f"W = {witness.function}"]
    formulas.append("LW = E[W(next)] − W" if noisy else "LW = W(next) − W")
    formulas += [f"{'so' if proved else 'claimed, not proved:'} {line}" for line in _conclusions(claim)]
    steps = zip(system.states, system.step or (), strict=True)
    tables = [
        Table("The step", ["state=", "range=", "F="], ((x, f"[{', '.join(system.region[x])}]", F) for x, F in steps)),
        Table("The noises", ["name=", "drawn at each step", "its mean is taken"], _noises(claim)),
        Table("Constants, sets and networks", ["name", "value="], [*named, *_constants(claim)]),
    ]
    return Section("The claim in formulas", formulas=formulas, tables=tables)


def _conclusions(claim: SystemClaim) -> list[str]:
    theorem, witness, aim = claim.theorem, claim.witness, claim.system.claim
    rare = [RARE_EXITS.format(level=theorem.level_name) + " + δ·K" * bool(witness.cuts)] * bool(witness.rare)
    if isinstance(theorem, Stability):
        high = ["P(τ ≤ K) ≤ (W₀/m)ᵖ + D·K"] * bool(witness.moment)
        kept = ["from W₀ ≤ ℓ, P(τ ≤ K) ≤ δ·K"] * (witness.invariant is not None)
        return [MEAN, *["P(τ ≤ K) ≤ (W₀ + c·K)/m"] * bool(theorem.margin), *rare, *high, *kept]
    if aim.kind == "attraction":
        return ["from W < b, the path stays in the region, and is in the goal from step (b − a)/ζ on"]
    if aim.kind == "reach-avoid":
        risk = "0" if not claim.system.noise else "a/b" if witness.theta is None else "min(a/b, e^(−θ(b − a)))"
        return [f"P(an exit or anything unsafe comes before the goal, or the goal never does) ≤ {risk}"]
    failure = "anything unsafe before an exit" if aim.leaving == "allowed" else "an exit or anything unsafe"
    risk = "δ·K, while a + c·K < b" if witness.pathwise else "(1 + r)ᴷ·" * bool(witness.growth_rate) + "(a + c·K)/b"
    risk = "e^(θ(a + c·K − b))" if witness.theta else risk
    return [f"P({failure}, by step K) ≤ {risk}", *rare]


def _noises(claim: SystemClaim) -> list[tuple[str, str, str]]:
    rows = []
    for name, stated in (claim.system.noise or {}).items():
        cut = (claim.witness.cuts or {}).get(name)
        how = "at its worst" if claim.witness.pathwise else "by moments"
        if cut and cut.cells is not None:
            how = f"by {len(cut.cells) + 1} cell{'s' * bool(cut.cells)}"
        window = f", up to a size of {exactly(cut.window)} in standard units" if cut else ""
        rows.append((name, law_in_words(stated), how + window))
    return rows


def _constants(claim: SystemClaim) -> list[tuple[str, str]]:
    witness, dynamics = claim.witness, claim.theorem.dynamics
    assert isinstance(dynamics, DiscreteDynamics)
    given = {"r": witness.growth_rate, "θ": witness.theta, "ℓ": witness.invariant}
    rows = [(name, exactly(value)) for name, value in given.items() if value is not None]
    if witness.moment:
        rows += [("p", str(witness.moment.power)), ("D", exactly(witness.moment.growth))]
    if witness.cuts or witness.pathwise:
        rows.append(("δ, the chance of a tail", at_most(dynamics.tail, 3)))
    if witness.landing:
        sides = (f"[{exactly(lo)}, {exactly(hi)}]" for lo, hi in witness.landing)
        rows.append(("each step lands in", " × ".join(sides)))
    return rows

"""Estimates the constants that a W supports, from the worst points that a search can find."""

import math
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from outward.interface.certificates import at_least
from outward.interface.graphs import Array, Linear, ancestors
from outward.interface.proofs import Point, bounds_on, lies_in
from outward.interface.systems import Attraction, Barrier, Safety, Stability, Witness, outside
from outward_trainer.lyapunov.constants import rare_exits
from outward_trainer.lyapunov.constants.probe import Probe, Values
from outward_trainer.lyapunov.formulas import rounded_down, rounded_up
from outward_trainer.lyapunov.plant.points import exact_point

SMALL_RISK = 0.02  # training aims at it; and if no probability is asked for, a larger one does not end the search
BANDS = 8  # into which the levels between the starts and the edge are cut


class Estimate(NamedTuple):
    witnesses: list[Witness]  # the strongest first, and then ones that are easier to prove
    shortfall: str = ""  # if the points that were found allow no constants that meet the claim: what W lacks
    merit: float = 1.0  # and then how near it comes, from 0 to 1


def estimate(probe: Probe, witness: Witness) -> Estimate:
    theorem = probe.theorem
    if isinstance(theorem, Stability):
        return _stability(probe, theorem, witness)
    if isinstance(theorem, Attraction):
        return _attraction(probe, theorem, witness)
    assert isinstance(theorem, Barrier)
    return _barrier(probe, theorem, witness)


def _finite(value: float, default: float = 0.0) -> float:
    return value if abs(value) < 1e290 else default


def _is_negative(probe: Probe) -> bool:
    return probe.most(lambda values: -values.W, "low") > 0


def _below(level: float, values: Values, scores: Array) -> Array:
    return np.where(level >= values.W, scores, -np.inf)


# Stability.


def _stability(probe: Probe, theorem: Stability, witness: Witness) -> Estimate:
    """m is the least W on the boundary, or a lower level for a sublevel claim. c is the most that LW + αW needs.

    The witnesses go from those tight values towards the loosest that the margin and the tolerance allow.
    """
    alpha, margin, m = float(theorem.alpha), float(theorem.margin), _finite(probe.edge())
    floor = _finite(float(bounds_on(theorem.floor, theorem.centre).lo[0, 0]))
    ceiling = np.inf if theorem.aim.tolerance is None else floor + float(theorem.aim.tolerance)
    probe.explore(m)
    negative, has_no_level = _is_negative(probe), False
    if theorem.sublevel:
        highest = _highest_level(probe, alpha, margin, m, ceiling)
        m, has_no_level = highest or m, not highest
    top = m if theorem.sublevel else np.inf
    needed = _finite(probe.most(lambda v: _below(top, v, v.LW + alpha * v.W), "inside"))
    rest = float(probe.W(_at_equilibrium(probe)).max())

    witnesses = []
    ladder = [(0.998, 0.0), (0.99, 0.02), (0.95, 0.7)]  # m shrinks, and c goes that far towards the most allowed
    if needed <= 1e-9 * alpha * abs(m) and not _has_networks(probe, witness):
        ladder.insert(1, (0.998, 1e-6))  # if c = 0 is out of reach, a tiny c costs only a few more splits
    for shrink, generosity in ladder:
        level = rounded_down(shrink * m) if margin else Fraction(0)
        most = min(ceiling, float(level) * alpha / margin if margin else 2 * max(needed, 1e-3 * alpha * abs(m)))
        exactly_zero = needed <= 1e-9 * alpha * abs(m) and not generosity
        c = 0.0 if exactly_zero else 1.02 * max(needed, 0) * (1 - generosity) + generosity * most
        bounded = max(min(rounded_up(c), rounded_down(most)), Fraction(0))
        witnesses.append(replace(witness, m=level, c=bounded, sealed=probe.problem.sealed or None))
    if _has_networks(probe, witness):  # without the exact rule, a tight c only makes a huge tree
        witnesses = witnesses[1 if needed <= 1e-3 * alpha * m else 2 :]
    fitting = [each for each in witnesses if each.c >= needed - 1e-9 * alpha * abs(m) and each.m >= margin * rest]
    witnesses = fitting or witnesses[:1]

    if negative:
        return Estimate(witnesses, "is negative in the region", 0.0)
    if margin and (m <= rest or m < margin * rest):
        return Estimate(witnesses, f"is {rest:.3g} at the equilibrium, and as low as {m:.3g} on the boundary", 0.0)
    if has_no_level:
        return Estimate(witnesses, "has no level set on which it decays fast enough for alpha and the margin", 0.1)
    if margin and needed > m * alpha / margin + 1e-12 * abs(m):
        reached = m * alpha / needed
        return Estimate(witnesses, f"reaches a margin of about {at_least(reached, 2)}", reached / margin)
    if needed > ceiling + 1e-12 * abs(m):
        return Estimate(witnesses, f"needs a tolerance of about {needed - floor:.3g}", 0.5)
    return Estimate(witnesses)


def _has_networks(probe: Probe, witness: Witness) -> bool:
    return bool(witness.networks) or any(isinstance(node, Linear) for node in ancestors([probe.theorem.W]))


def _at_equilibrium(probe: Probe) -> Array:
    """The equilibrium, with several values of the other inputs."""
    points = probe.with_parameters(16)
    points[:, : probe.count] = probe.problem.centre[: probe.count]
    return points


def _highest_level(probe: Probe, alpha: float, margin: float, edge: float, ceiling: float) -> float:
    """The highest m for which the c that {W ≤ m} needs is allowed; 0 if there is none.

    The last 3% of it are given up if they alone would make c large.
    """
    level = limit = 0.0
    for _ in range(5):
        table = probe.table()
        needed = np.maximum.accumulate(table.LW + alpha * table.W)  # up to and at each sample
        levels = np.minimum(np.append(table.W[1:], edge), edge)
        allowed = (needed <= np.minimum(0.9 * alpha * levels / margin, ceiling)) & (edge > table.W)
        if allowed.any():
            highest = levels[allowed].max()
            modest = 2 * max(needed[highest / 2 >= table.W].max(initial=0), 0) + 1e-3 * alpha * highest
            level = max(levels[needed <= modest].max(initial=0), 0.97 * highest)
            level, limit = min(level, highest), min(0.9 * alpha * highest / margin, ceiling)
        else:  # look further in, where there are few samples
            level, limit = (level or edge) / 100, 0.0
        probe.explore(level * 1.05)

        def breaking(values: Values, limit: float = limit) -> Array:
            return np.where(values.LW + alpha * values.W > limit, -values.W, -np.inf)

        if allowed.any():
            lowest = -probe.most(breaking)
            worst = probe.most(lambda v, top=0.99 * level: _below(top, v, v.LW + alpha * v.W))  # type: ignore[misc]
            if lowest >= 0.995 * level and worst <= limit:
                return level if level == edge else 0.99 * level
    return 0.95 * level if limit else 0.0


# Safety and reach-avoid.


def _barrier(probe: Probe, theorem: Barrier, witness: Witness) -> Estimate:
    """A witness that has an `a` already asks for one that is at least as high."""
    problem, b = probe.problem, _finite(probe.edge())
    assert problem.swarms.initial
    witness = replace(witness, **problem.points)  # type: ignore[arg-type]
    probe.explore(b)
    negative = _is_negative(probe)
    a = _finite(probe.extreme(problem.swarms.initial, 1, "initial"))
    a = max(a, float(witness.a)) if witness.a else a
    if not theorem.horizon:  # a lower level leaves out the places where W does not fall
        stalling = -probe.most(lambda v: np.where(v.LW >= 0, -v.W, -np.inf))
        b = min(b, a + 0.97 * (stalling - a)) if a < stalling else b
    found = _by_markov(probe, theorem, witness, a, b)
    if not max(a, 0) < b:
        found = Estimate(found.witnesses, f"is {a:.3g} at a start, and only {b:.3g} where a path fails", 0.0)
    elif isinstance(theorem, Safety) and not problem.dynamics.noisy:
        found = _pathwise(probe, theorem, witness, max(a, 0), b)
    elif negative:
        found = Estimate(found.witnesses, "is negative in the region", 0.0)
    elif isinstance(theorem, Safety) and (rare := _by_rare_exits(probe, theorem, witness, a, b)):
        found = min(found, rare, key=lambda each: (bool(each.shortfall), theorem.risk(each.witnesses[0])))
    sealed = [replace(each, sealed=probe.faces_below(float(each.b))) for each in found.witnesses]
    return found._replace(witnesses=sealed)


def log_of_allowed_risk(theorem: Barrier) -> float:
    allowed = 1 - theorem.wanted
    return math.log(allowed.numerator) - math.log(allowed.denominator) if allowed else -math.inf


def falling_short(theorem: Barrier, witnesses: list[Witness], log_risk: float) -> Estimate:
    """Says what risk W does support, where that is more than the claim allows."""
    if not log_risk < 0:
        return Estimate(witnesses, "bounds the risk by nothing below 1", 0.01)
    risk = f"{math.exp(log_risk):.2g}" if log_risk > -700 else f"1e{math.ceil(log_risk / math.log(10))}"
    merit = min(log_risk / (log_of_allowed_risk(theorem) or log_risk), 0.99)
    return Estimate(witnesses, f"bounds the risk by about {risk}", merit)


def _by_markov(probe: Probe, theorem: Barrier, witness: Witness, a: float, b: float) -> Estimate:
    """For the risk (a + c·horizon)/b. What the claim leaves to spare eases a, b and c."""
    rate = _finite(probe.most(lambda v: _below(b, v, v.LW), "inside"), -1.0)
    horizon, allowed = float(theorem.horizon), float(1 - theorem.wanted)
    risk = (a + horizon * max(rate, 0)) / b if b > 0 else np.inf
    plausible = risk < allowed and (rate < 0 or horizon > 0)
    room = min((allowed / max(risk, 1e-30)) ** (1 / 3), 1.5) if plausible else 1.0
    witnesses = []
    for part, part_for_b in ((0.3, 0.06), (0.98, 0.98)):  # b at first gets less, as a face has one dimension fewer
        ease, ease_of_b = 1 + part * (room - 1), 1 + part_for_b * (room - 1)
        least = min(1e-12, 1e-3 * allowed)
        c = ease * max(rate, 0) + (ease - 1) * max(risk, least) * b / horizon if horizon and plausible else max(rate, 0)
        zeta = Fraction(0) if horizon else rounded_down(1e-3 * abs(rate) or 1e-9, 1)
        low, high = rounded_up(ease * max(a, least * b)), rounded_down(b / ease_of_b)
        witnesses.append(replace(witness, a=low, b=high, c=rounded_up(c if horizon else 0), zeta=zeta))
    if plausible:
        return Estimate(witnesses)
    if risk < allowed:
        return Estimate(witnesses[:1], "does not fall everywhere outside the goal", 0.5)
    return falling_short(theorem, witnesses[:1], math.log(max(risk, 1e-300)))


def rare_wish(theorem: Barrier, a: float, b: float, ease: float) -> rare_exits.Wish:
    """The starts and the edge each get some of the ease."""
    start = max(a, 0) * (1 + ease / 10) + 1e-3 * ease * b
    levels = np.geomspace(min(start * 1.01, b / 2), b * (1 - ease / 10), 32)
    enough = log_of_allowed_risk(theorem)
    enough -= 0.01 * min(ease, 1 - enough)
    return rare_exits.Wish(start, levels, float(theorem.horizon), ease, enough, step=rare_exits.StepTerms.of(theorem))


def _by_rare_exits(probe: Probe, theorem: Safety, witness: Witness, a: float, b: float) -> Estimate | None:
    """For the exponential bound: the most room for the proof that still meets the claim. None if samples allow none."""

    def stated(choice: rare_exits.Choice, wish: rare_exits.Wish) -> Witness:
        return replace(witness, a=rounded_up(wish.start), b=rounded_down(choice.level), rare=choice.constants())

    for ease in (0.25, 0.08, 0.02):
        wish = rare_wish(theorem, a, b, ease)
        if (choice := rare_exits.choose(probe, wish)) is None:
            return None
        if theorem.risk(first := stated(choice, wish)) < 1 - theorem.wanted:
            break
        log_risk = choice.log_risk
    else:
        return falling_short(theorem, [first], log_risk)
    for ease in (1.0, 0.5, 0.25) if theorem.wanted else (1.0,):  # the least that meets the claim is the easiest
        wish = rare_wish(theorem, a, b, ease)._replace(frugal=bool(theorem.wanted))
        wish = wish._replace(enough=1.1 * wish.enough)
        if (choice := rare_exits.from_table(probe.table(), wish)) and choice.log_risk <= wish.enough:
            return Estimate([first, stated(choice, wish)])
    return Estimate([first])


def _pathwise(probe: Probe, theorem: Safety, witness: Witness, a: float, b: float) -> Estimate:
    """A band of levels between the starts and the edge, which W cannot cross within the horizon."""
    horizon, margin = float(theorem.horizon), (b - a) / (2 * BANDS)
    ends = np.linspace(a + margin, b - margin, BANDS + 1)
    bands = [(a + margin / 8, b - margin / 8), (ends[0], ends[-1]), *pairwise(ends)]
    bands += [(a + (b - a) / 4**k, a + 2 * (b - a) / 4**k) for k in range(2, 6)]  # for a W that grows very fast
    for _, high in bands[2::3]:
        probe.explore(high)

    def in_band(values: Values, band: tuple[float, float]) -> Array:
        if theorem.system.step is not None:  # a step from below the band counts from the band's lower end
            return _below(band[1], values, values.LW + np.minimum(values.W - band[0], 0))
        return np.where((band[0] <= values.W) & (band[1] >= values.W), values.LW, -np.inf)

    def slack(band: tuple[float, float], table: Values) -> float:
        """Beside the size of LW there, and less for a band that is close to the starts or the edge."""
        rates, allowed = (found := in_band(table, band))[np.isfinite(found)], 0.98 * (band[1] - band[0]) / horizon
        room = (min(band[0] - a, b - band[1]) / (b - a)) ** 0.25
        return room * (allowed - rates.max()) / (allowed + np.abs(rates).mean()) if len(rates) else 1e-9

    for _ in range(6):
        table = probe.table()
        band = max(bands, key=lambda band: slack(band, table))
        allowed = 0.98 * (band[1] - band[0]) / horizon
        fastest = probe.most(lambda values: in_band(values, band))  # noqa: B023
        if fastest < allowed or slack(band, table) <= 0:
            break
    low, high = rounded_up(band[0], 8), rounded_down(band[1], 8)
    witness = replace(witness, a=low, b=high, c=rounded_down(allowed), pathwise=True)
    if fastest < allowed:  # with c = 0 the paths are safe for ever
        return Estimate([replace(witness, c=Fraction(0)), witness] if fastest < 0 else [witness])
    lasting = (band[1] - band[0]) / fastest
    return Estimate([witness], f"keeps paths safe only up to a time of about {lasting:.2g}", lasting / horizon)


# Attraction.


def _attraction(probe: Probe, theorem: Attraction, witness: Witness) -> Estimate:
    """a is just below all values outside the goal, and b just below the first level above it where W stops falling."""
    away, edge = probe.problem.away, _finite(probe.edge())
    probe.explore(edge)
    bottom = -probe.most(lambda values: -values.W)
    rim = probe.least_outside(away)
    a = rim - 0.05 * max(rim - bottom, 1e-9 * abs(rim))
    probe.explore(rim + (rim - bottom))
    b = edge
    for _ in range(4):
        b = min(b, -probe.most(lambda v: np.where((v.LW >= 0) & (a <= v.W), -v.W, -np.inf)))
        probe.explore(b)
        if b <= rim or probe.most(lambda v: np.where(a <= v.W, _below(b - 1e-3 * (b - a), v, v.LW), -np.inf)) < 0:  # noqa: B023
            break
    blank = replace(witness, a=rounded_down(a, 6), b=rounded_down(edge, 6), zeta=Fraction(1, 10**9))
    if edge <= rim:
        return Estimate([blank], "is as low on the boundary as anywhere outside the goal", 0.0)
    if b <= rim + 1e-3 * (rim - a):
        return Estimate([blank], "does not fall everywhere on any level set that reaches beyond the goal", 0.1)

    witnesses = []
    for kept in (0.985, 0.9, 0.6):  # of the volume
        level = probe.level_for(kept, rim + 0.1 * (b - rim), b - 1e-4 * (b - a))
        table, start = probe.table(), start_outside_goal(probe, rim, level)
        slowest = -table.LW[(a <= table.W) & (level >= table.W)].max(initial=-np.inf)
        zeta = rounded_down(0.05 * slowest if 0 < slowest < np.inf else 1e-9 * (b - a), 2)
        sealed = probe.faces_below(level)
        witnesses.append(replace(blank, b=rounded_down(level, 6), zeta=zeta, start=start, sealed=sealed))
    return Estimate(witnesses)


def start_outside_goal(probe: Probe, rim: float, level: float) -> Point:
    """A start with W well below `level`, or () if none is found. `rim` is the least W outside the goal."""
    theorem, away = probe.theorem, probe.problem.away
    assert isinstance(theorem, Attraction)
    lowest = away.reservoir[np.argsort(probe.W(away.reservoir))[:32]]
    nearby = np.vstack([probe.points_below(level, 64), lowest])
    usable = nearby[away.holds(nearby, 0.0) & (probe.W(nearby) < (level + rim) / 2)]
    points = (exact_point(theorem, x) for x in usable)
    return next((point for point in points if lies_in(outside(theorem.goal), point) and theorem.contains(point)), ())

"""Learns, proves and checks models of the N-link arm, and gates their updates while the plant turns unstable.

Everything runs in this process, on one core, and each time is in CPU seconds.
"""

import argparse
import re
import time
from dataclasses import replace

import numpy as np
from commands import ROOT, add_parts
from tables import row, table

import outward
from outward.certificate.document import parse_certificate
from outward.claims.systems.dynamics import Dynamics
from outward.kernel.arithmetic.interval import Interval
from outward_trainer.latent import Comparison, Settings, Shadow, certify_latent, observe
from outward_trainer.latent.ellipsoid_learner import draw_from_ellipsoid
from outward_trainer.latent.function import draw_from_region
from outward_trainer.latent.scoring import evaluate
from outward_trainer.latent.trace_bounds import cauchy_schwarz, exact_trace
from outward_trainer.lyapunov import arm
from outward_trainer.lyapunov.plant.points import jacobian

FOLDER = ROOT / "build" / "latent"
PROBES = 8192
LINKS = (4, 6, 8, 10)
BROKEN = ("broken at plant states", "in the proved set")
# The damping of each joint, at each update. The plant is stable at the first five, and not at the last five.
DAMPINGS = [(8, 8, 8, 8), (7, 7, 7, 7), (6, 6, 6, 5), (5, 5, 5, 3), (4, 4, -1, 4)]
DAMPINGS += [(5, 5, 5, -1), (2, 2, -2, 2), (0, 0, 0, 0), (-0.1, -0.1, -0.1, -0.1), (-2, -2, -2, -2)]


def probes(claim):
    """Uniform points of the set on which the claim asks for its inequality."""
    random = np.random.default_rng(0)
    if claim.theorem.sublevel:
        return draw_from_ellipsoid(claim.answers.exact.shape.matrix.midpoint() / float(claim.witness.m), PROBES, random)
    dimensions = sum(name.startswith("eta") for name in claim.system.states)
    return draw_from_region(claim.theorem.dynamics, dimensions, PROBES, random)


def broken_fractions(claim, plant):
    """Where the plant's exact generator breaks the inequality: at fresh plant states in the region, and at `probes`."""
    comparison, data = Comparison(claim.system, plant), observe(plant, PROBES, seed=999)
    x = data.before[data.typical]
    states = x[comparison.inside(evaluate(comparison.y, x))], evaluate(comparison.x, probes(claim))
    return [(comparison.excess(claim.witness, each) > 0).mean() for each in states]


def models(mode, sizes, seeds=(0,), timeout=300):
    """Returns the claims."""
    figures = ("α", "m/(c/α)", "drift error", "risk in a year", *BROKEN, "whole run", "check")
    table("states", "seed", "verdict", "certified", *figures)
    claims = []
    for links, seed in ((links, seed) for links in sizes for seed in seeds):
        path, plant = FOLDER / f"{mode}{links}-{seed}.json", arm(links, rate=0.7)
        path.unlink(missing_ok=True)
        start = time.process_time()
        details = certify_latent(plant, path, Settings(mode, seed=seed), timeout=timeout, jobs=1).details
        proved = time.process_time()
        report = outward.check(path, jobs=1)
        seconds = (f"{each:.1f} s" for each in (proved - start, time.process_time() - proved))
        claims.append(claim := parse_certificate(path.read_text()).claim)
        margin, risk = details.get("ratio_at_least", "none"), details.get("risk_at_most", {}).get("year", "none")
        broken = (f"{fraction:.2%}" for fraction in broken_fractions(claim, plant))
        scores = float(claim.theorem.alpha), margin, f"{details['drift_error']:.1%}", risk
        row(2 * links, seed, report.verdict, f"{report.certified:.1%}", *scores, *broken, *seconds)
    return claims


def default():
    models("auto", LINKS, seeds=(0, 1, 2))


def factorised():
    theorem = models("factorised", LINKS)[0].theorem
    table("half-width of a box about the equilibrium", "exact trace", "Cauchy–Schwarz")
    for half in (1, 0.1, 0):
        box = Interval(np.full((1, 8), -half, float), np.full((1, 8), half, float))
        row(half, *(f"{bound(theorem, box)[0]:.3g}" for bound in (exact_trace, cauchy_schwarz)))


def full():
    models("full", (2, 4), timeout=40)


def damped(dampings):
    healthy = arm(len(dampings), rate=0.7)

    def worn(term):
        return f"- ({dampings[int(term[1]) - 1]})*omega{term[1]}"

    return replace(healthy, drift=tuple(re.sub(r"- 8\*omega(\d+)", worn, text) for text in healthy.drift))


def gate():
    """Without a gate, every proposal would be swapped in."""
    (FOLDER / "active.json").unlink(missing_ok=True)
    shadow, swaps = Shadow(FOLDER / "active.json", memory=1, jobs=1), {"gate": [], "no gate": []}
    table("update", "dampings", "the plant's slowest mode", "gate", "m/(c/α)", "drift error", *BROKEN)
    for number, dampings in enumerate(DAMPINGS, 1):
        plant = damped(dampings)
        dynamics = Dynamics(plant)
        slowest = np.linalg.eigvals(jacobian(dynamics, dynamics.drift)).real.max()
        report = shadow.update(observe(plant, seed=2 * number), timeout=900)
        broken = broken_fractions(shadow.proposal, plant)
        flaws = slowest > -1e-6, broken[1] > 0
        swaps["no gate"].append(flaws)
        swaps["gate"] += [flaws] * bool(report)
        answer, margin = "accepts" if report else "refuses", report.details.get("ratio_at_least", "none")
        figures = (f"{fraction:.2%}" for fraction in (report.details["drift_error"], *broken))
        row(number, ", ".join(map(str, dampings)), f"{slowest:.2f}", answer, margin, *figures)
    table("rule", "swaps", "unsafe: the plant is not stable", "broken somewhere in the proved set")
    for name, flaws in swaps.items():
        row(name, len(flaws), *np.count_nonzero(np.reshape(flaws, (-1, 2)), axis=0))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (default, gate, factorised, full)}
    parser = argparse.ArgumentParser(description=__doc__)
    add_parts(parser, parts)
    FOLDER.mkdir(parents=True, exist_ok=True)
    with np.errstate(all="ignore"):
        for name in parser.parse_args().parts:
            parts[name]()

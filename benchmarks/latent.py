"""Learns, proves and checks latent models of the N-link arm, and gates their updates while its damping halves."""

import argparse
from dataclasses import replace

import numpy as np
from commands import ROOT, row, run, table

from outward.certificate.document import parse_certificate
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.proof.tree import Tree
from outward_trainer.latent import Comparison, Settings, Shadow, observe
from outward_trainer.latent.function import draw_from_region
from outward_trainer.latent.scoring import evaluate
from outward_trainer.latent.trace_bounds import cauchy_schwarz, exact_trace
from outward_trainer.lyapunov import arm

FOLDER = ROOT / "build" / "latent"
PROBES = 8192


def probes(claim):
    dimensions = sum(name.startswith("eta") for name in claim.system.states)
    return draw_from_region(claim.theorem.dynamics, dimensions, PROBES, np.random.default_rng(0))


def broken_shares(claim, plant):
    """Of fresh plant states in the region, and of points drawn uniformly from the region."""
    comparison, data = Comparison(claim.system, plant), observe(plant, PROBES, seed=999)
    x = data.before[data.typical]
    states = x[comparison.inside(evaluate(comparison.y, x))], evaluate(comparison.x, probes(claim))
    return [(comparison.excess(claim.witness, each) > 0).mean() for each in states]


def certified(links, *options):
    path = FOLDER / f"arm{links}{''.join(map(str, options))}.json"
    proving = run("certify", "latent", "--arm", links, "-o", path, *options)
    return proving, run("check", path), parse_certificate(path.read_text())


def factorised():
    errors = ("drift error in y", "in x", "plant states that break it", "points of the region")
    table("states", "certified", "m/(c/α)", "whole run", "proof", "check", *errors)
    for links in (4, 6, 8, 10):
        proving, checking, certificate = certified(links)
        report, notes = checking.reports[0], proving.reports[0]["details"]
        shares = [notes["latent_drift_error"], notes["drift_error"]]
        shares += broken_shares(certificate.claim, arm(links, rate=0.7))
        times = (f"{seconds:.1f} s" for seconds in (proving.seconds, notes["proof_seconds"], checking.seconds))
        margin = report["details"].get("ratio_at_least", "under 1")
        row(2 * links, f"{report['certified']:.1%}", margin, *times, *(f"{share:.2%}" for share in shares))
    claim = parse_certificate((FOLDER / "arm4.json").read_text()).claim
    table("half-width of a box about the equilibrium", "exact trace", "Cauchy–Schwarz")
    for half in (1, 0.1, 0.01, 0):
        box = Interval(np.full((1, 8), -half, float), np.full((1, 8), half, float))
        row(half, *(f"{bound(claim.theorem, box)[0]:.3g}" for bound in (exact_trace, cauchy_schwarz)))


def full():
    table("states", "verdict", "share of the box", "of points of the region", "m/(c/α)", "proof")
    for links in (2, 4):
        proving, checking, certificate = certified(links, "--mode", "full", "--timeout", 100)
        report, points, closed = checking.reports[0], probes(certificate.claim)[:1024], np.zeros(1024, bool)
        tree = Tree(certificate.claim.obligations[0], certificate.proofs[0])
        for leaves in tree.walk(lambda cells: np.ones(len(cells.lo), bool)):
            lo, hi = (ends[leaves.closed, None, : 2 * links] for ends in leaves.cells[:2])
            closed |= ((lo <= points) & (points <= hi)).all(2).any(0)
        shares = f"{report['certified']:.1%}", f"{closed.mean():.1%}"
        margin, seconds = (
            report["details"].get("ratio_at_least", "none"),
            proving.reports[0]["details"]["proof_seconds"],
        )
        row(2 * links, report["verdict"], *shares, margin, f"{seconds:.0f} s")


def shadow():
    """Without a gate, every proposal would be swapped in. One is unsafe if the plant breaks it at any probe."""
    healthy = arm(4, rate=0.7)
    worn = replace(healthy, drift=tuple(row.replace("8*omega", "4*omega") for row in healthy.drift))
    gate = Shadow(FOLDER / "active.json", Settings(against="plant"), memory=1)
    gate.update(observe(healthy), timeout=900)
    table("update", "damping", "gate", "m/(c/α)", "drift error", "plant states that break it", "points of the region")
    swaps = {"gate": [], "no gate": []}
    for number, plant in enumerate([healthy] * 4 + [worn] * 4, 1):
        report = gate.update(observe(plant, 16384, seed=2 * number), timeout=900)
        shares = broken_shares(gate.proposal, plant)
        swaps["no gate"].append(shares)
        swaps["gate"] += [shares] * bool(report)
        figures = (f"{share:.2%}" for share in (report.details["drift_error"], *shares))
        margin = report.details.get("ratio_at_least", "none")
        row(number, 8 if plant is healthy else 4, "accepts" if report else "refuses", margin, *figures)
    table("rule", "swaps", "unsafe at a plant state", "at a point of the region")
    for name, unsafe in swaps.items():
        row(name, len(unsafe), *np.count_nonzero(np.reshape(unsafe, (-1, 2)), axis=0))


if __name__ == "__main__":
    parts = {"factorised": factorised, "full": full, "shadow": shadow}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"of {', '.join(parts)} (default: all)")
    with np.errstate(all="ignore"):
        for name in parser.parse_args().parts:
            parts[name]()

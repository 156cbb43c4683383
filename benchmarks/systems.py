"""Trains, proves and checks the N-link arm and the systems in ../shared."""

import argparse
import csv
from pathlib import Path

from commands import ROOT, SHARED, row, run, table

from outward_trainer.lyapunov import arm, write_system

FOLDER = ROOT / "build" / "systems"
ARMS = [(n, "additive") for n in (2, 4, 6, 8, 10, 25)] + [(n, "state") for n in (2, 4, 6, 8, 10)] + [(2, "actuator")]
FIGURES = {"ratio_at_least": "m/(c/α)", "probability_at_least": "probability", "volume_at_least": "area"}


def measure(label: str, system: Path, *options: str) -> None:
    (FOLDER / "c.json").unlink(missing_ok=True)
    proving = run("certify", "lyapunov", system, "-o", FOLDER / "c.json", "--timeout", 600, *options)
    if proving.reports[0]["verdict"] == "error":
        row(label, "error", "", "", "", "")
        return
    checking = run("check", FOLDER / "c.json", "--system", system)
    report = checking.reports[0]
    figures = ", ".join(
        f"{name} ≥ {report['details'][key]}" for key, name in FIGURES.items() if key in report["details"]
    )
    family = proving.reports[0]["details"].get("family", "")
    row(label, report["verdict"], family, figures, f"{proving.seconds:.1f} s", f"{checking.seconds:.2f} s")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    table("system", "verdict", "W", "shown", "certify", "check")
    for links, noise in ARMS:
        write_system(arm(links, noise), FOLDER / "arm.toml")
        measure(f"arm, {2 * links} states, {noise} noise", FOLDER / "arm.toml")
    write_system(arm(2, rate=2, alpha=0.5), FOLDER / "arm.toml")
    measure("arm, 4 states, rates to 2, α = 0.5", FOLDER / "arm.toml", "--family", "neural")
    measure("van_der_pol", SHARED / "systems" / "van_der_pol.toml", "--family", "quadratic")
    for case in csv.DictReader((SHARED / "systems" / "expected.csv").read_text().splitlines()):
        measure(Path(case["system"]).stem, SHARED / "systems" / case["system"])

"""Trains, proves and checks the N-link arm and the systems and plants in ../shared."""

import argparse
import csv
from pathlib import Path

from commands import ROOT, SHARED, row, run, table
from sampled_loops import written
from steps import step_systems

from outward_trainer.lyapunov import arm, write_system

FOLDER = ROOT / "build" / "systems"
ARMS = [(n, "additive") for n in (2, 4, 6, 8, 10, 25)] + [(n, "state") for n in (2, 4, 6, 8, 10)] + [(2, "actuator")]
FIGURES = {"ratio_at_least": "m/(c/α)", "probability_at_least": "probability", "volume_at_least": "volume"}
NEEDS = (
    "basics",
    "rare",
    "disturbance",
    "attraction",
    "steps",
    "sampled",
)  # many_states.py has the plants that need scale


def measure(label: str, system: Path, *options: str, seconds: int = 600) -> None:
    (FOLDER / "c.json").unlink(missing_ok=True)
    proving = run("certify", "lyapunov", system, "-o", FOLDER / "c.json", "--timeout", seconds, *options)
    if proving.reports[0]["verdict"] == "error":
        row(label, "error", "", "", "", "")
        return
    checking = run("check", FOLDER / "c.json", "--system", system)
    report = checking.reports[0]
    figures = ", ".join(
        f"{name} ≥ {report['details'][key]}" for key, name in FIGURES.items() if key in report["details"]
    )
    if risks := report["details"].get("risk_at_most"):
        span = "year" if "year" in risks else "million_steps"
        figures += f", risk in a {span.replace('_', ' ')} ≤ {risks[span]}"
    family = proving.reports[0]["details"].get("family", "")
    row(label, report["verdict"], family, figures, f"{proving.seconds:.1f} s", f"{checking.seconds:.2f} s")


def plants(expected: tuple[str, ...], seconds: int) -> None:
    for case in csv.DictReader((SHARED / "plants" / "expected.csv").read_text().splitlines()):
        if case["needs"] in NEEDS and case["expected"] in expected:
            asked = ", ".join(filter(None, [case["expected"], case["volume"] and f"volume {case['volume']}"]))
            measure(f"{Path(case['system']).stem} ({asked})", SHARED / "plants" / case["system"], seconds=seconds)


def design(needs: str, seconds: int, *options: str) -> None:
    """The check binds the plant and the controller's file. The processor time is that of all processes."""
    certificate, controller = FOLDER / "design.json", FOLDER / "design.onnx"
    for case in csv.DictReader((SHARED / "plants" / "expected.csv").read_text().splitlines()):
        if case["needs"] != needs:
            continue
        system = SHARED / "plants" / case["system"]
        label = system.stem + f" (asks for a volume of {case['volume']})" * bool(case["volume"])
        certificate.unlink(missing_ok=True)
        proving = run("certify", "lyapunov", system, "-o", certificate, "--timeout", seconds, *options)
        if (found := proving.reports[0])["verdict"] != "holds":
            row(label, found["verdict"], "", "", f"{proving.seconds:.1f} s", "")
            continue
        checking = run("check", certificate, "--system", system, "--model", controller, *options)
        report, kinds = checking.reports[0], f"{found['details']['family']}, {found['details']['feedback']} feedback"
        figures = [f"{name} ≥ {report['details'][key]}" for key, name in FIGURES.items() if key in report["details"]]
        figures.append(f"{certificate.stat().st_size / 1e6:.3g} MB")
        times = (f"{each.seconds:.1f} s ({each.cpu_seconds:.1f} s of processor)" for each in (proving, checking))
        row(label, report["verdict"], kinds, ", ".join(figures), *times)


def arms_and_published_systems() -> None:
    for links, noise in ARMS:
        write_system(arm(links, noise), FOLDER / "arm.toml")
        measure(f"arm, {2 * links} states, {noise} noise", FOLDER / "arm.toml")
    write_system(arm(2, rate=2, alpha=0.5), FOLDER / "arm.toml")
    measure("arm, 4 states, rates to 2, α = 0.5", FOLDER / "arm.toml", "--family", "neural")
    measure("van_der_pol", SHARED / "systems" / "van_der_pol.toml", "--family", "quadratic")
    for case in csv.DictReader((SHARED / "systems" / "expected.csv").read_text().splitlines()):
        measure(Path(case["system"]).stem, SHARED / "systems" / case["system"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["systems", "plants", "steps", "sampled", "design", "cart", "goals"]
    parser.add_argument("part", nargs="?", choices=parts, help="default: all but the cart and the goals")
    parser.add_argument("--jobs", help="for the design and the cart (default: every core)")
    options = parser.parse_args()
    part, jobs = options.part, ["--jobs", options.jobs] if options.jobs else []
    table("system", "verdict", "W", "shown", "certify", "check")
    if part in (None, "systems"):
        arms_and_published_systems()
    if part in (None, "plants"):
        plants(("holds", "false"), 120)
    if part in (None, "steps"):
        for label, system in step_systems():
            write_system(system, FOLDER / "steps.toml")
            measure(label, FOLDER / "steps.toml", seconds=60)
    if part in (None, "sampled"):
        for label, path in written(FOLDER):
            measure(label, path, seconds=60)
    if part in (None, "design"):
        design("design", 540, *jobs)
    if part == "cart":
        design("long", 2700, *jobs)  # the check that ends `certify` comes after that limit
    if part == "goals":
        plants(("goal",), 1800)

"""Proves and checks the built-in arm, the systems and plants in ../shared, and those of the modules beside this one."""

import argparse
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from commands import ROOT, SHARED, add_parts, expected_cases, run
from many_states import large_systems
from sampled_loops import written
from step_systems import step_systems
from tables import row, table

from outward.interface.systems import System
from outward_trainer.lyapunov import arm, write_system

FOLDER = ROOT / "build" / "systems"
ARMS = [(n, "additive") for n in (2, 4, 6, 8, 10, 25)] + [(n, "state") for n in (2, 4, 6, 8, 10)] + [(2, "actuator")]
FIGURES = {"ratio_at_least": "margin", "probability_at_least": "probability", "volume_at_least": "volume"}
NEEDS = ("basics", "rare", "disturbance", "attraction", "steps", "sampled")  # of the plants in the part `plants`


def shown(details: dict[str, Any]) -> list[str]:
    figures = [f"{name} ≥ {details[key]}" for key, name in FIGURES.items() if key in details]
    if risks := details.get("risk_at_most"):
        span = "year" if "year" in risks else "million_steps"
        figures.append(f"risk in a {span.replace('_', ' ')} ≤ {risks[span]}")
    return figures


def measure(label: str, system: Path, *flags: str, seconds: int = 600) -> None:
    """The check demands the system's file, and the controller's if one was designed."""
    certificate, controller = FOLDER / "c.json", FOLDER / "c.onnx"
    for path in (certificate, controller):
        path.unlink(missing_ok=True)
    jobs = ["--jobs", options.jobs] if options.jobs else []
    proving = run("certify", "lyapunov", system, "-o", certificate, "--timeout", seconds, *flags, *jobs)
    (found,) = proving.reports
    if found["verdict"] == "error":
        row(label, "error", "", "", "", "")
        return
    checking = run("check", certificate, "--system", system, *["--model", controller] * controller.exists(), *jobs)
    (report,) = checking.reports
    family, figures = found["details"].get("family", ""), shown(report["details"])
    if controller.exists():
        family += f", {found['details']['feedback']} feedback"
        figures.append(f"{certificate.stat().st_size / 1e6:.3g} MB")
    row(label, report["verdict"], family, ", ".join(figures), f"{proving.seconds:.1f} s", f"{checking.seconds:.2f} s")


def measure_each(systems: Iterable[tuple[str, System]], *flags: str, seconds: int = 600) -> None:
    for label, system in systems:
        write_system(system, FOLDER / "system.toml")
        measure(label, FOLDER / "system.toml", *flags, seconds=seconds)


def plants(needs: Collection[str], seconds: int, goals: bool = False) -> None:
    """A plant whose expected answer is `goal` is true, and may be out of reach."""
    for case in expected_cases(SHARED / "plants"):
        if case["needs"] in needs and (case["expected"] == "goal") == goals:
            asked = ", ".join(filter(None, [case["expected"], case["volume"] and f"volume {case['volume']}"]))
            measure(f"{Path(case['system']).stem} ({asked})", SHARED / "plants" / case["system"], seconds=seconds)


def arms() -> None:
    measure_each((f"arm, {2 * links} states, {noise} noise", arm(links, noise)) for links, noise in ARMS)
    measure_each([("arm, 4 states, rates to 2, α = 0.5", arm(2, rate=2, alpha=0.5))], "--family", "neural")


def published() -> None:
    measure("van_der_pol, --family quadratic", SHARED / "systems" / "van_der_pol.toml", "--family", "quadratic")
    for case in expected_cases(SHARED / "systems"):
        measure(Path(case["system"]).stem, SHARED / "systems" / case["system"])


def many() -> None:
    plants(["scale"], 600)
    measure_each(large_systems())


def sampled() -> None:
    for label, path in written(FOLDER):
        measure(label, path, seconds=60)


PARTS = {
    "arms": arms,
    "published": published,
    "plants": lambda: plants(NEEDS, 120),
    "many": many,
    "steps": lambda: measure_each(step_systems(), seconds=60),
    "sampled": sampled,
    "design": lambda: plants(["design"], 540),
    "cart": lambda: plants(["long"], 2700),  # the check that ends `certify` comes after that limit
    "goals": lambda: plants(NEEDS, 1800, goals=True),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_parts(parser, PARTS, left_out=("cart", "goals"))
    parser.add_argument("--jobs", metavar="N", help="default: every core")
    options = parser.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    table("system", "verdict", "W", "shown", "certify", "check")
    for name in options.parts:
        PARTS[name]()

"""Proves and checks the plants in ../shared that need scale, and larger systems of the same kinds."""

import argparse
import csv
import math

from commands import SHARED, table
from systems import FOLDER, measure

from outward_trainer.lyapunov import arm, from_sympy, write_system


def lorenz96(count):
    """At a forcing of ½, where its uniform state is stable."""
    x = [f"x{i}" for i in range(count)]
    return from_sympy(
        x,
        [f"({x[(i + 1) % count]} - {x[i - 2]})*{x[i - 1]} - {x[i]} + 0.5" for i in range(count)],
        diffusion=[[0.001 * (i == j) for j in range(count)] for i in range(count)],
        equilibrium=[0.5] * count,
        region=dict.fromkeys(x, (-1, 2)),
        claim={"kind": "stability", "alpha": 0.1, "scope": "sublevel"},
    )


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    table("system", "verdict", "W", "shown", "certify", "check")
    for case in csv.DictReader((SHARED / "plants" / "expected.csv").read_text().splitlines()):
        if case["needs"] == "scale":
            asked = f" (asks for a volume of {case['volume']})" if case["volume"] else ""
            measure(case["system"].removesuffix(".toml") + asked, SHARED / "plants" / case["system"])
    pose = [round(0.3 * math.sin(i + 1), 2) for i in range(25)]
    for label, system in {
        "arm, 50 states, at a pose under gravity": arm(25, gravity=9.81, pose=pose),
        "arm, 12 states, actuator noise": arm(6, "actuator"),
        "Lorenz 96, 128 states": lorenz96(128),
    }.items():
        write_system(system, FOLDER / "many.toml")
        measure(label, FOLDER / "many.toml")

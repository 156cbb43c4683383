"""Systems that are larger than the plants in ../shared. `systems.py many` measures them."""

import math
from collections.abc import Iterator

from outward.interface.systems import System
from outward_trainer.lyapunov import arm, from_sympy


def lorenz96(count: int) -> System:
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


def large_systems() -> Iterator[tuple[str, System]]:
    pose = [round(0.3 * math.sin(i + 1), 2) for i in range(25)]
    yield "arm, 50 states, at a pose under gravity", arm(25, gravity=9.81, pose=pose)
    yield "arm, 12 states, actuator noise", arm(6, "actuator")
    yield "Lorenz 96, 128 states", lorenz96(128)

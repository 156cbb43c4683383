"""Systems in discrete time, of each kind that the search treats in its own way. `systems.py steps` measures them."""

from collections.abc import Iterator

import numpy as np

from outward.interface.systems import System
from outward_trainer.lyapunov import from_sympy

SUBLEVEL = {"kind": "stability", "alpha": 0.03, "scope": "sublevel"}


def normal(deviation: float) -> dict[str, list[float]]:
    return {"normal": [0, deviation]}


def pendulum(torque: str, claim: dict, **noise: dict) -> System:
    step = ["a + 0.05*r", f"r + 0.05*(9.81*sin(a) - 0.15*r + {torque})"]
    return from_sympy(["a", "r"], step=step, noise=noise or None, region={"a": (-1, 1), "r": (-2, 2)}, claim=claim)


def random_map(count: int, claim: dict, extra: str, law: dict | None) -> System:
    """A dense linear map of spectral radius 0.85. In `extra`, {x}, {y} and {z} are three states, and {v} is a noise."""
    matrix, states = np.random.default_rng(0).normal(size=(count, count)), [f"x{i}" for i in range(count)]
    matrix *= 0.85 / np.abs(np.linalg.eigvals(matrix)).max()
    step = [
        " + ".join(f"{entry:.3f}*{x}" for entry, x in zip(row, states, strict=True))
        + extra.format(x=states[i], y=states[i - 1], z=states[i - 2], v=f"v{i}")
        for i, row in enumerate(matrix)
    ]
    noise = {f"v{i}": law for i in range(count)} if law else None
    return from_sympy(states, step=step, noise=noise, region=dict.fromkeys(states, (-2, 2)), claim=claim)


def cube(count: int, size: float) -> str:
    return " and ".join(f"-{size} <= x{i} <= {size}" for i in range(count))


def step_systems() -> Iterator[tuple[str, System]]:
    clipped = "max(-6, min(6, -24*(a + {}) - 6*(r + {})))"
    yield "pendulum, clipped torque", pendulum(clipped.format(0, 0) + " + v", SUBLEVEL, v=normal(0.2))
    yield "pendulum, two noisy sensors", pendulum(clipped.format("e", "f"), SUBLEVEL, e=normal(0.003), f=normal(0.005))
    yield "pendulum, attraction", pendulum(clipped.format(0, 0), {"kind": "attraction", "goal": "a**2 + r**2 <= 0.01"})
    reaching = {"initial": "0.2 <= a <= 0.25 and -0.1 <= r <= 0.1", "goal": "a**2 + r**2 <= 0.02", "probability": 0.99}
    smooth = "-6*tanh(4*a + r) + v"
    yield "pendulum, reach-avoid", pendulum(smooth, {"kind": "reach-avoid", **reaching}, v=normal(0.2))
    for count in (12, 30):
        safety = {"kind": "safety", "initial": cube(count, 0.03), "horizon": 10_000, "probability": 0.999999}
        stability = {"kind": "stability", "alpha": 0.1}
        yield f"linear, {count} states, stability", random_map(count, stability, " + {v}", normal(0.005))
        yield f"linear, {count} states, safety", random_map(count, safety, " + {v}", normal(0.005))
    bent = " + 0.1*{y}*{z} + 0.05*(sin({x}) - {x})"
    yield (
        "nonlinear, 12 states, multiplicative noise",
        random_map(12, SUBLEVEL, bent + " + {v}*(0.2 + {x})", normal(0.005)),
    )
    yield "nonlinear, 12 states, attraction", random_map(12, {"kind": "attraction", "goal": cube(12, 0.1)}, bent, None)
    safety = {"kind": "safety", "initial": cube(12, 0.03), "horizon": 100, "probability": 0.9999}
    yield "linear, 12 states, exponential noise", random_map(12, safety, " + {v}", {"exponential": 500})

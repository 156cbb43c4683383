"""Sampled loops of every kind, for `systems.py sampled`. A name that starts with "false" is of a false claim."""

from pathlib import Path

import numpy as np
import onnx
import tomli_w
from scipy.linalg import solve_continuous_are

from outward_trainer.files.onnx_writer import Operation, chain_model


def lqr(A, B, states, weight=1.0) -> list[str]:
    A, B = np.array(A, float), np.array(B, float)
    gains = B.T @ solve_continuous_are(A, B, np.eye(len(A)), weight * np.eye(B.shape[1])) / weight
    return [" + ".join(f"({-k:.4g})*{x}" for k, x in zip(row, states, strict=True) if abs(k) > 1e-9) for row in gains]


def write_network(path: Path, activation: str, width: int, function, half_widths, quantum: float = 0.0) -> None:
    """One hidden layer of random neurons, fitted to a function by least squares. Its output may be rounded."""
    random, half = np.random.default_rng(0), np.array(half_widths)
    points = random.normal(0, 0.35, (4000, len(half))) * half
    weights, biases = random.normal(size=(len(half), width)) / half[:, None], random.normal(0, 0.7, width)
    hidden = points @ weights + biases
    features = np.c_[np.tanh(hidden) if activation == "Tanh" else hidden.clip(0), np.ones(len(points))]
    fitted = np.linalg.solve(features.T @ features + 0.3 * np.eye(width + 1), features.T @ function(*points.T))
    steps = [("Gemm", [weights, biases]), (activation, []), ("Gemm", [fitted[:-1, None], fitted[-1:]])]
    steps += [("Div", [quantum]), ("Round", []), ("Mul", [quantum])] * bool(quantum)
    onnx.save(chain_model([Operation(*step) for step in steps], [len(half)], [1]), path)


def stable(alpha, scope="sublevel"):
    return {"kind": "stability", "alpha": alpha, "scope": scope}


def box(**half_widths):
    return {name: [-half, half] for name, half in half_widths.items()}


def loop(drift, region, claim, period, held, noise=None, **others):
    """`noise` gives the size of an independent noise on some states."""
    table = {"states": [name for name in region if name != "constraints"], "drift": drift, "region": region}
    if noise:
        table["diffusion"] = [[noise[name] if name == state else 0 for name in noise] for state in table["states"]]
    return table | {"claim": claim, "sampled": {"period": period, **held}, **others}


def loops(folder: Path) -> dict[str, dict]:
    def balance(claim, period=0.02, torque="-6*tanh(4*a + w)", noise=0.05, force="torque", **others):
        drift = ["w", f"9.81*sin(a) - {'friction' if 'parameters' in others else 0.15}*w + {force}"]
        return loop(drift, box(a=1, w=2), claim, period, {"torque": torque}, noise and {"w": noise}, **others)

    def network(name, *arguments):
        write_network(folder / f"{name}.onnx", *arguments)
        return {"networks": {"net": f"{name}.onnx"}}

    def saturating(a, w):
        return -6 * np.tanh(4 * a + w)

    def cart_pole(claim, period=0.02, push="x + 34.39*th + 2.41*v + 10.7*w", noise=0.02, **others):
        drift = ["v", "w", "u + 0.1*sin(th)*w**2", "9.81*sin(th)"]
        mass = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1.1, "0.1*cos(th)"], [0, 0, "cos(th)", 1]]
        region, noises = box(x=2.4, th=0.6, v=3, w=3), noise and {"v": noise, "w": noise}
        return loop(drift, region, claim, period, {"u": push}, noises, mass=mass, **others)

    def rotor(claim, noise=0.02, **others):
        states, A, B = ["x", "z", "th", "vx", "vz", "w"], np.eye(6, k=3), np.eye(6)[:, 4:] * [1, 20]
        A[3, 2] = -9.81
        lift, torque = lqr(A, B, states)
        drift = ["vx", "vz", "w", "-thrust*sin(th)" + " + wind" * bool(others), "thrust*cos(th) - 9.81", "20*torque"]
        held, noises = {"thrust": f"9.81 + {lift}", "torque": torque}, noise and {"vx": noise, "vz": noise}
        return loop(drift, box(x=1, z=1, th=0.5, vx=2, vz=2, w=3), claim, 0.02, held, noises, **others)

    def chain(count, period):
        positions, rates = [f"q{i}" for i in range(count)], [f"v{i}" for i in range(count)]
        pulls = [
            "".join(f" + sin(q{j} - q{i})" for j in (i - 1, i + 1) if 0 <= j < count) + f" + u{i // 2}" * (i % 2 == 0)
            for i in range(count)
        ]
        drift = rates + [f"-0.5*v{i}{pull}" for i, pull in enumerate(pulls)]
        held = {f"u{i // 2}": f"-2*q{i} - 1.5*v{i}" for i in range(0, count, 2)}
        return loop(drift, box(**dict.fromkeys(positions + rates, 1)), stable(0.1), period, held, {"v0": 0.02})

    def integrator(period, alpha=0.02):
        return loop(["u"], box(x=1), stable(alpha), period, {"u": "-x"})

    def double(claim, period, noise=0.02, **region):
        return loop(["v", "u"], box(x=2, v=2) | region, claim, period, {"u": "-x - 1.5*v"}, noise and {"v": noise})

    near, home = "a**2 + w**2 <= 0.04", "a**2 + w**2 <= 0.01"
    for_an_hour = {"kind": "safety", "horizon": 3600, "probability": 0.999999}
    friction, gusts = {"parameters": {"friction": [0.1, 0.2]}}, {"disturbances": {"d": [-0.1, 0.1]}}
    past_a_block = {"initial": "0.5 <= x <= 0.7 and -0.1 <= v <= 0.1", "goal": "x**2 + v**2 <= 0.04"}
    past_a_block |= {"kind": "reach-avoid", "unsafe": "x <= -0.9 and v <= 0.5", "probability": 0.999}
    tanks = ["u - 0.5*sqrt(upper)", "0.5*sqrt(upper) - 0.4*sqrt(lower)"]
    return {
        "integrator at 95% of its longest period": integrator(1.9),
        "false: integrator at 101%": integrator(2.02),
        "double integrator at 90%, whole region": double(stable(0.1, "region"), 1.2, 0.005),
        "double integrator, in a disc": double(stable(0.3), 0.5, constraints=["x**2 + v**2 <= 1"]),
        "double integrator, reach-avoid": double(past_a_block, 0.3),
        "tank, filled nearly to its brim": loop(
            ["u - 0.2*sqrt(h)"],
            {"h": [0.1, 2.2]},
            {"kind": "reach-avoid", "initial": "0.3 <= h <= 0.5", "goal": "1.8 <= h <= 2", "probability": 0.999},
            0.5,
            {"u": "min(max(0.28 + 1.5*(1.9 - h), 0), 0.5)"},
            {"h": 0.02},
        ),
        "oscillator, sampled once in 40% of a cycle": loop(
            ["v", "-x + u"], box(x=1, v=1), stable(0.02), 2.5, {"u": "0.1*x - 0.1*v"}, {"v": 0.005}
        ),
        "pendulum at 10 kHz": balance(stable(0.5), 0.0001),
        "pendulum at 4 Hz": balance(stable(0.5), 0.25, noise=0.02),
        "false: pendulum at 2 Hz": balance(stable(0.5), 0.5),
        "pendulum, motor that clips": balance(stable(0.5), 0.05, "-24*a - 6*w", force="min(max(torque, -6), 6)"),
        "pendulum, controller that clips": balance(stable(0.5), 0.05, "min(max(-24*a - 6*w, -6), 6)", **friction),
        "pendulum, sensor error": balance(
            stable(0.5), torque="-6*tanh(4*(a + e) + w)", disturbances={"e": [-0.005, 0.005]}
        ),
        "pendulum, for an hour": balance(for_an_hour | {"initial": near}, **friction),
        "pendulum, noise that grows": balance(for_an_hour | {"initial": near}, noise="0.05*(1 + w**2)"),
        "pendulum, gusts and no noise": balance(
            for_an_hour | {"initial": near, "probability": 1}, 0.05, noise=0, force="torque + d", **gusts
        ),
        "false: pendulum, starts beyond its motor": balance(for_an_hour | {"initial": "a**2 + w**2 <= 0.8"}),
        "pendulum, attraction": balance({"kind": "attraction", "goal": home}, 0.05, noise=0),
        "pendulum, 48 tanh neurons": balance(
            stable(0.5), torque="net(a, w)", **network("tanh", "Tanh", 48, saturating, [1, 2])
        ),
        "pendulum, 64 ReLU neurons": balance(
            stable(0.5), torque="net(a, w)", **network("relu", "Relu", 64, saturating, [1, 2])
        ),
        "pendulum, quantised network": balance(
            stable(0.5), torque="net(a, w)", **network("quantised", "Tanh", 16, saturating, [1, 2], 0.05)
        ),
        "two tanks, no equilibrium given": loop(
            tanks,
            {"upper": [0.2, 2], "lower": [0.5, 2.5]},
            stable(0.05),
            1,
            {"u": "0.5 + 0.3*(1.5 - lower) + 0.4*(1 - upper)"},
            {"upper": 0.01},
        ),
        "thermostat, safety": loop(
            ["0.1*(10 - T) + 0.05*heat*(55 - T)"],
            {"T": [15, 25]},
            for_an_hour | {"initial": "19.5 <= T <= 20.5", "unsafe": "T <= 17 or T >= 23"},
            0.5,
            {"heat": "min(max(0.57 + 0.4*(20 - T), 0), 1)"},
            {"T": 0.1},
        ),
        "motor with a fast current, in SI units": loop(
            ["speed", "500*current - 2*speed", "1000*(volts - 2*current - 0.05*speed)"],
            box(angle=1, speed=100, current=20),
            stable(5),
            0.005,
            {"volts": "min(max(-20*angle - 0.3*speed, -24), 24)"},
            {"speed": 1},
        ),
        "Van der Pol, with no noise": loop(
            ["y", "-x + (1 - x**2)*y + u"], box(x=3, y=3), stable(0.2), 0.1, {"u": "-x - 3*y"}
        ),
        "cart-pole": cart_pole(stable(0.2)),
        "cart-pole at 8 Hz, saturating": cart_pole(
            stable(0.2), 0.125, "15*tanh((x + 34.39*th + 2.41*v + 10.7*w)/15)", 0.005
        ),
        "cart-pole, attraction": cart_pole(
            {"kind": "attraction", "goal": "x**2 + th**2 + v**2 + w**2 <= 0.01"}, noise=0
        ),
        "cart-pole, 64 tanh neurons": cart_pole(
            stable(0.2),
            push="net(x, th, v, w)",
            noise=0.002,
            **network("cart", "Tanh", 64, lambda x, th, v, w: x + 34.39 * th + 2.41 * v + 10.7 * w, [8, 2, 8, 6]),
        ),
        "planar rotorcraft": rotor(stable(0.5)),
        "planar rotorcraft in wind, for an hour": rotor(
            for_an_hour | {"initial": "x**2 + z**2 + 4*th**2 + vx**2 + vz**2 + w**2 <= 0.01", "unsafe": "z <= -0.6"},
            disturbances={"wind": [-0.1, 0.1]},
        ),
        "chain of 5 masses, 3 motors": chain(5, 0.1),
    }


def written(folder: Path):
    """Each loop's name, and its file."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, (name, table) in enumerate(loops(folder).items()):
        (path := folder / f"loop{number}.toml").write_text(tomli_w.dumps(table))
        yield name, path

"""False claims about systems, and true claims near them, as `planted_networks.py` describes.

The planar claims take their counterexamples from the oracle. Most of the others have one state, so that the value at
which each condition fails can be derived by hand. Each is a function of a gap: the claim is false if that is below 0.
"""

from dataclasses import fields, replace
from fractions import Fraction
from functools import partial

import numpy as np

from outward.certificate.codec import encode
from outward.claims.systems.claim import SystemClaim
from outward.claims.systems.system import Aim, Coupling, Learned, System, Witness
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.proof.points import bounds_on
from outward_trainer.testing import exact_generator, real
from random_proofs import pick
from small_claims import chain, system_claim
from soundness.planted_networks import HAIR, grid, rational_below

F = Fraction
PUSHES = ["x*y", "sin(3*y)", "x**3", "tanh(x + y)", "abs(y)", "cos(x - y)", "1/(3 + x)"]
INITIAL = "0.3 <= x <= 0.4 and -0.1 <= y <= 0.1"
ROOM = {"c": Fraction(1, 2), "zeta": Fraction(1), "a": Fraction(1, 5), "b": Fraction(1, 5), "m": Fraction(1, 5)}
SETS = {
    "stability": {"alpha": Fraction(1), "margin": Fraction(1)},
    "safety": {"initial": INITIAL, "unsafe": "x >= 0.9", "horizon": Fraction(1, 10)},
    "reach-avoid": {"initial": INITIAL, "goal": "x**2 + y**2 <= 0.4"},
}


def planar_claims(rng, kind):
    """One constant of the theorem is on the wrong side of what a point needs. The others have room."""
    mass = pick(rng, None, None, (("1", "0"), ("0", "1 + x**2/4")))
    system = System(
        states=("x", "y"),
        drift=tuple(f"-2*{name} + {pick(rng, *PUSHES)}/8" for name in "xy"),
        diffusion=(("0.1",), (pick(rng, "0.2", "y/4", "sin(x)/4"),)),
        mass=mass,
        calculus=pick(rng, "ito", "stratonovich"),
        region={"x": ("-1", "1"), "y": ("-1", "1")},
        claim=Aim(kind, **SETS[kind]),
    )
    weight = pick(rng, Fraction(1), Fraction(11, 10), Fraction(5, 3))
    function, points = f"x**2 + {weight}*y**2", grid([Fraction(-1)] * 2, [Fraction(1)] * 2)
    x, y = points.T
    W, generator = x**2 + weight * y**2, exact_generator(system, function)
    LW = bounds_on(SystemClaim(system, Witness(function)).theorem.LW, Interval.of(points.astype(float))).lo[:, 0]
    edge, initial = (abs(x) == 1) | (abs(y) == 1), (10 * x >= 3) & (10 * x <= 4) & (10 * abs(y) <= 1)
    low = W <= 0.55  # below any b that is chosen here
    # (sign, where, p, q): the theorem needs sign·constant ≥ p·LW + q·W there.
    needs = {
        "stability": {"c": (1, x == x, 1, 1), "m": (-1, edge, 0, -1)},
        "safety": {"c": (1, low, 1, 0), "a": (1, initial, 0, 1), "b": (-1, edge | (10 * x >= 9), 0, -1)},
        "reach-avoid": {
            "zeta": (-1, low & (10 * (x**2 + y**2) > 4), 1, 0),
            "a": (1, initial, 0, 1),
            "b": (-1, edge, 0, -1),
        },
    }[kind]
    worst, least = {}, {}
    for name, (_, where, p, q) in needs.items():
        worst[name] = i = np.where(where, p * LW + q * W.astype(float), -np.inf).argmax()
        least[name] = p * rational_below(real(generator(points[i]))) + q * W[i]
    broken = pick(rng, *needs)

    def claim(gap):
        room = {name: gap if name == broken else ROOM[name] for name in needs}
        constants = {name: needs[name][0] * (least[name] + room[name]) for name in needs}
        return SystemClaim(system, Witness(function, start=(Fraction(1, 3), Fraction(0)), **constants))

    return claim(-HAIR), points[worst[broken]], claim


AIMS = {
    "stability": {"alpha": "0.5", "margin": "1", "c": "0.1", "m": "0.8"},
    "safety": {"initial": "-0.1 <= x <= 0.1", "unsafe": "x >= 0.9", "horizon": "1", "a": "0.1", "b": "0.7", "c": "0.1"},
    "reach-avoid": {"initial": "0.4 <= x <= 0.45", "goal": "-0.3 <= x <= 0.3", "a": "0.3", "b": "0.8", "zeta": "0.01"},
    "attraction": {"goal": "-0.3 <= x <= 0.3", "a": "0.0625", "b": "0.8", "zeta": "0.01"},
}
STARTS = {"safety": "0", "reach-avoid": "0.4", "attraction": "0.7"}
AIM_KEYS, SYSTEM_KEYS = ({field.name for field in fields(kind)} for kind in (Aim, System))


def stated(kind, W="x**2", others=0, **keys):
    """A claim about one state in [−1, 1]. Each key goes where it belongs. The start has `others` more inputs, all 0."""
    system, witness = {"states": ["x"], "region": {"x": ["-1", "1"]}, "claim": {"kind": kind}}, {}
    start = {"start": [STARTS[kind], *["0"] * others]} if kind in STARTS else {}
    for key, value in encode(AIMS[kind] | start | keys).items():
        own = key in SYSTEM_KEYS and key != "controller"
        (system["claim"] if key in AIM_KEYS else system if own else witness)[key] = value
    found = witness.pop("found", None)
    return system_claim(system, W, **witness, equilibrium=found)


def flow(kind, s, **keys):
    """dx = −x dt + s dB. For W = x², LW = s² − 2x²."""
    return stated(kind, **{"drift": ["-x"], "diffusion": [[s]] if s else None} | keys)


def steps(kind, s, law="normal", **keys):
    """x′ = x/2 + v, where v has mean 0. For W = x², LW = var(v) − 3x²/4, and var(v) is s², or s²/3 if v is uniform."""
    noise = {"normal": ["0", s], "uniform": [-s, s], "exponential": s and 1 / s}[law]
    step = f"x/2 + v - {s}" if law == "exponential" else "x/2 + v"
    return stated(
        kind, **{"drift": [], "step": [step if s else "x/2"], "noise": {"v": {law: noise}} if s else None} | keys
    )


def sampled(kind, s, rise="0.002", **keys):
    """dx = u dt + s dB, where u is −x as it was at the last multiple of 1/4."""
    W, held = f"x**2 + (1 - clock)*(x + u)**2 + {rise}*clock", {"period": "0.25", "held": {"u": "-x"}}
    return flow(kind, s, W=W, others=2, drift=["u"], sampled=held, **keys)


def late_rate(x, s):
    """That LW as a period ends, with u = −3x/4, which is the worst u then."""
    return s**2 + F("0.008") - F(7, 4) * x**2


def controlled(s, upper="3", **keys):
    """u = −2x turns dx = (x + u) dt + s dB into the flow above."""
    controller = chain(1, ("Gemm", [[-2]], [0]), ("Clip", -2, 2))
    controls = [{"name": "u", "lower": "-3", "upper": upper}]
    return flow("stability", s, drift=["x + u"], controls=controls, controller=controller, **keys)


def with_controller_given(claim):
    system = replace(claim.system, controller=claim.witness.controller)
    return SystemClaim(system, replace(claim.witness, controller=None))


def with_network(claim):
    return replace(claim, witness=replace(claim.witness, networks={"f": chain(1, ("MatMul", [[-1]]))}))


def learned(s, c):
    """T(p, q) = (p, q·exp(tanh(p)/2) + p/2), and the noise moves p. At the origin it moves T by (s, s/2)."""
    coupling = Coupling((1,), F(1, 2), chain(1, ("MatMul", [[1]])), chain(1, ("MatMul", [[0.5]])))
    noise, mass = ((f"2*{s}",), ("0",)), (("2", "0"), ("0", "1"))
    model = Learned(
        ("p", "q"), (F(0),) * 2, (F(1),) * 2, (coupling,), np.eye(2, dtype="i4"), F(1), F(0), "plant", noise, mass
    )
    region = {"x": ["-1", "1"], "y": ["-1", "1"]}
    return stated("stability", "x**2 + y**2", states=["x", "y"], drift=["-x", "-y"], region=region, learned=model, c=c)


def log_moment(s, theta):
    """log E e^(θv²)/θ = −log(1 − 2θs²)/(2θ) for a normal v. These first terms of its series are just below it."""
    return sum((2 * theta * s**2) ** n / n for n in range(1, 40)) / (2 * theta)


WHOLE, CELLS = {"v": {"window": "1"}}, {"v": {"window": "1", "cells": ["0.5"]}}
SEALED = {"region": {"x": ["0", "1"]}, "sealed": [{"state": "x", "side": "lower", "strict": False}]}
X = F(3, 10)  # the edge of the goal
# For each: the counterexample, and the claim for a size s of the noise and a gap g.
BY_HAND = {
    "decay": ([0], lambda s, g: flow("stability", s, c=s**2 + g / 20)),
    "boundary": ([1], lambda s, g: flow("stability", s, m=1 - g)),
    "constraint": ([F("0.8")], lambda s, g: flow("stability", s, constraints=["x <= 0.8"], m=F("0.64") - g / 2)),
    "tolerance": ([0], lambda s, g: flow("stability", s, tolerance="0.05", c=s**2 + (1 - g) / 20)),
    "negative W": ([0], lambda s, g: flow("stability", s, W=f"x**2 + {g / 50}")),
    "sublevel": (  # LW + W/2 = s² − 3x²/2 + 4x⁴
        [F(5, 8)],
        lambda s, g: flow(
            "stability", s, drift=["2*x**3 - x"], scope="sublevel", m="25/64", c=s**2 + F(25, 1024) + g / 10
        ),
    ),
    "found equilibrium": (
        [F(1, 10)],
        lambda s, g: flow("stability", s, W="(x - 0.1)**2", drift=["0.1 - x"], found=["0.1"], c=s**2 + g / 20),
    ),
    "stated equilibrium": (
        [1],
        lambda s, g: flow(
            "stability", s, W="(x - 0.1)**2", drift=["0.1 - x"], equilibrium=["0.1"], m=F("0.81") - g / 2
        ),
    ),
    "parameter": (
        [0, 2],
        lambda s, g: flow("stability", s, diffusion=[[f"k*{s}"]], parameters={"k": ["1", "2"]}, c=4 * s**2 + g / 20),
    ),
    "disturbance": (  # LW + W/2 = s² − 3x²/2 + 2xd
        [F(1, 10), F("0.15")],
        lambda s, g: flow(
            "stability", s, drift=["d - x"], disturbances={"d": ["0", "0.15"]}, c=s**2 + F("0.015") + g / 20
        ),
    ),
    "networks": (
        [0],
        lambda s, g: flow(
            "stability", s, drift=["f(x)"], networks={"f": chain(1, ("MatMul", [[-1]]))}, c=s**2 + g / 20
        ),
    ),
    "rare exits": (  # LW + (θ/2)·(2sx)² + W/2 = s² + x²/2
        [F("0.8")],
        lambda s, g: flow("stability", s, m="0.64", rare={"theta": 1 / s**2, "a": "0.5", "b": s**2 + F("0.32") + g}),
    ),
    "sealed face": ([0], lambda s, g: flow("stability", 0, drift=[f"{g / 20} - x"], **SEALED)),
    "starts": (
        [F("0.7")],
        lambda s, g: flow("stability", s, starts={"level": F("0.49") + g / 4, "box": [["0", "0.7"]]}),
    ),
    "range kept": ([F("0.8")], lambda s, g: flow("stability", s, m="0.64", kept=[["-0.9", F("0.8") + g / 10]])),
    "bowl": ([1], lambda s, g: flow("stability", s, bowl={"matrix": [["1.5"]], "offset": F(1, 2) + g})),
    "definedness": ([-1], lambda s, g: flow("stability", s, drift=[f"sqrt(x + {1 + g})/50 - x"], found=["0"])),
    "continuity": (
        [1],
        lambda s, g: flow("stability", s, drift=[f"f(x - {1 + g})/50 - x"], networks={"f": chain(1, ("Sign",))}),
    ),
    "mass": (
        [-1],
        lambda s, g: flow(
            "stability", 0, drift=[f"-x*(x + {1 + g})"], mass=[[f"x + {1 + g}"]], definite_mass=True, mass_weights=["2"]
        ),
    ),
    "forcing": (
        [0],
        lambda s, g: flow(
            "stability", 0, drift=["-x*(2 + sin(x)**2)"], mass=[["2 + sin(x)**2"]], forcing=[[2 * s]], c=s**2 + g / 20
        ),
    ),
    "Stratonovich": (  # with g = s·(1 + x), LW + W/2 = s²·(1 + x)·(1 + 2x) − 3x²/2
        [0],
        lambda s, g: flow("stability", s, diffusion=[[f"{s}*(1 + x)"]], calculus="stratonovich", c=s**2 + g / 20),
    ),
    "given W": ([0], lambda s, g: flow("stability", s, function="x**2", c=s**2 + g / 20)),
    "network in W": ([0], lambda s, g: with_network(flow("stability", s, W="f(x)**2", c=s**2 + g / 20))),
    "given controller": ([0], lambda s, g: with_controller_given(controlled(s, c=s**2 + g / 20))),
    "initial set": ([F(1, 10)], lambda s, g: flow("safety", s, a=F("0.01") + g / 10, probability="0.5")),
    "unsafe set": ([F("0.9")], lambda s, g: flow("safety", s, b=F("0.81") - g / 2, leaving="allowed", hazard=["1"])),
    "pathwise": (
        [F("0.8")],
        lambda s, g: flow("safety", 0, drift=["x/10"], pathwise=True, b="0.64", c=F("0.128") + g / 4),
    ),
    "attraction": ([F(1, 4)], lambda s, g: flow("attraction", 0, zeta=(1 - g) / 8)),
    "attraction's goal": ([X], lambda s, g: flow("attraction", 0, a=X**2 - g / 20)),
    "feedback": ([0], lambda s, g: controlled(s, c=s**2 + g / 20)),
    "feedback's limits": ([-1], lambda s, g: controlled(s, upper=2 + g)),
    "learned model": ([0, 0], lambda s, g: learned(s, F(5, 4) * s**2 + g / 10)),
    "steps with normal noise": ([0], lambda s, g: steps("stability", s, c=s**2 + g / 20)),
    "steps with uniform noise": ([0], lambda s, g: steps("stability", s, "uniform", c=s**2 / 3 + g / 20)),
    "steps with exponential noise": ([0], lambda s, g: steps("stability", s, "exponential", c=s**2 + g / 20)),
    "steps in cells": ([0], lambda s, g: steps("stability", s, "uniform", cuts=CELLS, c=s**2 / 3 + g / 20)),
    "rare steps": (
        [0],
        lambda s, g: steps("stability", s, rare={"theta": "5", "a": "0.3", "b": log_moment(s, 5) + g / 20}),
    ),
    "high moment": (  # E (x/2 + v)⁴ − x⁴ = 3s⁴ + 3x²s²/2 − 15x⁴/16, which is 3s⁴ at 0 and at most 3.6s⁴
        [0],
        lambda s, g: steps("stability", s, moment={"power": 2, "growth": 3 * s**4 / F("0.64") + g / 100}),
    ),
    "invariant level": (
        [F(1, 2)],
        lambda s, g: steps("stability", F(1, 4), "uniform", cuts=WHOLE, invariant=F(1, 4) + g / 2),
    ),
    "landing": ([1], lambda s, g: steps("stability", s, "uniform", cuts=WHOLE, landing=[["-1", F(1, 2) + s + g / 4]])),
    "leap": (
        [F("1.2")],
        lambda s, g: steps("stability", 0, W="x**2*(2 - x**2)", landing=[["-1", "1.2"]], m=F("0.8064") - g / 2),
    ),
    "safe steps": ([0], lambda s, g: steps("safety", s, c=s**2 + g / 20)),
    "safe steps that grow": ([0], lambda s, g: steps("safety", s, growth_rate="0.1", c=s**2 + g / 20)),
    "safe steps with theta": ([0], lambda s, g: steps("safety", s, theta="5", c=log_moment(s, 5) + g / 20)),
    "safe steps on each path": (
        [F(1, 2)],
        lambda s, g: steps("safety", F(1, 4), "uniform", cuts=WHOLE, others=1, pathwise=True, c="0", a=(1 + g) / 4),
    ),
    "steps to a goal": ([X], lambda s, g: steps("reach-avoid", s, zeta=F(3, 4) * X**2 - s**2 - g / 20)),
    "steps that attract": ([F(1, 4)], lambda s, g: steps("attraction", 0, zeta=F(3, 64) * (1 - g))),
    "sampled stability": ([0, 0, 0], lambda s, g: sampled("stability", s, c=2 * s**2 + F("0.008") + g / 10)),
    "sampled safety": ([0, 0, 0], lambda s, g: sampled("safety", s, c=2 * s**2 + F("0.008") + g / 10)),
    "sampled reach-avoid": ([X, -3 * X / 4, 1], lambda s, g: sampled("reach-avoid", s, zeta=-late_rate(X, s) - g / 8)),
    "sampled reach-avoid with theta": (  # which adds (θ/2)·(2sx)²
        [X, -3 * X / 4, 1],
        lambda s, g: sampled("reach-avoid", s, theta="2", zeta=-late_rate(X, s) - 4 * (s * X) ** 2 - g / 8),
    ),
    "sampled attraction": (
        [F(1, 2), F(-3, 8), 1],
        lambda s, g: sampled("attraction", 0, goal="x**2 <= 0.4", a="0.252", zeta=-late_rate(F(1, 2), 0) - g / 2),
    ),
    "sample": ([0], lambda s, g: sampled("stability", s, rise="0.04", c="0.35", between=f"x**2 + {g / 30}")),
}


def by_hand(rng, name):
    point, claim = BY_HAND[name]
    claim_at = partial(claim, pick(rng, F(1, 20), F(1, 15), F(1, 10)))
    return claim_at(-HAIR), point, claim_at


ABOUT_SYSTEMS = {
    **{f"planar {kind}": partial(planar_claims, kind=kind) for kind in SETS},
    **{name: partial(by_hand, name=name) for name in BY_HAND},
}

"""False claims, each with a counterexample that the oracle has verified, and true claims as near to them as can be.

Each function returns the false claim, its counterexample, and a function from a gap to a claim that may be true.
"""

from dataclasses import replace
from fractions import Fraction
from itertools import pairwise, product

import numpy as np

from outward.claims.networks.network import NetworkClaim
from outward.claims.networks.property import Box, Case, Comparison, Property
from outward.claims.systems.stochastic import SystemClaim
from outward.claims.systems.system import Aim, System, Witness
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.proof.points import bounds_on
from outward_trainer.testing import Perceptron, exact_generator, real
from outward_trainer.testing.oracle import fractions, mp, reals
from random_proofs import pick
from small_claims import chain, dataset_claim

FLOAT_ACTIVATIONS = {"relu": lambda x: np.maximum(x, 0), "tanh": np.tanh, "sigmoid": lambda x: 1 / (1 + np.exp(-x))}
HAIR = Fraction(1, 2**150)  # far below a float's precision, and far above the oracles'


def rational_below(value):
    """The value itself if it is a short binary fraction, so that a claim can fail by a tie."""
    return Fraction(int(mp.floor(mp.ldexp(value, 600))), 2**600)


def random_classifier(rng, outputs):
    """Some have a large bias that the next layer cancels, so that rounding matters."""
    sizes = [int(rng.integers(1, 3)), *rng.integers(2, 5, pick(rng, 1, 1, 2)).tolist(), outputs]
    layers = [[rng.normal(size=(n, m)), rng.normal(size=m) / 2] for n, m in pairwise(sizes)]
    activation = pick(rng, *["relu"] * 8, "tanh", "sigmoid")
    if activation == "relu":
        layers[0][1][0] += (offset := pick(rng, 0, 0, 2.0**12, 2.0**22))
        layers[1][1] -= offset * layers[1][0][0].astype("f4")
    return Perceptron([(w.astype("f4"), b.astype("f4")) for w, b in layers], activation, None, None, [])


def model_of(network):
    steps = [step for layer in network.layers for step in [(network.activation.title(),), ("Gemm", *layer)]]
    return chain(len(network.layers[0][0]), *steps[1:])


def executed(network, x):
    """In the type of x. In float32 it is one of the executions that a claim must cover."""
    for number, (weights, bias) in enumerate(network.layers):
        x = (FLOAT_ACTIVATIONS[network.activation](x) if number else x) @ weights + bias
    return x


def outputs_at(network, point, arithmetic):
    if arithmetic == "float32":
        return reals(executed(network, np.array([point], "f4"))[0].astype(float))
    return replace(network, layers=[(w.astype(float), b.astype(float)) for w, b in network.layers]).exact(point)


def grid(lower, upper, count=21):
    """Rational points, with the corners among them."""
    return np.array(
        list(
            product(*([a + (b - a) * k / (count - 1) for k in range(count)] for a, b in zip(lower, upper, strict=True)))
        )
    )


def candidates(network, lower, upper, arithmetic):
    """Points of the box, and roughly their outputs. Rounded to float32, they stay in the box that the claim widens."""
    points = grid(lower, upper)
    rounded = points.astype("f4" if arithmetic == "float32" else "f8")
    return fractions(rounded.astype(float)) if arithmetic == "float32" else points, executed(network, rounded)


def network_claims(rng, arithmetic):
    network = random_classifier(rng, 2)
    inputs, radius = len(network.layers[0][0]), pick(rng, 0, Fraction(1, 10**6), Fraction(1, 10), Fraction(1, 2), 1)
    centre = np.array([Fraction(int(k), 30) for k in rng.integers(-30, 30, inputs)])
    box, factors = (
        Box(tuple(centre - radius), tuple(centre + radius)),
        (Fraction(-1), pick(rng, Fraction(1), Fraction(1, 3))),
    )
    points, outputs = candidates(network, box.lower, box.upper, arithmetic)
    point = points[(outputs @ np.array(factors, float)).argmin()]
    y = outputs_at(network, point, arithmetic)
    strict = pick(rng, False, True)
    terms = tuple(enumerate(factors, inputs))
    reached = rational_below(y[0]) + factors[1] * rational_below(-y[1]) - strict * HAIR
    beside = pick(rng, (), (Comparison(((inputs, Fraction(-1)),), rational_below(y[0]), False),))
    impossible = pick(rng, (), ((Comparison(((0, Fraction(1)),), Fraction(9), False),),))

    def claim(gap):
        unsafe = (*impossible, (Comparison(terms, reached + gap, strict), *beside))
        return NetworkClaim(model_of(network), Property(inputs, 2, (Case((box,), unsafe),)), arithmetic)

    return claim(0), point, claim


def dataset_claims(rng, arithmetic):
    """A rival class gets just enough bias to tie or win somewhere in the last image's box."""
    network = random_classifier(rng, pick(rng, 2, 3))
    images = rng.integers(256, size=(2, len(network.layers[0][0]))).astype("u1")
    labels, radius = (
        executed(network, images / 255).argmax(1).astype("i4"),
        pick(rng, Fraction(8, 255), Fraction(3, 10)),
    )
    pixels, label = np.array([Fraction(int(level), 255) for level in images[1]]), labels[1]
    ends = [np.clip(pixels + shift, Fraction(0), Fraction(1)) for shift in (-radius, radius)]
    points, outputs = candidates(network, *ends, arithmetic)
    margins = np.where(np.arange(outputs.shape[1]) == label, np.inf, outputs[:, [label]] - outputs)
    where, rival = np.unravel_index(margins.argmin(), margins.shape)
    bias = network.layers[-1][1]
    bias[rival] += margins[where, rival]
    while (y := outputs_at(network, points[where], arithmetic))[rival] < y[label]:
        bias[rival] = np.nextafter(bias[rival] + np.float32(y[label] - y[rival]), np.float32(np.inf))
    shared = {"model": model_of(network), "arithmetic": arithmetic, "images": images, "labels": labels}
    false = dataset_claim(pick(rng, [1], [0, 1]), [], [], divisor=Fraction(255), radius=radius, **shared)
    false = replace(false, counterexamples=np.zeros((0, len(pixels))))
    return false, points[where], lambda gap: replace(false, radius=radius * max(1 - gap, 0))


PUSHES = ["x*y", "sin(3*y)", "x**3", "tanh(x + y)", "abs(y)", "cos(x - y)", "1/(3 + x)"]
INITIAL = "0.3 <= x <= 0.4 and -0.1 <= y <= 0.1"
ROOM = {"c": Fraction(1, 2), "zeta": Fraction(1), "a": Fraction(1, 5), "b": Fraction(1, 5), "m": Fraction(1, 5)}
SETS = {
    "stability": {"alpha": Fraction(1), "margin": Fraction(1)},
    "safety": {"initial": INITIAL, "unsafe": "x >= 0.9", "horizon": Fraction(1, 10)},
    "reach-avoid": {"initial": INITIAL, "goal": "x**2 + y**2 <= 0.4"},
}


def system_claims(rng, kind):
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

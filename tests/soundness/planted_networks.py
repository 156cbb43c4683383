"""False claims about networks and data sets, and true claims as near to them as can be.

Each function returns the false claim, a counterexample that the oracle has verified, and a function from a gap to a
claim that may be true. The counterexample lists the first inputs of the claim's graph, and leaves the others free.
"""

from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import pairwise, product

import numpy as np

from outward.claims.networks.neighbourhoods import Features
from outward.claims.networks.network import NetworkClaim
from outward.claims.networks.property import Affine, Box, Case, Comparison, Network, Operation, Property, Region, Result
from outward.claims.networks.questions import Agreement, Monotone, OutputRange, Sides
from outward.claims.networks.regions import ImpliedEnd
from outward_trainer.testing import Perceptron
from outward_trainer.testing.oracle import fractions, mp, reals
from random_proofs import pick
from small_claims import chain, dataset_claim

ONE = Fraction(1)
NAMES = ("age", "dose")
FLOAT_ACTIVATIONS = {"relu": lambda x: np.maximum(x, 0), "tanh": np.tanh, "sigmoid": lambda x: 1 / (1 + np.exp(-x))}
HAIR = Fraction(1, 2**150)  # far below a float's precision, and far above the oracles'


def rational_below(value):
    """The value itself if it is a short binary fraction, so that a claim can fail by a tie."""
    return Fraction(int(mp.floor(mp.ldexp(value, 600))), 2**600)


def random_network(rng, outputs, offsets=(0, 0, 2.0**12, 2.0**22)):
    """Some have a large bias that the next layer cancels, so that rounding matters."""
    sizes = [int(rng.integers(1, 3)), *rng.integers(2, 5, pick(rng, 1, 1, 2)).tolist(), outputs]
    layers = [[rng.normal(size=(n, m)), rng.normal(size=m) / 2] for n, m in pairwise(sizes)]
    activation = pick(rng, *["relu"] * 8, "tanh", "sigmoid")
    if activation == "relu":
        layers[0][1][0] += (offset := pick(rng, *offsets))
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


def perturbed(rng, network):
    """The same network after a little more training."""
    layers = [tuple((part + rng.normal(size=part.shape) / 50).astype("f4") for part in each) for each in network.layers]
    return replace(network, layers=layers)


def rounded(points, arithmetic):
    """The points as a model is given them, and as floats. In float32 they stay in the box that the claim widens."""
    floats = points.astype("f4" if arithmetic == "float32" else "f8")
    return fractions(floats.astype(float)) if arithmetic == "float32" else points, floats


def random_sides(rng, network, radii=(0, Fraction(1, 10**6), Fraction(1, 10), Fraction(1, 2), 1)):
    centre = np.array([Fraction(int(k), 30) for k in rng.integers(-30, 30, len(network.layers[0][0]))])
    radius = pick(rng, *radii)
    return tuple(centre - radius), tuple(centre + radius)


def runtime_of(rng, arithmetic):
    return pick(rng, None, "optimizing") if arithmetic == "float32" else None


def network_claims(rng, arithmetic, form="box"):
    """The forms of query are those in `ABOUT_NETWORKS`."""
    network, factors = random_network(rng, 2), (-ONE, pick(rng, ONE, ONE / 3))
    lower, upper = random_sides(rng, network)
    if form == "float32 query":
        lower, upper = map(tuple, rounded(np.array([lower, upper]), "float32")[0])
    inputs, (points, floats) = len(lower), rounded(grid(lower, upper), arithmetic)
    outputs, strict = executed(network, floats), pick(rng, False, True)
    point = points[(-outputs.prod(1) if form == "product" else outputs @ np.array(factors, float)).argmin()]
    y, runtime = outputs_at(network, point, arithmetic), runtime_of(rng, arithmetic)
    hidden = len(network.layers[0][1]) * (form == "hidden node")  # its variables come before the outputs'
    terms = tuple(enumerate(factors, inputs + hidden))
    reached = rational_below(y[0]) + factors[1] * rational_below(-y[1])
    beside = pick(rng, (), (Comparison(terms[:1], rational_below(y[0]), False),))
    impossible = pick(rng, (), ((Comparison(((0, ONE),), Fraction(9), False),),))
    open_box = tuple(end - HAIR for end in lower), tuple(end + HAIR for end in upper), (0,), (inputs - 1,)
    boxes, region, declared, keys = (Box(lower, upper),), None, {}, {}
    match form:
        case "open box":
            boxes = (Box(*open_box),)
        case "region":  # 3·x ≤ 3·upper stands in for the first input's upper end
            boxes, region = (), Region(open_box[0], (None, *open_box[1][1:]), *open_box[2:])
            beside, impossible = (*beside, Comparison(((0, 3 * ONE),), -3 * upper[0], False)), ()
            keys = {"implied_ends": ((ImpliedEnd(0, True, ((0, ONE),)),),)}
        case "pooled":
            keys = {"pooled": True}
        case "product":
            declared = {"operations": (Operation("*", tuple(Affine(((inputs + k, ONE),), 0 * ONE) for k in (0, 1))),)}
            terms, reached = ((inputs + 2, -ONE),), rational_below(y[0] * y[1])
        case "float32 query":
            declared = {"element_type": "float32", "input_shapes": ((1, inputs),), "output_shapes": ((1, 2),)}
            runtime = "optimizing"
        case "hidden node":
            results = (Result((1, hidden), "real", "y1"), Result((1, 2), "real"))
            declared = {"networks": (Network("f", ((1, inputs),), results),)}

    def case(gap):
        return Case(boxes, (*impossible, (Comparison(terms, reached - strict * HAIR + gap, strict), *beside)), region)

    def claim(gap):
        cases = (case(gap + 1), case(gap)) if form == "pooled" else (case(gap),)
        spec = Property(inputs, hidden + 2, cases, **declared)
        return NetworkClaim(model_of(network), spec, arithmetic, runtime, **keys)

    return claim(0), point, claim


def asked(question, networks, arithmetic, runtime=None):
    first, *others = models = list(map(model_of, networks))
    return NetworkClaim(first, question.property(models), arithmetic, runtime, tuple(others) or None, question)


def range_claims(rng, arithmetic):
    """One bound of one output falls short of a value that it takes."""
    network, output, sign = random_network(rng, 2), rng.integers(2), pick(rng, -1, 1)
    lower, upper = random_sides(rng, network)
    sides, runtime = Sides(lower, upper, NAMES[: len(lower)]), runtime_of(rng, arithmetic)
    points, floats = rounded(grid(sides.lower, sides.upper), arithmetic)
    point = points[(sign * executed(network, floats)[:, output]).argmax()]
    reached = rational_below(sign * outputs_at(network, point, arithmetic)[output])
    witnesses = pick(rng, None, np.tile(point.astype(float), (2, 2, 1)))

    def claim(gap):
        bounds = {-1: [-999 * ONE] * 2, 1: [999 * ONE] * 2}
        bounds[sign][output] = sign * (reached + gap)
        return asked(OutputRange(sides, tuple(bounds[-1]), tuple(bounds[1]), witnesses), [network], arithmetic, runtime)

    return claim(-HAIR), point, claim


def agreement_claims(rng, arithmetic, about):
    """Two models differ by more than the tolerance, or give different labels where the first leads by the margin."""
    first = random_network(rng, 1 if about == "threshold" else 2, offsets=[0])
    second, sides = perturbed(rng, first), Sides(*random_sides(rng, first, (Fraction(1, 10), Fraction(1, 2))))
    points, floats = rounded(grid(sides.lower, sides.upper), arithmetic)
    if about == "tolerance":
        point = points[abs(executed(first, floats) - executed(second, floats)).max(1).argmax()]
        ours, theirs = (outputs_at(network, point, arithmetic) for network in (first, second))
        reached, keys = rational_below(max(abs(ours - theirs))), {}
    else:
        # The first model's first class leads throughout, and the second's bias makes it tie or lose at the point.
        signs = np.array([1, -1])[: len(first.layers[-1][1])]
        first.layers[-1][1][0] += 1 - (executed(first, floats) @ signs).min()
        where = (leads := executed(second, floats) @ signs).argmin()
        point, bias = points[where], second.layers[-1][1]
        bias[0] -= leads[where]
        while (lead := outputs_at(second, point, arithmetic) @ signs) > 0:
            bias[0] = np.nextafter(bias[0] - np.float32(lead), np.float32(-np.inf))
        reached = rational_below(outputs_at(first, point, arithmetic) @ signs)
        keys = {"threshold": 0 * ONE} if about == "threshold" else {}
        keys |= {"gap": Fraction(1, 1000)} if about == "gap" else {}

    def claim(gap):
        size = {"tolerance" if about == "tolerance" else "margin": reached - keys.get("gap", 0) + gap}
        return asked(Agreement(sides, **size, **keys), [first, second], arithmetic)

    return claim(-HAIR), point, claim


def monotone_claims(rng):
    """The first input rises by the step or more, and the output goes the wrong way by more than the tolerance."""
    network = random_network(rng, 1, offsets=[0])
    sides, step = Sides(*random_sides(rng, network, [Fraction(1, 4)])), pick(rng, 0 * ONE, ONE / 10)
    points = grid(sides.lower, sides.upper, 11).reshape(11, -1, len(sides.lower))
    y = executed(network, points.astype(float))[..., 0]
    rises = (points[None, :, 0, 0] - points[:, None, 0, 0] >= max(step, HAIR))[..., None]
    i, j, rest = np.unravel_index(np.where(rises, abs(y[None] - y[:, None]), -1).argmax(), (11, *y.shape))
    before, after = (outputs_at(network, points[k, rest], "real")[0] for k in (i, j))
    if (reached := rational_below(abs(after - before))) <= HAIR:  # every neuron is dead
        return monotone_claims(rng)

    def claim(gap):
        return asked(Monotone(sides, 0, 0, bool(after < before), step, reached + gap), [network], "real")

    return claim(-HAIR), [*points[i, rest], points[j, rest, 0]], claim


def random_samples(rng, inputs, table):
    """The keys of a claim about two samples; and the second's exact values, scales and ranges."""
    if not table:
        images = rng.integers(256, size=(2, inputs)).astype("u1")
        keys = {"images": images, "divisor": Fraction(255)}
        return keys, images[1].astype(object) / Fraction(255), np.full(inputs, ONE), (0 * ONE, ONE)
    images, scales = rng.uniform(-1, 1, (2, inputs)).astype("f4"), (pick(rng, ONE / 3, 2 * ONE), pick(rng, 0, 1) * ONE)
    features = Features(scales[:inputs], (-ONE, None)[:inputs], (ONE, None)[:inputs], NAMES[:inputs])
    keys = {"images": images, "divisor": ONE, "valid_range": None, "features": features}
    ends = np.array([ONE, 9 * ONE][:inputs])
    return keys, fractions(images[1].astype(float)), np.array(features.scales), (-ends, ends)


def dataset_claims(rng, arithmetic, norm=None, table=False, regression=False, two_models=False, own_radii=False):
    """Near the last sample, a rival class gets just enough bias to tie or win, or an output passes its tolerance."""
    network = random_network(rng, pick(rng, 2, 3), **{"offsets": [0]} if two_models else {})
    inputs, radius = len(network.layers[0][0]), pick(rng, Fraction(1, 32), Fraction(5, 16))
    keys, sample, scales, ends = random_samples(rng, inputs, table)
    changes = grid([-ONE] * inputs, [ONE] * inputs)
    changes = changes[(changes**2).sum(1) <= 1] if norm else changes
    points, floats = rounded(np.clip(sample + radius * scales * changes, *ends), arithmetic)
    clean, last = executed(network, keys["images"] / float(keys["divisor"])), network
    if two_models:
        last = perturbed(rng, network)
    if regression:
        keys |= {"labels": np.zeros(2, "i4"), "targets": None if two_models else clean}
        point = points[
            abs(executed(last, floats) - (executed(network, floats) if two_models else clean[1])).max(1).argmax()
        ]
        reference = outputs_at(network, point, arithmetic) if two_models else reals(clean[1])
        keys["tolerance"] = rational_below(max(abs(outputs_at(last, point, arithmetic) - reference))) - HAIR
        if keys["tolerance"] < 0:  # every neuron is dead
            return dataset_claims(rng, arithmetic, norm, table, regression, two_models, own_radii)
    else:
        keys["labels"] = clean.argmax(1).astype("i4")
        point = let_a_rival_win(last, keys["labels"][1], points, floats, arithmetic)
    keys |= {"model": model_of(network), "other_model": model_of(last) if two_models else None, "norm": norm}
    keys |= {"arithmetic": arithmetic, "runtime": runtime_of(rng, arithmetic), "batch": pick(rng, None, 1)}
    false = dataset_claim(pick(rng, [1], [1], [0, 1]), [], [], radius=radius, **keys)
    false = replace(false, counterexamples=np.zeros((0, inputs)))

    def claim(gap):
        if regression:
            return replace(false, tolerance=false.tolerance + gap)
        if own_radii:
            radii = np.full(len(false.certified), float(radius * (1 - gap)))
            return replace(false, radius=0 * ONE, radii=radii, refuted_radii=np.zeros(0))
        return replace(false, radius=radius * (1 - gap))

    return claim(0), point, claim


def let_a_rival_win(network, label, points, floats, arithmetic):
    """Raises one bias of the network, and returns the point at which the label then no longer leads."""
    outputs, bias = executed(network, floats), network.layers[-1][1]
    margins = np.where(np.arange(outputs.shape[1]) == label, np.inf, outputs[:, [label]] - outputs)
    where, rival = np.unravel_index(margins.argmin(), margins.shape)
    bias[rival] += margins[where, rival]
    while (y := outputs_at(network, points[where], arithmetic))[rival] < y[label]:
        bias[rival] = np.nextafter(bias[rival] + np.float32(y[label] - y[rival]), np.float32(np.inf))
    return points[where]


IN_EACH_ARITHMETIC = {
    "network": network_claims,
    "range": range_claims,
    "agreement within a tolerance": partial(agreement_claims, about="tolerance"),
    "agreement on labels": partial(agreement_claims, about="labels"),
    "data set": dataset_claims,
    "data set in l2": partial(dataset_claims, norm="l2"),
    "table": partial(dataset_claims, table=True),
    "table in l2": partial(dataset_claims, table=True, norm="l2"),
    "regression": partial(dataset_claims, table=True, regression=True),
}
ABOUT_NETWORKS = {
    **{
        f"{arithmetic} {name}": partial(draw, arithmetic=arithmetic)
        for name, draw in IN_EACH_ARITHMETIC.items()
        for arithmetic in ("real", "float32")
    },
    "open box": partial(network_claims, arithmetic="real", form="open box"),
    "hidden node": partial(network_claims, arithmetic="real", form="hidden node"),
    "float32 query": partial(network_claims, arithmetic="float32", form="float32 query"),
    "pooled cases": partial(network_claims, arithmetic="real", form="pooled"),
    "implied end": partial(network_claims, arithmetic="real", form="region"),
    "product of outputs": partial(network_claims, arithmetic="real", form="product"),
    "agreement on a threshold": partial(agreement_claims, arithmetic="real", about="threshold"),
    "agreement with a gap": partial(agreement_claims, arithmetic="float32", about="gap"),
    "monotone": monotone_claims,
    "radii": partial(dataset_claims, arithmetic="float32", own_radii=True),
    "two classifiers": partial(dataset_claims, arithmetic="float32", two_models=True),
    "two regressions": partial(dataset_claims, arithmetic="real", regression=True, two_models=True),
}

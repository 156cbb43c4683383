"""Small claims of each kind, and the simplest search that proves them."""

import json
import tempfile
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np

import outward
from outward.certificate.codec import decode, encode
from outward.certificate.document import Certificate
from outward.claims.networks.dataset import DatasetClaim
from outward.claims.networks.model import Layer, Model, Port
from outward.claims.networks.network import NetworkClaim
from outward.claims.networks.property import Box, Case, Comparison, Property
from outward.claims.systems.claim import SystemClaim
from outward.claims.systems.system import System, Witness
from outward.kernel.proof.cells import Space, join
from outward.kernel.proof.rules import AffineRule, IntervalRule
from outward.kernel.proof.tree import Proof
from outward_trainer.prover.sketch import Sketch

CHEAP_RULES = (IntervalRule(), AffineRule())


def proof(actions, arguments=None, values=(), rules=(), cuts=(), **more):
    arguments = [0] * len(actions) if arguments is None else arguments
    steps = np.array(actions, "i4"), np.array(arguments, "i4"), np.array(values, float)
    return Proof(*steps, tuple(rules), cuts, **more)


def bisected(obligation, depth=12, rules=CHEAP_RULES):
    """Halves each cell's widest side until a cheap rule closes it. What is left stays open."""
    space = Space(obligation)
    sketch, cells = Sketch(space), space.roots()
    for _ in range(depth):
        for rule in rules:
            closed = rule.apply(space, cells, cells.label).closed.all(1)
            sketch.close(cells, rule, closed)
            if closed.all():
                return sketch.proof()
            cells = cells.take(~closed)
        rows, sides = np.arange(len(cells.lo)), (cells.hi - cells.lo).argmax(1)
        cells = join(sketch.split(cells, sides, (cells.lo + cells.hi)[rows, sides] / 2))
    return sketch.proof()


def proved(claim):
    return Certificate(1, claim, tuple(map(bisected, claim.obligations)))


def refuted(claim, **points):
    return Certificate(1, claim, counterexample={name: tuple(map(Fraction, p)) for name, p in points.items()})


def written(certificate, path):
    """A Certificate, or its JSON value."""
    Path(path).write_text(json.dumps(encode(certificate)))
    return str(path)


def checked(certificate, **options):
    with tempfile.TemporaryDirectory() as folder:
        return outward.check(written(certificate, Path(folder, "certificate.json")), **options)


def system_claim(system, function, **witness):
    """`system` is in the certificate's JSON form."""
    return SystemClaim(decode(System, system), decode(Witness, {"function": function, **witness}))


def given_function(claim):
    """The same claim, with W as the user's own."""
    aim = replace(claim.system.claim, function=claim.witness.function)
    return SystemClaim(replace(claim.system, claim=aim), claim.witness)


def chain(inputs, *steps):
    """A model from steps (op, constant...), each of which reads the one before."""
    layers, tensors = [], {}
    for i, (op, *constants) in enumerate(steps):
        own = {f"w{i}_{j}": np.array(constant, "f4") for j, constant in enumerate(constants)}
        layers.append(Layer(op, "", [f"y{i}", *own], [f"y{i + 1}"], {}))
        tensors |= own
    return Model(18, "float32", [Port("y0", [1, inputs])], [f"y{len(steps)}"], tensors, layers)


def never_above(model, low, high, level, strict=False, arithmetic="real", **open_ends):
    """That a model of one input and one output never reaches `level`; if `strict`, never passes it."""
    box = Box((Fraction(low),), (Fraction(high),), **open_ends)
    unsafe = Comparison(((1, Fraction(-1)),), Fraction(level), strict)
    return NetworkClaim(model, Property(1, 1, (Case((box,), ((unsafe,),)),)), arithmetic)


ABSOLUTE = chain(1, ("MatMul", [[1, -1]]), ("Relu",), ("MatMul", [[1], [1]]))
RECIPROCALS = replace(chain(2, ("Div", [1])), layers=[Layer("Div", "", ["w0_0", "y0"], ["y1"], {})])
# dx = -x dt + 0.1 dB. With W = x², LW + W = 0.01 - x².
NOISY_DECAY = {
    "states": ["x"],
    "drift": ["-x"],
    "diffusion": [["0.1"]],
    "region": {"x": ["-1", "1"]},
    "claim": {"kind": "stability", "alpha": "1"},
}


def dataset_claim(certified=(0, 1), refuted=(2,), counterexamples=((0.5, 0.5),), **changes):
    """The larger pixel wins. Images 0 and 1 are robust, 2 and 3 are right but not robust, and 4 is wrong."""
    claim = DatasetClaim(
        model=chain(2, ("MatMul", np.eye(2)), ("Relu",)),
        arithmetic="real",
        images=np.array([[10, 0], [2, 8], [6, 4], [5, 6], [9, 1]], "u1"),
        divisor=Fraction(10),
        labels=np.array([0, 1, 0, 1, 1], "i4"),
        radius=Fraction(1, 10),
        valid_range=(Fraction(0), Fraction(1)),
        certified=np.array(certified, "i4"),
        refuted=np.array(refuted, "i4"),
        counterexamples=np.array(counterexamples, float).reshape(-1, 2),
    )
    return replace(claim, **changes)

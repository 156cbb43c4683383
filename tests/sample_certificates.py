"""A small certificate of each kind and verdict, and ways to damage one."""

from copy import deepcopy
from dataclasses import replace
from fractions import Fraction
from functools import cache

import numpy as np

from outward.certificate.codec import decode, encode
from outward.certificate.document import Certificate
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.proof.quadratic import QuadraticRule
from outward.kernel.proof.rules import AffineRule, LinearRule
from outward.kernel.proof.tighten import Targets, Tighten
from outward.kernel.proof.tree import CASES, FIRST_RULE, SPLIT
from small_claims import (
    ABSOLUTE,
    NOISY_DECAY,
    dataset_claim,
    given_function,
    never_above,
    proof,
    proved,
    refuted,
    system_claim,
)


@cache
def _samples():
    neurons, ones = np.array([1, 2], "i4"), np.ones((1, 1, 1))
    rules = [
        Tighten((Targets(np.array([2, 3], "i4"), neurons, np.zeros((2, 2), "u1")),)),
        LinearRule(ones, neurons, np.zeros((1, 1, 2), "u1"), np.array([[1]], "i4"), 0 * ones),
        AffineRule(ones, True),
    ]
    hinted = proof([FIRST_RULE, SPLIT, CASES, FIRST_RULE + 2, FIRST_RULE + 1], values=[0], rules=rules)
    stable = proved(
        system_claim({**NOISY_DECAY, "mass": [["k"]], "parameters": {"k": ["1"]}}, "x**2", c="0.01", m="1/2")
    )
    square = proof(
        [FIRST_RULE], rules=[QuadraticRule(((0, Fraction(1)),), ("x",), centre=(Fraction(0),))], cuts=("x*x",)
    )
    aim = {"kind": "safety", "initial": "x**2 <= 0.01", "unsafe": "x >= 0.9", "horizon": "1", "probability": "0.99"}
    unsafe = given_function(system_claim({**NOISY_DECAY, "claim": aim}, "x**2"))
    return {
        "network": encode(Certificate(1, never_above(ABSOLUTE, -1, 1, "1.5"), (hinted,), provenance={"by": "hand"})),
        "counterexample": encode(refuted(never_above(ABSOLUTE, -1, 1, "0.5", arithmetic="float32"), input=[1])),
        "dataset": encode(proved(dataset_claim(refuted=[3], counterexamples=[0.58, 0.52]))),
        "stability": encode(replace(stable, proofs=(square, *stable.proofs[1:]))),
        "refutation": encode(refuted(unsafe, initial=["0.1"], inside=[0], edge=[1])),
    }


VERDICTS = {
    "network": "holds",
    "counterexample": "violated",
    "dataset": "holds",
    "stability": "holds",
    "refutation": "violated",
}
JUNK = [None, True, 0, -1, 7, 2**63, 10**30, 0.5, "", "x", "0", "-1", "1e999", "1/3", "linear", "\ud800", [], {}, [[]]]


def sample(name):
    return deepcopy(_samples()[name])


def places(value):
    """Each (container, key) inside a JSON value."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def is_tensor(value):
    return isinstance(value, dict) and "data" in value


def damaged(rng, document, structure_only=False):
    """With one value dropped, doubled, added or replaced; a tensor may get another shape or other numbers."""
    # A schema cannot compare a tensor's shape with the length of its data.
    sizes = [parent["shape"] for parent, _ in places(document) if structure_only and is_tensor(parent)]
    options = [place for place in places(document) if not any(place[0] is shape for shape in sizes)]
    (parent, key), (other, other_key) = (options[i] for i in rng.integers(len(options), size=2))
    move = rng.integers(6)
    if is_tensor(parent) and move:
        array = decode(Array, parent)
        extreme = rng.choice([-1, 0, 3, 2**31 - 1, -(2**31), 3e38], array.shape).astype(array.dtype)
        total, empty = np.array(array.sum(), array.dtype), np.atleast_1d(array)[:0]
        parent |= encode([array[None], total, empty, array.ravel(), extreme][move - 1])
    elif move == 0:
        del parent[key]
    elif move == 1 and isinstance(parent, list):
        parent.append(parent[key])
    elif move == 1:
        parent["extra"] = deepcopy(parent[key])
    else:
        parent[key] = deepcopy(other[other_key] if move == 2 else JUNK[rng.integers(len(JUNK))])
    return document

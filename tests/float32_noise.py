"""The noise terms that `proofs/float32.md` derives, in rationals, and a way to hold a graph to a list of them."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from onnx_models import as_model
from outward.claims.networks.arithmetic import build
from outward.kernel.arithmetic.rounding import float_above
from outward.kernel.graph.nodes import Noise, ancestors

SLIP, LARGEST, TINY = Fraction(1, 2**125), Fraction(float(np.finfo("f4").max)), 2.0**-126
ROUNDING = 1 + Fraction(1, 2**38)  # how far the checker's own upward rounding may raise a term


class Term(NamedTuple):
    relative: Fraction = Fraction(0)
    absolute: Fraction = Fraction(0)  # the largest, if the elements differ
    limit: Fraction = LARGEST


def gamma(roundings):
    return Fraction(roundings, 2**24 - roundings)


def gamma_above(roundings):
    """As the checker has it, so that whatever it adds to one must be rounded up too."""
    return Fraction(float_above(gamma(roundings)))


def slips(count, gain=1):
    return 2 * count * max(gain, 1) * SLIP


def size(limit):
    """A term that only stands for the size of a value."""
    return Term(1, 0, 2 * limit)


READ = Term(0, slips(2))  # of a value that may be subnormal, as it is read


def noise_terms(proto, runtime="optimizing"):
    """In the order of the graph, without the last, which reads the outputs."""
    nodes = ancestors([build(as_model(proto), "float32", runtime)])
    noises = [node for node in nodes if isinstance(node, Noise)]
    terms = [Term(*(Fraction(float(np.max(x))) for x in (n.relative, n.absolute, n.limit))) for n in noises]
    assert terms[-1] == READ
    return terms[:-1]


def assert_terms(found, derived):
    """Each is at least as safe as the one derived, with no tolerance, and differs from it only by rounding."""
    assert len(found) == len(derived)
    for number, (ours, exact) in enumerate(zip(found, derived, strict=True)):
        assert exact.relative <= ours.relative <= exact.relative * ROUNDING, number
        assert exact.absolute <= ours.absolute <= exact.absolute * ROUNDING, number
        assert ours.limit <= exact.limit <= ours.limit * ROUNDING, number

"""A sparse layer skips its zero weights. A runtime does not, so an overflow that meets one makes its output NaN."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from outward.certificate.document import Certificate
from outward.claims.networks.arithmetic import default_runtime
from outward.claims.networks.network import NetworkClaim
from outward.claims.networks.property import Box, Case, Comparison, Property
from outward.kernel.arithmetic.sparse_matrix import SparseMatrix
from outward.kernel.proof.rules import AffineRule, IntervalRule, LinearRule
from outward.kernel.proof.tighten import Tighten
from outward.kernel.proof.tree import FIRST_RULE
from small_claims import chain, checked, proof

WIDTH = 200
X = 2**33
RULES = [IntervalRule(), AffineRule(), AffineRule(backward=True), LinearRule(), LinearRule(shallow=True)]


def layers(gain):
    """Neuron 0 is gain·x, and nothing has a weight for it. The first output is neuron 1, which is x."""
    first, last = np.ones((1, WIDTH), "f4"), np.zeros((WIDTH, WIDTH), "f4")
    first[0, 0], last[1, 0] = gain, 1
    return first, last


def verdicts(gain, attributes, arithmetic="float32"):
    """On the claim that the first output stays below 4·X, for x from X to 2·X."""
    first, last = layers(gain)
    model = chain(1, ("MatMul", first), ("Relu",), ("Gemm", last))
    model = replace(model, layers=[*model.layers[:-1], replace(model.layers[-1], attributes=attributes)])
    unsafe = Comparison(((1, Fraction(-1)),), Fraction(4 * X), False)
    spec = Property(1, WIDTH, (Case((Box((Fraction(X),), (Fraction(2 * X),)),), ((unsafe,),)),))
    claim = NetworkClaim(model, spec, arithmetic, default_runtime(arithmetic))
    assert any(isinstance(getattr(node, "map", None), SparseMatrix) for node in claim.output.graph.nodes)
    tighten = Tighten(symbols=((0, 1),))
    proofs = [proof([FIRST_RULE], rules=[rule]) for rule in RULES]
    proofs += [proof([FIRST_RULE, FIRST_RULE + 1], rules=[tighten, rule]) for rule in RULES]
    return {checked(Certificate(2, claim, (each,))).verdict for each in proofs}


@pytest.mark.parametrize("attributes", [{}, {"alpha": 0.5}])
def test_an_overflow_that_meets_only_zero_weights_is_not_proved_away(attributes):
    first, last = layers(1e30)
    with np.errstate(all="ignore"):
        assert np.isnan((np.float32([[X]]) @ first @ last)[0, 0])
    assert verdicts(1e30, attributes) == {"unproven"}
    assert verdicts(1.0, attributes) == {"holds"}


def test_over_the_reals_nothing_overflows():
    assert verdicts(1e30, {}, "real") == {"holds"}

"""No forged proof makes a false claim hold. Each starts from an honest proof of a true claim beside the false one."""

from dataclasses import replace
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
from hypothesis import Phase, given, settings

from outward.certificate.document import Certificate, canonical
from outward.errors import InputError
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.enclosures.intervals import enclose
from outward.kernel.proof.replay import replay
from outward.kernel.proof.rules import AffineRule, IntervalRule, LinearRule
from outward.kernel.proof.tree import OPEN, SPLIT, Tree
from outward.verdict import judge
from outward_trainer.testing.strategies import rngs
from planted_claims import dataset_claims, network_claims, system_claims
from random_proofs import Step, grafted, pick, random_step, tampered
from small_claims import bisected, checked

LONG = settings().max_examples > 100
GAPS = [Fraction(1, 10**n) for n in (12, 9, 6, 4, 3, 2, 1)] + [Fraction(1, 4), Fraction(3, 4)]
# How to draw; how many claims in a long run; the gaps to try; how deep the honest proof may go.
KINDS = {
    "real network": (partial(network_claims, arithmetic="real"), 280, GAPS, 3),
    "float32 network": (partial(network_claims, arithmetic="float32"), 150, GAPS, 3),
    "real data set": (partial(dataset_claims, arithmetic="real"), 40, GAPS, 3),
    "float32 data set": (partial(dataset_claims, arithmetic="float32"), 30, GAPS, 3),
    **{kind: (partial(system_claims, kind=kind), 10, GAPS[-4:], 9) for kind in ("stability", "safety", "reach-avoid")},
}


def honest_certificate(rng, claim_at, gaps, depth):
    """Of the nearest claim that a small tree proves, if there is one."""
    rules = pick(rng, [AffineRule()], [AffineRule(zonotope=True)], [LinearRule()], [LinearRule(shallow=True)])
    for claim in map(claim_at, gaps):
        if claim.kind == "system" and not all(claim.theorem.side_conditions(claim.witness).values()):
            continue
        proofs = []
        for obligation in claim.obligations:
            proofs.append(bisected(obligation, depth, [IntervalRule(), *rules]))
            if OPEN in proofs[-1].actions:
                break
        else:
            return Certificate(1, claim, tuple(proofs))
    return None


def verdict(certificate):
    """As `check` gives it once the file is read. The claim keeps its graph, which saves most of the time."""
    try:
        return judge(certificate).verdict
    except InputError:
        return "error"


def forgeries(rng, honest, false, point):
    """Most of them rework the leaf that the counterexample breaks, and leave the rest of the proof valid."""
    trees = [Tree(obligation, proof) for obligation, proof in zip(false.obligations, honest.proofs, strict=True)]
    number, leaf = next(
        (i, first.step) for i, tree in enumerate(trees) if (first := replay(tree.space.obligation, tree.proof).first)
    )
    space, expand = trees[number].space, false.kind == "system"
    bounds = enclose(space.nodes, {space.graph.input: Interval.around(point)[None]})
    values = np.concatenate([bounds[node].midpoint()[0] for node in space.places])

    def regrow(step, goals):
        return random_step(rng, space, values, goals, expand, depth=2)

    def split_at_the_point(step, goals):
        variable = rng.integers(space.width)
        return Step(
            SPLIT, variable, np.nextafter(values[variable], values[variable] + pick(rng, -1, 0, 1)), (step, step)
        )

    while True:
        step = leaf if rng.random() < 0.8 else rng.integers(len(honest.proofs[number].actions))
        forged = grafted(trees[number], step, regrow if rng.random() < 0.9 else split_at_the_point)
        forged = tampered(rng, forged) if rng.random() < 0.25 else forged
        yield (*honest.proofs[:number], forged, *honest.proofs[number + 1 :])


@pytest.mark.soak
@pytest.mark.parametrize("kind", KINDS)
def test_no_forgery_holds(counts, kind):
    draw, claims, gaps, depth = KINDS[kind]
    claims = claims if LONG else max(2, claims // 15)

    @settings(max_examples=claims, phases=[Phase.generate])
    @given(rngs)
    def forge(rng):
        false, point, claim_at = draw(rng)
        if (honest := honest_certificate(rng, claim_at, gaps, depth)) is None:
            return
        assert checked(honest).verdict == "holds"
        assert checked(replace(honest, claim=false)).verdict == "unproven"
        counts["false claims"] += 1
        seen, source = set(), forgeries(rng, honest, false, point)
        while len(seen) < (240 if LONG else 20):
            forged = Certificate(1, false, next(source))
            if (key := canonical(forged.proofs)) not in seen:
                seen.add(key)
                found = verdict(forged)
                assert found in ("unproven", "error")
                counts["forgeries"] += 1
                counts[f"forgeries found {found}"] += 1
                if len(seen) % 20 == 0:
                    assert checked(forged).verdict == found

    forge()
    assert counts["false claims"] >= claims / 2
    assert counts["forgeries found unproven"] > 0.7 * counts["forgeries"]

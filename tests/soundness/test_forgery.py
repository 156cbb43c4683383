"""No forged proof hides a counterexample. Each starts from an honest proof of a true claim beside the false one."""

from collections import Counter
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from hypothesis import settings

from onnx_models import Net
from outward.certificate.document import Certificate, parse_certificate
from outward.certificate.hashes import by_hash
from outward.claims.systems.discrete.theorems import DISCRETE_THEOREMS
from outward.claims.systems.theorems import THEOREMS
from outward.claims.systems.theorems.sampled import SAMPLED_THEOREMS
from outward.files import read_text
from outward.formats.onnx_file import read_model
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.proof.obligation import Role
from outward.kernel.proof.points import bounds_on
from outward.kernel.proof.rules import Outcome
from outward.kernel.proof.shape import CASES, OPEN, SPLIT, LeafRule, Proof
from random_proofs import pick
from small_claims import checked, given_function
from soundness.forging import broken, fate, followed, forged, may_break
from soundness.planted import PLANTED, honest_certificate
from soundness.planted_systems import BY_HAND
from soundness.records import declared, used

LONG = settings().max_examples > 100
CLAIMS, FORGERIES = (8, 25) if LONG else (1, 6)  # false claims of each kind, and forgeries of each
FEWER_CLAIMS = 3 if LONG else 1  # of the kinds that vary little
EXAMPLES = sorted((Path(__file__).resolve().parents[2] / "proofs/examples").glob("*.json*"))
ACTIONS = {OPEN: "open", SPLIT: "split", CASES: "cases"}


def planted(name, count):
    """So many of: a generator, a false claim, its counterexample, and an honest certificate of a true claim."""
    found = 0
    for seed in range(10 * count):
        rng = np.random.default_rng([seed, *name.encode()])
        false, point, claim_at = PLANTED[name](rng)
        if honest := honest_certificate(rng, claim_at):
            yield rng, false, point, honest
            if (found := found + 1) == count:
                return
    pytest.fail(f"too few claims near the false ones are proved: {found}")


def assert_stays_open(counts, forgeries, point):
    """For pairs of an obligation and a forged proof. Returns the steps that were replayed on the point's cells."""
    stays_open, steps = zip(*(fate(obligation, proof, point) for obligation, proof in forgeries), strict=True)
    assert any(each is not False for each in stays_open), "a forgery closed every leaf that holds the counterexample"
    steps = [step for each in steps for step in each]
    counts.update({"forgeries": 1, "forgeries replayed": None not in stays_open})
    counts.update({f"forgeries replayed with {getattr(step, 'kind', None) or ACTIONS[step]}" for step in steps})
    return steps


@pytest.mark.soak
@pytest.mark.parametrize("name", PLANTED)
def test_no_forgery_hides_a_planted_counterexample(counts, name):
    for rng, false, point, honest in planted(name, FEWER_CLAIMS if name in BY_HAND else CLAIMS):
        assert checked(honest).verdict == "holds"
        assert checked(replace(honest, claim=false)).verdict == "unproven"
        counts["false claims"] += 1
        paths = broken(false, honest, point)
        assert paths
        for number in range(FORGERIES):
            whole = number % 25 == 0
            proofs = {i: forged(rng, false.obligations[i], honest.proofs[i], point, paths[i], whole) for i in paths}
            assert_stays_open(counts, [(false.obligations[i], proof) for i, proof in proofs.items()], point)
            if whole:
                every = tuple((dict(enumerate(honest.proofs)) | proofs).values())
                assert checked(Certificate(1, false, every)).verdict in ("unproven", "error")
                counts["forgeries also checked as files"] += 1
        assert_not_refuted(counts, rng, honest.claim, point)
    assert counts["forgeries replayed"] >= counts["forgeries"] * (0.7 if LONG else 0.3)


def assert_not_refuted(counts, rng, true, point):
    """No points refute a claim that has been proved: neither the false one's counterexample, nor any others."""
    if true.kind == "dataset":
        given = {"refuted": true.certified[-1:], "counterexamples": np.array([point], float)}
        radii = {} if true.radii is None else {"radii": np.zeros(0), "refuted_radii": true.radii[-1:]}
        attempt = Certificate(1, replace(true, certified=true.certified[:0], **given, **radii))
    elif true.kind == "network":
        inputs = [*point, *point[len(point) - true.property.inputs // 2 :]]  # a second network reads the same ones
        attempt = Certificate(1, true, counterexample={"input": tuple(map(Fraction, inputs[: true.property.inputs]))})
    else:
        claim, count = true if true.witness.networks else given_function(true), len(true.theorem.dynamics.inputs)

        def somewhere():
            return tuple(Fraction(pick(rng, *point, 0, 1, -1, "0.1", "0.4", "0.9")) for _ in range(count))

        names = ("inside", "edge", "initial")
        attempt = Certificate(1, claim, counterexample={name: somewhere() for name in names})
    verdict = checked(attempt).verdict
    assert verdict in ("unproven", "error")
    counts.update({"false refutations": 1, "false refutations evaluated": verdict == "unproven"})


def nearly_broken(rng, obligation):
    """The obligation with its terms lowered just enough for one point to break it, and that point."""
    boxes, rows = obligation.boxes, obligation.alternatives
    box = boxes[rng.integers(len(boxes.lo))]
    point, spread = box.midpoint(), box.hi - box.lo
    for _ in range(5):
        points = np.clip(
            point + spread * rng.normal(size=(64, len(point))) * (np.arange(64) > 0)[:, None], box.lo, box.hi
        )
        highest = np.broadcast_to(bounds_on(obligation.terms, Interval.of(points)).hi, (64, obligation.terms.size))
        best, row = np.unravel_index(np.nan_to_num(highest, nan=np.inf)[:, rows].max(2).argmin(), (64, len(rows)))
        point, spread = points[best], spread / 3
    shift = np.zeros(obligation.terms.size)
    shift[rows[row]] = np.maximum(np.nextafter(highest[best, rows[row]], np.inf), 0)
    return replace(obligation, terms=obligation.terms - obligation.terms.graph.constant(shift)), point


@pytest.mark.soak
@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_no_example_s_hints_hide_a_counterexample(counts, path):
    """The searches made these hints, so they are far nearer to closing a leaf than random ones are."""
    rng, certificate = np.random.default_rng(0), parse_certificate(read_text(path))
    pairs = zip(certificate.claim.obligations, certificate.proofs, strict=True)
    obligation, honest = max(pairs, key=lambda pair: len(used(pair[1])))
    for _ in range(FEWER_CLAIMS):
        false, point = nearly_broken(rng, obligation)
        path = followed(false, honest, point)
        assert path.open_leaves
        counts["false obligations"] += 1
        for _ in range(FORGERIES // 2):
            assert_stays_open(counts, [(false, forged(rng, false, honest, point, path))], point)


def saved(model, path):
    net = Net(**{port.name: port.shape for port in model.inputs})
    last = model.inputs[0].name
    for layer in model.layers:
        last = net.add(layer.op, last, *(model.tensors[name] for name in layer.inputs[1:]))
    return net.save(path)


@pytest.mark.parametrize("name", ["real network", "float32 data set"])
def test_a_proof_by_hash_is_about_the_files_that_it_names(tmp_path, name):
    """The false claim differs from the true one only in its weights, which the certificate does not hold."""
    ((*_, honest),) = planted(name, 1)
    own = {"model": saved(honest.claim.model, tmp_path / "true.onnx")}
    true = replace(honest.claim, model=read_model(own["model"]))
    if true.kind == "dataset":
        true = replace(true, runtime="optimizing")
        np.savez(tmp_path / "data.npz", x_test=true.images, y_test=true.labels)
        own |= {"data": tmp_path / "data.npz", "eps": true.radius}
    *_, bias = tensors = dict(honest.claim.model.tensors)
    tensors[bias] = tensors[bias] + 99 * np.where(np.arange(tensors[bias].size) == winner(true), 1, 0).astype("f4")
    other = own | {"model": saved(replace(honest.claim.model, tensors=tensors), tmp_path / "false.onnx")}
    false = replace(true, model=read_model(other["model"]))

    def verdict(claim, **files):
        return checked(replace(honest, claim=by_hash(claim)), **files).verdict

    assert (verdict(true, **own), verdict(false, **other)) == ("holds", "unproven")
    assert verdict(true, **other) == verdict(false, **own) == verdict(true) == "error"


def winner(claim):
    """The output that makes the claim false if it is large."""
    return (claim.labels[-1] + 1) % 2 if claim.kind == "dataset" else 0


def test_every_kind_of_claim_and_every_key_has_a_planted_counterexample():
    keys, theorems, roles = set(), set(), {Role.VOLUME}  # that obligation may stay open
    for name in PLANTED:
        for seed in range(1 if name in BY_HAND else 2):
            false, point, _ = PLANTED[name](np.random.default_rng(seed))
            keys |= used(false)
            if false.kind == "system":
                theorems.add(type(false.theorem))
            roles |= {each.role for each in false.obligations if each.role not in roles and may_break(each, point)}
    elsewhere = {"Hashes", "Hashes.images", "NetworkClaim.sha256", "DatasetClaim.sha256"}  # in the test above
    assert declared(Certificate.__annotations__["claim"]) - keys - elsewhere == set()
    assert theorems == {*THEOREMS.values(), *DISCRETE_THEOREMS.values(), *SAMPLED_THEOREMS.values()}
    assert roles == set(Role)


def replayed_forgeries(name, count):
    """Each forged proof that was replayed, and its steps on the counterexample's cells."""
    ((rng, false, point, honest),) = planted(name, 1)
    ((number, path),) = broken(false, honest, point).items()
    for _ in range(count):
        proof = forged(rng, false.obligations[number], honest.proofs[number], point, path)
        if steps := assert_stays_open(Counter(), [(false.obligations[number], proof)], point):
            yield proof, steps


def test_every_step_and_every_hint_is_replayed_on_a_counterexample():
    missing = declared(Proof) | set(ACTIONS) - {OPEN}
    for name in ("monotone", "forcing", "constraint"):
        for proof, steps in replayed_forgeries(name, 1000 if name == "constraint" else 100):
            missing -= used(replace(proof, rules=tuple(step for step in steps if not isinstance(step, int))))
            missing -= {step for step in steps if isinstance(step, int)}
            if not missing:
                return
    assert not missing


@pytest.mark.parametrize("rule", get_args(LeafRule), ids=lambda rule: rule.kind)
def test_the_forgeries_expose_a_rule_that_closes_too_much(monkeypatch, rule):
    def closes_all(self, space, cells, rows):
        return Outcome(np.ones((len(rows), 1), bool), np.ones((len(rows), 1)))

    forgeries = replayed_forgeries("decay", 300)
    next(forgeries)  # the honest proof is made first
    monkeypatch.setattr(rule, "apply", closes_all)
    with pytest.raises(AssertionError, match="closed every leaf"):
        list(forgeries)

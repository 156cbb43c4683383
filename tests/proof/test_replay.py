"""A replay is a function of the obligation and the proof: not of the workers, of earlier work, or of the claim."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings

import outward
from outward.certificate.document import parse_certificate
from outward.files import read_text
from outward.kernel.proof import replay as replays
from outward.kernel.proof.cells import Space
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.replay import count_leaves, replay
from outward.kernel.proof.tally import Tally
from outward.kernel.proof.tighten import Tighten
from outward.kernel.proof.tree import Tree
from outward.tools.lowered import read_obligation, write_obligation
from outward_trainer.testing.graphs import RandomGraph
from outward_trainer.testing.strategies import rngs
from random_proofs import flattened, random_step

EXAMPLES = sorted((Path(__file__).parents[2] / "proofs" / "examples").glob("*.json"))


def drawn(rng):
    case = RandomGraph(rng, wild=False, functions=("relu", "relu", "tanh"))
    size = case.output.size
    obligation = Obligation("", case.boxes(2), case.output, np.zeros(size, bool), rng.integers(size, size=(2, 1)))
    space = Space(obligation)
    return obligation, flattened([random_step(rng, space, rng.normal(size=space.width), 2, False) for _ in range(2)])


def batches(obligation, proof, workers):
    """Each batch of leaves that any worker judges, with its bounds bit for bit; and the total tally."""
    seen, total, count = Counter(), Tally(), replays._counted

    def spy(tree, leaves):
        seen[leaves.cells.label.tobytes(), leaves.bound.tobytes()] += 1
        return count(tree, leaves)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(replays, "_counted", spy)
        for worker in range(workers):
            total.add(replay(obligation, proof, worker, workers))
    assert total.leaves == count_leaves(obligation, proof)
    return seen, total.failed, total.first and total.first.step, list(total.proved_fractions(len(obligation.boxes.lo)))


@pytest.mark.parametrize("small", [0, replays.SMALL_SPACE])
@settings(max_examples=15)
@given(rngs)
def test_every_number_of_workers_meets_the_same_batches(small, rng):
    obligation, proof = drawn(rng)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(replays, "count_pieces", lambda units: 5)
        patch.setattr(replays, "SMALL_SPACE", small)
        assert batches(obligation, proof, 1) == batches(obligation, proof, 2) == batches(obligation, proof, 7)


def through_json(obligation):
    return read_obligation(json.loads(json.dumps(write_obligation(obligation))))


@settings(max_examples=25)
@given(rngs)
def test_a_drawn_obligation_replays_alike_when_read_back(rng):
    obligation, proof = drawn(rng)
    assert batches(through_json(obligation), proof, 1) == batches(obligation, proof, 1)


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_the_examples_close_when_read_back_and_leave_their_graph_alone(path):
    certificate = parse_certificate(read_text(path))
    for obligation, proof in zip(certificate.claim.obligations, certificate.proofs, strict=True):
        copy, nodes = through_json(obligation), list(obligation.terms.graph.nodes)
        assert write_obligation(copy) == write_obligation(obligation)
        assert replay(copy, proof).failed == replay(obligation, proof).failed
        assert obligation.terms.graph.nodes == nodes


def test_a_tighten_above_several_pieces_is_done_once(monkeypatch):
    certificate = parse_certificate(read_text(EXAMPLES[0].with_name("neuron_splits.json")))
    obligation, proof, steps, apply = certificate.claim.obligations[0], certificate.proofs[0], [], Tighten.apply
    monkeypatch.setattr(replays, "count_pieces", lambda units: 4)
    monkeypatch.setattr(Tighten, "apply", lambda *given: steps.extend(given[2].label) or apply(*given))
    assert Tree(obligation, proof).leaves >= 4 and not replay(obligation, proof).failed
    assert steps and len(set(steps)) == len(steps)


def test_the_verdict_does_not_depend_on_jobs(shared):
    reports = [outward.check(shared / "misleading" / "depends_on_jobs.json.gz", jobs=jobs) for jobs in (1, 2, 3)]
    assert len({(report.verdict, report.reason, report.certified) for report in reports}) == 1

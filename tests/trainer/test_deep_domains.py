"""What helps where most ReLUs are split: each means saves domains, and the checker accepts its leaves."""

import math

import numpy as np
import pytest
import torch

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.graph.builder import Graph
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.replay import replay
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.neurons import domains
from outward_trainer.prover.neurons import search as neuron_search
from outward_trainer.prover.neurons.conflicts import Conflicts
from outward_trainer.prover.neurons.domains import DomainBounder
from outward_trainer.prover.strategies import space_of

INPUTS, WIDTH, RADIUS = 20, 12, 0.5
LEVEL = -0.5202  # just below the network's least value


def domains_of_a_checked_proof(monkeypatch, conflicts=False, programs=False, longer_ascent=False):
    x = Graph(INPUTS).input
    for seed, size in enumerate((WIDTH, WIDTH, 1)):
        random = np.random.default_rng(seed)
        z = x.graph.linear(x, Matrix(random.normal(size=(x.size, size)) / x.size**0.5), random.normal(size=size) / 4)
        x = x.graph.apply("relu", z)
    sides, term = np.full((1, INPUTS), RADIUS), z - z.graph.constant(np.array([LEVEL]))
    space = space_of(Obligation.of("", Interval(-sides, sides), [[(term, False)]]))
    search = neuron_search.NeuronSearch(space, space.roots(), lambda _: None)
    with monkeypatch.context() as patch, np.errstate(all="ignore"):
        patch.setattr(neuron_search.NeuronSearch, "_with_cuts", lambda self, b, root, _, s: self._branch(b, root, s))
        patch.setattr(neuron_search.Schedule, "review", lambda *_: False)  # so there is one tree, whatever the clock
        if not conflicts:
            patch.setattr(DomainBounder, "_by_conflicts", lambda self, bounded, _: bounded)
        patch.setattr(domains, "FEW_FREE", 0.5 if programs else 0)  # above the default, to have many free neurons
        if not longer_ascent:
            patch.setattr(domains, "DEEP_STEPS", domains.STEPS)
        examined, examine = [], DomainBounder.examine
        patch.setattr(DomainBounder, "examine", lambda *a: examined.append(len(a[1].label)) or examine(*a))
        while not search.ended:
            search.advance(Budget(), math.inf)
        assert search.proved and replay(space.obligation, search.sketch.proof()).failed == 0
    return sum(examined)


@pytest.mark.parametrize("means", ["conflicts", "programs", "longer_ascent"])
def test_each_means_saves_domains(monkeypatch, means):
    without = domains_of_a_checked_proof(monkeypatch)
    assert domains_of_a_checked_proof(monkeypatch, **{means: True}) < 0.9 * without


def test_a_conflict_serves_the_domains_of_its_goal_that_have_its_phases():
    on_h, on_z, nothing = torch.tensor([[-1.0, 2.0, 2.0]]), torch.tensor([[-3.0, 0.5, 4.0]]), torch.zeros(1, 0)
    conflict = Conflicts(torch.tensor([7]), torch.tensor([[1.0, 0, -1]]), on_h, on_z, nothing, nothing)
    split = torch.tensor([[1.0, 0, -2], [1, 3, -2], [1, -1, -2], [1, 0, 2], [0, 1, -2], [1, 0, -2]])
    rows, found = conflict.within(torch.tensor([7, 7, 7, 7, 7, 8]), split)
    assert rows.tolist() == [0, 1, 2]
    assert found.hints(split[rows]).tolist() == [[2, 0.25, 2], [2, 0.5, 2], [2, 0.5, 2]]

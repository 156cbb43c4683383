"""Proves or refutes one property of one network."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from outward import Report
from outward.certificate.document import Certificate
from outward.claims.networks.arithmetic import Arithmetic
from outward.claims.networks.network import NetworkClaim
from outward.errors import at
from outward.files import PathLike
from outward.formats.model_files import Models, named_paths
from outward.kernel.proof.cells import Space
from outward.kernel.proof.points import Point
from outward.kernel.proof.rules import IntervalRule, LinearRule
from outward.kernel.proof.tree import Proof
from outward.tools.cli import cores
from outward_trainer.files.certificates import publish, require_usable_output
from outward_trainer.files.limits import require_within_limits
from outward_trainer.properties.claims import read_claim
from outward_trainer.properties.unbounded import decide_unbounded, is_bounded
from outward_trainer.properties.witnesses import WitnessFinder
from outward_trainer.prover.attacks.sampling import attack
from outward_trainer.prover.bounders.cheap_rules import try_rule, try_signs
from outward_trainer.prover.bounders.linear import LinearBounder, moving_inputs
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.driver import Judge, start_search
from outward_trainer.prover.sketch import Sketch

FEW_INPUTS = 12  # up to here, splitting inputs beats splitting neurons
SOME_INPUTS = 48  # and up to here it is still worth a try
ATTACK_ELEMENTS = 2**19  # samples times graph elements, in the first attack
MOST_SAMPLES = 2**16


def prove(
    model: Models,
    spec: PathLike,
    output: PathLike,
    *,
    timeout: float = 300.0,
    arithmetic: Arithmetic | None = None,
    jobs: int | None = None,
    progress: bool = False,
) -> Report:
    """Write a certificate, a partial one if time runs out, and return the checker's report on it.

    For a query about several networks, `model` is a list of files in their order, or a dict from their names to files.
    """
    return prove_by(search, model, spec, output, arithmetic, Budget(timeout, jobs=jobs or cores(), progress=progress))


def prove_by(
    searcher: Callable[[NetworkClaim, Budget], Certificate],
    model: Models,
    spec: PathLike,
    output: PathLike,
    arithmetic: Arithmetic | None,
    budget: Budget,
) -> Report:
    paths = [each.path for each in named_paths(model)]
    require_usable_output(output, *paths, spec)
    with np.errstate(all="ignore"):
        claim = read_claim(model, spec, arithmetic)
        with at(spec):
            require_within_limits(claim)
        certificate = searcher(claim, budget) if is_bounded(claim) else decide_unbounded(searcher, claim, spec, budget)
    provenance = {"model": ", ".join(Path(path).name for path in paths), "spec": Path(spec).name}
    return publish(output, replace(certificate, provenance=provenance), budget)


def search(claim: NetworkClaim, budget: Budget) -> Certificate:
    spaces = [Space(obligation) for obligation in claim.obligations]
    judges: list[Judge] = [WitnessFinder(claim, number, spaces[number]) for number in range(len(claim.safety))]
    for space, judge in zip(spaces, judges, strict=False):
        if budget.left() and _few_inputs(space) and (point := judge(attack(space, _samples(space)))):
            return Certificate(1, claim, counterexample={"input": point})
    proofs = []
    for number, space in enumerate(spaces):
        share = budget.part(1 if number >= len(judges) - 1 else 2 / (1 + len(judges) - number))
        proof, point = _decide(space, judges[number] if number < len(judges) else lambda _: None, share)
        if point:
            return Certificate(1, claim, counterexample={"input": point})
        proofs.append(proof)
    return Certificate(1, claim, tuple(proofs))


def _few_inputs(space: Space) -> bool:
    return len(moving_inputs(space)) <= FEW_INPUTS


def _samples(space: Space) -> int:
    return int(np.clip(ATTACK_ELEMENTS // space.size, 8, 512))


def _decide(space: Space, judge: Judge, budget: Budget) -> tuple[Proof, Point | None]:
    sketch = Sketch(space)
    cells = try_signs(sketch, try_rule(sketch, space.roots(), IntervalRule()))
    if len(cells.lo) and not _few_inputs(space):
        cells = try_rule(sketch, cells, LinearRule())
        if len(cells.lo) and budget.left():
            from outward_trainer.prover.neuron_search import NeuronProver

            trial, hopeless = sketch.branch_off(), len(moving_inputs(space)) > SOME_INPUTS
            share = budget.part(1 if hopeless else 0.7)
            proved, point = NeuronProver(space, budget.jobs).decide(cells, trial, judge, share)
            if proved or point or hopeless:
                sketch.steps += trial.steps
                return sketch.proof(), point
    if not len(cells.lo):
        return sketch.proof(), None
    branching, seconds, samples = start_search(LinearBounder(space), judge, sketch, cells), 1.0, 8 * _samples(space)
    # Ever longer turns of branching and of attack: worst-first order is slow to find a small unsafe set.
    while branching.run(budget.part(seconds=seconds)).going(budget):
        branching.evidence = judge(attack(space, samples, starts=math.isqrt(samples), steps=12, seed=int(seconds)))
        seconds, samples = 2 * seconds, min(2 * samples, MOST_SAMPLES, 128 * _samples(space))
    return sketch.proof(), branching.evidence

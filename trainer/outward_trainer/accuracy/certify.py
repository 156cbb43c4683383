"""Certifies a classifier on a data set: intervals first, then an attack, then a search on each image that is left."""

import math
import time
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import torch

from outward import Report
from outward.certificate.document import Certificate
from outward.claims.claim import at_least, at_most
from outward.claims.networks.arithmetic import Arithmetic, default_runtime
from outward.claims.networks.classifiers import classifier
from outward.claims.networks.dataset import DatasetClaim
from outward.errors import at, require
from outward.files import PathLike
from outward.formats.labelled_images import as_model_inputs, model_for
from outward.formats.onnx_file import read_onnx
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph.numbers import parse_number
from outward.kernel.proof.cells import Space
from outward.kernel.proof.rules import IntervalRule, LinearRule
from outward.kernel.proof.tree import Proof
from outward.tools.cli import cores
from outward_trainer.files.certificates import publish, require_usable_output
from outward_trainer.files.limits import require_within_limits
from outward_trainer.prover.attacks.pgd import pgd
from outward_trainer.prover.bounders.cheap_rules import try_rule
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.neuron_search import NeuronProver
from outward_trainer.prover.sketch import Sketch
from outward_trainer.prover.torch_graph import TorchGraph, torch_settings

Number = str | int | float | Fraction
ATTACK_BATCH = 256
DOMAINS_PER_IMAGE = (100, 3000)  # every open image gets one effort before any gets the next


def certify_dataset(
    model: PathLike,
    images: Any,
    labels: Any,
    radius: Number,
    output: PathLike,
    *,
    valid_range: tuple[Number, Number] | None = (0, 1),
    divisor: Number | None = None,
    arithmetic: Arithmetic = "float32",
    timeout: float = 300.0,
    jobs: int | None = None,
    progress: bool = False,
) -> Report:
    """Write a certificate of an ONNX classifier's robust accuracy, and return the checker's report on it.

    The model's input is exactly images/divisor: by default 255 for uint8 and 1 for float32. A float among the other
    numbers stands for its shortest decimal. `timeout` limits the search beyond intervals and the attack.
    """
    budget = Budget(math.inf, jobs=jobs or cores(), progress=progress)
    require_usable_output(output, model)
    pixels, classes = labelled_arrays(images, labels)
    network, none = model_for(read_onnx(model), pixels), np.zeros(0, np.int32)
    with at(model):
        reading = classifier(network)
        advice = "export it with its class scores, probabilities or label alone"
        require(len(reading.body.outputs) == 1, f"it has {len(network.outputs)} outputs; {advice}")
        classes = reading.places(classes)
        pixels = as_model_inputs(pixels, network)
    if divisor is None:
        divisor = 255 if pixels.dtype == np.uint8 else 1
    ends = valid_range and (_exact(valid_range[0]), _exact(valid_range[1]))
    if ends and (scale := _exact(divisor)) > 0:
        least, most = (Fraction(float(end)) / scale for end in (pixels.min(), pixels.max()))
        require(
            ends[0] <= least and most <= ends[1],
            f"the inputs run from {at_least(least)} to {at_most(most)}, outside the valid range; set that range "
            "(--range, valid_range) or the divisor, or normalise inside the model",
        )
    blank = DatasetClaim(
        network,
        arithmetic,
        pixels,
        _exact(divisor),
        classes,
        _exact(radius),
        ends,
        none,
        none,
        pixels[:0].astype(np.float32),
        default_runtime(arithmetic),
    )
    require_within_limits(blank)
    with np.errstate(all="ignore"), at(model), torch_settings(budget.jobs), torch.no_grad():
        certificate = _search(blank, budget, timeout)
    return publish(output, replace(certificate, provenance={"model": Path(model).name}), budget)


def labelled_arrays(images: Any, labels: Any) -> tuple[Array, Array]:
    """From arrays, or from tensors on any device."""
    pixels, classes = (a.detach().cpu().numpy() if torch.is_tensor(a) else np.asarray(a) for a in (images, labels))
    require(pixels.dtype in (np.uint8, np.float32), f"the images are {pixels.dtype}; give uint8 or float32")
    require(pixels.ndim >= 2 and classes.shape == pixels.shape[:1], "give a batch of images, and one label for each")
    require(len(pixels) and np.isfinite(pixels).all(), "there must be images, and their pixels must be finite")
    return pixels, classes


def _exact(number: Number) -> Fraction:
    return parse_number(str(number))


class _Class:
    """The images of one label, which share an obligation. A cell's label is its place in `images`."""

    def __init__(self, claim: DatasetClaim, label: int) -> None:
        self.claim, self.images = claim, np.flatnonzero(claim.labels == label)
        self.space = Space(claim.robustness(label, self.images))
        self.sketch, self.prover = Sketch(self.space), NeuronProver(self.space, torch.get_num_threads())
        self.proved = np.ones(len(self.images), bool)
        self.open = try_rule(self.sketch, self.space.roots(), LinearRule(shallow=True))
        self.proved[self.open.label] = False
        self.counterexamples: dict[int, Array] = {}
        self.safety = np.zeros(len(self.images))  # the least margin that the attack reached

    def attack(self) -> None:
        graph: TorchGraph = self.prover.graph
        wrong = np.zeros(len(self.images), bool)
        for start in range(0, len(self.open.lo), ATTACK_BATCH):
            cells = self.open.take(slice(start, start + ATTACK_BATCH))
            lo, hi = graph.tensor(cells.lo), graph.tensor(cells.hi)
            clean = graph.tensor(self.claim.ends(self.images[cells.label], Fraction(0)).midpoint())
            margins = graph(clean)[0]
            self.safety[cells.label], wrong[cells.label] = (
                margins.amin(1).cpu().numpy(),
                (margins.amin(1) < 0).cpu().numpy(),
            )
            for rival in margins.argsort(1).T[:3]:
                rows = np.flatnonzero(self.safety[cells.label] >= 0)
                if len(rows):
                    points, values = pgd(graph, clean[rows], lo[rows], hi[rows], rival[rows, None], 12)
                    self.safety[cells.label[rows]] = np.minimum(self.safety[cells.label[rows]], values.cpu().numpy())
                    self._keep(cells.label[rows][(values < 0).cpu().numpy()], points[values < 0].cpu().numpy())
        self.open = self.open.take(
            ~wrong[self.open.label] & ~np.isin(self.images[self.open.label], list(self.counterexamples))
        )

    def try_linear_bounds(self) -> None:
        self.proved[self.open.label] = True
        self.open = try_rule(self.sketch, self.open, LinearRule())
        self.proved[self.open.label] = False

    def _keep(self, places: Array, points: Array) -> bool:
        """Record the points that the checker accepts as counterexamples."""
        images, radius = self.images[places], self.claim.radius
        if not len(images):
            return False
        if self.claim.arithmetic == "real":
            points = np.clip(points, self.claim.ends(images, -radius).hi, self.claim.ends(images, radius).lo)
        else:
            points = points.astype(np.float32)
        checked = self.claim.are_counterexamples(images, points)
        self.counterexamples |= dict(zip(images[checked].tolist(), points[checked], strict=True))
        return bool(checked.any())

    def search(self, place: int, domains: int, budget: Budget) -> None:
        cell, trial = self.space.roots().take(np.array([place])), self.sketch.branch_off()
        closed, _ = self.prover.prove(
            cell, trial, lambda x: self._keep(np.full(len(x), place), x), budget.part(cells=domains)
        )
        if closed:
            self.sketch.steps += trial.steps
            self.proved[place] = True

    def undecided(self) -> list[int]:
        return [
            p for p in self.open.label.tolist() if not self.proved[p] and self.images[p] not in self.counterexamples
        ]

    def proof(self) -> Proof:
        return self.sketch.proof(roots=np.flatnonzero(self.proved))


def _search(blank: DatasetClaim, budget: Budget, seconds: float) -> Certificate:
    blank.output  # noqa: B018  (it validates the claim)
    classes = []
    with budget.bar("intervals and attack", len(blank.labels)) as bar:
        for label in np.unique(blank.labels):
            classes.append(_Class(blank, label))
            classes[-1].attack()
            if bar is not None:
                bar.update(len(classes[-1].images))
    deeper = replace(budget, seconds=seconds, start=time.monotonic())
    for each in classes:
        if deeper.left():
            each.try_linear_bounds()
    for domains in DOMAINS_PER_IMAGE:
        waiting = sorted(((c, p) for c in classes for p in c.undecided()), key=lambda pair: -pair[0].safety[pair[1]])
        with deeper.bar(f"{len(waiting)} open images", len(waiting)) as bar:
            for each, place in waiting:
                if deeper.left():
                    each.search(place, domains, replace(deeper, progress=False))
                if bar is not None:
                    bar.update()
    found = dict(sorted(pair for each in classes for pair in each.counterexamples.items()))
    claim = replace(
        blank,
        certified=np.sort(np.concatenate([each.images[each.proved] for each in classes])).astype(np.int32),
        refuted=np.array(list(found), np.int32),
        counterexamples=np.array(list(found.values())) if found else blank.counterexamples,
    )
    proofs = [each.proof() for each in classes if each.proved.any()]
    for obligation in claim.obligations[len(proofs) :]:  # that divisors are not zero
        sketch = Sketch(Space(obligation))
        try_rule(sketch, sketch.space.roots(), IntervalRule())
        proofs.append(sketch.proof())
    return Certificate(1, claim, tuple(proofs))

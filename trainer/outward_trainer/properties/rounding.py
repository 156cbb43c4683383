"""Tells whether float32's rounding is what stopped a proof, by trying briefly without it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from outward import Report
from outward.interface.certificates import Certificate, judge
from outward.interface.commands import InputError
from outward.interface.graphs import Array
from outward.interface.networks import DatasetClaim, NetworkClaim
from outward.interface.proofs import Cells, LinearRule, Space, Tighten
from outward_trainer.prover.bounders.cheap_rules import closes
from outward_trainer.prover.budget import Budget

PART_OF_TIMEOUT = 1 / 25
LEAST_SECONDS, MOST_SECONDS = 0.5, 5.0
MOST_IMAGES = 32


def _brief(timeout: float) -> Budget:
    return Budget(min(max(timeout * PART_OF_TIMEOUT, LEAST_SECONDS), MOST_SECONDS))


def with_note_on_property(
    report: Report,
    real_claim: Callable[[], NetworkClaim],
    search: Callable[[NetworkClaim, Budget], Certificate],
    timeout: float,
) -> Report:
    """For an unproven float32 report. The same search gets a small part of its time over the reals."""
    if (budget := _brief(timeout)).seconds > timeout:
        return report
    with np.errstate(all="ignore"), suppress(InputError), budget.enforced():
        if judge(search(real_claim(), budget)):
            note = "it stops this proof: the property holds over the reals, and that is quick to show"
            advice = "leave the property a wider margin, or pass --arithmetic real for a claim that omits rounding"
            return replace(report, details=report.details | {"rounding": note}, next_step=advice)
    return report


def note_on_images(claim: DatasetClaim, timeout: float) -> dict[str, str]:
    """A detail about open images that are quick to certify over the reals, and need more than that in float32."""
    images = np.setdiff1d(np.arange(len(claim.labels)), np.union1d(claim.certified, claim.refuted))
    if claim.arithmetic == "real" or not len(images):
        return {}
    real, stopped = replace(claim, arithmetic="real", runtime=None), 0
    with np.errstate(all="ignore"), suppress(InputError), _brief(timeout).enforced():
        for image in images[:MOST_IMAGES, None]:
            in_float32, over_reals = (_space(each, image) for each in (claim, real))
            cell = over_reals.roots()
            if _closes(over_reals, cell):
                stopped += not _closes(in_float32, in_float32.roots())
            elif claim.radius == 0 and timeout > LEAST_SECONDS:  # then rounding is all that a search had to bound
                stopped += _closes(over_reals, Tighten().apply(over_reals, cell))
    note = f"it stops the proof for at least {stopped} of the {claim.noun}s, which --arithmetic real certifies at once"
    return {"rounding": note} if stopped else {}


def _space(claim: DatasetClaim, image: Array) -> Space:
    return Space(claim.robustness(int(claim.labels[image[0]]), claim.boxes(image)))


def _closes(space: Space, cell: Cells) -> bool:
    return bool(closes(space, cell, LinearRule()).all())

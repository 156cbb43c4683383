"""From a classifier and labelled images to a checked certificate of robust accuracy."""

import math
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import torch

from outward import Report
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
from outward.tools.cli import cores
from outward_trainer.accuracy.search import search
from outward_trainer.files.certificates import publish, require_usable_output
from outward_trainer.files.limits import require_within_limits
from outward_trainer.properties.rounding import note_on_images
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.torch_graph import torch_settings

Number = str | int | float | Fraction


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
        certificate = search(blank, budget, timeout)
    assert isinstance(certificate.claim, DatasetClaim)
    note = note_on_images(certificate.claim, timeout)
    return publish(output, replace(certificate, provenance={"model": Path(model).name}), budget, **note)


def labelled_arrays(images: Any, labels: Any) -> tuple[Array, Array]:
    """From arrays, or from tensors on any device."""
    pixels, classes = (a.detach().cpu().numpy() if torch.is_tensor(a) else np.asarray(a) for a in (images, labels))
    require(pixels.dtype in (np.uint8, np.float32), f"the images are {pixels.dtype}; give uint8 or float32")
    require(pixels.ndim >= 2 and classes.shape == pixels.shape[:1], "give a batch of images, and one label for each")
    require(len(pixels) and np.isfinite(pixels).all(), "there must be images, and their pixels must be finite")
    return pixels, classes


def _exact(number: Number) -> Fraction:
    return parse_number(str(number))

"""What the user demands of a claim: that it is about their own files and numbers, and that it certifies enough.

A true certificate can be about something else, so a user's gate rests on this file as much as on the proof.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from fractions import Fraction
from typing import Any, NoReturn

import numpy as np

from outward.certificate.document import canonical
from outward.claims.claim import Claim, exactly
from outward.claims.networks.dataset import DatasetClaim
from outward.claims.networks.network import NetworkClaim
from outward.claims.networks.property import Property
from outward.claims.systems.stochastic import SystemClaim
from outward.claims.systems.system import System
from outward.errors import InputError, at, require
from outward.files import PathLike
from outward.formats.labelled_images import LabelledImages, as_model_inputs, labelled, model_for, read_labelled_images
from outward.formats.model_files import ModelFiles, Models
from outward.formats.system_file import read_system
from outward.formats.vnnlib import read_property
from outward.kernel.arithmetic.rounding import require_ieee_defaults
from outward.kernel.graph.numbers import parse_number
from outward.report import Report

Number = str | int | float | Fraction  # a float stands for its shortest decimal
UNIT_RANGE = (0, 1)


@dataclass(frozen=True)
class Demands:
    """The keywords of `outward.check`, which are the flags of `check`. None demands nothing."""

    model: Models | None = None
    spec: PathLike | None = None
    system: PathLike | None = None
    arithmetic: str | None = None  # by default that of `spec`, or float32 with `data`
    data: PathLike | tuple[Any, Any] | None = None  # what `certify accuracy` reads, or arrays of images and labels
    eps: Number | None = None
    at_least: Number | None = None
    # These three describe `data`, with the defaults of `certify`.
    divisor: Number | None = None
    valid_range: tuple[Number, Number] | None = UNIT_RANGE
    holdout: int | None = None

    def require_consistent(self) -> None:
        require(self.arithmetic in (None, "real", "float32"), "--arithmetic is real or float32")
        described = self.divisor is not None or self.holdout is not None or self.valid_range != UNIT_RANGE
        require(self.data is not None or not described, "--divisor, --range, --unclipped and --holdout need --data")
        for name in ("eps", "divisor", "at_least"):
            self.exact(name)
        if self.at_least is not None:
            require(0 <= _exact("--at-least", self.at_least) <= 1, "--at-least must be from 0 to 1, such as 0.8")
            missing = [f"--{name}" for name in ("model", "data", "eps") if getattr(self, name) is None]
            require(
                not missing,
                f"--at-least also needs {', '.join(missing)}: it is for data sets, and an accuracy says nothing "
                "while the certificate's author chooses the model, the images or the radius",
            )

    def exact(self, name: str) -> Fraction | None:
        value = getattr(self, name)
        return None if value is None else _exact("--" + name.replace("_", "-"), value)

    @np.errstate(all="ignore")
    def read(self) -> "OwnFiles":
        self.require_consistent()
        require_ieee_defaults()  # reading rounds too
        return OwnFiles(
            self,
            None if self.model is None else ModelFiles.read(self.model),
            None if self.spec is None else read_property(self.spec, self.arithmetic),
            None if self.system is None else read_system(self.system),
            None if self.data is None else self._images(self.data),
        )

    def _images(self, data: PathLike | tuple[Any, Any]) -> LabelledImages:
        if isinstance(data, tuple | list):
            require(len(data) == 2 and self.holdout is None, "data is a path, or a pair of images and labels")
            return labelled(*map(np.asarray, data))
        if self.holdout is None:
            return read_labelled_images(data)
        training = read_labelled_images(data, "train")
        require(0 < self.holdout <= len(training), f"{data}: it has no {self.holdout} training images to hold out")
        return training[-self.holdout :]


@dataclass(frozen=True)
class OwnFiles:
    """The demands with what their files hold, so that a worker on another machine needs no file."""

    demands: Demands
    model: ModelFiles | None = None
    spec: Property | None = None
    system: System | None = None
    data: LabelledImages | None = None

    def require_subject(self, claim: Claim) -> None:
        """An InputError unless the claim is about exactly what the user named."""
        demands = self.demands
        if self.system is not None:
            place = f"the system in {demands.system}"
            if not isinstance(claim, SystemClaim):
                _other_kind(place)
            require(not claim.system.learned, f"it is not about {place}: it is about a learned model")
            _require_same(place, claim.system, self.system)
        if self.model is not None or self.spec is not None:
            self._require_network(claim)
        if self.data is not None or demands.eps is not None:
            if not isinstance(claim, DatasetClaim):
                raise InputError("it is not about a data set, which --data, --eps and --at-least are for")
            self._require_data(claim)
        self._require_arithmetic(claim)

    def restated(self, claim: Claim) -> NetworkClaim | None:
        """The claim with the property that `spec` means, if it states that file as format 1 misread it.

        Format 1 took a float32 query's literals and terms as exact. Its proofs often show what the query means as well.
        """
        if not (isinstance(claim, NetworkClaim) and self.demands.spec and self.spec):
            return None
        if not claim.property.element_type == self.spec.element_type == "float32" or claim.property == self.spec:
            return None
        misread = replace(read_property(self.demands.spec, "real"), element_type="float32")
        return replace(claim, property=self.spec) if claim.property == misread else None

    def _require_arithmetic(self, claim: Claim) -> None:
        if wanted := self._arithmetic():
            stated = getattr(claim, "arithmetic", "real")
            advice = f"pass --arithmetic {stated} if that is the claim you want"
            require(stated == wanted, f"it is not about the {wanted} arithmetic demanded, but {stated}; {advice}")

    def _arithmetic(self) -> str | None:
        if self.demands.arithmetic:
            return self.demands.arithmetic
        if self.spec is not None:
            return self.spec.element_type
        return None if self.data is None else "float32"

    def _require_network(self, claim: Claim) -> None:
        """All that --model and --spec demand."""
        if self.model is not None:
            if not isinstance(claim, NetworkClaim | DatasetClaim):
                _other_kind(f"the model in {self.model.files[0].path}")
            self._require_models(claim, self.model)
        if self.spec is not None:
            place = f"the property in {self.demands.spec}"
            if not isinstance(claim, NetworkClaim):
                _other_kind(place)
            self._require_arithmetic(claim)  # first, since it changes how the file is read
            _require_same(place, claim.property, self.spec)

    def _require_models(self, claim: NetworkClaim | DatasetClaim, given: ModelFiles) -> None:
        """Every network is bound. The query or the data fix dynamic axes; with neither, the claim's own shapes do."""
        stated = claim.models if isinstance(claim, NetworkClaim) else [claim.model]
        spec = self.spec or (claim.property if isinstance(claim, NetworkClaim) else None)
        with at("--model"):
            files = given.for_networks(spec.declared_networks() if spec else ())
        require(len(files) == len(stated), f"it is about {len(stated)} models, not the {len(files)} given")
        if isinstance(claim, DatasetClaim) and self.data is not None:
            own = [model_for(files[0], self.data.images)]
        elif self.spec is None:
            own = [f.model([port.shape for port in model.inputs]) for f, model in zip(files, stated, strict=True)]
        else:
            own = given.models(self.spec.declared_networks(), self.spec.inputs)
        for file, theirs, ours in zip(files, stated, own, strict=True):
            _require_same(f"the model in {file.path}", theirs, ours)

    def _require_data(self, claim: DatasetClaim) -> None:
        """The claim's boxes follow from its images, divisor, radius and range, so each of those is compared."""
        demands = self.demands
        if (radius := demands.exact("eps")) is not None:
            _require_number("radius", "--eps", claim.radius, radius)
        if self.data is None:
            return
        with at("it is not about the data" + ("" if isinstance(demands.data, tuple | list) else f" in {demands.data}")):
            count = f"it has {claim.labels.size:,} images, and the data {len(self.data):,}"
            require(claim.labels.shape == self.data.labels.shape, count)
            require(claim.model.inputs, "its model has no input")
            images = as_model_inputs(self.data.images, claim.model)
            require(claim.images.shape == images.shape, "its images have another size")
            pixels, labels = (claim.images != images).any(1), claim.labels != claim.classifier.places(self.data.labels)
            require(not pixels.any(), f"they differ in the pixels of image {pixels.argmax()}")
            require(not labels.any(), f"they differ in the label of image {labels.argmax()}")
        divisor = _exact("--divisor", self.data.divisor if demands.divisor is None else demands.divisor)
        _require_number("divisor", "--divisor", claim.divisor, divisor)
        ends = None if demands.valid_range is None else tuple(_exact("--range", end) for end in demands.valid_range)
        require(
            claim.valid_range == ends,
            f"it is not about the range demanded: its inputs are {_range_in_words(claim.valid_range)}, and yours "
            f"{_range_in_words(ends)} (--range, --unclipped)",
        )

    def with_least_accuracy(self, report: Report) -> Report:
        """Lowers `holds` to `unproven` if too few images are certified. It raises no verdict."""
        least = self.demands.exact("at_least")
        if least is None or not report:
            return report
        images = report.details["images"]
        if round(report.certified * images) >= least * images:  # the count itself, not its rounded quotient
            return report
        return replace(
            report,
            verdict="unproven",
            reason=f"the claim holds, but it certifies less than the {exactly(least)} demanded",
            next_step="train for robustness, or certify again with a longer --timeout if images are undecided",
        )


def _exact(flag: str, number: Number) -> Fraction:
    with at(flag):
        return parse_number(str(number))


def _other_kind(place: str) -> NoReturn:
    advice = "--model is for networks and data sets, and --system covers a controller"
    raise InputError(f"it is not about {place}: it is another kind of claim; {advice}")


def _require_same(place: str, stated: Any, own: Any) -> None:
    names = [f.name for f in fields(own) if canonical(getattr(stated, f.name)) != canonical(getattr(own, f.name))]
    require(not names, f"it is not about {place}: they differ in {', '.join(names)}")


def _require_number(name: str, flag: str, stated: Fraction, own: Fraction) -> None:
    require(
        stated == own, f"it is not about the {name} demanded: it has {exactly(stated)}, not {exactly(own)} ({flag})"
    )


def _range_in_words(ends: Sequence[Fraction] | None) -> str:
    return "unclipped" if ends is None else f"clipped to [{', '.join(map(exactly, ends))}]"

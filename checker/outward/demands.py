"""What the user demands of a claim: their own files and numbers, and how much it must certify.

`subject.py` compares a claim with them.
"""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from outward.certificate.hashes import completed
from outward.claims.claim import Claim
from outward.claims.networks.classifiers import Classifier
from outward.claims.networks.dataset import DatasetClaim
from outward.claims.networks.model import Model
from outward.claims.networks.network import NetworkClaim
from outward.claims.networks.property import Property
from outward.claims.networks.questions import Sides
from outward.claims.systems.system import System
from outward.claims.wording import exactly
from outward.errors import InputError, at, require
from outward.files import PathLike
from outward.formats.labelled_images import LabelledImages, as_model_inputs, model_for
from outward.formats.model_files import ModelFiles, Models
from outward.formats.onnx_file import OnnxFile
from outward.formats.options import Changes, Number, Options, exact, in_model_order, names, sides_in_model_order
from outward.formats.samples import class_places, is_path
from outward.formats.system_file import read_system
from outward.formats.vnnlib import read_property
from outward.kernel.arithmetic.rounding import float_above, require_ieee_defaults
from outward.report import Report


@dataclass(frozen=True, kw_only=True)
class Demands(Options):
    """The keywords of `outward.check`, which are the flags of `check`.

    A file that is not named is not demanded. But with data, a radius or a box, each option that is left out is demanded
    to have its default.
    """

    model: Models | None = None
    spec: PathLike | None = None
    system: PathLike | None = None
    at_least: Number | None = None

    def require_consistent(self) -> None:
        super().require_consistent()
        require(self.box is None or self.model is not None, "--box needs --model")
        require(self.box is None or self.spec is None, "--box is in place of --spec")
        if (least := self.exact("at_least")) is not None:
            require(0 <= least <= 1, "--at-least must be from 0 to 1, such as 0.8")
            needed = ("model", "data") if self.features is not None else ("model", "data", "eps")
            _require_for_accuracy([f"--{name}" for name in needed if getattr(self, name) is None])

    @np.errstate(all="ignore")
    def read(self) -> "OwnFiles":
        self.require_consistent()
        require_ieee_defaults()  # reading rounds too
        in_memory = self.data is not None and not is_path(self.data)  # such as a DataLoader, which no worker can take
        own = OwnFiles(
            replace(self, data=()) if in_memory else self,
            None if self.model is None else ModelFiles.read(self.model),
            None if self.spec is None else read_property(self.spec, self.arithmetic),
            None if self.system is None else read_system(self.system),
            None if self.box is None else self.read_sides(),
        )
        ports = [port.name for port in own.model.files[0].inputs] if own.model else []
        if own.sides is not None:
            return replace(own, sides=sides_in_model_order(own.sides, ports))
        if self.data is None:
            return own
        data = in_model_order(self.read_samples(), ports)
        changes = self.read_changes(data)
        if self.at_least is not None and changes.radius is None:  # the features have no radii of their own
            _require_for_accuracy(["--eps"])
        return replace(own, data=data, changes=changes)


@dataclass(frozen=True)
class OwnFiles:
    """The demands with what their files hold, so that a worker on another machine needs no file."""

    demands: Demands
    model: ModelFiles | None = None
    spec: Property | None = None
    system: System | None = None
    sides: Sides | None = None
    data: LabelledImages | None = None
    changes: Changes | None = None

    def completed(self, claim: Claim) -> Any:
        """The claim, with all that it names by hash taken from these files."""
        if not isinstance(claim, NetworkClaim | DatasetClaim) or claim.sha256 is None:
            return claim
        needs_data = isinstance(claim, DatasetClaim)
        if self.model is None or (needs_data and self.data is None):
            needed = "--model and --data" if needs_data else "--model"
            raise InputError(f"it names its files by SHA-256, and says nothing without them; give {needed}")
        models = self.models_for(claim)
        images = as_model_inputs(self.data.images, models[0]) if needs_data and self.data else None
        return completed(claim, models, images)

    def files_for(self, claim: NetworkClaim | DatasetClaim) -> list[OnnxFile]:
        """The user's file for each of the claim's models, so that none is left to its author."""
        assert self.model is not None
        spec = self.spec or (claim.property if isinstance(claim, NetworkClaim) and not claim.question else None)
        with at("--model"):
            files = self.model.for_networks(spec.declared_networks()) if spec else self.model.files
        require(len(files) == len(claim.models), f"it is about {len(claim.models)} models, not the {len(files)} given")
        return files

    def models_for(self, claim: NetworkClaim | DatasetClaim) -> list[Model]:
        """What those files hold. The data, the query or the box fix dynamic axes; with none, the claim's shapes do."""
        assert self.model is not None
        files = self.files_for(claim)
        if isinstance(claim, DatasetClaim) and self.data is not None:
            return [model_for(file, self.data.images) for file in files]
        if self.spec is not None:
            return self.model.models(self.spec.declared_networks(), self.spec.inputs)
        if self.sides is not None:
            return self.box_models()
        shapes = ([port.shape for port in model.inputs] for model in claim.models)
        return list(map(OnnxFile.model, files, shapes))

    def box_models(self) -> list[Model]:
        """With their dynamic axes fixed for the box. One side with no name stands for any number of inputs."""
        assert self.model is not None and self.sides is not None
        size = len(self.sides.lower) if self.sides.names or len(self.sides.lower) > 1 else None
        return [file.model(size=size) for file in self.model.files]

    def arithmetic(self) -> str | None:
        """The one that the flags or the files demand, if they demand any."""
        if self.demands.arithmetic:
            return self.demands.arithmetic
        if self.spec is not None:
            return self.spec.element_type
        return None if self.data is None and self.sides is None else self.demands.usual_arithmetic()

    def radius(self) -> Fraction | None:
        return self.changes.radius if self.changes else self.demands.exact("eps")

    def labels(self, reading: Classifier) -> np.ndarray:
        """The place of each sample's class among the classifier's scores."""
        assert self.data is not None
        return class_places(self.data, reading, names(self.demands.classes) or None)

    def divisor(self) -> Fraction:
        assert self.data is not None
        return exact("--divisor", self.data.divisor if self.demands.divisor is None else self.demands.divisor)

    def with_least_accuracy(self, report: Report, claim: Claim) -> Report:
        """Lowers `holds` to `unproven` if too few images are certified. It raises no verdict."""
        least, radius = self.demands.exact("at_least"), self.radius()
        if least is None or not report:
            return report
        assert isinstance(claim, DatasetClaim) and radius is not None  # `require_subject` has seen to both
        count = len(claim.certified)
        if claim.radii is not None:  # a proof for one radius covers each smaller one
            count = int((claim.radii >= np.float64(float_above(radius))).sum())
        report = replace(report, certified=count / len(claim.labels))
        if count >= least * len(claim.labels):
            return report
        return replace(
            report,
            verdict="unproven",
            summary=f"Not enough: the certificate is valid, but it certifies only {report.percent}.",
            reason=f"the claim holds, but it certifies less than the {exactly(least)} demanded",
            next_step="train for robustness, or certify again with a longer --timeout if images are undecided",
        )


def _require_for_accuracy(missing: list[str]) -> None:
    require(
        not missing,
        f"--at-least also needs {', '.join(missing)}: it is for data sets, and an accuracy says nothing "
        "while the certificate's author chooses the model, the images or the radius",
    )

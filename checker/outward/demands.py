"""What the user demands of a claim: that it is about their own files and numbers, and that it certifies enough.

A true certificate can be about something else, so a user's gate rests on this file as much as on the proof.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from fractions import Fraction
from typing import Any, NoReturn

import numpy as np

from outward.certificate.document import same_text
from outward.certificate.hashes import completed
from outward.claims.claim import Claim, exactly
from outward.claims.networks.arithmetic import default_runtime
from outward.claims.networks.dataset import DatasetClaim
from outward.claims.networks.model import Model
from outward.claims.networks.neighbourhoods import Features
from outward.claims.networks.network import NetworkClaim
from outward.claims.networks.property import Property
from outward.claims.networks.questions import OutputRange, Question, Sides
from outward.claims.systems.feedback import closed_loop
from outward.claims.systems.stochastic import SystemClaim
from outward.claims.systems.system import System
from outward.errors import InputError, at, require
from outward.files import PathLike
from outward.formats.labelled_images import LabelledImages, as_model_inputs, model_for
from outward.formats.model_files import ModelFiles, Models
from outward.formats.options import Changes, Number, Options, exact, in_model_order, names, sides_in_model_order
from outward.formats.samples import class_places, is_path, targets
from outward.formats.system_file import read_system
from outward.formats.vnnlib import read_property
from outward.kernel.arithmetic.rounding import float_above, require_ieee_defaults
from outward.report import Report

# The keys of a claim that a user's own file does not spell out.
KEYS_IN_WORDS = {"tensors": "the weights", "cases": "the input sets or the unsafe conditions"}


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
        own = OwnFiles(
            self if self.data is None or is_path(self.data) else replace(self, data=()),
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
        _require_for_accuracy(["--eps"] if self.at_least is not None and changes.radius is None else [])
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
        models = self._own_models(claim, self.model)
        images = as_model_inputs(self.data.images, models[0]) if needs_data and self.data else None
        return completed(claim, models, images)

    def require_subject(self, claim: Claim) -> None:
        """An InputError unless the claim is about exactly what the user named."""
        demands = self.demands
        if self.system is not None:
            place = f"the system in {demands.system}"
            if not isinstance(claim, SystemClaim):
                _other_kind(place, claim)
            require(not claim.system.learned, f"it is not about {place}: it is about a learned model")
            _require_same(place, claim.system, self.system)
        if self.model is not None or self.spec is not None:
            self._require_network(claim)
        if self.sides is not None:
            if not isinstance(claim, NetworkClaim) or claim.question is None:
                raise InputError("it is not about a box, as those of `certify range`, `agree` and `monotone` are")
            _require_question(claim.question, demands.question(self.sides, claim.models))
        if self.data is not None or demands.eps is not None:
            if not isinstance(claim, DatasetClaim):
                raise InputError("it is not about a data set, which --data, --eps and --at-least are for")
            self._require_goal(claim)
            self._require_radius(claim)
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

    def with_default_runtime(self, claim: Claim) -> NetworkClaim | DatasetClaim | None:
        """The claim for a default onnxruntime session too, if float32 is demanded and it has format 1's meaning.

        Any author can write that meaning, and a user who demands float32 deploys with defaults.
        """
        if self._arithmetic() == "float32" and isinstance(claim, NetworkClaim | DatasetClaim) and claim.runtime is None:
            return replace(claim, runtime=default_runtime("float32"))
        return None

    def _require_arithmetic(self, claim: Claim) -> None:
        if wanted := self._arithmetic():
            stated = getattr(claim, "arithmetic", "real")
            advice = f"pass --arithmetic {stated} if that is the claim you want"
            require(stated == wanted, f"it is not about the {wanted} arithmetic demanded, but {stated}; {advice}")
            if wanted == "float32" and isinstance(claim, NetworkClaim | DatasetClaim) and claim.runtime is None:
                require(
                    _fits_format_1(claim),
                    "it is not about the float32 arithmetic demanded: it leaves out a default onnxruntime session",
                )

    def _arithmetic(self) -> str | None:
        if self.demands.arithmetic:
            return self.demands.arithmetic
        if self.spec is not None:
            return self.spec.element_type
        return None if self.data is None and self.sides is None else self.demands.usual_arithmetic()

    def _require_network(self, claim: Claim) -> None:
        """All that --model and --spec demand."""
        if self.model is not None and isinstance(claim, SystemClaim) and claim.system.controls:
            _require_controller(claim, self.model)
        elif self.model is not None:
            if not isinstance(claim, NetworkClaim | DatasetClaim):
                _other_kind(f"the model in {self.model.files[0].path}", claim)
            own = self._own_models(claim, self.model)
            for file, theirs, ours in zip(self._files(claim, self.model), claim.models, own, strict=True):
                _require_same(f"the model in {file.path}", theirs, ours)
        if self.spec is not None:
            place = f"the property in {self.demands.spec}"
            if not isinstance(claim, NetworkClaim):
                _other_kind(place, claim)
            self._require_arithmetic(claim)  # first, since it changes how the file is read
            _require_same(place, claim.property, self.spec)

    def _files(self, claim: NetworkClaim | DatasetClaim, given: ModelFiles) -> list[Any]:
        """One for each of the claim's models, so that every one is bound."""
        spec = self.spec or (claim.property if isinstance(claim, NetworkClaim) and not claim.question else None)
        with at("--model"):
            files = given.for_networks(spec.declared_networks()) if spec else given.files
        require(len(files) == len(claim.models), f"it is about {len(claim.models)} models, not the {len(files)} given")
        return files

    def _own_models(self, claim: NetworkClaim | DatasetClaim, given: ModelFiles) -> list[Model]:
        """The query or the data fix dynamic axes; with neither, the claim's own shapes do."""
        files = self._files(claim, given)
        if isinstance(claim, DatasetClaim) and self.data is not None:
            return [model_for(file, self.data.images) for file in files]
        if self.spec is not None:
            return given.models(self.spec.declared_networks(), self.spec.inputs)
        if self.sides is not None:
            return self.box_models()
        return [f.model([port.shape for port in model.inputs]) for f, model in zip(files, claim.models, strict=True)]

    def box_models(self) -> list[Model]:
        """With their dynamic axes fixed for the box."""
        assert self.model is not None and self.sides is not None
        size = len(self.sides.lower) if self.sides.names or len(self.sides.lower) > 1 else None
        return [file.model(size=size) for file in self.model.files]

    def _require_goal(self, claim: DatasetClaim) -> None:
        stated, own = claim.tolerance, self.demands.exact("tolerance")
        theirs, ours = ("none" if each is None else exactly(each) for each in (stated, own))
        require(stated == own, f"it is not about the tolerance demanded: it has {theirs}, not {ours} (--tolerance)")
        require(self.model is not None or claim.other_model is None, "it is about two models; give each with --model")

    def _require_radius(self, claim: DatasetClaim) -> None:
        """A claim with a radius for each image has none to compare; `with_least_accuracy` counts those."""
        stated, own = claim.norm or "linf", self.demands.norm or "linf"
        require(stated == own, f"it is not about the norm demanded: it has {stated}, not {own} (--norm)")
        if self.changes is None:
            uniform = claim.features is None or set(claim.features.scales) == {1}
            require(uniform, "its features have radii of their own; give --data, with --features or --frozen")
        if (radius := self._radius()) is None:
            return
        if claim.radii is None:
            _require_number("radius", "--eps", claim.radius, radius)
        elif self.demands.eps is not None:
            advice = "add --at-least, for the fraction that must reach --eps"
            require(self.demands.at_least is not None, f"it has a radius for each {claim.noun}; {advice}")

    def _radius(self) -> Fraction | None:
        return self.changes.radius if self.changes else self.demands.exact("eps")

    def _require_data(self, claim: DatasetClaim) -> None:
        """The claim's boxes follow from its images, divisor, range and features, so each of those is compared."""
        demands = self.demands
        if self.data is None or self.changes is None:
            return
        with at("it is not about the data" + (f" in {demands.data}" if is_path(demands.data) else "")):
            count = f"it has {claim.labels.size:,} {claim.noun}s, and the data {len(self.data):,}"
            require(claim.labels.shape == (len(self.data),), count)
            for model in claim.models:  # both read the same rows, which must be laid out as each takes them
                require(model.inputs, "its model has no input")
                images = as_model_inputs(self.data.images, model)
                require(claim.images.shape == images.shape, f"its {claim.noun}s have another size")
                _require_rows(f"{'features' if claim.features else 'pixels'} of {claim.noun}", claim.images, images)
            if claim.other_model is None and claim.tolerance is None:
                _require_rows(f"label of {claim.noun}", claim.labels, self.labels(claim.classifier))
            elif claim.other_model is None:
                own = targets(self.data)
                require(claim.targets is not None and claim.targets.shape == own.shape, "it has other targets")
                _require_rows("targets of sample", claim.targets, own)
        _require_number("divisor", "--divisor", claim.divisor, self.divisor())
        _require_features(claim.features, self.changes.features)
        require(
            claim.valid_range == self.changes.valid_range,
            f"it is not about the range demanded: its inputs are {_range_in_words(claim.valid_range)}, and yours "
            f"{_range_in_words(self.changes.valid_range)} (--range, --unclipped)",
        )

    def labels(self, reading: Any) -> np.ndarray:
        assert self.data is not None
        return class_places(self.data, reading, names(self.demands.classes) or None)

    def divisor(self) -> Fraction:
        assert self.data is not None
        return exact("--divisor", self.data.divisor if self.demands.divisor is None else self.demands.divisor)

    def with_least_accuracy(self, report: Report, claim: Claim) -> Report:
        """Lowers `holds` to `unproven` if too few images are certified. It raises no verdict."""
        least, radius = self.demands.exact("at_least"), self._radius()
        if least is None or not report:
            return report
        assert isinstance(claim, DatasetClaim) and radius is not None  # `require_subject` has seen to both
        count = (
            len(claim.certified) if claim.radii is None else int((claim.radii >= np.float64(float_above(radius))).sum())
        )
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


def _require_controller(claim: SystemClaim, given: ModelFiles) -> None:
    """The file that will be deployed is the very network that closes the loop in the proof."""
    require(len(given.files) == 1, f"it is about one controller, not the {len(given.files)} models given")
    file, stated = given.files[0], closed_loop(claim.system, claim.witness).controller
    require(stated is not None, f"it is not about the controller in {file.path}: it has none")
    _require_same(f"the controller in {file.path}", stated, file.model())


def _fits_format_1(claim: NetworkClaim | DatasetClaim) -> bool:
    """Only what the first release could have written may keep its narrower float32. Every later key is optional."""
    own = all(getattr(claim, f.name) is None for f in fields(claim) if f.default is None)
    return own and (isinstance(claim, DatasetClaim) or claim.property.networks is None)


def _require_for_accuracy(missing: list[str]) -> None:
    require(
        not missing,
        f"--at-least also needs {', '.join(missing)}: it is for data sets, and an accuracy says nothing "
        "while the certificate's author chooses the model, the images or the radius",
    )


def _require_question(stated: Question, own: Question) -> None:
    """Bounds that a search found may be any within the user's. Other bounds must be the user's own."""
    require(stated.kind == own.kind, f"it answers the question `{stated.kind}`, and these flags ask `{own.kind}`")
    same_box = (stated.sides.lower, stated.sides.upper) == (own.sides.lower, own.sides.upper)
    require(same_box, f"it is not about the box demanded: it has {stated.sides.words()}")
    require(stated.sides.names == own.sides.names, "it is not about the box demanded: its sides have other names")
    if (
        isinstance(stated, OutputRange)
        and isinstance(own, OutputRange)
        and (stated.witnesses is not None or not own.lower)
    ):
        ends = zip(own.lower, stated.lower, stated.upper, own.upper, strict=False)  # the claim validates its lengths
        for number, (least, lo, hi, most) in enumerate(ends):
            proved = f"[{exactly(lo)}, {exactly(hi)}]"
            require(least <= lo and hi <= most, f"it is not about the bounds demanded: it has Y_{number} in {proved}")
    else:
        _require_same("the question demanded", stated, own)


def _require_features(stated: Features | None, own: Features | None) -> None:
    """The user's own columns place each number, so the names that the claim prints are only compared for its words."""
    place, flags = "the features demanded", "(--features, --frozen, --eps, --range)"
    if stated is None or own is None:
        require(stated is own, f"it is not about {place}: only {'it' if stated else 'the demand'} has any {flags}")
        return
    for key, words in (("scales", "radii"), ("lower", "ranges"), ("upper", "ranges"), ("names", "names")):
        require(getattr(stated, key) == getattr(own, key), f"it is not about {place}: their {words} differ {flags}")


def _require_rows(what: str, stated: Any, own: np.ndarray) -> None:
    differ = (stated != own).reshape(len(own), -1).any(1)
    require(not differ.any(), f"they differ in the {what} {differ.argmax()}")


def _other_kind(place: str, claim: Claim) -> NoReturn:
    """Says what the claim is about instead, and which flags would bind it."""
    if isinstance(claim, SystemClaim):
        instead = "a system; give --system, which also covers its [networks]"
    elif isinstance(claim, DatasetClaim):
        instead = "a data set; give --model, --data and --eps"
    else:
        instead = "a network; give --model, with --spec or --box"
    raise InputError(f"it is not about {place}: it is another kind of claim, about {instead}")


def _require_same(place: str, stated: Any, own: Any) -> None:
    pairs = {f.name: (getattr(stated, f.name), getattr(own, f.name)) for f in fields(own)}
    differing = [name for name, (a, b) in pairs.items() if a is not b and not same_text(a, b)]
    words = ", ".join(f"{name} ({KEYS_IN_WORDS[name]})" if name in KEYS_IN_WORDS else name for name in differing)
    require(not differing, f"it is not about {place}: they differ in {words}")


def _require_number(name: str, flag: str, stated: Fraction, own: Fraction) -> None:
    require(
        stated == own, f"it is not about the {name} demanded: it has {exactly(stated)}, not {exactly(own)} ({flag})"
    )


def _range_in_words(ends: Sequence[Fraction] | None) -> str:
    return "unclipped" if ends is None else f"clipped to [{', '.join(map(exactly, ends))}]"

"""Compares a claim with the user's own files and numbers.

A true certificate can be about something else, so a user's gate rests on this file as much as on the proof.
"""

from collections.abc import Sequence
from dataclasses import fields, is_dataclass, replace
from fractions import Fraction
from typing import Any, NoReturn

import numpy as np

from outward.certificate.document import same_text
from outward.claims.claim import Claim
from outward.claims.networks.arithmetic import default_runtime
from outward.claims.networks.dataset import DatasetClaim
from outward.claims.networks.neighbourhoods import Features
from outward.claims.networks.network import NetworkClaim
from outward.claims.networks.questions import OutputRange, Question
from outward.claims.systems.claim import SystemClaim
from outward.claims.systems.feedback import closed_loop
from outward.claims.wording import exactly
from outward.demands import OwnFiles
from outward.errors import InputError, at, require
from outward.formats.labelled_images import LabelledImages, as_model_inputs
from outward.formats.model_files import ModelFiles
from outward.formats.options import Changes
from outward.formats.samples import is_path, targets
from outward.formats.vnnlib import read_property

# The keys of a claim that a user's own file does not spell out.
KEYS_IN_WORDS = {"tensors": "the weights", "cases": "the input sets or the unsafe conditions"}
NARROWER_FLOAT32 = "it is not about the float32 arithmetic demanded: it leaves out a default onnxruntime session"

Restatement = dict[str, Any]  # new values for some keys of a claim


def require_subject(claim: Claim, own: OwnFiles) -> None:
    """An InputError unless the claim is about exactly what the user named."""
    if own.system is not None:
        _require_system(claim, own)
    if own.model is not None:
        _require_models(claim, own, own.model)
    if own.spec is not None:
        _require_property(claim, own)
    if own.sides is not None:
        if not isinstance(claim, NetworkClaim) or claim.question is None:
            raise InputError("it is not about a box, as those of `certify range`, `agree` and `monotone` are")
        _require_question(claim.question, own.demands.question(own.sides, claim.models))
    if own.data is not None or own.demands.eps is not None:
        if not isinstance(claim, DatasetClaim):
            raise InputError("it is not about a data set, which --data, --eps and --at-least are for")
        _require_goal(claim, own)
        _require_radius(claim, own)
        if own.data is not None:
            _require_samples(claim, own, own.data)
        if own.changes is not None:
            _require_changes(claim, own.changes)
    _require_arithmetic(claim, own)


# Format 1 had two weaker meanings. Its proofs often show the stronger ones too, which `verdict.py` then tests.


def as_the_query_means(claim: Claim, own: OwnFiles) -> Restatement:
    """The property of --spec, if the claim has that file's float32 literals and terms as exact, as format 1 did."""
    if not isinstance(claim, NetworkClaim) or own.spec is None or own.demands.spec is None:
        return {}
    if not claim.property.element_type == own.spec.element_type == "float32" or claim.property == own.spec:
        return {}
    misread = replace(read_property(own.demands.spec, "real"), element_type="float32")
    return {"property": own.spec} if claim.property == misread else {}


def for_default_sessions(claim: Claim, own: OwnFiles) -> Restatement:
    """The default runtime, if float32 is demanded and the claim covers only node-by-node evaluation, as format 1 did.

    Any author can write that meaning, and a user who demands float32 deploys with defaults.
    """
    if own.arithmetic() == "float32" and isinstance(claim, NetworkClaim | DatasetClaim) and claim.runtime is None:
        return {"runtime": default_runtime("float32")}
    return {}


def _fits_format_1(claim: Any) -> bool:
    """Whether it has none of the later keys, which are those that default to None."""
    has_later_key = any(getattr(claim, key.name) is not None for key in fields(claim) if key.default is None)
    return not has_later_key and (isinstance(claim, DatasetClaim) or claim.property.networks is None)


def _require_arithmetic(claim: Claim, own: OwnFiles) -> None:
    if (wanted := own.arithmetic()) is None:
        return
    stated = getattr(claim, "arithmetic", "real")
    advice = f"pass --arithmetic {stated} if that is the claim you want"
    require(stated == wanted, f"it is not about the {wanted} arithmetic demanded, but {stated}; {advice}")
    if for_default_sessions(claim, own):
        require(_fits_format_1(claim), NARROWER_FLOAT32)


# Systems, models and properties


def _require_system(claim: Claim, own: OwnFiles) -> None:
    place = f"the system in {own.demands.system}"
    if not isinstance(claim, SystemClaim):
        _refuse_other_kind(place, claim)
    require(not claim.system.learned, f"it is not about {place}: it is about a learned model")
    _require_same(place, claim.system, own.system)


def _require_models(claim: Claim, own: OwnFiles, given: ModelFiles) -> None:
    if isinstance(claim, SystemClaim) and claim.system.controls:
        _require_controller(claim, given)
        return
    if not isinstance(claim, NetworkClaim | DatasetClaim):
        _refuse_other_kind(f"the model in {given.files[0].path}", claim)
    for file, stated, model in zip(own.files_for(claim), claim.models, own.models_for(claim), strict=True):
        _require_same(f"the model in {file.path}", stated, model)
        if claim.runtime or for_default_sessions(claim, own):
            file.require_true_declarations(model)


def _require_controller(claim: SystemClaim, given: ModelFiles) -> None:
    """The file that will be deployed is the very network that closes the loop in the proof."""
    require(len(given.files) == 1, f"it is about one controller, not the {len(given.files)} models given")
    file, stated = given.files[0], closed_loop(claim.system, claim.witness).controller
    require(stated is not None, f"it is not about the controller in {file.path}: it has none")
    _require_same(f"the controller in {file.path}", stated, file.model())


def _require_property(claim: Claim, own: OwnFiles) -> None:
    place = f"the property in {own.demands.spec}"
    if not isinstance(claim, NetworkClaim):
        _refuse_other_kind(place, claim)
    # An agreement may be about the scores inside its models, while a query is about their outputs.
    require(claim.question is None, f"it is not about {place}: it answers a question about a box; give --box")
    _require_arithmetic(claim, own)  # first, since it changes how the file is read
    _require_same(place, claim.property, own.spec)


def _require_question(stated: Question, own: Question) -> None:
    """Bounds that a search found may be any within the user's. Other bounds must be the user's own."""
    require(stated.kind == own.kind, f"it answers the question `{stated.kind}`, and these flags ask `{own.kind}`")
    same_box = (stated.sides.lower, stated.sides.upper) == (own.sides.lower, own.sides.upper)
    require(same_box, f"it is not about the box demanded: it has {stated.sides.words()}")
    require(stated.sides.names == own.sides.names, "it is not about the box demanded: its sides have other names")
    if isinstance(stated, OutputRange) and isinstance(own, OutputRange):
        if not own.lower:  # the user has given no bounds
            return
        if stated.witnesses is not None:
            _require_within(stated, own)
            return
    _require_same("the question demanded", stated, own)


def _require_within(stated: OutputRange, own: OutputRange) -> None:
    ends = zip(own.lower, stated.lower, stated.upper, own.upper, strict=False)  # the claim validates its lengths
    for number, (least, lo, hi, most) in enumerate(ends):
        proved = f"[{exactly(lo)}, {exactly(hi)}]"
        require(least <= lo and hi <= most, f"it is not about the bounds demanded: it has Y_{number} in {proved}")


# Data sets. A claim's boxes follow from its images, divisor, radius, norm, range and features, so each is compared.


def _require_goal(claim: DatasetClaim, own: OwnFiles) -> None:
    stated, wanted = claim.tolerance, own.demands.exact("tolerance")
    theirs, ours = ("none" if each is None else exactly(each) for each in (stated, wanted))
    require(stated == wanted, f"it is not about the tolerance demanded: it has {theirs}, not {ours} (--tolerance)")
    require(own.model is not None or claim.other_model is None, "it is about two models; give each with --model")


def _require_radius(claim: DatasetClaim, own: OwnFiles) -> None:
    """A claim with a radius for each image has none to compare; `OwnFiles.with_least_accuracy` counts those."""
    stated, wanted = claim.norm or "linf", own.demands.norm or "linf"
    require(stated == wanted, f"it is not about the norm demanded: it has {stated}, not {wanted} (--norm)")
    if own.changes is None:
        uniform = claim.features is None or set(claim.features.scales) == {1}
        require(uniform, "its features have radii of their own; give --data, with --features or --frozen")
    if (radius := own.radius()) is None:
        return
    if claim.radii is None:
        _require_number("radius", "--eps", claim.radius, radius)
    elif own.demands.eps is not None:
        advice = "add --at-least, for the fraction that must reach --eps"
        require(own.demands.at_least is not None, f"it has a radius for each {claim.noun}; {advice}")


def _require_samples(claim: DatasetClaim, own: OwnFiles, data: LabelledImages) -> None:
    source = own.demands.data
    with at(f"it is not about the data in {source}" if is_path(source) else "it is not about the data"):
        count = f"it has {claim.labels.size:,} {claim.noun}s, and the data {len(data):,}"
        require(claim.labels.shape == (len(data),), count)
        for model in claim.models:  # both read the same rows, which must be laid out as each takes them
            require(model.inputs, "its model has no input")
            images = as_model_inputs(data.images, model)
            require(claim.images.shape == images.shape, f"its {claim.noun}s have another size")
            _require_rows(f"{'features' if claim.features else 'pixels'} of {claim.noun}", claim.images, images)
        if claim.other_model is None:  # two models are compared with each other, and not with the data's labels
            _require_answers(claim, own, data)
    _require_number("divisor", "--divisor", claim.divisor, own.divisor())


def _require_answers(claim: DatasetClaim, own: OwnFiles, data: LabelledImages) -> None:
    """The labels of a classifier, or the targets of a regression."""
    if claim.tolerance is None:
        _require_rows(f"label of {claim.noun}", claim.labels, own.labels(claim.classifier))
    else:
        wanted = targets(data)
        require(claim.targets is not None and claim.targets.shape == wanted.shape, "it has other targets")
        _require_rows("targets of sample", claim.targets, wanted)


def _require_changes(claim: DatasetClaim, changes: Changes) -> None:
    _require_features(claim.features, changes.features)
    require(
        claim.valid_range == changes.valid_range,
        f"it is not about the range demanded: its inputs are {_range_in_words(claim.valid_range)}, and yours "
        f"{_range_in_words(changes.valid_range)} (--range, --unclipped)",
    )


def _require_features(stated: Features | None, own: Features | None) -> None:
    """The user's own columns place each number, so the names that the claim prints are only compared for its words."""
    place, flags = "the features demanded", "(--features, --frozen, --eps, --range)"
    if stated is None or own is None:
        require(stated is own, f"it is not about {place}: only {'it' if stated else 'the demand'} has any {flags}")
        return
    for key, words in (("scales", "radii"), ("lower", "ranges"), ("upper", "ranges"), ("names", "names")):
        require(getattr(stated, key) == getattr(own, key), f"it is not about {place}: their {words} differ {flags}")


def _range_in_words(ends: Sequence[Fraction] | None) -> str:
    return "unclipped" if ends is None else f"clipped to [{', '.join(map(exactly, ends))}]"


# Comparisons, and their messages


def _require_rows(what: str, stated: Any, own: np.ndarray) -> None:
    differ = (stated != own).reshape(len(own), -1).any(1)
    require(not differ.any(), f"they differ in the {what} {differ.argmax()}")


def _require_same(place: str, stated: Any, own: Any) -> None:
    """Two records of one kind must be written alike, key by key."""
    differing = _differing_keys(stated, own)
    words = ", ".join(f"{name} ({KEYS_IN_WORDS[name]})" if name in KEYS_IN_WORDS else name for name in differing)
    require(not differing, f"it is not about {place}: they differ in {words}")


def _differing_keys(stated: Any, own: Any) -> list[str]:
    """One inside a record of the same kind is named in full, such as claim.horizon."""
    found = []
    for key in fields(own):
        theirs, ours = getattr(stated, key.name), getattr(own, key.name)
        if is_dataclass(ours) and type(theirs) is type(ours):
            found += [f"{key.name}.{inner}" for inner in _differing_keys(theirs, ours)]
        elif theirs is not ours and not same_text(theirs, ours):
            found.append(key.name)
    return found


def _require_number(name: str, flag: str, stated: Fraction, own: Fraction) -> None:
    difference = f"it has {exactly(stated)}, not {exactly(own)}"
    require(stated == own, f"it is not about the {name} demanded: {difference} ({flag})")


def _refuse_other_kind(place: str, claim: Claim) -> NoReturn:
    """Says what the claim is about instead, and which flags would bind it."""
    if isinstance(claim, SystemClaim):
        instead = "a system; give --system alone, which also covers its [networks]"
    elif isinstance(claim, DatasetClaim):
        instead = "a data set; give --model, --data and --eps"
    else:
        instead = "a network; give --model, with --spec or --box"
    raise InputError(f"it is not about {place}: it is another kind of claim, about {instead}")

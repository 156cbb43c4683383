"""Claims that name their weights and images by SHA-256, and leave them to the user's files."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from outward.certificate.document import digest
from outward.claims.claim import Hashes
from outward.claims.networks.dataset import DatasetClaim
from outward.claims.networks.model import Model
from outward.claims.networks.network import NetworkClaim
from outward.errors import require
from outward.kernel.arithmetic.rounding import Array

AboutModels = TypeVar("AboutModels", bound=NetworkClaim | DatasetClaim)


def by_hash(claim: AboutModels) -> AboutModels:
    """The same claim, with no stored tensor and no image."""
    hollow = _with_models(claim, [replace(model, tensors={}) for model in claim.models])
    if isinstance(hollow, DatasetClaim):
        return replace(hollow, images=hollow.images[:0], sha256=_hashes(claim))
    return replace(hollow, sha256=_hashes(claim))


def completed(claim: AboutModels, models: Sequence[Model], images: Array | None) -> AboutModels:
    """With the tensors of the user's models, and their images. An InputError unless those are the ones named."""
    assert claim.sha256 is not None
    has_images = isinstance(claim, DatasetClaim) and claim.images.size
    hollow = not has_images and not any(model.tensors for model in claim.models)
    require(hollow, "it names its files by SHA-256, and yet has weights or samples of its own")
    require(images is None or np.isfinite(images).all(), "a value in the data given is not finite")
    pairs = zip(claim.models, models, strict=True)
    whole: Any = _with_models(claim, [replace(stated, tensors=own.tensors) for stated, own in pairs])
    whole = whole if images is None else replace(whole, images=images)
    own = _hashes(whole)
    require(own.models == claim.sha256.models, "it is not about the model given: their SHA-256 differ")
    require(own.images == claim.sha256.images, "it is not about the data given: the SHA-256 of their inputs differ")
    return replace(whole, sha256=None)


def _hashes(claim: NetworkClaim | DatasetClaim) -> Hashes:
    """Of the content as it is read, so external weights count, and the layout of a file does not."""
    models = tuple(map(digest, claim.models))
    if not isinstance(claim, DatasetClaim):
        return Hashes(models)
    images = np.ascontiguousarray(claim.images, claim.images.dtype.newbyteorder("<"))
    found = hashlib.sha256(f"{images.dtype.name} {images.shape[0]} {images.shape[1]}\n".encode())
    found.update(images.data)
    return Hashes(models, found.hexdigest())


def _with_models(claim: AboutModels, models: Sequence[Model]) -> AboutModels:
    first, *others = models
    if isinstance(claim, DatasetClaim):
        return replace(claim, model=first, other_model=others[0] if others else None)
    return replace(claim, model=first, other_models=tuple(others) or None)

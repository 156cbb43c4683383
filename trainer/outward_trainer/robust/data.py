"""A data set as training needs it: channels first, pixels in [0, 1], and labels that count from 0."""

import hashlib
from dataclasses import dataclass

import numpy as np

from outward.interface.commands import PathLike, at, require
from outward.interface.readers import LabelledImages, Part, read_labelled_images

MAX_CLASSES = 10_000  # a stray label must not ask for a last layer that fills the memory


@dataclass(frozen=True)
class Dataset:
    """The images are uint8 or float32, of shape (count, channels, height, width) or (count, features)."""

    train: LabelledImages
    test: LabelledImages

    def __post_init__(self) -> None:
        ours, theirs = self.train.images, self.test.images
        require(
            (ours.shape[1:], ours.dtype) == (theirs.shape[1:], theirs.dtype),
            f"the training images are {ours.dtype} {ours.shape[1:]}, the test images {theirs.dtype} {theirs.shape[1:]}",
        )
        require(self.train.labels.min() < self.train.labels.max(), "training needs images of at least two classes")

    @property
    def divisor(self) -> int:
        return self.train.divisor

    @property
    def classes(self) -> int:
        return int(max(self.train.labels.max(), self.test.labels.max())) + 1

    def held_out(self, count: int) -> "Dataset":
        """The last training images in place of the test set, for choosing settings without looking at it."""
        require(0 < count <= len(self.train) - 2, f"cannot hold out {count} of {len(self.train)} training images")
        return Dataset(self.train[:-count], self.train[-count:])

    def training_digest(self) -> str:
        digest = hashlib.sha256(repr((self.train.images.shape, self.divisor, self.classes)).encode())
        digest.update(np.ascontiguousarray(self.train.images).data)
        digest.update(np.ascontiguousarray(self.train.labels).data)
        return digest.hexdigest()


def load_dataset(source: PathLike) -> Dataset:
    train, test = _part(source, "train"), _part(source, "test")
    with at(source):
        return Dataset(train, test)


def _part(source: PathLike, part: Part) -> LabelledImages:
    read = read_labelled_images(source, part)
    images, labels = read.images, read.labels
    with at(f"{source}: x_{part}, y_{part}"):  # only an .npz file can fail these
        require(images.ndim <= 4, f"expected images, not an array of shape {images.shape}")
        require(
            labels.dtype.kind in "iu" and labels.min() >= 0 and labels.max() < MAX_CLASSES,
            f"labels must be integers from 0 to {MAX_CLASSES - 1}",
        )
        in_range = images.min() >= 0 and images.max() <= read.divisor
        require(in_range, "float images must lie in [0, 1]; the model normalises them")
    if images.ndim == 3:
        images = images[:, None]
    elif images.ndim == 4 and images.shape[3] in (1, 3) and images.shape[1] not in (1, 3):
        images = images.transpose(0, 3, 1, 2)
    return LabelledImages(np.array(images, order="C"), labels.astype(np.int64), read.divisor)

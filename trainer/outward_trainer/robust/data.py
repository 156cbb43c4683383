"""Reads labelled images: IDX files, CIFAR-10's binary files, .npz, and scikit-learn's digits."""

import hashlib
import math
import zipfile
import zlib
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import numpy as np

from outward.errors import InputError, at, require
from outward.files import PathLike, read_bytes

MAX_CLASSES = 10_000  # a stray label must not ask for a last layer that fills the memory


@dataclass(frozen=True)
class Split:
    images: np.ndarray  # uint8 or float32, (count, channels, height, width) or (count, features)
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: slice | np.ndarray) -> "Split":
        return Split(self.images[index], self.labels[index])


@dataclass(frozen=True)
class Dataset:
    train: Split
    test: Split
    divisor: int  # a pixel's exact value is images / divisor, in [0, 1]

    def __post_init__(self) -> None:
        ours, theirs = self.train.images, self.test.images
        require(
            (ours.shape[1:], ours.dtype) == (theirs.shape[1:], theirs.dtype),
            f"the training images are {ours.dtype} {ours.shape[1:]}, the test images {theirs.dtype} {theirs.shape[1:]}",
        )
        require(self.train.labels.min() < self.train.labels.max(), "training needs images of at least two classes")

    @property
    def classes(self) -> int:
        return int(max(self.train.labels.max(), self.test.labels.max())) + 1

    def held_out(self, count: int) -> "Dataset":
        """The last training images in place of the test set, for choosing settings without looking at it."""
        require(0 < count <= len(self.train) - 2, f"cannot hold out {count} of {len(self.train)} training images")
        return Dataset(self.train[:-count], self.train[-count:], self.divisor)

    def training_digest(self) -> str:
        digest = hashlib.sha256(repr((self.train.images.shape, self.divisor, self.classes)).encode())
        digest.update(np.ascontiguousarray(self.train.images).data)
        digest.update(np.ascontiguousarray(self.train.labels).data)
        return digest.hexdigest()


def load_dataset(source: PathLike) -> Dataset:
    """`source` is the word "digits", an .npz file, or a folder of IDX or CIFAR-10 files."""
    if source == "digits":
        return _digits()
    path = Path(source)
    with at(path):
        if path.suffix.lower() == ".npz" and path.exists():
            return _npz(path)
        folder = _folder(path)
        if (folder / "data_batch_1.bin").exists():
            return Dataset(_cifar(sorted(folder.glob("data_batch_*.bin"))), _cifar([folder / "test_batch.bin"]), 255)
        return Dataset(_idx_split(path, "train"), _idx_split(path, "t10k"), 255)


def load_test_set(source: PathLike) -> tuple[Split, int]:
    """The test images alone, and their divisor. Those of an .npz file keep their layout and may have any range."""
    if source == "digits":
        return (data := _digits()).test, data.divisor
    path = Path(source)
    with at(path):
        if path.suffix.lower() == ".npz" and path.exists():
            images, labels = _npz_arrays(path, "x_test", "y_test")
            images = images.astype(np.float32) if images.dtype.kind == "f" else images
            return Split(images, labels.reshape(-1)), 255 if images.dtype == np.uint8 else 1
        folder = _folder(path)
        batch = folder / "test_batch.bin"
        return _cifar([batch]) if batch.exists() else _idx_split(folder, "t10k"), 255


def _folder(path: Path) -> Path:
    require(path.exists(), "no such file or folder (the only built-in data set is `digits`)")
    require(path.is_dir(), "expected an .npz file, or the folder that holds the IDX or CIFAR-10 files")
    return inner if (inner := path / "cifar-10-batches-bin").is_dir() else path


def _split(images: np.ndarray, labels: np.ndarray) -> Split:
    require(2 <= images.ndim <= 4 and images.size, f"expected one or more images, not an array of shape {images.shape}")
    require(labels.shape in ((len(images),), (len(images), 1)), f"{len(images)} images, but labels of {labels.shape}")
    require(
        labels.dtype.kind in "iu" and labels.min() >= 0 and labels.max() < MAX_CLASSES,
        f"labels must be integers from 0 to {MAX_CLASSES - 1}",
    )
    if images.dtype != np.uint8:
        require(images.dtype.kind == "f", f"images must be uint8, or floats in [0, 1], not {images.dtype}")
        require(images.min() >= 0 and images.max() <= 1, "float images must lie in [0, 1]; the model normalises them")
        images = images.astype(np.float32)
    if images.ndim == 3:
        images = images[:, None]
    elif images.ndim == 4 and images.shape[3] in (1, 3) and images.shape[1] not in (1, 3):
        images = images.transpose(0, 3, 1, 2)
    return Split(np.array(images, order="C"), labels.reshape(-1).astype(np.int64))


def _idx_split(folder: Path, part: str) -> Split:
    images, labels = _idx(folder, f"{part}-images", 3), _idx(folder, f"{part}-labels", 1)
    with at(f"{part} files"):
        return _split(images, labels)


def _idx(folder: Path, stem: str, axes: int) -> np.ndarray:
    names = [f"{stem}{mark}idx{axes}-ubyte{suffix}" for mark in "-." for suffix in ("", ".gz")]
    found = [name for name in names if (folder / name).is_file()]
    require(found, f"holds neither {names[0]}[.gz] nor CIFAR-10's data_batch_1.bin")
    with at(found[0]):
        data, start = read_bytes(folder / found[0]), 4 + 4 * axes
        require(len(data) >= start and data[:4] == bytes([0, 0, 8, axes]), f"is no IDX file of bytes on {axes} axes")
        shape = np.frombuffer(data, ">u4", axes, 4).tolist()
        size = math.prod(shape)
        require(size, "is empty")
        require(len(data) - start == size, f"holds {len(data) - start:,} bytes, but its header promises {size:,}")
        return np.frombuffer(data, np.uint8, offset=start).reshape(shape)


def _cifar(files: list[Path]) -> Split:
    batches = []
    for file in files:
        with at(file.name):
            data = np.frombuffer(read_bytes(file), np.uint8)
            require(data.size and data.size % 3073 == 0, "is not made of CIFAR-10's records of 3,073 bytes")
            batches.append(data.reshape(-1, 3073))
            require(batches[-1][:, 0].max() < 10, "has a label above 9")
    records = np.concatenate(batches)
    return _split(records[:, 1:].reshape(-1, 3, 32, 32), records[:, 0])


def _npz_arrays(path: Path, *names: str) -> list[np.ndarray]:
    require(zipfile.is_zipfile(path), "is no .npz file")
    try:
        with np.load(path, allow_pickle=False) as arrays:
            require(set(names) <= set(arrays), f"needs the arrays {', '.join(names)}, but has {', '.join(arrays)}")
            return [np.asarray(arrays[name]) for name in names]
    except (OSError, EOFError, ValueError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"cannot be read: {error}") from None


def _npz(path: Path) -> Dataset:
    arrays = _npz_arrays(path, "x_train", "y_train", "x_test", "y_test")
    with at("x_train, y_train"):
        train = _split(*arrays[:2])
    with at("x_test, y_test"):
        test = _split(*arrays[2:])
    return Dataset(train, test, 255 if train.images.dtype == np.uint8 else 1)


def _digits() -> Dataset:
    try:
        datasets = import_module("sklearn.datasets")
    except ImportError:
        raise InputError("digits: this data set comes with scikit-learn: pip install scikit-learn") from None
    digits = datasets.load_digits()
    every = _split(digits.images.astype(np.uint8), digits.target)
    tested = np.arange(len(every)) % 5 == 0
    return Dataset(every[~tested], every[tested], 16)

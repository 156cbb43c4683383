"""Reads labelled images: .npz, IDX files, CIFAR-10's binary files, and scikit-learn's digits.

The trainer makes a claim from what is read here, and `check --data` compares a claim with the same.
"""

import importlib.util
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from outward.claims.networks.lowering import input_size
from outward.claims.networks.model import Model
from outward.errors import InputError, at, require
from outward.files import PathLike, read_bytes, read_text
from outward.formats.npz import read_arrays
from outward.formats.onnx_axes import has_open_sizes, shape_for_one
from outward.formats.onnx_file import OnnxFile

Part = Literal["train", "test"]
MAX_NPZ_BYTES = 2**33  # a training set may be far larger than any certificate
CIFAR_RECORD = 1 + 3 * 32 * 32


@dataclass(frozen=True)
class LabelledImages:
    images: np.ndarray  # one along each row of the first axis
    labels: np.ndarray
    divisor: int  # by default, a pixel's exact value is the stored one over this
    columns: tuple[str, ...] | None = None  # the features of a table
    names: np.ndarray | None = None  # of the samples, for the table of results
    classes: tuple[str, ...] | None = None  # the folders of pictures, in order

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: slice | np.ndarray) -> "LabelledImages":
        names = None if self.names is None else self.names[index]
        return replace(self, images=self.images[index], labels=self.labels[index], names=names)


def read_labelled_images(source: PathLike, part: Part = "test") -> LabelledImages:
    """`source` is the word "digits", an .npz file, or a folder of IDX or CIFAR-10 files."""
    with at(source):
        if source == "digits":
            return _digits(part)
        path = Path(source)
        require(path.exists(), "no such file or folder (the only built-in data set is `digits`)")
        if path.suffix.lower() == ".npz":
            images, labels = read_arrays(path, [f"x_{part}", f"y_{part}"], MAX_NPZ_BYTES).values()
            with at(f"x_{part}, y_{part}"):
                return labelled(images, labels)
        require(path.is_dir(), "expected an .npz file, or the folder that holds the IDX or CIFAR-10 files")
        cifar = inner if (inner := path / "cifar-10-batches-bin").is_dir() else path
        if batches := sorted(cifar.glob("data_batch_*.bin" if part == "train" else "test_batch.bin")):
            return _cifar(batches)
        stem = "train" if part == "train" else "t10k"
        images, labels = _idx(path, f"{stem}-images", 3), _idx(path, f"{stem}-labels", 1)
        with at(f"{stem} files"):
            return labelled(images[:, None], labels)


def labelled(images: np.ndarray, labels: np.ndarray) -> LabelledImages:
    """Floats are rounded to float32, which is what a model is given. Only float targets may be several for each."""
    require(images.ndim >= 2 and images.size, f"expected one or more images, not an array of shape {images.shape}")
    require(labels.dtype.kind in "biufSU", f"labels must be real numbers or text, not {labels.dtype}")
    if labels.dtype.kind == "S":
        try:
            labels = np.strings.decode(labels, "utf-8")
        except UnicodeDecodeError:
            raise InputError("the labels are bytes that are not UTF-8") from None
    are_rows = labels.ndim == 2 and len(labels) == len(images) and labels.shape[1] != 1
    if not (are_rows and labels.dtype.kind == "f"):
        fitting = labels.shape in ((len(images),), (len(images), 1))
        require(fitting, f"{len(images)} images, but labels of {labels.shape}")
        labels = labels.reshape(-1)
    if images.dtype == np.uint8:
        return LabelledImages(images, labels, 255)
    require(images.dtype.kind == "f", f"images must be uint8 or floats, not {images.dtype}")
    return LabelledImages(images.astype(np.float32, copy=False), labels, 1)


def model_for(file: OnnxFile, images: np.ndarray) -> Model:
    """With its dynamic axes fixed for one of the images. That is never spread over a batch."""
    if not has_open_sizes(file.inputs):
        return file.model()
    shape = shape_for_one(file.inputs[0], images.shape[1:]) if len(file.inputs) == 1 else None
    return file.model(None if shape is None else [shape], images[0].size)


def as_model_inputs(images: np.ndarray, model: Model) -> np.ndarray:
    """As flat rows, with the channels where the model wants them. Flattening alone would scramble the images."""
    wanted = tuple(model.inputs[0].shape[1:])
    if images.ndim == 4 and len(wanted) == 3 and len(model.inputs) == 1:
        orders = (images, images.transpose(0, 3, 1, 2), images.transpose(0, 2, 3, 1))
        fitting = [each for each in orders if each.shape[1:] == wanted]
        require(fitting, f"it takes images of shape {wanted}, and these are {images.shape[1:]}")
        images = fitting[0]
    size, given = input_size(model), images[0].size
    advice = "; export it with a batch size of 1, or a dynamic one" * (given == math.prod(wanted))
    require(size == given, f"it takes {size} numbers, and an image has {given}{advice}")
    return images.reshape(len(images), -1)


def _idx(folder: Path, stem: str, axes: int) -> np.ndarray:
    names = [f"{stem}{mark}idx{axes}-ubyte{suffix}" for mark in "-." for suffix in ("", ".gz")]
    found = [name for name in names if (folder / name).is_file()]
    require(found, f"holds neither {names[0]}[.gz] nor CIFAR-10's .bin files")
    with at(found[0]):
        data, start = read_bytes(folder / found[0]), 4 + 4 * axes
        require(len(data) >= start and data[:4] == bytes([0, 0, 8, axes]), f"is no IDX file of bytes on {axes} axes")
        shape = np.frombuffer(data, ">u4", axes, 4).tolist()
        size = math.prod(shape)
        require(size, "is empty")
        require(len(data) - start == size, f"holds {len(data) - start:,} bytes, but its header promises {size:,}")
        return np.frombuffer(data, np.uint8, offset=start).reshape(shape)


def _cifar(files: list[Path]) -> LabelledImages:
    batches = []
    for file in files:
        with at(file.name):
            data = np.frombuffer(read_bytes(file), np.uint8)
            require(data.size and data.size % CIFAR_RECORD == 0, "is not made of CIFAR-10's records of 3,073 bytes")
            batches.append(data.reshape(-1, CIFAR_RECORD))
            require(batches[-1][:, 0].max() < 10, "has a label above 9")
    records = np.concatenate(batches)
    return labelled(records[:, 1:].reshape(-1, 3, 32, 32), records[:, 0])


def _digits(part: Part) -> LabelledImages:
    """From scikit-learn's data file, with none of its code. Every fifth image is a test image."""
    package = importlib.util.find_spec("sklearn")
    if not (package and package.origin):
        raise InputError("this data set comes with scikit-learn: pip install --no-deps scikit-learn")
    text = read_text(Path(package.origin).parent / "datasets" / "data" / "digits.csv.gz")
    rows = np.loadtxt(text.splitlines(), np.uint8, delimiter=",")
    rows = rows[(np.arange(len(rows)) % 5 == 0) == (part == "test")]
    return LabelledImages(rows[:, :-1].reshape(-1, 1, 8, 8), rows[:, -1], 16)

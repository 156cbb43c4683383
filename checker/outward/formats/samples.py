"""A user's samples, from wherever they are: files, arrays, a DataFrame, or a torch Dataset or DataLoader."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from outward.claims.networks.classifiers import Classifier
from outward.errors import InputError, at, require
from outward.formats.labelled_images import LabelledImages, labelled, read_labelled_images
from outward.formats.sample_tables import Columns, as_numbers, from_frame, is_table, read_csv

PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
PICTURE_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "PPM")  # none of whose decoders runs another program
MAX_PICTURE_BYTES = 2**33


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def read_samples(data: Any, columns: Columns) -> LabelledImages:
    if is_path(data) and is_table(data):
        with at(data):
            return read_csv(data, columns)
    if hasattr(data, "columns"):
        return from_frame(data, columns)
    if isinstance(data, tuple | list) and len(data) == 2 and hasattr(data[0], "columns"):
        table = from_frame(data[0], Columns((), columns.ignored))
        return replace(table, labels=labelled(table.images, _array(data[1])).labels)
    require(columns.labels is None and not columns.ignored, "--label and --ignore are for tables")
    if is_path(data):
        return (data != "digits" and _pictures(Path(data))) or read_labelled_images(data)
    if isinstance(data, tuple | list):
        require(len(data) == 2, "data is a path, a table, a DataLoader, or a pair of images and labels")
        return labelled(_array(data[0]), _array(data[1]))
    if hasattr(data, "shape"):  # an array alone serves to compare two models
        images = _array(data)
        return labelled(images, np.zeros((*images.shape[:1], 0)))
    return _collected(data)


def _array(values: Any) -> np.ndarray:
    """A tensor may be on any device."""
    array = np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
    return array.astype(str) if array.dtype == object else array


def _collected(source: Any) -> LabelledImages:
    """A DataLoader yields batches, and a Dataset single samples."""
    batched = getattr(source, "batch_sampler", None) is not None
    is_dataset = hasattr(source, "__getitem__") and hasattr(source, "__len__")
    require(hasattr(source, "sampler") or is_dataset, f"a {type(source).__name__} is no data set")
    shuffles = "Random" in type(getattr(source, "sampler", None)).__name__
    require(not shuffles, "the DataLoader shuffles, so no check could find the same samples; pass shuffle=False")
    images, labels = list[np.ndarray](), list[np.ndarray]()
    for item in (source[number] for number in range(len(source))) if is_dataset else source:
        require(isinstance(item, tuple | list) and len(item) == 2, "each item must be a pair of inputs and labels")
        for found, part in zip((images, labels), map(_array, item), strict=True):
            found.append(part if batched else part[None])
    require(len({each.shape[1:] for each in images}) == 1, "there must be samples, and all of one shape")
    return labelled(np.concatenate(images), np.concatenate(labels))


def _pictures(folder: Path) -> LabelledImages | None:
    """A folder for each class, in the order of torchvision's ImageFolder. None if there is no such picture."""
    classes = sorted(each for each in folder.glob("[!.]*") if each.is_dir())
    files = [
        (own.name, file)
        for own in classes
        for file in sorted(own.rglob("[!.]*"))
        if file.suffix.lower() in PICTURES and file.is_file()
    ]
    if not files:
        return None
    with at(files[0][1]):
        first = _picture(files[0][1])
        require(first.size * len(files) <= MAX_PICTURE_BYTES, f"the pictures pass {MAX_PICTURE_BYTES:,} bytes")
    images = np.empty((len(files), *first.shape), np.uint8)
    for number, (_, file) in enumerate(files):
        with at(file):
            pixels = _picture(file)
            advice = "save them all as the model takes them, since nothing is resized or converted"
            require(
                pixels.shape == first.shape, f"its shape is {pixels.shape}, and the first's {first.shape}; {advice}"
            )
            images[number] = pixels
    names = np.array([file.relative_to(folder).as_posix() for _, file in files])
    labels = np.array([label for label, _ in files])
    return LabelledImages(images, labels, 255, names=names, classes=tuple(own.name for own in classes))


def _picture(path: Path) -> np.ndarray:
    """(channels, rows, columns): grey, or else RGB."""
    try:
        from PIL import Image
    except ImportError:
        raise InputError("reading pictures needs Pillow: pip install pillow") from None
    try:
        with Image.open(path, formats=PICTURE_FORMATS) as image:
            require(image.mode[0] not in "IF", "it has more than 8 bits for each channel; save the arrays as an .npz")
            pixels = np.asarray(image.convert("L" if image.mode in ("1", "L", "LA") else "RGB"))
    except InputError:
        raise
    except Exception as error:  # Pillow's decoders let errors of many types through
        raise InputError(f"cannot be read as a picture: {error}") from None
    return np.atleast_3d(pixels).transpose(2, 0, 1)


def class_places(data: LabelledImages, reading: Classifier, classes: Sequence[str] | None) -> np.ndarray:
    """The place of each sample's class among the scores. `classes` names them in order, if the user does."""
    labels = data.labels
    require(labels.size, "the samples have no labels; give them too, or name their column with --label")
    require(labels.ndim == 1, "a classifier needs one label for each sample; for regression, give --tolerance")
    numbers = as_numbers(labels)
    if classes is None and reading.labels is None and data.classes and numbers is None:
        classes = data.classes
    if classes is not None:
        require(len(set(classes)) == len(classes), "--classes names a class twice")
        return Classifier(reading.body, tuple(classes)).places(labels.astype(str))
    if reading.labels and isinstance(reading.labels[0], str):
        return reading.places(labels)
    advice = "list the classes in the order of the model's scores with --classes"
    if numbers is None:
        raise InputError(f"the labels are text, such as {str(labels[0])[:40]!r}, and the model names none; {advice}")
    if data.classes and reading.labels is None:  # ImageFolder would count 10 as the class after 1
        in_order = list(data.classes) == list(map(str, range(len(data.classes))))
        require(in_order, f"the folders {list(data.classes)[:20]} may be numbers or names; {advice}")
    require((numbers == np.round(numbers)).all(), "the labels must be whole numbers; for regression, give --tolerance")
    return reading.places(numbers)


def targets(data: LabelledImages) -> np.ndarray:
    """A row for each sample of a regression."""
    numbers = as_numbers(data.labels)
    if numbers is None or not numbers.size or not np.isfinite(numbers).all():
        raise InputError(
            "with --tolerance, each sample needs targets that are numbers; name their columns with --label"
        )
    return numbers.astype(np.float64).reshape(len(numbers), -1)

"""Inputs that once ended in a traceback."""

import io
import zipfile

import numpy as np
import pytest

from outward.errors import InputError
from outward.formats.labelled_images import read_labelled_images

IMAGES = np.zeros((2, 4), "u1")


def archive(path, labels, change=lambda data: data, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as members:
        for name, array in (("x_test", IMAGES), ("y_test", labels)):
            np.save(member := io.BytesIO(), array)
            members.writestr(f"{name}.npy", change(member.getvalue()))
    return path


def test_an_array_whose_header_has_an_open_bracket(tmp_path):
    with pytest.raises(InputError, match=r"a\.npz: cannot be read"):
        read_labelled_images(archive(tmp_path / "a.npz", np.arange(2), lambda data: data.replace(b"}", b"(")))


def test_an_archive_that_another_decompressor_refuses(tmp_path):
    data = archive(path := tmp_path / "a.npz", np.arange(2), compression=zipfile.ZIP_LZMA).read_bytes()
    path.write_bytes(data[:49] + b"\xff" * 20 + data[69:])
    with pytest.raises(InputError, match=r"a\.npz: cannot be read"):
        read_labelled_images(path)


@pytest.mark.parametrize("labels", [*(np.ones(2, kind) for kind in ("f4,f4", "V1", "c8", "m8[s]")), [b"\xff", b"a"]])
def test_labels_that_are_neither_numbers_nor_text(tmp_path, labels):
    with pytest.raises(InputError, match=r"y_test: (the )?labels"):
        read_labelled_images(archive(tmp_path / "a.npz", np.array(labels)))


def test_labels_in_bytes_are_read_as_text(tmp_path):
    labels = np.array(["café".encode(), b"tea"])
    assert read_labelled_images(archive(tmp_path / "a.npz", labels)).labels.tolist() == ["café", "tea"]

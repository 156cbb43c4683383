import gzip
import struct

import numpy as np
import pytest

from outward.errors import InputError
from outward_trainer.robust.data import load_dataset

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 5, 4), np.uint8)
LABELS = np.array([0, 1, 2, 0, 1, 2], np.uint8)


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape) + array.tobytes()


@pytest.fixture
def idx_folder(tmp_path):
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(IMAGES)))
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(idx(LABELS))
    (tmp_path / "t10k-images.idx3-ubyte").write_bytes(idx(IMAGES[:2]))
    (tmp_path / "t10k-labels-idx1-ubyte").write_bytes(idx(LABELS[:2]))
    return tmp_path


def npz(folder, **changes):
    arrays = {"x_train": IMAGES, "y_train": LABELS, "x_test": IMAGES, "y_test": LABELS} | changes
    np.savez(folder / "data.npz", **{name: array for name, array in arrays.items() if array is not None})
    return folder / "data.npz"


def test_idx_files(idx_folder):
    data = load_dataset(idx_folder)
    assert np.array_equal(data.train.images, IMAGES[:, None]) and np.array_equal(data.train.labels, LABELS)
    assert (len(data.test), data.divisor, data.classes) == (2, 255, 3)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t10k-images.idx3-ubyte", idx(IMAGES)[:-1], "t10k-images.idx3-ubyte: holds 119 bytes.*promises 120"),
        ("t10k-images.idx3-ubyte", idx(LABELS), "no IDX file"),
        ("t10k-images.idx3-ubyte", idx(IMAGES[:0]), "empty"),
        ("t10k-images.idx3-ubyte", idx(IMAGES), "6 images, but labels"),
        ("t10k-images.idx3-ubyte", idx(IMAGES[:2, :3]), "the test images"),
        ("train-images-idx3-ubyte.gz", b"plain", "cannot be read"),
    ],
    ids=["cut", "labels", "empty", "count", "shape", "gzip"],
)
def test_a_bad_idx_file_is_named(idx_folder, name, content, cause):
    (idx_folder / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        load_dataset(idx_folder)


def test_cifar_files(tmp_path):
    records = np.random.default_rng(0).integers(0, 256, (6, 3073), np.uint8)
    records[:, 0] = LABELS
    for index, name in enumerate(["data_batch_1.bin", "data_batch_2.bin", "test_batch.bin"]):
        (tmp_path / name).write_bytes(records[2 * index : 2 * index + 2].tobytes())
    data = load_dataset(tmp_path)
    assert data.train.images[3, 2, 1, 5] == records[3, 1 + 2 * 1024 + 32 + 5]
    assert (data.train.labels.tolist(), data.test.labels.tolist()) == ([0, 1, 2, 0], [1, 2])
    (tmp_path / "test_batch.bin").write_bytes(bytes(3000))
    with pytest.raises(InputError, match=r"test_batch\.bin: is not made of"):
        load_dataset(tmp_path)


def test_npz_with_floats_and_channels_last(tmp_path):
    images = np.random.default_rng(0).random((6, 5, 4, 3))
    data = load_dataset(npz(tmp_path, x_train=images, x_test=images, y_test=LABELS[:, None]))
    assert np.array_equal(data.test.images, images.transpose(0, 3, 1, 2).astype(np.float32))
    assert data.divisor == 1 and data.test.labels.shape == (6,)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"y_test": None}, "needs the arrays"),
        ({"x_train": IMAGES * 1.0}, r"x_train, y_train: float images must lie in \[0, 1\]"),
        ({"x_test": IMAGES * np.nan}, "must lie in"),
        ({"x_train": IMAGES.astype(int)}, "must be uint8"),
        ({"x_test": IMAGES / 255}, "the test images float32"),
        ({"y_train": LABELS / 2}, "labels must be integers"),
        ({"y_train": LABELS.astype(int) - 1}, "labels must be integers"),
        ({"y_train": LABELS * 0}, "two classes"),
        ({"y_train": LABELS.astype(object)}, "cannot be read"),
    ],
)
def test_a_bad_npz_is_refused(tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        load_dataset(npz(tmp_path, **changes))


@pytest.mark.parametrize(
    ("name", "cause"), [("none", "no such file"), ("", "holds neither"), ("a.npz", "no .npz"), ("a.csv", "expected")]
)
def test_what_is_no_data_set_is_refused(tmp_path, name, cause):
    for junk in ("a.npz", "a.csv"):
        (tmp_path / junk).write_text("1,2")
    with pytest.raises(InputError, match=cause):
        load_dataset(tmp_path / name)


def test_a_holdout_is_not_trained_on():
    data = load_dataset("digits")
    assert (len(data.train), len(data.test), data.divisor, data.train.images.max()) == (1437, 360, 16, 16)
    held = data.held_out(100)
    assert np.array_equal(np.concatenate([held.train.images, held.test.images]), data.train.images)
    with pytest.raises(InputError, match="cannot hold out"):
        data.held_out(1437)

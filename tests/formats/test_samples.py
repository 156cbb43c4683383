"""The readers of tables and images give each sample its own numbers and label, or name the cause."""

from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from outward.claims.networks.classifiers import Classifier
from outward.claims.networks.model import Model, Port
from outward.claims.networks.neighbourhoods import Features
from outward.claims.networks.questions import Sides
from outward.errors import InputError
from outward.formats.labelled_images import LabelledImages, as_model_inputs, labelled, read_labelled_images
from outward.formats.npz import read_arrays
from outward.formats.options import Changes, Options, in_model_order, names, sides_in_model_order
from outward.formats.sample_tables import Columns, find
from outward.formats.samples import class_places, read_samples, targets
from outward.formats.tables import read_table

F = Fraction


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(text, **options):
    Path("t.csv").write_text(text, "utf-8")
    return Options(data="t.csv", **options).read_samples()


@pytest.mark.parametrize(
    ("text", "options", "columns"),
    [
        ("a,b,label\n-1.5,1,no\n2,0,yes", {}, ("a", "b")),
        ("Loans\n\nExported,2026-07-28\na, b, Class\n-1.5, TRUE, no\n,,\n2,false,yes,,", {}, ("a", "b")),
        ("Loans,,2026\nBy,,x\na,b,y\n-1.5,1,no\n2,0,yes", {}, ("a", "b")),
        ("y\na,b,y\n-1.5,1,no\n2,0,yes", {"label": "y"}, ("a", "b")),
        ('a, "b, c",x−y,y\n-1.5,1,z,no\n2,0,z,yes', {"ignore": "x−y"}, ("a", "b, c")),
        (",a,b,y\n0,-1.5,1,no\n1,2,0,yes", {}, ("a", "b")),
        ("a;b;y\n−1,5;1;no\n2;0;yes", {}, ("a", "b")),
        ("a\tb\ty\n-1.5\t1\tno\n2\t0\tyes", {}, ("a", "b")),
        ("a,2ndFloor,target\n-1.5,1,no\n2,0,yes", {}, ("a", "2ndFloor")),
        ("0,1,label\n-1.5,1,no\n2,0,yes", {"label": "label"}, ("0", "1")),
        ("out,a,class,y\nno,-1.5,x,1\nyes,2,x,0", {"label": "Out", "ignore": "class"}, ("a", "y")),
        ("class,a,b,label\nx,-1.5,1,no\ny,2,0,yes", {"ignore": "class"}, ("a", "b")),
        ('a,b,"ok, or not"\n-1.5,1,no\n2,0,yes', {"label": '"ok, or not"'}, ("a", "b")),
    ],
)
def test_a_table_as_people_save_it(text, options, columns):
    data = table(text, **options)
    assert (data.images.tolist(), data.labels.tolist()) == ([[-1.5, 1], [2, 0]], ["no", "yes"])
    assert (data.columns, data.divisor, data.images.dtype) == (columns, 1, np.float32)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("1,2,3\n1,-2,-3\n4,5,6", {}, "needs a header"),
        ("1,2,3\n1,.5,+3\n4,5,6", {}, "needs a header"),
        ("1,2,n\n1,3,y\n4,5,n", {}, "needs a header"),
        ("a,b\n1,2", {"label": "c"}, "no row names a column 'c'"),
        ("a,b,y\n1,2,0", {"label": "c"}, "no row names a column 'c'"),
        ("a,b,c\n1,2,0\nlabel,x,x", {}, "'label' is not a number"),
        ("a,b,y", {}, "no rows"),
        ("id,y\nx,1", {"ignore": "id"}, "no column of features"),
        ("a,y,label\n1,2,3", {}, "may each be the label"),
        ("a,b,y\n1,2,0,7", {}, "line 2 has 4 cells"),
        ("a,a,y\n1,2,0", {}, "2 columns are named 'a'"),
        ("a,b,y\n1,2,0\n1,x,0", {}, "line 3, column 'b': 'x' is not a number"),
        ("a,b,y\n1,2,0\n1,1e99,0", {}, "line 3, column 'b': .* no finite float32"),
        ("a,b,y\n1,2,0\n1,2", {}, "line 3, column 'y': the label is missing"),
        ("id,a,y\nx,1,0\nTotal:,1,0", {"ignore": "id"}, "line 3: the row 'Total:' is no sample"),
        ("a;b;y\n1,234;1;0", {}, "'1,234' is not a number"),
        ("a;b;y\n1,5;2.5;0", {}, "'1,5' is not a number"),
        ('a,b,y\n"1,5",2,0', {}, "'1,5' is not a number"),
    ],
)
def test_a_table_that_is_in_doubt(text, options, cause):
    with pytest.raises(InputError, match=cause):
        table(text, **options)


def test_frames_and_several_targets():
    frame = pd.DataFrame({"id": ["p", "q"], "a": [1, 2], "b": ["0.5", "true"], "u": [3.0, 4.0], "v": [5.0, np.nan]})
    data = Options(data=frame.fillna(6), label="u, v", ignore="id").read_samples()
    assert data.images.tolist() == [[1, 0.5], [2, 1]] and data.names.tolist() == ["p", "q"]
    assert targets(data).tolist() == [[3, 5], [4, 6]]
    assert Options(data=frame[["a", "u"]]).read_samples().labels.shape == (2, 0)
    assert Options(data=(frame[["a", "u"]], [7, 8])).read_samples().labels.tolist() == [7, 8]
    for bad, options, cause in [
        (frame, {"label": "v", "ignore": "id"}, "row 1, column 'v': the label is missing"),
        (frame[[]], {}, "no rows"),
        (frame[["a", "a"]], {}, "2 columns are named 'a'"),
    ]:
        with pytest.raises(InputError, match=cause):
            Options(data=bad, **options).read_samples()


@pytest.mark.parametrize(
    ("name", "known", "place"),
    [
        ("a", ["A", "a"], 1),
        ("a", ["b", "A (m)"], 1),
        ("a [m]", ["A", "b"], 0),
        ("A (m)", ["a (km)", "a (m)"], 1),
        ("a (m)", ["a (km)"], None),
        ("a", ["A", "a (m)"], None),
    ],
)
def test_a_name_finds_one_column_or_none(name, known, place):
    if place is None:
        with pytest.raises(InputError, match="are named"):
            find(name, known)
    else:
        assert find(name, known) == place


def test_names():
    assert [names(given) for given in (None, "", 'a , "b, c"', ["a, b", 1])] == [[], [""], ["a", "b, c"], ["a, b", "1"]]


@pytest.mark.parametrize(
    ("labels", "folders", "own", "classes", "expected"),
    [
        (["1", "0.0"], None, None, None, [1, 0]),
        (["True", "false"], None, None, None, [1, 0]),
        ([7.0, 2.0], None, [2, 7], None, [1, 0]),
        (["7", "2"], None, [2, 7], None, [1, 0]),
        (["7", "2"], None, ["2", "7"], None, [1, 0]),
        (["b", "a"], None, None, ["b", "a"], [0, 1]),
        ([1, 0], None, [0, 1], ["1", "0"], [0, 1]),
        (["b", "a"], ("a", "b"), None, None, [1, 0]),
        (["b", "a"], ("a", "b"), None, ["b", "a"], [0, 1]),
        (["b", "a"], ("a", "b"), ["b", "a"], None, [0, 1]),
        (["1", "0"], ("0", "1"), None, None, [1, 0]),
        (["10", "2"], ("10", "2"), [2, 10], None, [1, 0]),
        (["10", "2"], ("10", "2"), None, None, "may be numbers or names"),
        (["1", "a"], None, None, None, "the labels are text"),
        ([0, 0.5], None, None, None, "give --tolerance"),
        ([0, 2.0**40], None, None, None, "whole numbers"),
        ([2, 3], None, [2, 7], None, "the label 3 is none of the model's"),
        (["a", "a"], None, None, ["a", "a"], "a class twice"),
        ([[0, 1], [1, 0]], None, None, None, "one label for each sample"),
        ([[], []], None, None, None, "no labels"),
    ],
)
def test_the_place_of_each_class(labels, folders, own, classes, expected):
    data, reading = LabelledImages(np.zeros((2, 1)), np.array(labels), 1, classes=folders), Classifier(None, own)
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            class_places(data, reading, classes)
    else:
        assert class_places(data, reading, classes).tolist() == expected


@pytest.mark.parametrize("labels", [["1", "a"], [1, np.inf], [[], []]])
def test_targets_are_numbers(labels):
    with pytest.raises(InputError, match="targets that are numbers"):
        targets(LabelledImages(np.zeros((2, 1)), np.array(labels), 1))


@pytest.mark.parametrize(
    ("images", "labels", "expected"),
    [
        (np.zeros((2, 3), "u1"), np.zeros((2, 1)), (255, (2,))),
        (np.zeros((2, 3)), np.zeros(2), (1, (2,))),
        (np.zeros((2, 3)), np.zeros((2, 2)), (1, (2, 2))),
        (np.zeros((2, 3)), np.zeros((2, 2), int), "but labels of"),
        (np.zeros((2, 3)), np.zeros((3, 2)), "but labels of"),
        (np.zeros((2, 3)), np.zeros((2, 2, 2)), "but labels of"),
        (np.zeros((2, 3)), np.zeros(2, complex), "labels must be"),
        (np.zeros((2, 3), int), np.zeros(2), "uint8 or floats"),
        (np.zeros(2), np.zeros(2), "one or more images"),
        (np.zeros((0, 3)), np.zeros(0), "one or more images"),
    ],
)
def test_arrays(images, labels, expected):
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            labelled(images, labels)
    else:
        data = labelled(images, labels)
        assert (data.divisor, data.labels.shape) == expected and data.images.dtype in (np.uint8, np.float32)


def taking(*shapes):
    return Model(18, "float32", [Port(f"x{i}", shape) for i, shape in enumerate(shapes)], [], {}, [])


def test_channels_go_where_the_model_wants_them():
    first = np.arange(48).reshape(2, 2, 3, 4)
    last = first.transpose(0, 2, 3, 1)
    for given, wanted in [(first, first), (first, last), (last, first)]:
        assert (as_model_inputs(given, taking([1, *wanted.shape[1:]])) == wanted.reshape(2, -1)).all()
    for images, model in [
        (first, taking([1, 24])),
        (first, taking([1, 1, 3, 4], [12])),
        (first[0], taking([1, 1, 3, 4])),
    ]:
        assert (as_model_inputs(images, model) == images.reshape(2, -1)).all()
    for model, cause in [(taking([1, 4, 3, 2]), "images of shape"), (taking([1, 25]), "takes 25 numbers")]:
        with pytest.raises(InputError, match=cause):
            as_model_inputs(first, model)


def test_pictures(monkeypatch):
    pixels = np.arange(36, dtype="u1").reshape(2, 2, 3, 3)
    for name, image in zip(("p/b/1.png", "p/a/2.PNG"), pixels, strict=True):
        Path(name).parent.mkdir(parents=True)
        Image.fromarray(image).save(name, "png")
    Path("p/a/notes.txt").touch()
    Path("p/a/folder.png").mkdir()
    monkeypatch.setattr("outward.formats.samples.MAX_PICTURE_BYTES", 36)
    data = Options(data="p").read_samples()
    assert (data.images == pixels[::-1].transpose(0, 3, 1, 2)).all() and data.labels.tolist() == ["a", "b"]
    Image.fromarray(pixels[0, :, :, 0]).save("p/b/3.png")
    for limit, cause in [(36, "pass 36 bytes"), (99, "3.png: its shape is")]:
        monkeypatch.setattr("outward.formats.samples.MAX_PICTURE_BYTES", limit)
        with pytest.raises(InputError, match=cause):
            Options(data="p").read_samples()


def idx(*shape, values=None):
    header = bytes([0, 0, 8, len(shape)]) + np.array(shape, ">u4").tobytes()
    return header + bytes(range(np.prod(shape)) if values is None else values)


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        (idx(2, 1, 3), ""),
        (idx(2, 1, 3)[:-1], "its header promises 6"),
        (idx(2, 1, 3)[:15], "no IDX file"),
        (idx(2, 3) + bytes(9), "no IDX file"),
        (idx(0, 1, 3), "is empty"),
        (None, "holds neither"),
    ],
)
def test_idx_files(images, cause):
    Path("t10k-labels-idx1-ubyte").write_bytes(idx(2, values=[7, 3]))
    if images:
        Path("t10k-images.idx3-ubyte").write_bytes(images)
    if cause:
        with pytest.raises(InputError, match=cause):
            read_labelled_images(".")
    else:
        data = read_labelled_images(".")
        assert (data.images.tolist(), data.labels.tolist()) == ([[[[0, 1, 2]]], [[[3, 4, 5]]]], [7, 3])


def test_cifar_files():
    record = bytes([9] + [1] * 1024 + [2] * 1024 + [3] * 1024)
    Path("test_batch.bin").write_bytes(record * 2)
    data = read_labelled_images(".")
    assert data.images[1, :, 5, 5].tolist() == [1, 2, 3] and data.labels.tolist() == [9, 9]
    for content, cause in [(b"", "records"), (record[1:], "records"), (record + b"\x0a" + record[1:], "above 9")]:
        Path("test_batch.bin").write_bytes(content)
        with pytest.raises(InputError, match=cause):
            read_labelled_images(".")


def test_a_holdout_is_the_end_of_the_training_part():
    np.savez("d.npz", x_train=np.zeros((3, 1)), y_train=[4, 5, 6])
    assert [Options(data="d.npz", holdout=n).read_samples().labels.tolist() for n in (1, 3)] == [[6], [4, 5, 6]]
    for options in ({"holdout": 0}, {"holdout": 4}, {"holdout": 1, "label": "y"}, {"holdout": 1, "data": np.eye(2)}):
        with pytest.raises(InputError, match="training"):
            Options(**{"data": "d.npz"} | options).read_samples()


TABLE = LabelledImages(np.array([[1.0, 2.0]]), np.zeros(1), 1, columns=("a", "b"))


def changes(radius, scales, lower=(None, None), upper=(None, None)):
    return Changes(radius and F(radius), None, Features(tuple(map(F, scales)), lower, upper, ("a", "b")))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"eps": "0.1"}, changes("0.1", (1, 1))),
        ({"eps": "0.1", "frozen": "b"}, changes("0.1", (1, 0))),
        ({"eps": "0.1", "features": {"b": 3}}, changes(1, ("0.1", 3))),
        ({"eps": 0, "features": {"b": 3}}, changes(1, (0, 3))),
        ({"features": {"b": 3, "a": 2}, "frozen": "a"}, changes(1, (0, 3))),
        ({"features": {"b": (1, 2)}, "valid_range": (0, 9)}, changes(None, (1, 1), (0, 1), (9, 2))),
        ({"features": {"b": 3}}, "have no radius"),
        ({"features": {"b": 3, "a": 2}, "eps": 1}, "--eps means nothing"),
        ({"features": {"b": 3, "B": 2}}, "listed twice"),
        ({"frozen": "a,b"}, "every feature is frozen"),
    ],
)
def test_how_each_feature_may_change(options, expected):
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            Options(**options).read_changes(TABLE)
    else:
        assert Options(**options).read_changes(TABLE) == expected


@pytest.mark.parametrize(
    ("ports", "order"),
    [
        (["B", "a"], "ba"),
        (["x"], "ab"),
        (["x", "y"], "ab"),
        (["a", "y"], "ab"),
        (["b", "a", "c"], "ab"),
        (["b", "y"], ""),
    ],
)
def test_features_go_to_the_inputs_of_their_names(ports, order):
    sides = Sides((1, 2), (3, 4), ("a", "b"))
    if not order:
        with pytest.raises(InputError, match="'b' is input 0"):
            in_model_order(TABLE, ports)
        return
    step = 1 if order == "ab" else -1
    data = in_model_order(TABLE, ports)
    assert (data.images.tolist(), data.columns) == ([[1, 2][::step]], tuple(order))
    assert sides_in_model_order(sides, ports) == Sides((1, 2)[::step], (3, 4)[::step], tuple(order))


def test_a_header_has_every_heading_sought():
    Path("t.csv").write_text("a,title\na,b\n1,2")
    assert read_table("t.csv", ["a", "b"]).header.line == 2


def test_float32_images_are_not_copied():
    images = np.zeros((2, 3), "f4")
    assert labelled(images, np.zeros(2)).images is images


def test_an_archive_gives_the_arrays_named_and_no_pickle():
    np.savez("d.npz", a=[1], b=[2], c=np.array([None]))
    assert [array.tolist() for array in read_arrays("d.npz", ["b", "a"], 272).values()] == [[2], [1]]
    for chosen, limit, cause in [(["d"], 999, "needs the arrays"), (["a"], 135, "limit"), (None, 999, "numbers or")]:
        with pytest.raises(InputError, match=cause):
            read_arrays("d.npz", chosen, limit)


def test_each_part_of_a_data_set_has_its_own_files():
    for name, label in (("train", 1), ("t10k", 2)):
        Path(f"{name}-images-idx3-ubyte").write_bytes(idx(1, 1, 1))
        Path(f"{name}-labels-idx1-ubyte").write_bytes(idx(1, values=[label]))
    assert [read_labelled_images(".", part).labels.tolist() for part in ("train", "test")] == [[1], [2]]
    for name, label in (("data_batch_1", 3), ("test_batch", 4)):
        Path(f"{name}.bin").write_bytes(bytes([label]) * 3073)
    assert [read_labelled_images(".", part).labels.tolist() for part in ("train", "test")] == [[3], [4]]
    for source, cause in [("missing", "no such file"), ("test_batch.bin", "expected an .npz")]:
        with pytest.raises(InputError, match=cause):
            read_labelled_images(source)


def test_the_digits_are_not_a_folder_of_that_name(monkeypatch):
    Path("digits/a").mkdir(parents=True)
    Image.new("L", (1, 1)).save("digits/a/1.png")
    assert Options(data="digits").read_samples().labels[:3].tolist() == [0, 5, 0]
    for package in (None, SimpleNamespace(origin=None)):
        monkeypatch.setattr("importlib.util.find_spec", lambda name, found=package: found)
        with pytest.raises(InputError, match="comes with scikit-learn"):
            read_labelled_images("digits")


def test_a_picture_of_more_than_8_bits_is_not_clipped():
    Path("p/a").mkdir(parents=True)
    Image.fromarray(np.array([[300]], "u2")).save("p/a/1.png")
    with pytest.raises(InputError, match="more than 8 bits"):
        Options(data="p").read_samples()


class Dataset:
    """As torch's, it need not raise IndexError past its end."""

    def __init__(self, *items):
        self.items = items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, number):
        return self.items[number]


class RandomSampler:
    pass


class Loader:
    def __init__(self, *batches, sampler=None):
        self.batches, self.sampler, self.batch_sampler = batches, sampler, ()

    def __len__(self):
        return len(self.batches)

    def __iter__(self):
        return iter(self.batches)


ROWS, LABELS = np.eye(2), np.array(["a", "b"], object)


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        ((ROWS, LABELS), {}, ""),
        (Dataset((ROWS[0], "a"), (ROWS[1], "b")), {}, ""),
        (Loader((ROWS[:1], LABELS[:1]), (ROWS[1:], LABELS[1:])), {}, ""),
        ((ROWS, LABELS), {"label": "y"}, "are for tables"),
        ((ROWS, LABELS), {"ignore": "y"}, "are for tables"),
        ((pd.DataFrame(ROWS), LABELS, LABELS), {}, "a pair of images and labels"),
        ({1, 2}, {}, "a set is no data set"),
        (np.s_, {}, "is no data set"),
        (Loader((ROWS, LABELS), sampler=RandomSampler()), {}, "shuffles"),
        (Dataset(ROWS), {}, "must be a pair"),
        (Dataset((ROWS, "a", "b")), {}, "must be a pair"),
        (Dataset((ROWS, "a"), (ROWS[0], "b")), {}, "all of one shape"),
    ],
)
def test_samples_from_python(data, options, cause):
    if cause:
        with pytest.raises(InputError, match=cause):
            Options(data=data, **options).read_samples()
    else:
        found = Options(data=data).read_samples()
        assert (found.images.tolist(), found.labels.tolist()) == ([[1, 0], [0, 1]], ["a", "b"])


def test_a_frame_that_ends_in_the_name_of_a_table_is_no_path():
    frame = pd.DataFrame({"size": [2.0], "label": [1], "source": ["a.csv"]})
    assert read_samples(frame, Columns(["label"], ["source"])).images.tolist() == [[2]]

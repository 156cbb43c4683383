"""The readers of features and boxes give each input its own numbers, or name the cause."""

from pathlib import Path

import pandas as pd
import pytest

from outward.errors import InputError
from outward.formats.feature_tables import Feature, read_box, read_features


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(text, name="f.csv"):
    Path(name).write_text(text, "utf-8")
    return name


@pytest.mark.parametrize(
    "text",
    [
        "feature,radius,low,high\na,2,,\nb,,0,1",
        "Max,note,Name,eps,unit,min\n,x,a,2,m\n1,,b,,,0,,",
        ",radius,low,high\na,2\nb,,0,1",
        ",name,radius,low,high\n0,a,2\n1,b,,0,1",
    ],
)
def test_a_table_as_people_save_it(text):
    assert read_features(saved(text)) == {"a": Feature(2), "b": Feature(None, 0, 1)}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,2\nb,3", "needs a header"),
        ("feature,radius", "needs a header"),
        ("feature,radius,step\na,2,1", "'step' is none of"),
        ("feature,radius (%)\na,2", "is relative"),
        ("feature,radius,eps\na,2,3", "two columns mean the same"),
        ("feature,radius\na,2,,3", "line 2 has more cells"),
        ("feature,radius\n,2", "has no name"),
        (",name,radius\n0,,2", "has no name"),
        ("radius,,low\n2,a,0", "has no name"),
        ("feature,radius\na,2\na,3", "line 3: .* listed twice"),
    ],
)
def test_a_table_that_is_in_doubt(text, cause):
    with pytest.raises(InputError, match=f"f.csv: .*{cause}"):
        read_features(saved(text))


def test_features_from_python():
    given = {"a": "25", "b": 3, "c": (0, 1), "d": {"radius": 2, "low": None, "high": 1}}
    assert list(read_features(given).values()) == [Feature(25), Feature(3), Feature(None, 0, 1), Feature(2, None, 1)]
    for source, cause in [
        ([1, 2], "given by name"),
        ({"a": {"width": 1}}, "the keys are"),
        (pd.Series([1, 2], ["a", "a"]), "listed twice"),
    ]:
        with pytest.raises(InputError, match=cause):
            read_features(source)


class Frame:
    """Like a DataFrame of polars, it has columns but no items."""

    columns = ("name", "low", "high")

    def __len__(self):
        return 1

    def __getitem__(self, name):
        return pd.Series([{"name": "a", "low": 0, "high": 1}[name]])


def test_each_form_of_a_box():
    text = "name,low,high\na,0,1"
    for source in (saved(text), saved(text, "0:9"), Path("f.csv"), {"a": (0, 1)}, Frame()):
        assert read_box(source) == ([(0, 1)], ("a",))
    for source in ("0:1", (0, 1), ("0", "1"), [(0, 1)]):
        assert read_box(source) == ([(0, 1)], None)
    assert read_box("-2 : 2,1:1") == ([(-2, 2), (1, 1)], None)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("missing.csv", "^missing.csv: "),
        ({"a": 1}, "needs a low and a high end"),
        (1, "expected pairs"),
        ([], "expected pairs"),
        ("0:1,2:1", "above its high end"),
        ("0:1:2", "expected a low and a high end"),
        ([(0, 1), 2], "expected a low and a high end"),
    ],
)
def test_a_box_that_is_in_doubt(source, cause):
    with pytest.raises(InputError, match=cause):
        read_box(source)

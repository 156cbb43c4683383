"""A CSV file as people save it gives what a clean one does, or a message that names the cause."""

import numpy as np
import pytest

from outward.errors import InputError
from outward_trainer.latent.data_files import read_observations
from outward_trainer.properties.instance_list import Instance, read_instances

LIST = "a.onnx,p.vnnlib,1200\nb.onnx,q.vnnlib,30.5\n"
STATES = np.random.default_rng(0).integers(-999, 999, (102, 2)) / 8
PATH = "".join(f"{k / 4},{a},{w}\n" for k, (a, w) in enumerate(STATES))


def saved(folder, text):
    (folder / "f.csv").write_bytes(text.encode())
    return folder / "f.csv"


def with_column(name, value, period=1000):
    rows = (f"{k % period / 4},{a},{w},{value(k)}\n" for k, (a, w) in enumerate(STATES))
    return f"t,a,w,{name}\n{''.join(rows)}"


def in_german(text):
    return text.replace(",", ";").replace(".", ",")


@pytest.mark.parametrize(
    "text",
    [
        LIST.replace(",", ";"),
        LIST.replace(",", "\t").replace("\n", "\r"),
        LIST.replace("1200", "1.2E+03"),
        "sep=;\r\n" + LIST.replace(",", ";").replace("30.5", "30,5"),
        "Nightly runs,,\n,,\n# from old.onnx\nnetwork,property,Timeout (s)\n" + LIST,
        "a,b,c\n" + LIST,
        "seconds,note,vnnlib,onnx\n1200,slow,p.vnnlib,a.onnx\n30.5,,q.vnnlib,b.onnx\n",
    ],
)
def test_a_list_of_instances(tmp_path, text):
    assert read_instances(saved(tmp_path, text)) == [
        Instance("a--p", tmp_path / "a.onnx", tmp_path / "p.vnnlib", 1200),
        Instance("b--q", tmp_path / "b.onnx", tmp_path / "q.vnnlib", 30.5),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LIST + "Total,,1230.5\n", "line 3: write model.onnx"),
        ("c.onnx,p.vnnlib\n" + LIST, "line 1: write model.onnx"),
        ("Title\n" + LIST.replace("30.5", "30,5"), "line 3: write model.onnx"),
        ("a.onnx;p.vnnlib;1,200\n", "line 1: the time limit '1,200' is not"),
        (LIST.replace("1200", "-1"), "line 1: the time limit '-1' is not"),
        ("onnx,vnnlib,timeout\n", "it lists no instance"),
    ],
)
def test_a_bad_list(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_instances(saved(tmp_path, text))


@pytest.mark.parametrize(
    "text",
    [
        "# t,a,w\n" + PATH,
        "Bench test,,\n,,\n# Exported: 2026-07-28\nTime,12\nt,a,w\ns,m/s2,1/s\n" + PATH,
        "sep=;\n" + in_german("t,a,w\n" + PATH),
        in_german("t,a,w\n" + PATH).replace("-", "−"),
        "t,a,w,remarks\n" + PATH.replace("\n", ",checked\n", 3),
        "Unnamed: 0,t,a,w\n" + "".join(f"{k},{row}\n" for k, row in enumerate(PATH.split())),
    ],
    ids=lambda text: text[:12],
)
def test_a_trajectory(tmp_path, text):
    data = read_observations(saved(tmp_path, text), 0.1)
    assert data.system.states == ("a", "w")
    assert (data.before == STATES[:-1]).all() and (data.after == STATES[1:]).all() and (data.dt == 0.25).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PATH + "t,a,w\n" + PATH, "line 1: a row above the numbers must name"),
        ("t,time,w\n" + PATH, "line 1: only one column may be called t"),
        ("t;a;w\n0;1,076;2\n1;2,500;3\n", "line 2, column a: '1,076' is not a number"),
        *[("t,a,w,v\n" + PATH.replace("\n", f",{cell}\n"), "line 2, column v") for cell in ("", "NaN", "n/a", "3 V")],
        ("t,a,w,path\n" + PATH.replace("\n", ",\n"), "line 2: the path has no name"),
        *[(f"{time},a,w\n" + PATH, "column t.* is in m") for time in ("t (ms)", "time [min]", "t_ms", "t/ms")],
        ("t,a,w\nms,m,m/s\n" + PATH, "column t is in ms"),
        (with_column("trial", lambda k: k // 51, 51), "column trial is constant along each path"),
        (with_column("gain", lambda k: 0.5 + k // 51, 51), "column gain is constant along each path"),
        (with_column("block", lambda k: k // 51), "column block holds whole numbers that only count up or seldom"),
        (with_column("n", lambda k: k), "column n counts the rows"),
        (with_column("clock", lambda k: 1.7e9 + k / 4), "column clock counts the rows or the time"),
        (with_column("seed", lambda k: k * k % 97), "column seed holds whole numbers under the name"),
        (with_column("RunID", lambda k: k * k % 97), "column RunID holds whole numbers under the name"),
        (with_column("trial", lambda k: "AB"[k // 51]), "column trial may tell the paths apart"),
    ],
    ids=lambda text: text[:12],
)
def test_a_bad_trajectory(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_observations(saved(tmp_path, text), 0.1)


def test_options_settle_what_is_in_doubt(tmp_path):
    file = saved(tmp_path, with_column("trial", lambda k: k // 51, 51).replace("t,", "t (ms),", 1))
    for options in ({"states": ["a", "w"]}, {"path_column": "trial"}):
        data = read_observations(file, 0.1, time_scale=0.001, **options)
        assert data.system.states == ("a", "w") and (data.dt == 0.00025).all()
        assert (data.before == np.delete(STATES, [50, 101], 0)).all()
    with pytest.raises(InputError, match="no columns are named 'v'"):
        read_observations(file, 0.1, states=["a", "v"])


def test_a_current_called_id_is_a_state(tmp_path):
    assert read_observations(saved(tmp_path, "t,id,iq\n" + PATH), 0.1).system.states == ("id", "iq")

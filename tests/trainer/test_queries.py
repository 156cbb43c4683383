"""VNN-LIB 2 queries, from files to verdicts, and the interfaces of the standard and of VNN-COMP."""

import csv
import os
import subprocess
import sys
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import onnx
import pytest

import outward
from onnx_models import Net, mlp, run_onnxruntime
from outward.certificate.document import digest, parse_certificate
from outward.claims.networks.network import NetworkClaim
from outward.errors import InputError
from outward.formats.onnx_file import read_model
from outward.formats.vnnlib import read_property
from outward.tools.cli import main as check_command
from outward_trainer import prove, write_report
from outward_trainer.cli.main import main
from outward_trainer.cli.supports import CAPABILITIES
from outward_trainer.properties.claims import read_claim
from outward_trainer.properties.instance_list import read_instances
from queries import network, query, within
from small_claims import checked, proved, refuted, written

SCRIPTS = Path(__file__).resolve().parents[2] / "vnncomp"
UNIT = within("X", [2], 0, 1)
NEED_A_LONG_SEARCH = ("monotone_twin", "global_robust", "needle")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    """With two models of y = relu(scale·x), whose hidden node n0 is scale·x."""
    monkeypatch.chdir(tmp_path)
    for name, scale in (("a.onnx", 2.0), ("b.onnx", 2.25)):
        net = Net(x=[1, 2])
        net.add("Relu", net.add("Mul", "x", scale))
        net.save(name)


def verdict(models, declarations, *assertions, **options):
    spec, output = query(Path("q.vnnlib"), declarations, *assertions), Path("c.json")
    output.unlink(missing_ok=True)
    report = prove(models, spec, output, timeout=20, jobs=1, **options)
    assert outward.check(output, model=models, spec=spec, **options).verdict == report.verdict
    return report.verdict


def pair(kind="real", relation="(isomorphic-to f)"):
    return network("f", kind, X=[2], Y=[2]) + network("g", kind, relation, U=[2], Y2=[2])


SAME_INPUT = (UNIT, "(== U[0] X[0])", "(== X[1] U[1])")


@pytest.mark.parametrize("kind", ["real", "float32"])
@pytest.mark.parametrize(
    ("assertions", "expected"),
    [
        ((UNIT, "(>= (* Y[0] Y[1]) 4.1)"), "holds"),
        ((UNIT, "(>= (* Y[0] Y[1]) 3.9)"), "violated"),
        ((UNIT, "(<= (+ (* X[0] X[0]) (* X[1] X[1])) 1)", "(>= (+ Y[0] Y[1]) 2.9)"), "holds"),
        ((UNIT, "(<= (+ (* X[0] X[0]) (* X[1] X[1])) 1)", "(>= (+ Y[0] Y[1]) 2.8)"), "violated"),
        ((UNIT, "(== (+ X[0] (* 2 X[1])) 1.25)", "(>= Y[0] 1.5)"), "violated"),
        ((UNIT, "(== (+ X[0] X[1]) 1)", "(>= (+ Y[0] Y[1]) 2.01)"), "holds"),
        ((UNIT, "(!= Y[0] Y[1])"), "violated"),
        ((UNIT, "(!= X[0] 0.5)", "(> Y[0] 2.1)"), "holds"),
        (("(<= -1 (+ X[0] X[1]) 1)", "(<= -1 (- X[0] X[1]) 1)", "(>= (+ Y[0] Y[1]) 2.1)"), "holds"),
        (("(<= -1 (+ X[0] X[1]) 1)", "(<= -1 (- X[0] X[1]) 1)", "(>= Y[1] 1.9)"), "violated"),
        (("(>= X[0] 0)", "(>= Y[0] 1000)"), "violated"),
    ],
)
def test_products_equalities_and_regions(kind, assertions, expected):
    assert verdict("a.onnx", network(kind=kind, X=[2], Y=[2]), *assertions) == expected


def test_a_forgotten_bound_is_named():
    with pytest.raises(InputError, match=r"q.vnnlib: the input X\[1\] has no upper bound"):
        verdict(
            "a.onnx", network(X=[2], Y=[2]), "(<= 0 X[0] 1)", "(>= X[1] 0)", "(>= Y[0] (+ Y[1] 3))", "(>= Y[1] Y[0])"
        )


def test_constraints_that_conflict_certify_nothing():
    assert verdict("a.onnx", network(X=[2], Y=[2]), "(>= X[0] 0)", "(>= X[1] 0)", "(<= (+ X[0] X[1]) -1)") == "holds"
    report = outward.check("c.json")
    assert report.certified == 0 and "every network" in report.details["vacuous"]


@pytest.mark.parametrize("kind", ["real", "float32"])
def test_a_hidden_node(kind):
    declared = network(kind=kind, hidden=f'(declare-hidden H {kind} [2] "n0")', X=[2], Y=[2])
    assert verdict("a.onnx", declared, within("X", [2], -1, 1), "(<= H[1] -1.5)") == "violated"
    assert verdict("a.onnx", declared, within("X", [2], -1, 1), "(<= H[1] -0.5)", "(>= Y[1] 0.1)") == "holds"
    with pytest.raises(InputError, match=r"no node of the model has the output 'n;\(9'"):
        verdict("a.onnx", declared.replace("n0", "n;(9"), UNIT)


@pytest.mark.parametrize("kind", ["real", "float32"])
@pytest.mark.parametrize(("gap", "expected"), [("0.26", "holds"), ("0.24", "violated")])
def test_two_networks_on_one_input(kind, gap, expected):
    assert verdict({"g": "b.onnx", "f": "a.onnx"}, pair(kind), *SAME_INPUT, f"(>= (- Y2[0] Y[0]) {gap})") == expected


def test_equated_inputs_are_merged_and_a_counterexample_must_equate_them():
    spec = query(Path("q.vnnlib"), pair(), *SAME_INPUT, "(<= U[0] 0.5)", "(>= Y2[0] 1)")
    claim = read_claim(["a.onnx", "b.onnx"], spec)
    assert claim.safety[0].boxes.hi.tolist() == [[0.5, 1, 0, 0]]
    points = ((0.5, 1, 0.5, 1), (0.5, 1, 0.25, 1), (0.5, 1, 0.5, 0), (0.75, 1, 0.75, 1))
    assert [checked(refuted(claim, input=p)).verdict for p in points] == ["violated", *["unproven"] * 3]


def test_inputs_equated_in_only_one_alternative_stay_apart():
    apart = "(or (and (== U[0] X[0]) (>= Y[0] 9)) (>= (- Y2[0] Y[0]) 1))"
    assert verdict("a.onnx", pair(relation="(equal-to f)"), UNIT, within("U", [2], 0, 1), apart) == "violated"
    assert verdict("a.onnx", pair(relation="(equal-to f)"), *SAME_INPUT, "(>= U[0] 2)", "(<= U[0] 3)") == "holds"


@pytest.mark.parametrize(
    ("models", "cause"),
    [
        (["f=a.onnx", "g=b.onnx"], ""),
        (["g=b.onnx", "f=a.onnx"], ""),
        (["a.onnx", "b.onnx"], ""),
        (["b.onnx", "a.onnx"], "not about the model in b.onnx"),
        (["f=a.onnx", "g=a.onnx"], "not about the model in a.onnx"),
        (["a.onnx"], "give one for each of f, g"),
        (["f=a.onnx"], "g needs a model"),
        (["f=a.onnx", "b.onnx"], "b.onnx has no name"),
        (["f=a.onnx", "g=b.onnx", "h=b.onnx"], "no network 'h'"),
        (["f=a.onnx", "g=a.onnx", "g=b.onnx"], "given two models"),
    ],
)
def test_check_binds_every_network(models, cause, capsys):
    query(Path("q.vnnlib"), pair(), *SAME_INPUT, "(>= (- Y2[0] Y[0]) 1)")
    assert main(["prove", "f=a.onnx", "g=b.onnx", "q.vnnlib", "-o", "c.json", "--jobs", "1"]) == 0
    for spec in ([], ["--spec", "q.vnnlib"]):
        assert check_command(["c.json", *spec, *(f"--model={model}" for model in models)]) == (2 if cause else 0)
        assert cause in capsys.readouterr().err


def test_an_equal_network_takes_no_other_model():
    declared = pair(relation="(equal-to f)")
    assert verdict({"f": "a.onnx", "g": "a.onnx"}, declared, *SAME_INPUT, "(>= (- Y2[0] Y[0]) 0.1)") == "holds"
    assert "another model" in outward.check("c.json", model=["a.onnx", "b.onnx"]).reason
    forged = parse_certificate(Path("c.json").read_text())
    forged = replace(forged, claim=replace(forged.claim, other_models=(read_model("b.onnx"),)))
    assert "about 1 models, not 2" in checked(forged).reason


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [
        ({"A": [1, 2, 3], "B": [1], "Y1": [2, 3], "Y2": []}, ""),
        ({"A": [6], "B": [], "Y1": [6], "Y2": [1]}, ""),
        ({"A": [3, 2], "B": [1], "Y1": [2, 3], "Y2": [1]}, r"input 1 \('a'\) has the shape \[1, 2, 3\]"),
        ({"B": [1], "A": [2, 3], "Y1": [2, 3], "Y2": [1]}, "input 1"),
        ({"A": [2, 3], "B": [1], "Y2": [1], "Y1": [2, 3]}, "the output 'n0' has the shape"),
        ({"A": [7], "Y1": [2, 3], "Y2": [1]}, "declares 1 input tensors, and the model has 2"),
        ({"A": [6], "B": [1], "Y1": [7]}, "declares 1 output tensors"),
    ],
)
def test_ports_are_compared_one_by_one(shapes, cause):
    net = Net(a=["batch", 2, 3], b=[1])
    net.save("m.onnx", net.add("Relu", "a"), net.add("Neg", "b"))
    spec = query(Path("q.vnnlib"), network(**shapes))
    if not cause:
        assert read_claim("m.onnx", spec).output.size == 7
        return
    with pytest.raises(InputError, match=cause):
        read_claim("m.onnx", spec)


def test_the_query_fixes_dynamic_axes():
    net = Net(x=["batch", "length"])
    net.add("Relu", "x")
    net.save("m.onnx")
    assert verdict("m.onnx", network(X=[2, 3], Y=[2, 3]), within("X", [2, 3], 0, 1), "(> Y[1,2] 2)") == "holds"
    assert outward.check("c.json", model="m.onnx").verdict == "holds"


def test_an_integer_output_has_its_own_type():
    net = Net(x=[1, 2])
    net.add("Shape", "x")
    net.save("m.onnx")
    declared = "(declare-network N (declare-input X float32 [2]) (declare-output Y int64 [2]))"
    assert verdict("m.onnx", declared, UNIT, "(== Y[1] 2)") == "violated"
    assert verdict("m.onnx", declared, UNIT, "(>= Y[1] 3)") == "holds"
    for model, text, unsafe, cause in (
        ("m.onnx", declared, "(>= Y[1] 2.5)", "not whole"),
        ("m.onnx", declared, "(>= Y[1] X[0])", "different types"),
        ("m.onnx", declared, "(>= (+ Y[1] Y[0]) 2)", "sums of integer"),
        ("a.onnx", declared, "(>= Y[1] 3)", "is float32, and the query declares int64"),
    ):
        with pytest.raises(InputError, match=cause):
            verdict(model, text, UNIT, unsafe)


@pytest.mark.parametrize(("level", "expected"), [("0.8", "holds"), ("0.7", "error")])
def test_a_certificate_that_misread_float32_numbers_passes_only_if_it_proves_their_meaning(level, expected):
    net = Net(x=[1, 2])
    net.add("Clip", "x", 0.0, 0.7)
    spec = query(
        Path("q.vnnlib"), network(kind="float32", X=[2], Y=[2]), within("X", [2], 0.1, 1), f"(>= Y[0] {level})"
    )
    misread = replace(read_property(spec, "real"), element_type="float32")
    claim = NetworkClaim(read_model(net.save("m.onnx")), misread, "float32")
    assert outward.check(written(proved(claim), "old.json")).verdict == "holds"
    report = outward.check("old.json", model="m.onnx", spec=spec)
    assert report.verdict == expected
    assert report.digest == digest(claim) if report else "float32 numbers and terms as exact" in report.reason
    spec.write_text(spec.read_text().replace(level, "0.9"))
    assert "they differ in cases" in outward.check("old.json", spec=spec).reason


def test_real_arithmetic_reads_a_float32_query_exactly():
    declared, unsafe = network(kind="float32", X=[2], Y=[2]), (within("X", [2], 0, 0.1), "(> Y[0] 0.2000000001)")
    assert verdict("a.onnx", declared, *unsafe, arithmetic="real") == "holds"
    assert parse_certificate(Path("c.json").read_text()).claim.property.cases[0].boxes[0].upper[0] == Fraction(1, 10)
    assert "pass --arithmetic real" in outward.check("c.json", spec="q.vnnlib").reason


@pytest.mark.parametrize("kinds", [("float32", "float16"), ("float16", "float32"), ("float64", "float64")])
def test_other_float_types_are_read_only_as_reals(kinds):
    declared = network("f", kinds[0], X=[2], Y=[2]) + network("g", kinds[1], U=[2], Y2=[2])
    arguments = (["a.onnx", "b.onnx"], declared, *SAME_INPUT, "(>= Y2[0] 3)")
    with pytest.raises(InputError, match=r"float(16|64) execution is not covered"):
        verdict(*arguments)
    assert verdict(*arguments, arithmetic="real") == "holds"


@pytest.mark.parametrize("false_case", [None, 0, 37])
def test_many_like_cases_are_one_obligation(false_case):
    cases = [f"(and (<= {i} X[0] {i + 1}) (>= Y[0] {2 * i + (1.9 if i == false_case else 2.1)}))" for i in range(40)]
    found = verdict("a.onnx", network(X=[2], Y=[2]), "(<= 0 X[1] 1)", f"(or {' '.join(cases)})")
    assert found == ("holds" if false_case is None else "violated")
    assert len(parse_certificate(Path("c.json").read_text()).claim.obligations) == 1
    if false_case:
        write_report("c.json", "c.html", jobs=1)
        assert "Box 1 of case 38" in Path("c.html").read_text()


@pytest.mark.parametrize("assertions", [(*SAME_INPUT, "(>= (* Y2[0] Y[0]) 9)"), ("(>= (- Y2[0] Y[0]) 1)",)])
def test_a_page_shows_every_network(assertions):
    verdict(["a.onnx", "b.onnx"], pair(), *assertions)
    write_report("c.json", "c.html", jobs=1)
    assert Path("c.html").read_text().count("1 Mul, 1 Relu") >= 2


def assignment(text):
    """The standard's format, as a table from each header to its values."""
    answer, *lines = text.splitlines()
    assert answer == "sat"
    found = {}
    for line in lines:
        if "[" in line:
            values = found[line] = []
        else:
            values.append(float(line))
    return found


def test_verify_prints_or_serialises_every_variable_in_order(capsys):
    declared = network("f", "float32", hidden='(declare-hidden H float32 [1,2] "n0")', X=[2], Y=[2])
    declared += network("g", "float32", U=[2], Y2=[2])
    query(Path("q.vnnlib"), declared, *SAME_INPUT, "(>= (- Y2[0] Y[0]) 0.2)")
    command = ["verify", "q.vnnlib", "--network", "f=a.onnx", "--network", "g=b.onnx", "--timeout", "20", "--jobs=1"]
    assert main(command) == 0
    found = assignment(capsys.readouterr().out)
    assert list(found) == ["X float32 [2]", "H float32 [1,2]", "Y float32 [2]", "U float32 [2]", "Y2 float32 [2]"]
    x, hidden, y, u, other = map(np.float32, found.values())
    assert (x == u).all() and (hidden == 2 * x).all() and (y == hidden).all() and other[0] - y[0] >= 0.2
    assert (other == run_onnxruntime(onnx.load("b.onnx"), u)[0]).all()
    for _ in range(2):  # its own files may be replaced
        assert main([*command, "--serialise-assignments", "out"]) == 0 and capsys.readouterr().out == "sat\n"
    stored = onnx.numpy_helper.to_array(onnx.load_tensor("out/H.pb"))
    assert stored.dtype == np.float32 and stored.tolist() == [hidden.tolist()] and len(os.listdir("out")) == 5


@pytest.mark.parametrize(
    ("networks", "printed", "cause"),
    [
        (["f=a.onnx"], "unsat\n", ""),
        (["f=a.onnx", "g=a.onnx"], "", "takes no --network"),
        (["h=a.onnx"], "", "no network 'h'"),
        (["a.onnx"], "", "NAME=FILE"),
        ([], "", "--network"),
    ],
)
def test_verify_takes_exactly_the_models_that_the_query_needs(networks, printed, cause, capsys):
    query(Path("q.vnnlib"), pair(relation="(equal-to f)"), *SAME_INPUT, "(>= Y2[0] 3)")
    assert main(["verify", "q.vnnlib", "--jobs=1", *(f"--network={each}" for each in networks)]) == (2 if cause else 0)
    captured = capsys.readouterr()
    assert captured.out == printed and cause in captured.err


def test_verify_says_when_time_ran_out(capsys):
    mlp([8, 32, 32, 1]).save("m.onnx")
    query(Path("q.vnnlib"), network(X=[8], Y=[1]), within("X", [8], -1, 1), "(>= Y[0] 2.5)")
    assert main(["verify", "q.vnnlib", "--network", "N=m.onnx", "--timeout", "0", "--jobs=1"]) == 0
    assert capsys.readouterr().out == "timed-out\n"


def test_supports_answers_every_capability(capsys):
    answers = {}
    for capability in CAPABILITIES:
        assert main(["supports", f"--{capability}"]) == 0
        answers[capability] = capsys.readouterr().out.splitlines()
    assert all(answers.values()) and {"Gemm", "Constant"} <= set(answers["onnx-operators"])
    assert answers["vnnlib-versions"] == ["1.0", "2.1"] and len(list(map(int, answers["onnx-opset-versions"]))) == 2


def test_the_competition_scripts():
    query(Path("q.vnnlib"), pair(), *SAME_INPUT, "(>= (- Y2[0] Y[0]) 0.2)")
    arguments = ["v1", "any", "[('f', 'a.onnx'), ('g', 'b.onnx')]", "q.vnnlib"]
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run([SCRIPTS / "prepare_instance.sh", *arguments], check=True)
    subprocess.run([SCRIPTS / "run_instance.sh", *arguments, "out.txt", "20"], check=True, env=environment)
    assert list(assignment(Path("out.txt").read_text())) == ["X real [2]", "Y real [2]", "U real [2]", "Y2 real [2]"]
    assert subprocess.run([SCRIPTS / "install_tool.sh", "v2"], capture_output=True).returncode == 2


def run_rows(*rows):
    Path("instances.csv").write_text("\n".join(rows))
    return main(["prove", "instances.csv", "-o", "out", "--jobs", "1"])


def test_a_list_of_instances_may_name_several_networks(capsys):
    query(Path("q.vnnlib"), pair(), *SAME_INPUT, "(>= (- Y2[0] Y[0]) 0.2)")
    row = "\"[('f', 'a.onnx'), ('g', 'b.onnx')]\",./q.vnnlib,20"
    assert run_rows(row, row) == run_rows(row) == 3
    assert "2 violated" in capsys.readouterr().out
    assert sorted(os.listdir("out")) == ["a+b--q.json.gz", "a+b--q.result"]


def test_names_do_not_depend_on_the_order_of_the_rows():
    rows = ["x/m.onnx,p.vnnlib,1", "y/m.onnx,p.vnnlib,1", "x/M.onnx,p.vnnlib,1", "x/m.onnx,q.vnnlib,1"]
    rows += [f"\"[('f', '{f}.onnx'), ('g', '{g}.onnx')]\",p.vnnlib,1" for f, g in (("x/a", "y/a"), ("y/a", "x/a"))]
    names = []
    for order in (rows, rows[::-1]):
        Path("instances.csv").write_text("\n".join(order))
        names.append([instance.name for instance in read_instances(Path("instances.csv"))])
    assert names[0] == names[1][::-1] and len(set(map(str.lower, names[0]))) == len(rows) and names[0][3] == "m--q"


def test_a_row_that_now_fails_keeps_no_verdict():
    query(Path("q.vnnlib"), network(X=[2], Y=[2]), UNIT, "(>= Y[0] 3)")
    assert run_rows("a.onnx,q.vnnlib,20") == check_command(["out"]) == 0
    Path("a.onnx").write_bytes(b"cut short")
    assert run_rows("a.onnx,q.vnnlib,20") == check_command(["out"]) == 2
    assert Path("out/a--q.result").read_text() == "error\n"
    assert outward.check("out/a--q.stale.gz").verdict == "holds"


def test_every_reported_case_is_right(shared):
    folder, wrong = shared / "reported", []
    for case in csv.DictReader((folder / "expected.csv").read_text().splitlines()):
        name, options = case["onnx"].partition(".")[0], {"arithmetic": case["arithmetic"] or None, "jobs": 1}
        is_long = name in NEED_A_LONG_SEARCH
        try:
            files = folder / case["onnx"], folder / case["vnnlib"], f"{name}.json"
            found = prove(*files, timeout=0.3 if is_long else 2 if case["must"] == "sound" else 30, **options).verdict
        except InputError:
            found = "error"
        if found != case["verdict"] and not (found == "unproven" and (is_long or case["must"] == "sound")):
            wrong.append((name, found))
    assert not wrong


def test_misleading_certificates(shared):
    outside, points, empty = (
        outward.check(shared / "misleading" / f"{name}.json")
        for name in ("witness_outside", "mostly_points", "empty_property")
    )
    assert outside.verdict == "unproven"
    assert "36 sides: 33 are single points" in points.claim
    assert empty.certified == 0 and "vacuous" in empty.details

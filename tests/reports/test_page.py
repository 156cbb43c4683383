"""What a page says, for each kind of certificate, and where it is written."""

import gzip
import html
import json
import math
import re
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pytest

import outward
from outward.certificate.document import parse_certificate
from outward.errors import InputError
from outward_trainer import figures, write_report
from outward_trainer.cli.main import main
from outward_trainer.lyapunov import arm, certify_system
from outward_trainer.reports import datasets
from outward_trainer.reports.style import name_axes, panels, png
from small_claims import NOISY_DECAY, proved, system_claim, written

EXAMPLES = Path(__file__).parents[2] / "proofs" / "examples"
SYSTEM = {"level_sets", "boxes", "expectation"}


def source(report):
    return Path(report.details["page"]).read_text(encoding="utf-8")


def words(page):
    """Each typeset formula counts as its source text."""
    body = re.sub(r'<span class="math" title="([^"]*)">.*?</math>(?!<math)', r" \1 ", page[page.index("<body>") :])
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def assert_all_typeset(page):
    assert "<code>" not in page[: page.index("<footer")] and "could not be drawn" not in page


def pictures(page):
    return set(re.findall(r'<figure id="(\w+)"', page)) - {"bounds"}


@pytest.mark.parametrize(
    ("name", "verdict", "drawn", "phrase"),
    [
        ("network", "holds", {"inputs"}, "Steps: 5. Leaves: 2."),
        ("open network", "unproven", {"inputs"}, "Leaves that fail"),
        ("counterexample", "violated", {"inputs"}, "X_0 0 1 "),
        ("false counterexample", "unproven", set(), "does not refute the claim"),
        ("false range", "unproven", {"inputs"}, "These are not proved output bounds Y_0 0 to 0.5"),
        ("not monotone", "violated", {"inputs"}, "input before after dose -1 0 The certificate"),
        ("other label", "violated", {"inputs"}, "first network second network difference Y_0 1 -1 -2"),
        ("image", "violated", {"counterexamples"}, "Y_0 24 32 "),
        ("dataset", "holds", {"classes", "counterexamples"}, "1 3 66.6% 33.3% 0.0% 33.3% 33.3%"),
        ("open dataset", "unproven", {"classes"}, "class images clean claimed"),
        ("gallery", "holds", {"classes", "counterexamples"}, "image 9: 1 → 0"),
        ("one state", "holds", SYSTEM, "Mass matrix E"),
        ("stability", "holds", SYSTEM, "W_0 <= m/10 0.123 0.323 1 1"),
        ("too fast", "unproven", SYSTEM, "LW + αW ≤ c is false by 1.99 at x = "),
        ("safety", "holds", SYSTEM, 'What follows ℙ("failure by" T) <= (a + c*T)/b'),
        ("reach-avoid", "holds", SYSTEM, "x**2 + y**2 <= 0.04 the goal"),
        ("rare exits", "holds", SYSTEM, "by the horizon 9.96e-18 in a minute 1.63e-16"),
        ("attraction", "holds", SYSTEM, "starts covered range kept within the region x -0.944 to 0.944"),
        ("false safety", "unproven", SYSTEM, "meet anything unsafe before leaving the region"),
        ("controls", "holds", SYSTEM | {"controller"}, "u [-3, 3] a control, which the controller sets"),
        ("refutation", "violated", SYSTEM, "What would follow (claimed, not proved)"),
    ],
)
def test_each_kind_of_page(certificate, reported, name, verdict, drawn, phrase):
    report, checked = reported(name), outward.check(certificate(name))
    page = source(report)
    assert report.verdict == checked.verdict == verdict and f'id="verdict">{verdict}<' in page
    opening = f"{verdict} {checked.summary} {checked.subject}"
    for text in (opening, checked.claim, checked.reason, checked.digest, phrase):
        assert text in words(page)
    assert checked or not re.search("[Ii]t is proved|checker proved|What follows", page)
    assert_all_typeset(page)
    assert pictures(page) == drawn
    assert page.count("<figure") == page.count("Illustration, not proof.")
    assert len(page) < 2**20


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("agreement", "abs(N(x)↓k - M(x)↓k) <= "),
        ("monotone", "N(x′)↓0 >= N(x)↓0"),
        ("sampled", "angle -0.1851 to 0.1851 -0.778268 to 0.778268 0.0484 rate"),
        ("steps_in_cells", "in a thousand steps 1.5e-10 in a million steps 1.5e-7"),
    ],
)
def test_the_examples_of_newer_claims(name, phrase, tmp_path):
    page = source(write_report(EXAMPLES / f"{name}.json", tmp_path / "page.html", timeout=0))
    assert phrase in words(page)
    assert_all_typeset(page)


def test_a_tiny_risk_is_drawn_on_a_scale_that_shows_it(tmp_path):
    aim = {"kind": "stability", "alpha": "1"}
    system = {**NOISY_DECAY, "drift": ["-x"], "diffusion": [["0.01"]], "claim": aim}
    rare = {"theta": "4000", "a": "1", "b": "0.0002"}
    path = written(proved(system_claim(system, "x**2", c="0.0002", m="0.9", rare=rare)), tmp_path / "c.json")
    report = write_report(path, timeout=0)
    assert f"in a year {report.details['risk_at_most']['year']}" in words(source(report))
    assert report.details["risk_at_most"]["year"].endswith("e-782")  # e^(−4000·0.45), far below any float
    axes = figures(path, timeout=0)["expectation"].axes[1]
    bound, (low, high) = axes.lines[0], axes.get_ylim()
    assert low < bound.get_ydata().min() == pytest.approx(-1800 / math.log(10), abs=0.01) and high == 0


def test_a_page_needs_only_the_report_extra(tmp_path):
    script = f"""
import sys
sys.modules.update(dict.fromkeys("torch scipy sympy tqdm sklearn onnxruntime tomli_w scs clarabel".split()))
from outward_trainer import write_report
import outward_trainer.lyapunov.sampled.holder
assert write_report({str(EXAMPLES / "steps_in_cells.json")!r}, {str(tmp_path / "page.html")!r}, timeout=0)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_page_may_be_written_again(certificate, reported):
    assert reported("false counterexample").details == write_report(certificate("false counterexample")).details


def test_numbers_that_overflow_do_not_cost_the_verdict(reported):
    assert 'id="verdict">unproven<' in source(reported("overflow"))


def test_many_states_are_sliced(tmp_path):
    assert certify_system(arm(4), tmp_path / "arm.json", jobs=1)
    found = figures(tmp_path / "arm.json", timeout=2)
    labels = [(axes.get_xlabel(), axes.get_ylabel()) for axes in found["level_sets"].axes]
    assert labels == [(f"theta{i}", f"omega{i}") for i in (1, 3, 4)]


def test_a_learned_model_is_named_first(tmp_path):
    learned = {"states": ["p"], "rest": ["0"], "scales": ["2"], "couplings": [], "divisor": "1", "error": "0.03"}
    learned |= {"measured_on": "data", "diffusion": [["0.6"]], "mass": [["3"]]}
    learned["matrix"] = {"dtype": "int32", "shape": [1, 1], "data": "AQAAAA=="}
    system = {**NOISY_DECAY, "diffusion": None, "learned": learned}
    page = source(write_report(written(proved(system_claim(system, "x**2", c="0.02", m="0.9")), tmp_path / "c.json")))
    assert words(page).startswith("This is about a learned model, and not about the plant.")
    assert "<title>holds for a learned model" in page and pictures(page) == SYSTEM
    assert "state E·Σ dB p 0.6 \\d B↓1" in words(page) and "plant's mass matrix E row entries 1 3" in words(page)


def test_a_class_keeps_its_letters_and_stays_in_quotes(certificate, tmp_path):
    claim = parse_certificate(Path(certificate("gallery")).read_text()).claim
    names = np.array(["Äpfel", 'x" → "y'])
    own = {"data": (claim.images, names[claim.labels]), "classes": list(names), "divisor": claim.divisor}
    report = write_report(certificate("gallery"), tmp_path / "page.html", **own, arithmetic=claim.arithmetic)
    assert r'image 9: "x\u0022 \u2192 \u0022y" → "Äpfel"' in words(source(report))


def test_the_gallery_has_a_limit(certificate, tmp_path, monkeypatch):
    monkeypatch.setattr(datasets, "GALLERY_BYTES", 1)
    text = words(source(write_report(certificate("gallery"), tmp_path / "page.html")))
    assert "confirmed: 9. The first 1 are shown." in text


def test_figures_ignore_tex_and_show_in_a_notebook(certificate):
    with matplotlib.rc_context({"text.usetex": True}):
        found = figures(certificate("open network"))
        assert found["inputs"]._repr_png_().startswith(b"\x89PNG")
    assert found["inputs"].get_suptitle() == "Illustration of a property of a network. Verdict: unproven"


@pytest.mark.filterwarnings("error")
def test_a_name_is_never_mathtext():
    figure, (axes,) = panels()
    name_axes(axes, r"$\oops{$", "角\x1b")
    assert png(figure) and (axes.get_xlabel(), axes.get_ylabel()) == (r"$\oops{$", r"角\x1b")


def test_the_command(certificate, tmp_path, capsys):
    packed = tmp_path / "a.b.json.gz"
    packed.write_bytes(gzip.compress(Path(certificate("false counterexample")).read_bytes()))
    assert main(["report", str(packed), "--json"]) == 1
    printed = json.loads(capsys.readouterr().out)
    assert printed["details"]["page"] == str(tmp_path / "a.b.html") and printed["next_step"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.b.html", "a.b.json.gz"]


def test_no_input_is_replaced_and_an_error_writes_nothing(certificate, tmp_path):
    text = Path(certificate("network")).read_text()
    for name in ("c.html", "c.json", "controller.onnx"):
        (tmp_path / name).write_text(text)
    (tmp_path / "link.html").symlink_to(tmp_path / "c.json")
    (tmp_path / "cut.json").write_text(text[:100])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for name, output, options, cause in [
        ("c.html", None, {}, "would replace an input"),
        ("c.json", "link.html", {}, "would replace an input"),
        ("c.json", "controller.onnx", {}, "is not a page that Outward wrote"),
        ("c.json", "page.html", {"model": tmp_path / "controller.onnx"}, "is not an ONNX model"),
        ("cut.json", None, {}, "may be truncated"),
        ("absent.json", None, {}, "cannot be read"),
    ]:
        with pytest.raises(InputError, match=cause):
            write_report(tmp_path / name, output and tmp_path / output, **options)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before

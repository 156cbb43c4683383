"""The manual's examples run as they are written and print what it shows, and its links lead somewhere."""

import argparse
import contextlib
import io
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from dataclasses import fields
from decimal import Decimal
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch

import outward.tools.cli
import outward_trainer.cli.main
from outward.claims.systems.system import Aim
from outward.layout import ANSWERS
from outward_trainer.cli.supports import CAPABILITIES
from outward_trainer.lyapunov.simulation import simulate

ROOT = Path(__file__).resolve().parents[1]
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL, *sorted(ROOT.glob("proofs/*.md"))]
PAGES.append(ROOT / "proofs/coq/README.md")
PROGRAMS = {"check": outward.tools.cli.main, "certify": outward_trainer.cli.main.main}
BLOCK = re.compile(r"(<!-- figures vary -->\n)?```(\w+)\n(.*?)```", re.S)
FIGURE = r"(?<![\w.])(\d+(?:[.,]\d+)*(?:e-?\d+)?)(?!\w)"  # not the digits in a name or a digest

TWO_NETWORKS = """(vnnlib-version <2.0>)
(declare-network f (declare-input A real [1, 2]) (declare-output B real [1, 2]))
(declare-network g (declare-input C real [1, 2]) (declare-output D real [1, 2]))
(assert (and (>= A[0, 0] 0) (<= A[0, 0] 1) (>= A[0, 1] 0) (<= A[0, 1] 1)))
(assert (and (== A[0, 0] C[0, 0]) (== A[0, 1] C[0, 1]) (>= B[0, 0] (+ D[0, 0] 1))))
"""


def blocks(page, language):
    return [text for _, kind, text in BLOCK.findall((ROOT / "docs" / page).read_text()) if kind == language]


def run_command(line, hurry=True):
    """It must exit with 0, or with what its comment says. `tests/test_install.py` covers installing.

    In a hurry, a search that is meant to fail and a page's illustrations get only two seconds.
    """
    program, *arguments = shlex.split(line, comments=True)
    expected = int(found[1]) if (found := re.search(r"# exits with (\d)", line)) else 0
    with contextlib.redirect_stdout(printed := io.StringIO()), contextlib.redirect_stderr(printed):
        if program in PROGRAMS:
            short = hurry and program == "certify" and (expected == 1 or arguments[0] == "report")
            status = PROGRAMS[program]([*arguments, "--jobs", "1", *["--timeout", "2"] * short])
            assert status == expected, f"{line}\n{printed.getvalue()}"
        elif program == "cd":
            os.chdir(*arguments)
        elif program == "python" and arguments[0].endswith(".py"):  # in this process, which has imported torch
            with mock.patch.object(sys, "path", [os.getcwd(), *sys.path]):
                runpy.run_path(arguments[0], run_name="__main__")
        elif program != "pip" and "-m venv" not in line:
            subprocess.run(line, shell=True, check=True)
    return printed.getvalue()


def run_commands(*texts):
    return "".join(map(run_command, filter(None, "".join(texts).splitlines())))


def run_python(*texts, **names):
    exec("".join(texts), names)
    return names


def is_near(shown, printed, tolerance):
    """A tiny risk is compared by its exponent."""
    a, b = (Decimal(figure.replace(",", "")) for figure in (shown, printed))
    if tolerance and 0 < a < Decimal("1e-9") and b:
        a, b = a.ln(), b.ln()
    return abs(a - b) <= abs(a) * Decimal(tolerance)


def assert_prints(shown, printed, tolerance):
    """The same words in the same order, however the lines are wrapped. A line of "…" stands for any text.

    Each figure is within the relative `tolerance`, unless that is None. Times may always differ.
    """
    shown, printed = (re.sub(r"checked in: \S+", "checked in:", text) for text in (shown, printed))
    figure = FIGURE if tolerance is not None else f"-?{FIGURE}"
    words = (figure.join(map(re.escape, re.split(figure, word)[::2])) for word in shown.split())
    found = re.fullmatch(r"\s*".join(words).replace("…", ".*?"), printed.strip(), re.S)
    assert found, f"the manual shows\n{shown}\nbut it prints\n{printed}"
    if tolerance is not None:
        for ours, theirs in zip(re.findall(FIGURE, shown), found.groups(), strict=True):
            assert is_near(ours, theirs, tolerance), f"the manual shows {ours}, and not {theirs}:\n{printed}"


def follow(page, tolerance=0.25):
    """Does what a reader does: saves each block that opens with a file's name, and runs each command."""
    for varies, language, text in BLOCK.findall((ROOT / "docs" / page).read_text()):
        if named := re.match(r"# (\w+\.(py|toml))\n", text):
            Path(named[1]).write_text(text)
        elif language == "sh":
            run_commands(text)
        elif language == "console":
            for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.M):
                printed = run_command(command, hurry=False)
                if shown:
                    assert_prints(shown, printed, None if varies else tolerance)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    return tmp_path


def test_an_output_that_differs_is_noticed():
    printed = "holds: c.json\n  risk 2e-40, in [-1, 2]\n  more\n  checked in: 0.50 s\n"
    assert_prints("holds: c.json\n risk 3e-41,\n in [-1, 2]\n …\n checked in: 0.01 s", printed, 0.25)
    assert_prints("…\n risk 0.5, in [7, 2]\n …", printed, None)
    for shown in ("unproven: c.json …", "holds: c.json", "… risk 2e-10, …", "… in [-1, 3] …", "… in [1, 2] …"):
        with pytest.raises(AssertionError, match="the manual shows"):
            assert_prints(shown, printed, 0.25)


def test_the_readme_and_the_reports(folder):
    follow("../README.md")
    run_commands(blocks("reports.md", "sh")[0])
    assert Path("c.html").exists()
    assert len(run_python(*blocks("reports.md", "python"))["plots"]) == 4 and Path("level_sets.pdf").exists()


def test_the_ml_tutorial_and_the_pages_that_follow_it(folder):
    follow("tutorials/ml-engineer.md")
    script = sys.modules.pop("train")
    own = {"model": script.model, "test_images": script.images[:100], "test_labels": script.labels[:100]}
    assert run_python(*blocks("accuracy.md", "python"), **own)["report"].certified >= 0.8
    follow("accuracy.md")
    follow("ci.md")
    run_commands(*re.findall(r"run: (check .*\n)", blocks("ci.md", "yaml")[0]))
    run_python(blocks("ci.md", "python")[0])
    shutil.copytree("run", ".", dirs_exist_ok=True)
    assert "the claim assumes that:" in run_commands(*blocks("checking.md", "sh"))


def test_the_control_tutorial(folder):
    follow("tutorials/control-engineer.md")
    assert " is false by " in Path("first.html").read_text()
    page = blocks("tutorials/control-engineer.md", "toml")[0]
    assert tomllib.loads(page) == tomllib.loads(Path("examples/balance.toml").read_text())


def test_the_auditors_tutorial(folder):
    follow("tutorials/auditor.md", tolerance=0)


def test_the_questions(folder):
    assert "certified" in run_python(*blocks("questions.md", "python"))["results"].result.tolist()
    run_commands(*blocks("questions.md", "sh"))


def test_a_system_from_its_file_and_from_python(folder):
    follow("systems.md")
    names = run_python(*blocks("systems.md", "python"))
    assert names["report"].verdict == "holds" and names["paths"].shape == (1001, 100, 2)


def test_discrete_time(folder):
    shutil.copytree("examples", ".", dirs_exist_ok=True)
    assert tomllib.loads(blocks("digital.md", "toml")[0]) == tomllib.loads(Path("digital.toml").read_text())
    run_commands(*blocks("digital.md", "sh"))
    names = run_python(*blocks("digital.md", "python"))
    assert names["report"].verdict == "holds" and names["paths"].shape == (101, 1000, 1)
    assert float(names["change"]) == pytest.approx(0.45**2 + 0.05**2 - 0.25)


def test_sampled_control(folder):
    shutil.copytree("examples", ".", dirs_exist_ok=True)
    assert tomllib.loads(blocks("sampled.md", "toml")[0]) == tomllib.loads(Path("sampled.toml").read_text())
    assert "the period is too long" in run_commands(*blocks("sampled.md", "sh"))
    assert "computed at each sample, and held until the next" in Path("sampled.html").read_text()
    names = run_python(*blocks("sampled.md", "python"))
    assert names["report"].verdict == "holds" and names["paths"][:3, 0, 0] == pytest.approx([0.8, 0.6, 0.45])
    assert float(names["rate"]) == pytest.approx(-0.6 + 0.6 * 0.2 * 0.6 - 0.01 / 0.25)


def test_designing_a_controller(folder):
    shutil.copytree("examples", ".", dirs_exist_ok=True)
    assert tomllib.loads(blocks("design.md", "toml")[0]) == tomllib.loads(Path("design.toml").read_text())
    run_commands(*blocks("design.md", "sh"))
    assert "which the controller sets from the states" in Path("c.html").read_text()
    names = run_python(*blocks("design.md", "python"))
    assert names["report"].verdict == "holds" and Path("again.onnx").read_bytes() == Path("u.onnx").read_bytes()
    assert -3 <= names["push"].item() < -0.5 and abs(names["paths"][-1].item()) < 0.05
    assert float(names["rate"]) == -0.5


def test_the_solver_and_the_kernel(folder):
    shutil.copy("examples/audit/first.json", "a.json")
    run_python(*blocks("kernel.md", "python"))
    for name in ("old.onnx", "new.onnx"):
        shutil.copy("examples/audit/brake.onnx", name)
    Path("query.vnnlib").write_text(TWO_NETWORKS)
    run_commands(*blocks("vnnlib.md", "sh"))
    verify, supports = map(shlex.split, blocks("solver.md", "sh")[0].splitlines())
    with contextlib.redirect_stdout(printed := io.StringIO()):
        assert PROGRAMS["certify"]([*verify[1:], "--jobs", "1"]) == PROGRAMS["certify"](supports[1:]) == 0
    assert printed.getvalue().startswith("unsat\n") and "\nRelu\n" in printed.getvalue()


def test_certify_alone_lists_its_commands(capsys):
    assert PROGRAMS["certify"]([]) == 2 and "monotone" in capsys.readouterr().err


def test_a_certificate_of_another_kind_names_the_flags_for_it(folder):
    printed = run_command("check examples/audit/first.json --system examples/pendulum.toml  # exits with 2")
    assert "about a network; give --model, with --spec or --box" in printed


def test_networks_and_the_python_calls(folder):
    runpy.run_path("examples/demo.py")["write_braking_network"](Path("net.onnx"))
    shutil.copy("examples/brake.vnnlib", "prop.vnnlib")
    Path("instances.csv").write_text("net.onnx,prop.vnnlib,60")
    run_commands(*blocks("networks.md", "sh"))
    assert "float32" in run_python(*blocks("api.md", "python"))["report"].claim


def test_the_training_examples(folder):
    run_commands(blocks("training.md", "sh")[0].splitlines()[0] + " --epochs 1 --timeout 0\n")
    inputs, labels = torch.rand(4, 3), torch.tensor([0, 1, 0, 1])
    names = {"model": torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.ReLU(), torch.nn.Linear(4, 4))}
    names["model"].extend([torch.nn.ReLU(), torch.nn.Linear(4, 4), torch.nn.ReLU(), torch.nn.Linear(4, 2)])
    names |= {"loader": [(inputs, labels)], "test_images": inputs, "test_labels": labels}
    shutil.rmtree("run")
    exec("".join(blocks("training.md", "python")), names := names | {"lower": inputs - 0.1, "upper": inputs + 0.1})
    assert names["report"].verdict == "holds" and (names["least"] <= names["most"]).all()


def test_a_model_from_trajectories(folder):
    paths = simulate("examples/pendulum.toml", np.random.default_rng(0).uniform(-0.5, 0.5, (40, 2)), 0.5, 50)
    rows = [(0.01 * step, *x) for path in paths.swapaxes(0, 1) for step, x in enumerate(path)]
    np.savetxt("runs.csv", rows, delimiter=",", header="t,angle,rate", comments="")
    run_commands(blocks("latent.md", "sh")[0].replace("-o", "--steps 300 -o"))
    assert run_python(*blocks("latent.md", "python"))["gate"].swaps == 1


def test_the_executor_example(folder):
    assert run_python(*blocks("scaling.md", "python"))["report"].verdict == "holds"


def test_the_affine_example():
    names = run_python(blocks("affine.md", "python")[0])
    assert names["shape"] == (1, 8, 14, 14) and (names["lower"] < names["upper"]).all()


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in MANUAL if f"]({page.relative_to(ROOT)})" not in readme] == []


def test_the_architecture_names_the_packages_and_files_that_there_are():
    page = (ROOT / "docs/architecture.md").read_text()
    table = page[page.index("| in `checker/outward`") :].partition("\n\n")[0]
    for folder, files in re.findall(r"^\| (?:`(\S+)`|the top level) \|(.*)", table, re.M):
        found = {path.stem for path in (ROOT / "checker/outward" / folder).rglob("*")}
        assert {Path(name).name for name in re.findall(r"`(\S+)`", files)} - found == set()
    packages = [*ROOT.glob("checker/outward/*/__init__.py"), *ROOT.glob("trainer/outward_trainer/*/__init__.py")]
    assert [path.parent.name for path in packages if f"`{path.parent.name}" not in page] == []


def test_the_manual_names_every_flag_and_key(monkeypatch):
    flags, add_argument = set(), argparse._ActionsContainer.add_argument

    def note(parser, *names, **keywords):
        flags.update(name for name in names if name.startswith("--"))
        return add_argument(parser, *names, **keywords)

    monkeypatch.setattr(argparse._ActionsContainer, "add_argument", note)
    for program in PROGRAMS.values():
        with pytest.raises(SystemExit):
            program(["--help"])
    text = "".join(page.read_text() for page in MANUAL)
    named = set(re.findall(r"--[\w-]+", text)) | {"--" + key.replace("_", "-") for key in re.findall(r"`(\w+)`", text)}
    named |= {f"--{name}" for name in CAPABILITIES}  # the standard names these
    assert len(flags) > 50 and flags - named == set()
    reference = (ROOT / "docs/report-keys.md").read_text()
    assert [key for key in ANSWERS if f"`{key.replace('_samples', '_images')}`" not in reference] == []
    reference = (ROOT / "docs/system-file.md").read_text()
    assert [key.name for key in fields(Aim) if f"`{key.name}`" not in reference] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
    for target, anchor in re.findall(r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", prose):
        target = target or page.name
        assert (page.parent / target).exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", BLOCK.sub("", (page.parent / target).read_text()), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], anchor


def test_the_demo_tampers_with_the_network_that_it_wrote(folder):
    demo = runpy.run_path("examples/demo.py")
    demo["write_braking_network"](Path("brake.onnx"))
    run_commands("certify prove brake.onnx examples/brake.vnnlib -o brake.json")
    demo["tamper"](Path("brake.json"), Path("tampered.json"))
    run_commands("check tampered.json  # exits with 1")

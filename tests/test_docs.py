"""The manual's examples run as they are written, and its links lead somewhere."""

import re
import runpy
import shlex
import shutil
import subprocess
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch

import outward.tools.cli
import outward_trainer.cli.main
from outward_trainer.lyapunov.simulation import simulate

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("proofs/*.md")]
PROGRAMS = {"check": outward.tools.cli.main, "certify": outward_trainer.cli.main.main}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


def run_commands(*texts):
    """Each must exit with 0, or with what its comment says. `tests/test_install.py` covers installing."""
    for line in filter(None, "".join(texts).splitlines()):
        program, *arguments = shlex.split(line, comments=True)
        expected = int(found[1]) if (found := re.search(r"# exits with (\d)", line)) else 0
        if program in PROGRAMS:
            hurry = ["--timeout", "2"] * (program == "certify" and (expected == 1 or arguments[0] == "report"))
            assert PROGRAMS[program]([*arguments, "--jobs", "1", *hurry]) == expected, line
        elif program != "pip":
            subprocess.run(line, shell=True, check=True)


def run_python(*texts):
    exec("".join(texts), names := {})
    return names


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    return tmp_path


def test_the_readme_and_the_reports(folder):
    run_commands(*blocks("../README.md", "sh")[:1])
    assert blocks("reports.md", "sh")[0].startswith("certify report c.json ") and Path("c.html").exists()
    assert len(run_python(*blocks("reports.md", "python"))["plots"]) == 4 and Path("level_sets.pdf").exists()


def test_an_accuracy_and_its_audit(folder, capsys):
    torch.manual_seed(0)
    assert run_python(*blocks("accuracy.md", "python"))["report"].certified >= 0.8
    run_commands(*blocks("accuracy.md", "sh"), *re.findall(r"run: (check .*\n)", blocks("accuracy.md", "yaml")[0]))
    shutil.copytree("run", ".", dirs_exist_ok=True)
    run_commands(*blocks("checking.md", "sh"))
    assert "the claim assumes that:" in capsys.readouterr().out


def test_the_questions(folder):
    assert "certified" in run_python(*blocks("questions.md", "python"))["results"].result.tolist()
    run_commands(*blocks("questions.md", "sh"))


def test_a_false_claim_and_its_mending(folder):
    shutil.copytree("examples", ".", dirs_exist_ok=True)
    assert tomllib.loads(blocks("systems.md", "toml")[0]) == tomllib.loads(Path("balance.toml").read_text())
    run_commands(*blocks("systems.md", "sh"))
    assert " is false by " in Path("first.html").read_text()


def test_a_system_from_python(folder):
    names = run_python(*blocks("systems.md", "python"))
    assert names["report"].verdict == "holds" and names["paths"].shape == (1001, 100, 2)


def test_discrete_time(folder):
    shutil.copytree("examples", ".", dirs_exist_ok=True)
    assert tomllib.loads(blocks("digital.md", "toml")[0]) == tomllib.loads(Path("digital.toml").read_text())
    run_commands(*blocks("digital.md", "sh"))
    names = run_python(*blocks("digital.md", "python"))
    assert names["report"].verdict == "holds" and names["paths"].shape == (101, 1000, 1)
    assert float(names["change"]) == pytest.approx(0.45**2 + 0.05**2 - 0.25)


def test_sampled_control(folder, capsys):
    shutil.copytree("examples", ".", dirs_exist_ok=True)
    assert tomllib.loads(blocks("sampled.md", "toml")[0]) == tomllib.loads(Path("sampled.toml").read_text())
    run_commands(*blocks("sampled.md", "sh"))
    assert "the period is too long" in capsys.readouterr().out
    assert all(text in Path("sampled.html").read_text() for text in ("just after a sample", "sampled and held"))
    names = run_python(*blocks("sampled.md", "python"))
    assert names["report"].verdict == "holds" and names["paths"][:3, 0, 0] == pytest.approx([0.8, 0.6, 0.45])
    assert float(names["rate"]) == pytest.approx(-0.6 + 0.6 * 0.2 * 0.6 - 0.01 / 0.25)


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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([\w./-]+)(?:#([\w-]+))?\)", page.read_text()):
        assert (page.parent / target).exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], anchor


def test_the_demo_tampers_with_the_network_that_it_wrote(folder):
    demo = runpy.run_path("examples/demo.py")
    demo["write_braking_network"](Path("brake.onnx"))
    run_commands("certify prove brake.onnx examples/brake.vnnlib -o brake.json")
    demo["tamper"](Path("brake.json"), Path("tampered.json"))
    run_commands("check tampered.json  # exits with 1")

"""The manual's self-contained examples run, and its links lead somewhere."""

import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("proofs/*.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


def test_the_affine_example():
    names = {}
    exec(blocks("affine.md", "python")[0], names)
    assert names["shape"] == (1, 8, 14, 14) and (names["lower"] < names["upper"]).all()


def test_the_system_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(blocks("systems.md", "python")[0], names)
    assert names["report"].verdict == "holds" and names["paths"].shape == (1001, 100, 2)
    assert tomllib.loads(blocks("systems.md", "toml")[0]) == tomllib.loads(
        (ROOT / "examples/pendulum.toml").read_text()
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target in re.findall(r"\]\((?!http|#)([\w./-]+)[^)]*\)", page.read_text()):
        assert (page.parent / target).exists(), target

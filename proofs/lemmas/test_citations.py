"""The checker's citations, the statements in `proofs/` and the tables in its README agree."""

import re
from pathlib import Path

PROOFS = Path(__file__).resolve().parents[1]
SOURCES = sorted((PROOFS.parent / "checker").rglob("*.py"))
PAGES = sorted(PROOFS.glob("*.md"))
NAME = r"`([a-z0-9-]+)`"
SECTION = (PROOFS / "README.md").read_text("utf-8").split("## The lemmas")[1].split("\n## ")[0]
ROWS = [line.split("|")[1:-1] for line in SECTION.splitlines() if line.startswith("|")]
LISTED = {name for row in ROWS for name in re.findall(NAME, row[0])}


def cited(path):
    lists = re.findall(r"(?i)lemmas?\s+((?:`[a-z0-9-]+`(?:,\s+|\s+and\s+)?)+)", path.read_text("utf-8"))
    return {name for names in lists for name in re.findall(NAME, names)}


def test_every_cited_lemma_is_listed():
    unknown = {
        (path.name, name) for path in [*SOURCES, *PAGES, *PROOFS.glob("lemmas/*.py")] for name in cited(path) - LISTED
    }
    assert not unknown, "give each a row in proofs/README.md"
    assert "backward-pass" in set().union(*map(cited, SOURCES))


def test_every_listed_lemma_is_stated_once():
    stated = [name for page in PAGES for name in re.findall(rf"\*\*Lemma {NAME}", page.read_text("utf-8"))]
    assert sorted(stated) == sorted(LISTED)


def test_no_lemma_is_cited_by_a_number():
    assert not [path.name for path in SOURCES + PAGES if re.search(r"(?i)lemmas? [0-9]", path.read_text("utf-8"))]


def test_each_file_in_the_table_cites_its_lemma():
    checked = [(row[0], row[3]) for row in ROWS if len(row) == 5 and re.match(rf" {NAME}", row[0])]
    assert checked
    for lemma, files in checked:
        names = [name for group in re.findall(r"((?:`\w+`(?:, )?)+):", files) for name in re.findall(r"\w+", group)]
        assert names, lemma
        for name in names:
            assert lemma.strip(" `") in cited(PROOFS / "lemmas" / f"test_{name}.py"), (lemma, name)

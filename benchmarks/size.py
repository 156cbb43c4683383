"""Counts the checker's lines, layer by layer. A line of code is not blank, a comment or part of a docstring."""

import ast
from pathlib import Path

from commands import ROOT
from tables import row, table

CHECKER = ROOT / "checker" / "outward"
KERNEL = ("arithmetic", "graph", "enclosures", "proof")


def count(path: Path) -> tuple[int, int]:
    text = path.read_text()
    lines = text.splitlines()
    code = {number for number, line in enumerate(lines, 1) if line.strip() and not line.strip().startswith("#")}
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str):
            code -= set(range(node.lineno, node.end_lineno + 1))
    return len(lines), len(code)


def show(name: str, *patterns: str) -> None:
    counts = [count(path) for pattern in patterns for path in CHECKER.glob(pattern)]
    row(name, len(counts), *(f"{sum(column):,}" for column in zip(*counts, strict=True)))


if __name__ == "__main__":
    table("layer", "files", "lines", "lines of code")
    for layer in (*(f"kernel/{part}" for part in KERNEL), "claims/networks", "claims/systems", "formats"):
        show(f"`{layer}`", f"{layer}/**/*.py")
    show("the certificate, the demands and the verdict", "*.py", "claims/*.py", "certificate/*.py")
    show("`proved`, which feeds the second checker", "proved/**/*.py")
    show("`tools`, `affine` and `interface`, on which no verdict rests", "tools/*.py", "affine/*.py", "interface/*.py")
    show("**all**", "**/*.py")

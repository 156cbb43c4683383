"""Counts the checker's lines, layer by layer. A line of code is not blank, a comment or part of a docstring."""

import ast
from pathlib import Path

from commands import ROOT, row, table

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


def show(name: str, *patterns: str, aim: str = "") -> None:
    counts = [count(path) for pattern in patterns for path in CHECKER.glob(pattern)]
    row(name, len(counts), *(f"{sum(column):,}" for column in zip(*counts, strict=True)), aim)


if __name__ == "__main__":
    table("layer", "files", "lines", "lines of code", "aim")
    for layer in KERNEL:
        show(f"`{layer}`", f"{layer}/**/*.py")
    show("**these four**", *(f"{layer}/**/*.py" for layer in KERNEL), aim="2,000")
    for layer in ("claims", "formats"):
        show(f"`{layer}`", f"{layer}/**/*.py")
    show("the verdict and the command", "*.py")
    show("`affine`, a library that no verdict uses", "affine/**/*.py")
    show("**all**", "**/*.py", aim="4,000")

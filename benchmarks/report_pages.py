"""CPU time of `certify report` beside that of `check`, for a system and a data set of three sizes each.

python benchmarks/report_pages.py [CERTIFICATE ...]    (with certificates, it times those instead)
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from commands import row, run, table
from large_dataset import write_files


def certificates(folder: Path) -> Iterator[tuple[str, Path]]:
    path = folder / "c.json"
    for links in (1, 2, 20):
        run("certify", "lyapunov", "--arm", links, "-o", path)
        yield f"an arm with {2 * links} states", path
        path.unlink()
    for images in (100, 1000, 10_000):
        write_files(folder, images)
        run("certify", "accuracy", folder / "m.onnx", "--data", folder / "uint8.npz", "--eps", "0.15", "-o", path)
        yield f"{images:,} images", path
        path.unlink()


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        given, page = [(Path(each).name, Path(each)) for each in sys.argv[1:]], Path(name) / "page.html"
        table("certificate", "verdict", "check, CPU s", "report, CPU s", "page")
        for label, path in given or certificates(Path(name)):
            checking = run("check", path, "--jobs", 1)
            drawing = run("certify", "report", path, "-o", page, "--jobs", 1)
            seconds = (f"{each.cpu_seconds:.1f}" for each in (checking, drawing))
            row(label, drawing.reports[0]["verdict"], *seconds, f"{page.stat().st_size // 1000} kB")

"""Proves and checks the VNN-COMP suites in ../shared. A run resumes where it was stopped."""

import argparse
import gzip
import json
from collections import Counter
from pathlib import Path

from commands import ROOT, SHARED, add_parts, expected_cases, run
from tables import row, table

from outward_trainer.properties.instance_list import read_instances

SUITES_2021 = ("acasxu", "verivital", "eran", "cifar10_resnet", "oval21")
SUITES_2024 = (
    "cgan",
    "dist_shift",
    "lsnc",
    "ml4acopf",
    "nn4sys",
    "safenlp",
    "tllverifybench",
    "traffic_signs",
    "vit",
    "yolo",
)
SUITES = SUITES_2021 + SUITES_2024


def source_of(name: str) -> Path:
    return SHARED / ("vnncomp2021" if name in SUITES_2021 else "vnncomp2024") / name


def suite(name: str, folder: Path, timeout: float, verbose: bool) -> None:
    source = source_of(name)
    proving = run("certify", "prove", source / "instances.csv", "-o", folder, "--timeout", timeout)
    majority = {
        (source / case["onnx"], source / case["vnnlib"]): case.get("majority") or case["winner"]
        for case in expected_cases(source)
    }
    verdicts, lines, checks, slow, sizes = Counter[str](), [], [], 0, []
    for instance, report in zip(read_instances(source / "instances.csv"), proving.reports, strict=True):
        verdicts[report["verdict"]] += 1
        path, expected = Path(report["path"]), majority[instance.model, instance.spec]
        if report["verdict"] not in ("holds", "violated"):
            lines.append((instance.name, report["verdict"], expected, "", "", ""))
            continue
        searched = float(json.loads(gzip.decompress(path.read_bytes()))["provenance"]["search_seconds"])
        checking = run("check", path, "--model", instance.model, "--spec", instance.spec)
        assert checking.reports[0]["verdict"] == report["verdict"], path
        checks.append(checking)
        sizes.append(path.stat().st_size / 1e6)
        late = checking.seconds > max(1.0, searched / 5)
        slow += late
        if verbose or late or expected != report["verdict"]:
            lines.append(
                (instance.name, report["verdict"], expected, searched, f"{checking.seconds:.2f}", f"{sizes[-1]:.1f}")
            )
    table("instance", "verdict", "competition", "search s", "check s", "MB")
    for line in lines:
        row(*line)
    resumed = sum("resumed" in report["details"] for report in proving.reports)
    print(f"\n{name}: {dict(verdicts)}; proved and checked in {proving.seconds:.1f} s ({resumed} resumed)")
    if not verdicts["unproven"]:
        print(f"checked again, as one folder, in {run('check', folder).seconds:.1f} s")
    if not checks:
        return
    seconds, megabytes = max(c.seconds for c in checks), max(c.megabytes for c in checks)
    print(f"one at a time: at most {seconds:.2f} s, {megabytes:.0f} MB of memory")
    print(f"and {max(sizes):.1f} MB on disk; {slow} took over both 1 s and a fifth of their search")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_parts(parser, SUITES)
    parser.add_argument("--timeout", type=float, default=120, metavar="S", help="for each instance (default: 120)")
    parser.add_argument("--all", action="store_true", help="list each instance, and not only those of note")
    parser.add_argument("-o", "--output", type=Path, default=ROOT / "build" / "networks")
    options = parser.parse_args()
    for name in options.parts:
        suite(name, options.output / name, options.timeout, options.all)

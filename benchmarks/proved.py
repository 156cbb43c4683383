"""Gives certificates to `check` and to `check-proved`, which `make proved` builds. Those already made are kept."""

import argparse
import sys
import tomllib
from collections import Counter
from itertools import count, cycle
from pathlib import Path

import numpy as np
from commands import ROOT, SHARED, add_parts, expected_cases, run
from tables import row, table

from outward.certificate.document import parse_certificate, read_certificate_text
from outward.kernel.proof.shape import SPLIT
from outward_trainer.lyapunov import arm, write_system
from outward_trainer.properties.instance_list import read_instances

FOLDER = ROOT / "build" / "proved"
SPLITTING = {"oval21": "vnncomp2021", "eran": "vnncomp2021", "safenlp": "vnncomp2024"}
CONTINUOUS_PLANTS = ("basics", "scale", "rare", "disturbance", "attraction")
HEADINGS = ("certificate", "check", "seconds (of CPU)", "check-proved", "seconds (of CPU)")
LIMIT = 300  # seconds for one certificate


def both(label: str, path: Path, *demands: object) -> None:
    cells = []
    for program in ("check", "check-proved"):
        result = run(program, path, *demands, *("--timeout", LIMIT) * path.is_file())
        verdicts = Counter(report["verdict"] for report in result.reports)
        reason = next((report["reason"] for report in result.reports if report["verdict"] in ("error", "unproven")), "")
        found = ", ".join(f"{number} {verdict}" if path.is_dir() else verdict for verdict, number in verdicts.items())
        cells += [f"{found} ({reason[-160:]})" if reason else found, f"{result.seconds:.1f} ({result.cpu_seconds:.1f})"]
    row(label, *cells)


def made(path: Path, *arguments: object) -> bool:
    """Whether there is a certificate at `path`, once `certify` has had its turn."""
    if not path.exists():
        run("certify", *arguments, "-o", path)
    return path.exists()


def neuron_splits(path: Path) -> int:
    """How many a certificate has, if it holds."""
    if run("check", path).reports[0]["verdict"] != "holds":
        return 0
    certificate = parse_certificate(read_certificate_text(path))
    inputs = certificate.claim.obligations[0].terms.graph.input.size
    return sum(int((proof.arguments[proof.actions == SPLIT] >= inputs).sum()) for proof in certificate.proofs)


def networks(options: argparse.Namespace) -> None:
    table(*HEADINGS)
    run("certify", "prove", SHARED / "vnncomp2021" / "acasxu" / "instances.csv", "-o", FOLDER / "acasxu")
    both("ACAS Xu", FOLDER / "acasxu")
    for suite, year in SPLITTING.items():
        for number, instance in enumerate(read_instances(SHARED / year / suite / "instances.csv")):
            path = FOLDER / f"{suite}{number}.json.gz"
            rectified = "sigmoid" not in instance.model.name.lower()
            proved = rectified and made(path, "prove", instance.model, instance.spec, "--timeout", 30)
            if proved and (splits := neuron_splits(path)):
                label = f"{suite}, {instance.spec.name}: {splits:,} neuron splits"
                both(label, path, "--model", instance.model, "--spec", instance.spec)
                break
    digits = FOLDER / "digits"
    made(digits, "train", "--method", "ibp", "--data", "digits", "--eps", "0.05")
    both("the digits classifier", digits / "certificate.json", "--model", digits / "model.onnx")


def expected(folder: str) -> list[tuple[Path, dict[str, str]]]:
    return [(SHARED / folder / case["system"], case) for case in expected_cases(SHARED / folder)]


def by_default(system: Path) -> None:
    if made(path := FOLDER / f"{system.stem}.json.gz", "lyapunov", system):
        witness = parse_certificate(read_certificate_text(path)).claim.witness
        both(system.stem + ", neural W" * bool(witness.networks), path, "--system", system)


def systems(options: argparse.Namespace) -> None:
    """Each system by default; those of two states with a polynomial W too; and arms of 8, 12 and 20 states."""
    table(*HEADINGS)
    for system, case in expected("systems"):
        by_default(system)
        path = FOLDER / f"{system.stem}-polynomial.json.gz"
        is_wanted = case["expected"] != "false" and len(tomllib.loads(system.read_text())["states"]) == 2
        if is_wanted and made(path, "lyapunov", system, "--family", "polynomial"):
            both(f"{system.stem}, polynomial W", path, "--system", system)
    for links in (4, 6, 10):
        write_system(arm(links), system := FOLDER / f"arm{2 * links}.toml")
        by_default(system)


def plants(options: argparse.Namespace) -> None:
    table(*HEADINGS)
    for system, case in expected("plants"):
        if case["expected"] == "holds" and case["needs"] in CONTINUOUS_PLANTS:
            by_default(system)


def forgeries(options: argparse.Namespace) -> None:
    sys.path.append(str(ROOT / "tests"))
    from soundness.planted import PLANTED
    from two_checkers import compare, wrong

    counts, left = Counter[tuple[str, str, str]](), list[str]()
    with np.errstate(all="ignore"):
        for seed, kind in zip(count(), cycle(PLANTED)):
            if counts.total() >= options.count:
                break
            found, reasons = compare(kind, seed, forgeries=12)
            counts, left = counts + found, left + reasons
    table("the claim", "check", "check-proved", "certificates")
    for verdicts, number in sorted(counts.items()):
        row(*verdicts, f"{number:,}")
    print(f"\n{counts.total():,} certificates, {wrong(counts)} wrong verdicts; {len(left)} that only `check` accepts")
    print(*left, sep="\n")
    sys.exit(bool(wrong(counts)))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (networks, systems, plants, forgeries)}
    parser = argparse.ArgumentParser(description=__doc__)
    add_parts(parser, parts)
    parser.add_argument("--count", type=int, default=10_000, metavar="N", help="certificates, for `forgeries`")
    options = parser.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name in options.parts:
        parts[name](options)

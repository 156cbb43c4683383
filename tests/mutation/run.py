"""Mutation testing of the checker. It fails on any survivor that `harmless.toml` does not explain.

pytest collects once, from a copy under build/. Each mutant then lives in the memory of one forked process, which runs
the tests that reach its statement until one fails.
"""

import argparse
import ast
import math
import os
import re
import shutil
import sys
import tomllib
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from campaign import HUNG, Campaign
from mutants import functions_of, mutants

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
COPY = ROOT / "build/mutation"
PYTEST = ["-qq", "--tb=short", "--assert=plain", "--capture=sys", "-p", "no:cacheprovider", "-W", "ignore"]
PYTEST += ["-p", "_hypothesis_pytestplugin", "--disable-plugin-autoload"]


def copy_the_project():
    shutil.rmtree(COPY, ignore_errors=True)
    for folder in ("checker", "trainer", "tests"):
        shutil.copytree(ROOT / folder, COPY / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "docs", "examples", "proofs"):
        (COPY / name).symlink_to(ROOT / name)
    os.chdir(COPY)
    sys.path[:0] = [str(COPY / "checker"), str(COPY / "trainer")]


def matching(scope, pattern):
    """The mutants of the functions whose 'FILE FUNCTION' has the pattern in it."""
    for file, part in scope.items():
        source = (ROOT / "checker/outward" / file).read_text()
        names = {name for name, _ in functions_of(ast.parse(source)) if re.search(pattern, f"{file} {name}")}
        if names:
            found = mutants(file, source, part.get("only", ".*"), part.get("skip", ()))
            yield from (mutant for mutant in found if mutant.function in names)


def explained():
    groups = tomllib.loads((HERE / "harmless.toml").read_text())["harmless"]
    return {
        f"{place}: {change}" for group in groups if group.pop("because") for place in group for change in group[place]
    }


def summarise(chosen, killers, harmless):
    """Prints the table, and returns the survivors that nothing explains."""
    rows = defaultdict(Counter)
    for mutant in chosen:
        fate = "killed" if killers.get(mutant.name) else "harmless" if mutant.name in harmless else "unexplained"
        for row in (mutant.file, f"total of {Path(mutant.file).parts[0]}", "total of all"):
            rows[row].update(["mutants", fate] + ["by a limit"] * (killers.get(mutant.name) == HUNG))
        if fate == "killed" and mutant.name in harmless:
            print(f"listed as harmless, but killed: {mutant.name}")
    columns = ["mutants", "killed", "by a limit", "harmless", "unexplained"]
    print(" " * 48, *(f"{column:>12}" for column in columns))
    for row in sorted(rows, key=lambda row: (row.startswith("total"), row == "total of all")):
        print(f"{row:48}", *(f"{rows[row][column]:12}" for column in columns))
    return [mutant for mutant in chosen if not killers.get(mutant.name) and mutant.name not in harmless]


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for 'FILE FUNCTION'")
    parser.add_argument("--change", default="", help="a regular expression for the change")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--list", action="store_true", help="print the mutants, and run nothing")
    parser.add_argument("--unsettled", action="store_true", help="leave out those killed last time or listed harmless")
    parser.add_argument("--seconds", type=float, default=math.inf, help="spend about this long on a mutant at most")
    return parser.parse_args()


def main():
    options = parse_options()
    scope, harmless = tomllib.loads((HERE / "scope.toml").read_text()), explained()
    found = list(matching(scope, options.pattern))
    for name in sorted(harmless - {mutant.name for mutant in found}):
        if re.search(options.pattern, name.partition(":")[0]):
            print(f"listed as harmless, but no longer a mutant: {name}")
    found = [mutant for mutant in found if re.search(options.change, mutant.change)]
    if not found:
        sys.exit("no mutant matches")
    campaign = Campaign(scope, found, COPY.parent, options.jobs, options.seconds)
    if options.unsettled:
        campaign.chosen = [m for m in found if not campaign.killers.get(m.name) and m.name not in harmless]
    if options.list:
        print(*(f"line {m.line}: {m.name}" for m in campaign.chosen), f"{len(campaign.chosen)} mutants", sep="\n")
        return 0
    files = {f"tests/{test.split('::')[0]}" for mutant in campaign.chosen for test in scope[mutant.file]["tests"]}
    if files:
        copy_the_project()
        os.environ["HYPOTHESIS_PROFILE"] = "mutation"
        if pytest.main([*PYTEST, *sorted(files)], [campaign]):
            return 2
    unexplained = summarise(found, campaign.killers, harmless)
    for mutant in unexplained:
        tests = " the tests that there was time for" * (mutant.name in campaign.cut_short)
        print(f"survived{tests}, line {mutant.line}: {mutant.name}")
    print(f"{sum(os.times()[:4]):.0f} s of CPU")
    return bool(unexplained)


if __name__ == "__main__":
    sys.exit(main())

"""Mutation testing of the checker. It fails on any survivor that `harmless.toml` does not explain.

pytest collects once, from a copy under build/. Each mutant then lives in the memory of one forked process, which runs
the tests that reach its lines until one fails.
"""

import argparse
import gc
import importlib
import json
import multiprocessing
import os
import re
import resource
import shutil
import sys
import time
import tomllib
from collections import Counter, defaultdict
from functools import cached_property, reduce
from multiprocessing.connection import wait
from pathlib import Path

import pytest
from _pytest.runner import runtestprotocol
from hypothesis import given
from hypothesis import strategies as st
from mutants import mutants

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
COPY = ROOT / "build/mutation"
KILLERS = ROOT / "build/mutation-killers.json"  # which test killed each mutant last time; it is tried first
MOST_SECONDS, MOST_BYTES = 30, 2**33
HUNG = "a limit on time or memory"


def install(mutant):
    """Swaps the function's code, so that every module that has imported it sees the change."""
    module = importlib.import_module("outward." + mutant.file.removesuffix(".py").replace("/", "."))
    code = compile(mutant.source, module.__file__, "exec")
    for name in mutant.function.split("."):
        code = next(inner for inner in code.co_consts if getattr(inner, "co_name", None) == name)
    function = reduce(getattr, mutant.function.split("."), module)
    function = function.func if isinstance(function, cached_property) else getattr(function, "fget", function)
    function.__code__ = code


def passes(test, following):
    return not any(report.failed for report in runtestprotocol(test, log=False, nextitem=following))


def first_failure(mutant, tests):
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    install(mutant)
    return next((a.nodeid for a, b in zip(tests, [*tests[1:], None], strict=False) if not passes(a, b)), "")


def survey(tests):
    """For each test: whether it passes, its seconds, and the checker's lines that it runs."""
    found, folder, lines = {}, f"{COPY}/checker/outward/", set()

    def note(frame, event, argument):
        lines.add((frame.f_code.co_filename.removeprefix(folder), frame.f_lineno))
        return note

    for test, following in zip(tests, [*tests[1:], None], strict=True):
        start, lines = time.process_time(), set()
        sys.settrace(lambda frame, *_: note if frame.f_code.co_filename.startswith(folder) else None)
        passed = passes(test, following)
        sys.settrace(None)
        found[test.nodeid] = passed, time.process_time() - start, lines
    return found


def forked(work, *arguments):
    reader, writer = multiprocessing.Pipe(False)
    process = multiprocessing.get_context("fork").Process(target=lambda: writer.send(work(*arguments)))
    process.start()
    writer.close()
    return reader, process


def result(reader, process):
    try:
        return reader.recv()
    except EOFError:
        process.join()
        if process.exitcode >= 0:
            raise RuntimeError("a worker failed outside any test") from None
        return HUNG
    finally:
        process.join()


class Campaign:
    """A pytest plugin that takes the place of its loop over the tests."""

    def __init__(self, scope, chosen, jobs):
        self.scope, self.chosen, self.jobs = scope, chosen, jobs
        self.killers = json.loads(KILLERS.read_text()) if KILLERS.exists() else {}
        self.kills = defaultdict(Counter)

    def pytest_runtestloop(self, session):
        assert not session.testsfailed, "some tests cannot be collected"
        assert Path(sys.modules["outward"].__file__).is_relative_to(COPY)
        own = {
            file: [test for test in session.items if test.nodeid.removeprefix("tests/").startswith((*part["tests"],))]
            for file, part in self.scope.items()
        }
        given(st.floats(), st.integers())(lambda x, n: None)()  # Hypothesis is slow to start
        gc.freeze()
        self.survey = result(*forked(survey, list(dict.fromkeys(test for tests in own.values() for test in tests))))
        failing = [name for name, (passed, _, _) in self.survey.items() if not passed]
        assert not failing, f"these tests fail with no mutant: {failing}"
        waiting, running = self.chosen[::-1], {}
        while waiting or running:
            while waiting and len(running) < self.jobs:
                mutant = waiting.pop()
                reader, process = forked(first_failure, mutant, self.ordered(mutant, own[mutant.file]))
                running[reader] = mutant, process
            for reader in wait(list(running)):
                mutant, process = running.pop(reader)
                killer = self.killers[mutant.name] = result(reader, process)
                self.kills[mutant.file, mutant.function][killer] += 1
                KILLERS.write_text(json.dumps(self.killers, ensure_ascii=False, indent=0))
        return True

    def ordered(self, mutant, tests):
        lines, kills = {(mutant.file, line) for line in mutant.lines}, self.kills[mutant.file, mutant.function]

        def promise(test):
            return test.nodeid != self.killers.get(mutant.name), not kills[test.nodeid], self.survey[test.nodeid][1]

        return sorted((test for test in tests if not lines.isdisjoint(self.survey[test.nodeid][2])), key=promise)


def copy_the_project():
    shutil.rmtree(COPY, ignore_errors=True)
    for folder in ("checker", "trainer", "tests"):
        shutil.copytree(ROOT / folder, COPY / folder, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", COPY)
    os.chdir(COPY)
    sys.path[:0] = [str(COPY / "checker"), str(COPY / "trainer")]


def explained():
    groups = tomllib.loads((HERE / "harmless.toml").read_text())["harmless"]
    return {
        f"{place}: {change}" for group in groups if group.pop("because") for place in group for change in group[place]
    }


def summarise(chosen, killers, harmless):
    """Prints the table, and returns the survivors that nothing explains."""
    rows = defaultdict(Counter)
    for mutant in chosen:
        fate = "killed" if killers[mutant.name] else "harmless" if mutant.name in harmless else "unexplained"
        for row in (mutant.file, f"total of {Path(mutant.file).parts[0]}", "total of all"):
            rows[row].update(["mutants", fate] + ["by a limit"] * (killers[mutant.name] == HUNG))
        if fate == "killed" and mutant.name in harmless:
            print(f"listed as harmless, but killed: {mutant.name}")
    columns = ["mutants", "killed", "by a limit", "harmless", "unexplained"]
    print(" " * 32, *(f"{column:>12}" for column in columns))
    for row in sorted(rows, key=lambda row: (row.startswith("total"), row == "total of all")):
        print(f"{row:32}", *(f"{rows[row][column]:12}" for column in columns))
    return [mutant for mutant in chosen if not killers[mutant.name] and mutant.name not in harmless]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for 'FILE FUNCTION: CHANGE'")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--unsettled", action="store_true", help="leave out those killed last time or listed harmless")
    options = parser.parse_args()
    copy_the_project()
    scope, harmless, chosen = tomllib.loads((HERE / "scope.toml").read_text()), explained(), []
    for file, part in scope.items():
        chosen += mutants(file, Path("checker/outward", file).read_text(), part.get("only", ".*"), part.get("skip", ()))
    for name in sorted(harmless - {mutant.name for mutant in chosen}):
        print(f"listed as harmless, but no longer a mutant: {name}")
    campaign = Campaign(scope, [mutant for mutant in chosen if re.search(options.pattern, mutant.name)], options.jobs)
    if options.unsettled:
        campaign.chosen = [m for m in campaign.chosen if not campaign.killers.get(m.name) and m.name not in harmless]
    if not campaign.chosen:
        parser.error("no mutant matches")
    files = {f"tests/{test.split('::')[0]}" for mutant in campaign.chosen for test in scope[mutant.file]["tests"]}
    campaign.scope = {mutant.file: scope[mutant.file] for mutant in campaign.chosen}
    os.environ["HYPOTHESIS_PROFILE"] = "mutation"
    if pytest.main(["-qq", "--tb=no", "--assert=plain", "-p", "no:cacheprovider", *sorted(files)], [campaign]):
        return 2
    unexplained = summarise(campaign.chosen, campaign.killers, harmless)
    for mutant in unexplained:
        print(f"survived, line {mutant.lines[0]}: {mutant.name}")
    print(f"{sum(os.times()[:4]):.0f} s of CPU")
    return bool(unexplained)


if __name__ == "__main__":
    sys.exit(main())

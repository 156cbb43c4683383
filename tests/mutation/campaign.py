"""Chooses the tests that each mutant meets, and their order."""

import gc
import hashlib
import importlib
import json
import os
import sys
from collections import Counter
from contextlib import suppress
from functools import cache
from multiprocessing.connection import wait
from pathlib import Path

from hypothesis import given, is_hypothesis_test
from hypothesis import strategies as st
from workers import Worker, first_failure, module_of, stopping_at_once, survey

HUNG = "a limit on time or memory"
PATIENCE, GRACE = 5, 0.5  # a test may take PATIENCE times its usual CPU seconds, and GRACE more
OVERHEAD = 0.002  # the seconds that it costs to start any test


def load(path):
    return json.loads(path.read_text()) if path.exists() else {}


def save(path, data):
    path.with_suffix(".new").write_text(json.dumps(data, ensure_ascii=False))
    path.with_suffix(".new").replace(path)


@cache
def digest(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:12]


def version(file):
    return f"{file} {digest(f'checker/outward/{file}')}"


class Campaign:
    """A pytest plugin that takes the place of its loop over the tests.

    A survey finds which statements each test runs. It is kept until the test's file or the mutated file changes. An
    old survey can at worst spare a mutant: no test counts as a killer until it has passed in this run with no mutant.
    """

    def __init__(self, scope, chosen, folder, jobs, seconds):
        self.scope, self.chosen, self.jobs, self.seconds = scope, chosen, jobs, seconds
        self.paths = folder / "mutation-killers.json", folder / "mutation-survey.json"
        self.killers, self.survey = map(load, self.paths)  # a mutant's last killer is tried first
        self.passed, self.timed = set(), set()  # the tests that have passed with no mutant; those that did so alone
        self.tries, self.kills, self.cut_short = Counter(), Counter(), set()

    def pytest_runtestloop(self, session):
        assert not session.testsfailed, "some tests cannot be collected"
        assert Path(sys.modules["outward"].__file__).is_relative_to(Path.cwd())
        self.tests = {
            file: [test for test in session.items if test.nodeid.removeprefix("tests/").startswith((*part["tests"],))]
            for file, part in self.scope.items()
        }
        for function in {test.function for test in session.items if is_hypothesis_test(test.function)}:
            function.hypothesis.inner_test = stopping_at_once(function.hypothesis.inner_test)
        files = dict.fromkeys(mutant.file for mutant in self.chosen)
        for file in files:
            module_of(file)
        self.warm_up([])
        self.update_survey(files)
        self.warm_up(test for file in files for test in self.tests[file])
        try:
            self.run_mutants()
        finally:
            save(self.paths[0], self.killers)
        return True

    def warm_up(self, tests):
        """Does once what each worker would otherwise do again."""
        for name in dict.fromkeys(name for test in tests for name in self.survey[test.nodeid]["imports"]):
            with suppress(ImportError):  # some modules are made at run time
                importlib.import_module(name)
        given(st.floats(), st.integers(), st.text())(lambda x, n, text: None)()
        gc.collect()
        gc.freeze()
        gc.set_threshold(100_000)

    def update_survey(self, files):
        def is_known(test, file):
            entry = self.survey.get(test.nodeid)
            return entry and entry["digest"] == digest(test.path) and version(file) in entry["reaches"]

        tests = dict.fromkeys(test for file in files for test in self.tests[file] if not is_known(test, file))
        if not tests:
            return
        probed = [file for file, own in self.tests.items() if not tests.keys().isdisjoint(own)]
        found = Worker(survey, list(tests), probed).finish().messages
        for test, (seconds, reached, imports) in zip(tests, found, strict=False):
            reaches = {version(file): lines for file, lines in reached.items()}
            entry = {"digest": digest(test.path), "seconds": seconds, "reaches": reaches, "imports": imports}
            self.survey[test.nodeid] = entry
            self.passed.add(test)
        save(self.paths[1], self.survey)
        assert len(found) == len(tests), f"{list(tests)[len(found)].nodeid} fails with no mutant"

    def cost(self, test):
        return self.survey[test.nodeid]["seconds"] + OVERHEAD

    def limit(self, test):
        return PATIENCE * self.cost(test) + GRACE

    def run_mutants(self):
        waiting, running = self.chosen[::-1], {}
        while waiting or running:
            while waiting and len(running) < self.jobs:
                mutant = waiting.pop()
                if tests := self.ordered(mutant):
                    running[Worker(first_failure, mutant, tests, [*map(self.limit, tests)])] = mutant, tests
                else:
                    self.killers[mutant.name] = ""
            if running:
                wait([worker.process.sentinel for worker in running], timeout=0.5)
            for worker in [worker for worker in running if worker.listen()]:
                mutant, tests = running.pop(worker)
                if not self.settle(mutant, tests, worker):
                    waiting.append(mutant)
                elif len(waiting) % 100 == 0:
                    save(self.paths[0], self.killers)

    def settle(self, mutant, tests, worker):
        """Records the mutant's fate, unless it was held to a limit that proves too short."""
        count = worker.messages[-1]
        killer = tests[count] if count < len(tests) else None
        if killer and killer not in (self.timed if worker.overran else self.passed):
            before = self.limit(killer)
            self.control(killer)
            if worker.overran and self.limit(killer) > 1.2 * before:
                return False
        self.killers[mutant.name] = HUNG if worker.overran else killer.nodeid if killer else ""
        self.tries.update((place, test) for place in places(mutant) for test in tests[: count + 1])
        self.kills.update((place, killer) for place in places(mutant))
        return True

    def control(self, test):
        """Runs the test alone with no mutant. Alone it may be slower, since no other test has filled a cache."""
        start = sum(os.times()[2:4])
        assert Worker(first_failure, None, [test], [0]).finish().messages == [0, 1], f"{test.nodeid} fails alone"
        entry = self.survey[test.nodeid]
        entry["seconds"] = max(entry["seconds"], sum(os.times()[2:4]) - start)
        self.passed.add(test)
        self.timed.add(test)

    def ordered(self, mutant):
        """The tests that run the mutant's statement, with the likeliest to kill it per second first."""
        file, rank, cases = version(mutant.file), {}, Counter()

        def seconds_per_kill(test):
            chance = 0.3
            for place in places(mutant):  # each estimate is the prior of the next
                chance = (self.kills[place, test] + 2 * chance) / (self.tries[place, test] + 2)
            return self.cost(test) * (1.1 - chance) / chance  # a test that kills usually stops early

        tests = [t for t in self.tests[mutant.file] if mutant.statement in self.survey[t.nodeid]["reaches"][file]]
        for test in sorted(tests, key=seconds_per_kill):
            cases[test.function] += 1  # where one case of a test has passed, the next is likely to
            rank[test] = test.nodeid != self.killers.get(mutant.name), seconds_per_kill(test) * cases[test.function]
        affordable, left = [], self.seconds
        for test in sorted(tests, key=rank.get):
            if not affordable or self.cost(test) <= left:
                affordable.append(test)
                left -= self.cost(test)
        if len(affordable) < len(tests):
            self.cut_short.add(mutant.name)
        return affordable


def places(mutant):
    return mutant.file, (mutant.file, mutant.function), (mutant.file, mutant.statement)

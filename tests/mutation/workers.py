"""What happens in a forked process: functions of the checker are replaced in its memory, and tests are run."""

import __future__

import ast
import importlib
import inspect
import multiprocessing
import os
import resource
import shutil
import signal
import sys
import tempfile
import time
from contextlib import suppress
from functools import cached_property, wraps
from itertools import zip_longest
from pathlib import Path

import pytest
from _pytest.tmpdir import tmppath_result_key
from hypothesis.errors import HypothesisException
from mutants import functions_of, heading

MOST_BYTES = 2**33


def module_of(file):
    return importlib.import_module("outward." + file.removesuffix(".py").replace("/", ".").removesuffix(".__init__"))


def install(file, name, source):
    """Swaps the function's code, so that every module that has imported it sees the change."""
    function = module = module_of(file)
    for part in name.split("."):
        function = vars(function)[part]
    function = function.func if isinstance(function, cached_property) else getattr(function, "fget", function)
    function, tree = inspect.unwrap(function), ast.parse(source)
    if function.__closure__:  # `super()` needs one, and a mutant must keep it even if it drops the call
        tree.body[0].body[0].body += ast.parse("__class__").body
    code = compile(tree, module.__file__, "exec", __future__.annotations.compiler_flag)
    for part in name.split("."):
        code = next(inner for inner in code.co_consts if getattr(inner, "co_name", None) == part)
    function.__code__ = code


class Falsified(BaseException):
    """Hypothesis lets this through, where it would replay and print the example of an ordinary error."""


def stopping_at_once(body):
    @wraps(body)
    def run(*arguments, **keywords):
        try:
            return body(*arguments, **keywords)
        except HypothesisException:  # such as an assumption that is not met
            raise
        except Exception as error:
            raise Falsified from error

    return run


def passes(test, following):
    """Pytest's own steps, without its report: to describe a failure costs more than most tests do."""
    test.stash.setdefault(tmppath_result_key, {})  # the teardown of `tmp_path` reads what the report would have left
    try:
        with suppress(pytest.skip.Exception, pytest.xfail.Exception):
            test.ihook.pytest_runtest_setup(item=test)
            test.ihook.pytest_runtest_call(item=test)
        test.ihook.pytest_runtest_teardown(item=test, nextitem=following)
    except BaseException:
        return False
    return True


def first_failure(send, mutant, tests, limits):
    """Sends how many tests have passed, before each test and once all have. With no mutant it is a control."""
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    if mutant:
        install(mutant.file, mutant.function, mutant.source)
    os.register_at_fork(after_in_child=lambda: signal.setitimer(signal.ITIMER_PROF, max(limits)))
    for number, (test, following, limit) in enumerate(zip_longest(tests, tests[1:], limits)):
        send(number)
        signal.setitimer(signal.ITIMER_PROF, limit)  # its signal ends the process, even inside C code
        if not passes(test, following):
            return
    send(len(tests))


class Probes(ast.NodeTransformer):
    """Puts `_reached(line)` before each statement. Unlike tracing, that does not slow the rest of the code."""

    def visit(self, node):
        node = self.generic_visit(node)
        return [ast.parse(f"_reached({node.lineno})").body[0], node] if isinstance(node, ast.stmt) else node


def survey(send, tests, files):
    """Sends, for each test: its seconds, the statements that it runs in each file, and the modules that it imports."""
    reached = {file: set() for file in files}
    for file in files:
        module = module_of(file)
        module._reached = reached[file].add
        for name, definition in functions_of(ast.parse(Path(module.__file__).read_text())):
            probed = ast.parse(heading(name) + " pass" * ("." in name))
            (probed.body[0] if "." in name else probed).body = [Probes().generic_visit(definition)]
            install(file, name, probed)
    for test, following in zip_longest(tests, tests[1:]):
        start, modules = time.process_time(), set(sys.modules)
        if not passes(test, following):
            return
        imported = [name for name in sys.modules if name not in modules]
        send((time.process_time() - start, {file: sorted(lines) for file, lines in reached.items()}, imported))
        for lines in reached.values():
            lines.clear()


class Worker:
    """Runs `work(send, *arguments)` in a forked process, with a temporary folder of its own."""

    def __init__(self, work, *arguments):
        self.folder, self.messages = tempfile.mkdtemp(prefix="mutant-"), []
        self.reader, writer = multiprocessing.Pipe(False)
        self.process = multiprocessing.get_context("fork").Process(target=self._run, args=(writer, work, arguments))
        self.process.start()
        writer.close()

    def _run(self, writer, work, arguments):
        os.environ["PYTEST_DEBUG_TEMPROOT"] = self.folder
        os.setpgid(0, 0)
        work(writer.send, *arguments)
        os._exit(0)

    def listen(self):
        """Takes the messages that have come, and says whether the process has ended."""
        ended = self.process.exitcode is not None
        with suppress(EOFError):
            while self.reader.poll():
                self.messages.append(self.reader.recv())
        if ended:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)  # whatever a test started and left behind
            shutil.rmtree(self.folder, ignore_errors=True)
            if self.process.exitcode not in (0, -signal.SIGPROF, -signal.SIGSEGV, -signal.SIGABRT):
                raise RuntimeError(f"a worker ended with status {self.process.exitcode}, which no test caused")
        return ended

    @property
    def overran(self):
        return self.process.exitcode == -signal.SIGPROF

    def finish(self):
        while not self.listen():
            self.process.join(0.05)
        return self

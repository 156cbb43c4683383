"""Runs the extracted checker, and reads its answers. Each method is one theorem of `proofs/coq/theories/Theorems.v`."""

import json
import math
import os
import subprocess
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from outward.errors import require
from outward.proved.statement import Statement
from outward.proved.wire import Numbers, Request

PROGRAM = "outward-proved"
MAX_KIBIBYTES = 2**23
# The extracted code recurses along lists, and so needs a deep stack.
LAUNCH = 'ulimit -s "$(ulimit -H -s)"; ulimit -v "$2" 2>/dev/null; ulimit -t "$1" 2>/dev/null; exec "$0"'


class Outcome(NamedTuple):
    """Of one box."""

    open: int  # how many parts stay open
    grains: int  # at least their fraction of its volume, in 2⁻⁴⁰ths
    step: int  # the first that stays open
    near: list[Fraction]  # the middle of the first part, in its leading inputs


class System(NamedTuple):
    """`system` in Ito.v."""

    candidate: int
    made_from: list[int]
    drift: list[int]
    diffusion: list[list[int]]
    generator: int
    variance: int | None


def program() -> Path:
    """Where `make proved` puts it, unless OUTWARD_PROVED says otherwise."""
    return Path(os.environ.get("OUTWARD_PROVED") or Path(sysconfig.get_path("scripts"), PROGRAM))


def require_built() -> None:
    require(program().is_file(), f"{program()} is not built: run `make proved` in a clone of Outward")


@dataclass(frozen=True)
class Engine:
    # Of CPU time for each run. The program ends with its caller, but not in the middle of one huge multiplication.
    seconds: float | None = None

    def open_parts(self, statement: Statement, measured_inputs: int, hints: bytes) -> list[Outcome]:
        """Theorems `soundness` and `volumes`."""
        written = statement.request("prove")
        written.whole(measured_inputs)
        written += hints
        answers = sorted(self._answer(written), key=lambda answer: answer["box"])
        require([answer["box"] for answer in answers] == list(range(len(statement.boxes))), "a box was not checked")
        return [
            Outcome(each["open"], each["grains"], each["step"], list(map(_number, each["near"]))) for each in answers
        ]

    def is_generator(self, statement: Statement, system: System, guesses: bytes) -> bool:
        """Theorem `generators`."""
        written = statement.request("generator")
        written.whole(system.candidate)
        written.wholes(system.made_from)
        written.wholes(system.drift)
        written.each(system.diffusion, written.wholes)
        written.whole(system.generator, *([False] if system.variance is None else [True, system.variance]))
        written += guesses
        return self._answer(written) is True

    def is_counterexample(self, statement: Statement, point: Numbers) -> bool:
        """Theorem `counterexamples`."""
        written = statement.request("counterexample")
        written.rationals(point)
        return self._answer(written) is True

    def evaluate(self, statement: Statement, point: Numbers, variables: Sequence[int]) -> list[Fraction | None]:
        """Theorem `evaluation`. None where a value may be irrational, or is uncertain."""
        written = statement.request("evaluate")
        written.rationals(point)
        written.wholes(variables)
        return [None if text is None else _number(text) for text in self._answer(written)]

    def _answer(self, written: Request) -> Any:
        limit = "unlimited" if self.seconds is None or self.seconds > 1e9 else str(math.ceil(self.seconds) + 1)
        run = subprocess.run(
            ["sh", "-c", LAUNCH, program().absolute(), limit, str(MAX_KIBIBYTES)], input=written, capture_output=True
        )
        complaint = run.stderr.decode(errors="replace").strip()
        require(run.returncode == 0, f"the proved checker stopped with status {run.returncode}: {complaint}")
        return json.loads(run.stdout)


def _number(text: str) -> Fraction:
    return Fraction(*(int(part, 16) for part in text.split("/")))

"""How every command of `certify` declares a flag: by its name, its `Range` and its meaning."""

import argparse
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from outward.interface.commands import InputError, cores, require
from outward_trainer.options import COUNT, DEFAULT_SECONDS, JOBS, SECONDS, TEXT, Options, Range, one_of, require_in

Parser = argparse._ActionsContainer  # a parser, or a group of its flags
PATH = Range("a path", lambda _: True, Path, "PATH")
ARITHMETIC = one_of(("real", "float32"))
DATA = replace(TEXT, placeholder="PATH")  # not a Path, which would make ./digits the built-in `digits`


def add_flag(parser: Parser, names: str, allowed: Range, meaning: str, default: Any = None, **keywords: Any) -> None:
    """`names` is such as "-o --output". A value outside `allowed` is an InputError that names the flag.

    The help shows `default` unless it is None. `keywords` are argparse's.
    """
    name = names.split()[-1]

    def parse(text: str) -> Any:
        try:
            value = allowed.parse(text)
        except ValueError:
            raise InputError(f"{name} must be {allowed.words}, not {text!r}") from None
        require_in(allowed, name, value)
        return value

    keywords.setdefault("metavar", allowed.placeholder)
    parser.add_argument(*names.split(), type=parse, default=default, help=_with_default(meaning, default), **keywords)


def add_switch(parser: Parser, name: str, meaning: str) -> None:
    parser.add_argument(name, action="store_true", help=meaning)


def add_options(parser: Parser, *kinds: type[Options]) -> None:
    """A flag for each field that `option` made. One that is not given is None, and `given_options` leaves it out."""
    for kind in kinds:
        for entry in fields(kind):
            if entry.metadata:
                meaning = _with_default(entry.metadata["meaning"], entry.default)
                add_flag(parser, "--" + entry.name.replace("_", "-"), entry.metadata["range"], meaning)


def given_options(arguments: argparse.Namespace, *kinds: type[Options]) -> dict[str, Any]:
    names = (entry.name for kind in kinds for entry in fields(kind) if entry.metadata)
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def add_common_flags(parser: Parser) -> None:
    add_switch(parser, "--json", "print one JSON object for each result")
    add_jobs(parser)


def add_jobs(parser: Parser) -> None:
    add_flag(parser, "--jobs", JOBS, "processes; here every core", cores())


def add_search_flags(parser: Parser, timeout: float | None = DEFAULT_SECONDS) -> None:
    """Those of every command that searches for a proof and writes a certificate."""
    add_flag(parser, "-o --output", PATH, "the certificate: .json or .json.gz", required=True)
    add_flag(parser, "--timeout", SECONDS, f"of the search (default: {DEFAULT_SECONDS:g})")
    parser.set_defaults(timeout=timeout)
    add_common_flags(parser)
    add_flag(parser, "--scheduler", TEXT, "of a Dask cluster, to search and check on", metavar="ADDRESS")


def add_system_source(parser: Parser, meaning: str, metavar: str) -> None:
    """The file `source`, or else the built-in arm."""
    source = parser.add_mutually_exclusive_group(required=True)
    add_flag(source, "source", PATH, meaning, nargs="?", metavar=metavar)
    add_flag(source, "--arm", COUNT, "the built-in arm with N links")
    add_flag(parser, "--noise", one_of(("additive", "state", "actuator")), "of the arm (default: additive)")


def given_system(arguments: argparse.Namespace, **of_the_arm: Any) -> Any:
    """What `add_system_source` was given: a path, or the arm's `System`."""
    from outward_trainer.lyapunov import arm

    require(arguments.arm or not arguments.noise, "--noise is for --arm; a file states its own")
    return arm(arguments.arm, arguments.noise or "additive", **of_the_arm) if arguments.arm else arguments.source


def _with_default(meaning: str, default: Any) -> str:
    if default is None:
        return meaning
    return f"{meaning} (default: {','.join(map(str, default)) if isinstance(default, tuple) else default})"

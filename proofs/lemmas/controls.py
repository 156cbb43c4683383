"""Negative controls: a lemma must be refuted once the formula that it is about has been weakened."""

import inspect
import textwrap

import pytest


class Refuted(AssertionError):
    """The statement is false of the code. A solver that gives up raises something else."""


def demand(condition, statement):
    if not condition:
        raise Refuted(statement)


def weaken(monkeypatch, owner, name, old, new):
    """Recompile one function of a module or class, with `old` replaced by `new` in its source."""
    function = getattr(owner, name)
    source, compiled = textwrap.dedent(inspect.getsource(function)), {}
    assert source.count(old) == 1, f"{name} must contain {old!r} once; update this control"
    exec("from __future__ import annotations\n" + source.replace(old, new), function.__globals__, compiled)
    monkeypatch.setattr(owner, name, compiled[function.__name__])


def controls(*rows):
    """A test for rows of (lemma, owner, function's name, old text, new text). Each lemma takes `monkeypatch`."""

    @pytest.mark.parametrize("row", rows, ids=[f"{name}: {old}" for _, _, name, old, _ in rows])
    def test_a_weakened_formula_is_refuted(monkeypatch, row):
        lemma, *change = row
        weaken(monkeypatch, *change)
        with pytest.raises(Refuted):
            lemma(monkeypatch)

    return test_a_weakened_formula_is_refuted

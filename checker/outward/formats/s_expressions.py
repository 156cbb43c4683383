"""Splits text into nested lists that know their line."""

import re
from typing import Any

from outward.errors import InputError

MAX_DEPTH = 200
_COMMENT = re.compile(r";[^\r\n]*")
_INDEX = re.compile(r"\[[^][()]*\]")


class Form(list[Any]):
    """Words and forms between a pair of parentheses."""

    __slots__ = ("line",)
    line: int

    def error(self, message: str) -> InputError:
        return InputError(f"line {self.line}: {message}")


def _one_word(index: re.Match[str]) -> str:
    numbers = ",".join(part.strip() for part in index[0][1:-1].split(","))
    return f" [{numbers}] " + "\n" * (index[0].count("\n") - numbers.count("\n"))


def parse(text: str) -> list[Form]:
    """The forms at the top. An index joins the word before it, so `X [0, 1]` is the one word `X[0,1]`."""
    text = _COMMENT.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    text = _INDEX.sub(_one_word, text)
    top = current = Form()
    stack: list[Form] = []
    for number, line in enumerate(text.replace("(", " ( ").replace(")", " ) ").split("\n"), 1):
        for word in line.split():
            if word == "(":
                stack.append(current)
                current.append(current := Form())
                current.line = number
                if len(stack) > MAX_DEPTH:
                    raise current.error(f"parentheses are nested more than {MAX_DEPTH} deep")
            elif not stack:
                raise InputError(f"line {number}: {word[:40]!r} is outside all parentheses")
            elif word == ")":
                current = stack.pop()
            elif word[0] == "[" and current and isinstance(current[-1], str) and "[" not in current[-1]:
                current[-1] += word
            else:
                current.append(word)
    if stack:
        raise top[-1].error("a parenthesis is never closed")
    return top

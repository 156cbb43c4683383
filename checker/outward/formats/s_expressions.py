"""Splits text into nested lists that know their line."""

import re
from typing import Any

from outward.errors import InputError

MAX_DEPTH = 200
_STRING = r'"(?:[^"\\\n]|\\.)*+"?'  # one that is never closed ends with its line, and no reader accepts it
_COMMENT = re.compile(";.*")
_STRING_OR_COMMENT = re.compile(rf"({_STRING})|;.*")
_BROKEN_INDEX = re.compile(r'\[[^][()"\n]*+\n[^][()"]*+\]')
_WORD = r'[^\s()"[]++(?:\s*+\[[^][()"]*+\])?'
# A form of plain words is one token. Bounds are most of a large file, and repeat, so each is split only once.
_TOKEN = re.compile(rf'\([^()"]*+\)|[()]|{_WORD}|{_STRING}|\S')
_WORDS = re.compile(rf"{_WORD}|\S")


class SExpression(list[Any]):
    """Words and forms between a pair of parentheses."""

    __slots__ = ("line",)
    line: int

    def error(self, message: str) -> InputError:
        return InputError(f"line {self.line}: {message}")


def shown(item: Any) -> str:
    """The start of a word or form, for a message."""
    if isinstance(item, str):
        return repr(item[:40])
    words = [repr(word[:40])[1:-1] if isinstance(word, str) else "(…)" for word in item[:4]]
    return f"({' '.join(words)}{' …' * (len(item) > 4)})"


def parse(text: str) -> list[SExpression]:
    """The forms at the top.

    An index joins the word before it, so `X [0, 1]` is the one word `X[0,1]`. A string is a word that keeps its quotes.
    Comparisons of plain words that are spelled alike are one object, with the line of the first.
    """
    top = current = SExpression()
    stack: list[SExpression] = []
    comparisons: dict[str, SExpression] = {}
    for number, line in enumerate(_lines(text), 1):
        for token in _TOKEN.findall(line) if line else ():
            if stack and token in comparisons:
                current.append(comparisons[token])
            elif token[0] == "(":
                form = SExpression()
                form.line = number
                current.append(form)
                if len(stack) >= MAX_DEPTH:
                    raise form.error(f"parentheses are nested more than {MAX_DEPTH} deep")
                if token == "(":
                    stack.append(current)
                    current = form
                else:
                    form += map(_joined, _WORDS.findall(token[1:-1])) if "[" in token else token[1:-1].split()
                    if token[1] in "<>":
                        comparisons[token] = form
            elif not stack:
                raise InputError(f"line {number}: {token[:40]!r} is outside all parentheses")
            elif token == ")":
                current = stack.pop()
            else:
                current.append(_joined(token) if token[-1] == "]" else token)
    if stack:
        raise top[-1].error("a parenthesis is never closed")
    return top


def _lines(text: str) -> list[str]:
    """Without comments, and with each index on the line where it starts."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    text = _STRING_OR_COMMENT.sub(r"\1", text) if '"' in text else _COMMENT.sub("", text)
    text = _BROKEN_INDEX.sub(lambda match: match[0].replace("\n", " ") + "\n" * match[0].count("\n"), text)
    return text.split("\n")


def _joined(word: str) -> str:
    name, bracket, index = word.partition("[")
    if not index.endswith("]"):
        return word
    return f"{name.rstrip()}{bracket}{','.join(part.strip() for part in index[:-1].split(','))}]"

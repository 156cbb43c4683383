"""Which names a system may use, and how a report prints them. A name must not pass for prose, or for another name."""

import re
import unicodedata
from collections.abc import Collection

from outward.claims.wording import shortened
from outward.errors import require
from outward.kernel.graph.formulas import NAME, RESERVED
from outward.kernel.graph.numbers import DECIMAL

_BLANK = re.compile("[\u115f\u1160\u3164\uffa0]")  # the Hangul fillers: letters to Unicode, and spaces to the eye
# Outside ASCII, a report prints only accented Latin, Greek and Russian letters, and subscript digits, as they are.
_UNFAMILIAR = re.compile("[^ -~\u00c0-\u017e\u00b5\u0391-\u03c9\u03d1\u03d5\u03f5\u0410-\u044f\u2080-\u2089]")
# Among those, the Greek and then the Cyrillic letters that are drawn like another.
_TWINS = str.maketrans(
    "\u0391\u0392\u0395\u0396\u0397\u0399\u039a\u039c\u039d\u039f\u03a1\u03a4\u03a5\u03a7\u03bf"
    "\u0410\u0412\u0415\u041a\u041c\u041d\u041e\u0420\u0421\u0422\u0425\u0430\u0435\u043e\u0440\u0441\u0443\u0445"
    "\u0413\u041f\u0424\u043a\u00b5",
    "ABEZHIKMNOPTYXo" + "ABEKMHOPCTXaeopcyx" + "\u0393\u03a0\u03a6\u03ba\u03bc",
)
_NUMBER_OR_NAME = re.compile(f"{DECIMAL}|({NAME})")  # with numbers, so that the e of 1e3 is no name


def names_in(formula: str) -> list[str]:
    return [name for name in _NUMBER_OR_NAME.findall(formula) if name]


def appearance(name: str) -> str:
    """The same for two names that a report would print alike."""
    return name.translate(_TWINS)


def require_usable(name: str) -> None:
    usable = re.fullmatch(NAME, name) and name[0] != "_" and appearance(name) not in RESERVED
    require(usable, f"{name[:40]!a} cannot be a name: start with a letter, and avoid {', '.join(RESERVED)}")
    if blank := _BLANK.search(name):
        require(False, f"a name holds the invisible character {unicodedata.name(blank[0])}")


def quoted(formula: str, anonymous: Collection[str] = (), length: int = 400) -> str:
    """A formula for the claim's words. The names in `anonymous` are the author's alone, and are given numbers."""
    numbers = {name: f"<network {number}>" for number, name in enumerate(sorted(anonymous), 1)}
    if numbers:
        formula = _NUMBER_OR_NAME.sub(lambda token: numbers.get(token[0], token[0]), formula)
    return shortened(spelt_out(" ".join(formula.split())), length)


def spelt_out(text: str) -> str:
    """With each unfamiliar letter written as its code."""
    return _UNFAMILIAR.sub(lambda letter: ascii(letter[0])[1:-1], text)

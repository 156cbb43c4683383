r"""Sets a formula as MathML, which a browser lays out with no script.

The grammar is that of a system file, with the same precedence. The page's own formulas may also use:

    = < > ∈ ≠       relations                 "words"     text
    x↓k             a subscript               ⟦x⟧         a norm
    \d x, ∇W, ∂W    prefixes                  L W         factors side by side

None of those can occur in a formula that the checker has read, so a user's formula cannot reach them.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

from markupsafe import Markup, escape

from outward.interface.commands import DECIMAL, printable
from outward.interface.graphs import NAME
from outward.interface.systems import quoted

MOST_CHARACTERS = 600  # that are set; the rest of a formula is not even read
COMPACT = 36  # characters of a part that may stay on one line: in a fraction, a root or tall brackets
BREAK = "\n"  # where a line may end. Browsers never break one <math>, so each stretch becomes its own

_TOKEN = re.compile(rf'{DECIMAL}f?|{NAME}[′∗]?|"[^"]*"|\\d|\*\*|[<>]=|\S')
_GREEK_NAMES = "alpha beta gamma delta epsilon zeta eta theta kappa lambda mu nu xi pi rho sigma tau phi chi psi omega"
_LETTERS = dict(zip(_GREEK_NAMES.split(), "αβγδεζηθκλμνξπρστφχψω", strict=True))
_RELATIONS = {"<=": "≤", ">=": "≥"} | {sign: sign for sign in "=<>∈≠"}
_SIGNS = {"+": "+", "-": "−"}
_PREFIXES = {"\\d": "d", "∇": "∇", "∂": "∂"}
_OPENING, _CLOSING = {"(": "(", "[": "[", "⟦": "‖"}, {")": ")", "]": "]", "⟧": "‖"}
_THIN_SPACE = '<mspace width="0.17em"></mspace>'


def typeset(text: str, verbatim: bool = False) -> Markup:
    """With `verbatim`, a name such as theta1 stays as it is written. Text that is no formula is shown as code."""
    tokens, source = _TOKEN.findall(text[:MOST_CHARACTERS]), printable(" ".join(text[:MOST_CHARACTERS].split()))
    cut = len(text) > MOST_CHARACTERS
    note = Markup('<span class="cut"> ⋯ (cut short: {:,} characters in all)</span>').format(len(text)) if cut else ""
    try:
        # A cut may split the last token, and a number such as 1e-5 into three.
        markup = _Typesetter(tokens[:-3] if cut else tokens, verbatim, cut).whole()
    except (_Unreadable, RecursionError):
        return Markup("<code>{}</code>{}").format(source, note)
    lines = "".join(f'<math displaystyle="true">{part}</math>' for part in markup.split(BREAK))
    return Markup('<span class="math" title="{}">{}{}</span>').format(source, Markup(lines), note)


def typeset_risk(decimal: str) -> Markup:
    """A probability as the checker prints it. Its exponent may be longer than any in a formula."""
    digits, _, exponent = decimal.partition("e")
    markup = _scientific(digits, exponent) if exponent else f"<mn>{escape(digits)}</mn>"
    return Markup('<span class="math" title="{}"><math>{}</math></span>').format(decimal, Markup(markup))


def would_look_alike(names: Collection[str]) -> bool:
    """Whether Greek letters and subscripts would make one of two names, such as x1 and x_1."""
    return len({_letters_and_subscript(name) for name in {*names, "pi"}}) < len({*names, "pi"})


def _letters_and_subscript(name: str) -> tuple[str, str]:
    parts = re.fullmatch("([^\\W\\d_]+?)_?([0-9₀-₉]{1,9})", name[:40])
    stem, subscript = parts.groups() if parts and len(name) < 40 else (name, "")
    return _LETTERS.get(stem, stem), subscript.translate(str.maketrans("₀₁₂₃₄₅₆₇₈₉", "0123456789"))


class _Unreadable(Exception):
    pass


class _Part(NamedTuple):
    markup: str
    inner: str | None = None  # the same without its brackets, if it is all in round ones
    is_product: bool = False  # a number such as 2×10⁻⁵, which needs brackets under a power or after a slash

    def unbroken(self) -> str:
        """For a place that groups it anyway, such as an exponent."""
        return _row(self.markup if self.inner is None else self.inner)

    def grouped(self) -> str:
        return _row(f"<mo>(</mo>{self.markup}<mo>)</mo>") if self.is_product else self.markup


def _row(markup: str) -> str:
    return f"<mrow>{markup.replace(BREAK, '')}</mrow>"


def _between(sign: str) -> str:
    return f'<mo form="infix">{escape(sign)}</mo>{BREAK}'


def _flat(bracket: str) -> str:
    return f'<mo stretchy="false" lspace="0" rspace="0">{bracket}</mo>' if bracket else ""


class _Typesetter:
    """Recursive descent. If the formula was `cut`, it may end anywhere, and what is open stays open."""

    def __init__(self, tokens: list[str], verbatim: bool, cut: bool) -> None:
        self.tokens, self.verbatim, self.cut, self.place = tokens, verbatim, cut, 0

    @property
    def token(self) -> str:
        return self.tokens[self.place] if self.place < len(self.tokens) else ""

    def next(self) -> str:
        token, self.place = self.token, self.place + 1
        return token

    def is_compact(self, start: int) -> bool:
        """Whether all that was read since `start` is short, and whole."""
        whole = self.place < len(self.tokens) or not self.cut
        return whole and sum(map(len, self.tokens[start : self.place])) <= COMPACT

    def whole(self) -> str:
        markup = self.clauses()
        if self.token:
            raise _Unreadable
        return markup

    def clauses(self) -> str:
        """Relations, logic and lists only put signs between sums, so they need no precedence of their own."""
        markup = self.sum()
        while True:
            if self.token in _RELATIONS:
                markup += _between(_RELATIONS[self.next()])
            elif self.token in ("and", "or"):
                markup += f'<mo form="infix" lspace="0.6em" rspace="0.6em">{self.next()}</mo>{BREAK}'
            elif self.token in (",", ";"):
                markup += _between(self.next())
            else:
                return markup
            markup += self.sum()

    def sum(self) -> str:
        markup = self.product()
        while self.token in _SIGNS:
            markup += _between(_SIGNS[self.next()]) + self.product()
        return markup

    def product(self) -> str:
        start, left = self.place, self.signed()
        while self.token in ("*", "/") or self.starts_factor():
            after_number = re.fullmatch(f"-?{DECIMAL}", "".join(self.tokens[start : min(self.place, start + 3)]))
            left_is_compact = self.is_compact(start)
            operator = self.next() if self.token in ("*", "/") else ""
            # 2x needs no dot. Without one, 2·3 or 2·−x would read as something else.
            needs_dot = not (after_number and self.starts_factor())
            middle, right = self.place, self.signed()
            if operator == "/" and left_is_compact and self.is_compact(middle):
                left = _Part(f"<mfrac>{left.unbroken()}{right.unbroken()}</mfrac>")
            elif operator == "/":
                left = _Part(left.markup + _between("/") + right.grouped())
            elif operator and needs_dot:
                left = _Part(f'{left.markup}<mo lspace="0.1em" rspace="0.1em">⋅</mo>{BREAK}{right.markup}')
            else:
                left = _Part(left.markup + _THIN_SPACE + right.markup)
        return left.markup

    def starts_factor(self) -> bool:
        token = self.token
        is_name = bool(re.match(NAME, token)) and token not in ("and", "or")
        return is_name or token in _OPENING or token in _PREFIXES or token.startswith('"')

    def signed(self) -> _Part:
        if self.token in _SIGNS:
            return _Part(f'<mo form="prefix">{_SIGNS[self.next()]}</mo>{self.signed().markup}')
        part = self.atom()
        if self.token == "↓":
            self.next()
            part = _scripted("msub", part, self.atom())
        if self.token == "**":
            self.next()
            part = _scripted("msup", part, self.signed())
        return part

    def atom(self) -> _Part:
        if self.token in _OPENING:
            return self.brackets()
        token = self.next()
        if not token and self.cut:
            return _Part("")
        if token in _PREFIXES:
            gap = _THIN_SPACE * (len(_letters_and_subscript(self.token)[0]) > 1)  # d angle, and not dangle
            return _Part(f'<mi mathvariant="normal">{_PREFIXES[token]}</mi>{gap}{self.atom().markup}')
        if len(token) > 1 and token.startswith('"'):
            return _Part(f"<mtext>{escape(printable(token[1:-1]))}</mtext>")
        if re.match(DECIMAL, token):
            return _number(token)
        if not re.match(NAME, token):
            raise _Unreadable
        return self.call(token) if self.token in ("(", "[") else _Part(self.name(token))

    def call(self, name: str) -> _Part:
        start, arguments = self.place, self.brackets()
        if name == "sqrt" and self.is_compact(start):
            return _Part(f"<msqrt>{arguments.unbroken()}</msqrt>")
        if name == "abs" and self.is_compact(start):
            return _Part(_row(f'<mo form="prefix">|</mo>{arguments.unbroken()}<mo form="postfix">|</mo>'))
        output = self.brackets().markup if self.token == "[" else ""  # one of a network's
        return _Part(self.name(name) + arguments.markup + output)

    def brackets(self) -> _Part:
        """The two need not match, as in the range (0, 1]."""
        start, opening, inner = self.place, _OPENING[self.next()], self.clauses()
        if self.token not in _CLOSING and (self.token or not self.cut):
            raise _Unreadable
        closing = _CLOSING.get(self.next(), "")
        if self.is_compact(start) and "<mfrac>" in inner:
            markup = _row(f'<mo form="prefix">{opening}</mo>{inner}<mo form="postfix">{closing}</mo>')
        else:
            markup = _flat(opening) + inner + _flat(closing)
        markup = markup.replace(BREAK, "") if self.is_compact(start) else markup
        return _Part(markup, inner if opening + closing == "()" else None)

    def name(self, token: str) -> str:
        name = token.rstrip("′∗")
        letters, subscript = (name, "") if self.verbatim else _letters_and_subscript(name)
        markup = f"<mi>{escape(letters if letters in 'ℓ𝔼ℙ' else quoted(letters, length=40))}</mi>"
        markup = f"<msub>{markup}<mn>{subscript}</mn></msub>" if subscript else markup
        if token.endswith("∗"):
            return f"<msup>{markup}<mo>∗</mo></msup>"
        return markup + '<mo lspace="0" rspace="0">′</mo>' * token.endswith("′")


def _number(token: str) -> _Part:
    """With all of its digits. A float32, such as 0.7f, is left as it is."""
    digits, _, exponent = token.lower().partition("e")
    if not exponent or token.endswith("f"):
        return _Part(f"<mn>{token}</mn>")
    return _Part(_scientific(digits, exponent), is_product=True)


def _scientific(digits: str, exponent: str) -> str:
    power = f"<msup><mn>10</mn><mn>{str(int(exponent)).replace('-', '−')}</mn></msup>"
    return f'<mn>{escape(digits)}</mn><mo lspace="0.1em" rspace="0.1em">×</mo>{power}'


def _scripted(tag: str, base: _Part, script: _Part) -> _Part:
    """The script goes on the base's last stretch, which ends in its closing bracket, so that the rest may break."""
    before, separator, last = base.grouped().rpartition(BREAK)
    return _Part(f"{before}{separator}<{tag}>{_row(last)}{script.unbroken()}</{tag}>")

"""The variables, forms and scripts that hints add to an obligation. Nothing here is trusted.

A *helper* is a further variable. A *form* is an identity that the proved checker verifies once, and that then bounds
its subject on any cell. A *script* lists the variables to enclose and the forms to use, in order.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from outward.kernel.arithmetic.polynomials import Polynomial
from outward.proved.scalars import Apply, Scalars, write_node
from outward.proved.wire import Request

NO_MEMBER = -1  # in an entry, it stands for the number 1
Entry = tuple[int, int, int]  # zᵢ, zⱼ and qᵢⱼ


class Chord(NamedTuple):
    """The slope (f(a) − f(b))/(a − b)."""

    operands: tuple[int, int]
    function: str
    exponent: int


class Secant(NamedTuple):
    """f(a) − f(b) = slope·(a − b) + residue, and the residue is 0 wherever f is defined."""

    residue: int
    left: int
    right: int
    slope: int
    difference: int
    change: int  # slope·difference


class Law(NamedTuple):
    """`law` in Quadratic.v."""

    name: str
    arguments: tuple[Polynomial, ...]
    variables: tuple[int, ...]
    function: str = ""


class Form(NamedTuple):
    """subject = Σ qᵢⱼ·zᵢ·zⱼ, given the laws that it uses, each with its multiplier."""

    subject: int
    entries: list[Entry]
    uses: Mapping[Law, Polynomial] = {}
    opaque: Sequence[int] = ()


class Helpers:
    """Its variables follow those that `scalars` already has."""

    def __init__(self, scalars: Scalars) -> None:
        self.scalars, self._first = scalars, len(scalars.nodes)
        self.forms: list[Form] = []
        self.secants: dict[int, Secant] = {}  # by residue
        self.restated: list[tuple[int, int]] = []  # each maximum of a and b, with relu(a − b)
        self.narrowing: dict[int, list[int]] = defaultdict(list)  # the forms that follow each enclosure of a variable
        self._narrowed: set[tuple[int, int]] = set()
        self.ignored: set[str] = set()  # hints that go unused, and so may be why a leaf fails

    def form(self, form: Form) -> int:
        self.forms.append(form)
        return len(self.forms) - 1

    def equation(self, subject: int, value: int, uses: Mapping[Law, Polynomial] | None = None) -> int:
        """The number of a form that gives the subject the bounds of the value."""
        return self.form(Form(subject, [(NO_MEMBER, NO_MEMBER, value)], uses or {}))

    def narrow(self, subject: int, value: int, uses: Mapping[Law, Polynomial]) -> None:
        """Has every script that encloses the subject give it the bounds of the value too."""
        if (subject, value) not in self._narrowed and subject != value:
            self._narrowed.add((subject, value))
            self.narrowing[subject].append(self.equation(subject, value, uses))

    def secant(self, left: int, right: int, scalars: Scalars | None = None) -> Secant:
        """For two variables that apply one function."""
        scalars = scalars or self.scalars
        first: Any = scalars[left]
        second: Any = scalars[right]
        assert isinstance(first, Apply) and first[1:] == second[1:]
        [a], [b] = first.operands, second.operands
        difference = scalars.affine([(a, 1), (b, -1)])
        slope = scalars.once(Chord((a, b), *first[1:]))  # type: ignore[arg-type]
        change = scalars.product(slope, difference)
        residue = scalars.affine([(left, 1), (right, -1), (change, -1)])
        return self.secants.setdefault(residue, Secant(residue, left, right, slope, difference, change))

    def write(self, out: Request) -> None:
        """As `read` in driver/hints.ml reads it, up to the tree."""
        out.each(self.scalars.nodes[self._first :], lambda node: _write_helper(out, node))
        out.each(self.forms, lambda form: _write_form(out, form))
        out.each(self.secants.values(), out.wholes)
        out.each(self.restated, lambda pair: out.whole(*pair))


class Script:
    """It lists each variable once, after all that it reads. Those in `given` have their bounds already."""

    def __init__(self, helpers: Helpers, given: Container[int] = ()) -> None:
        self.helpers, self.given = helpers, given
        self.steps: list[int] = []  # as `script` in driver/hints.ml
        self.listed: set[int] = set()
        self.narrowing: dict[int, list[int]] = defaultdict(list)  # beside those of `helpers`

    def enclose(self, targets: Iterable[int]) -> "Script":
        for variable in self.missing(targets):
            if variable not in self.listed:  # the form of an earlier one may have needed it
                self.listed.add(variable)
                self.steps.append(variable)
                self.use([*self.helpers.narrowing.get(variable, ()), *self.narrowing.get(variable, ())])
        return self

    def use(self, forms: Iterable[int]) -> "Script":
        for number in forms:
            form = self.helpers.forms[number]
            self.enclose([form.subject, *(q for _, _, q in form.entries)])
            self.steps.append(-1 - number)
        return self

    def missing(self, targets: Iterable[int]) -> list[int]:
        """The nodes among the targets, and all that they read, that are not yet listed."""
        found, waiting = set[int](), list(map(int, targets))
        while waiting:
            k = waiting.pop()
            if (
                not (k in found or k in self.listed or k in self.given)
                and (node := self.helpers.scalars[k]) is not None
            ):
                found.add(k)
                waiting += node.operands.tolist() if hasattr(node.operands, "tolist") else node.operands
        return sorted(found)


def between(scalars: Scalars, first: int, last: int) -> list[int]:
    """The nodes through which `last` reads `first`, in order."""
    behind, waiting = set(), [last]
    while waiting:
        if (k := waiting.pop()) > first and k not in behind and (node := scalars[k]) is not None:
            behind.add(k)
            waiting += list(node.operands)
    reading = [first]
    for k in sorted(behind):
        if any(a in reading for a in scalars.nodes[k - scalars.inputs].operands):
            reading.append(k)
    return reading[1:]


def _write_helper(out: Request, node: Any) -> None:
    out.whole(isinstance(node, Chord))
    if isinstance(node, Chord):
        out.function(node.function, node.exponent)
        out.whole(*node.operands)
    else:
        write_node(out, node)


def _write_form(out: Request, form: Form) -> None:
    def polynomial(p: Polynomial) -> None:
        out.whole(len(p))
        for monomial in p:
            out.rational(p[monomial])
            out.wholes(monomial)

    def use(law: Law, multiplier: Polynomial) -> None:
        polynomial(multiplier)
        out.text(law.name)
        out.whole(bool(law.function))
        if law.function:
            out.text(law.function)
        out.each(law.arguments, polynomial)
        out.wholes(law.variables)

    out.whole(form.subject)
    out.each(form.entries, lambda entry: out.whole(*entry))
    out.each(form.uses.items(), lambda item: use(*item))
    out.wholes(form.opaque)

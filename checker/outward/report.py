"""What a check found."""

import json
from dataclasses import asdict, dataclass, field
from fractions import Fraction
from typing import Any, Literal

Verdict = Literal["holds", "unproven", "error", "violated"]
EXIT_CODES: dict[Verdict, int] = {"holds": 0, "unproven": 1, "error": 2, "violated": 3}
# The details that are warnings, or in the user's own units. They are printed before the claim.
ANSWERS = (
    "vacuous",
    "caution",
    "starts",
    "range_kept",
    "range_kept_until",
    "probability_at_least",
    "risk_at_most",
    "settles_to_rms",
    "volume_at_least",
)


@dataclass(frozen=True)
class Report:
    verdict: Verdict
    path: str
    claim: str = ""  # in words
    digest: str = ""  # the SHA-256 of the canonical claim
    seconds: float = 0.0
    certified: float = 0.0  # the fraction of the volume, or of the data set, that is proved
    reason: str = ""  # why the verdict is not `holds`
    details: dict[str, Any] = field(default_factory=dict)
    next_step: str = ""  # a command's advice after `unproven`

    def __bool__(self) -> bool:
        """So that `assert check(...)` means what it seems to."""
        return self.verdict == "holds"

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]

    @property
    def percent(self) -> str:
        """`certified`, rounded down."""
        return f"{int(Fraction(str(self.certified)) * 10**4) / 100:g}%"

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    def __str__(self) -> str:
        if self.verdict == "error":
            return printable(f"error: {self.reason}")
        answers = {name: self.details[name] for name in ANSWERS if name in self.details}
        rows = {**answers, "claim": self.claim, "reason": self.reason, **self.details}
        if self.verdict != "violated" and (self.digest or self.certified):  # a check that was stopped has neither
            rows["certified"] = self.percent
        rows |= {"digest": self.digest, "checked in": f"{self.seconds:.2f} s", "next step": self.next_step}
        lines = [f"  {name.replace('_', ' ')}: {plain(value)}" for name, value in rows.items() if value != ""]
        return "\n".join(map(printable, [f"{self.verdict}: {self.path}", *lines]))


def plain(detail: object) -> str:
    """A list is the two ends of a range."""
    if isinstance(detail, dict):
        return ", ".join(f"{name} {plain(value)}" for name, value in detail.items())
    return " to ".join(map(str, detail)) if isinstance(detail, list) else str(detail)


def printable(text: str) -> str:
    """Text from a file must not steer a terminal, or start a line of its own."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)

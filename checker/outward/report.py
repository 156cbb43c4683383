"""What a check found."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from outward import layout

Verdict = Literal["holds", "unproven", "error", "violated"]
EXIT_CODES: dict[Verdict, int] = {"holds": 0, "unproven": 1, "error": 2, "violated": 3}
FOR_PEOPLE = ("summary", "subject")  # the fields that `--json` leaves out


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
    summary: str = field(default="", compare=False)  # what was proved or not, in a plain sentence or two
    subject: str = field(default="", compare=False)  # whether the claim was compared with the user's files

    def __bool__(self) -> bool:
        """So that `assert check(...)` means what it seems to."""
        return self.verdict == "holds"

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]

    @property
    def percent(self) -> str:
        """`certified`, rounded down."""
        return layout.percent(self.certified)

    def to_json(self) -> str:
        return json.dumps({key: value for key, value in asdict(self).items() if key not in FOR_PEOPLE})

    def __str__(self) -> str:
        return self.text()

    def text(self, width: int | None = None) -> str:
        """The plain words, then the answers, the exact claim and the rest. With a `width`, long lines are wrapped."""
        if self.verdict == "error":
            return layout.printable(f"error: {self.reason}")
        answers = {key: self.details[key] for key in layout.ANSWERS if key in self.details}
        rest = {key: value for key, value in self.details.items() if key not in answers}
        # A check that was stopped has no figure.
        if self.verdict != "violated" and (self.digest or self.certified) and "certified_accuracy" not in answers:
            rest["certified"] = self.percent
        rest |= {"digest": self.digest, "checked in": f"{self.seconds:.2f} s"}
        blocks = [
            [("", [self.summary]), ("", [self.subject]), ("reason", [self.reason]), ("next step", [self.next_step])],
            [(layout.label(key), layout.lines_of(value, key)) for key, value in answers.items()],
            [("claim", layout.sentences(self.claim))],
            [(layout.label(key), layout.lines_of(value, key)) for key, value in rest.items()],
        ]
        texts = (
            "\n".join(line for name, lines in block if any(lines) for line in layout.row(name, lines, width))
            for block in blocks
        )
        return layout.printable(f"{self.verdict}: {self.path}") + "\n" + "\n\n".join(filter(None, texts))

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
        rest = dict(self.details)
        causes, files, answers = (
            {key: rest.pop(key) for key in keys if key in rest}
            for keys in (layout.CAUSES, layout.FILES, layout.ANSWERS)
        )
        if self._shows_fraction():
            rest["certified"] = self.percent
        rest |= {"digest": self.digest, "checked in": f"{self.seconds:.2f} s"}
        opening = [("", [self.summary]), ("", [self.subject]), ("reason", [self.reason])]
        blocks = [
            [*opening, *layout.labelled(causes), ("next step", [self.next_step]), *layout.labelled(files)],
            layout.labelled(answers),
            [("claim", layout.sentences(self.claim))],
            layout.labelled(rest),
        ]
        texts = (
            "\n".join(line for name, lines in block if any(lines) for line in layout.row(name, lines, width))
            for block in blocks
        )
        return layout.printable(f"{self.verdict}: {self.path}") + "\n" + "\n\n".join(filter(None, texts))

    def _shows_fraction(self) -> bool:
        """Whether `certified` adds anything. Under a claim that holds, 100% would read as a probability."""
        stopped = not self.digest and not self.certified
        whole = self.verdict == "holds" and self.certified == 1
        return not (stopped or whole or self.verdict == "violated" or "certified_accuracy" in self.details)

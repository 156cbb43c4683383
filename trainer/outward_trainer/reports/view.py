"""What the pages of all kinds of claim share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

from outward import Report
from outward.interface.certificates import AnyClaim, Certificate, OwnFiles, assumptions
from outward.interface.commands import label, lines_of, sentences
from outward.interface.proofs import Tree
from outward_trainer.prover.budget import Budget
from outward_trainer.reports.content import Section, Table
from outward_trainer.reports.proofs import Survey, proof_section

SURVEY_SECONDS = 2.0
Part = Callable[[], Section]


class View(ABC):
    """A certificate that the checker has read without an error."""

    claim: AnyClaim

    def __init__(self, certificate: Certificate, report: Report, budget: Budget, own: OwnFiles) -> None:
        self.certificate, self.claim, self.report = certificate, certificate.claim, report
        self.budget, self.own = budget, own
        self.trees = list(map(Tree, self.claim.obligations, certificate.proofs))

    @property
    @abstractmethod
    def topic(self) -> str:
        """The kind of claim, in a few words."""

    @property
    def warning(self) -> str:
        """What the reader must know before all else."""
        return ""

    @property
    def qualifier(self) -> str:
        """It follows the verdict in the page's title."""
        return ""

    @cached_property
    def survey(self) -> Survey:
        """Where every leaf is closed, their bounds are not worth a second check."""
        seconds = max(SURVEY_SECONDS, self.report.seconds / 4) if self.report else math.inf
        return Survey(self.trees, self.budget.part(0.5, seconds))

    @abstractmethod
    def parts(self) -> list[Part]:
        """Those that belong to this kind of claim, beginning with its answers."""

    def sections(self) -> list[Section]:
        parts = [*self.parts(), self.trust, self.exact_claim, *[self.proof] * bool(self.trees)]
        return [_attempted(part) for part in parts]

    def trust(self) -> Section:
        return Section("Assumptions", "The verdict assumes that:", points=assumptions(self.claim))

    def exact_claim(self) -> Section:
        """The checker's own words, with every figure that the terminal prints."""
        report = self.report
        figures = [(label(key), "; ".join(lines_of(value, key))) for key, value in report.details.items()]
        if report.verdict != "violated" and "certified_accuracy" not in report.details:
            figures.append(("certified", report.percent))
        note = "The checker ignores these notes, and anyone could have written them."
        tables = [
            Table("All of the checker's figures", ["", ""], figures, folded=True),
            Table("The author's notes", ["name", "text"], self.certificate.provenance.items(), note),
        ]
        text = f"These are the checker's own words for the claim, whose verdict is “{report.verdict}”."
        return Section("The exact claim", text, points=sentences(report.claim), tables=tables)

    def proof(self) -> Section:
        return proof_section(self.survey)


def _attempted(part: Part) -> Section:
    """A claim may hold numbers that no axis can show. That must not cost the reader the verdict."""
    try:
        return part()
    except (ArithmeticError, ValueError) as error:
        return Section(part.__name__.replace("_", " ").capitalize(), f"This could not be drawn: {error}")

"""What the pages of all kinds of claim share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

from outward import Report
from outward.interface.certificates import AnyClaim, Certificate, Demands, OwnFiles, assumptions
from outward.interface.proofs import Tree
from outward_trainer.prover.budget import Budget
from outward_trainer.reports.content import Section, Table
from outward_trainer.reports.proofs import Survey, proof_section

Part = Callable[[], Section]


class View(ABC):
    """A certificate that the checker has read without an error."""

    claim: AnyClaim
    subject: str
    warning = ""  # which comes before all else

    def __init__(self, certificate: Certificate, report: Report, budget: Budget, own: OwnFiles | None = None) -> None:
        self.own = own or OwnFiles(Demands())
        self.certificate, self.claim, self.report, self.budget = certificate, certificate.claim, report, budget
        self.trees = list(map(Tree, self.claim.obligations, certificate.proofs))

    @cached_property
    def survey(self) -> Survey:
        return Survey(self.trees, self.budget.part(0.5))

    @abstractmethod
    def parts(self) -> list[Part]:
        """Those that belong to this kind of claim."""

    def sections(self) -> list[Section]:
        parts = [*self.parts(), *[self.proof] * bool(self.trees), self.trust]
        return [_attempted(part) for part in parts]

    def proof(self) -> Section:
        return proof_section(self.survey)

    def trust(self) -> Section:
        note = "The checker ignores these notes, and anyone could have written them."
        notes = Table("The author's notes", ["name", "text"], self.certificate.provenance.items(), note)
        return Section("Assumptions", "The verdict assumes that:", points=assumptions(self.claim), tables=[notes])


def _attempted(part: Part) -> Section:
    """A claim may hold numbers that no axis can show. That must not cost the reader the verdict."""
    try:
        return part()
    except (ArithmeticError, ValueError) as error:
        return Section(part.__name__.replace("_", " ").capitalize(), f"This could not be drawn: {error}")

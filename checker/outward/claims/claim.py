"""What each kind of claim gives the checker."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from outward.kernel.arithmetic.rounding import Array
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.points import Point


class Conclusion(NamedTuple):
    certified: float
    details: dict[str, Any]  # what follows if the claim holds
    flaw: str = ""  # a side condition that fails


@dataclass(frozen=True)
class Hashes:
    """What a claim leaves to the user's files, by SHA-256. Without those it states nothing."""

    models: tuple[str, ...]
    images: str | None = None


class Claim(Protocol):
    @property
    def obligations(self) -> list[Obligation]: ...

    def words(self) -> str: ...

    def conclude(self, proved: list[Array]) -> Conclusion:
        """`proved` gives, for each box of each obligation, a lower bound on the fraction that is proved."""

    def refuted_by(self, points: Mapping[str, Point]) -> str:
        """Why the points show the claim to be false, or "" if they do not."""

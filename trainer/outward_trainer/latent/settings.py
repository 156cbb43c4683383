"""What a user may choose about a latent model and its claim."""

from dataclasses import dataclass
from fractions import Fraction

from outward.errors import at, require
from outward.kernel.graph.numbers import parse_number

Number = str | int | float | Fraction


@dataclass(frozen=True)
class Settings:
    mode: str = "factorised"
    dimensions: int = 2  # of η
    alpha: Number = "0.05"
    kappa: Number = 1
    tolerance: Number = "0.05"
    couplings: int = 1
    steps: int = 3000
    against: str = "model"
    seed: int = 0

    def __post_init__(self) -> None:
        require(self.mode in ("factorised", "full"), "the mode is factorised or full")
        require(self.against in ("model", "plant"), "counterexamples are sought against the model or the plant")
        require(self.dimensions in (2, 3, 4), "η has 2, 3 or 4 dimensions")
        require(0 <= self.couplings <= 8, "there are from 0 to 8 couplings")
        require(0 <= self.seed < 2**32, "the seed must be from 0 to 2**32 - 1")
        require(self.steps > 0, "the number of steps must be above 0")
        for name in ("alpha", "kappa", "tolerance"):
            require(self.exact(name) > 0, f"{name} must be above 0")

    def exact(self, name: str) -> Fraction:
        with at(name):
            return parse_number(str(getattr(self, name)))

"""What a user may choose about a latent model and its claim."""

from dataclasses import dataclass
from fractions import Fraction

from outward.interface.commands import at, parse_number
from outward_trainer.options import COUNT, EXACT_POSITIVE, SEED, Options, one_of, option, whole

Number = str | int | float | Fraction


@dataclass(frozen=True)
class Settings(Options):
    mode: str = option("factorised", one_of(("factorised", "full")), "split η alone, or every coordinate")
    dimensions: int = option(2, whole(2, 4), "of η")
    alpha: Number = option("0.05", EXACT_POSITIVE, "the decay rate")
    kappa: Number = option(1, EXACT_POSITIVE, "the weight of ρ in W")
    tolerance: Number = option("0.05", EXACT_POSITIVE, "how far c may pass the noise floor")
    couplings: int = option(1, whole(0, 8), "layers of the transport")
    steps: int = option(3000, COUNT, "of training")
    against: str = option("model", one_of(("model", "plant")), "where counterexamples are sought")
    seed: int = option(0, SEED, "of the data and the training")

    def exact(self, name: str) -> Fraction:
        with at(name):
            return parse_number(str(getattr(self, name)))

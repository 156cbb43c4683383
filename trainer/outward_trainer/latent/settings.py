"""What a user may choose about a latent model and its claim."""

from dataclasses import dataclass
from fractions import Fraction

from outward.interface.commands import at, parse_number
from outward_trainer.options import COUNT, EXACT_POSITIVE, SEED, Options, one_of, option, whole

Number = str | int | float | Fraction
USUAL_ALPHA = "0.05"
FEW_STATES = 4  # in so few, a neural W can be proved by splitting


@dataclass(frozen=True)
class Settings(Options):
    mode: str = option("auto", one_of(("auto", "ellipsoid", "factorised", "full")), "the kind of model, W and proof")
    dimensions: int = option(2, whole(2, 4), "of η")
    alpha: Number | None = option(None, EXACT_POSITIVE, f"the decay rate (default: from the data, or {USUAL_ALPHA})")
    kappa: Number = option(1, EXACT_POSITIVE, "the weight of ρ in W")
    tolerance: Number = option("0.05", EXACT_POSITIVE, "how far c may pass the noise floor")
    couplings: int = option(1, whole(0, 8), "layers of the transport")
    steps: int = option(3000, COUNT, "of training")
    against: str = option("model", one_of(("model", "plant")), "where counterexamples are sought")
    seed: int = option(0, SEED, "of the data and the training")

    def exact(self, name: str) -> Fraction:
        with at(name):
            return parse_number(str(self.alpha or USUAL_ALPHA if name == "alpha" else getattr(self, name)))

    def modes(self, states: int) -> tuple[str, ...]:
        """Those to try, in order. The options about η and ρ ask for a mode that has them."""
        if self.mode != "auto":
            return (self.mode,)
        about_eta = any(getattr(self, name) != getattr(Settings, name) for name in ("dimensions", "kappa", "couplings"))
        return ("factorised",) if about_eta or states <= FEW_STATES else ("ellipsoid", "factorised")

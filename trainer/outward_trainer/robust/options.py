"""Every option of the losses and the trainer, with its default, meaning and range. Imports no torch."""

from dataclasses import dataclass, field, fields
from typing import Any

from outward.interface.commands import parse_number, require
from outward_trainer.options import COUNT, FRACTION, NONNEGATIVE, POSITIVE, STEPS, WHOLE, Options, one_of, option, whole

METHODS = ("ibp", "sabr", "taps", "staps", "mtl-ibp", "zonotope", "crown-ibp")
MODELS = ("mlp", "cnn-small", "cnn-wide", "cnn-large", "cnn-deep", "cnn7")
ERROR_PROPAGATIONS = ("interval", "generators")
PRECISIONS = ("auto", "float32", "bfloat16")


def exact_radius(radius: object) -> str:
    """The radius as text. A float stands for the shortest decimal that names it: 0.1 is one tenth."""
    text = str(radius)
    require(0 <= parse_number(text) < 10**30, f"the radius must be at least 0 and below 1e30, not {text}")
    return text


@dataclass(frozen=True, kw_only=True)
class ReluOptions(Options):
    relu_upper_retention: float = option(1.0, FRACTION, "how much of an unstable ReLU's upper bound the loss keeps")


@dataclass(frozen=True, kw_only=True)
class IbpOptions(ReluOptions):
    saturation: float | None = option(
        None, FRACTION, "q of the generalised cross-entropy, which gives up on hard images"
    )


@dataclass(frozen=True, kw_only=True)
class SearchOptions(ReluOptions):
    pgd_steps: int = option(8, COUNT, "steps of the PGD search")
    pgd_restarts: int = option(1, COUNT, "random starts of the search")
    pgd_step_size: float | None = option(None, POSITIVE, "step over the box's width (default: max(0.2, 2/steps))")
    pgd_decay_factor: float = option(0.2, FRACTION, "what the step is multiplied by at each checkpoint")
    pgd_decay_checkpoints: tuple[int, ...] = option((5, 7), STEPS, "steps after which the step shrinks")
    pgd_eps_factor: float = option(1.0, POSITIVE, "scales the boxes that are searched, never the one that is bounded")

    def step_sizes(self) -> list[float]:
        first = self.pgd_step_size or max(0.2, 2 / self.pgd_steps)
        decays = (sum(step >= point for point in self.pgd_decay_checkpoints) for step in range(self.pgd_steps))
        return [first * self.pgd_decay_factor**count for count in decays]


@dataclass(frozen=True, kw_only=True)
class SabrOptions(SearchOptions):
    subselection_ratio: float = option(0.6, FRACTION, "the small box's width over the whole box's")


@dataclass(frozen=True, kw_only=True)
class MtlIbpOptions(SearchOptions, IbpOptions):
    ibp_weight: float = option(0.5, FRACTION, "MTL-IBP's α: the IBP loss's weight, beside the adversarial one's")
    ibp_fraction: float | None = option(None, FRACTION, "bound this fraction of the batch, and attack only the rest")


@dataclass(frozen=True, kw_only=True)
class TapsOptions(SearchOptions):
    split: int | None = option(None, COUNT, "layers in the feature extractor (default: up to the last two affine ones)")
    gradient_link_thresh: float = option(0.5, FRACTION, "how far into the latent box a bound receives gradient")
    gradient_link_tolerance: float = option(1e-5, POSITIVE, "below this reach, both bounds receive half")
    gradient_expansion_alpha: float = option(5.0, NONNEGATIVE, "factor on the latent-margin loss's gradient")


@dataclass(frozen=True, kw_only=True)
class StapsOptions(TapsOptions, SabrOptions):
    pass


@dataclass(frozen=True, kw_only=True)
class ZonotopeOptions(Options):
    error_propagation: str = option("generators", one_of(ERROR_PROPAGATIONS), "how the ReLUs' errors are kept")


@dataclass(frozen=True, kw_only=True)
class EveryLossOption(ZonotopeOptions, MtlIbpOptions, StapsOptions):
    """The flags of `certify train`."""


LOSS_OPTIONS: dict[str, type[Options]] = {
    "ibp": IbpOptions,
    "mtl-ibp": MtlIbpOptions,
    "sabr": SabrOptions,
    "taps": TapsOptions,
    "staps": StapsOptions,
    "zonotope": ZonotopeOptions,
    "crown-ibp": Options,
}


@dataclass(frozen=True, kw_only=True)
class Settings(Options):
    """What decides a run's weights, besides its data. `recipes` chooses what is left open."""

    eps: str
    method: str | None = option(None, one_of(METHODS), "the loss (default: ibp, or mtl-ibp at a small radius)")
    model: str | None = option(None, one_of(MODELS), "the network (default: by the data and the time)")
    epochs: int | None = option(None, COUNT, "passes over the training set (default: 30)")
    train_seconds: float | None = option(None, POSITIVE, "fit the schedule to this time, in place of epochs")
    batch_size: int | None = option(None, whole(2), "images in a step, over all processes (default: 128 or 256)")
    lr: float = option(0.015, POSITIVE, "the highest learning rate")
    weight_decay: float | None = option(None, NONNEGATIVE, "decoupled weight decay (default: by the data and loss)")
    clip: float = option(10.0, POSITIVE, "largest norm of a gradient")
    warmup: float = option(0.2, FRACTION, "fraction of the run in which the radius grows from 0")
    train_eps_factor: float = option(1.0, POSITIVE, "the training radius over the certified one")
    clean_weight: float = option(0.0, FRACTION, "weight of the plain cross-entropy in the loss")
    shi_weight: float | None = option(None, NONNEGATIVE, "weight of Shi et al.'s regularisers; it fades in the warm-up")
    l1_weight: float | None = option(None, NONNEGATIVE, "weight of the weights' absolute sum in the loss")
    average_last: float | None = option(None, FRACTION, "end with the mean weights of this last fraction of the run")
    revive_until: float | None = option(
        None, FRACTION, "restart dead units in this fraction of the run (default: 0.75)"
    )
    shift: int | None = option(None, COUNT, "the most pixels that a training image is moved by (default: 1 or 2)")
    shift_share: float | None = option(None, FRACTION, "fraction of the images that are moved (default: by the time)")
    mirror_share: float | None = option(None, FRACTION, "fraction of them that are mirrored (default: by the data)")
    precision: str = option("auto", one_of(PRECISIONS), "of training; auto is bfloat16 where the device has it")
    seed: int = option(0, WHOLE, "seed of the weights, the batches and the searches")
    loss_options: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        exact_radius(self.eps)
        require(self.epochs is None or self.train_seconds is None, "give epochs or train_seconds, not both")
        require(self.warmup or not self.shi_weight, "shi_weight acts in the warm-up, so warmup must be above 0")
        for name in self.loss_options:
            require(name in self.loss_option_names(), f"{name} is no option of the method {self.method}")
        self.every_loss_option()
        if self.epochs is None and self.train_seconds is None:
            object.__setattr__(self, "epochs", 30)

    def every_loss_option(self) -> Options:
        return self._loss_options_type(**self.loss_options)

    def loss_option_names(self) -> list[str]:
        return [entry.name for entry in fields(self._loss_options_type)]

    @property
    def _loss_options_type(self) -> type[Options]:
        return LOSS_OPTIONS[self.method] if self.method else EveryLossOption

"""The IBP, SABR, MTL-IBP, CROWN-IBP and zonotope losses. `eps` is an ℓ∞ radius on the model's raw input."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from outward_trainer.robust.crown import crown_margins
from outward_trainer.robust.engines import Engine, Model, built_in_engine, engines_for, is_chain
from outward_trainer.robust.intervals import Box, Chain, ValidRange, margins_of
from outward_trainer.robust.layers import clean_statistics, evaluating
from outward_trainer.robust.options import IbpOptions, MtlIbpOptions, SabrOptions, SearchOptions, ZonotopeOptions
from outward_trainer.robust.search import maximise
from outward_trainer.robust.stages import training_stages
from outward_trainer.robust.zonotopes import bound_box, bound_zonotope, box_zonotope, zonotope_margins


@dataclass(frozen=True)
class Loss:
    """A loss, with the margins behind it. They are a proxy: only the checker says what is certified."""

    value: Tensor
    proxy_margins: Tensor  # (batch, classes), inf at the true class

    @staticmethod
    def of(margins: Tensor, saturation: float | None = None) -> "Loss":
        """The mean of −log p or, with a `saturation` q, of (1 − p^q)/q: Zhang and Sabuncu's generalised form."""
        values = functional.softplus(torch.logsumexp(-margins, 1))
        return Loss((-torch.expm1(-saturation * values) / saturation if saturation else values).mean(), margins)

    @property
    def proxy_error_rate(self) -> float:
        return 1 - (self.proxy_margins > 0).all(1).float().mean().item()

    def backward(self) -> None:
        self.value.backward()


def ibp_loss(
    model: Model, inputs: Tensor, labels: Tensor, eps: float, *, valid_range: ValidRange = (0, 1), **options: Any
) -> Loss:
    """The cross-entropy of the worst margins that the engine allows. See `IbpOptions`."""
    chosen, box = IbpOptions(**options), Box.around(inputs, eps, valid_range)
    (engine,) = engines_for([model], inputs, chosen.relu_upper_retention)
    return Loss.of(engine.margins(box, labels), chosen.saturation)


def sabr_loss(
    model: Model, inputs: Tensor, labels: Tensor, eps: float, *, valid_range: ValidRange = (0, 1), **options: Any
) -> Loss:
    """The IBP loss of a small box around an adversarial point. See `SabrOptions`."""
    chosen = SabrOptions(**options)
    engines = engines_for([model], inputs, chosen.relu_upper_retention)
    return Loss.of(engines[0].margins(small_box(engines, inputs, labels, eps, valid_range, chosen), labels))


def small_box(
    engines: list[Engine], inputs: Tensor, labels: Tensor, eps: float, valid_range: ValidRange, options: SabrOptions
) -> Box:
    """SABR's box: as near to the worst point found as it can lie without leaving the nominal box."""
    nominal = Box.around(inputs, eps, valid_range)
    worst = _attack(engines, inputs, labels, eps, valid_range, options)
    radius = nominal.radius * options.subselection_ratio
    lowest, highest = Box(nominal.centre, nominal.radius - radius).bounds()
    return Box(worst.clamp(min=lowest).clamp(max=highest), radius)


def _attack(
    engines: list[Engine], inputs: Tensor, labels: Tensor, eps: float, valid_range: ValidRange, options: SearchOptions
) -> Tensor:
    def score(x: Tensor) -> Tensor:
        for engine in engines:
            x = engine(x)
        return torch.logsumexp(-margins_of(x, labels), 1)  # orders points as the cross-entropy does

    return maximise(score, *Box.around(inputs, eps * options.pgd_eps_factor, valid_range).bounds(), options)


def mtl_ibp_loss(
    model: Model, inputs: Tensor, labels: Tensor, eps: float, *, valid_range: ValidRange = (0, 1), **options: Any
) -> Loss:
    """A convex combination of the IBP loss and the cross-entropy at an adversarial point. See `MtlIbpOptions`.

    After De Palma et al., "Expressive Losses for Verified Robustness via Convex Combinations". As there, batch norm
    uses its running statistics in the attack, and those of the adversarial batch in both losses. With
    `ibp_fraction` each image meets only one of the two, which halves the cost, and the margins are of those bounded.
    """
    chosen = MtlIbpOptions(**options)
    bounded = attacked = slice(None)
    if chosen.ibp_fraction is not None and len(labels) > 2:  # a batch norm needs two attacked images
        count = min(max(1, round(chosen.ibp_fraction * len(labels))), len(labels) - 2)
        bounded, attacked = slice(count), slice(count, None)
    with evaluating(model if isinstance(model, nn.Module) else model.model), torch.no_grad():
        frozen = engines_for([model], inputs[attacked], 1)
    worst = _attack(frozen, inputs[attacked], labels[attacked], eps, valid_range, chosen)
    (engine,) = engines_for([model], worst, chosen.relu_upper_retention)
    adversarial = Loss.of(margins_of(engine(worst), labels[attacked]), chosen.saturation)
    box = Box.around(inputs[bounded], eps, valid_range)
    interval = Loss.of(engine.margins(box, labels[bounded]), chosen.saturation)
    return Loss(
        (1 - chosen.ibp_weight) * adversarial.value + chosen.ibp_weight * interval.value, interval.proxy_margins
    )


def crown_ibp_loss(
    model: nn.Module, inputs: Tensor, labels: Tensor, eps: float, *, valid_range: ValidRange = (0, 1)
) -> Loss:
    """The cross-entropy of CROWN-IBP's margins. It is never computed in bfloat16."""
    with torch.autocast(inputs.device.type, enabled=False):
        box = Box.around(inputs, eps, valid_range)
        engine = built_in_engine(model, inputs, clean_statistics(model, inputs), 1)
        if isinstance(engine, Chain):
            return Loss.of(crown_margins(engine.stages, box, labels))
        from outward_trainer.robust.traced_linear import traced_crown_margins  # torch's tracer is slow to import

        return Loss.of(traced_crown_margins(engine, box, labels))


def zonotope_loss(
    model: nn.Module, inputs: Tensor, labels: Tensor, eps: float, *, valid_range: ValidRange = (0, 1), **options: Any
) -> Loss:
    """The cross-entropy of the worst margins of the zonotope around the outputs. See `ZonotopeOptions`."""
    box = Box.around(inputs, eps, valid_range)
    errors, statistics = ZonotopeOptions(**options).error_propagation, clean_statistics(model, inputs)
    if is_chain(model):
        logits = bound_box(training_stages(model, statistics), box, errors)
    else:
        logits = bound_zonotope(model, box_zonotope(*box.bounds()), errors, statistics)
    return Loss.of(zonotope_margins(logits, labels))

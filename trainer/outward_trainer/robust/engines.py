"""What the losses need from a bound engine, and how a model becomes one."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Protocol

from torch import Tensor, nn

from outward.interface.commands import require
from outward_trainer.robust.intervals import Box, Chain
from outward_trainer.robust.layers import Statistics, UnsupportedModel, clean_pass, layers_of, uses_batch_statistics
from outward_trainer.robust.lirpa import LirpaEngine
from outward_trainer.robust.stages import is_stage, training_stages

if TYPE_CHECKING:
    from outward_trainer.robust.traced import Traced

Model = nn.Module | LirpaEngine


class Engine(Protocol):
    def __call__(self, x: Tensor) -> Tensor: ...

    def bound(self, box: Box) -> Box: ...

    def margins(self, box: Box, labels: Tensor) -> Tensor: ...


def engines_for(parts: Sequence[Model], inputs: Tensor, relu_upper_retention: float) -> list[Engine]:
    """An engine for each of a network's consecutive parts, with batch norm fixed by the clean `inputs`."""
    normalised = any(uses_batch_statistics(part.model if isinstance(part, LirpaEngine) else part) for part in parts)
    engines: list[Engine] = []
    for part in parts:
        outputs = None
        if isinstance(part, LirpaEngine):
            require(relu_upper_retention == 1, "auto_LiRPA has no relu_upper_retention")
            outputs = part.observe(inputs) if normalised else None
            engines.append(part)
        else:
            statistics: Statistics = {}
            if normalised:
                outputs, statistics = clean_pass(part, inputs)
            engines.append(built_in_engine(part, inputs, statistics, relu_upper_retention))
        if outputs is not None:
            inputs = outputs
        elif len(engines) < len(parts) and not all(map(is_chain, parts[len(engines) :])):
            inputs = engines[-1](inputs).to(inputs.dtype)  # a trace needs an example
    return engines


def is_chain(model: Model) -> bool:
    try:
        return isinstance(model, nn.Module) and all(map(is_stage, layers_of(model)))
    except UnsupportedModel:
        return False


def built_in_engine(model: nn.Module, inputs: Tensor, statistics: Statistics, retention: float) -> "Chain | Traced":
    with suppress(UnsupportedModel):
        return Chain(training_stages(model, statistics), retention)
    from outward_trainer.robust.traced import Traced  # torch's tracer is slow to import

    return Traced.of(model, inputs, statistics, retention)

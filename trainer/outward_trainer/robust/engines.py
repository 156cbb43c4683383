"""What the losses need from a bound engine, and how a model becomes one."""

from collections.abc import Sequence
from typing import Protocol

from torch import Tensor, nn

from outward.errors import require
from outward_trainer.robust.intervals import Box, Chain
from outward_trainer.robust.layers import Statistics, clean_pass, uses_batch_statistics
from outward_trainer.robust.lirpa import LirpaEngine
from outward_trainer.robust.stages import training_stages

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
        if isinstance(part, LirpaEngine):
            require(relu_upper_retention == 1, "auto_LiRPA has no relu_upper_retention")
            inputs = part.observe(inputs) if normalised else inputs
            engines.append(part)
        else:
            statistics: Statistics = {}
            if normalised:
                inputs, statistics = clean_pass(part, inputs)
            engines.append(Chain(training_stages(part, statistics), relu_upper_retention))
    return engines

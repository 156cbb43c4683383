"""auto_LiRPA as a bound engine: for full CROWN, and for modules that the built-in bounds do not cover."""

import warnings
from importlib import import_module
from typing import Any

import torch
from torch import Tensor, nn

from outward.interface.commands import InputError
from outward_trainer.options import one_of, require_in
from outward_trainer.robust.intervals import Box
from outward_trainer.robust.layers import evaluating


class LirpaEngine:
    """Stands in for `model` in a loss. It shares the model's parameters: optimise, save and export the model."""

    def __init__(self, model: nn.Module, example: Tensor, method: str = "IBP") -> None:
        require_in(one_of(("IBP", "CROWN-IBP", "CROWN")), "method", method)
        try:
            self._library = import_module("auto_LiRPA")
        except ImportError as error:
            raise InputError(
                f"auto_LiRPA cannot be imported ({error}); install it from github.com/Verified-Intelligence/auto_LiRPA"
            ) from None
        self.model, self.method = model, method
        learned = {parameter: parameter.requires_grad for parameter in model.parameters()}
        with warnings.catch_warnings(), evaluating(model):
            warnings.simplefilter("ignore")  # about its own use of torch's tracer, which no caller can act on
            self._bounded = self._library.BoundedModule(model, example, device=example.device)
        for parameter, flag in learned.items():
            parameter.requires_grad_(flag)
        for node in self._nodes("BoundBuffers"):  # it copies them, which would leave the model's statistics stale
            node.buffer = model.get_buffer(node.ori_name)
        with torch.no_grad():
            self._classes = self(example).shape[1]

    def __call__(self, x: Tensor) -> Tensor:
        with evaluating(self.model):  # a search must not move the running statistics
            return self.model(x)

    def observe(self, clean: Tensor) -> Tensor:
        """Takes the batch statistics for the next bounds from `clean`."""
        self._follow_mode()
        return self._bounded(clean)

    def bound(self, box: Box) -> Box:
        return Box.between(*self._compute(box, None))

    def margins(self, box: Box, labels: Tensor) -> Tensor:
        labels = labels.long()
        unit = torch.eye(self._classes, dtype=box.centre.dtype, device=labels.device)
        others = (labels[:, None] + torch.arange(1, self._classes, device=labels.device)) % self._classes
        lower, _ = self._compute(box, unit[labels, None] - unit[others])
        return lower.new_full((len(labels), self._classes), torch.inf).scatter(1, others, lower)

    def _follow_mode(self) -> None:
        self._bounded.train(self.model.training)
        for node in self._nodes("BoundParams"):  # it sets requires_grad from this flag
            node.training = node.param.requires_grad
        for node in self._nodes("BoundBatchNormalization"):  # the fourth input is the running mean
            node.training = self.model.get_submodule(node.inputs[3].ori_name.rpartition(".")[0]).training

    def _nodes(self, kind: str) -> list[Any]:
        return [node for node in self._bounded.children() if type(node).__name__ == kind]

    def _compute(self, box: Box, rows: Tensor | None) -> tuple[Tensor, Tensor]:
        lower, upper = box.bounds()
        region = self._library.PerturbationLpNorm(norm=float("inf"), x_L=lower, x_U=upper)
        x = self._library.BoundedTensor(box.centre, region)
        self._follow_mode()
        return self._bounded.compute_bounds(x=(x,), C=rows, method=self.method, bound_upper=rows is None)

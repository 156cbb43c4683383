"""Puts torch's global switches in their plain state for a search, and the user's choices back afterwards."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch


@contextmanager
def torch_defaults() -> Iterator[None]:
    """Float32 in full precision, with gradients. The margins that proofs leave assume no TF32, bfloat16 or autocast."""
    with ExitStack() as stack:
        _full_precision(stack)
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        for device in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(device, enabled=False))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(torch.autograd.set_detect_anomaly(False))  # a search meets NaN by design
        yield


def _full_precision(stack: ExitStack) -> None:
    """torch has an old set of switches and, since 2.9, a new one. The old ones raise when read if the two disagree."""
    backends: Any = torch.backends
    new = [backends.cuda.matmul] if hasattr(backends, "fp32_precision") else []
    if new:
        new += [backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn]
        new += [backends.cudnn.conv, backends.cudnn.rnn] * torch.cuda.is_available()
    for switch in new:
        stack.callback(_restore, switch, switch.fp32_precision)
    with suppress(RuntimeError):
        if (old := torch.get_float32_matmul_precision()) != "highest":
            stack.callback(torch.set_float32_matmul_precision, old)
            torch.set_float32_matmul_precision("highest")
    if not new:
        stack.callback(setattr, backends.cudnn, "allow_tf32", backends.cudnn.allow_tf32)
        backends.cudnn.allow_tf32 = False
    for switch in new:
        if switch.fp32_precision not in ("none", "ieee"):
            switch.fp32_precision = "ieee"


def _restore(switch: Any, value: str) -> None:
    """A switch at "none" reads as its parent does. If that gives the value, it goes on following its parent."""
    if switch.fp32_precision != value:
        switch.fp32_precision = "none"
    if switch.fp32_precision != value:
        switch.fp32_precision = value

"""Runs an exported file beside its module. A certificate is about the file, so the two must compute the same."""

from collections.abc import Iterable

import numpy as np
import onnxruntime
import torch
from torch import nn

from outward.interface.commands import InputError
from outward_trainer.files.onnx_writer import INPUT

# Rounding differs, as batch norm is folded and sums take another order. These allow for far more than that.
OF_SPREAD, OF_SIZE = 1e-3, 1e-5
ROWS_ALONE = 4  # of each batch, which are also run by themselves


@torch.no_grad()
@np.errstate(all="ignore")
def require_agreement(module: nn.Module, file: bytes, batches: Iterable[tuple[str, int, np.ndarray]]) -> None:
    """Each batch comes with what its rows are called, and the number of the first."""
    session, typical = _session(file), 0.0
    for name, first, inputs in batches:
        try:
            wanted = module(torch.tensor(inputs)).numpy()  # on a copy, since a module may change its input
            (found,) = session.run(None, {INPUT: inputs})
            tried = range(0, len(inputs), -(-len(inputs) // ROWS_ALONE)) if len(inputs) > 1 else range(0)
            alone = {row: session.run(None, {INPUT: inputs[row : row + 1]})[0] for row in tried}
        except Exception as error:  # the user's code may raise anything, and onnxruntime's errors have no base
            cause = f"{type(error).__name__}: {str(error)[:300]}"
            raise InputError(f"the module or its exported file fails on a batch of {len(inputs)} ({cause})") from None
        if found.shape != wanted.shape or wanted.shape[:1] != inputs.shape[:1]:
            shapes = f"the module gives shape {wanted.shape}, and its exported file {found.shape}"
            raise InputError(f"each input needs one row of scores, but for a batch of {len(inputs)} {shapes}")
        wanted, found = (each.reshape(len(inputs), -1).astype(np.float64) for each in (wanted, found))
        allowed = _allowance(wanted)
        typical = max(typical, float(np.median(allowed)))  # one row's scores may all cancel to nearly 0
        close = np.isclose(found, wanted, rtol=0, atol=np.maximum(allowed, typical)[:, None], equal_nan=True)
        if (differing := np.flatnonzero(~close.all(1))).size:
            row = differing[0]
            score = np.nan_to_num(np.abs(wanted[row] - found[row]), nan=np.inf).argmax()
            raise InputError(
                f"the exported file differs from the module: on {name} {first + row}, score {score} is "
                f"{found[row, score]:.6g} in the file and {wanted[row, score]:.6g} in the module. Export follows one "
                "path through `forward`, so it must not branch on a tensor's values, read them into Python, or draw "
                "random numbers"
            )
        for row, scores in alone.items():
            tolerance = max(allowed[row], typical)
            if scores.size != found[row].size or not np.allclose(scores.ravel(), found[row], 0, tolerance, True):
                raise InputError(
                    f"the scores of {name} {first + row} depend on the rest of its batch, and a certificate is about "
                    "one input alone; the module must not reduce over the batch, as batch norm does without running "
                    "statistics"
                )


def _session(file: bytes) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
    try:
        return onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
    except Exception as error:
        raise InputError(f"onnxruntime cannot load the exported file: {str(error)[:300]}") from None


def _allowance(scores: np.ndarray) -> np.ndarray:
    """For each row. A lone score is a margin, so its size is its spread."""
    finite = np.where(np.isfinite(scores), scores, 0)
    size = np.abs(finite).max(1)
    return OF_SPREAD * (np.ptp(finite, axis=1) if finite.shape[1] > 1 else size) + OF_SIZE * size

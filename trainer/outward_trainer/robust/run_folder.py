"""A run's folder: its checkpoint, its metrics log, and the rule that no earlier run is lost."""

import io
import json
from pathlib import Path
from typing import Any, NamedTuple

import torch

from outward.interface.commands import InputError, PathLike, at, require
from outward_trainer.files.atomic import write_atomically
from outward_trainer.files.outputs import require_writable_folder

CHECKPOINT, METRICS, MODEL, CERTIFICATE = "checkpoint.pt", "metrics.jsonl", "model.onnx", "certificate.json"


def require_unused(folder: PathLike, names: tuple[str, ...], advice: str) -> None:
    found = [name for name in names if Path(folder, name).exists()]
    require(not found, f"{folder}: already holds {', '.join(found)}; {advice}")


class Checkpoint(NamedTuple):
    identity: dict[str, Any]  # all that must agree for it to belong to a run
    state: dict[str, Any]

    def require_identity(self, identity: dict[str, Any]) -> None:
        """A setting that is newer than the checkpoint must be off."""
        for name, value in identity.items():
            same = self.identity[name] == value if name in self.identity else not value
            require(same, f"belongs to a run with {name} {self.identity.get(name)}, not {value}")


class RunFolder:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)

    def open(self, resume: bool) -> Checkpoint | None:
        """The saved run, if there is one to resume."""
        require_writable_folder(self.path)
        resumable = (self.path / CHECKPOINT).exists()
        if resume and resumable:
            with at(self.path / CHECKPOINT):
                return self._load()
        advice = "choose another folder" + (", or continue that run with --resume" if resumable else "")
        require_unused(self.path, (CHECKPOINT, METRICS, MODEL, CERTIFICATE), advice)
        return None

    def _load(self) -> Checkpoint:
        try:
            saved = torch.load(self.path / CHECKPOINT, map_location="cpu", weights_only=True)
            return Checkpoint(dict(saved["identity"]), dict(saved["state"]))
        except Exception as error:  # torch's unpickler has no error type of its own
            raise InputError(f"is damaged, or is no checkpoint of this trainer ({type(error).__name__})") from None

    def save(self, checkpoint: Checkpoint) -> None:
        buffer = io.BytesIO()
        torch.save(checkpoint._asdict(), buffer)
        write_atomically(self.path / CHECKPOINT, buffer.getvalue())
        self.write_metrics(checkpoint.state["history"])

    def write_metrics(self, history: list[dict[str, float]]) -> None:
        write_atomically(self.path / METRICS, "".join(json.dumps(row) + "\n" for row in history).encode())

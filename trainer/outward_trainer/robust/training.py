"""The training loop."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict
from fractions import Fraction
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, update_bn
from tqdm import tqdm

from outward.interface.commands import InputError, PathLike, at, require
from outward_trainer.robust import recipes
from outward_trainer.robust.augmentation import augment
from outward_trainer.robust.data import Dataset
from outward_trainer.robust.devices import Team, autocast
from outward_trainer.robust.losses import Loss, crown_ibp_loss, ibp_loss, mtl_ibp_loss, sabr_loss, zonotope_loss
from outward_trainer.robust.models import build_model
from outward_trainer.robust.optimizer import CubicAdam
from outward_trainer.robust.options import Settings
from outward_trainer.robust.regularisers import l1_regulariser, shi_regulariser
from outward_trainer.robust.revival import revive
from outward_trainer.robust.run_folder import CHECKPOINT, Checkpoint, RunFolder
from outward_trainer.robust.taps import staps_loss, taps_loss

LOSSES: dict[str, Callable[..., Loss]] = {
    "ibp": ibp_loss,
    "mtl-ibp": mtl_ibp_loss,
    "sabr": sabr_loss,
    "taps": taps_loss,
    "staps": staps_loss,
    "zonotope": zonotope_loss,
    "crown-ibp": crown_ibp_loss,
}
# While the radius grows these methods train as plain IBP, which costs a fraction as much.
WARMED_BY_IBP = ("sabr", "taps", "staps")
RATE_RISE, RATE_FALL = 0.02, 0.6  # fractions of the run, at its start and at its end
REVIVAL_IMAGES = 256


def schedule(settings: Settings, progress: float) -> tuple[float, float]:
    """The radius and the learning rate when the fraction `progress` of the run is done."""
    rate = min(1, 0.01 + progress / RATE_RISE, (1 - progress) / RATE_FALL)
    return float(Fraction(settings.eps)) * settings.train_eps_factor * _grown(settings, progress), settings.lr * rate


def _grown(settings: Settings, progress: float) -> float:
    """How much of the warm-up is over."""
    return min(1, progress / settings.warmup) if settings.warmup else 1


class Trainer:
    """One run. Each epoch seeds itself, so a checkpoint needs no generator's state to resume exactly."""

    def __init__(
        self, settings: Settings, data: Dataset, folder: PathLike, team: Team | None = None, resume: bool = False
    ) -> None:
        self.team = team = team or Team(torch.device("cpu"))
        self.folder = RunFolder(folder)
        saved = self.folder.open(resume)
        settings = (
            recipes.as_saved(settings, saved.identity) if saved else recipes.completed(settings, data, team.cores)
        )
        assert settings.method and settings.model and settings.batch_size and settings.shift
        self.settings, self.method, self.divisor = settings, settings.method, data.divisor
        self.augmentation = settings.shift, settings.shift_share or 0, settings.mirror_share or 0
        shape = data.train.images.shape[1:]
        self.batch_size = min(settings.batch_size, len(data.train))
        require(self.batch_size >= 2 * team.size, f"{team.size} processes need a batch of at least {2 * team.size}")
        require(
            not (settings.shift_share or settings.mirror_share)
            or (len(shape) == 3 and settings.shift < min(shape[1:])),
            "shifts and mirroring need images that are larger than the shift",
        )
        self.images = torch.from_numpy(data.train.images).to(team.device)
        self.labels = torch.from_numpy(data.train.labels).to(team.device)
        self.history: list[dict[str, float]] = []

        torch.manual_seed(settings.seed)
        self.model = build_model(settings.model, shape, data.classes, *self._moments()).to(team.device)
        self.model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.optimizer = CubicAdam(self.model.parameters(), settings.lr, settings.weight_decay or 0)
        self.average = AveragedModel(self.model) if settings.average_last else None
        self._try_loss(self._inputs(self.images[:2]))

        identity: dict[str, Any] = asdict(self.settings) | {"eps": str(Fraction(settings.eps)), "processes": team.size}
        del identity["loss_options"]
        self.identity = identity | asdict(settings.every_loss_option()) | {"training data": data.training_digest()}
        if saved:
            with at(self.folder.path / CHECKPOINT):
                saved.require_identity(self.identity)
            self._restore(saved.state)
        team.wait()  # nobody may write before everybody has looked at the folder

    @property
    def progress(self) -> float:
        return self.history[-1]["progress"] if self.history else 0.0

    def fit(self) -> nn.Module:
        """Trains to the end of the schedule. The bar shows on a terminal only."""
        hidden = None if self.team.leads else True
        layout = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
        with tqdm(total=1, initial=self.progress, desc=self.method, bar_format=layout, disable=hidden) as bar:
            while self.progress < 1:
                row = self.epoch(lambda progress: bar.update(progress - bar.n))
                bar.set_postfix_str(f"epoch {row['epoch']}, loss {row['loss']:.3f}", refresh=False)
        if self.average is None:
            return self.model.eval()
        # The mean weights need batch statistics of their own. Mixed batches, since a file may be sorted by class.
        order = torch.from_numpy(np.random.default_rng(self.settings.seed).permutation(len(self.labels)))
        update_bn((self._inputs(self.images[batch]) for batch in self._batches(order)), self.average.module)
        return self.average.module.eval()

    def epoch(self, show: Callable[[float], object] | None = None) -> dict[str, float]:
        """One pass over the data, or what the time leaves of one; then a checkpoint."""
        settings, team, number = self.settings, self.team, len(self.history)
        start = time.perf_counter() - (self.history[-1]["seconds"] if self.history else 0)
        random = np.random.default_rng([settings.seed, number])
        order = torch.from_numpy(random.permutation(len(self.labels)))
        batches = self._batches(order)
        seed = int(random.integers(2**62))
        if 0 < self.progress < (settings.revive_until or 0):
            torch.manual_seed(seed)  # the same in every process
            revive(self.model, self._inputs(self.images[order[:REVIVAL_IMAGES]]))
            team.average(parameter.detach() for parameter in self.model.parameters())  # devices may round apart
        torch.manual_seed(seed + team.rank)
        self.model.train()
        diverged = f"training diverged in epoch {number + 1}; try a lower lr or radius"
        progress, totals, steps = self.progress, np.zeros(2), 0
        while steps < len(batches) and progress < 1:
            loss, error, seconds = self._step(batches[steps, team.rank :: team.size], progress, start)
            require(math.isfinite(loss), diverged)
            totals, steps = totals + (loss, error), steps + 1
            if settings.train_seconds:
                progress = min(1, seconds / settings.train_seconds)
            elif settings.epochs:
                progress = (number + steps / len(batches)) / settings.epochs
            if self.average is not None and progress >= 1 - (settings.average_last or 0):
                self.average.update_parameters(self.model)
            if show:
                show(progress)
        require(all(parameter.isfinite().all() for parameter in self.model.parameters()), diverged)
        (eps, rate), (loss, error) = schedule(settings, progress), (totals / steps).tolist()
        row = {"epoch": number + 1, "steps": steps, "progress": progress, "seconds": seconds, "eps": eps, "lr": rate}
        self.history.append(row | {"loss": loss, "proxy_error_rate": error})
        if team.leads:
            state = {"model": self.model.state_dict(), "optimizer": self.optimizer.state_dict()}
            if self.average is not None:
                state["average"] = self.average.state_dict()
            self.folder.save(Checkpoint(self.identity, state | {"history": self.history}))
        return self.history[-1]

    def _batches(self, order: Tensor) -> Tensor:
        return order[: len(order) // self.batch_size * self.batch_size].view(-1, self.batch_size)

    def _step(self, batch: Tensor, progress: float, start: float) -> list[float]:
        """The loss, the error rate and the run's seconds, on which the whole team agrees."""
        settings, (eps, rate) = self.settings, schedule(self.settings, progress)
        images, labels = self.images[batch], self.labels[batch]
        if settings.shift_share or settings.mirror_share:
            images = augment(images, *self.augmentation)
        inputs = self._inputs(images)
        with autocast(self.team.device, "float32" if settings.method == "crown-ibp" else settings.precision):
            if progress < settings.warmup and settings.method in WARMED_BY_IBP:
                loss = ibp_loss(self.model, inputs, labels, eps)
            else:
                loss = self._loss(inputs, labels, eps, _grown(settings, progress))
            value = loss.value
            if settings.clean_weight:
                value = value.lerp(functional.cross_entropy(self.model(inputs), labels), settings.clean_weight)
            if settings.shi_weight and progress < settings.warmup:
                fading = 1 - progress / settings.warmup
                value = value + settings.shi_weight * fading * shi_regulariser(self.model, inputs, eps)
            if settings.l1_weight:
                value = value + settings.l1_weight * l1_regulariser(self.model)
        self.optimizer.zero_grad()
        value.backward()
        figures = value.new_tensor([value.item(), loss.proxy_error_rate, time.perf_counter() - start])
        gradients = [parameter.grad for parameter in self.model.parameters() if parameter.grad is not None]
        self.team.average([figures, *gradients])
        nn.utils.clip_grad_norm_(self.model.parameters(), settings.clip, foreach=True)
        self.optimizer.param_groups[0]["lr"] = rate
        self.optimizer.step()
        return figures.tolist()

    def _loss(self, inputs: Tensor, labels: Tensor, eps: float, grown: float = 1) -> Loss:
        options = self.settings.loss_options
        if options.get("saturation"):  # at first every image is hard
            options = options | {"saturation": options["saturation"] * grown}
        return LOSSES[self.method](self.model, inputs, labels, eps, **options)

    def _try_loss(self, example: Tensor) -> None:
        """An option that does not fit the model should fail now, not after the warm-up."""
        if self.settings.method in WARMED_BY_IBP:
            self.model.eval()
            self._loss(example, self.labels[: len(example)], 0)

    def _inputs(self, images: Tensor) -> Tensor:
        return images.float() / self.divisor

    def _moments(self) -> tuple[Tensor, Tensor]:
        """Of each channel. Flat features share theirs: scaling up a quiet one would scale up its radius too."""
        sample = self._inputs(self.images[:: len(self.images) // 4096 + 1])
        std, mean = torch.std_mean(sample.double(), (0, 2, 3) if sample.dim() == 4 else None)
        return mean, torch.where(std > 1e-3, std, 1)

    def _restore(self, state: dict[str, Any]) -> None:
        try:
            self.model.load_state_dict(state["model"])
            self.optimizer.load_state_dict(state["optimizer"])
            if self.average is not None:
                self.average.load_state_dict(state["average"])
            self.history = state["history"]
        except (KeyError, RuntimeError, ValueError):
            raise InputError(f"{self.folder.path}: the checkpoint does not fit {self.settings.model}") from None
        if self.team.leads:
            self.folder.write_metrics(self.history)  # a crash may have left the log one epoch behind

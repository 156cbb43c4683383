"""Chooses the settings that the user leaves open, from the data, the radius and the length of the run.

The constants were chosen on held-out images of MNIST and CIFAR-10. docs/training-options.md states the rules.
"""

from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from outward_trainer.robust.data import Dataset
from outward_trainer.robust.options import Settings

LEAST_SIDE = 16  # smaller images, like flat features, get a dense network and `PLAIN`
MANY_IMAGES = 20_000
LONG_CORE_SECONDS, LONG_EPOCHS = 900, 60
# Radii over the pixels' standard deviation.
INTERVALS_ALONE, THRESHOLDS_NEEDED = 0.2, 0.5
LEAST_IBP_WEIGHT, SLIGHT_IBP_WEIGHT = 0.005, 0.1

# Every setting that a recipe chooses.
PLAIN: dict[str, Any] = {
    "method": "ibp",
    "model": "mlp",
    "batch_size": 128,
    "weight_decay": 0.0,
    "shift": 1,
    "shift_share": 0.0,
    "mirror_share": 0.0,
    "revive_until": 0.0,
}


def completed(settings: Settings, data: Dataset, cores: float) -> Settings:
    """`settings` with nothing left open."""
    shape = data.train.images.shape[1:]
    plain = len(shape) != 3 or min(shape[1:]) < LEAST_SIDE or settings.method == "zonotope"
    recipe, loss_options = (PLAIN, {}) if plain else _for_images(settings, data, cores)
    return _filled(settings, recipe, loss_options)


def as_saved(settings: Settings, saved: dict[str, Any]) -> Settings:
    """What was left open stays as the run began, whatever today's recipe or machine would choose."""
    recipe = {name: saved.get(name, plain) for name, plain in PLAIN.items()}
    chosen = replace(settings, method=settings.method or recipe["method"])
    return _filled(settings, recipe, {name: saved[name] for name in chosen.loss_option_names() if name in saved})


def _filled(settings: Settings, recipe: dict[str, Any], loss_options: dict[str, Any]) -> Settings:
    left_open = {name: value for name, value in recipe.items() if getattr(settings, name) is None}
    return replace(settings, **left_open, loss_options=loss_options | settings.loss_options)


def _for_images(settings: Settings, data: Dataset, cores: float) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings, and the options of the loss."""
    images = data.train.images
    spread = float(images[:: len(images) // 4096 + 1].std((0, 2, 3)).mean()) / data.divisor
    radius = float(Fraction(settings.eps)) / max(spread, 1e-3)
    # At a small radius, intervals alone cost much accuracy, and linear bounds can prove what they miss.
    ibp_weight = float(f"{max(LEAST_IBP_WEIGHT, min(1, radius / INTERVALS_ALONE) ** 2):.2g}")
    method = settings.method or ("ibp" if ibp_weight == 1 else "mtl-ibp")
    slight = method == "mtl-ibp" and settings.loss_options.get("ibp_weight", ibp_weight) < SLIGHT_IBP_WEIGHT
    many, seconds = len(images) >= MANY_IMAGES, settings.train_seconds
    long = seconds * cores >= LONG_CORE_SECONDS if seconds else (settings.epochs or 0) >= LONG_EPOCHS
    larger = "cnn-deep" if radius >= THRESHOLDS_NEEDED else "cnn-large"
    recipe = {
        "method": method,
        "model": larger if many and long else "cnn-wide",
        "batch_size": 256 if many and long else 128,
        "weight_decay": 0.08 if slight else 0.03,  # the interval loss is itself a penalty on the weights
        "shift": 2 if slight else 1,
        "shift_share": 0.5 if long else 0.0,
        "mirror_share": 0.5 if looks_the_same_mirrored(data) else 0.0,
        "revive_until": 0.75,
    }
    if method != "mtl-ibp":
        return recipe, {}
    fraction, saturation = (0.25, None) if slight else (0.5, 0.5)
    return recipe, {"ibp_weight": ibp_weight, "ibp_fraction": fraction, "saturation": saturation, "pgd_steps": 1}


def looks_the_same_mirrored(data: Dataset) -> bool:
    """Whether each class's mean image is far nearer to its mirror image than to any other class's.

    That holds for photographs, and not for writing. Nor does it where the means are too noisy to tell.
    """
    images, labels = data.train.images, data.train.labels
    means = np.array([images[labels == label].mean(0, dtype=np.float64) for label in np.unique(labels)])
    asymmetry = np.square(means - means[..., ::-1]).sum((1, 2, 3))
    flat = means.reshape(len(means), -1)
    squares = np.square(flat).sum(1)
    distances = squares[:, None] + squares - 2 * flat @ flat.T
    np.fill_diagonal(distances, np.inf)
    return bool((asymmetry < distances.min(1) / 4).all())

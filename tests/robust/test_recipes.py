"""What the trainer chooses when the user does not, and the pieces that those choices use."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from outward.errors import InputError
from outward.interface.readers import LabelledImages
from outward_trainer.robust import build_model, ibp_loss, mtl_ibp_loss, recipes, stages
from outward_trainer.robust.data import Dataset
from outward_trainer.robust.options import Settings
from outward_trainer.robust.revival import revive
from outward_trainer.robust.training import Trainer


def pictures(count=48, side=16, halves="top and bottom"):
    """Two classes, each bright in one half. The pixels' standard deviation is about 0.2."""
    labels = np.arange(count) % 2
    images = np.random.default_rng(0).integers(60, 100, (count, 1, side, side), np.uint8)
    images[labels == 0, :, : side // 2] += 100
    images[labels == 1, :, side // 2 :] += 100
    part = LabelledImages(images if halves == "top and bottom" else images.swapaxes(2, 3).copy(), labels, 255)
    return Dataset(part, part)


def chosen(data, cores=1, **settings):
    return recipes.completed(Settings(**{"eps": "0.1"} | settings), data, cores)


def test_the_weight_of_intervals_grows_with_the_radius():
    weights = [chosen(pictures(), eps=eps).loss_options["ibp_weight"] for eps in ("0", "0.004", "0.02")]
    assert weights == [0.005, pytest.approx(0.01, rel=0.1), pytest.approx(0.25, rel=0.1)]
    assert (chosen(pictures()).method, chosen(pictures()).loss_options) == ("ibp", {})


def test_the_radius_counts_beside_the_contrast():
    data = pictures()
    faint = replace(data.train, images=data.train.images // 8)
    assert [chosen(each, eps="0.01").method for each in (data, Dataset(faint, faint))] == ["mtl-ibp", "ibp"]


def test_a_long_run_on_many_images_gets_a_larger_model():
    many = pictures(recipes.MANY_IMAGES)
    assert chosen(many, train_seconds=500).model == chosen(pictures(), train_seconds=5000).model == "cnn-wide"
    assert chosen(many, cores=2, train_seconds=500, eps="0.02").model == "cnn-large"
    assert chosen(many, epochs=60, eps="0.2").model == "cnn-deep"


def test_images_are_mirrored_only_if_their_classes_allow():
    assert chosen(pictures()).mirror_share == 0.5
    assert chosen(pictures(halves="left and right")).mirror_share == 0
    noise = replace(pictures().train, images=np.random.default_rng(0).integers(0, 256, (48, 1, 16, 16), np.uint8))
    assert chosen(Dataset(noise, noise)).mirror_share == 0


def test_small_images_get_the_plain_recipe():
    settings = chosen(pictures(side=8), eps="0.001", epochs=100)
    assert {name: getattr(settings, name) for name in recipes.PLAIN} == recipes.PLAIN


def test_what_the_user_gives_stands():
    given = {"method": "mtl-ibp", "model": "cnn-small", "weight_decay": 0, "mirror_share": 0, "revive_until": 0}
    settings = chosen(pictures(), eps="0.004", loss_options={"pgd_steps": 3}, **given)
    assert {name: getattr(settings, name) for name in given} == given and settings.loss_options["pgd_steps"] == 3
    with pytest.raises(InputError, match="split is no option of the method ibp"):
        chosen(pictures(), loss_options={"split": 2})


def test_a_resumed_run_keeps_the_choices_that_it_began_with(tmp_path, monkeypatch):
    settings, data = Settings(eps="0.02", epochs=3, precision="float32", batch_size=16), pictures()
    whole = Trainer(settings, data, tmp_path / "whole").fit()
    Trainer(settings, data, tmp_path / "cut").epoch()
    monkeypatch.setattr(recipes, "INTERVALS_ALONE", 1e-9)
    with pytest.raises(InputError, match="method mtl-ibp, not ibp"):
        Trainer(replace(settings, method="ibp"), data, tmp_path / "cut", resume=True)
    resumed = Trainer(settings, data, tmp_path / "cut", resume=True).fit()
    assert all(map(torch.equal, whole.state_dict().values(), resumed.state_dict().values()))


def test_a_checkpoint_from_before_a_setting_resumes_with_it_off(tmp_path):
    settings = Settings(eps="0.02", epochs=2)
    first_release = replace(settings, method="ibp", weight_decay=0.0, mirror_share=0.0, revive_until=0.0)
    Trainer(first_release, pictures(), tmp_path).epoch()
    saved = torch.load(tmp_path / "checkpoint.pt", weights_only=True)
    for newer in ("revive_until", "saturation", "shi_weight", "l1_weight", "average_last"):
        del saved["identity"][newer]
    torch.save(saved, tmp_path / "checkpoint.pt")
    resumed = Trainer(settings, pictures(), tmp_path, resume=True).settings
    assert (resumed.method, resumed.weight_decay, resumed.mirror_share, resumed.revive_until) == ("ibp", 0, 0, 0)
    with pytest.raises(InputError, match="revive_until"):
        Trainer(replace(settings, revive_until=0.5), pictures(), tmp_path, resume=True)


def activity(model, inputs):
    """For each hidden layer, how often each unit or channel is active."""
    places = [index for index, layer in enumerate(model) if isinstance(layer, nn.ReLU)]
    return [(model[:index](inputs) > 0).transpose(0, 1).flatten(1).float().mean(1) for index in places]


def test_revival_wakes_dead_units_and_keeps_the_function():
    torch.manual_seed(0)
    model = build_model("cnn-small", (3, 16, 16), 4, [0.5], [0.3]).to(memory_format=torch.channels_last)
    inputs = torch.rand(64, 3, 16, 16)
    for layer in (model[1], model[3], model[6]):
        layer.bias.data[:] = 5
        layer.bias.data[1::3] = -1000
    model[3].bias.data[model[3].bias > 0], model[6].bias.data[model[6].bias > 0] = 50, 500
    before = copy.deepcopy(model)
    revive(model, inputs)
    torch.testing.assert_close(model(inputs), before(inputs))
    for was, now in zip(activity(before, inputs), activity(model, inputs), strict=True):
        assert not was[1::3].any() and now[1::3].all()
        assert 0.15 < now[1::3].mean() < 0.25  # ties among sparse inputs leave a few below a fifth


def test_saturation_is_the_generalised_cross_entropy():
    model, x, y = nn.Linear(3, 4), torch.randn(6, 3), torch.arange(6) % 4
    probability = model(x).softmax(1)[torch.arange(6), y]
    value = ibp_loss(model, x, y, 0, valid_range=None, saturation=0.25).value
    torch.testing.assert_close(value, ((1 - probability**0.25) / 0.25).mean())


def test_a_divided_batch_bounds_one_part_and_attacks_the_other_in_one_step():
    model, x, y = nn.Linear(3, 2), torch.rand(8, 3), torch.zeros(8).long()
    corner = x + 0.1 * (model.weight[1] - model.weight[0]).sign()
    loss = mtl_ibp_loss(model, x, y, 0.1, valid_range=None, ibp_weight=0.3, ibp_fraction=0.25, pgd_steps=1)
    interval = ibp_loss(model, x[:2], y[:2], 0.1, valid_range=None)
    adversarial = functional.cross_entropy(model(corner[2:]), y[2:])
    torch.testing.assert_close(loss.value, 0.3 * interval.value + 0.7 * adversarial)
    torch.testing.assert_close(loss.proxy_margins, interval.proxy_margins)


def test_a_large_product_as_a_convolution_has_the_same_values_and_gradients(monkeypatch):
    monkeypatch.setattr(stages, "_HAS_AVX512", True)
    layer, x = nn.Linear(512, 128), torch.randn(528, 512, requires_grad=True)
    ours, plain = stages.Weighted(layer.weight, layer.bias, None)(x), layer(x)
    assert ours.grad_fn.name() != plain.grad_fn.name()
    results = [(y, *torch.autograd.grad(y.square().mean(), [x, *layer.parameters()])) for y in (ours, plain)]
    torch.testing.assert_close(*results)

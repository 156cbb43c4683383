import copy

import pytest
import torch
from torch import nn
from torch.nn import functional

from outward.errors import InputError
from outward_trainer.robust import ibp_loss, sabr_loss, staps_loss, taps_loss, zonotope_loss
from outward_trainer.robust.intervals import Box, margins_of
from outward_trainer.robust.losses import Loss, small_box
from outward_trainer.robust.options import SabrOptions, SearchOptions, TapsOptions
from outward_trainer.robust.search import maximise
from outward_trainer.robust.taps import link

LOSSES = [ibp_loss, sabr_loss, taps_loss, staps_loss, zonotope_loss]


def gradients(value, model):
    return torch.autograd.grad(value, [*model.parameters()])


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("loss", LOSSES)
def test_at_radius_zero_a_loss_is_the_cross_entropy(model, batch, loss, training):
    x, y = batch
    plain = copy.deepcopy(model.train(training))
    expected = functional.cross_entropy(plain(x), y)
    if loss in (taps_loss, staps_loss):
        expected, value = expected**2, loss(model, x, y, 0, gradient_expansion_alpha=1).value
    else:
        value = loss(model, x, y, 0).value
    torch.testing.assert_close(value, expected)
    torch.testing.assert_close(gradients(value, model), gradients(expected, plain))
    torch.testing.assert_close(model.state_dict(), plain.state_dict())  # running statistics moved exactly once


@pytest.mark.parametrize("loss", LOSSES)
def test_bfloat16_stays_near_float32(model, batch, loss):
    model, x, y = model.float(), batch[0].float(), batch[1]
    expected = loss(model, x, y, 0.01).value
    with torch.autocast("cpu", torch.bfloat16):
        value = loss(model, x, y, 0.01).value
    torch.testing.assert_close(value, expected, rtol=0.05, atol=0)
    assert all(gradient.isfinite().all() for gradient in gradients(value, model))


@pytest.mark.parametrize("loss", [sabr_loss, taps_loss, staps_loss])
def test_a_search_never_gives_less_than_the_interval_bound(model, batch, loss):
    searched, interval = (f(model, *batch, 0.3).proxy_margins for f in (loss, ibp_loss))
    assert (searched >= interval - 1e-12).all() and (searched > interval + 1e-3).any()
    assert all(parameter.grad is None for parameter in model.parameters())


def test_sabr_with_the_whole_box_is_ibp(model, batch):
    whole = sabr_loss(model, *batch, 0.05, subselection_ratio=1)
    torch.testing.assert_close(whole.value, ibp_loss(model, *batch, 0.05).value)


@pytest.mark.parametrize(("factor", "shift"), [(1, 0.075), (3, 0.075), (0.5, 0.05)])
def test_the_small_box_moves_to_the_worst_corner_and_stays_inside(factor, shift):
    layer, x = nn.Linear(5, 2), torch.full((3, 5), 0.5)
    options = SabrOptions(subselection_ratio=0.25, pgd_eps_factor=factor)
    box = small_box([layer], x, torch.zeros(3).long(), 0.1, (0, 1), options)
    torch.testing.assert_close(box.centre, x + shift * (layer.weight[1] - layer.weight[0]).sign())
    torch.testing.assert_close(box.radius, torch.full_like(x, 0.025))


def test_the_search_keeps_the_best_point_that_it_met():
    seen = []

    def score(x):
        seen.append(torch.sin(9 * x).sum(1))
        return seen[-1]

    best = maximise(score, torch.zeros(50, 2), torch.ones(50, 2), SearchOptions(pgd_restarts=3))
    assert len(seen) == 3 * 9 and best.min() >= 0 and best.max() <= 1
    torch.testing.assert_close(torch.stack(seen).amax(0), score(best))


def test_the_defaults_of_taps():
    options = TapsOptions()
    assert options.step_sizes() == pytest.approx([0.25] * 5 + [0.05] * 2 + [0.01])
    assert TapsOptions(pgd_steps=20).step_sizes()[0] == 0.2
    assert (options.gradient_link_thresh, options.gradient_link_tolerance) == (0.5, 1e-5)
    assert options.gradient_expansion_alpha == 5
    assert options.pgd_restarts == options.pgd_eps_factor == options.relu_upper_retention == 1


def test_the_link_shares_a_gradient_by_nearness():
    lower, upper = torch.zeros(6, requires_grad=True), torch.tensor([4.0, 4, 4, 4, 4, 0], requires_grad=True)
    points = torch.tensor([[0.0, 1, 2, 3.5, 4, 0]])
    linked = link(lower, upper, points, 0.5, 1e-5)
    linked.sum().backward()
    assert torch.equal(linked, points)
    assert (lower.grad.tolist(), upper.grad.tolist()) == ([1, 0.5, 0, 0, 0, 0.5], [0, 0, 0, 0.75, 1, 0.5])


@pytest.mark.parametrize("alpha", [0, 5])
def test_with_a_linear_classifier_taps_is_ibp_squared_with_an_expanded_gradient(model, batch, alpha):
    model[-1].weight.data.normal_()
    split = len([layer for layer in model.modules() if not isinstance(layer, nn.Sequential)]) - 1
    taps = taps_loss(model, *batch, 0.05, split=split, gradient_expansion_alpha=alpha).value
    interval = ibp_loss(model, *batch, 0.05).value
    torch.testing.assert_close(taps, interval**2)
    expected = gradients((1 + alpha) * interval.detach() * interval, model)
    torch.testing.assert_close(gradients(taps, model), expected)


def test_the_eps_factor_widens_the_latent_search_and_not_the_ibp_box(batch):
    x, y = batch
    halves = nn.Flatten(), nn.Linear(72, 4).double()
    taps = taps_loss(halves, x, y, 0.05, valid_range=None, pgd_eps_factor=2)
    nominal, wide = (ibp_loss(nn.Sequential(*halves), x, y, eps, valid_range=None) for eps in (0.05, 0.1))
    torch.testing.assert_close(taps.proxy_margins, wide.proxy_margins)
    torch.testing.assert_close(taps.value, wide.value * nominal.value)


def test_a_tie_counts_as_an_error():
    logits = torch.tensor([[2.0, 1, 0], [1, 1, 0], [0, 1, 0], [3, 1, 0]])
    assert Loss.of(margins_of(logits, torch.zeros(4))).proxy_error_rate == 0.5


def test_the_box_is_cut_to_the_valid_range():
    lower, upper = Box.around(torch.tensor([0, 0.5, 1]), 0.25, (0, 1)).bounds()
    assert (lower.tolist(), upper.tolist()) == ([0, 0.25, 0.75], [0.25, 0.75, 1])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"eps": -0.1}, "eps must be"),
        ({"eps": float("nan")}, "eps must be"),
        ({"valid_range": (0, 0.5)}, "normalise inside the model"),
        ({"pgd_steps": 0}, "pgd_steps must be"),
        ({"relu_upper_retention": 1.5}, "between 0 and 1"),
        ({"split": 3}, "below the model's 3 layers"),
        ({}, "explicit split"),
    ],
)
def test_bad_arguments_are_refused(arguments, cause):
    model = nn.Sequential(nn.Linear(9, 3), nn.ReLU(), nn.Linear(3, 2))
    with pytest.raises(InputError, match=cause):
        taps_loss(model, torch.rand(2, 9), torch.arange(2), **{"eps": 0.1} | arguments)

import itertools

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import prune

from outward.errors import InputError
from outward_trainer.robust import (
    Zonotope,
    bound_zonotope,
    box_zonotope,
    clean_statistics,
    ibp_loss,
    zonotope_loss,
    zonotope_margins,
)
from outward_trainer.robust.intervals import Box, Chain, margins_of, propagate
from outward_trainer.robust.stages import training_stages

ROUNDING = 1e-12  # training bounds are not rounded outward
MODES = ["interval", "generators"]


def points_in(box, count=60):
    for index in range(count):
        offset = torch.rand_like(box.centre) * 2 - 1
        yield box.centre + box.radius * (offset.sign() if index % 2 else offset)


def linear(weight, bias=None):
    layer = nn.Linear(len(weight[0]), len(weight))
    layer.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias or [0.0] * len(weight))})
    return layer


@pytest.mark.parametrize("eps", [0.002, 0.1])
def test_every_bound_holds_at_sampled_points(model, batch, eps):
    x, y = batch
    box = Box.around(x, eps, (0, 1))
    zonotopes = [bound_zonotope(model, box_zonotope(*box.bounds()), mode) for mode in MODES]
    enclosures = [Chain(training_stages(model)).bound(box).bounds(), *(z.bounds() for z in zonotopes)]
    margins = [ibp_loss(model, x, y, eps).proxy_margins, *(zonotope_margins(z, y) for z in zonotopes)]
    for point in points_in(box):
        logits = model(point)
        assert all(((lower - ROUNDING <= logits) & (logits <= upper + ROUNDING)).all() for lower, upper in enclosures)
        assert all((bound <= margins_of(logits, y) + ROUNDING).all() for bound in margins)


@pytest.mark.parametrize("mode", MODES)
def test_a_general_zonotope_is_enclosed(model, batch, mode):
    c = batch[0]
    given = Zonotope(c, 0.02 * torch.randn(8, 3, 2, 6, 6).double(), 0.002 * torch.rand_like(c))
    lower, upper = bound_zonotope(model, given, mode).bounds()
    for point in points_in(Box(c, given.r)):
        logits = model(point + (given.G * torch.randn(8, 3, 1, 1, 1).sign()).sum(1))
        assert ((lower - ROUNDING <= logits) & (logits <= upper + ROUNDING)).all()


@pytest.mark.parametrize("mode", MODES)
def test_the_factored_loss_equals_the_dense_zonotope_in_value_and_gradient(model, batch, mode):
    x, y = batch
    model.train()
    dense = bound_zonotope(model, box_zonotope(x - 0.02, x + 0.02), mode, clean_statistics(model, x))
    expected = functional.cross_entropy(-zonotope_margins(dense, y).nan_to_num(posinf=0), y)
    loss = zonotope_loss(model, x, y, 0.02, valid_range=None, error_propagation=mode).value
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(*(torch.autograd.grad(value, [*model.parameters()]) for value in (loss, expected)))


def test_the_folded_margins_are_attained_at_a_corner():
    layer, x, y = nn.Linear(3, 5), torch.rand(7, 3), torch.arange(7) % 5
    corners = [margins_of(layer(x + 0.1 * torch.tensor(s)), y) for s in itertools.product([-1, 1], repeat=3)]
    for count in (7, 1):  # with many images and with few, which take different products
        margins = ibp_loss(layer, x[:count], y[:count], 0.1, valid_range=None).proxy_margins
        torch.testing.assert_close(margins, torch.stack(corners).amin(0)[:count])


def test_the_relu_has_the_gradient_of_its_value():
    box = torch.randn(40).double().requires_grad_(), torch.rand(40).double().requires_grad_()
    assert torch.autograd.gradcheck(lambda c, r: tuple(propagate([nn.ReLU()], Box(c, r))), box)


def test_retention_shrinks_only_unstable_upper_bounds():
    box = Box.between(torch.tensor([-2.0, -1, 1]), torch.tensor([-1.0, 3, 3]))
    lower, upper = propagate([nn.ReLU()], box, 0.5).bounds()
    assert (lower.tolist(), upper.tolist()) == ([0, 0, 1], [0, 1.5, 3])


def test_a_relu_error_cancels_as_a_generator_and_not_as_a_radius():
    model = nn.Sequential(nn.ReLU(), linear([[1.0], [1.0]]))
    given, label = box_zonotope(torch.tensor([[-1.0]]), torch.tensor([[3.0]])), torch.tensor([0])
    radii, generators = (bound_zonotope(model, given, mode) for mode in MODES)
    # relu(x) on [−1, 3] is 0.75·x + 0.375 ± 0.375.
    assert (radii.c.tolist(), radii.G.tolist(), radii.r.tolist()) == ([[1.125] * 2], [[[1.5] * 2]], [[0.375] * 2])
    assert (generators.G.tolist(), generators.r.tolist()) == ([[[1.5] * 2, [0.375] * 2]], [[0, 0]])
    assert zonotope_margins(radii, label).tolist() == [[torch.inf, -0.75]]
    assert zonotope_margins(generators, label).tolist() == [[torch.inf, 0]]


@pytest.mark.parametrize(
    ("lower", "upper", "cause"),
    [
        ([[0.0, 1]], [[1.0, 0]], "must not exceed"),
        ([[0.0]], [[torch.inf]], "finite"),
        ([[torch.nan]], [[1.0]], "finite"),
        ([[0.0]], [[1.0, 1]], "one shape"),
    ],
)
def test_a_bad_box_is_refused(lower, upper, cause):
    with pytest.raises(InputError, match=cause):
        box_zonotope(torch.tensor(lower), torch.tensor(upper))


def test_a_bad_zonotope_or_mode_is_refused():
    c = torch.zeros(1, 2)
    with pytest.raises(InputError, match="shape"):
        Zonotope(c, torch.zeros(1, 2, 3), c)
    with pytest.raises(InputError, match="negative"):
        Zonotope(c, torch.zeros(1, 3, 2), c - 1)
    with pytest.raises(InputError, match="one of interval, generators"):
        bound_zonotope(nn.ReLU(), box_zonotope(c, c), "boxes")


class Own(nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.a, self.b, self.function = nn.Linear(6, 6), nn.Linear(6, 6), forward

    def forward(self, x):
        return self.function(self, x)


@pytest.mark.parametrize(
    "forward",
    [
        lambda m, x: m.b(functional.relu(m.a(x.view(x.size(0), -1)))),
        lambda m, x: m.b(m.a(torch.flatten(x, start_dim=1)).relu()),
    ],
)
def test_a_users_module_is_read_as_its_chain(forward):
    own, x, y = Own(forward), torch.rand(4, 2, 3), torch.arange(4)
    for _ in range(2):
        chain = nn.Sequential(nn.Flatten(), own.a, nn.ReLU(), own.b)
        assert torch.equal(ibp_loss(own, x, y, 0.1).value, ibp_loss(chain, x, y, 0.1).value)
        own.b = nn.Linear(6, 5)


@pytest.mark.parametrize(
    "build",
    [
        lambda: Own(lambda m, x: m.b(m.a(x).relu() + x)),
        lambda: Own(lambda m, x: (m.a(x), m.b(x))[0]),
        lambda: nn.Sequential(nn.Linear(6, 6), nn.Tanh()),
        lambda: prune.l1_unstructured(nn.Linear(6, 6), "weight", 0.5),
    ],
)
def test_what_is_no_known_chain_is_not_taken_for_one(build):
    model, x, y = build(), torch.rand(4, 6), torch.arange(4)
    torch.testing.assert_close(ibp_loss(model, x, y, 0).proxy_margins, margins_of(model(x), y))

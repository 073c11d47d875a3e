import itertools
import math

import pytest
import torch
import torch.nn.functional as F

from recsys_meta.errors import UserError
from recsys_meta.meta.routing import BenesRouter, RoutingConfig, SinkhornRouter, sharpness

ROUTERS = [BenesRouter, SinkhornRouter]
WIRINGS_OF_8 = [
    [0, 2, 4, 6, 1, 3, 5, 7],
    [0, 2, 1, 3, 4, 6, 5, 7],
    [0, 2, 1, 3, 4, 6, 5, 7],
    [0, 4, 1, 5, 2, 6, 3, 7],
    list(range(8)),
]


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def benes(channels, **settings):
    return BenesRouter(RoutingConfig(**settings), 6, channels)


@pytest.mark.parametrize(("channels", "switches"), [(2, 1), (8, 20), (32, 144), (64, 352)])
def test_switch_count_and_the_two_even_settings(channels, switches):
    router = benes(channels)
    straight = torch.zeros(1, *router.bias.shape)
    assert straight.numel() == switches
    assert torch.equal(router.matrix(straight)[0], torch.eye(channels))
    assert torch.allclose(router.matrix(straight + 0.5), torch.tensor(1 / channels))


@pytest.mark.parametrize(
    ("crossed", "expected"),
    [
        ([(1, 0)], [2, 1, 0, 3, 4, 5, 6, 7]),
        ([(2, 0)], [4, 1, 2, 3, 0, 5, 6, 7]),
        ([(0, 0), (1, 2), (3, 1), (4, 3)], [1, 3, 2, 0, 6, 5, 7, 4]),
        (list(itertools.product(range(5), range(4))), [4, 5, 6, 7, 0, 1, 2, 3]),
    ],
)
def test_known_settings(crossed, expected):
    crossing = torch.zeros(1, 5, 4)
    for layer, switch in crossed:
        crossing[0, layer, switch] = 1
    assert (benes(8).matrix(crossing)[0] @ torch.arange(8.0)).tolist() == expected


@pytest.mark.parametrize("channels", [4, 8])
def test_hard_switches_reach_every_permutation(channels):
    router, reached = benes(channels), set()
    # Waksman (1968): one switch in the first layer of every sub-network may stay straight.
    fixed = {4: [0], 8: [0, 4, 6]}[channels]
    free = [switch for switch in range(router.bias.numel()) if switch not in fixed]
    for settings in torch.arange(2 ** len(free)).split(8192):
        crossing = torch.zeros(len(settings), router.bias.numel())
        crossing[:, free] = (settings[:, None] >> torch.arange(len(free)) & 1).float()
        routed = router.matrix(crossing.view(-1, *router.bias.shape)) @ torch.arange(float(channels))
        reached.update(map(tuple, routed.long().tolist()))
    assert len(reached) == math.factorial(channels)
    assert reached == set(itertools.permutations(range(channels)))


def test_one_matrix_equals_routing_layer_by_layer():
    crossing, signal = torch.rand(5, 4), torch.randn(8)
    routed = signal
    for shares, wiring in zip(crossing, WIRINGS_OF_8, strict=True):
        pairs = routed.view(4, 2)
        routed = ((1 - shares[:, None]) * pairs + shares[:, None] * pairs.flip(1)).flatten()[wiring]
    assert torch.allclose(benes(8).matrix(crossing[None])[0] @ signal, routed, atol=1e-6)


def test_a_permutation_before_a_convolution_permutes_its_kernel():
    matrix = benes(8).matrix(torch.rand(1, 5, 4).round())[0]
    images, kernel = torch.randn(2, 8, 5, 5), torch.randn(3, 8, 3, 3)
    routed = F.conv2d(torch.einsum("ab,nbyx->nayx", matrix, images), kernel)
    assert torch.allclose(routed, F.conv2d(images, kernel[:, matrix.argmax(0)]), atol=1e-5)


@pytest.mark.parametrize("kind", ROUTERS)
def test_soft_matrices_are_doubly_stochastic(kind):
    matrices = kind(RoutingConfig(temperature=4), 6, 16)(5 * torch.randn(3, 6))
    assert matrices.min() >= 0 and sharpness(matrices).max() < 0.9
    for axis in (1, 2):
        assert torch.allclose(matrices.sum(axis), torch.ones(()), atol=1e-4)


@pytest.mark.parametrize("kind", ROUTERS)
def test_starts_near_the_identity_and_has_noise_in_training_only(kind):
    router, embedding = kind(RoutingConfig(), 6, 32), torch.randn(3, 6)
    assert not torch.equal(router(embedding), router(embedding))
    router.eval()
    assert torch.equal(router(embedding), router(embedding))
    assert router(embedding).diagonal(0, 1, 2).mean() > 0.9


@pytest.mark.parametrize("kind", ROUTERS)
def test_learns_a_sharp_permutation_for_each_task(kind):
    router, embedding = kind(RoutingConfig(), 6, 4), torch.eye(6)[:2]
    wanted = torch.eye(4)[torch.tensor([[1, 0, 3, 2], [2, 1, 0, 3]])]
    optimiser = torch.optim.Adam(router.parameters(), 0.03)
    for _ in range(200):
        optimiser.zero_grad()
        (-(wanted * router(embedding)).sum(2).log().mean()).backward()
        optimiser.step()
    assert (router.eval()(embedding) - wanted).abs().max() < 0.05


def test_hard_switches_give_permutations_and_gradients():
    router = benes(8, hard_switches=True)
    matrices = router(50 * torch.randn(9, 6))
    assert torch.equal(matrices @ matrices.mT, torch.eye(8).expand(9, -1, -1))
    (matrices * torch.randn(8, 8)).sum().backward()
    assert router.head.weight.grad.abs().sum() > 0


def test_annealing_halves_the_temperature_down_to_its_floor():
    router, seen = benes(4, annealing_steps=1, final_temperature=0.2), []
    for _ in range(3):
        router(torch.randn(1, 6)).sum().backward()
        seen.append(router.temperature.item())
    assert seen == pytest.approx([0.5, 0.25, 0.2])


def test_refuses_what_it_cannot_route():
    with pytest.raises(UserError, match="power of two"):
        benes(48)
    with pytest.raises(UserError, match="no switches"):
        SinkhornRouter(RoutingConfig(hard_switches=True), 6, 8)

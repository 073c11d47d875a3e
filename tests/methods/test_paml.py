import math

import pytest
import torch

from recsys_meta.data.history import NEW_USER
from recsys_meta.methods.layers import beside
from recsys_meta.methods.paml import STORED_USERS, RateStore


def test_a_constant_rate_without_penalty_is_melu(fresh):
    (paml, batch), (melu, _) = fresh("paml", penalty=0), fresh("melu")
    torch.testing.assert_close(paml(batch), melu(batch))


@pytest.mark.parametrize("form", ["plain", "neighbour", "regularised"])
def test_rates_are_learned_and_come_to_differ_by_profile(fresh, form):
    network, batch = fresh("paml", form=form)
    optimiser = torch.optim.Adam(network.rate_layers.parameters(), lr=0.1)
    for _ in range(3):
        optimiser.zero_grad()
        network.train()(batch).backward()
        optimiser.step()
    rates = network.own_rate(network.users(batch.support.user, batch.support.profile))
    assert rates.min() > 0
    assert len(rates.round(decimals=12).unique()) == len(batch.support.profile.unique(dim=0)) > 1


@pytest.mark.parametrize("power", [1, 2])
def test_the_penalty_is_the_rate_times_the_support_gradients_norm(fresh, power):
    network, batch = fresh("paml", penalty=0.5, penalty_power=power, inner_rate=0.01)
    inputs = beside(network.users(batch.support.user, batch.support.profile), network.look_up(batch)[0])
    errors = network.layers(network.layers.start.expand(5, -1), inputs)[..., 0] - batch.support.ratings
    losses = errors.square().mean(1)
    norms = [torch.autograd.grad(loss, network.layers.start, retain_graph=True)[0].norm() for loss in losses]
    plain, _ = fresh("paml", form="plain", inner_rate=0.01)
    torch.testing.assert_close(
        network(batch) - plain(batch), 0.5 * 0.01 * (torch.stack(norms) ** power).mean()
    )


def test_an_empty_store_is_plain_paml_and_only_training_fills_it(fresh, predict):
    network, batch = fresh("paml", form="neighbour")
    plain = predict(*fresh("paml", form="plain"))
    network(batch)
    assert torch.equal(predict(network, batch), plain)
    network.train()(batch)
    assert not torch.allclose(predict(network.eval(), batch), plain)


def test_the_nearest_other_users_lend_their_rates():
    store = RateStore(width=1, neighbours=2)
    places, rates = torch.tensor([[0.0], [1.0], [2.0]]), torch.tensor([[0.1], [0.2], [0.4]])
    store.write(places, rates, torch.tensor([7, NEW_USER, 9]))
    lent = store(torch.zeros(2, 1), torch.tensor([NEW_USER, 7]))[:, 0]
    near, far = math.exp(-1), math.exp(-4)
    by_hand = [(0.1 + 0.2 * near) / (1 + near), (0.2 * near + 0.4 * far) / (near + far)]
    assert lent.tolist() == pytest.approx(by_hand, rel=1e-4)
    assert store(torch.linspace(-9, 9, 99)[:, None], torch.full((99,), NEW_USER)).max() <= 0.4


def test_the_store_keeps_the_latest_users():
    store = RateStore(width=1, neighbours=1)
    for count, rate in [(3, 1.0), (STORED_USERS + 1, 2.0), (1, 3.0)]:
        store.write(torch.zeros(count, 1), torch.full((count, 1), rate), torch.full((count,), NEW_USER))
    assert store.rates.tolist() == [3.0] + [2.0] * (STORED_USERS - 1)

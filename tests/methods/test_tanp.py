import pytest
import torch
from torch.distributions import Normal, kl_divergence

from recsys_meta.methods.tanp import Gaussian, sharpened


def test_the_divergence_is_the_closed_form_and_zero_between_equals():
    torch.manual_seed(0)
    first, second = (Gaussian(*torch.randn(2, 3, 4, dtype=torch.float64)) for _ in range(2))
    oracle = kl_divergence(*(Normal(mean, (log / 2).exp()) for mean, log in (first, second))).sum(1)
    torch.testing.assert_close(first.divergence_from(second), oracle)
    assert first.divergence_from(first).tolist() == [0, 0, 0]


def test_the_clustering_target_by_hand():
    assignment = torch.tensor([[0.8, 0.2], [0.4, 0.6]])
    weights = torch.tensor([[0.64 / 1.2, 0.04 / 0.8], [0.16 / 1.2, 0.36 / 0.8]])
    torch.testing.assert_close(sharpened(assignment), weights / weights.sum(1, keepdim=True))
    torch.testing.assert_close(sharpened(assignment[:1]), assignment[:1])  # one user has nothing to learn


def test_assignments_sum_to_one(fresh):
    network, batch = fresh("tanp")
    _, assignment = network.modulate(torch.randn(5, 10, 33, dtype=torch.float64), batch.support.mask)
    torch.testing.assert_close(assignment.sum(1), torch.ones(5, dtype=torch.float64))


@pytest.mark.parametrize("gated", [False, True])
def test_predicting_needs_no_gradients_or_luck_and_follows_the_ratings(fresh, predict, gated):
    network, batch = fresh("tanp", gated=gated)
    opposite = batch._replace(support=batch.support._replace(ratings=6 - batch.support.ratings))
    with torch.inference_mode():
        assert torch.equal(predict(network, batch), predict(network, batch))
        assert not torch.equal(predict(network, opposite), predict(network, batch))


@pytest.mark.parametrize("gated", [False, True])
def test_every_part_learns(fresh, gated):
    network, batch = fresh("tanp", gated=gated)
    network(batch).backward()
    assert [name for name, weights in network.named_parameters() if not weights.grad.any()] == []

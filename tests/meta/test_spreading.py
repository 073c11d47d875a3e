"""Each cure for collapsing clusters, on its own."""

import pytest
import torch

from recsys_meta.meta.spreading import FLOOR, SpreadingConfig, SpreadingModulator, Standardiser, crowding

TASKS, SIZE, WIDTH = 64, 50, 8


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def modulator(**settings):
    return SpreadingModulator(SpreadingConfig(task_width=WIDTH, **settings), SIZE, 3)


def alike_tasks():
    """Features and paths that differ by a thousandth of what they share."""
    features, *path = (torch.randn(shape) for shape in [(WIDTH,), *[(4, SIZE)] * 3])
    features, *path = (each + 1e-3 * torch.randn(TASKS, *each.shape) for each in [features, *path])
    return features, path


@pytest.mark.parametrize("batch_size", [1, 64])
def test_a_standardiser_learns_the_mean_and_scale_and_evaluation_leaves_them(batch_size):
    standard, values = Standardiser(20), 100 + 0.01 * torch.randn(640, 20)
    for batch in values.split(batch_size):
        standard(batch)
    found = standard.eval()(values)
    assert found.mean().abs() < 0.1 and found.std().item() == pytest.approx((1 + FLOOR) ** -0.5, abs=0.1)
    assert torch.equal(standard(values[:1]), found[:1])


def test_standardising_and_sharp_clusters_each_part_tasks_that_are_nearly_alike():
    def spread(**settings):
        modulation = modulator(**settings)(*alike_tasks())
        return torch.stack([shares.std(0).mean() for shares in modulation[1:3]])

    assert (spread(standardise=False) < 0.01 * spread()).all()
    assert (spread(sharp_clusters=False) < 0.5 * spread()).all()


def test_a_moved_start_does_not_change_a_standardised_path():
    module, (features, path) = modulator(), alike_tasks()
    module(features, path)
    moved = [point + torch.tensor([[0.1], [0], [0], [0]]) for point in path]
    torch.testing.assert_close(module.eval().embed_path(moved), module.embed_path(path), atol=1e-2, rtol=0)


@pytest.mark.parametrize("steers", [False, True])
def test_only_a_steering_shortcut_changes_the_paths_clusters(steers):
    module = modulator(shortcut_steers=steers, cluster_weight=0, spread_weight=0)
    module.penalty(module(*alike_tasks())).backward()
    gradient = module.path_clusters.centroids.grad
    assert (gradient is not None and gradient.any()) == steers
    assert module.shortcut[0].weight.grad.any()


def test_a_share_of_training_tasks_takes_the_shortcut():
    module, rehearsed, guessed = modulator(shortcut_share=0.25), torch.zeros(2_000, 2), torch.ones(2_000, 2)
    assert module.gating_assignment(rehearsed, guessed).mean().item() == pytest.approx(0.25, abs=0.03)
    assert not module.eval().gating_assignment(rehearsed, guessed).any()


def test_crowding_is_one_on_a_line_and_least_at_right_angles():
    assert crowding(torch.randn(5, 1) * torch.randn(WIDTH)).item() == pytest.approx(1)
    assert crowding(3 * torch.eye(WIDTH)).item() == pytest.approx(1 / WIDTH)

"""The ablations of the CTML paper, which are settings of `ctml`."""

import pytest
import torch

from recsys_meta.errors import UserError
from recsys_meta.meta.inner_loop import PATH_INPUTS

ABLATIONS = [
    *({"path_learner": name} for name in ("linear", "dense", "attention")),
    *({"path_inputs": [name for name in PATH_INPUTS if name != removed]} for removed in PATH_INPUTS),
    {"feature_clusters": 0, "path_clusters": 0},
    {"feature_clusters": 0},
    {"path_clusters": 0},
    {"feature_clusters": 4, "path_clusters": 32},
    {"sources": "features"},
    {"sources": "path"},
]


@pytest.mark.parametrize("settings", ABLATIONS, ids=str)
def test_every_weight_of_an_ablation_learns(fresh, settings):
    network, batch = fresh("ctml", **settings)
    network.train()(batch)  # which gives the standardisers their statistics
    optimiser, first = torch.optim.Adam(network.parameters(), 1e-5), network.eval()(batch)
    for _ in range(4):
        optimiser.zero_grad()
        network(batch).backward()
        optimiser.step()
    assert network(batch) < first
    assert [name for name, weights in network.named_parameters() if not weights.grad.any()] == []


def test_no_two_ablations_are_the_same_model(fresh):
    """With one seed, a setting that was ignored would give the very loss of the default or of another."""
    losses = {}
    for settings in [{}, *ABLATIONS]:
        network, batch = fresh("ctml", **settings)
        loss = network(batch).item()
        assert loss not in losses, f"{settings} gives the same model as {losses[loss]}"
        losses[loss] = settings


@pytest.mark.parametrize("removed", range(len(PATH_INPUTS)))
def test_a_removed_input_is_missing_from_the_path(fresh, removed):
    def path(inputs):
        network, batch = fresh("ctml", path_inputs=inputs)
        return torch.stack(network._study(batch.support, network.look_up(batch)[0], True)[3])

    kept = [place for place in range(len(PATH_INPUTS)) if place != removed]
    assert torch.equal(path([PATH_INPUTS[place] for place in kept]), path(PATH_INPUTS)[:, :, kept])


def test_cluster_counts_set_the_assignments(fresh):
    network, batch = fresh("ctml", feature_clusters=4, path_clusters=32)
    seen = network.inspect(batch.support, network.look_up(batch)[0])
    widths = [seen[f"{source}_assignment"].shape[1] for source in ("feature", "path", "shortcut")]
    assert widths == [4, 32, 32]


def test_without_clusters_there_is_no_shortcut_so_it_always_rehearses(fresh):
    network, batch = fresh("ctml", feature_clusters=0, path_clusters=0)
    vectors = network.look_up(batch)[0]
    assert not any("assignment" in name for name in network.inspect(batch.support, vectors))
    assert torch.equal(*(network.adapt(batch.support, vectors, way).state for way in (False, True)))


@pytest.mark.parametrize(
    "settings", [{"path_inputs": []}, {"path_inputs": ["loss", "loss"]}, {"path_learner": "lstm"}], ids=str
)
def test_senseless_ablations_are_refused(fresh, settings):
    with pytest.raises(UserError, match="path_"):
        fresh("ctml", **settings)

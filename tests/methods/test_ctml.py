"""The batched CTML against a one-user version written from the paper's equations, in float64, and on
users whose kinds are known."""

from pathlib import Path

import pytest
import torch
from optree import tree_map

from benchmarks.clusters import generated, measure
from benchmarks.one_user_ctml import OneUserCtml
from recsys_meta.data.episodes import TrainingData
from recsys_meta.evaluation.method_specs import read_method_spec
from recsys_meta.methods import load_method
from recsys_meta.methods.ctml import Ctml, CtmlConfig
from recsys_meta.training.fitting import fit

PUBLISHED = read_method_spec(str(Path(__file__).parents[2] / "configs/ctml-as-published.toml")).settings


def build(dataset, **settings):
    """A network whose weights are shaken, so that no symmetry of a fresh one hides a mistake."""
    torch.manual_seed(0)
    data = TrainingData.of(dataset)
    network = Ctml(CtmlConfig(query_size=12, inner_rate=0.02, **PUBLISHED, **settings), data).double().eval()
    with torch.no_grad():
        for weights in network.parameters():
            weights += 0.05 * torch.randn_like(weights)
    batches = network.batches(data, torch.device("cpu"))
    batch = batches.draw(batches.users[:5])
    return network, tree_map(lambda tensor: tensor.double() if tensor.is_floating_point() else tensor, batch)


def each_user(batch):
    support = batch.support
    return zip(
        support.profile, support.items, support.ratings, batch.query_items, batch.query_ratings, strict=True
    )


@pytest.mark.parametrize("rehearsed", [True, False])
def test_predictions_equal_the_one_user_version(dataset, rehearsed):
    network, batch = build(dataset)
    support_vectors, query_vectors = network.look_up(batch)
    state = network.adapt(batch.support, support_vectors, rehearsed).state
    expected = [
        OneUserCtml(network).predict(*user[:4], shortcut=not rehearsed)[0] for user in each_user(batch)
    ]
    torch.testing.assert_close(
        network.score(state, query_vectors)[..., 0], torch.stack(expected), rtol=0, atol=1e-10
    )


@pytest.mark.parametrize("second_order", [False, True])
def test_meta_gradients_equal_the_one_user_version(dataset, second_order):
    network, batch = build(dataset, second_order=second_order)
    names, weights = zip(*network.named_parameters(), strict=True)
    one_by_one = torch.stack([OneUserCtml(network).loss(*user) for user in each_user(batch)]).mean()
    found, expected = (torch.autograd.grad(loss, weights) for loss in (network(batch), one_by_one))
    for name, gradient, oracle in zip(names, found, expected, strict=True):
        assert oracle.abs().max() > 1e-9, f"{name} does not learn"
        torch.testing.assert_close(gradient, oracle, rtol=1e-7, atol=1e-12, msg=name)


def test_the_shortcut_does_not_rehearse(dataset, monkeypatch):
    network, batch = build(dataset)
    vectors, _ = network.look_up(batch)
    rehearsed = network.adapt(batch.support, vectors, rehearsed=True).state
    monkeypatch.delattr("recsys_meta.methods.ctml.rehearse")
    assert not torch.equal(network.adapt(batch.support, vectors, rehearsed=False).state, rehearsed)


def test_features_see_no_rating_and_none_of_the_base_learners_tables(fresh):
    network, batch = fresh("ctml-feat")

    def gate(support):
        return network.inspect(support, network.look_up(batch._replace(support=support))[0])["gate"]

    before = gate(batch.support)
    assert not torch.equal(gate(batch.support._replace(items=batch.support.items.roll(1, 0))), before)
    for weights in [*network.items.parameters(), *network.users.parameters()]:
        weights.data.normal_()
    assert torch.equal(gate(batch.support._replace(ratings=6 - batch.support.ratings)), before)


def test_the_path_finds_kinds_that_the_published_equations_and_melu_miss():
    dataset, kinds = generated(users=1_000)

    def figures(method, **settings):
        quick = {"epochs": 1, "epoch_size": 8_192, "query_size": 30, "inner_steps": 2, "inner_rate": 0.025}
        config = load_method(method).Config.of(quick | settings)
        return measure(dataset, method, fit(dataset, method, config, "cpu"), kinds).by_name

    cured, melu = figures("ctml"), figures("melu", factor_spread=0.3)
    assert cured["path AMI"] > 0.5 and cured["rmse"] < 0.9 * melu["rmse"]
    assert cured["shortcut's rmse"] < 1.1 * melu["rmse"]
    assert figures("ctml", epoch_size=1_024, **PUBLISHED)["path spread"] < 0.01


def test_one_user_a_step_trains_to_finite_answers(dataset):
    config = CtmlConfig(batch_size=1, epochs=1, epoch_size=20, query_size=8)
    assert fit(dataset, "ctml", config, "cpu").log.epochs[0].validation < 2

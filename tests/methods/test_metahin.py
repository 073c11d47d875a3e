from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import torch

from recsys_meta.data.episodes import TrainingData
from recsys_meta.methods.metahin import NOWHERE, MetaHin, MetaHinConfig, walk
from recsys_meta.schema import Period


def test_walks_on_a_toy_graph_match_a_hand_count():
    """Link 0 joins nodes 1 and 2, link 5 joins 1, 3 and 4. Node 5 has no link."""
    nodes, links = np.array([1, 2, 1, 3, 4, NOWHERE]), np.array([0, 0, 5, 5, 5, 5])
    ends, passed = walk(nodes, links, (6, 6_000), np.random.default_rng(0))
    shares = np.array([np.bincount(row, minlength=5) for row in ends]) / 6_000
    through_5 = [0, 1 / 3, 0, 1 / 3, 1 / 3]
    nowhere = [1, 0, 0, 0, 0]
    by_hand = [
        nowhere,
        [0, 5 / 12, 1 / 4, 1 / 6, 1 / 6],
        [0, 1 / 2, 1 / 2, 0, 0],
        through_5,
        through_5,
        nowhere,
    ]
    assert shares == pytest.approx(np.array(by_hand), abs=0.02)
    assert set(passed[1][ends[1] == 2]) == {0}


def test_meta_paths_come_from_the_fields(fresh, dataset):
    """The support, shared raters and shared genres. The year is a number, and gives no path."""
    paths = fresh("metahin")[0].paths
    assert paths.count == 3
    genres = dataset.items["genres"].to_pylist()
    for row, ends in zip(paths.rows[1:], paths.rows[paths.ends[1:, 1]], strict=True):
        assert all(set(genres[row]) & set(genres[end]) for end in ends)


def test_later_ratings_do_not_enter_the_graph(fresh, dataset):
    items = dataset.ratings["item"].to_numpy()
    moved = np.where(dataset.ratings["period"].to_numpy() == Period.TRAIN, items, (items + 1) % 150)
    column = dataset.ratings.column_names.index("item")
    altered = replace(dataset, ratings=dataset.ratings.set_column(column, "item", pa.array(moved)))
    network = MetaHin(MetaHinConfig(), TrainingData.of(altered))
    assert torch.equal(network.paths.ends, fresh("metahin")[0].paths.ends)


def test_a_training_user_is_left_out_of_their_own_context(fresh, dataset):
    network, _ = fresh("metahin", walks=200)
    data, paths = TrainingData.of(dataset), network.paths
    owner = int(data.users[0])
    own_nodes = network.items.id_rows[data.items[data.users == owner]][None]
    everyone, others = paths(own_nodes), paths(own_nodes, torch.tensor([owner]))
    dropped = everyone != others
    assert torch.equal(dropped, paths.raters[own_nodes] == owner)
    assert torch.isin(everyone[dropped], own_nodes).all()
    assert dropped[:, :, 0].any() and not dropped[:, :, 1:].any()


def test_training_passes_the_owners_on_and_serving_needs_none(fresh, predict):
    network, batch = fresh("metahin", walks=200)
    loss, served = network(batch), predict(network, batch.episodes)
    network.paths.raters.fill_(-1)
    assert network(batch) != loss
    assert torch.equal(predict(network, batch.episodes), served)
    assert not any("raters" in name for name in network.state_dict())


def test_a_context_is_the_mean_of_the_support_and_its_walks_in_any_order(fresh):
    network, (batch, _) = fresh("metahin")
    vectors, paths = network.look_up(batch)[0], network.paths
    rated = batch.support.items[0]
    reached = paths.rows[paths.ends[network.items.id_rows[rated]]].long()
    contexts = [rated, *(torch.cat([rated, reached[:, path].flatten()]) for path in range(2))]
    by_hand = torch.stack([network.items(rows, network.item_fields[rows]).mean(0) for rows in contexts])
    paths.ends = paths.ends.flip(-1)
    torch.testing.assert_close(network.pool(batch.support, vectors)[0], by_hand)


def test_paths_are_weighed_by_their_loss_on_the_support(fresh):
    network, (batch, _) = fresh("metahin")
    vectors = network.look_up(batch)[0]
    states, shares = network.adapt_to_paths(batch.support, vectors)
    ratings = torch.stack([network.score(state, vectors)[..., 0] for state in states.unbind(1)], 1)
    torch.testing.assert_close(
        shares, (-(ratings - batch.support.ratings[:, None]).square().mean(2)).softmax(1)
    )
    assert not shares.requires_grad


def test_a_single_path_has_the_whole_share(fresh):
    network, (batch, _) = fresh("metahin")
    network.paths.count, network.paths.ends = 1, network.paths.ends[:, :0]
    _, shares = network.adapt_to_paths(batch.support, network.look_up(batch)[0])
    assert shares.tolist() == [[1.0]] * 5


@pytest.mark.parametrize("step", ["semantic_rate", "inner_rate"])
def test_each_kind_of_adaptation_lowers_the_support_loss(fresh, predict, step):
    def support_loss(**rates):
        network, (batch, _) = fresh("metahin", **{"semantic_rate": 0, "inner_rate": 0} | rates)
        ratings = predict(network, batch._replace(query_items=batch.support.items))
        return (ratings - batch.support.ratings).square().mean()

    assert support_loss(**{step: 0.01}) < support_loss()

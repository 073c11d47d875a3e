import numpy as np
import torch

from recsys_meta.data.episodes import TrainingData
from recsys_meta.methods.episode_batches import EpisodeBatches, EpisodeConfig


def test_episodes_hold_their_users_own_training_ratings_and_no_item_twice(dataset):
    table = dataset.ratings.to_pandas()
    histories = {
        user: rows.set_index("item").rating for user, rows in table[table.period == 0].groupby("user")
    }
    batches = EpisodeBatches(TrainingData.of(dataset), EpisodeConfig(), torch.device("cpu"))
    torch.manual_seed(0)
    batch, starts_first = batches.draw(batches.users), []
    for row, user in enumerate(batches.users.tolist()):
        history, support, query = (
            histories[user],
            batch.support.items[row].tolist(),
            batch.query_items[row].tolist(),
        )
        assert not set(support) & set(query)
        assert {*support, *query} == set(history.index)
        assert history[support].tolist() == batch.support.ratings[row].tolist()
        assert history[query].tolist() == batch.query_ratings[row].tolist()
        starts_first.append(support == list(history.index[:10]))
    assert 0.4 < np.mean(starts_first) < 0.65

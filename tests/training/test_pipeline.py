import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

from recsys_meta import Dataset, UserError, train
from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.event_log import LONGEST_HISTORY
from recsys_meta.data.generated import generate
from recsys_meta.methods import load_method
from recsys_meta.schema import Period
from recsys_meta.training import fitting

QUICK = {"epochs": 3, "epoch_size": 128, "query_size": 8}


def melu(**settings):
    return load_method("melu").Config(**QUICK | settings)


def test_only_the_refit_knows_the_latest_ratings(frames):
    """A film comes out at the very end, and everyone who sees it loves it."""
    latest = frames.ratings.to_pandas().nlargest(1000, "timestamp").drop_duplicates("user_id")
    premiere = pa.Table.from_pandas(latest.assign(item_id="premiere", rating=5.0), frames.ratings.schema)
    dataset = Dataset.from_frames(pa.concat_tables([frames.ratings, premiere]))
    refitted, scored = (train(dataset, "bias", refit=refit) for refit in (True, False))
    assert (refitted.card.refitted, scored.card.refitted) == (True, False)
    assert refitted.card.report["metrics"] == scored.card.report["metrics"]
    with_refit, without = (model.predict({}, ["premiere"]).items[0]["mean"] for model in (refitted, scored))
    assert with_refit > 4.4 > 3.8 > without


def test_nothing_after_the_training_period_reaches_the_weights(dataset):
    later = dataset.ratings["period"].to_numpy() > Period.TRAIN
    flipped = np.where(later, 6 - dataset.ratings["rating"].to_numpy(), dataset.ratings["rating"].to_numpy())
    ratings = dataset.ratings.set_column(
        dataset.ratings.column_names.index("rating"), "rating", pa.array(flipped)
    )
    altered = Dataset(dataset.manifest, ratings, dataset.episodes, dataset.items, dataset.users)
    first, second = (fitting.fit(data, "melu", melu(epochs=1), "cpu") for data in (dataset, altered))
    torch.testing.assert_close(first.network.state_dict(), second.network.state_dict(), rtol=0, atol=0)
    assert first.log.epochs[0].validation != second.log.epochs[0].validation


def test_a_dataset_without_validation_users_still_trains(dataset):
    episodes = dataset.episodes.filter(dataset.episodes["period"].to_numpy() == Period.TRAIN)
    bare = Dataset(dataset.manifest, dataset.ratings, episodes, dataset.items, dataset.users)
    fitted = fitting.fit(bare, "melu", melu(), "cpu")
    assert fitted.log.best_epoch == 3
    assert min(fitted.scorer.codebook.residuals) < -1 < 1 < max(fitted.scorer.codebook.residuals)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"method": "svd"}, "unknown method 'svd'"),
        ({"method": "melu", "epoch": 3}, "no setting epoch"),
        ({"method": "melu", "epochs": 0}, "epochs: Input should be greater than 0"),
        ({"method": "melu", "known_users": True}, "holds no user ids"),
        ({"method": "melu", "device": "gpu"}, "unknown device 'gpu'"),
        ({"method": "melu", "device": "cuda:99"}, "no GPU cuda:99"),
    ],
)
def test_mistakes_are_named(dataset, arguments, cause):
    with pytest.raises(UserError, match=cause):
        train(dataset, **arguments)


def test_a_method_that_only_rates_refuses_likes(frames):
    with pytest.raises(UserError, match=r"only likes: use .*popular"):
        train(Dataset.from_frames(frames.ratings.drop_columns("rating")), "melu")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_graphs_learn_what_eager_steps_do(dataset, monkeypatch):
    monkeypatch.setattr("recsys_meta.methods.layers.HIDDEN_IDS", 0)  # a graph draws other random numbers
    config = load_method("ctml").Config(**QUICK)
    graphed = fitting.fit(dataset, "ctml", config, "cuda")
    monkeypatch.setattr("recsys_meta.training.loop.GraphedStep", lambda step: step)
    eager = fitting.fit(dataset, "ctml", config, "cuda")
    assert [log.loss for log in graphed.log.epochs] == pytest.approx(
        [log.loss for log in eager.log.epochs], 1e-4
    )


def test_a_crawler_is_learned_from_by_its_latest_events_only():
    ratings = generate(users=60, items=50)[0].to_pandas()
    seconds = np.arange(3 * LONGEST_HISTORY)
    crawl = {"user_id": "crawler", "item_id": [f"page {n}" for n in range(len(seconds))], "rating": 3.0}
    crawl = pd.DataFrame(crawl | {"timestamp": ratings["timestamp"].min() + seconds})
    dataset = Dataset.from_frames(pd.concat([ratings.astype({"user_id": str, "item_id": str}), crawl]))
    data = TrainingData.of(dataset, Period.TEST)
    own = data.items[data.users == dataset.users["user_id"].to_pylist().index("crawler")]
    assert dataset.items["item_id"].take(own).to_pylist() == list(crawl["item_id"][-LONGEST_HISTORY:])
    assert len(data.log.users) == len(dataset.ratings) - 2 * LONGEST_HISTORY

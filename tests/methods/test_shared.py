"""What every entry of METHODS must do, as far as its abilities say."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import torch

from recsys_meta import Dataset
from recsys_meta.data.arrays import BLANK
from recsys_meta.data.episodes import Episodes, TrainingData
from recsys_meta.data.history import History
from recsys_meta.errors import UserError
from recsys_meta.inference.model.card import ModelCard
from recsys_meta.inference.model.runtime import OnnxSteps
from recsys_meta.inference.recommender import Recommender
from recsys_meta.inference.signals.words import Words
from recsys_meta.methods import METHODS, load_method
from recsys_meta.metrics.per_user import answer, score_episodes
from recsys_meta.schema import Period
from recsys_meta.training.export import export
from recsys_meta.training.fitting import fit

# Each method takes those that it has.
QUICK = {
    "epochs": 3,
    "epoch_size": 512,
    "batch_size": 32,
    "query_size": 16,
    "learning_rate": 0.01,
    "inner_steps": 2,
    "inner_rate": 0.02,
    "hidden": (8, 8),
    "task_width": 16,
}
CLOSE = {"rtol": 1e-4, "atol": 1e-4}


def quick_fit(dataset, method, **settings):
    kind = load_method(method).Config
    own = {key: value for key, value in QUICK.items() if key in kind.model_fields}
    return fit(dataset, method, kind.of(own | settings), "cpu")


def held_out(dataset):
    return Episodes.of(dataset, Period.TEST, TrainingData.of(dataset).user_vocabulary)


def opinions(scorer, support, rehearsed=False):
    """[2, users, items]: every item's rating, and its score in the list."""
    taste = scorer.adapt(support, rehearsed)
    return np.stack([scorer.rate(taste), scorer.rank(taste)])


def rmse(scorer, episodes):
    return score_episodes(scorer, episodes, ranking=False)["rmse"].mean()


def resized(support, size):
    """Three users with `size` ratings each. No ratings at all are one place of padding."""
    random = np.random.default_rng(size)
    shape = 3, max(size, 1)
    return History.of(
        items=random.integers(150, size=shape) if size else np.full(shape, BLANK),
        ratings=random.integers(1, 6, shape).astype(np.float32) * (size > 0),
        profile=support.profile[:3],
        user=support.user[:3],
    )


@pytest.fixture(scope="session", params=METHODS)
def method(request):
    return request.param


@pytest.fixture(scope="session")
def abilities(method):
    return load_method(method).abilities


@pytest.fixture(scope="session")
def ways(abilities):
    """The values of `rehearsed` that the method tells apart."""
    return (False, True) if abilities.rehearses else (False,)


@pytest.fixture(scope="session")
def fitted(dataset, method):
    return quick_fit(dataset, method)


@pytest.fixture(scope="session")
def episodes(dataset):
    return held_out(dataset)


@pytest.fixture(scope="session")
def support(episodes):
    return episodes.select(np.arange(6)).support


def test_the_loss_falls(fitted, dataset, episodes):
    """A classic method has no epochs, but it too must end below the error of the mean rating."""
    if fitted.network is not None:
        assert fitted.log.epochs[-1].loss < 0.97 * fitted.log.epochs[0].loss
    errors = (episodes.query_ratings - TrainingData.of(dataset).ratings.mean()) ** 2
    of_the_mean = np.sqrt(np.add.reduceat(errors, episodes.offsets[:-1]) / np.diff(episodes.offsets)).mean()
    assert rmse(fitted.scorer, episodes) < 0.95 * of_the_mean


def test_adapting_helps(fitted, episodes):
    own = episodes.support
    strangers = own._replace(items=np.roll(own.items, 1, 0), ratings=np.roll(own.ratings, 1, 0))
    for other in (strangers, own._replace(mask=0 * own.mask)):
        assert rmse(fitted.scorer, episodes) < 0.98 * rmse(fitted.scorer, replace(episodes, support=other))


def test_query_ratings_cannot_reach_a_prediction(fitted, dataset, method, episodes):
    """Trains anew, with the same seed, on data whose test queries are rated the other way round."""
    ratings = dataset.ratings["rating"].to_numpy().copy()
    for episode in dataset.episodes.to_pylist():
        if episode["period"] == Period.TEST:
            rows = slice(episode["start"] + dataset.manifest.support, episode["stop"])
            ratings[rows] = 6 - ratings[rows]
    column = dataset.ratings.column_names.index("rating")
    altered = replace(dataset, ratings=dataset.ratings.set_column(column, "rating", pa.array(ratings)))
    assert not np.array_equal(held_out(altered).query_ratings, episodes.query_ratings)

    before = answer(fitted.scorer, episodes)
    after = answer(quick_fit(altered, method).scorer, held_out(altered))
    np.testing.assert_array_equal(after.predictions, before.predictions)
    np.testing.assert_array_equal(after.lists, before.lists)


def test_the_seed_alone_decides_the_scores(dataset, method, support):
    short = {"epochs": 1, "epoch_size": 64} if "epochs" in load_method(method).Config.model_fields else {}
    scores = []
    for outer_seed, seed in enumerate([1, 1, 2]):
        torch.manual_seed(outer_seed)
        fitted = quick_fit(dataset, method, seed=seed, **short)
        scores.append(opinions(fitted.scorer, support))
    np.testing.assert_array_equal(scores[0], scores[1])
    assert fitted.network is None or not np.array_equal(scores[0], scores[2])


def test_one_query_item_does_not_affect_another(fitted, support):
    scorer, taste = fitted.scorer, fitted.scorer.adapt(support)
    np.testing.assert_allclose(scorer.rate(taste, np.array([7])), scorer.rate(taste)[:, [7]], **CLOSE)


def test_one_user_does_not_affect_another(fitted, support, ways):
    alone = support.select([2])
    for rehearsed in ways:
        together = opinions(fitted.scorer, support, rehearsed)
        np.testing.assert_allclose(opinions(fitted.scorer, alone, rehearsed), together[:, 2:3], **CLOSE)


def test_support_order_and_padding_do_not_matter(fitted, support, ways):
    order = np.random.default_rng(0).permutation(support.items.shape[1] + 4)

    def padded(part, filling):
        return np.pad(part, [(0, 0), (0, 4)], constant_values=filling)[:, order]

    for rehearsed in ways:
        for item, rating in [(BLANK, 0), (3, 5)]:
            other = support._replace(
                items=padded(support.items, item),
                ratings=padded(support.ratings, rating),
                mask=padded(support.mask, 0),
                times=padded(support.times, np.nan),
                kinds=padded(support.kinds, 0),
                amounts=padded(support.amounts, np.nan),
            )
            expected = opinions(fitted.scorer, support, rehearsed)
            np.testing.assert_allclose(opinions(fitted.scorer, other, rehearsed), expected, **CLOSE)


def test_evaluation_changes_no_state(fitted, episodes, support, ways):
    def state():
        if fitted.network is None:
            return fitted.scorer.steps.files
        tensors = [*fitted.network.named_parameters(), *fitted.network.named_buffers()]
        return {name: tensor.numpy(force=True).tobytes() for name, tensor in tensors}

    before, first_opinions = state(), opinions(fitted.scorer, support)
    for rehearsed in ways:
        score_episodes(fitted.scorer, episodes, rehearsed)
    assert state() == before
    np.testing.assert_array_equal(opinions(fitted.scorer, support), first_opinions)


def test_another_scale_is_learned_as_well(fitted, frames, method, episodes):
    percent = pa.array(25 * frames.ratings["rating"].to_numpy() - 75)
    ratings = frames.ratings.drop_columns("rating").append_column("rating", percent)
    rescaled = Dataset.from_frames(ratings, items=frames.items, users=frames.users, liked_from=25)
    error = rmse(quick_fit(rescaled, method).scorer, held_out(rescaled)) / 25
    assert error == pytest.approx(rmse(fitted.scorer, episodes), rel=0.02)


def test_ids_and_ratings_alone_are_enough(frames, method, abilities):
    short = {"epochs": 1, "epoch_size": 64} if "epochs" in load_method(method).Config.model_fields else {}
    bare = Dataset.from_frames(frames.ratings.drop_columns("timestamp"))
    assert np.isfinite(opinions(quick_fit(bare, method, **short).scorer, held_out(bare).support)).all()

    likes = Dataset.from_frames(frames.ratings.drop_columns("rating"))
    if abilities.ranks:
        scores = score_episodes(quick_fit(likes, method, **short).scorer, held_out(likes))
        assert scores["top_ndcg"].mean() > 0
    else:
        with pytest.raises(UserError, match="only likes"):
            quick_fit(likes, method, **short)


def test_unrated_items_are_placed_by_their_fields(fitted, dataset, abilities, support):
    count = fitted.scorer.item_count
    added = np.array([count, count + 1])
    scorer = fitted.scorer.with_items(added, TrainingData.of(dataset).item_fields[:2], count + 2)
    scores = opinions(scorer, support)
    close = {"rtol": 0.02} if scorer.signal(Words) else CLOSE  # each further item makes every word rarer
    np.testing.assert_allclose(scores[..., :count], opinions(fitted.scorer, support), **close)
    assert np.allclose(scores[..., count], scores[..., count + 1]) != abilities.places_items
    rated_them = support._replace(items=np.c_[support.items[:, 1:], np.full(len(support.items), count)])
    assert np.isfinite(opinions(scorer, rated_them)).all()


@pytest.mark.slow
def test_a_saved_model_answers_as_before(fitted, dataset, method, support, ways, tmp_path):
    """For a network this compares ONNX with PyTorch. It is one test because exporting takes seconds."""
    if method in ("ctml-feat", "ctml-path"):
        pytest.skip("its graphs are parts of ctml's")
    if fitted.network and fitted.network.takes_gradients:  # each inner step takes seconds to export
        fitted = quick_fit(dataset, method, epochs=1, epoch_size=128, inner_steps=1)
    scorer = fitted.scorer
    exported = replace(scorer, steps=OnnxSteps(export(fitted.network))) if fitted.network else scorer
    card = ModelCard(
        method=method, config={}, dataset=dataset.manifest, refitted=False, training=fitted.log, report={}
    )
    model = Recommender.build(card, dataset.items, exported, exported)
    model.save(tmp_path / "model")
    loaded = Recommender.load(tmp_path / "model")

    for rehearsed in ways:
        for size in (0, 1, 10, 1_000):
            expected = opinions(scorer, resized(support, size), rehearsed)
            assert np.isfinite(expected).all()
            found = opinions(loaded.scorer, resized(support, size), rehearsed)
            np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3)
    rows, fields = np.array([0, 1, 150]), TrainingData.of(dataset).item_fields[3:6]
    np.testing.assert_allclose(
        loaded.scorer.with_items(rows, fields, 151).items.vectors,
        scorer.with_items(rows, fields, 151).items.vectors,
        **CLOSE,
    )
    for ratings in ({}, {"1": 5, "2": 1}):
        assert loaded.recommend(ratings).items == model.recommend(ratings).items != []

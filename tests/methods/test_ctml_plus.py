"""What `ctml-plus` promises beyond the shared tests."""

from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from optree import tree_map

from recsys_meta import Dataset, devices
from recsys_meta.data.arrays import BLANK
from recsys_meta.data.episodes import Episodes, TrainingData
from recsys_meta.data.history import History
from recsys_meta.errors import UserError
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.inference.signals.trends import Trends
from recsys_meta.meta.inner_loop import differentiate
from recsys_meta.methods import load_method
from recsys_meta.methods.ctml_plus import batches, episodes, next_episodes, sampling
from recsys_meta.methods.ctml_plus.attention import LINKING_EVENTS
from recsys_meta.methods.ctml_plus.columns import Columns
from recsys_meta.methods.ctml_plus.config import CtmlPlusConfig
from recsys_meta.methods.ctml_plus.folds import Folds
from recsys_meta.methods.ctml_plus.inner_learner import InnerLearner, LeastSquares
from recsys_meta.methods.ctml_plus.ranking import candidate_logits
from recsys_meta.methods.ctml_plus.users import UserSummary
from recsys_meta.methods.torch_steps import TorchSteps
from recsys_meta.metrics.per_user import answer, score_episodes
from recsys_meta.schema import Period
from recsys_meta.training.fitting import fit

SHORT = {"epochs": 2, "links": 16}


def fitted_to(dataset, method="ctml-plus", **settings):
    return fit(dataset, method, load_method(method).Config.of(settings), "cpu")


def held_out(dataset):
    return Episodes.of(dataset, Period.TEST, TrainingData.of(dataset).user_vocabulary)


def figure(fitted, dataset, metric):
    return np.nanmean(score_episodes(fitted.scorer, held_out(dataset))[metric])


def supports(items, ratings, slots=1):
    items = np.array(items)
    ratings = np.broadcast_to(np.float32(ratings), items.shape).copy()
    return History.of(items, ratings, np.zeros((len(items), slots), int))


@pytest.fixture(scope="module")
def fitted(dataset):
    return fitted_to(dataset)


def test_it_beats_the_classic_methods(fitted, dataset):
    assert figure(fitted, dataset, "rmse") < figure(fitted_to(dataset, "mf"), dataset, "rmse")
    assert figure(fitted, dataset, "top_ndcg") > figure(fitted_to(dataset, "ease"), dataset, "top_ndcg")


def test_its_chances_are_calibrated(fitted, dataset):
    users = held_out(dataset)
    predictions, truth = answer(fitted.scorer, users).predictions, users.query_ratings
    bins = (predictions.p_like * 5).astype(int)
    assert np.abs(np.bincount(bins, predictions.p_like - (truth >= 4))).sum() / len(truth) < 0.04
    assert np.mean((predictions.low <= truth) & (truth <= predictions.high)) >= 0.8


def test_more_ratings_lower_the_error(fitted, dataset):
    users = held_out(dataset)
    means = (answer(fitted.scorer, users, shown=count).predictions.mean for count in (0, 1, 3, 10))
    assert (np.diff([np.mean((mean - users.query_ratings) ** 2) for mean in means]) < 0).all()


def test_the_clusters_are_real_and_the_shortcut_finds_them(fitted):
    found = fitted.log.diagnostics
    assert min(found["feature_clusters"]["spread"], found["path_clusters"]["spread"]) > 0.1
    assert found["shortcut_divergence"] < 0.5 * found["constant_divergence"]


def test_loving_and_hating_the_same_items_differ(fitted):
    comedies = np.arange(0, 30, 6)
    taste = fitted.scorer.adapt(supports([comedies, comedies], [[5], [1]]))
    fan, critic = fitted.scorer.rate(taste).mean(1)
    assert fan > critic + 0.5
    assert len({tuple(np.argsort(-scores)[:10]) for scores in fitted.scorer.rank(taste)}) == 2


def test_an_unrated_item_is_placed_by_its_genre(fitted, dataset):
    """The generated films take six genres in turn. New ones borrow the fields of comedies and dramas."""
    count, fields = fitted.scorer.item_count, TrainingData.of(dataset).item_fields
    comedies, dramas = np.arange(0, 30, 6), np.arange(1, 30, 6)
    added = count + np.arange(10)
    scorer = fitted.scorer.with_items(added, fields[30 + np.r_[comedies, dramas]], count + 10)
    taste = scorer.adapt(supports([np.r_[comedies, dramas]] * 2, [[5] * 5 + [2] * 5, [2] * 5 + [5] * 5]))
    for scores in (scorer.rate(taste, added), scorer.rank(taste, added)):
        comedy_fan, drama_fan = scores[:, :5].mean(1) - scores[:, 5:].mean(1)
        assert comedy_fan > drama_fan + 0.1


def test_the_hand_written_gradient_is_the_true_one():
    torch.manual_seed(0)
    inputs, residuals, weights = torch.randn(3, 7, 4), torch.randn(3, 7, 1), torch.randn(3, 1, 4)
    expected, losses = differentiate(lambda at: (inputs @ at.mT - residuals).square().sum((1, 2)) / 2)(
        weights
    )
    found, found_losses = LeastSquares(inputs.mT @ inputs, residuals.mT @ inputs)(weights)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(found_losses + residuals.square().sum((1, 2)) / 2, losses)


@pytest.mark.parametrize("count", [1, 1_000])
def test_the_inner_loop_cannot_diverge(count):
    """Identical items with large inputs are the worst case for gradient descent."""
    learner = InnerLearner(CtmlPlusConfig(inner_steps=30), Columns(taste=6, constant=1, offset=1))
    inputs, residuals = torch.full((1, count, 8), 3.0), torch.ones(1, count, 1)
    reading = UserSummary(
        torch.full((1, 1, 1), count), *[None] * 3, inputs, residuals, None, None, torch.zeros(1, 64)
    )
    assert (inputs[0, 0] @ learner(reading, torch.ones(1, 8))[0] - 1).abs() < 1.01


@pytest.mark.parametrize("step", [0, 2, 4], ids=["lasting", "visitors", "regulars"])
def test_training_and_serving_agree(fitted, dataset, step, monkeypatch):
    """Training ranks among a batch's candidates in PyTorch. The scorer adds the boosts in NumPy."""
    monkeypatch.setattr(batches, "BLANK_STATISTICS", 0)
    monkeypatch.setattr(batches, "BLANK_FIELDS", 0)
    monkeypatch.setattr(next_episodes, "STALE_SHARE", 1)
    data, network = TrainingData.of(dataset), copy(fitted.network)
    whole, by_users, by_time = network.folds
    cut = by_time[0][0]
    cut = cut._replace(left_out=cut.left_out._replace(items=[]), counts=whole.counts)  # it hides no item
    network.folds = Folds(cut if step else by_users[0], by_users, [[cut]])  # serve the tables of the batch
    network.config = network.config.model_copy(
        update={"temperature": 1.0, "guess_weight": 1.0, "epoch_size": 128}
    )
    batch = network.batches(data, torch.device("cpu")).draw(step, np.random.default_rng(0))

    scorer, support = Scorer.build(TorchSteps(network), data), batch.support
    trend_time = scorer.signal(Trends).as_of
    support = support._replace(
        items=np.where(support.mask > 0, support.items, BLANK),
        times=support.times + trend_time,
        now=support.now + trend_time,
    )
    served = scorer.rank(scorer.adapt(support))
    if step == 4:  # it holds long histories both with and without times, whose links are followed differently
        is_long = support.mask.sum(1) > LINKING_EVENTS
        assert set(np.isnan(support.times[is_long, 0])) == {True, False}

    batch = tree_map(torch.from_numpy, batch)
    with torch.no_grad():
        if batch.is_next:
            trained, _ = network.next_logits(batch)
        else:
            items = network.items(batch.candidates.known, batch.candidates.fields)
            summary = network._summarise(batch._replace(style=sampling.FIRST_EVENTS), items.vectors)
            weights = network.ranking(summary, network._adapt_users(summary, rehearsed=False).vector)
            trained = candidate_logits(batch, weights, items.keys, network.companion_powers[:, None])
    # The scorer centres its keys, which shifts all of a user's scores alike.
    np.testing.assert_allclose(np.diff(served), np.diff(trained.numpy()), atol=2e-3)


def test_the_second_of_two_processes_ranks_for_every_other_user(fitted, dataset, monkeypatch):
    def logits():
        drawn = fitted.network.batches(TrainingData.of(dataset), torch.device("cpu")).epoch(0)
        return fitted.network.next_logits(next(batch for batch in drawn if batch.is_next))[0]

    alone = logits()
    monkeypatch.setattr(devices, "process_count", lambda: 2)
    monkeypatch.setattr(devices, "process_rank", lambda: 1)
    torch.testing.assert_close(logits(), alone[1::2], atol=1e-4, rtol=1e-4)


def test_a_sampled_catalogue_trains_as_well_as_the_whole(dataset, monkeypatch):
    settings = SHORT | {"batch_size": 4, "epoch_size": 160}
    monkeypatch.setattr(episodes, "QUERY_SIZE", 8)
    whole = figure(fitted_to(dataset, **settings), dataset, "top_ndcg")
    for name, value in {"WHOLE_CATALOGUE": 10, "DRAWS": 32, "SAMPLE_STEP": 8}.items():
        monkeypatch.setattr(sampling, name, value)
    assert figure(fitted_to(dataset, **settings), dataset, "top_ndcg") > 0.95 * whole


@pytest.mark.parametrize("scale", ["thumbs", "percent"])
def test_other_scales_beat_the_biases(frames, scale):
    ratings = frames.ratings.to_pandas()
    jitter = np.random.default_rng(0).integers(-12, 13, len(ratings))
    percent = (25 * (ratings.rating - 1) + jitter).clip(0, 100)
    ratings["rating"] = percent if scale == "percent" else (ratings.rating >= 4).astype(int)
    rescaled = Dataset.from_frames(ratings, scale=(0, ratings.rating.max()))
    assert len(rescaled.manifest.scale.levels) == (101 if scale == "percent" else 2)
    own, biases = fitted_to(rescaled, **SHORT), fitted_to(rescaled, "bias")
    assert figure(own, rescaled, "rmse") < 0.95 * figure(biases, rescaled, "rmse")


def test_likes_alone_beat_popularity(frames):
    likes = Dataset.from_frames(frames.ratings.drop_columns("rating"))
    own, popular = fitted_to(likes, **SHORT), fitted_to(likes, "popular")
    assert figure(own, likes, "top_ndcg") > 1.1 * figure(popular, likes, "top_ndcg")


@pytest.mark.parametrize("method", ["ctml-plus", "mf", "ease"])
@pytest.mark.parametrize("users", [1, 3])
def test_a_handful_of_ratings_is_enough(dataset, method, users):
    """Nothing is liked, every rating is the same, and there are no validation users."""
    data = TrainingData.of(dataset)
    few = np.concatenate([data.offsets[user] + np.arange(2) for user in np.unique(data.users)[:users]])
    columns = {name: getattr(data, name)[few] for name in ("users", "items")}
    data = replace(data, ratings=np.full(len(few), 2, np.float32), **columns)
    offsets = np.r_[0, np.bincount(data.users, minlength=data.user_count).cumsum()]
    log = type(data.log)(*(column[few] for column in data.log[:-1]), offsets)
    data = replace(data, log=log._replace(ratings=data.ratings, liked=data.liked, wanted=data.liked))
    kind = load_method(method)
    if method == "ctml-plus":
        network = kind(kind.Config(), data)
        assert network(next(network.batches(data, torch.device("cpu")).epoch(0))).isfinite()
        steps = TorchSteps(network.eval())
    else:
        steps = kind.fit(kind.Config(), data)
    scorer = Scorer.build(steps, data)
    taste = scorer.adapt(supports([[0, 1]], 5))
    assert np.isfinite([scorer.rate(taste), scorer.rank(taste)]).all()


def test_a_few_validation_users_decide_nothing(dataset):
    period = dataset.episodes["period"].to_numpy()
    kept = (period != Period.VALIDATION) | ((period == Period.VALIDATION).cumsum() <= 3)
    few = fitted_to(replace(dataset, episodes=dataset.episodes.filter(kept)), epochs=2, epoch_size=128)
    assert [epoch.validation for epoch in few.log.epochs] == [None, None]
    assert few.config.temperature == 1


def test_users_with_one_rating_each_are_refused():
    ratings = pd.DataFrame(
        {"user_id": range(50), "item_id": np.arange(50) % 5, "rating": np.arange(50) % 5 + 1}
    )
    with pytest.raises(UserError):
        fitted_to(Dataset.from_frames(ratings))

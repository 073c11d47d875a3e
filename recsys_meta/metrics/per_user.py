"""Asks a scorer about held-out users, as the server would be asked, and shares its answers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from recsys_meta.data.arrays import BLANK, Taste
from recsys_meta.data.episodes import Episodes, is_liked
from recsys_meta.data.history import History
from recsys_meta.errors import DivergedError
from recsys_meta.inference.lists.candidates import Eligible
from recsys_meta.inference.lists.ranking import rank_by_model
from recsys_meta.inference.model.predictions import Predictions
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.metrics import formulas
from recsys_meta.metrics.formulas import TOP

USERS_AT_ONCE = 128
SUPPORT_AT_ONCE = 2_048  # ratings
RESIDUAL_QUANTILES = 201
# User-item pairs to score at once, and in all, by how the method ranks: rating a pair costs far more.
PAIRS_AT_ONCE = {"rating": 2**17, "head": 2**22}
PAIRS_IN_ALL = {"rating": 2**23, "head": 2**31}
FEWEST_RANKED = 8
FEWEST_VARIED = 0.1  # of the users

Scores = dict[str, np.ndarray]  # by metric: a value for each episode, NaN where it is skipped


@dataclass(frozen=True)
class Answers:
    predictions: Predictions | None  # each [query ratings]; None without a scale
    lists: np.ndarray | None  # int64 [episodes, TOP]: catalogue rows, BLANK where there is none


def score_episodes(
    scorer: Scorer, episodes: Episodes, rehearsed: bool = False, *, ranking: bool = True
) -> Scores:
    """Each metric for each episode. Without `ranking`, those of the recommended list are left out."""
    return measure(scorer, episodes, answer(scorer, episodes, rehearsed, ranking=ranking))


def residual_quantiles(scorer: Scorer, episodes: Episodes) -> tuple[float, ...]:
    """Evenly spaced quantiles of truth minus prediction, for `Codebook.residuals`."""
    predictions = answer(scorer, episodes, ranking=False).predictions
    if predictions is None or not len(episodes):
        return (0.0,)
    shares = (np.arange(RESIDUAL_QUANTILES) + 0.5) / RESIDUAL_QUANTILES
    return tuple(np.quantile(episodes.query_ratings - predictions.mean, shares).tolist())


def answer(
    scorer: Scorer,
    episodes: Episodes,
    rehearsed: bool = False,
    *,
    rating: bool = True,
    ranking: bool = True,
    shown: int | None = None,
) -> Answers:
    """Adapt to each support set, or to its first `shown` ratings; rate the queries and recommend.

    Of more users than `most_ranked`, only a `sample` gets a list.
    """
    rated = np.empty((5, len(episodes.query_items))) if rating and scorer.codebook.scale else None
    lists = np.full((len(episodes), TOP), BLANK)
    ranked = np.isin(np.arange(len(episodes)), sample(len(episodes), most_ranked(scorer))) & ranking
    stride = max(1, PAIRS_AT_ONCE[ranks_by(scorer)] // scorer.item_count)
    for users in _batches(episodes):
        batch = episodes.select(users)
        taste = scorer.adapt(_trimmed(batch.support, shown), rehearsed)
        _check_finite(*taste)
        if rated is not None:
            items, _, mask = batch.padded_queries()
            rows = (episodes.offsets[users, None] + np.arange(mask.shape[1]))[mask]
            rated[:, rows] = [figure[mask] for figure in scorer.predict(taste, items)]
            _check_finite(rated[:, rows])
        wanted = np.flatnonzero(ranked[users])
        for some in (wanted[at : at + stride] for at in range(0, len(wanted), stride)):
            tastes = taste.select(some)
            lists[users[some]] = _lists(scorer, tastes, batch.support.items[some])
    return Answers(None if rated is None else Predictions(*rated), lists if ranking else None)


def measure(scorer: Scorer, episodes: Episodes, answers: Answers) -> Scores:
    scale, truth, offsets = scorer.codebook.scale, episodes.query_ratings.astype(float), episodes.offsets
    scores: Scores = {}
    if scale is not None and answers.predictions is not None:
        mean, median = answers.predictions.mean, answers.predictions.median
        scores["mae"] = formulas.mae(mean, truth, offsets)
        scores["mae_median"] = formulas.mae(median, truth, offsets)
        scores["rmse"] = formulas.rmse(mean, truth, offsets)
        scores["ndcg"] = formulas.ndcg(mean, truth - min(scale.low, 0), offsets)
    if answers.lists is not None:
        scores |= _measure_lists(scorer, episodes, answers.lists)
    return scores | {
        name: scores[name] * np.nan for name in uninformative(scorer, episodes) if name in scores
    }


def uninformative(scorer: Scorer, episodes: Episodes) -> dict[str, str]:
    """The metrics in which every method would get about the same figure, and why."""
    if not len(episodes):
        return {}
    reasons, ratings, starts = {}, episodes.query_ratings, episodes.offsets[:-1]
    varied = np.maximum.reduceat(ratings, starts) > np.minimum.reduceat(ratings, starts)
    if scorer.codebook.scale and varied.mean() < FEWEST_VARIED:
        reasons["ndcg"] = "hardly any user's query has two different ratings to put in order"
    if scorer.item_count - episodes.support.mask.sum(1).min() <= TOP:
        reasons["recall"] = f"a list of {TOP} holds the whole catalogue"
    return reasons


def most_ranked(scorer: Scorer) -> int:
    """For how many users the whole catalogue is ranked."""
    return max(FEWEST_RANKED, PAIRS_IN_ALL[ranks_by(scorer)] // scorer.item_count)


def sample(count: int, most: int) -> np.ndarray:
    """At most `most` of `count` positions: always the same ones, and a larger sample holds a smaller."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def ranks_by(scorer: Scorer) -> str:
    return "rating" if scorer.items.keys is None else "head"


def _check_finite(*arrays: np.ndarray | None) -> None:
    """Averages would pass over such a user, as if skipped."""
    if any(array is not None and not np.isfinite(array).all() for array in arrays):
        raise DivergedError(
            "the model diverged on some held-out users: try a lower learning_rate or inner_rate"
        )


def _measure_lists(scorer: Scorer, episodes: Episodes, lists: np.ndarray) -> Scores:
    listed = lists != BLANK
    lengths = listed.sum(1)
    liked = is_liked(episodes.query_ratings, scorer.codebook.scale)
    fans = formulas.owners(episodes.offsets)[liked]
    likes = np.bincount(fans, minlength=len(episodes)) * (lengths > 0)
    span = len(scorer.counts)  # makes one number of a user and an item
    offered = np.arange(len(episodes))[:, None] * span + lists
    hits = listed & np.isin(offered, fans * span + episodes.query_items[liked])
    fame = scorer.counts[lists] * listed / scorer.counts.max(initial=1)
    return {
        "top_ndcg": formulas.top_ndcg(hits, likes),
        "recall": formulas.recall(hits, likes),
        "popularity": fame.sum(1) / np.where(lengths > 0, lengths, np.nan),
    }


def _batches(episodes: Episodes) -> Iterator[np.ndarray]:
    """Positions of episodes with queries of like length, so that little of a batch is padding."""
    lengths = np.diff(episodes.offsets)
    order, widths = np.argsort(-lengths, kind="stable"), _widths(episodes.support)
    while len(order):
        longest = lengths[order[0]]
        users = order[: np.clip(PAIRS_AT_ONCE["rating"] // longest, 1, USERS_AT_ONCE)]
        support_sizes = np.maximum.accumulate(widths[users]) * np.arange(len(users))
        users = users[(2 * lengths[users] >= longest) & (support_sizes < SUPPORT_AT_ONCE)]
        yield users
        order = order[len(users) :]


def _widths(support: History) -> np.ndarray:
    """[users]: how many entries hold each user's ratings."""
    return ((support.mask > 0) * np.arange(1, support.mask.shape[1] + 1)).max(1)


def _trimmed(support: History, shown: int | None) -> History:
    """Cut to the first `shown` entries, or to the last rating. No ratings at all are one entry of padding."""
    count = _widths(support).max() if shown is None else shown
    return support.take(np.arange(count)[None] if count else np.array([[BLANK]]))


def _lists(scorer: Scorer, taste: Taste[np.ndarray], rated: np.ndarray) -> np.ndarray:
    """[users, TOP]: what each user is recommended, given the items [users, support] that they have rated."""
    lists = rank_by_model(scorer, taste, list(map(Eligible, rated)), TOP).best(TOP).rows
    return np.pad(lists, [(0, 0), (0, TOP - lists.shape[1])], constant_values=BLANK)

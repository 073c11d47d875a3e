"""Two closer looks at a scorer: whether its confidence is earned, and what each further rating buys."""

from dataclasses import replace

import numpy as np

from recsys_meta.data.episodes import Episodes, is_liked
from recsys_meta.data.history import History
from recsys_meta.inference.model.predictions import Predictions
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.metrics.averages import means_of
from recsys_meta.metrics.formulas import owners
from recsys_meta.metrics.per_user import answer, measure, sample
from recsys_meta.schema import Scale
from recsys_meta.storage import Record

BINS = 10
RATING_COUNTS = 0, 1, 3, 5, 10, 20, 50
FEWEST_QUERIES = 5
MOST_USERS = 2_000


class Bin(Record):
    predicted: float
    observed: float
    ratings: int


class Calibration(Record):
    """Over all query ratings."""

    error: float  # expected calibration error of `p_like`: the bins' |predicted - observed|, by their size
    interval_coverage: float  # the share of ratings from `low` to `high`
    bins: tuple[Bin, ...]


class Adaptation(Record):
    """The same users and queries, after more and more ratings."""

    users: int
    metrics: dict[int, dict[str, float | None]]  # by number of ratings

    @property
    def noun(self) -> str:
        """What its users give."""
        return "rating" if "rmse" in self.metrics[0] else "event"

    @property
    def caption(self) -> str:
        most = max(self.metrics)
        if self.noun == "event":
            return (
                f"The same {self.users:,} users, on their events after the first {most}. "
                "Lists are made from the latest of those."
            )
        return (
            f"The same {self.users:,} users, on their ratings after the first {most}. Predictions are made "
            f"from the earliest of those {most}, and lists from the latest."
        )


def calibration(predictions: Predictions, truth: np.ndarray, scale: Scale) -> Calibration:
    place = (predictions.p_like * BINS).astype(int).clip(max=BINS - 1)
    sizes = np.bincount(place)
    predicted = np.bincount(place, predictions.p_like)  # sums over each bin
    observed = np.bincount(place, is_liked(truth, scale))
    low, high = (bound.astype(truth.dtype) for bound in (predictions.low, predictions.high))
    return Calibration(
        error=np.abs(predicted - observed).sum() / len(truth),
        interval_coverage=((low <= truth) & (truth <= high)).mean(),
        bins=tuple(
            Bin(predicted=predicted[at] / sizes[at], observed=observed[at] / sizes[at], ratings=sizes[at])
            for at in np.flatnonzero(sizes)
        ),
    )


def adaptation(scorer: Scorer, episodes: Episodes) -> Adaptation | None:
    """Goes as far along RATING_COUNTS as a quarter of the users can."""
    spare = episodes.support.mask.sum(1) + np.diff(episodes.offsets) - FEWEST_QUERIES
    counts = [count for count in RATING_COUNTS if (spare >= count).sum() > len(episodes) // 4]
    if len(counts) < 2:
        return None
    able = np.flatnonzero(spare >= counts[-1])
    episodes = _cut_after(episodes.select(able[sample(len(able), MOST_USERS)]), counts[-1])
    # A list is about what comes next, so it is made from the ratings just before the query.
    support = episodes.support
    backwards = support.take(np.arange(counts[-1])[None, ::-1])
    latest_first = replace(episodes, support=backwards)
    metrics = {}
    for count in counts:
        answers = answer(scorer, episodes, ranking=False, shown=count)
        if scorer.items.keys is not None:
            answers = replace(answers, lists=answer(scorer, latest_first, rating=False, shown=count).lists)
        metrics[count] = means_of(measure(scorer, episodes, answers))
    return Adaptation(users=len(episodes), metrics=metrics)


def _cut_after(episodes: Episodes, size: int) -> Episodes:
    """The same histories, each with its first `size` ratings as the support."""
    support = episodes.support
    given = support.mask > 0
    user = np.r_[np.nonzero(given)[0], owners(episodes.offsets)]
    order = np.argsort(user, kind="stable")
    items = np.r_[support.items[given], episodes.query_items][order]
    ratings = np.r_[support.ratings[given], episodes.query_ratings][order]
    place_in_history = np.arange(len(user)) - user[order].searchsorted(user[order])
    early = place_in_history < size
    first_items, first_ratings = (column[early].reshape(-1, size) for column in (items, ratings))
    support = History.of(first_items, first_ratings, support.profile, support.user)
    offsets = np.r_[0, (np.bincount(user) - size).cumsum()]
    return Episodes(support, items[~early], ratings[~early], offsets, episodes.warm)

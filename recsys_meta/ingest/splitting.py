"""Splits ratings into training, validation and test periods, and each period into episodes."""

import hashlib
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from recsys_meta.ingest.settings import MIN_RATINGS, SUPPORT, Settings
from recsys_meta.schema import Period

SHARES = (0.7, 0.8)
THRESHOLDS = (MIN_RATINGS, 20, 15, 10, 6, 4, 3, 2)
ENOUGH_EPISODES, ENOUGH_SHARE = 50, 0.05  # in each period: that many, or that share of all users


class Threshold(NamedTuple):
    min_ratings: int
    support: int


def time_cuts(times: pa.ChunkedArray) -> tuple[datetime, datetime] | None:
    """The last moments of training and validation. None if times are absent, or too alike to split by."""
    if times.null_count:
        return None
    moments = np.concatenate([chunk.to_numpy().view(np.int64) for chunk in times.chunks])
    places = [min(round(share * len(moments)), len(moments) - 1) for share in SHARES]
    moments.partition(places)
    first, second = moments[places].view("datetime64[us]").tolist()
    return (first, second) if moments[places[0]] < moments.max() else None


def periods_by_time(times: pa.ChunkedArray, cuts: tuple[datetime, datetime]) -> pa.ChunkedArray:
    first, second = np.array(cuts, "datetime64[us]")
    chunks = (chunk.to_numpy() for chunk in times.chunks)
    return pa.chunked_array([(chunk > first).astype(np.int8) + (chunk > second) for chunk in chunks])


def periods_by_user(users: pa.ChunkedArray, user_ids: list[str], seed: int) -> pa.ChunkedArray:
    """Users are ordered by a hash of their id, so that few change period when more data arrives."""
    lots = [hashlib.sha256(f"{seed}:{user_id}".encode()).hexdigest()[:16] for user_id in user_ids]
    places = np.argsort(np.argsort(lots))
    ends = [max(1, round(share * len(lots))) for share in SHARES]
    return pa.chunked_array([np.searchsorted(ends, places, "right").astype(np.int8)]).take(users)


def period_counts(ratings: pa.Table, users: int) -> np.ndarray:
    """int64 [users, periods], from ratings that are ordered by user."""
    counts = np.zeros(users * len(Period), np.int64)
    for batch in ratings.to_batches():
        cells = batch["user"].to_numpy().astype(np.int64) * len(Period) + batch["period"].to_numpy()
        found = np.bincount(cells - cells[0])
        counts[cells[0] : cells[0] + len(found)] += found
    return counts.reshape(users, len(Period))


def choose_threshold(counts: np.ndarray, settings: Settings) -> Threshold:
    """The user's minimum of ratings, else the highest that leaves enough episodes in every period."""
    minimum = settings.min_ratings
    if minimum is None:
        support = settings.support or 1
        sizes = THRESHOLDS if settings.own_data else THRESHOLDS[:1]
        allowed = [size for size in sizes if size > support] or [2 * support]
        episodes = np.array([(counts >= size).sum(axis=0).min() for size in allowed])
        enough = min(ENOUGH_EPISODES, ENOUGH_SHARE * len(counts), episodes.max())
        minimum = allowed[np.argmax(episodes >= enough) if enough else -1]
        return Threshold(minimum, settings.support or min(SUPPORT, minimum // 2))
    return Threshold(minimum, settings.support or (SUPPORT if minimum > SUPPORT else minimum // 2))


def episode_table(counts: np.ndarray, min_ratings: int) -> pa.Table:
    stops = counts.cumsum().reshape(counts.shape)
    period, user = np.nonzero(min_ratings <= counts.T)
    return pa.table(
        {
            "user": user.astype(np.int32),
            "period": period.astype(np.int8),
            "start": (stops - counts)[user, period],
            "stop": stops[user, period],
            "warm": counts[user, Period.TRAIN] >= min_ratings,
        }
    )

"""Splits events into training, validation and test periods, and each period into episodes."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from recsys_meta.ingest.events.pairs import Events, standing
from recsys_meta.ingest.settings import MIN_RATINGS, SUPPORT, Settings
from recsys_meta.schema import TIMESTAMP, EventKind, Period

SHARES = (0.7, 0.8)
SPANS = 1 << 14
THRESHOLDS = (MIN_RATINGS, 20, 15, 10, 6, 4, 3, 2)
ENOUGH_EPISODES, ENOUGH_SHARE = 50, 0.05  # in each period: that many, or that share of all users


class Threshold(NamedTuple):
    min_ratings: int
    support: int


class Split(NamedTuple):
    events: pa.Table  # with their period
    cuts: tuple[datetime, datetime] | None  # the last moments of training and validation
    sizes: np.ndarray  # int64 [users, periods]: events
    counts: np.ndarray  # int64 [users, periods]: the items that count towards an episode


def split(
    batches: list[pa.RecordBatch],
    user_ids: pa.ChunkedArray,
    kinds: Sequence[EventKind],
    rated: bool,
    seed: int,
) -> Split:
    """Of batches of whole users. As in the paper, only a pair's last rating counts for cuts and episodes."""

    def stands(batch: pa.RecordBatch, owners: np.ndarray) -> np.ndarray:
        return standing(owners, Events.of(batch), kinds, rated)

    lasts = [stands(batch, batch["user"].to_numpy()) if rated else slice(None) for batch in batches]
    cuts = None
    if not batches[0][TIMESTAMP].null_count:
        times = [batch[TIMESTAMP].to_numpy().view(np.int64) for batch in batches]
        cuts = _time_cuts(lambda: (moments[last] for moments, last in zip(times, lasts, strict=True)))
    by_user = None if cuts else _periods_of_users(user_ids.to_pylist(), seed)
    sizes, counts = np.zeros((2, len(user_ids) * len(Period)), np.int64)
    with_periods = []
    for batch, last in zip(batches, lasts, strict=True):
        users = batch["user"].to_numpy()
        if by_user is None:
            moments = batch[TIMESTAMP].to_numpy().view(np.int64)
            periods = np.searchsorted(np.array(cuts, "datetime64[us]").view(np.int64), moments)
        else:
            periods = by_user[users]
        cells, first = (users - users[0]) * len(Period) + periods, int(users[0]) * len(Period)
        for total, counted in (
            (sizes, cells),
            (counts, cells[last if rated else stands(batch, cells)]),
        ):
            found = np.bincount(counted)
            total[first : first + len(found)] = found
        with_periods.append(batch.add_column(4, "period", pa.array(periods.astype(np.int8))))
    return Split(
        pa.Table.from_batches(with_periods), cuts, *(a.reshape(-1, len(Period)) for a in (sizes, counts))
    )


def _time_cuts(times: Callable[[], Iterator[np.ndarray]]) -> tuple[datetime, datetime] | None:
    """None if the times are too alike to split by. Counting by span first spares a copy of them all."""
    first, last = min(part.min() for part in times()), max(part.max() for part in times())
    width = (last - first) // SPANS + 1
    ends = np.cumsum(sum(np.bincount((part - first) // width, minlength=SPANS) for part in times()))
    cuts = []
    for share in SHARES:
        place = min(round(share * int(ends[-1])), ends[-1] - 1)
        span = np.searchsorted(ends, place, "right")
        start = first + span * width
        within = np.concatenate([part[(start <= part) & (part < start + width)] for part in times()])
        cuts.append(np.sort(within)[place - ends[span]])
    training, validation = np.array(cuts).view("datetime64[us]").tolist()
    return (training, validation) if cuts[0] < last else None


def _periods_of_users(user_ids: list[str], seed: int) -> np.ndarray:
    """Users are ordered by a hash of their id, so that few change period when more data arrives."""
    lots = [hashlib.sha256(f"{seed}:{user_id}".encode()).hexdigest()[:16] for user_id in user_ids]
    ends = [max(1, round(share * len(lots))) for share in SHARES]
    return np.searchsorted(ends, np.argsort(np.argsort(lots)), "right")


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


def count_episodes(counts: np.ndarray, min_ratings: int) -> dict[str, int]:
    return {period.name.lower(): int((counts[:, period] >= min_ratings).sum()) for period in Period}


def episode_table(sizes: np.ndarray, counts: np.ndarray, min_ratings: int) -> pa.Table:
    stops = sizes.cumsum().reshape(sizes.shape)
    period, user = np.nonzero(min_ratings <= counts.T)
    return pa.table(
        {
            "user": user.astype(np.int32),
            "period": period.astype(np.int8),
            "start": (stops - sizes)[user, period],
            "stop": stops[user, period],
            "warm": counts[user, Period.TRAIN] >= min_ratings,
        }
    )

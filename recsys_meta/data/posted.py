"""Signs of a broken export that show only beside the events that were posted to the service."""

from collections.abc import Iterator
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa

from recsys_meta.data.dataset import Dataset
from recsys_meta.ingest.engine import connect
from recsys_meta.schema import EVENT, NOT_STORED, PLAIN, STORED_ID, TIMESTAMP

USUAL_SPAN = timedelta(days=28)  # at the end of an export, from which its usual pace is taken
UNTIMED_SPAN = timedelta(days=365)  # what an export without times is taken to cover
LEAST_PACE = 0.1  # the share of that pace at which posted events make up for an export that stands still
FEWEST_EXPECTED = 100  # events, below which a kind may be missing
FEWEST_DOUBLES = 30
LONGEST_SHIFT = 14 * 60  # minutes, as far as a time zone lies from UTC
NEARBY = 5  # minutes, within which honest repeats are common


def stopped(dataset: Dataset, since: datetime, now: datetime) -> Iterator[str]:
    """For a dataset whose export has not changed `since`: unless posted events have taken its place."""
    events, is_posted = dataset.ratings, _is_posted(dataset)
    kinds = events[EVENT].to_numpy() if EVENT in events.column_names else np.full(len(events), PLAIN)
    usual, later, span = ~is_posted, is_posted, UNTIMED_SPAN
    if not events[TIMESTAMP].null_count and usual.any():
        times = events[TIMESTAMP].to_numpy()
        start, end = np.quantile(times[usual], [0, 0.999], method="lower")
        span = min(max((end - start).item(), timedelta(days=1)), USUAL_SPAN)
        usual, later = usual & (times > end - np.timedelta64(span)), is_posted & (times > end)
    spans = (now - since) / span
    counts = {"events": (later.sum(), usual.sum() * spans)}
    for code, kind in enumerate(dataset.manifest.kinds, PLAIN + 1):
        if kind.goal and (expected := (kinds[usual] == code).sum() * spans) >= FEWEST_EXPECTED:
            counts[f"{kind.name} events"] = (kinds[later] == code).sum(), expected
    for what, (posted, expected) in counts.items():
        if posted < LEAST_PACE * expected:
            yield (
                f"the export has not changed since {since:%Y-%m-%d}, so it may have stopped: it would have "
                f"brought about {expected:,.0f} {what}, and {posted:,} were posted"
            )
            return


def doubled(new: Dataset, old: Dataset) -> Iterator[str]:
    """Whether more events are both exported and posted, under different times, than in `old`."""
    count, minutes = _doubles(new)
    if count >= FEWEST_DOUBLES and count - _doubles(old)[0] >= FEWEST_DOUBLES:
        gap = (
            f"{abs(minutes)} minutes {'later' if minutes > 0 else 'earlier'}" if minutes else "seconds apart"
        )
        yield (
            f"{count:,} events are both exported and posted, and would count twice, since the posted ones "
            f"are dated {gap}. Post each with the time and time zone of its row, or give --without-stored"
        )


def _doubles(dataset: Dataset) -> tuple[int, int]:
    """How many posted events trail an exported one of their user and item by one same gap; and its minutes.

    Honest repeats come after all kinds of gaps, so the gap must be that of most posted events with such a
    twin. A short one must be that of most posted events of their kind, within the export's span.
    """
    ratings, is_posted = dataset.ratings, _is_posted(dataset)
    if ratings[TIMESTAMP].null_count or not is_posted.any():
        return 0, 0
    kinds = ratings[EVENT] if EVENT in ratings.column_names else np.full(len(ratings), PLAIN)
    events = pa.table(
        {
            "pair": ratings["user"].to_numpy().astype(np.int64) << 32 | ratings["item"].to_numpy(),
            "kind": kinds,
            "moment": ratings[TIMESTAMP].to_numpy().view(np.int64) // 10**6,
        }
    )
    posted = events.filter(is_posted).append_column("id", pa.array(np.flatnonzero(is_posted)))
    shortest = NEARBY if dataset.manifest.scale else 0  # a rating that is given again replaces the first
    with connect() as database:
        database.register("posted", posted)
        database.register("exported", events.filter(~is_posted))
        gaps = database.sql(f"""
            WITH twins AS (
                SELECT DISTINCT id, posted.kind, round((posted.moment - exported.moment) / 60)::BIGINT AS gap
                FROM posted JOIN exported USING (pair)
                WHERE abs(posted.moment - exported.moment) <= {60 * LONGEST_SHIFT}
                    AND (posted.kind = exported.kind OR {PLAIN} IN (posted.kind, exported.kind))
            ), with_twin AS (
                SELECT kind, count(DISTINCT id) AS with_twin FROM twins GROUP BY kind
            ), in_span AS (
                SELECT kind, count(*) AS in_span FROM posted
                WHERE moment <= (SELECT max(moment) + {60 * NEARBY} FROM exported) GROUP BY kind
            )
            SELECT count(*) AS doubles, gap
            FROM twins JOIN with_twin USING (kind) LEFT JOIN in_span USING (kind)
            WHERE abs(gap) >= {shortest}
            GROUP BY kind, gap, with_twin, in_span
            HAVING 2 * doubles > if(abs(gap) < {NEARBY}, in_span, with_twin)
            ORDER BY doubles DESC, abs(gap)""").fetchall()
    usual_gap = gaps[0][1] if gaps else 0
    return sum(doubles for doubles, gap in gaps if gap == usual_gap), usual_gap


def _is_posted(dataset: Dataset) -> np.ndarray:
    if STORED_ID not in dataset.ratings.column_names:
        return np.zeros(len(dataset.ratings), bool)
    return dataset.ratings[STORED_ID].to_numpy() != NOT_STORED

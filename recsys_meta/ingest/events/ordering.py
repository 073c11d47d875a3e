"""Sorts the events by user and time, into batches of whole users."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection

from recsys_meta.ingest.events.pairs import by_pair
from recsys_meta.schema import AMOUNT, EVENT, NO_SESSION, NOT_STORED, RATING, SESSION, STORED_ID, TIMESTAMP

BATCH = 1 << 19


def in_order(database: DuckDBPyConnection, rated: bool, seed: int) -> tuple[list[pa.RecordBatch], np.ndarray]:
    """The events of the view `usable`, and the positions of the ratings that only repeat another row.

    Without times a user's items are shuffled, since files are often sorted by item or by rating, and an
    item's negative events count as its latest.
    """
    usable = database.view("usable")
    [(timed,)] = usable.aggregate("min(timestamp) < max(timestamp)").fetchall()
    moment = TIMESTAMP if timed else f"md5_number_upper(concat_ws(' ', {seed}, user_id, item_id))"
    if not timed and not rated:
        moment += ", timestamp IS NULL AND rating = 0"
    optional = {EVENT: EVENT, AMOUNT: "coalesce(amount, 'NaN'::FLOAT) AS amount", SESSION: SESSION}
    optional[STORED_ID] = STORED_ID
    rows = database.sql(f"""
        SELECT user_ids.number AS user, item_ids.number AS item, rating, timestamp, position,
            {", ".join(column for name, column in optional.items() if name in usable.columns)}
        FROM usable JOIN user_ids ON user_id = user_ids.id JOIN item_ids ON item_id = item_ids.id
        ORDER BY "user", {moment}, position
    """)
    kept, copies, sessions = [], [], 0
    for batch in _whole_users(rows.to_arrow_reader(BATCH)):
        copied = _is_copied(batch) if rated else np.zeros(len(batch), bool)
        copies.append(batch["position"].to_numpy()[copied])
        batch = batch.drop_columns("position").filter(~copied)
        if SESSION in batch.column_names:
            numbers = _number_sessions(batch, sessions)
            sessions = max(sessions, numbers.max() + 1)
            batch = batch.drop_columns(SESSION).append_column(SESSION, pa.array(numbers))
        kept.append(batch)
    return kept, np.concatenate(copies)


def _whole_users(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The same rows, cut only between users."""
    held: list[pa.RecordBatch] = []
    for batch in batches:
        users = batch["user"].to_numpy()
        if cut := int(np.searchsorted(users, users[-1])):
            yield pa.concat_batches([*held, batch[:cut]])
            held = []
        held.append(batch[cut:])
    yield pa.concat_batches(held)


def _is_copied(batch: pa.RecordBatch) -> np.ndarray:
    """Whether the pair's next rating is the same in all. Two equal purchases may be real, but not these."""
    order, last = by_pair(batch["user"].to_numpy(), batch["item"].to_numpy())
    earlier = np.flatnonzero(~last)
    rows, following = order[earlier], order[earlier + 1]
    same = np.ones(len(rows), bool)
    for name in {RATING, TIMESTAMP, EVENT} & set(batch.column_names):
        if not batch[name].null_count:
            same &= batch[name].to_numpy()[rows] == batch[name].to_numpy()[following]
    if STORED_ID in batch.column_names:  # the service has told its events from their retries
        same &= batch[STORED_ID].to_numpy()[rows] == NOT_STORED
    copied = np.zeros(len(batch), bool)
    copied[rows[same]] = True
    return copied


def _number_sessions(batch: pa.RecordBatch, first: int) -> np.ndarray:
    """From hashes of a user and a session to numbers, in order of appearance."""
    places = batch[SESSION].dictionary_encode().indices
    numbers = places.fill_null(0).to_numpy() + first
    return np.where(places.is_valid(), numbers, NO_SESSION).astype(np.int32)

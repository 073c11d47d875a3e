"""Sorts the ratings by user and time, and keeps the last of each repeated pair."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection

BATCH = 1 << 19


def in_order(database: DuckDBPyConnection) -> tuple[pa.Table, np.ndarray]:
    """The ratings of the view `usable` that count, and the positions of those that a later one replaces."""
    rows = database.sql("""
        SELECT user_ids.number AS user, item_ids.number AS item, rating, timestamp, position
        FROM usable JOIN user_ids ON user_id = user_ids.id JOIN item_ids ON item_id = item_ids.id
        ORDER BY "user", timestamp, position
    """)
    kept, replaced = [], []
    for batch in _whole_users(rows.to_arrow_reader(BATCH)):
        last = _is_last_of_pair(batch["user"].to_numpy(), batch["item"].to_numpy())
        kept.append(batch.drop_columns("position").filter(last))
        replaced.append(batch["position"].to_numpy()[~last])
    return pa.Table.from_batches(kept), np.concatenate(replaced)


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


def _is_last_of_pair(users: np.ndarray, items: np.ndarray) -> np.ndarray:
    pairs = users.astype(np.int64) << 32 | items
    order = np.argsort(pairs, kind="stable")
    last = np.ones(len(pairs), bool)
    last[order[:-1][np.diff(pairs[order]) == 0]] = False
    return last

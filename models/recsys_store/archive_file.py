"""The file of a dataset's archived events: by user and then id, so that one user's are quick to read."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from recsys_meta import storage
from recsys_meta.schema import CLAIMED_TIME, TIMESTAMP, USER_ID
from recsys_store.tables import StoredEvent

FILE = "events.parquet"
ID, RECEIVED_AT = "id", "received_at"
ROW_GROUP = 32_768  # events that are read at least, to find one
ARROW_TYPES = {bool: pa.bool_(), str: pa.string(), float: pa.float64(), int: pa.int64(), bytes: pa.binary()}
# A file that was written before a column came has nulls there.
COLUMNS = pa.schema(
    (column.name, ARROW_TYPES[column.type.python_type])
    for column in StoredEvent.__table__.columns
    if column.name not in ("dataset", "timed")  # which are the same for all
)


class ArchiveFile:
    """`received_by` is as in `StoredArchive`."""

    def __init__(self, folder: Path, received_by: float | None) -> None:
        storage.verify(folder, "archive")
        self._path = folder / FILE
        self._received_by = received_by

    @staticmethod
    def write(events: pa.Table, folder: Path) -> None:
        in_order = events.sort_by([(USER_ID, "ascending"), (ID, "ascending")])
        with storage.writing(folder, "archive") as draft:
            pq.write_table(in_order, draft / FILE, compression="zstd", row_group_size=ROW_GROUP)

    def read(self, user_ids: Sequence[str] | None = None) -> pa.Table:
        """All events, or those under these ids."""
        chosen = pc.scalar(True) if user_ids is None else pc.field(USER_ID).isin(user_ids)
        if self._received_by is None:
            return pq.read_table(self._path, schema=COLUMNS, filters=chosen)
        return _upgraded(pq.read_table(self._path, schema=COLUMNS), self._received_by).filter(chosen)


def _upgraded(events: pa.Table, received_by: float) -> pa.Table:
    """Release 0.2.0 archived no ids or arrivals. Negative ids keep the order, and are no other event's."""
    given = events[TIMESTAMP].to_numpy()
    times = np.minimum(given, received_by)
    added = {
        ID: np.arange(-len(events), 0),
        TIMESTAMP: times,
        RECEIVED_AT: times,
        CLAIMED_TIME: pa.array(given, mask=given == times),
    }
    return pa.table([added.get(name, events[name]) for name in COLUMNS.names], schema=COLUMNS)

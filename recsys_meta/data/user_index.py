"""Finds one user's events in a dataset, at a cost that does not grow with the dataset."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recsys_meta import storage
from recsys_meta.data.dataset import Dataset
from recsys_meta.data.impressions import holds_impressions, recounted, without_impressions
from recsys_meta.errors import UserError
from recsys_meta.ids import read_id
from recsys_meta.schema import AMOUNT, EVENT, ITEM_ID, PLAIN, RATING, STORED_ID, TIMESTAMP, USER_ID, Manifest

RECORD = np.dtype([("item", "<i4"), (RATING, "<f4"), (TIMESTAMP, "<f8"), (EVENT, "<i2"), (AMOUNT, "<f4")])
WITH_STORED_ID = np.dtype([*RECORD.descr, (STORED_ID, "<i8")])  # for a dataset that took stored events in
ABSENT = {TIMESTAMP: np.nan, EVENT: PLAIN, AMOUNT: np.nan}
EVENTS_AT_ONCE = 2**20


@dataclass(frozen=True, eq=False)
class UserIndex:
    """Opened from a folder, its arrays are memory-mapped: processes share them, and read what they use."""

    manifest: Manifest
    item_ids: pa.ChunkedArray
    digests: np.ndarray  # [users]: of the ids, ascending
    spans: np.ndarray  # [users, 2]: where the events of each start and stop
    records: np.ndarray  # RECORD, or with a stored id too, [events]: by user, then time

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        counts = np.bincount(dataset.ratings["user"].to_numpy(), minlength=len(dataset.users))
        lookup = _lookup(dataset.users[USER_ID], counts)
        return cls(dataset.manifest, dataset.items[ITEM_ID], *lookup, _records(dataset.ratings))

    @classmethod
    def write(cls, dataset: Path, folder: Path) -> Self:
        """Index a saved dataset, a part of its events at a time."""
        user_ids = read_user_ids(dataset)
        manifest = storage.read_json(dataset / "manifest.json", Manifest)
        counts = np.zeros(len(user_ids), np.int64)
        with storage.writing(folder, "user index") as draft:
            with (
                pq.ParquetFile(dataset / "ratings.parquet") as events,
                (draft / "records").open("wb") as file,
            ):
                for batch in events.iter_batches(EVENTS_AT_ONCE):
                    part = without_impressions(pa.table(batch), manifest)
                    counts += np.bincount(part["user"].to_numpy(), minlength=len(counts))
                    file.write(_records(part).data)
            for name, array in zip(("digests", "spans"), _lookup(user_ids, counts), strict=True):
                np.save(draft / name, array)
            pq.write_table(
                pq.read_table(dataset / "items.parquet", columns=[ITEM_ID]), draft / "items.parquet"
            )
            if holds_impressions(manifest):
                manifest = recounted(manifest, int(counts.sum()))
            (draft / "manifest.json").write_text(manifest.model_dump_json(), "utf-8")
        return cls.open(folder)

    @classmethod
    def open(cls, folder: Path) -> Self:
        manifest = storage.read_json(folder / "manifest.json", Manifest)
        arrays = [np.load(folder / f"{name}.npy", "r") for name in ("digests", "spans")]
        is_plain = (folder / "records").stat().st_size == manifest.ratings * RECORD.itemsize
        record = RECORD if is_plain else WITH_STORED_ID
        if manifest.ratings:
            arrays.append(np.memmap(folder / "records", record, "r", shape=manifest.ratings))
        else:  # an empty file cannot be mapped
            arrays.append(np.empty(0, record))
        return cls(manifest, pq.read_table(folder / "items.parquet")[ITEM_ID], *map(np.asarray, arrays))

    def events(self, user_id: str) -> np.ndarray:
        """RECORD [events], oldest first: none for an unknown user."""
        digest = _digest(user_id)
        place = self.digests.searchsorted(digest)
        if self.digests[place : place + 1].tobytes() != digest:
            return self.records[:0]
        return self.records[slice(*self.spans[place].tolist())]

    def events_of_each(self, user_ids: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """As `events`, one user's after another's; and how many each has."""
        digests = np.fromiter(map(_digest, user_ids), "S16", len(user_ids))
        is_known = np.zeros(len(user_ids), bool)
        places = self.digests.searchsorted(digests)
        is_inside = places < len(self.digests)
        is_known[is_inside] = self.digests[places[is_inside]] == digests[is_inside]
        starts, stops = self.spans[places[is_known]].T
        counts = np.zeros(len(user_ids), np.int64)
        counts[is_known] = lengths = stops - starts
        shifts = starts - (lengths.cumsum() - lengths)  # from a place in the result to that in `records`
        return self.records.take(np.arange(lengths.sum()) + shifts.repeat(lengths)), counts


def read_user_ids(dataset: Path) -> pa.ChunkedArray:
    storage.verify(dataset, "dataset")
    return pq.read_table(dataset / "users.parquet", columns=[USER_ID])[USER_ID]


def normal_id(value: str | int) -> str:
    """For looking an id up. One that the rule refuses stays as it is, since earlier releases stored such."""
    try:
        return read_id(value)
    except UserError:
        return str(value)


def _digest(user_id: str) -> bytes:
    return hashlib.blake2b(user_id.encode(), digest_size=16).digest()


def _lookup(user_ids: pa.ChunkedArray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    digests = np.fromiter((_digest(normal_id(each)) for each in user_ids.to_pylist()), "S16", len(user_ids))
    order, stops = np.argsort(digests), counts.cumsum()
    return digests[order], np.c_[stops - counts, stops][order]


def _records(events: pa.Table) -> np.ndarray:
    records = np.empty(len(events), WITH_STORED_ID if STORED_ID in events.column_names else RECORD)
    for name in records.dtype.names or ():
        if name not in events.column_names or events[name].null_count == len(events):
            records[name] = ABSENT.get(name, 0)
        else:
            values = events[name].to_numpy()
            records[name] = values.view(np.int64) / 1e6 if name == TIMESTAMP else values
    return records

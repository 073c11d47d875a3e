"""Users' stored ratings, and who asked to be erased. Both belong to a dataset's name."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta

import pyarrow as pa
from sqlalchemy import delete, exists, select, text

from recsys_meta.schema import ITEM_ID, RATING, TIMESTAMP, USER_ID
from recsys_store.database import Database
from recsys_store.tables import ErasedUser, StoredRating, now

EXPORTED = pa.schema(
    {USER_ID: pa.string(), ITEM_ID: pa.string(), RATING: pa.float64(), TIMESTAMP: pa.timestamp("us", "UTC")}
)


@dataclass(frozen=True)
class Users:
    database: Database

    def rate(self, dataset: str, user_id: str, ratings: Mapping[str, float]) -> None:
        """The latest rating of an item wins. Times a microsecond apart keep the order given."""
        start = now()
        rows = [
            {"dataset": dataset, USER_ID: user_id, ITEM_ID: item_id, RATING: rating}
            | {TIMESTAMP: start + timedelta(microseconds=place)}
            for place, (item_id, rating) in enumerate(ratings.items())
        ]
        if rows:  # in one order, so that two requests cannot wait for each other's rows
            self.database.upsert(StoredRating, sorted(rows, key=lambda row: str(row[ITEM_ID])))

    def ratings(self, dataset: str, user_id: str, latest: int | None = None) -> list[StoredRating]:
        """Oldest first."""
        query = select(StoredRating).filter_by(dataset=dataset, user_id=user_id)
        with self.database.session() as session:
            return list(session.scalars(query.order_by(StoredRating.timestamp.desc()).limit(latest)))[::-1]

    def erase(self, dataset: str, user_id: str) -> None:
        with self.database.locked() as session:
            session.execute(delete(StoredRating).filter_by(dataset=dataset, user_id=user_id))
            session.merge(ErasedUser(dataset=dataset, user_id=user_id))
        if self.database.is_sqlite:
            with self.database.session() as session:
                session.execute(text("PRAGMA wal_checkpoint(TRUNCATE)"))  # the log still holds the ratings

    def erased(self, dataset: str) -> list[str]:
        with self.database.session() as session:
            return list(session.scalars(select(ErasedUser.user_id).filter_by(dataset=dataset)))

    def export(self, dataset: str) -> pa.Table:
        """The stored ratings of all who were never erased, oldest first."""
        erased = exists().where(ErasedUser.dataset == dataset, ErasedUser.user_id == StoredRating.user_id)
        query = (
            select(*(getattr(StoredRating, name) for name in EXPORTED.names))
            .where(StoredRating.dataset == dataset, ~erased)
            .order_by(StoredRating.timestamp, StoredRating.user_id, StoredRating.item_id)
            .execution_options(yield_per=65_536)
        )
        with self.database.session() as session:
            parts = session.execute(query).partitions()
            batches = [pa.record_batch(list(zip(*rows, strict=True)), schema=EXPORTED) for rows in parts]
        return pa.Table.from_batches(batches, EXPORTED)

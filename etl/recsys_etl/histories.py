"""Reads a file of users' ratings, to recommend to each of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from recsys_etl.shards import raw_rows, read_shards
from recsys_etl.table import table_files
from recsys_meta.errors import UserError
from recsys_meta.ingest import cleaning
from recsys_meta.ingest.columns import NONE, ColumnNames
from recsys_meta.ingest.engine import connect
from recsys_meta.schema import RATING, Dropped, Scale


@dataclass(frozen=True)
class Histories:
    """Iterates over each user's id and ratings by item, in the order in which users first appear."""

    table: pa.Table  # user_id, items, ratings
    dropped: dict[str, Dropped]

    def __len__(self) -> int:
        return len(self.table)

    def __iter__(self) -> Iterator[tuple[str, dict[str, float | None]]]:
        for batch in self.table.to_batches(4_096):
            for user_id, items, ratings in zip(*batch.to_pydict().values(), strict=True):
                yield user_id, dict(zip(items, ratings, strict=True))


def read_histories(
    sources: Sequence[str],
    scale: Scale | None,
    *,
    names: ColumnNames | None = None,
    encoding: str | None = None,
    day_first: bool | None = None,
) -> Histories:
    """Read as `etl table` does. Without a scale, the rows are likes and every rating is None."""
    names = names or ColumnNames()
    with TemporaryDirectory() as folder, connect() as database:
        pick = names if scale else replace(names, rating=NONE)
        parts = read_shards(table_files(sources, []), pick, encoding, Path(folder))
        if scale and RATING not in parts[0].header.layout.places:
            raise UserError(f"{parts[0].file.name} has no rating column, and this model learns from ratings")
        rows = cleaning.on_scale(cleaning.joined(database, raw_rows(database, parts), day_first), scale)
        dropped = cleaning.tally(rows, [part.source for part in parts])
        rating = "rating::VARCHAR::DOUBLE" if scale else "NULL"  # 0.1 as written, not as float32 holds it
        table = database.sql(f"""
            SELECT user_id, list(item_id ORDER BY timestamp, position),
                list({rating} ORDER BY timestamp, position)
            FROM ({rows.sql_query()}) WHERE problem IS NULL GROUP BY user_id ORDER BY min(position)
        """).to_arrow_table()
        cleaning.refuse_many(rows, [part.source for part in parts], scale)
    return Histories(table, dropped)

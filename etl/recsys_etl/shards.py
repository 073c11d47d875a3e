"""Reads each ratings file on its own into a Parquet part, for DuckDB to join."""

import glob
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from recsys_etl.blocks import Header, RowBlock
from recsys_etl.files import File
from recsys_etl.tables import Advance, read_table
from recsys_meta.cluster import spread
from recsys_meta.errors import UserError
from recsys_meta.ingest.columns.picking import Picker
from recsys_meta.ingest.events import cleaning
from recsys_meta.progress import progress_bar
from recsys_meta.schema import ITEM_ID, RATING, TIMESTAMP, USER_ID

IN_ALL_OR_NONE = {USER_ID, ITEM_ID, RATING, TIMESTAMP}  # of the files


class Part(NamedTuple):
    path: Path
    file: File
    header: Header

    @property
    def source(self) -> str:
        sheet = f"#{self.file.sheet}" if self.file.sheet else ""
        return f"{self.file.name}{sheet} {self.header.unit}"


def read_shard(
    file: File, number: int, pick: Picker, encoding: str | None, folder: Path, advance: Advance | None
) -> Part:
    """Write the raw rows of one file. It needs nothing from the other shards, and is safe to repeat."""
    path = folder / f"{number}.parquet"
    batches = read_table(file, pick, encoding, advance)
    first = next(batches)
    schema = _raw_rows(first, number).schema
    with pq.ParquetWriter(
        path, schema, compression="none", use_dictionary=False, write_statistics=False
    ) as writer:
        for batch in chain([first], batches):
            writer.write_table(_raw_rows(batch, number))
    return Part(path, file, first.header)


def read_shards(
    files: Sequence[File], pick: Picker, encoding: str | None, folder: Path, ray_address: str | None = None
) -> list[Part]:
    total = None if ray_address else sum(file.size for file in files)
    with progress_bar("Reading ratings", total) as update:
        advance = None if ray_address else lambda size: update(advance=size)
        shards = [(file, number, pick, encoding, folder, advance) for number, file in enumerate(files)]
        parts = spread(read_shard, shards, ray_address)
    for part in parts:
        if odd := (part.header.layout.places.keys() ^ parts[0].header.layout.places.keys()) & IN_ALL_OR_NONE:
            raise UserError(f"only one of {parts[0].file.name} and {part.file.name} has a {min(odd)} column")
    return parts


def raw_rows(database: DuckDBPyConnection, parts: Sequence[Part]) -> list[DuckDBPyRelation]:
    """One relation for the parts whose columns have the same types."""
    alike = defaultdict(list)
    for part in parts:
        alike[pq.read_schema(part.path)].append(glob.escape(str(part.path)))
    return [database.read_parquet(paths, hive_partitioning=False) for paths in alike.values()]


def _raw_rows(batch: RowBlock, number: int) -> pa.Table:
    return cleaning.positioned(batch.table, batch.lines, number, batch.problems)

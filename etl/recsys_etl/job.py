"""Runs a source through cleaning and splitting, and publishes the dataset."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import gettempdir

from duckdb import DuckDBPyRelation
from pydantic_core import to_json

from recsys_etl.edits import Edits, Merged
from recsys_etl.item_table import LastTable
from recsys_etl.shards import Part, raw_rows, read_shards
from recsys_etl.sources import Source
from recsys_etl.stored import Stored
from recsys_meta import storage
from recsys_meta.data.dataset import Dataset
from recsys_meta.data.provenance import Export, Provenance
from recsys_meta.ingest.building import Tables, build
from recsys_meta.ingest.engine import connect
from recsys_meta.ingest.events.additions import Additions
from recsys_meta.ingest.items_in_log import with_fields
from recsys_meta.ingest.settings import Settings
from recsys_meta.progress import progress_bar
from recsys_meta.schema import ITEM_ID, RATING, TIMESTAMP, USER_ID
from recsys_store.home import Home


def publish(
    home: Home, source: Source, settings: Settings, with_stored: bool = True, ray_address: str | None = None
) -> Dataset:
    """Replace the dataset of this name. Its erased users are always left out."""
    return home.datasets.publish(run_in(home, source, settings, with_stored, ray_address), settings.name)


def run_in(
    home: Home, source: Source, settings: Settings, with_stored: bool, ray_address: str | None = None
) -> Dataset:
    """With what the home holds under the dataset's name. The stored dataset stays as it is."""
    stored = Stored.of(home, settings.name, with_stored)
    edits = Edits.of(home, settings.name)
    return run(source, settings, stored, edits, home.folder, ray_address)


def run(
    source: Source,
    settings: Settings,
    stored: Stored | None = None,
    edits: Edits | None = None,
    scratch: Path | None = None,
    ray_address: str | None = None,
) -> Dataset:
    """With Ray, every worker must see the source's files and `scratch` at the same paths."""
    stored = stored or Stored()
    edits = edits or Edits()
    settings = replace(settings, own_data=source.own_files)
    with storage.scratch((scratch or Path(gettempdir())) / "etl") as folder, connect(folder) as database:
        parts = read_shards(source.ratings, source.pick, source.encoding, folder.absolute(), ray_address)
        notes = [*(_columns_read(parts) if source.own_files else ()), *source.notes, *stored.notes()]
        with progress_bar("Cleaning and splitting", None):
            raw, sources = raw_rows(database, parts), [part.source for part in parts]
            merged = edits.merged_with(with_fields(source.items, raw, source.findings, settings))
            additions = Additions(stored.erased, stored.events, stored.links)
            tables = build(
                database,
                raw,
                sources,
                merged.items,
                source.users,
                settings,
                notes,
                additions,
                source.findings,
            )
            export = _export(raw, edits.last)
    return _finished(tables, merged, export, source)


def _export(raw: Sequence[DuckDBPyRelation], last: LastTable | None) -> Export:
    """The order of the rows does not count, since a query may give them in any."""
    total = 0
    for rows in raw:
        columns = [name for name in (USER_ID, ITEM_ID, RATING, TIMESTAMP) if name in rows.columns]
        [(part,)] = rows.aggregate(f"coalesce(sum(hash({', '.join(columns)})), 0)").fetchall()
        total += part
    if last and last.export and last.export.digest == f"{total:x}":
        return last.export.model_copy(update={"unchanged_since": last.export.unchanged_since or last.made_at})
    return Export(digest=f"{total:x}")


def _finished(tables: Tables, merged: Merged, export: Export, source: Source) -> Dataset:
    manifest = tables[0]
    content = manifest.hash
    if merged.overlaid:  # a table that changes beneath an edit makes another dataset
        content = hashlib.sha256(content.encode() + to_json(merged.overlaid)).hexdigest()
    notes = (*manifest.notes, *merged.changes)
    manifest = manifest.model_copy(update={"hash": content, "items_as_of": merged.as_of, "notes": notes})
    provenance = Provenance(overlaid=merged.overlaid, item_changes=tuple(merged.changes), export=export)
    return Dataset(manifest, *tables[1:], plan=dict(source.plan), provenance=provenance)


def _columns_read(parts: list[Part]) -> Iterator[str]:
    """A note for each different header."""
    by_header = {(tuple(part.header.names), part.header.line): part for part in reversed(parts)}
    for part in reversed(by_header.values()):
        names, layout, line, unit, other_sheets = part.header
        if layout.has_header:
            yield from layout.notes(part.file.name, names)
        if line > 1:
            yield f"Its header is {unit} {line}; what is above that was not read."
        if other_sheets:
            yield f"Its other sheets lack these columns, and gave no ratings: {', '.join(other_sheets)}."

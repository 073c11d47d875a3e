"""Runs a source through cleaning and splitting, and publishes the dataset."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import gettempdir

from recsys_etl.edits import Edits
from recsys_etl.shards import Part, raw_rows, read_shards
from recsys_etl.sources import Source
from recsys_etl.stored import Stored
from recsys_meta import storage
from recsys_meta.data.dataset import Dataset
from recsys_meta.ingest.building import build
from recsys_meta.ingest.engine import connect
from recsys_meta.ingest.events.additions import Additions
from recsys_meta.ingest.settings import Settings
from recsys_meta.progress import progress_bar
from recsys_store.home import Home


def publish(
    home: Home, source: Source, settings: Settings, with_stored: bool = False, ray_address: str | None = None
) -> Dataset:
    """Replace the dataset of this name. Its erased users are always left out."""
    return home.datasets.publish(run_in(home, source, settings, with_stored, ray_address), settings.name)


def run_in(
    home: Home, source: Source, settings: Settings, with_stored: bool, ray_address: str | None = None
) -> Dataset:
    """With what the home holds under the dataset's name. The stored dataset stays as it is."""
    stored = Stored.of(home, settings.name, with_stored)
    edits = Edits.of(home, settings.name, with_stored)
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
    edits = (edits or Edits()).after(source.items_as_of)
    settings = replace(settings, own_data=source.own_files)
    with storage.scratch((scratch or Path(gettempdir())) / "etl") as folder, connect(folder) as database:
        parts = read_shards(source.ratings, source.pick, source.encoding, folder.absolute(), ray_address)
        notes = [*(_columns_read(parts) if source.own_files else ()), *source.notes, *stored.notes()]
        notes += edits.notes()
        with progress_bar("Cleaning and splitting", None):
            raw, sources = raw_rows(database, parts), [part.source for part in parts]
            items = edits.apply_to_items(source.items)
            additions = Additions(stored.erased, stored.events)
            tables = build(database, raw, sources, items, source.users, settings, notes, additions)
            manifest = tables[0].model_copy(update={"items_as_of": source.items_as_of})
            return Dataset(manifest, *tables[1:], plan=dict(source.plan))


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

"""The one path from typed rows to a dataset."""

import hashlib
from collections.abc import Iterator, Sequence
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from recsys_meta.ingest import cleaning, splitting
from recsys_meta.ingest.fields import SideTable
from recsys_meta.ingest.numbering import number, refuse_unmatched
from recsys_meta.ingest.ordering import in_order
from recsys_meta.ingest.settings import MIN_RATINGS, SUPPORT, Settings
from recsys_meta.schema import ITEM_ID, TIMESTAMP, USER_ID, Dropped, Manifest, Period, Scale

HASHED_ROWS = 1 << 18  # at a time

Tables = tuple[Manifest, pa.Table, pa.Table, pa.Table, pa.Table]  # the parts of a `Dataset`


def build(
    database: DuckDBPyConnection,
    rows: DuckDBPyRelation,
    sources: Sequence[str],
    items: SideTable,
    users: SideTable,
    settings: Settings,
    notes: Sequence[str] = (),
) -> Tables:
    """`rows` come from `cleaning.typed`, and `sources` names what their positions point into."""
    scale, dropped = _check(database, rows, sources, settings)
    item_table, item_notes = number(database, ITEM_ID, items)
    user_table, user_notes = number(database, USER_ID, users)
    ratings, replaced = in_order(database)
    database.execute("DROP TABLE typed; DROP TABLE user_ids; DROP TABLE item_ids")
    if settings.own_data:
        refuse_unmatched(ITEM_ID, item_table, ratings["item"], items)
        refuse_unmatched(USER_ID, user_table, ratings["user"], users)
    if len(replaced):
        repeats = pa.table({"position": replaced})
        dropped |= cleaning.tally(
            database.from_arrow(repeats).select(f"*, '{cleaning.REPEATED}' AS problem"), sources
        )

    ratings, cuts = _with_periods(ratings, user_table, settings.seed)
    counts = splitting.period_counts(ratings, len(user_table))
    min_ratings, support = splitting.choose_threshold(counts, settings)
    manifest = Manifest(
        name=settings.name,
        hash="",
        scale=scale,
        item_fields=items.fields,
        user_fields=users.fields,
        support=support,
        min_ratings=min_ratings,
        cuts=cuts,
        ratings=len(ratings),
        users=len(user_table),
        items=len(item_table),
        episodes={period.name.lower(): (counts[:, period] >= min_ratings).sum() for period in Period},
        rows_read=len(ratings) + sum(found.rows for found in dropped.values()),
        dropped=dropped,
    )
    notes = (*notes, *items.notes, *item_notes, *users.notes, *user_notes, *_decisions(manifest, settings))
    manifest = manifest.model_copy(
        update={"hash": _hash(manifest, ratings, item_table, user_table), "notes": notes}
    )
    return (manifest, ratings, splitting.episode_table(counts, min_ratings), item_table, user_table)


def _check(
    database: DuckDBPyConnection, rows: DuckDBPyRelation, sources: Sequence[str], settings: Settings
) -> tuple[Scale | None, dict[str, Dropped]]:
    """Create the view `usable`, of the rows without a problem."""
    rows.to_table("typed")
    scale = cleaning.find_scale(database.table("typed"), settings)
    checked = cleaning.on_scale(database.table("typed"), scale)
    dropped = cleaning.tally(checked, sources)
    usable = checked.filter("problem IS NULL")
    cleaning.refuse_many(dropped, len(usable), scale)
    usable.to_view("usable")
    return scale, dropped


def _with_periods(
    ratings: pa.Table, users: pa.Table, seed: int
) -> tuple[pa.Table, tuple[datetime, datetime] | None]:
    if cuts := splitting.time_cuts(ratings[TIMESTAMP]):
        periods = splitting.periods_by_time(ratings[TIMESTAMP], cuts)
    else:
        periods = splitting.periods_by_user(ratings["user"], users[USER_ID].to_pylist(), seed)
    return ratings.append_column("period", periods), cuts


def _decisions(manifest: Manifest, settings: Settings) -> Iterator[str]:
    if manifest.scale is None:
        yield "There is no rating column, or it never varies, so every row is read as a like."
    if manifest.cuts is None:
        yield f"Times are absent or too alike, so users are split at random, with seed {settings.seed}."
    elif manifest.cuts[0] == manifest.cuts[1]:
        yield "Many ratings share one time, so validation has none. --time-col none splits by user."
    elif manifest.cuts[1].year == 1970:
        yield "The times are small numbers, taken as an order. If they are durations, give --time-col none."
    if settings.min_ratings is None and manifest.min_ratings < MIN_RATINGS:
        yield (
            f"Too few users have {MIN_RATINGS} ratings in a period, so the minimum is lowered to "
            f"{manifest.min_ratings}, with a support of {manifest.support}. Training uses every rating."
        )
    elif settings.support is None and manifest.support != SUPPORT:
        yield f"The support is {manifest.support} ratings, to leave some for the query."
    if empty := [period for period, count in manifest.episodes.items() if not count]:
        yield f"No user has {manifest.min_ratings} ratings in these periods: {', '.join(empty)}."


def _hash(manifest: Manifest, *tables: pa.Table) -> str:
    """Of the values alone, however they lie in memory."""
    digest = hashlib.sha256(
        manifest.model_dump_json(exclude={"name", "rows_read", "dropped"}, exclude_defaults=True).encode()
    )
    for column in (column for table in tables for column in table.columns):
        for start in range(0, len(column), HASHED_ROWS):
            for content in _contents(column.slice(start, HASHED_ROWS).combine_chunks()):
                digest.update(content)
    return digest.hexdigest()


def _contents(values: pa.Array) -> Iterator[bytes]:
    if values.null_count:
        yield from _contents(values.is_null())
        values = values.drop_null()
    if pa.types.is_list(values.type):
        yield from _contents(values.value_lengths())
        yield from _contents(values.flatten())
    elif pa.types.is_string(values.type):
        yield from _contents(pc.binary_length(values))
        yield (
            pc.binary_join(pa.ListArray.from_arrays([0, len(values)], values), "")[0].as_buffer().to_pybytes()
        )
    else:
        yield values.to_numpy(zero_copy_only=False).tobytes()

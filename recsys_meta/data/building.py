"""The one path from raw rows to a dataset. DuckDB does the heavy steps, and spills to disk past its limit."""

import hashlib
from collections.abc import Iterator, Sequence

import pyarrow as pa
from duckdb import DuckDBPyConnection, DuckDBPyRelation
from pydantic_core import to_json

from recsys_meta.data import cleaning, splitting
from recsys_meta.data.dataset import Dataset
from recsys_meta.data.fields import Described
from recsys_meta.data.numbering import number
from recsys_meta.data.schema import ITEM_ID, TIMESTAMP, USER_ID, Manifest, Period
from recsys_meta.data.settings import MIN_RATINGS, SUPPORT, Settings


def build(
    database: DuckDBPyConnection,
    rows: DuckDBPyRelation,
    sources: Sequence[str],
    items: Described,
    users: Described,
    settings: Settings,
    notes: Sequence[str] = (),
) -> Dataset:
    """`rows` come from `cleaning.typed`, and `sources` names what their positions point into."""
    rows.to_table("typed")
    scale = cleaning.find_scale(database.table("typed"), settings)
    checked = cleaning.on_scale(database.table("typed"), scale)
    dropped = cleaning.tally(checked, sources)
    usable = checked.filter("problem IS NULL")
    cleaning.refuse_many(dropped, len(usable), scale)

    usable.to_view("usable")
    item_table, item_notes = number(database, ITEM_ID, items)
    user_table, user_notes = number(database, USER_ID, users)
    ratings, repeats = _in_order(database)
    dropped |= cleaning.tally(repeats, sources)

    cuts = splitting.time_cuts(ratings[TIMESTAMP])
    if cuts:
        periods = splitting.periods_by_time(ratings[TIMESTAMP], cuts)
    else:
        periods = splitting.periods_by_user(ratings["user"], user_table[USER_ID].to_pylist(), settings.seed)
    ratings = ratings.append_column("period", periods)
    counts = splitting.period_counts(ratings, len(user_table))
    min_ratings, support = splitting.choose_threshold(counts, settings)
    episodes = splitting.episode_table(counts, min_ratings)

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
    finished = {
        "hash": _content_hash(manifest, ratings, item_table, user_table),
        "notes": (
            *notes,
            *items.notes,
            *item_notes,
            *users.notes,
            *user_notes,
            *_decisions(manifest, settings),
        ),
    }
    return Dataset(manifest.model_copy(update=finished), ratings, episodes, item_table, user_table)


def _in_order(database: DuckDBPyConnection) -> tuple[pa.Table, DuckDBPyRelation]:
    """The last rating of each pair, by user, time and position; and the earlier ones."""
    database.execute("""
        CREATE TABLE numbered AS
        SELECT users.number AS user, items.number AS item, rating, timestamp, position
        FROM usable JOIN user_ids users ON user_id = users.id JOIN item_ids items ON item_id = items.id;

        CREATE TABLE repeats AS
        SELECT position FROM numbered
        SEMI JOIN (SELECT "user", item FROM numbered GROUP BY ALL HAVING count(*) > 1) USING ("user", item)
        QUALIFY row_number() OVER (PARTITION BY "user", item ORDER BY timestamp DESC, position DESC) > 1
    """)
    ratings = database.sql("""
        SELECT "user", item, rating, timestamp FROM numbered ANTI JOIN repeats USING (position)
        ORDER BY "user", timestamp, position
    """)
    return ratings.to_arrow_table(), database.sql(f"SELECT *, '{cleaning.REPEATED}' AS problem FROM repeats")


def _decisions(manifest: Manifest, settings: Settings) -> Iterator[str]:
    if manifest.scale is None:
        yield "There are no ratings to tell apart, so every row is read as a like."
    if manifest.cuts is None:
        yield f"There are no times to split by, so users are split at random, with seed {settings.seed}."
    if settings.min_ratings is None and manifest.min_ratings < MIN_RATINGS:
        yield (
            f"Too few users have {MIN_RATINGS} ratings in a period, so an episode needs "
            f"{manifest.min_ratings}, with a support of {manifest.support}. Training still uses every rating."
        )
    elif settings.support is None and manifest.support != SUPPORT:
        yield f"The support is {manifest.support} ratings, to leave some for the query."
    if empty := [period for period, count in manifest.episodes.items() if not count]:
        yield f"No user has {manifest.min_ratings} ratings in these periods: {', '.join(empty)}."


def _content_hash(manifest: Manifest, ratings: pa.Table, items: pa.Table, users: pa.Table) -> str:
    digest = hashlib.sha256(manifest.model_dump_json(exclude={"name", "rows_read", "dropped"}).encode())
    for column in ratings.columns:
        for chunk in column.chunks:
            digest.update(chunk.to_numpy(zero_copy_only=False).tobytes())
    for column in (*items.columns, *users.columns):
        for start in range(0, len(column), 65_536):
            digest.update(to_json(column.slice(start, 65_536).to_pylist()))
    return digest.hexdigest()

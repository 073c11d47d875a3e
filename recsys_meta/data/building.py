"""The one path from raw rows to a dataset. DuckDB does the heavy steps, and spills to disk past its limit."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection, DuckDBPyRelation
from pydantic_core import to_json

from recsys_meta.data import cleaning, splitting
from recsys_meta.data.dataset import Dataset
from recsys_meta.data.fields import Described
from recsys_meta.data.schema import ITEM_ID, TIMESTAMP, TITLE, USER_ID, Manifest, Period
from recsys_meta.data.settings import MIN_RATINGS, SUPPORT, Settings
from recsys_meta.data.values import as_id

MEMORY_LIMIT = "1GB"


@contextmanager
def connect() -> Iterator[DuckDBPyConnection]:
    with TemporaryDirectory(prefix="recsys-meta-") as spill:
        config = {
            "memory_limit": MEMORY_LIMIT,
            "temp_directory": spill,
            "autoinstall_known_extensions": False,
        }
        with duckdb.connect(config=config) as database:
            database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            yield database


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
    item_table = _number(database, "items", ITEM_ID, items, keep_unrated=True)
    user_table = _number(database, "users", USER_ID, users, keep_unrated=False)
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
        "notes": (*notes, *items.notes, *users.notes, *_decisions(manifest, settings)),
    }
    return Dataset(manifest.model_copy(update=finished), ratings, episodes, item_table, user_table)


def _number(
    database: DuckDBPyConnection, name: str, key: str, described: Described, keep_unrated: bool
) -> pa.Table:
    """Give each id a row, in the table `name`, and return the rows. Of an id described twice, the last counts."""
    table = described.table
    ids = database.from_arrow(pa.table({key: table[key], "place": np.arange(len(table))}))
    ids.select(f"{as_id(ids, key)} AS id, place").to_view("described")
    database.execute(f"""
        CREATE TABLE {name} AS
        SELECT id, place, (row_number() OVER (ORDER BY strlen(id), id) - 1)::INTEGER AS number
        FROM (SELECT DISTINCT {key} AS id FROM usable)
        {"FULL" if keep_unrated else "LEFT"} JOIN
            (SELECT id, max(place) AS place FROM described WHERE id IS NOT NULL GROUP BY id) USING (id)
    """)
    found = database.table(name).order("number").to_arrow_table()
    columns = {key: found["id"]}
    if key == ITEM_ID:
        titles = table[TITLE].take(found["place"]) if TITLE in table.column_names else found["id"]
        columns[TITLE] = pc.coalesce(titles.cast(pa.string()), found["id"])
    return pa.table(
        columns | {field.name: table[field.name].take(found["place"]) for field in described.fields}
    )


def _in_order(database: DuckDBPyConnection) -> tuple[pa.Table, DuckDBPyRelation]:
    """The last rating of each pair, by user, time and position; and the earlier ones."""
    database.execute("""
        CREATE TABLE numbered AS
        SELECT users.number AS user, items.number AS item, rating, timestamp, position
        FROM usable JOIN users ON user_id = users.id JOIN items ON item_id = items.id;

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
            f"Too few users have {MIN_RATINGS} ratings in a period, so an episode needs {manifest.min_ratings}, "
            f"with a support of {manifest.support}. Training uses every rating either way."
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

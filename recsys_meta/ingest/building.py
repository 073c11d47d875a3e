"""The one path from typed rows to a dataset."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from recsys_meta.errors import NoEventsError, UserError
from recsys_meta.ingest.events import cleaning, splitting
from recsys_meta.ingest.events.additions import SOURCE, Additions, with_stored, without_erased
from recsys_meta.ingest.events.customers import Customers
from recsys_meta.ingest.events.kind_roles import Roles, are_orders, list_kinds
from recsys_meta.ingest.events.kinds import Impressions, coded, count_spellings
from recsys_meta.ingest.events.numbering import number, refuse_unmatched
from recsys_meta.ingest.events.ordering import in_order
from recsys_meta.ingest.events.outliers import with_order_kinds, without_stand_ins, without_stray_times
from recsys_meta.ingest.events.rating_column import Rated, read_ratings
from recsys_meta.ingest.events.scale import stated_scale
from recsys_meta.ingest.items import non_products
from recsys_meta.ingest.items.fields import SideTable
from recsys_meta.ingest.items_in_log import find_titles, with_titles
from recsys_meta.ingest.settings import MIN_RATINGS, SUPPORT, Settings
from recsys_meta.ingest.survey import Findings
from recsys_meta.schema import (
    AMOUNT,
    ITEM_ID,
    NOT_A_PRODUCT,
    ONLY_SHOWN,
    RATING,
    TIMESTAMP,
    TITLE,
    USER_ID,
    Dropped,
    EventKind,
    Manifest,
    Scale,
    kind_name,
)

HASHED_ROWS = 1 << 18  # at a time

Tables = tuple[Manifest, pa.Table, pa.Table, pa.Table, pa.Table, list[str]]  # the parts of a `Dataset`


class Cleaned(NamedTuple):
    scale: Scale | None
    kinds: tuple[EventKind, ...]
    has_purchases: bool
    not_products: tuple[str, ...]
    titles: list[pa.Table]  # from the events
    dropped: dict[str, Dropped]
    notes: Sequence[str]


def build(
    database: DuckDBPyConnection,
    raw: Sequence[DuckDBPyRelation],
    sources: Sequence[str],
    items: SideTable,
    users: SideTable,
    settings: Settings,
    notes: Sequence[str] = (),
    additions: Additions | None = None,
    findings: Findings | None = None,
) -> Tables:
    """`raw` holds rows as `cleaning` describes them, and `sources` names what their positions point into.

    Without any, the dataset is a posted one: it has only the `additions`, and each of its items is a product.
    """
    sources = [*sources, SOURCE]
    cleaned = _clean(
        database, raw, sources, items, settings, additions or Additions(), findings or Findings()
    )
    scale, dropped = cleaned.scale, cleaned.dropped
    items = items._replace(table=non_products.without(items.table, cleaned.not_products))
    item_table, item_notes = number(database, ITEM_ID, items)
    user_table, user_notes = number(database, USER_ID, users)
    item_table = with_titles(item_table, cleaned.titles)
    batches, copies = in_order(database, scale is not None, settings.seed)
    database.execute(
        "DROP TABLE typed; DROP TABLE IF EXISTS unmerged; DROP TABLE user_ids; DROP TABLE item_ids"
    )
    if len(copies):
        repeats = database.from_arrow(pa.table({"position": copies}))
        dropped |= cleaning.tally(repeats.select(f"*, '{cleaning.REPEATED}' AS problem"), sources)

    events, cuts, sizes, counts = splitting.split(
        batches, user_table[USER_ID], cleaned.kinds, scale is not None, settings.seed
    )
    if raw and settings.own_data:
        refuse_unmatched(ITEM_ID, item_table, events["item"], items)
        refuse_unmatched(USER_ID, user_table, events["user"], users)
    if not counts.any():
        raise NoEventsError("every event is negative: give --amount-col none, or name a kind with --goal")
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
        ratings=len(events),
        users=len(user_table),
        items=len(item_table),
        episodes=splitting.count_episodes(counts, min_ratings),
        kinds=cleaned.kinds,
        has_purchases=cleaned.has_purchases,
        not_products=cleaned.not_products,
        is_posted=not raw,
        rows_read=len(events) + sum(found.rows for found in dropped.values()),
        dropped=dropped,
    )
    ids = item_table.select([ITEM_ID])
    unlisted = ids.filter(~pc.field(ITEM_ID).isin(items.table[ITEM_ID])) if items.whole else ids[:0]
    notes = [*notes, *cleaned.notes, *items.notes, *item_notes, *users.notes, *user_notes]
    notes += [*_meaning(manifest, events, counts.sum()), *_decisions(manifest, settings)]
    content = _hash(manifest, events, item_table, user_table, unlisted)
    manifest = manifest.model_copy(update={"hash": content, "notes": tuple(notes)})
    episodes = splitting.episode_table(sizes, counts, min_ratings)
    return manifest, events, episodes, item_table, user_table, unlisted[ITEM_ID].to_pylist()


def _clean(
    database: DuckDBPyConnection,
    raw: Sequence[DuckDBPyRelation],
    sources: Sequence[str],
    items: SideTable,
    settings: Settings,
    additions: Additions,
    findings: Findings,
) -> Cleaned:
    """Create the view `usable`, of the rows without a problem."""
    impressions = Impressions(settings)
    raw = [impressions.without(rows) for rows in raw]
    customers = Customers(database, additions.links, additions.erased)
    if raw:
        rows, scale, notes = _read_files(database, raw, customers, settings, additions, findings)
    else:
        rows, scale, notes = _no_files(database, settings)
    dropped = cleaning.tally(rows, sources)
    if not settings.drop_bad_rows:
        cleaning.refuse_many(rows, dropped, scale)
    spellings = count_spellings(rows)
    is_order_log = (
        findings.has_order_columns and not scale and are_orders(map(kind_name, spellings), settings)
    )
    stored = additions.events(scale)
    if stored and settings.scale and not raw:
        scale = stated_scale(settings.scale, settings.liked_from, stored[RATING].drop_null())
    if stored and (stored := customers.of_stored(impressions.without_stored(stored))):
        listed = items.table[ITEM_ID]
        rows = with_stored(database, rows, stored, additions.erased, scale, listed, len(sources) - 1)
    # Names tell only in a shop's log, or one that may be. A film may well be called "Delivery".
    may_sell = not scale and not spellings
    spellings = count_spellings(rows) if stored else spellings
    roles = Roles.of([kind_name(text) for text in spellings], settings, is_order_log)
    by_name = bool(raw) and settings.own_data and (roles.has_purchases or may_sell)

    titles = find_titles(raw)
    not_products = {}
    if by_name or settings.not_products:
        not_products = non_products.set_aside(_named_items(rows, items, titles), settings, by_name)
    if not_products:
        database.register("not_products", pa.table({ITEM_ID: list(not_products)}))
        rows = cleaning.flagged(rows, "item_id IN (FROM not_products)", NOT_A_PRODUCT)
        spellings = count_spellings(rows)
        notes += (non_products.describe(not_products),)
    if stored or not_products:
        dropped = cleaning.tally(rows, sources)
    dropped |= impressions.dropped(sources)

    kinds = list_kinds(spellings, impressions.kinds, roles)
    usable = coded(database, rows.filter("problem IS NULL"), spellings, kinds, scale)
    if not usable.limit(1).fetchall():
        causes = "".join(f"; {reason}: {found.rows:,}" for reason, found in dropped.items())
        fix = ". --role KIND=taken makes a kind count" if ONLY_SHOWN in dropped else ""
        raise NoEventsError(f"there are no ratings to build a dataset from{causes}{fix}")
    usable.to_view("usable")
    return Cleaned(scale, kinds, roles.has_purchases, tuple(not_products), titles, dropped, notes)


def _read_files(
    database: DuckDBPyConnection,
    raw: Sequence[DuckDBPyRelation],
    customers: Customers,
    settings: Settings,
    additions: Additions,
    findings: Findings,
) -> Rated:
    """Create the table `typed`."""
    if settings.time_unit and TIMESTAMP not in raw[0].columns:
        raise UserError("--time-unit needs a column of times: name it with --time-col", "time_unit")
    notation = cleaning.Notation(settings.day_first, settings.time_unit, findings.decimal_mark)
    rows = customers.of_rows(cleaning.joined(database, raw, notation))
    without_erased(database, rows, additions.erased).to_table("typed")
    rows = with_order_kinds(without_stand_ins(database.table("typed")))
    rows, scale, notes = read_ratings(rows, settings, RATING in raw[0].columns)
    notes += customers.notes
    if AMOUNT in raw[0].columns and database.table("typed").filter("amount IS NULL").limit(1).fetchall():
        notes += tuple(cleaning.unreadable_amounts(raw, notation))
    return Rated(without_stray_times(rows), scale, notes)


def _no_files(database: DuckDBPyConnection, settings: Settings) -> Rated:
    """Likewise, without rows. The scale is the one that the user stated."""
    database.execute("""CREATE TABLE typed (
        user_id VARCHAR, item_id VARCHAR, rating FLOAT, timestamp TIMESTAMP,
        position BIGINT, problem VARCHAR)""")
    scale = stated_scale(settings.scale, settings.liked_from) if settings.scale else None
    return Rated(database.table("typed"), scale)


def _named_items(rows: DuckDBPyRelation, items: SideTable, titles: Sequence[pa.Table]) -> pa.Table:
    """Every item of the events and the item table, with its title or else its id."""
    in_events = rows.filter("problem IS NULL").select(ITEM_ID).distinct().to_arrow_table()[ITEM_ID]
    ids = (
        pa.chunked_array([*in_events.chunks, *items.table[ITEM_ID].chunks], pa.string()).unique().drop_null()
    )
    in_table = [items.table] if TITLE in items.table.column_names else []
    return with_titles(pa.table({ITEM_ID: ids, TITLE: ids}), [*in_table, *titles])


def _meaning(manifest: Manifest, events: pa.Table, counted: int) -> Iterator[str]:
    if manifest.has_purchases and not any(kind.role == "interest" for kind in manifest.kinds):
        yield "These are purchases, so a posted view does not hide its item, unless --role view=taken."
    if manifest.scale:
        if replaced := len(events) - counted:
            yield f"Ratings that the user later gave again: {replaced:,}. Each counts until then."
    elif negative := len(events) - int(pc.sum(events[RATING]).as_py()):
        yield f"Negative events, such as returns: {negative:,}. Every other row is read as a like."
    else:
        yield "There is no rating column, or it never varies, so every row is read as a like."


def _decisions(manifest: Manifest, settings: Settings) -> Iterator[str]:
    if manifest.cuts is None:
        yield f"Times are absent or too alike, so users are split at random, with seed {settings.seed}."
    elif manifest.cuts[0] == manifest.cuts[1]:
        yield "Many ratings share one time, so validation has none. --time-col none splits by user."
    elif manifest.cuts[1].year == 1970 and not settings.time_unit:
        yield (
            "The times are small numbers, taken as seconds. If they count days, give --time-unit days; "
            "if they are durations, --time-col none."
        )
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

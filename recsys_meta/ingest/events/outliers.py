"""Values that only the whole column shows to be no real time or id, and kinds written once for an order."""

import time

import numpy as np
from duckdb import DuckDBPyRelation

from recsys_meta.ids import PLACEHOLDERS
from recsys_meta.ingest.events import cleaning
from recsys_meta.schema import EVENT, ITEM_ID, SESSION, USER_ID

YEAR = 365  # days
NO_DATES = np.array(["1899-12-30", "1899-12-31", "1900-01-01", "1969-12-31", "1970-01-01"], "datetime64[D]")
STAND_INS = (
    *PLACEHOLDERS,
    "0",
    "-1",
    "-",
    "?",
    "na",
    "guest",
    "gast",
    "anonymous",
    "anon",
    "unknown",
    "not set",
)
NO_UUID = "00000000-0000-0000-0000-000000000000"
FEWEST_SHARED = 10  # rows of an id that stands for many


def without_stray_times(rows: DuckDBPyRelation) -> DuckDBPyRelation:
    """Flag times that a long gap parts from the rest: a few, or any that lie ahead or stand for no date."""
    timed = rows.filter("problem IS NULL AND timestamp IS NOT NULL")
    found = timed.aggregate("timestamp::DATE - DATE '1970-01-01' AS day, count(*) AS count").order("day")
    days, counts = found.fetchnumpy().values()
    runs = np.r_[0, np.diff(days) > YEAR].cumsum()
    if not runs[-1]:
        return rows
    sizes = np.bincount(runs, counts)
    real = (days < time.time() / 86_400 + YEAR) & ~np.isin(days, NO_DATES.view(np.int64))
    main = days[runs == np.bincount(runs, counts * (real + 1e-9)).argmax()]
    reach = max(15 * YEAR, 2 * (main[-1] - main[0]))
    few = sizes[runs] <= max(cleaning.FEW_BAD_ROWS, cleaning.MOST_BAD_SHARE * counts.sum())
    far = few & ((days < main[0] - reach) | (days > main[-1] + reach))
    stray = days[(far | (np.bincount(runs, real) == 0)[runs]) & ~np.isin(days, main)]
    if not len(stray):
        return rows
    listed = ", ".join(f"DATE '{day}'" for day in stray.astype("datetime64[D]"))
    return cleaning.flagged(rows, f"timestamp::DATE IN ({listed})", cleaning.STRAY_TIME)


def without_stand_ins(rows: DuckDBPyRelation) -> DuckDBPyRelation:
    for key, problem in (USER_ID, cleaning.NO_USER), (ITEM_ID, cleaning.NO_ITEM):
        for name in stand_ins(rows, key):
            rows = cleaning.flagged(rows, f"{key} = '{name}'", problem)
    return rows


def stand_ins(rows: DuckDBPyRelation, key: str) -> list[str]:
    """Ids such as "guest" that have more rows than any other. 0 needs four times as many."""
    sizes = rows.aggregate(f"{key} AS id, count(*) AS count").filter(f"count >= {FEWEST_SHARED} / 4")
    top = sizes.filter("id IS NOT NULL").order("count DESC, id").limit(len(STAND_INS)).fetchall()
    suspects = {name: count for name, count in top if name.lower() in map(str.lower, (*STAND_INS, NO_UUID))}
    most = max((count for name, count in top if name not in suspects), default=0)
    if key == ITEM_ID and "0" in suspects and rows.filter("item_id = '1'").limit(1).fetchall():
        del suspects["0"]  # items that are numbered from 0, the best seller first
    return [
        name
        for name, count in suspects.items()
        if count >= FEWEST_SHARED and count > most * (4 if name == "0" else 1)
    ]


def with_order_kinds(rows: DuckDBPyRelation) -> DuckDBPyRelation:
    """Shops write an order's status, such as refunded, on its first line only."""
    if not {EVENT, SESSION} <= set(rows.columns):
        return rows
    if not rows.filter("coalesce(event, '') = '' AND session IS NOT NULL").limit(1).fetchall():
        return rows
    orders = rows.filter("session IS NOT NULL").aggregate(
        "session AS whole, min(nullif(event, '')) AS status, "
        "max(position) FILTER (event != '') > min(position) AS later"
    )
    if orders.filter("later").limit(1).fetchall():  # then each line has a kind of its own
        return rows
    return rows.join(orders.set_alias("orders"), "session = whole", "left").select(
        "* EXCLUDE (whole, status, later) REPLACE (coalesce(status, event) AS event)"
    )

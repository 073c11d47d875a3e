"""Values that only the whole column shows to be no real time or user, and kinds written once for an order."""

import time

import numpy as np
from duckdb import DuckDBPyRelation

from recsys_meta.ingest import cleaning
from recsys_meta.schema import EVENT, SESSION

YEAR = 365  # days
NO_DATES = np.array(["1899-12-30", "1899-12-31", "1900-01-01", "1969-12-31", "1970-01-01"], "datetime64[D]")
NOBODY = "'0', '-1', '-', '?', 'na', 'none', 'guest', 'anonymous', 'anon', 'unknown', 'gast'"
NO_UUID = "00000000-0000-0000-0000-000000000000"
FEWEST_SHARED = 20  # rows of an id that many people share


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


def without_guests(rows: DuckDBPyRelation) -> DuckDBPyRelation:
    """Flag an id such as 0 or "guest" where it has far more rows than anyone else."""
    nobody = f"(strlen(user_id) < 10 AND lower(user_id) IN ({NOBODY}) OR user_id = '{NO_UUID}')"
    suspects = rows.filter(nobody).aggregate("user_id, count(*) AS count").filter(f"count >= {FEWEST_SHARED}")
    if not (found := suspects.fetchall()):
        return rows
    [(most,)] = rows.filter(f"NOT {nobody}").aggregate("count(*) AS count", "user_id").max("count").fetchall()
    shared = [f"'{user}'" for user, count in found if most and count > most * (4 if user == "0" else 1)]
    return cleaning.flagged(rows, f"user_id IN ({', '.join(shared)})", cleaning.NO_USER) if shared else rows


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

"""Bounds the records of what was shown and earned. Servers see to it, and so does a nightly run."""

import time
from collections.abc import Callable

from sqlalchemy import ColumnElement, select

from recsys_store.database import Database
from recsys_store.served_lists import id_prefix
from recsys_store.tables import Base, ItemTotal, StoredCredit, StoredImpressions, StoredList, Tally
from recsys_store.tallies import DAY, day_of

# For how many days each is kept.
LIST_DAYS = 7  # in which its impressions and clicks are credited
IMPRESSION_DAYS = 30  # over which `fatigue` can look back
CREDIT_DAYS = 90  # in which a refund finds its purchase
REPORT_DAYS = 366


def expire(database: Database, is_stopping: Callable[[], bool] = lambda: False) -> None:
    """It reads only what it deletes, so it costs next to nothing if nothing is due."""
    now = time.time()
    reports_start = now - REPORT_DAYS * DAY
    due: dict[type[Base], ColumnElement[bool]] = {
        StoredList: StoredList.id < id_prefix(now - LIST_DAYS * DAY),
        StoredImpressions: _came_before(database, StoredImpressions, now - IMPRESSION_DAYS * DAY),
        StoredCredit: _came_before(database, StoredCredit, now - CREDIT_DAYS * DAY),
        Tally: Tally.day < day_of(reports_start),
        ItemTotal: ItemTotal.changed_at < reports_start,
    }
    for table, is_due in due.items():
        database.delete_gradually(table, is_due, is_stopping=is_stopping)


def _came_before(
    database: Database, table: type[StoredImpressions | StoredCredit], moment: float
) -> ColumnElement[bool]:
    """Ids rise with the time of arrival, which saves an index that every write would pay for."""
    is_old = table.received_at < moment
    with database.session() as session:
        first_kept = session.scalar(select(table.id).where(~is_old).order_by(table.id).limit(1))
    return is_old if first_kept is None else table.id < first_kept

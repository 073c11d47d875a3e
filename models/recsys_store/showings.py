"""How often items were shown and clicked, for the rules `fatigue` and `explore`."""

import math
import time
from collections import defaultdict
from threading import Lock
from typing import NamedTuple
from weakref import WeakKeyDictionary

from recsys_meta.inference.catalogue.catalogue import Catalogue
from recsys_meta.inference.lists.showings import Showings
from recsys_store.aliases import customer_of
from recsys_store.database import Database
from recsys_store.impressions import Showing, showings_to

ARRANGING_SHARE = 0.05  # of the time, at most, goes to arranging the totals by catalogue row
CHANGED_TOTALS = """
    SELECT dataset, item_id, impressions, clicks, changed_at FROM item_totals WHERE changed_at > ?"""


class Totals(NamedTuple):
    impressions: int
    clicks: int


class Arranged(NamedTuple):
    showings: Showings
    version: float
    kept_until: float  # by the monotonic clock


class ItemTotals:
    """Each item's impressions and clicks in all the lists that a dataset's placements have served."""

    def __init__(self) -> None:
        self.by_item: dict[str, Totals] = {}
        self.version = 0.0  # differs after each change
        self._arranged = WeakKeyDictionary[Catalogue, Arranged]()
        self._arranging = Lock()

    def of(self, catalogue: Catalogue) -> Showings:
        """As a request takes them. Where arranging them takes long, they may be a few seconds old."""
        with self._arranging:
            now, version = time.monotonic(), self.version
            arranged = self._arranged.get(catalogue)
            if arranged is None or (arranged.version != version and now > arranged.kept_until):
                started = time.thread_time()
                showings = Showings.of(catalogue, self.by_item.copy())
                kept_until = now + (time.thread_time() - started) / ARRANGING_SHARE
                arranged = self._arranged[catalogue] = Arranged(showings, version, kept_until)
            return arranged.showings


class StoredShowings:
    """Threads may share it."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._totals: dict[str, ItemTotals] = defaultdict(ItemTotals)  # by dataset
        self._read_until = 0.0
        self._reading = Lock()

    def to_user(self, dataset: str, user_id: str, since: float = -math.inf) -> list[Showing]:
        """Their impressions, the latest first."""
        with self._database.raw() as (_, execute):
            return showings_to(execute, dataset, customer_of(execute, dataset, user_id), since)

    def totals(self, dataset: str) -> ItemTotals:
        """From memory, as of the last `catch_up`."""
        return self._totals[dataset]

    def catch_up(self, anew: bool = False) -> None:
        """Read the totals that have changed, or all `anew`. Each server worker does, five times a second."""
        with self._reading:
            with self._database.raw() as (_, execute):
                rows = execute(CHANGED_TOTALS, [0 if anew else self._read_until]).fetchall()
            totals = defaultdict(ItemTotals) if anew else self._totals
            for dataset, item_id, impressions, clicks, _ in rows:
                totals[dataset].by_item[item_id] = Totals(impressions, clicks)
            self._read_until = max((row[-1] for row in rows), default=0 if anew else self._read_until)
            for dataset in {row[0] for row in rows}:
                totals[dataset].version = self._read_until
            self._totals = totals

"""Lists by user id from a home: the user's events in the current dataset, and all that was stored since."""

import math
import sys
import threading
import time
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.user_index import normal_id
from recsys_meta.inference.answer import Answer
from recsys_meta.inference.history.crowd import Crowd
from recsys_meta.inference.history.events import NO_EVENTS, UserHistory
from recsys_meta.inference.history.reader import last_moment
from recsys_meta.inference.history.reading import DAY, MOST_EVENTS
from recsys_meta.inference.history.recorded import StoredColumns, joined, shortened
from recsys_meta.inference.known_users import KnownUsers
from recsys_meta.inference.lists.crowds import users_a_part
from recsys_meta.inference.lists.showings import Showings
from recsys_meta.inference.page import answer_rows
from recsys_meta.inference.placement import Placement
from recsys_meta.inference.recommender import Recommender
from recsys_meta.inference.request import ItemId, Request, Time
from recsys_meta.schema import TIMESTAMP
from recsys_store.copies import DatasetRows
from recsys_store.events import NO_STARS, Position
from recsys_store.home import Home
from recsys_store.stream import live_model

CACHE_BYTES = 100_000_000
ENTRY_BYTES = 3_000  # of the objects that hold a user's history and taste
NO_LIMIT = 2**62


class Cached(NamedTuple):
    history: UserHistory
    position: Position  # in the user's log
    filed_until: float  # an event from this second on has no copy in the dataset


class Added(NamedTuple):
    """Events from the database. The last two have an entry for each of the first's events."""

    history: UserHistory
    ids: tuple[int, ...] = ()
    given_times: tuple[float, ...] = ()


class HistoryCache:
    """The histories that were last asked for, up to `CACHE_BYTES`. Threads may share it."""

    def __init__(self) -> None:
        self._entries: OrderedDict[str, tuple[Cached, int]] = OrderedDict()  # each with its size
        self._size = 0
        self._lock = threading.Lock()

    def get(self, user_id: str) -> Cached | None:
        with self._lock:
            if user_id not in self._entries:
                return None
            self._entries.move_to_end(user_id)
            return self._entries[user_id][0]

    def put(self, user_id: str, cached: Cached) -> None:
        history = cached.history
        names = [user_id, *history.unknown_items, *history.unknown_events]
        arrays = 2 * history.events.nbytes  # their taste takes no more for an event than they do
        size = ENTRY_BYTES + arrays + sys.getsizeof(names) + sum(map(sys.getsizeof, names))
        with self._lock:
            _, replaced = self._entries.pop(user_id, (None, 0))
            self._entries[user_id] = cached, size
            self._size += size - replaced
            while self._size > CACHE_BYTES and len(self._entries) > 1:
                _, (_, dropped) = self._entries.popitem(last=False)
                self._size -= dropped


class StoredUsers(KnownUsers):
    """Recommends by user id. Each call sees all that is stored by then, and reads only what is new to it.

    Args:
        home: Where the dataset and the events are.
        model: Its dataset's name says whose users they are.

    Example:
        home = Home(".recsys")
        StoredUsers(home, live_model(home)).recommend("14911")
    """

    def __init__(self, home: Home, model: Recommender) -> None:
        self._home = home
        self._dataset = model.card.dataset.name
        current = home.datasets.find(self._dataset)
        self.dataset_key = current.key if current else None
        self._made_at = current.created_at.timestamp() if current else 0
        super().__init__(model, home.datasets.user_index(current.key) if current else None)
        self._cache = HistoryCache()
        self._by_model: dict[str, StoredUsers] = {}  # for the models that placements name

    def user_ids(self) -> list[str]:
        """Those of the dataset's users who are not erased, and then of all others with a stored event.

        A merged visitor stands under their customer's id.
        """
        filed = self._home.datasets.user_ids(self.dataset_key) if self.dataset_key else []
        erased = set(self._home.users.erased(self._dataset))
        shown = [user_id for user_id in filed if normal_id(user_id) not in erased]
        customers = self._home.merges.customers(self._dataset)
        listed: dict[str, str] = {}  # each user's id as it is written, by its normal form
        for user_id in [*shown, *self._home.users.with_events(self._dataset)]:
            normal = normal_id(user_id)
            customer = customers.get(normal, normal)
            listed.setdefault(customer, user_id if customer == normal else customer)
        return list(listed.values())

    def crowds(self, user_ids: list[str], request: Request) -> Iterator[Crowd]:
        """Those of whom the database knows nothing come first, straight from the dataset's columns."""
        if self.impression_days(request) or not self.dataset_key:
            filed, others = [], user_ids
        else:
            stored = self._home.users.with_changes(self._dataset)
            filed = [each for each in user_ids if normal_id(each) not in stored] if stored else user_ids
            others = [each for each in user_ids if normal_id(each) in stored] if stored else []
        yield from super().crowds(filed, request)
        size = users_a_part(request)
        for start in range(0, len(others), size):
            yield Crowd.of_histories(
                {each: self.history_for(each, request) for each in others[start : start + size]}
            )

    def history_until(self, user_id: str, until: float) -> UserHistory:
        history = self.history_within(user_id, until, NO_LIMIT)
        assert history is not None
        return history

    def history_within(self, user_id: str, until: float, most_events: int) -> UserHistory | None:
        """None if that takes reading more than so many events."""
        cached = self._cache.get(user_id)
        if cached and (unknown := cached.history.unknown_items) and max(map(self.row, unknown)) > BLANK:
            cached = None  # one of them has been added to the catalogue
        # A shortened history cannot tell how things stood at an earlier moment.
        if cached is None or _goes_beyond(cached.history, until):
            return self._read_whole(user_id, until, most_events)
        changes = self._home.events.changes(self._dataset, user_id, cached.position, most_events)
        if changes is None:
            return None
        if changes.only_grew and not changes.events:
            return cached.history
        added = self._added(changes.events)
        if not changes.only_grew or min(added.given_times) < cached.filed_until:
            return self._read_whole(user_id, until, most_events)
        history = joined(cached.history, _without_unknown(added.history))
        return self._keep(user_id, Cached(history, changes.position, cached.filed_until), until)

    def whole_history(self, user_id: str) -> UserHistory:
        """With every event, where `history` sums the older ones up."""
        history = self._read_whole(user_id, -math.inf, NO_LIMIT)
        assert history is not None
        return history

    def lists(
        self, user_id: ItemId, placements: Sequence[Placement | dict[str, Any] | str], **options: Any
    ) -> list[Answer]:
        """The rows of one page, as the server makes them. A name is that of one of the home's placements.

        A placement that names a `model` is answered by that one, as it was when it was first asked.

        Example:
            similar, mine = users.lists("14911", ["similar", "home"], item_ids=["22423"])
        """
        rows = []
        histories: dict[StoredUsers, UserHistory] = {}
        for given in placements:
            is_name = isinstance(given, str)
            placement = (
                self._home.placements.get(self._dataset, str(given)) if is_name else Placement.of(given)
            )
            users = self._with_model(placement.model)
            if not is_name:  # a stored one that the catalogue has broken answers as well as it can
                placement.check(users.model.catalogue, users.model.card.dataset)
            if users not in histories:
                histories[users] = users.history(user_id, options.get("now"))
            request = placement.request(histories[users], **options)
            request.ratings = users.history_for(user_id, request, histories[users])
            request.showings = request.showings or showings_for(self._home, users.model, placement)
            rows.append((users.model, request))
        return answer_rows(rows)

    def history_for(self, user_id: ItemId, request: Request, plain: UserHistory | None = None) -> UserHistory:
        """With the impressions that the request's rules and `hide` need. `plain` is one without them."""
        history = plain or self.history(user_id, request.now)
        days = self.impression_days(request)
        return self.with_impressions(normal_id(user_id), history, days, request.now) if days else history

    def _with_model(self, name: str | None) -> "StoredUsers":
        if name is None:
            return self
        if name not in self._by_model:
            version = self._home.models.of_dataset(self._dataset, name)
            self._by_model[name] = StoredUsers(self._home, live_model(self._home, name, version.version))
        return self._by_model[name]

    def impression_days(self, request: Request) -> float:
        """How far back a list needs the user's impressions."""
        if self.hides_shown(request.usual_hide if request.hide is None else request.hide):
            return math.inf
        return max((rule.impression_days for rule in request.rules), default=0)

    def with_impressions(
        self, user_id: str, history: UserHistory, days: float = math.inf, now: Time | None = None
    ) -> UserHistory:
        """The latest `MOST_EVENTS` of so many days."""
        since = (time.time() if now is None else last_moment(now)) - days * DAY
        impressions = (
            (item_id, 1, *NO_STARS, kind, None, timestamp, True)
            for item_ids, kind, timestamp in self._home.showings.to_user(self._dataset, user_id, since)
            for item_id in item_ids
        )
        if not (rows := list(islice(impressions, MOST_EVENTS))):
            return history
        shown = _without_unknown(self.stored(StoredColumns(*zip(*rows, strict=True))))
        return joined(UserHistory(shown.events), history)  # a click follows an impression of the same moment

    def _read_whole(self, user_id: str, until: float, most_events: int) -> UserHistory | None:
        changes = self._home.events.changes(self._dataset, user_id, Position(), most_events)
        if changes is None:
            return None
        if changes.customer_id not in (None, user_id):
            return self.history_within(changes.customer_id, until, most_events)
        user_ids = self._home.merges.ids_of(self._dataset, user_id) if changes.customer_id else [user_id]
        filed_by_id = list(map(self._records, user_ids[:most_events]))
        if len(user_ids) + sum(map(len, filed_by_id)) > most_events:
            return None
        records = _in_order(filed_by_id)
        may_have_deleted = changes.position.deletion.id > 0 or len(user_ids) > 1
        deletions = (
            self._home.users.deletions(self._dataset, user_ids, most_events) if may_have_deleted else []
        )
        if len(deletions) == most_events:
            return None

        added, filed = self._added(changes.events), self._as_events(records)
        filed_until = self._filed_until(records)
        if len(records) and (changes.events or deletions):
            rows = DatasetRows(filed, records, self._made_at)
            rows.hide_copies(added.history.events, added.ids, added.given_times)
            rows.hide_deleted(deletions, self.row, self._kinds)
            filed, records = filed[~rows.hidden], records[~rows.hidden]
        history = joined(self._in_catalogue(filed, records), _without_unknown(added.history))
        return self._keep(user_id, Cached(history, changes.position, filed_until), until)

    def _filed_until(self, records: np.ndarray) -> float:
        if not len(records):
            return -math.inf
        latest = float(records[-1][TIMESTAMP])
        return self._made_at if math.isnan(latest) else math.floor(latest) + 1

    def _added(self, events: list[Any]) -> Added:
        if not events:
            return Added(UserHistory(NO_EVENTS))
        ids, _, given_times, *content = zip(*events, strict=True)
        return Added(self.stored(StoredColumns(*content)), ids, given_times)

    def _keep(self, user_id: str, read: Cached, until: float) -> UserHistory:
        """Shorten and remember a history, unless an earlier moment of it is asked about."""
        if not _goes_beyond(read.history, until):
            read.history.events = shortened(read.history.events, self.model.scorer.reading)
            read.history.is_kept = True
            self._cache.put(user_id, read)
        return read.history


def _in_order(records_by_id: list[np.ndarray]) -> np.ndarray:
    if len(records_by_id) == 1:
        return records_by_id[0]
    records = np.concatenate(records_by_id)
    return records[np.argsort(records[TIMESTAMP], kind="stable")]


def showings_for(home: Home, model: Recommender, placement: Placement) -> Showings | None:
    """How items have fared in the server's lists, if one of the placement's rules asks."""
    if not any(rule.reads_showings for rule in placement.rules):
        return None
    home.showings.catch_up()
    return home.showings.totals(model.card.dataset.name).of(model.catalogue)


def _without_unknown(history: UserHistory) -> UserHistory:
    if history.unknown_items:
        history.events = history.events[history.events["item"] != BLANK]
    return history


def _goes_beyond(history: UserHistory, until: float) -> bool:
    return until < np.inf and len(history.events) > 0 and history.events[-1]["time"] > until

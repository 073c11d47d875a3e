"""Lists by user id, from the user's events in a dataset and any that came since."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.dataset import Dataset
from recsys_meta.data.scales import converted, ends
from recsys_meta.data.user_index import RECORD, UserIndex, normal_id
from recsys_meta.errors import UserError
from recsys_meta.inference.ageing import Ageing
from recsys_meta.inference.answer import Answer
from recsys_meta.inference.audience import Audience
from recsys_meta.inference.history.crowd import Crowd
from recsys_meta.inference.history.events import NO_EVENTS, Kinds, UserHistory
from recsys_meta.inference.history.reader import last_moment
from recsys_meta.inference.history.recorded import MOST_NAMED, StoredColumns, filed_events, stored_events
from recsys_meta.inference.lists.crowds import users_a_part, whole_table
from recsys_meta.inference.placement import Placement
from recsys_meta.inference.recommender import Recommender
from recsys_meta.inference.request import ItemId, ItemIds, Names, Request, Time
from recsys_meta.roles import Role
from recsys_meta.schema import AMOUNT, EVENT, ITEM_ID, PLAIN, RATING, TIMESTAMP, USER_ID

NO_RECORDS = np.empty(0, RECORD)


class KnownUsers:
    """Recommends to the users of a dataset by their ids.

    Args:
        model: Any model. It need not have been trained on this very dataset.
        dataset: Where the users' events are.

    Example:
        KnownUsers(model, dataset).recommend("14911", k=5, repeats=True)
    """

    def __init__(self, model: Recommender, dataset: Dataset | UserIndex | None) -> None:
        self.model = model
        self._scale = model.card.dataset.scale
        self._kinds = Kinds(model.card.dataset.kinds, model.card.dataset.has_purchases)
        self._index = UserIndex.of(dataset) if isinstance(dataset, Dataset) else dataset
        self._user_ids = dataset.users[USER_ID] if isinstance(dataset, Dataset) else None
        if self._index:
            # The model's catalogue row for each of the dataset's items, and its record of each kind.
            rows = pc.index_in(self._index.item_ids, model.catalogue.columns[ITEM_ID].whole())
            self._rows = rows.fill_null(BLANK).to_numpy()
            self._templates = self._kinds.templates(self._index.manifest.kinds)

    def recommend(self, user_id: ItemId, k: int = 10, **options: Any) -> Answer:
        """The list for one user. An unknown id gets the list for an unknown user.

        Args:
            user_id: As in the dataset.
            k, options: As for `Recommender.recommend`.

        Example:
            users.recommend("14911", where={"colour": ["blue"]})
        """
        return self.model.recommend(
            self.history(user_id, options.get("now"), options.get("hide")), k, **options
        )

    def lists(
        self, user_id: ItemId, placements: Sequence[Placement | dict[str, Any] | str], **options: Any
    ) -> list[Answer]:
        """The rows of one page for one user: see `Recommender.lists`.

        Example:
            goes_with, again = users.lists("14911", ["together", "again"], item_ids=["22423"])
        """
        return self.model.lists(placements, self.history(user_id, options.get("now")), **options)

    def recommend_all(self, k: int = 10, **options: Any) -> pa.Table:
        """Every user's list, as `Recommender.recommend_table` gives them.

        Example:
            users.recommend_all(k=5, repeats=True).to_pandas()
        """
        request = Request(k=k, **options)
        request.check()
        return whole_table(self.model.pipeline, request, self.crowds(self.user_ids(), request))

    def crowds(self, user_ids: list[str], request: Request) -> Iterator[Crowd]:
        """These users' histories for one request, a part at a time."""
        size = users_a_part(request)
        for start in range(0, len(user_ids), size):
            assert self._index
            some = user_ids[start : start + size]
            records, counts = self._index.events_of_each(list(map(normal_id, some)))
            yield Crowd.of_events(some, self._as_events(records), counts, [])

    def audience(
        self,
        item_ids: ItemId | ItemIds,
        k: int = 100,
        *,
        repeats: bool = False,
        hide: Names | None = None,
        now: Time | None = None,
    ) -> pa.Table:
        """The users most likely to want an item, also one that has no events yet.

        Args:
            item_ids: One item, or several of which any will do.
            k: The most users.
            repeats, hide, now: As for `recommend`. A user whose list would hide every item is left out.

        Returns:
            `user_id`, `rank` and `score`, which is 1 for the average user who is not left out.

        Raises:
            UserError: An item is unknown or withdrawn.

        Example:
            users.audience("22423", k=1000)["user_id"].to_pylist()
        """
        ageing = Ageing.of(self._index, last_moment(now))
        audience = Audience(self.model, item_ids, ageing, repeats=repeats, hide=hide, now=now)
        return audience.best(((each, self.history(each, now, hide)) for each in self.user_ids()), k)

    def user_ids(self) -> list[str]:
        """Those of the dataset."""
        if self._user_ids is None:
            raise UserError("only a Dataset can list its users", "dataset")
        return self._user_ids.to_pylist()

    def history(self, user_id: ItemId, now: Time | None = None, hide: Names | None = None) -> UserHistory:
        """The user's events, to give the model as `ratings`. Give the same `now` and `hide` to both.

        Example:
            model.recommend_many([Request(users.history(user_id)) for user_id in ["1", "2"]])
        """
        user_id = normal_id(user_id)
        history = self.history_until(user_id, last_moment(now))
        return self.with_impressions(user_id, history) if self.hides_shown(hide) else history

    def hides_shown(self, hide: Names | None) -> bool:
        """Whether a list with this `hide` needs the user's impressions."""
        if not hide:
            return False
        roles = self._kinds.hiding(hide, any_kind=True).roles
        return bool(roles & Role.SHOWN) or any(self._kinds.look_up(name).role & Role.SHOWN for name in hide)

    def with_impressions(self, user_id: str, history: UserHistory) -> UserHistory:
        """Adds those that are kept apart from the user's events. A dataset keeps none apart."""
        return history

    def history_until(self, user_id: str, until: float) -> UserHistory:
        """It may hold later events too, which the model passes over."""
        records = self._records(user_id)
        return self._in_catalogue(self._as_events(records), records)

    def follow(self, model: Recommender) -> None:
        """Go on with a copy of the model whose catalogue has changed."""
        known, self.model = len(self.model.catalogue), model
        if self._index and len(model.catalogue) > known:
            added = model.catalogue.columns[ITEM_ID].take(np.arange(known, len(model.catalogue)))
            rows, unknown = self._rows.copy(), np.flatnonzero(self._rows == BLANK)
            places = pc.index_in(self._index.item_ids.take(unknown), added)
            rows[unknown] = pc.add(places, known).fill_null(BLANK).to_numpy()
            self._rows = rows

    def stored(self, columns: StoredColumns) -> UserHistory:
        """Events from the database, in the same order. An item that the catalogue lacks is BLANK."""
        rows = list(map(self.row, columns.item_ids))
        unknown_items = [item for item, row in zip(columns.item_ids, rows, strict=True) if row == BLANK]
        kinds = filter(None, dict.fromkeys(columns.kinds))
        unknown_events = [kind for kind in kinds if self._kinds.look_up(kind).code == PLAIN]
        events = stored_events(columns, rows, self._kinds, self._scale)
        return UserHistory(events, unknown_items, unknown_events)

    def row(self, item_id: str) -> int:
        """Of a stored id."""
        catalogue = self.model.catalogue
        return catalogue.rows.get(catalogue.spelling(item_id), BLANK)

    def _records(self, user_id: str) -> np.ndarray:
        return self._index.events(user_id) if self._index else NO_RECORDS

    def _as_events(self, records: np.ndarray) -> np.ndarray:
        """The dataset's records as `EVENT` ones. An item that the catalogue lacks is BLANK."""
        if not self._index or not len(records):
            return NO_EVENTS
        rows, ratings, scale = self._rows.take(records["item"]), records[RATING], self._index.manifest.scale
        if scale != self._scale:
            ratings = converted(ratings, ends(scale), self._scale)
        has_stars = scale is not None and self._scale is not None
        templates = self._templates.take(records[EVENT])
        return filed_events(templates, rows, ratings, records[TIMESTAMP], records[AMOUNT], has_stars)

    def _in_catalogue(self, events: np.ndarray, records: np.ndarray) -> UserHistory:
        """The history of these events, which were made from these records."""
        is_unknown = events["item"] == BLANK
        if not self._index or not is_unknown.any():
            return UserHistory(events)
        unknown = np.unique(records["item"][is_unknown])[-MOST_NAMED:]
        return UserHistory(events[~is_unknown], self._index.item_ids.take(unknown).to_pylist())

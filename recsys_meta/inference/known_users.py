"""Lists by user id, from the user's events in a dataset and any that came since."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow.compute as pc

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.dataset import Dataset
from recsys_meta.data.episodes import is_liked
from recsys_meta.data.history import last_of_each
from recsys_meta.data.scales import converted, ends
from recsys_meta.data.user_index import UserIndex, normal_id
from recsys_meta.inference.answer import Answer
from recsys_meta.inference.history.events import EventReader, read_time
from recsys_meta.inference.history.histories import ITEM, KIND, LATEST_EVENTS, SIZE, TIME, VALUE, User, narrow
from recsys_meta.inference.recommender import Recommender
from recsys_meta.inference.request import ItemId, Time
from recsys_meta.schema import AMOUNT, EVENT, ITEM_ID, PLAIN, RATING, TIMESTAMP

# Two more columns of a user's events. Items and kinds are the model's codes, and ratings are on its scale.
SOURCE, HAS_STARS = 5, 6
# Their sources: the dataset, a posted event, or a bare rating with no time of its own.
FILED, POSTED, RATED = range(3)
NO_EVENTS = np.empty((0, 7))
KEPT_WHOLE = 2 * LATEST_EVENTS  # of the events before these, only each item's last is kept
MOST_READ = 5_000  # the latest events that any model adapts to
MOST_NAMED = 1_000  # unknown items or kinds in an answer
DAY = 86_400


@dataclass(slots=True)
class Past:
    """What a list needs of one user. The catalogue bounds its size, however many events they have."""

    events: np.ndarray  # [events, 7], oldest first
    unknown_items: list[str] = field(default_factory=list)
    unknown_events: list[str] = field(default_factory=list)
    read: dict[bool, User] = field(default_factory=dict)  # as the model takes it, by `repeats`


class KnownUsers:
    """Recommends to the users of a dataset by their ids.

    Args:
        model: Any model. It need not have been trained on this very dataset.
        dataset: Where the users' events are.

    Example:
        KnownUsers(model, dataset).recommend("14911", k=5, repeats=True)
    """

    def __init__(self, model: Recommender, dataset: Dataset | UserIndex | None) -> None:
        self.model, self._scale = model, model.card.dataset.scale
        self._index = UserIndex.of(dataset) if isinstance(dataset, Dataset) else dataset
        self._kind = EventReader(model.card.dataset).kind
        if self._index:
            rows = pc.index_in(self._index.item_ids, model.catalogue.columns[ITEM_ID].whole())
            self._rows = rows.fill_null(BLANK).to_numpy()
            self._kinds = np.array(
                [PLAIN, *(self._kind(kind.name)[0] for kind in self._index.manifest.kinds)]
            )

    def recommend(
        self, user_id: ItemId, k: int = 10, *, now: Time | None = None, repeats: bool = False, **options: Any
    ) -> Answer:
        """The list for one user. An unknown id gets the list for an unknown user.

        Args:
            user_id: As in the dataset.
            k, now, repeats, options: As for `Recommender.recommend`.

        Example:
            users.recommend("14911", where={"colour": ["blue"]})
        """
        history = self.history(user_id, now, repeats)
        return self.model.recommend(history, k, now=now, repeats=repeats, **options)

    def history(self, user_id: ItemId, now: Time | None = None, repeats: bool = False) -> User:
        """The user's events, to give the model as `ratings` along with the same `now` and `repeats`.

        Example:
            model.recommend_many([Request(users.history(user_id)) for user_id in ["1", "2"]])
        """
        return self.for_model(self.past(normal_id(user_id), moment(now)), repeats)

    def follow(self, model: Recommender) -> None:
        """Go on with a copy of the model whose catalogue has changed."""
        known, self.model = len(self.model.catalogue), model
        if self._index and len(model.catalogue) > known:
            added = model.catalogue.columns[ITEM_ID].take(np.arange(known, len(model.catalogue)))
            rows, unknown = self._rows.copy(), np.flatnonzero(self._rows == BLANK)
            places = pc.index_in(self._index.item_ids.take(unknown), added)
            rows[unknown] = pc.add(places, known).fill_null(BLANK).to_numpy()
            self._rows = rows

    def past(self, user_id: str, until: float) -> Past:
        return self._joined(self._filed(user_id), Past(NO_EVENTS), until)

    def for_model(self, past: Past, repeats: bool) -> User:
        if repeats not in past.read:
            events, hidden = narrow(_dated(past.events), self.model.scorer.codebook, repeats)
            events = events[-MOST_READ:]
            if np.isnan(events[:1, TIME]).any():  # in catalogue order, as ratings without times are read
                events = events[np.argsort(events[:, ITEM], kind="stable")]
            past.read[repeats] = User(events, hidden, repeats, past.unknown_items, past.unknown_events)
        return past.read[repeats]

    def stored(self, columns: Sequence[Sequence[Any]]) -> Past:
        """From the columns item id, rating, the three `ends` of its scale, kind, amount, time and timed."""
        item_ids, given, low, high, liked_from, kinds, amounts, times, timed = columns
        numbers = np.array([given, low, high, liked_from], float)
        codes, negative = np.array([self._kind(kind) for kind in kinds]).T
        has_stars = ~np.isnan(numbers[1])
        ratings = converted(numbers[0] * (has_stars | (negative == 0)), numbers[1:], self._scale)
        items, sources = list(map(self.row, item_ids)), np.where(timed, POSTED, RATED)
        events = np.array([items, ratings, times, codes, amounts, sources, has_stars], float).T
        unseen = [kind for kind in dict.fromkeys(kinds) if kind and self._kind(kind)[0] == PLAIN]
        return Past(events, [item for item, row in zip(item_ids, items, strict=True) if row == BLANK], unseen)

    def row(self, item_id: str) -> int:
        """Of a stored id."""
        catalogue = self.model.catalogue
        return catalogue.rows.get(catalogue.spelling(item_id), BLANK)

    def _filed(self, user_id: str) -> Past:
        if not self._index or not len(records := self._index.events(user_id)):
            return Past(NO_EVENTS)
        events, scale = np.empty((len(records), 7)), self._index.manifest.scale
        events[:, ITEM], events[:, KIND] = self._rows[records["item"]], self._kinds[records[EVENT]]
        events[:, TIME], events[:, SIZE], ratings = records[TIMESTAMP], records[AMOUNT], records[RATING]
        events[:, VALUE] = ratings if scale == self._scale else converted(ratings, ends(scale), self._scale)
        events[:, SOURCE:] = FILED, scale is not None
        unknown = records["item"][events[:, ITEM] == BLANK]
        return Past(events, self._index.item_ids.take(np.unique(unknown)).to_pylist() if len(unknown) else [])

    def _joined(self, earlier: Past, added: Past, until: float = np.inf) -> Past:
        """Those of both, in the order of time. An added event stands in for its copy in the dataset."""
        events, new = earlier.events, added.events
        if len(new):
            events = np.concatenate([events[~_replaced(events, new)], new])
            events = events[np.argsort(np.fmax(events[:, TIME], -np.inf), kind="stable")]
        if until < np.inf:
            events = events[~(events[:, TIME] > until) | (events[:, SOURCE] == RATED)]
            events[:, TIME] = np.minimum(events[:, TIME], until)
        if earlier.unknown_items or added.unknown_items:
            events = events[events[:, ITEM] != BLANK]
        if self._scale and not (has_stars := events[:, HAS_STARS] > 0).all():
            # A view of an item does not undo the one star that the user gave it.
            outweighed = np.isin(events[:, ITEM], events[has_stars, ITEM]) & ~has_stars
            events = events[~(outweighed & is_liked(events[:, VALUE], self._scale))]
        if len(events) > KEPT_WHOLE:
            kept = np.arange(len(events)) >= len(events) - KEPT_WHOLE
            kept[last_of_each(events[:, ITEM].astype(np.int32))] = True
            events = events[kept]
        items = list(dict.fromkeys(earlier.unknown_items + added.unknown_items))
        kinds = list(dict.fromkeys(earlier.unknown_events + added.unknown_events))
        return Past(events, items[-MOST_NAMED:], kinds[-MOST_NAMED:])


def moment(now: Time | None) -> float:
    """After which events are left out."""
    return np.inf if now is None else read_time(now, "now")


def _replaced(events: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Marks the dataset's copies of the new events, and the bare ratings that they give again."""
    replaced = np.zeros(len(events), bool)
    earliest = np.floor(new[:, TIME].min())
    places = np.flatnonzero(
        np.where(events[:, SOURCE] == FILED, ~(events[:, TIME] < earliest), events[:, SOURCE] == RATED)
    )
    if len(places):
        marks: set[tuple[float, ...]] = set()
        for item, time, kind, source in new[:, [ITEM, TIME, KIND, SOURCE]].tolist():
            marks.update([(item, kind, time // 1), (item, kind), (item,) if source == RATED else ()])
        replaced[places] = [
            ((item,) if source == RATED else (item, kind, time // 1) if time == time else (item, kind))
            in marks
            for item, time, kind, source in events[places][:, [ITEM, TIME, KIND, SOURCE]].tolist()
        ]
    return replaced


def _dated(events: np.ndarray) -> np.ndarray:
    """Without a time from a client or the dataset, none has one. Beside those, undated events come first."""
    dated, undated = events[:, :SOURCE].copy(), np.isnan(events[:, TIME])
    if (undated | (events[:, SOURCE] == RATED)).all():
        dated[:, TIME] = np.nan
    elif undated[0]:
        dated[undated, TIME] = np.nanmin(dated[:, TIME]) - DAY
    return dated

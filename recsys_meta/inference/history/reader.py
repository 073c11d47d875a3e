"""From a request's events and profile to the `History` that a model adapts to."""

import time
from collections.abc import Mapping, Sequence
from itertools import accumulate, compress
from typing import Any, NamedTuple

import numpy as np

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.features import MISSING, Vocabulary
from recsys_meta.data.history import NEW_USER, History
from recsys_meta.data.ragged import Ragged
from recsys_meta.errors import UserError
from recsys_meta.inference.catalogue.catalogue import Catalogue
from recsys_meta.inference.history.events import EVENT, JUST_NOW, Hiding, UserHistory, concatenated
from recsys_meta.inference.history.posted import EventReader, as_array, read_time
from recsys_meta.inference.history.reading import MOST_EVENTS, TAKEN, Reading
from recsys_meta.inference.history.recorded import is_impression
from recsys_meta.schema import Manifest, by_field

USUAL_HIDING = Hiding()


class User(NamedTuple):
    """One user at one moment."""

    history: UserHistory
    profile: np.ndarray  # int64 [slots]
    now: float
    until: float  # later events are left out: `now` if the request gave one, and else infinite
    hiding: Hiding = USUAL_HIDING

    @property
    def has_happened(self) -> np.ndarray:
        """bool [events]: those that are not later than `until`."""
        events = self.history.events
        return ~events["is_timed"] | (events["time"] <= self.until)


class Circumstances(NamedTuple):
    """What a `User` has beside their events, for each of several."""

    profile: np.ndarray
    now: np.ndarray
    until: np.ndarray
    hide: np.ndarray  # the sum of the roles


class Histories(NamedTuple):
    """Several users, as they were read."""

    support: History[np.ndarray]  # what the model adapts to
    hidden: Ragged  # for each user, the catalogue rows that their list must not hold
    personalized: list[bool]  # for each user, whether any event counted


class HistoryReader:
    def __init__(
        self, dataset: Manifest, catalogue: Catalogue, profiles: Vocabulary, reading: Reading
    ) -> None:
        self.events, self.reading = EventReader(dataset), reading
        self._catalogue, self._profiles = catalogue, profiles
        self._no_profile = np.full(profiles.slots, MISSING)

    def user(self, ratings: Any, profile: Mapping[str, Any] | None = None, now: Any = None) -> User:
        """Checks the arguments of these names in a `Request`."""
        history = ratings if isinstance(ratings, UserHistory) else self._posted_history(ratings)
        until = last_moment(now)
        return User(history, self._profile(profile), time.time() if now is None else until, until)

    def hiding(self, hide: Sequence[str] | None, repeats: bool, any_kind: bool = False) -> Hiding:
        """Checks a request's `hide` and `repeats`. With `any_kind`, `hide` may name an unfamiliar kind."""
        hiding = USUAL_HIDING if hide is None else self.events.kinds.hiding(hide, any_kind)
        return hiding._replace(roles=hiding.roles & ~TAKEN) if repeats else hiding

    def followed_by(self, user: User, rows: list[int], unknown_items: list[str]) -> User:
        """With a like of each of these items as their newest events. A history without times stays so."""
        history = user.history
        scale = self.reading.scale
        added = np.zeros(len(rows), EVENT)
        added["item"] = rows
        added["rating"] = scale.high if scale else 1
        added["amount"] = np.nan
        added["role"] = TAKEN
        if is_impression(history.events).all():  # they are all that the user has done, so it is now
            added["time"], added["is_timed"] = user.now, True
        else:
            added["time"] = JUST_NOW
        unknown = list(dict.fromkeys(history.unknown_items + unknown_items))
        return user._replace(
            history=UserHistory(concatenated([history.events, added]), unknown, history.unknown_events)
        )

    def read(self, users: Sequence[User]) -> Histories:
        tables = [user.history.events for user in users]
        events = tables[0] if len(tables) == 1 else concatenated(tables)
        offsets = np.array([0, *accumulate(map(len, tables))])
        circumstances = Circumstances(
            profile=np.array([user.profile for user in users]),
            now=np.array([user.now for user in users]),
            until=np.array([user.until for user in users]),
            hide=np.array([user.hiding.roles for user in users]),
        )
        histories = self._read(events, offsets[:-1], offsets[1:], circumstances)
        if any(user.hiding.labels for user in users):
            return histories._replace(hidden=histories.hidden.extended(list(map(_items_of_kinds, users))))
        return histories

    def read_alike(self, events: np.ndarray, starts: np.ndarray, stops: np.ndarray, like: User) -> Histories:
        """Of users who differ from this one only in their events[start:stop]. They may hide only roles."""
        alike = (np.array([each]) for each in (like.profile, like.now, like.until, like.hiding.roles))
        return self._read(
            events, starts, stops, Circumstances(*(each.repeat(len(starts), 0) for each in alike))
        )

    def _read(
        self, events: np.ndarray, starts: np.ndarray, stops: np.ndarray, circumstances: Circumstances
    ) -> Histories:
        profile, now, until, hide = circumstances
        selection = self.reading.select(events, starts, stops, until, hide)
        columns = self.reading.columns(events, selection.places, now)
        repeats = (hide & TAKEN == 0).astype(np.float32)
        support = History(*columns, profile, np.full(len(now), NEW_USER), now, repeats)
        personalized = (columns.items[:, 0] != BLANK).tolist()
        return Histories(support, Ragged(selection.hidden, selection.offsets), personalized)

    def records(self, entries: Any, field: str) -> np.ndarray:
        """EVENT [entries] of any users. An item that the catalogue lacks is BLANK."""
        events, _ = self.events.read(entries)
        ids = self._catalogue.own_ids([event.item_id for event in events], field)
        return as_array(events, [self._catalogue.rows.get(item_id, BLANK) for item_id in ids])

    def _posted_history(self, ratings: Any) -> UserHistory:
        events, unknown_events = self.events.read(ratings)
        if len(events) > MOST_EVENTS:
            raise UserError(
                f"{len(events):,} ratings are too many: send the latest {MOST_EVENTS:,}", "ratings"
            )
        rows = self._catalogue.rows
        try:  # mostly every id is text that the catalogue holds
            return UserHistory(
                as_array(events, [rows[event.item_id] for event in events]), [], unknown_events
            )
        except (KeyError, TypeError):
            ids = self._catalogue.own_ids([event.item_id for event in events], "ratings")
        is_known = [item_id in rows for item_id in ids]
        known = as_array(compress(events, is_known), [rows[item_id] for item_id in compress(ids, is_known)])
        unknown_items = dict.fromkeys(item_id for item_id in ids if item_id not in rows)
        return UserHistory(known, list(unknown_items), unknown_events)

    def _profile(self, profile: Mapping[str, Any] | None) -> np.ndarray:
        if profile is None:
            return self._no_profile
        if not isinstance(profile, Mapping):
            raise UserError("profile must be {user field: value}", "profile")
        names = [codes.field.name for codes in self._profiles.fields]
        return np.array(self._profiles.encode(by_field(profile, names, "users", "profile")), np.int64)


def _items_of_kinds(user: User) -> np.ndarray:
    events = user.history.events
    return events["item"][user.has_happened & np.isin(events["label"], user.hiding.labels)]


def last_moment(now: Any) -> float:
    """After which events are left out, for a request's `now`."""
    return np.inf if now is None else read_time(now, "now")

"""Every event of a dataset up to some period, as arrays."""

from typing import Any, NamedTuple

import numpy as np

from recsys_meta.data.dataset import Dataset
from recsys_meta.schema import AMOUNT, EVENT, NO_SESSION, PLAIN, RATING, SESSION, TIMESTAMP, Period, Scale

LONGEST_HISTORY = 20_000  # the latest events of one user that are learned from: more are a crawler's


class EventLog(NamedTuple):
    """Ordered by user, then time. A column that the dataset lacks is read-only and takes no memory."""

    users: np.ndarray  # int32 [events]
    items: np.ndarray  # int32 [events]
    ratings: np.ndarray  # float32 [events]: without a scale 1, or 0 for a negative event
    times: np.ndarray  # float64 [events]: seconds since 1970; NaN without times
    kinds: np.ndarray  # int64 [events]: PLAIN, or 1 + the place in `Manifest.kinds`
    amounts: np.ndarray  # float32 [events]: NaN where unknown
    sessions: np.ndarray  # int32 [events]: NO_SESSION, or a number that no other user has
    liked: np.ndarray  # bool [events]
    looked: np.ndarray  # bool [events]: liked, but it only shows interest, as a view in a shop does
    wanted: np.ndarray  # bool [events]: liked, and of a kind that lists aim at
    offsets: np.ndarray  # int64 [users + 1]: user u has the events offsets[u] to offsets[u + 1]

    @staticmethod
    def of(dataset: Dataset, through: Period = Period.TRAIN) -> "EventLog":
        """The events of the periods up to and including `through`."""
        table, manifest = dataset.ratings, dataset.manifest
        kept = _logged(dataset, through)
        count = int(kept.sum())

        def column(name: str, dtype: Any, absent: float = 0) -> np.ndarray:
            if name not in table.column_names or table[name].null_count:
                return np.broadcast_to(np.array(absent, dtype), count)
            values = table[name].to_numpy()[kept]
            return values.view(np.int64) / 1e6 if name == TIMESTAMP else values.astype(dtype, copy=False)

        users, ratings, kinds = column("user", np.int32), column(RATING, np.float32), column(EVENT, np.int64)
        liked = is_liked(ratings, manifest.scale)
        goals = np.array([False, *(kind.goal for kind in manifest.kinds)])
        goals[PLAIN] = all(kind.goal for kind in manifest.kinds if kind.role in ("interest", "taken"))
        # On a scale every event has stars, which outweigh its kind.
        is_look = np.array(
            [False, *(kind.role == "interest" and not manifest.scale for kind in manifest.kinds)]
        )
        return EventLog(
            users=users,
            items=column("item", np.int32),
            ratings=ratings,
            times=column(TIMESTAMP, np.float64, np.nan),
            kinds=kinds,
            amounts=column(AMOUNT, np.float32, np.nan),
            sessions=column(SESSION, np.int32, NO_SESSION),
            liked=liked,
            looked=liked & is_look[kinds] if is_look.any() else np.broadcast_to(False, count),
            wanted=liked if goals[PLAIN] else liked & goals[kinds],
            offsets=np.r_[0, np.bincount(users, minlength=len(dataset.users)).cumsum()],
        )

    def targets(self, events: slice = slice(None)) -> np.ndarray:
        """The ascending rows that a list without repeats should foresee, among those of some whole histories.

        An item may be listed until the user first takes or rejects it. That event is a target if the item is
        ever wanted. So is the first wanted look of each kind before it, which leaves out a second view.
        """
        pairs = self.users[events].astype(np.int64) << 32 | self.items[events]
        _, pairs = np.unique(pairs, return_inverse=True)
        looked = self.looked[events]
        wanted = self.wanted[events]
        places = np.arange(len(pairs))

        hidden_from = np.full(len(pairs), len(pairs))  # by pair
        np.minimum.at(hidden_from, pairs[~looked], places[~looked])
        takings = hidden_from[pairs[wanted & ~looked]]
        looks = places[wanted & looked & (places < hidden_from[pairs])]
        _, firsts = np.unique(pairs[looks] << 16 | self.kinds[events][looks], return_index=True)
        return (events.start or 0) + np.union1d(takings, looks[firsts])


def _logged(dataset: Dataset, through: Period) -> np.ndarray:
    """bool [the dataset's events]: those in its `EventLog`."""
    kept, users = dataset.ratings["period"].to_numpy() <= through, dataset.ratings["user"].to_numpy()
    counts = np.bincount(users[kept])
    for user in np.flatnonzero(counts > LONGEST_HISTORY):
        start, stop = users.searchsorted(np.array([user, user + 1], users.dtype))
        kept[start + np.flatnonzero(kept[start:stop])[:-LONGEST_HISTORY]] = False
    return kept


def is_liked(ratings: np.ndarray, scale: Scale | None) -> np.ndarray:
    """Without a scale, every event that is not negative is a like."""
    return ratings >= np.float32(scale.liked_from) if scale else ratings > 0

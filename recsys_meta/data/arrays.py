"""The bundles of arrays that pass between data, methods and serving. Each holds NumPy arrays or tensors."""

from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

Array = TypeVar("Array")
Rows = Sequence[int] | np.ndarray  # of the catalogue, or BLANK

BLANK = -1  # the last row of every per-item table: an item of which nothing is known, and padding


class Items(NamedTuple, Generic[Array]):
    """Items as a method sees them."""

    vectors: Array  # float32 [items, width]: what adapting and rating read
    keys: Array | None = None  # float32 [items, key width]: for methods with a ranking head


class Taste(NamedTuple, Generic[Array]):
    """Users after adapting.

    A ranking head scores the catalogue as `query @ keys.T`, plus log(1 + the sum of an item's boosts).
    Only a classic method may give negative boosts: a negative sum counts as the mirror image.
    With trends, the query goes on with a weight for each of their features.
    Without a head, items are ranked by predicted rating.
    """

    state: Array  # float32 [users, width]: what rating reads
    query: Array | None = None  # float32 [users, key width]
    linked: Array | None = None  # int64 [users, links]: catalogue rows, which may repeat or be BLANK
    boosts: Array | None = None  # float32 [users, links]
    # float32 [users, events, channels]. In place of `boosts`; `linked` are then the events' items.
    event_weights: Array | None = None
    pulls: Array | None = None  # float32 [users, events], for the signals that lift items: see `pulls_of`

    def select(self: "Taste[Any]", users: Any) -> "Taste":
        return Taste(*(None if part is None else part[users] for part in self))

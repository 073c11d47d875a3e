"""What every signal can do. To add one, subclass `Signal` in a new file of this folder."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.history import History
from recsys_meta.data.stream import Stream

if TYPE_CHECKING:
    from recsys_meta.inference.signals.links import Links


class ItemChange(NamedTuple):
    """Items that were added or described anew."""

    rows: np.ndarray  # ascending
    cells: Sequence[Mapping[str, Any]]  # the id, title and fields of each
    counts: np.ndarray  # [items + 1], for the catalogue as it now is: how many ratings each was trained on

    @property
    def item_count(self) -> int:
        return len(self.counts) - 1


class Signal:
    """Tables that a model reads beside its weights, so that it can follow items and events without training.

    A signal is a frozen dataclass of arrays. It overrides the hooks that it needs; the others do nothing.
    """

    name: ClassVar[str]  # of its file in a model's folder
    follows_events: ClassVar[bool] = False  # whether `with_events` can change it

    @classmethod
    def learn(cls, data: TrainingData) -> Self | None:
        """For a signal that every model gets. Those that only some methods read come from the method."""
        return None

    def item_inputs(self, rows: np.ndarray) -> np.ndarray | None:
        """[rows, any width]: what `encode_items` reads of these items, beside their fields."""
        return None

    def prepare(self, support: History) -> History:
        """The history as `adapt` is to get it."""
        return support

    @property
    def features(self) -> np.ndarray | None:
        """[items + 1 or more, any width]: columns that follow the items' keys, for a query to weigh."""
        return None

    @property
    def link_table(self) -> "Links | None":
        """Links through which each event of a history boosts other items."""
        return None

    def with_items(self, change: ItemChange) -> Self:
        return self

    def with_events(self, events: Stream) -> Self:
        return self

    def with_merges(self, visitors: np.ndarray, customers: np.ndarray) -> Self:
        """Each of these users in the events so far has turned out to be the customer in the same place."""
        return self

    def tables(self) -> dict[str, np.ndarray]:
        """To be stored. They must hold nothing of any user."""
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]

    @classmethod
    def of_tables(cls, **tables: np.ndarray) -> Self:
        return cls(**tables)

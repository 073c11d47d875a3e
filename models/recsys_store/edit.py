"""All that was said of one item through the service, and when."""

from collections.abc import Container
from datetime import datetime
from typing import NamedTuple

from recsys_meta.inference.catalogue.changes import Cells
from recsys_meta.schema import ITEM_ID, TITLE


class Edit(NamedTuple):
    """A row of `ItemChange`. Among names, `item_id` stands for the item itself: whether it is on offer."""

    item_id: str
    content: Cells  # the title, fields and attributes that were set
    times: dict[str, float]  # when each was
    synced: Cells  # what `items sync` last read in their places
    withdrawn: bool = False
    listed_at: float | None = None  # when it was last put or withdrawn
    revision: int = 0

    @property
    def values(self) -> Cells:
        return self.content | {ITEM_ID: not self.withdrawn} if self.listed_at else self.content

    @property
    def withdrawn_by_sync(self) -> bool:
        """Because a file lacked it. A file can then bring it back."""
        return self.withdrawn and self.synced.get(ITEM_ID) is False

    @property
    def withdrawn_by_hand(self) -> bool:
        return self.withdrawn and not self.withdrawn_by_sync

    @property
    def adds(self) -> bool:
        """Whether it describes an item even where no table does."""
        return bool(self.listed_at and (TITLE in self.content or not self.withdrawn))

    def by_hand(self, name: str) -> bool:
        """Whether it sets a value there that no sync has read."""
        return name in self.values and (name not in self.synced or self.synced[name] != self.values[name])

    def after(self, as_of: datetime | None, kept: Container[str] = ()) -> "Edit":
        """What a dataset of that moment has not settled, and the `kept` names. None settles a withdrawal."""
        if as_of is None:
            return self
        moment = as_of.timestamp()
        times = self.times | {ITEM_ID: self.listed_at or 0}
        names = {name for name, at in times.items() if at > moment or name in kept}
        return self.only(names | {ITEM_ID} if self.withdrawn_by_hand else names)

    def only(self, names: Container[str]) -> "Edit":
        edit = self._replace(
            content={name: cell for name, cell in self.content.items() if name in names},
            times={name: at for name, at in self.times.items() if name in names},
            synced={name: cell for name, cell in self.synced.items() if name in names},
        )
        return edit if ITEM_ID in names else edit._replace(withdrawn=False, listed_at=None)

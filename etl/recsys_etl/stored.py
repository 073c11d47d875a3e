"""What the service has learnt since the last dataset: events, and who asked to be erased."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import pyarrow as pa

from recsys_meta.schema import Scale
from recsys_store.home import Home


@dataclass(frozen=True)
class Stored:
    erased: Sequence[str] = ()
    events: Callable[[Scale | None], pa.Table | None] = lambda _scale: None  # as ratings on a scale
    event_count: int | None = None  # None if only the erased users were asked for

    @classmethod
    def of(cls, home: Home, dataset: str, with_stored: bool) -> Self:
        erased = home.users.erased(dataset)
        if not with_stored:
            return cls(erased)
        events = partial(home.users.export, dataset)
        return cls(erased, events, home.users.count(dataset))

    def notes(self) -> Iterator[str]:
        if self.event_count is not None:
            yield f"Taken from the service: {self.event_count:,} events."

"""What the service has learnt since the last dataset: events, merged visitors, and who asked to be erased."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import pyarrow as pa

from recsys_meta.schema import Scale
from recsys_meta.visitors import Link
from recsys_store.home import Home


@dataclass(frozen=True)
class Stored:
    erased: Sequence[str] = ()
    events: Callable[[Scale | None], pa.Table | None] = lambda _scale: None  # as ratings on a scale
    event_count: int | None = None  # None if no events were asked for
    links: Sequence[Link] = ()  # by which visitors were merged into customers, the oldest first

    @classmethod
    def of(cls, home: Home, dataset: str, with_stored: bool) -> Self:
        erased = home.users.erased(dataset)
        links = [Link(*ids) for ids in home.merges.customers(dataset).items()]
        if not with_stored:
            return cls(erased, links=links)
        events = partial(home.users.export, dataset)
        return cls(erased, events, home.users.count(dataset), links)

    def notes(self) -> Iterator[str]:
        if self.event_count is not None:
            yield f"Taken from the service: {self.event_count:,} events."

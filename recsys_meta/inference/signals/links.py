"""Item-to-item links: each event of a history boosts the items that its own item links to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from recsys_meta.data.arrays import Taste

# A link's channel says which of its event's weights scales it.
COMPANION, SUCCESSOR, ALIKE, NEW_ALIKE, ITSELF = range(5)
CHANNELS = 5
FEW_EVENTS = 32  # of more, it pays to pass over those that weigh nothing


@dataclass(frozen=True)
class Links:
    rows: np.ndarray  # int32 [items + 1]: each item's row in the next two tables, whose last is empty
    targets: np.ndarray  # int32 [sources + 1, links]: catalogue rows, or BLANK
    strengths: np.ndarray  # float32 [sources + 1, links]
    channels: np.ndarray  # int64 [links]


class Boosts(NamedTuple):
    """Of some events of a batch of users."""

    users: np.ndarray  # [events, 1]: whose each is
    rows: np.ndarray  # [events, links]: the catalogue rows that it boosts, or BLANK
    amounts: np.ndarray  # [events, links]


def follow(taste: Taste, tables: Sequence[Links]) -> Iterator[Boosts]:
    """Each event's boost of its own item, and then those through each table."""
    assert taste.linked is not None and taste.event_weights is not None
    items, weights = taste.linked.ravel(), taste.event_weights.reshape(-1, CHANNELS)
    users = np.arange(len(taste.linked)).repeat(taste.linked.shape[1])[:, None]
    yield Boosts(users, items[:, None], weights[:, ITSELF, None])
    for links in tables:
        of_link, is_used = by_channel(links.channels)
        events = (weights @ is_used).nonzero()[0] if taste.linked.shape[1] > FEW_EVENTS else slice(None)
        rows = links.rows.take(items[events])
        amounts = (weights[events] @ of_link) * links.strengths.take(rows, 0)
        yield Boosts(users[events], links.targets.take(rows, 0), amounts)


def by_channel(channels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[CHANNELS, links]: which channel each link is in, and [CHANNELS]: whether any is."""
    return _by_channel(channels.tobytes())


@lru_cache
def _by_channel(channels: bytes) -> tuple[np.ndarray, np.ndarray]:
    of_link = np.eye(CHANNELS, dtype=np.float32).take(np.frombuffer(channels, np.int64), 1)
    return of_link, of_link.max(1, initial=0)

"""Item-to-item links: each event of a history boosts the items that its own item links to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recsys_meta.data.arrays import Taste

# A link's channel says which of its event's weights scales it.
COMPANION, SUCCESSOR, ALIKE, NEW_ALIKE, ITSELF = range(5)
CHANNELS = 5


@dataclass(frozen=True)
class Links:
    rows: np.ndarray  # int32 [items + 1]: each item's row in the next two tables, whose last is empty
    targets: np.ndarray  # int32 [sources + 1, links]: catalogue rows, or BLANK
    strengths: np.ndarray  # float32 [sources + 1, links]
    channels: np.ndarray  # int64 [links]


def follow(taste: Taste, items: np.ndarray, tables: Sequence[Links]) -> Taste:
    """The same users with `linked` and `boosts`, from their events' items [users, events] and weights."""
    assert taste.event_weights is not None
    linked, boosts = [items], [taste.event_weights[..., ITSELF]]
    for links in tables:
        rows = links.rows[items]
        linked.append(links.targets[rows].reshape(len(items), -1))
        boosts.append(
            (taste.event_weights[..., links.channels] * links.strengths[rows]).reshape(len(items), -1)
        )
    return Taste(taste.state, taste.query, np.hstack(linked), np.hstack(boosts))

"""Takes users out of a finished dataset."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_meta.data.dataset import Dataset
from recsys_meta.errors import UserError
from recsys_meta.schema import USER_ID, Dropped, Period

ERASED = "user erased later"


def without_users(dataset: Dataset, user_ids: Sequence[str]) -> Dataset:
    """Everyone else keeps their events, periods and episodes."""
    kept = ~pc.is_in(dataset.users[USER_ID], pa.array(user_ids)).to_numpy()
    if not kept.any():
        raise UserError("there are no ratings to build a dataset from: every user is erased")
    numbers = (kept.cumsum() - 1).astype(np.int32)
    sizes = np.bincount(dataset.ratings["user"].to_numpy(), minlength=len(kept))
    removed_before = (sizes * ~kept).cumsum()

    def others(table: pa.Table, *places: str) -> pa.Table:
        table = table.filter(kept[table["user"].to_numpy()])
        users = table["user"].to_numpy()
        changed = {name: table[name].to_numpy() - removed_before[users] for name in places}
        changed["user"] = numbers[users]
        return pa.table([changed.get(name, table[name]) for name in table.column_names], schema=table.schema)

    ratings, episodes, before = (
        others(dataset.ratings),
        others(dataset.episodes, "start", "stop"),
        dataset.manifest,
    )
    periods = np.bincount(episodes["period"].to_numpy(), minlength=len(Period)).tolist()
    lost = before.ratings - len(ratings) + (before.dropped[ERASED].rows if ERASED in before.dropped else 0)
    changes = {
        "hash": hashlib.sha256(before.hash.encode() + kept.tobytes()).hexdigest(),
        "ratings": len(ratings),
        "users": int(kept.sum()),
        "episodes": {period.name.lower(): periods[period] for period in Period},
        "dropped": before.dropped | {ERASED: Dropped(rows=lost, examples=())},
    }
    manifest, users = before.model_copy(update=changes), dataset.users.filter(kept)
    return replace(dataset, manifest=manifest, ratings=ratings, episodes=episodes, users=users)

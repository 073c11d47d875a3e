"""The dataset that a shop without a log begins with."""

import hashlib
from dataclasses import asdict

import numpy as np
import pyarrow as pa

from recsys_meta.data.dataset import Dataset
from recsys_meta.ingest.events import splitting
from recsys_meta.ingest.events.kind_roles import Roles, list_kinds
from recsys_meta.ingest.events.scale import stated_scale
from recsys_meta.ingest.settings import MIN_RATINGS, SUPPORT, Settings
from recsys_meta.schema import ITEM_ID, RATING, TIMESTAMP, TITLE, USER_ID, Manifest, Period

POSTED = "posted"  # the reader in the plan of such a dataset, and of all that are built from it
EVENTS = pa.schema(
    {
        "user": pa.int32(),
        "item": pa.int32(),
        RATING: pa.float32(),
        TIMESTAMP: pa.timestamp("us"),
        "period": pa.int8(),
    }
)


def empty_dataset(settings: Settings) -> Dataset:
    """It has only a name, and any scale and roles. Making it needs no DuckDB, which a server does without."""
    roles = Roles.of([], settings, is_order_log=False)
    counts = np.zeros((0, len(Period)), np.int64)
    manifest = Manifest(
        name=settings.name,
        hash=hashlib.sha256(repr(settings).encode()).hexdigest(),
        scale=stated_scale(settings.scale, settings.liked_from) if settings.scale else None,
        item_fields=(),
        user_fields=(),
        support=SUPPORT,
        min_ratings=MIN_RATINGS,
        cuts=None,
        ratings=0,
        users=0,
        items=0,
        episodes=splitting.count_episodes(counts, MIN_RATINGS),
        kinds=list_kinds({}, [], roles),
        has_purchases=roles.has_purchases,
        is_posted=True,
    )
    no_ids = pa.array([], pa.string())
    return Dataset(
        manifest,
        ratings=EVENTS.empty_table(),
        episodes=splitting.episode_table(counts, counts, MIN_RATINGS),
        items=pa.table({ITEM_ID: no_ids, TITLE: no_ids}),
        users=pa.table({USER_ID: no_ids}),
        plan={"reader": POSTED, "options": {}, "settings": asdict(settings)},
    )

"""Datasets of format 2 hold impressions among their events. They are read without them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from recsys_meta.ingest.events import splitting
from recsys_meta.ingest.events.pairs import Events, standing
from recsys_meta.ingest.settings import Settings
from recsys_meta.schema import EVENT, Dropped, Manifest, Period

LEFT_OUT_LATER = "only shown, and left out after the split"


def holds_impressions(manifest: Manifest) -> bool:
    return any(kind.role == "shown" and kind.events for kind in manifest.kinds)


def without_impressions(events: pa.Table, manifest: Manifest) -> pa.Table:
    if not holds_impressions(manifest):
        return events
    is_kept = np.array([True, *(kind.role != "shown" for kind in manifest.kinds)])
    return events.filter(is_kept[events[EVENT].to_numpy()])


def recounted(manifest: Manifest, events: int) -> Manifest:
    """For the same dataset, of which this many events are no impressions."""
    kinds = (
        kind.model_copy(update={"events": 0}) if kind.role == "shown" else kind for kind in manifest.kinds
    )
    dropped = manifest.dropped | {LEFT_OUT_LATER: Dropped(rows=manifest.ratings - events, examples=())}
    return manifest.model_copy(update={"kinds": tuple(kinds), "ratings": events, "dropped": dropped})


def upgraded(
    manifest: Manifest, events: pa.Table, plan: Mapping[str, Any]
) -> tuple[Manifest, pa.Table, pa.Table]:
    """Its manifest, events and episodes. Users, items and cuts stay, since its models rely on them."""
    events = without_impressions(events, manifest)
    cells = events["user"].to_numpy().astype(np.int64) * len(Period) + events["period"].to_numpy()
    stands = standing(cells, Events.of(events), manifest.kinds, manifest.scale is not None)
    sizes, counts = (
        np.bincount(counted, minlength=manifest.users * len(Period)).reshape(-1, len(Period))
        for counted in (cells, cells[stands])
    )
    chosen = plan.get("settings", {})
    settings = Settings(manifest.name, chosen.get("min_ratings"), chosen.get("support"))
    threshold = splitting.choose_threshold(counts, settings)
    changes = threshold._asdict() | {"episodes": splitting.count_episodes(counts, threshold.min_ratings)}
    manifest = recounted(manifest, len(events)).model_copy(update=changes)
    return manifest, events, splitting.episode_table(sizes, counts, threshold.min_ratings)

"""Signs that a new dataset comes from a broken export. Each check sets it beside one that was sound."""

from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.dataset import Dataset
from recsys_meta.data.impressions import LEFT_OUT_LATER
from recsys_meta.schema import (
    EVENT,
    ITEM_ID,
    NOT_A_PRODUCT,
    PLAIN,
    TIMESTAMP,
    TITLE,
    USER_ID,
    Manifest,
    Scale,
)

MOST_LOST = 0.1  # the share of all events or users that may go from one dataset to the next
MOST_LOST_OF_A_PART = 0.25  # likewise of items, earlier events, one kind's events and one field's values
FEWEST_OF_A_KIND = 100  # events, below which a kind may come and go
MOST_NEW_REPEATS = 0.1  # the share of all events by which exact repeats may rise
LATEST = 0.999  # the quantile of times that counts as the end, so that one stray date does not
SAMPLE = 1_000_000  # the first users' events, which are enough to tell a share
DAY = 86_400


def shrinkage(new: Dataset, old: Dataset | Manifest) -> Iterator[str]:
    """What `new` has far less of.

    Args:
        new: The dataset to judge.
        old: An earlier one of the same source, or only its manifest.

    Example:
        for reason in shrinkage(tonight, model.card.dataset):
            print(reason)
    """
    now, before = new.manifest, old.manifest if isinstance(old, Dataset) else old
    # What is now set aside was not lost: impressions, and the lines of ids that are no products.
    shown = {kind.name for kind in (*now.kinds, *before.kinds) if kind.role == "shown"}
    impressions = sum(kind.events for kind in before.kinds if kind.name in shown)
    ids_aside = len(set(now.not_products) - set(before.not_products))
    lines_aside = max(_lines_aside(now) - _lines_aside(before), 0) if ids_aside else 0
    if fewer_events := list(
        _fewer("events", now.ratings, before.ratings - impressions - lines_aside, MOST_LOST)
    ):
        yield from fewer_events
        return
    if not impressions and LEFT_OUT_LATER not in before.dropped:  # else some were known by impressions alone
        yield from _fewer("users", now.users, before.users - lines_aside, MOST_LOST)
        items = before.items - ids_aside
        if isinstance(old, Dataset):
            yield from _fewer("items on offer", now.items - len(new.unlisted), items - len(old.unlisted))
        else:
            yield from _fewer("items", now.items, items)
    kinds = {kind.name: kind.events for kind in now.kinds}
    for kind in before.kinds:
        if kind.events >= FEWEST_OF_A_KIND and kind.name not in shown:
            yield from _fewer(f"{kind.name} events", kinds.get(kind.name, 0), kind.events - lines_aside)


def _lines_aside(manifest: Manifest) -> int:
    return manifest.dropped[NOT_A_PRODUCT].rows if NOT_A_PRODUCT in manifest.dropped else 0


def breaks(new: Dataset, old: Dataset) -> Iterator[str]:
    """How `new` differs from `old` in ways that the passing of time does not explain.

    Args:
        new: The dataset to judge.
        old: An earlier one of the same source.

    Example:
        sound = not [*shrinkage(tonight, yesterday), *breaks(tonight, yesterday)]
    """
    if (scale := _described(new.manifest.scale)) != (before := _described(old.manifest.scale)):
        yield f"the ratings are {scale}, and were {before}"
    yield from lost_history(new, old)
    # A change to posted items is served already, so it is no reason to keep an old model.
    columns = [] if new.manifest.is_posted else [TITLE, *(field.name for field in old.manifest.item_fields)]
    for column in columns:
        share, earlier = _filled(new, column), _filled(old, column)
        if share < (1 - MOST_LOST_OF_A_PART) * earlier - 0.01:
            yield f"{share:.0%} of the items have a {column}, and {earlier:.0%} had"
    if not old.ratings[TIMESTAMP].null_count:
        yield from _breaks_in_time(new, old)


def lost_history(new: Dataset, old: Dataset) -> Iterator[str]:
    """As when ids change their format, or a join goes wrong."""
    sample = _still_counted(old, new.manifest)
    users, items = (
        pc.index_in(before.take(sample[column]), now.combine_chunks()).fill_null(BLANK).to_numpy()
        for column, before, now in [
            ("user", old.users[USER_ID], new.users[USER_ID]),
            ("item", old.items[ITEM_ID], new.items[ITEM_ID]),
        ]
    )
    theirs = new.ratings.select(["user", "item"]).filter(np.isin(new.ratings["user"].to_numpy(), users))
    pairs = theirs["user"].to_numpy().astype(np.int64) << 32 | theirs["item"].to_numpy()
    kept = {"user id": users != BLANK, "item id": items != BLANK}
    kept["pair of user and item"] = np.isin(users.astype(np.int64) << 32 | items, pairs)
    for what, found in kept.items():
        if found.mean() < 1 - MOST_LOST_OF_A_PART:
            yield f"the {what} of {1 - found.mean():.0%} of the earlier events is gone"
            return


def _still_counted(old: Dataset, now: Manifest) -> pa.Table:
    """A sample of the earlier events, without those that are now set aside."""
    sample = old.ratings.slice(0, SAMPLE)
    is_product = ~pc.is_in(old.items[ITEM_ID], pa.array(now.not_products, pa.string())).to_numpy()
    sample = sample.filter(is_product[sample["item"].to_numpy()])
    shown = [kind.name for kind in now.kinds if kind.role == "shown"]
    codes = [code for code, kind in enumerate(old.manifest.kinds, PLAIN + 1) if kind.name in shown]
    return sample.filter(~pc.field(EVENT).isin(codes)) if codes and EVENT in sample.column_names else sample


def _breaks_in_time(new: Dataset, old: Dataset) -> Iterator[str]:
    if new.ratings[TIMESTAMP].null_count or (old.manifest.cuts and not new.manifest.cuts):
        yield "the events have lost their times"
        return
    end, earlier = (np.quantile(_micros(each), LATEST) / 1e6 for each in (new, old))
    if end < earlier - DAY:
        days = (f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d}" for moment in (end, earlier))
        yield "the events end on {}, and went on until {}".format(*days)
    if (repeats := _repeats(new)) > (before := _repeats(old)) + MOST_NEW_REPEATS:
        yield f"{repeats:.0%} of the events repeat another's user, item and time, and {before:.0%} did"


def _fewer(what: str, now: int, before: int, most_lost: float = MOST_LOST_OF_A_PART) -> Iterator[str]:
    if now < (1 - most_lost) * before:
        yield f"the data has {now:,} {what}, and had {before:,}"


def _described(scale: Scale | None) -> str:
    return f"{scale.low:g} to {scale.high:g} (liked from {scale.liked_from:g})" if scale else "plain likes"


def _filled(dataset: Dataset, column: str) -> float:
    """The share of the items on offer that have a value."""
    offered = (
        dataset.items.filter(~pc.field(ITEM_ID).isin(dataset.unlisted)) if dataset.unlisted else dataset.items
    )
    return 1 - offered[column].null_count / max(len(offered), 1) if column in offered.column_names else 0


def _micros(dataset: Dataset) -> np.ndarray:
    return dataset.ratings[TIMESTAMP].to_numpy().view(np.int64)


def _repeats(dataset: Dataset) -> float:
    events = dataset.ratings.slice(0, SAMPLE)
    return 1 - len(events.group_by(["user", "item", TIMESTAMP]).aggregate([])) / len(events)

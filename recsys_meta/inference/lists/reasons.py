"""A true reason for each listed item, in words that a shop could print."""

from typing import Any

import numpy as np

from recsys_meta.data.arrays import BLANK
from recsys_meta.inference.catalogue.catalogue import Catalogue
from recsys_meta.inference.lists.batch import Batch, Query
from recsys_meta.inference.lists.deeds import Deed, Deeds
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.schema import ITEM_ID, TITLE

# Its `type` and `text`. If it has them: the `item_id` and `title` that it names, and the kind of `event`.
Reason = dict[str, Any]

POPULAR: Reason = {"type": "popular", "text": "Popular now"}
NEW: Reason = {"type": "new", "text": "New"}
PROMOTED: Reason = {"type": "promoted", "text": "Promoted"}
IN_RANGE: Reason = {"type": "other", "text": "From our range"}
UNKNOWN: Reason = {"type": "other", "text": ""}

CLEAR_BOOST = 0.15  # an event that raises an item's chance by this share, through its links, is a reason
CLEAR_LIKENESS = 0.5  # and so is an item this alike
MOST_COMPARED = 64  # of the user's latest liked items


def about_item(type: str, text: str, catalogue: Catalogue, row: int) -> Reason:
    item_id, title = catalogue.ids[row], catalogue.titles[row]
    reason = {"type": type, "text": text.format(title or item_id), ITEM_ID: item_id}
    if title is not None:
        reason[TITLE] = title
    return reason


def is_new(scorer: Scorer, row: int) -> bool:
    """Whether it had no event in training, as one that was added since."""
    return not scorer.counts.item(row)


def impersonal_reason(scorer: Scorer, row: int) -> Reason:
    if scorer.is_popular[row]:
        return POPULAR
    return NEW if is_new(scorer, row) else IN_RANGE


def reasons_from_own_events(batch: Batch, user: int, rows: np.ndarray) -> list[Reason]:
    """For items that the user has an event of."""
    deeds = deeds_of(batch, user)
    return [_own_reason(deeds.of(row)) for row in rows.tolist()]


def reasons_from_history(batch: Batch, user: int, rows: np.ndarray) -> list[Reason]:
    """What the user did with the item itself, or with the liked item that led the model to it."""
    if not len(rows) or not batch.histories.personalized[user]:
        return [impersonal_reason(batch.scorer, row) for row in rows.tolist()]
    query, deeds = batch.queries[user], deeds_of(batch, user)
    liked = deeds.liked
    closest, is_clear = _closest_liked(batch, user, rows, liked)
    reasons = []
    by_item: dict[int, Reason] = {}  # one liked item often leads to several
    for row, item, clear in zip(rows.tolist(), closest, is_clear, strict=True):
        if row in liked:
            reasons.append(_own_reason(deeds.of(row)))
        elif not clear and (
            (impersonal := impersonal_reason(batch.scorer, row)) is not IN_RANGE or item == BLANK
        ):
            reasons.append(impersonal)
        else:
            if item not in by_item:
                by_item[item] = _because_of(item, query, deeds, batch.catalogue)
            reasons.append(by_item[item])
    return reasons


def _because_of(item: int, query: Query, deeds: Deeds, catalogue: Catalogue) -> Reason:
    if item in query.items:
        return about_item("history", "Because of your interest in {}", catalogue, item)
    deed = deeds.of(item)
    return _with_event(about_item("history", f"Because you {deed.wording}", catalogue, item), deed)


def with_promotions(
    batch: Batch, query: Query, rows: np.ndarray, reasons: list[Reason], causes: list[int | None]
) -> list[Reason]:
    """A pinned item is promoted, and so is one that a rule favours and that has no other reason."""

    def is_promoted(reason: Reason, cause: int) -> bool:
        if query.rules[cause].type == "explore":  # which favours no item over another
            return False
        return query.rules[cause].type == "pin" or reason is IN_RANGE

    return [
        (PROMOTED if cause is not None and is_promoted(reason, cause) else reason).copy()
        for reason, cause in zip(reasons, causes, strict=True)
    ]


def deeds_of(batch: Batch, user: int) -> Deeds:
    asking, known = batch.queries[user].user, batch.users.deeds
    if user not in known:
        known[user] = Deeds(asking.history, asking.until, batch.scorer.reading, batch.dataset)
    return known[user]


def _own_reason(deed: Deed) -> Reason:
    if deed.wording == "bought {}":
        return _with_event({"type": "repeat", "text": "Bought before"}, deed)
    text = f"You {deed.wording.format('this')}"
    return _with_event({"type": "repeat" if deed.is_taken else "recent", "text": text}, deed)


def _with_event(reason: Reason, deed: Deed) -> Reason:
    return reason | {"event": deed.kind} if deed.kind else reason


def _closest_liked(
    batch: Batch, user: int, rows: np.ndarray, liked: set[int]
) -> tuple[list[int], list[bool]]:
    """For each row, the liked item that boosts it most or is most like it, or BLANK; and if clearly so."""
    items = batch.histories.support.items[user]
    is_liked = np.fromiter(map(liked.__contains__, items.tolist()), bool)
    is_liked &= batch.catalogue.listed.take(items)  # none that is withdrawn
    places = is_liked.nonzero()[0][-MOST_COMPARED:]
    if not len(places):
        return [BLANK] * len(rows), [False] * len(rows)
    items = items[places]
    boosts = batch.scorer.boosts_by_event(batch.taste, user, places, rows)
    closest, is_clear = items[boosts.argmax(0)], boosts.max(0) >= CLEAR_BOOST
    if not is_clear.all():
        unlinked = ~is_clear
        likeness = batch.similarity.as_learned(items, rows[unlinked])
        highest = likeness.max(0)
        closest[unlinked] = np.where(highest > 0, items[likeness.argmax(0)], BLANK)
        is_clear[unlinked] = highest >= CLEAR_LIKENESS
    return closest.tolist(), is_clear.tolist()

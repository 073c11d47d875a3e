"""What a request will cost, estimated from its sizes. The unit is a plain list from a few ratings.

The estimates need only be right within a factor of a few: lanes are a factor of ten apart.
"""

from collections.abc import Sequence
from typing import Any

from recsys_meta.inference.history.events import UserHistory
from recsys_meta.inference.history.reading import LATEST_EVENTS
from recsys_meta.inference.lists.explain import MOST_TRIED
from recsys_meta.inference.recommender import Recommender
from recsys_meta.inference.request import Request

BATCHED = 12  # the most that work on the event loop may cost
PER_COUNT = 100  # the rate limit counts a request once more for each such cost

EVENT = 1 / 60  # to read one event of a history and adapt to it
ITEM = 1 / 120  # to write one item of the reply
ID = 1 / 800  # to look up one id or wanted value
SCANNED = 1 / 10_000  # to test one item of the catalogue against a filter
SCORED = 1 / 5_000  # to score one item of the catalogue, where no index can narrow them
REASON = 1 / 30  # to find why one item is listed
RATED = 1 / 2_000  # to predict the rating of one item of the catalogue


def of_list(request: Request, catalogue_size: int) -> float:
    """Its ratings and ids are lists, as a body gives them. A known user's history is read already."""
    events = _events(request.ratings)
    cost: float = 1 + events * EVENT + request.k * ITEM
    if request.item_ids:
        cost += len(request.item_ids) * EVENT  # type: ignore[arg-type]
    if request.exclude:
        cost += len(request.exclude) * ID  # type: ignore[arg-type]
    if request.only:
        cost += catalogue_size * SCANNED + len(request.only) * ID  # type: ignore[arg-type]
    if request.where:
        for wanted in request.where.values():
            cost += 1 + catalogue_size * SCANNED + (len(wanted) * ID if type(wanted) is list else 0)
    if request.diversity:
        cost += BATCHED + request.k**2 / 8_000
    if request.explain:  # adapts again without each rating
        cost += BATCHED + min(events, MOST_TRIED) * (events * EVENT + request.k * ITEM / 2)
    if request.sort == "rating":
        cost += BATCHED + catalogue_size * RATED
    if request.adaptation == "rehearsed":  # far slower for some methods
        cost += BATCHED + events * EVENT
    return cost


def of_page(rows: Sequence[tuple[Recommender, Request]]) -> float:
    """Rows of one model read the user's history once."""
    cost, has_adapted = 0.0, set()
    for model, request in rows:
        size = len(model.catalogue)
        cost += of_list(request, size) + _of_placement(request, size)
        if model in has_adapted:
            cost -= _events(request.ratings) * EVENT
        has_adapted.add(model)
    return cost


def _of_placement(request: Request, catalogue_size: int) -> float:
    """What it adds to a plain list."""
    conditions = len(request.rules) + len(request.fixed_where or ())
    cost = request.k * REASON + conditions * (request.k * ITEM + catalogue_size * SCANNED)
    if request.rules or request.source != "for_you":
        cost += catalogue_size * SCORED
    return cost


def _events(ratings: Any) -> int:
    if not isinstance(ratings, UserHistory):
        return len(ratings)
    events = ratings.events
    is_timed = len(events) > 0 and events[-1]["is_timed"]
    return (min(len(events), LATEST_EVENTS) if is_timed else len(events)) // 2  # parsing is half of the work


def of_predictions(events: int, items: int, rehearsed: bool) -> float:
    return 1 + events * EVENT + items * ITEM + rehearsed * (BATCHED + events * EVENT)


def of_questions(events: int, k: int, ids: int) -> float:
    return 30 + events * EVENT + k / 4 + ids * ID


def of_lookup(k: int) -> float:
    """A search, or similar items. The first of each also builds an index."""
    return BATCHED + k * ITEM

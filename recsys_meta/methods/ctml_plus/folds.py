"""Cross-fitting: an episode trains the network on tables that were counted without its query.

Otherwise the tables carry the very events to be predicted, and the network learns to overtrust them. A fold
leaves out some users, whose lasting taste is then learned, or all that follows a cut in time, as in service.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch

from recsys_meta.data.episodes import TrainingData
from recsys_meta.errors import UserError
from recsys_meta.inference.signals.content import Content
from recsys_meta.inference.signals.terms import Terms
from recsys_meta.inference.signals.trends import Stream, Trends
from recsys_meta.methods.ctml_plus.config import CtmlPlusConfig
from recsys_meta.methods.ctml_plus.guesses import fit_ridge
from recsys_meta.methods.ctml_plus.interactions import Interactions
from recsys_meta.methods.ctml_plus.links import MeasuredLinks, find_links
from recsys_meta.methods.ctml_plus.statistics import Statistics, count_statistics, lined_up

FOLDS = 5
FULL_HISTORY = 30  # ratings
ENOUGH_USERS = 20_000  # with full histories. Where there are more, only some of the folds are used.
CUTS = 0.85, 0.7, 0.55  # the shares of all events that come before the cuts in time
CUTS_AGAIN = 2  # of those, the latest are made when training goes on with more data
FEWEST_LATER = 20  # events after a cut that have an earlier one of the same user
PARTS = 12  # of the catalogue. Each in turn is hidden from a cut, and so stands for new items
ENOUGH_HIDDEN = 6_000  # items, past which a cut hides no further part
EVENTS_AT_ONCE = 20_000_000  # being counted by all threads together, which bounds their memory


class LeftOut(NamedTuple):
    users: np.ndarray = np.empty(0, int)
    after: float = np.inf  # a time
    items: np.ndarray = np.empty(0, int)


class Fold(NamedTuple):
    left_out: LeftOut
    counts: np.ndarray  # [items + 1] of users
    statistics: Statistics
    links: MeasuredLinks
    trends: Trends
    content: Content | None


class Folds(NamedTuple):
    whole: Fold  # the tables to serve, which leave nothing out
    of_users: list[Fold]
    of_time: list[list[Fold]]  # by cut, and then by the part that is hidden


def fullness(events: Interactions) -> np.ndarray:
    """[users]: how much each is worth as an episode, from 0 to 1."""
    lengths = events.pairs.user_counts
    return (lengths > 1) * lengths.clip(max=FULL_HISTORY) / FULL_HISTORY


def cross_fit(
    data: TrainingData, events: Interactions, config: CtmlPlusConfig, earlier: Folds | None = None
) -> Folds:
    """The tables are such that a network which was trained on the `earlier` folds can read them.

    Where there are new cuts in time, the earlier folds of users still serve.
    """
    worth = fullness(events)
    users = np.flatnonzero(worth)
    if not len(users):
        raise UserError("no user has two training ratings, so there is no taste to learn: add more ratings")
    used = min(FOLDS, len(users), math.ceil(FOLDS * ENOUGH_USERS / worth.sum()))
    groups = [] if earlier and earlier.of_time else [LeftOut(users[fold::FOLDS]) for fold in range(used)]
    most_cuts = min(len(earlier.of_time), CUTS_AGAIN) if earlier else max(1, used - 2)
    cuts = _cuts(events)[:most_cuts] if config.timeline else []
    whole = count_tables(data, events, config, bool(cuts), earlier and earlier.whole)
    parts = np.array_split(np.random.default_rng(config.seed).permutation(data.item_count), PARTS)
    parts = parts[: max(len(cuts), ENOUGH_HIDDEN // len(parts[0]))]

    def count(left_out: LeftOut) -> Fold:
        kept = ~np.isin(events.users, left_out.users) & (events.times <= left_out.after)
        fold = count_tables(data, events.where(kept), config, left_out.after < np.inf, whole)
        return fold._replace(left_out=left_out)

    def count_cut(number: int) -> list[Fold]:
        fold = count(cuts[number])
        return [_hiding(fold, part) for part in parts[number :: len(cuts)]]

    workers = np.clip(EVENTS_AT_ONCE // len(events.users), 1, torch.get_num_threads())
    with ThreadPoolExecutor(workers) as threads:
        of_users, of_time = threads.map(count, groups), threads.map(count_cut, range(len(cuts)))
        return Folds(whole, list(of_users) or (earlier.of_users if earlier else []), list(of_time))


def count_tables(
    data: TrainingData,
    events: Interactions,
    config: CtmlPlusConfig,
    in_order: bool,
    frame: Fold | None = None,
) -> Fold:
    """The factors line up with those of `frame`, which also lends its terms if it has any."""
    counts, statistics = events.pairs.item_counts, count_statistics(events, config)
    if frame:
        statistics = lined_up(statistics, frame.statistics)
    like, content = frame and frame.content, None
    if like or (config.words and not frame):
        terms, matrix = (like.terms, like.matrix) if like else Terms.of(data)
        if matrix.nnz:
            content = Content.build(terms, matrix, fit_ridge(terms, matrix, statistics, counts), counts, like)
    trends = Trends.count(Stream.of(events), data.item_count, frame and frame.trends.spans)
    return Fold(LeftOut(), counts, statistics, find_links(events, config, in_order), trends, content)


def _cuts(events: Interactions) -> list[LeftOut]:
    followers = events.times[events.liked & (events.places > 0)]
    cuts = np.unique(np.quantile(events.times, CUTS, method="lower"))[::-1]
    return [LeftOut(after=cut) for cut in cuts if np.count_nonzero(followers > cut) >= FEWEST_LATER]


def _hiding(fold: Fold, items: np.ndarray) -> Fold:
    """The same tables, with guesses and links by words as if these items had no events."""
    counts, like = fold.counts.copy(), fold.content
    counts[items] = 0
    content = like and Content.build(
        like.terms, like.matrix, fit_ridge(like.terms, like.matrix, fold.statistics, counts), counts, like
    )
    return fold._replace(left_out=fold.left_out._replace(items=items), counts=counts, content=content)

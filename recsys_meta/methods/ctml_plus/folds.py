"""Cross-fitting: an episode trains the network on tables that were counted without its query.

Otherwise the tables carry the very events to be predicted, and the network learns to trust them too much.
A fold *by users* leaves out some users, whose lasting taste is then learned. A fold *by time* leaves out all
that follows a cut, as tables in service do, and hides some items, which then stand for new ones.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import torch

from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.stream import Stream
from recsys_meta.errors import UserError
from recsys_meta.inference.signals.content import Content
from recsys_meta.inference.signals.trends import Trends
from recsys_meta.methods.ctml_plus.config import CtmlPlusConfig
from recsys_meta.methods.ctml_plus.descriptions import describe_items
from recsys_meta.methods.ctml_plus.guesses import fit_ridge
from recsys_meta.methods.ctml_plus.interactions import Interactions
from recsys_meta.methods.ctml_plus.links import MeasuredLinks, find_links
from recsys_meta.methods.ctml_plus.sequence import SequenceModel
from recsys_meta.methods.ctml_plus.sequence_fitting import fit_sequence, is_worth_fitting
from recsys_meta.methods.ctml_plus.statistics import Statistics, aligned, count_statistics

USER_FOLDS = 5
FULL_HISTORY = 30  # items: a user with this many makes as good an episode as any
ENOUGH_USERS = 20_000  # with full histories. Where there are more, only some of the folds are counted.
CUTS = 0.85, 0.7, 0.55  # the shares of all events that come before the cuts in time
REFIT_CUTS = 2  # a refit makes only this many of them, the latest
FEWEST_FOLLOWERS = 20  # a cut needs this many later likes that are not their user's first event
CATALOGUE_PARTS = 12  # a fold by time hides one of them
ENOUGH_HIDDEN = 6_000  # items: in a large catalogue, no more parts are hidden than add up to this
EVENTS_AT_ONCE = 20_000_000  # being counted by all threads together, which bounds their memory


class LeftOut(NamedTuple):
    users: np.ndarray = np.empty(0, int)
    after: float = np.inf  # the time of a cut
    items: np.ndarray = np.empty(0, int)  # they stay in the tables, and a batch blanks them out


class Fold(NamedTuple):
    left_out: LeftOut
    counts: np.ndarray  # [items + 1]: each item's number of users, or 0 if it is hidden
    statistics: Statistics
    links: MeasuredLinks
    trends: Trends
    content: Content | None
    sequence: SequenceModel | None = None


class Folds(NamedTuple):
    whole: Fold  # the tables to serve, which leave nothing out
    by_users: list[Fold]
    by_time: list[list[Fold]]  # for each cut, one fold for each part of the catalogue that it hides

    def without_sequence_models(self) -> "Folds":
        by_time = [[fold._replace(sequence=None) for fold in cut] for cut in self.by_time]
        return Folds(self.whole._replace(sequence=None), self.by_users, by_time)


def episode_worth(events: Interactions) -> np.ndarray:
    """[users]: from 0, for too few items to make a support and a query, to 1 for a full history."""
    lengths = events.pairs.user_counts
    return (lengths > 1) * lengths.clip(max=FULL_HISTORY) / FULL_HISTORY


def cross_fit(
    data: TrainingData, events: Interactions, config: CtmlPlusConfig, earlier: Folds | None = None
) -> Folds:
    """For a refit, `earlier` are the folds that the network was trained on, so that it can read the new ones.

    If those have cuts in time, their folds by users are used again and not counted anew.
    """
    user_groups = _user_groups(events)
    # Data that needs fewer folds by users is so large that it needs fewer cuts too.
    most_cuts = max(1, len(CUTS) - (USER_FOLDS - len(user_groups)))
    if earlier:
        most_cuts = min(len(earlier.by_time), REFIT_CUTS)
    cuts = _cuts(events)[:most_cuts] if config.timeline else []
    if config.sequence and not cuts:
        raise UserError("a sequence model needs events with times, and more of them", "sequence")
    whole = count_tables(data, events, config, bool(cuts), reference=earlier.whole if earlier else None)

    shuffled_items = np.random.default_rng(config.seed).permutation(data.item_count)
    parts = np.array_split(shuffled_items, CATALOGUE_PARTS)
    parts = parts[: max(len(cuts), ENOUGH_HIDDEN // len(parts[0]))]

    def without_users(users: np.ndarray) -> Fold:
        kept = events.where(~np.isin(events.users, users))
        fold = count_tables(data, kept, config, with_successors=False, reference=whole)
        return fold._replace(left_out=LeftOut(users=users))

    def before_cut(number: int) -> list[Fold]:
        kept = events.where(events.times <= cuts[number])
        fold = count_tables(data, kept, config, with_successors=True, reference=whole)
        fold = fold._replace(left_out=LeftOut(after=cuts[number]))
        return [_with_hidden_items(fold, part) for part in parts[number :: len(cuts)]]

    workers = np.clip(EVENTS_AT_ONCE // len(events.users), 1, torch.get_num_threads())
    with ThreadPoolExecutor(workers) as threads:
        by_users = (
            earlier.by_users if earlier and earlier.by_time else threads.map(without_users, user_groups)
        )
        by_time = threads.map(before_cut, range(len(cuts)))
        folds = Folds(whole, list(by_users), list(by_time))
    has_sequence = earlier.whole.sequence if earlier else cuts and is_worth_fitting(events, config)
    return _with_sequence_models(folds, events, config, earlier) if has_sequence else folds


def _with_sequence_models(
    folds: Folds, events: Interactions, config: CtmlPlusConfig, earlier: Folds | None
) -> Folds:
    """From the earliest cut on, each stage goes on from the latest model that knows nothing after its cut."""
    trained = [earlier.whole, *(cut[0] for cut in earlier.by_time)] if earlier else []
    models = [fold.sequence for fold in trained if fold.sequence]
    stages = []
    for alike in [*reversed(folds.by_time), [folds.whole]]:
        cut = alike[0].left_out.after
        start = max((model for model in models if model.until <= cut), key=attrgetter("until"), default=None)
        models.append(fit_sequence(events.where(events.times <= cut), alike[0].statistics, config, start))
        stages.append([fold._replace(sequence=models[-1]) for fold in alike])
    [whole], *by_time = reversed(stages)
    return Folds(whole, folds.by_users, by_time)


def count_tables(
    data: TrainingData,
    events: Interactions,
    config: CtmlPlusConfig,
    with_successors: bool,
    reference: Fold | None = None,
) -> Fold:
    """One network reads all folds, so each takes the reference's terms, trend spans and factors' rotation."""
    counts = events.pairs.item_counts
    statistics = count_statistics(events, config)
    content = None
    if reference:
        statistics = aligned(statistics, reference.statistics)
        content = _recounted(reference.content, statistics, counts)
    elif config.words:
        terms, matrix = describe_items(data, events, config)
        if matrix.nnz:
            content = Content.build(terms, matrix, fit_ridge(terms, matrix, statistics, counts), counts)
    trends = Trends.count(Stream.of(events), data.item_count, reference.trends.spans if reference else None)
    return Fold(LeftOut(), counts, statistics, find_links(events, config, with_successors), trends, content)


def _user_groups(events: Interactions) -> list[np.ndarray]:
    """The users that each fold by users leaves out."""
    worth = episode_worth(events)
    users = np.flatnonzero(worth)
    if not len(users):
        raise UserError("no user has two training ratings, so there is no taste to learn: add more ratings")
    needed = math.ceil(USER_FOLDS * ENOUGH_USERS / worth.sum())
    return [users[fold::USER_FOLDS] for fold in range(min(USER_FOLDS, len(users), needed))]


def _cuts(events: Interactions) -> list[float]:
    """Their times, the latest first. Data without times has none."""
    followers = events.times[events.liked & (events.places > 0)]
    cuts = np.unique(np.quantile(events.times, CUTS, method="lower"))[::-1]
    return [cut for cut in cuts if np.count_nonzero(followers > cut) >= FEWEST_FOLLOWERS]


def _with_hidden_items(fold: Fold, items: np.ndarray) -> Fold:
    """The same tables, with guesses and links by words as if these items had no events."""
    counts = fold.counts.copy()
    counts[items] = 0
    content = _recounted(fold.content, fold.statistics, counts)
    return fold._replace(left_out=fold.left_out._replace(items=items), counts=counts, content=content)


def _recounted(content: Content | None, statistics: Statistics, counts: np.ndarray) -> Content | None:
    """The same terms, with the guesses and links that follow from other statistics and counts."""
    if not content:
        return None
    ridge = fit_ridge(content.terms, content.matrix, statistics, counts)
    return Content.build(content.terms, content.matrix, ridge, counts, content)

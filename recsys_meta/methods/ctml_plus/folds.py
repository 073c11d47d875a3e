"""Cross-fitting: a user trains the network on statistics that were counted without them.

Otherwise the statistics carry the very ratings to be predicted, and the network learns to overtrust them.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch

from recsys_meta.errors import UserError
from recsys_meta.methods.ctml_plus.config import CtmlPlusConfig
from recsys_meta.methods.ctml_plus.interactions import Interactions
from recsys_meta.methods.ctml_plus.links import Links, find_links
from recsys_meta.methods.ctml_plus.statistics import Statistics, count_statistics, lined_up

FOLDS = 5
FULL_HISTORY = 30  # ratings
ENOUGH_USERS = 20_000  # with full histories. Where there are more, only some of the folds are used.
RATINGS_AT_ONCE = 20_000_000  # being counted by all threads together, which bounds their memory


class Fold(NamedTuple):
    users: np.ndarray  # those left out of the tables
    statistics: Statistics
    links: Links[np.ndarray]


def fullness(events: Interactions) -> np.ndarray:
    """[users]: how much each is worth as an episode, from 0 to 1."""
    lengths = events.user_counts
    return (lengths > 1) * lengths.clip(max=FULL_HISTORY) / FULL_HISTORY


def cross_fit(events: Interactions, config: CtmlPlusConfig) -> tuple[Fold, list[Fold]]:
    """The tables to serve, which leave nobody out, and the folds to train on."""
    worth = fullness(events)
    users = np.flatnonzero(worth)
    if not len(users):
        raise UserError("no user has two training ratings, so there is no taste to learn: add more ratings")
    used = min(FOLDS, len(users), math.ceil(FOLDS * ENOUGH_USERS / worth.sum()))
    groups = [users[:0], *(users[fold::FOLDS] for fold in range(used))]
    workers = np.clip(RATINGS_AT_ONCE // len(events.users), 1, torch.get_num_threads())
    with ThreadPoolExecutor(workers) as threads:
        statistics = threads.map(lambda group: count_statistics(events.without(group), config), groups)
        links = threads.map(lambda group: find_links(events.without(group), config.links), groups)
        whole, *folds = map(Fold, groups, statistics, links)
    return whole, [fold._replace(statistics=lined_up(fold.statistics, whole.statistics)) for fold in folds]

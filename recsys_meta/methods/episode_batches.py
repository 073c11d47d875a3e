"""Training episodes, redrawn every epoch from the users' histories, on the training device."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from optree import tree_map
from pydantic import Field, PositiveInt
from torch import Tensor

from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.features import MISSING
from recsys_meta.data.history import NEW_USER, History
from recsys_meta.devices import own_share
from recsys_meta.errors import UserError
from recsys_meta.methods.config import LoopConfig

# The fewest and most episodes in a default epoch. Small data needs enough steps, and large data needs a
# validation now and then.
EPOCH_SIZES = 2_048, 16_384
HIDDEN_PROFILES = 0.1  # the share of episodes without their profile, so that a method can do without one
HIDDEN_USERS = 0.5  # with `known_users`, the share of episodes whose user passes for a new one


class EpisodeConfig(LoopConfig):
    epoch_size: PositiveInt | None = None  # episodes; by default one per user, within EPOCH_SIZES
    query_size: PositiveInt = 64  # query ratings sampled per episode
    first_share: float = Field(0.5, ge=0, le=1)  # episodes whose support is the user's first ratings
    known_users: bool = False  # learn an embedding per user, as the papers do; never for a served model


class EpisodeBatch(NamedTuple):
    support: History[Tensor]
    query_items: Tensor  # [users, query]
    query_ratings: Tensor  # [users, query]


class EpisodeBatches:
    """The support is a run of a user's ratings. The query is spread evenly over the others."""

    def __init__(self, data: TrainingData, config: EpisodeConfig, device: torch.device) -> None:
        self.config = config
        self.support_size = data.support
        self.device = device
        users = np.flatnonzero(np.diff(data.offsets) > data.support)
        if not len(users):
            raise UserError(f"no user has more than {data.support} training ratings: use a smaller support")
        self.users = torch.tensor(users, device=device)
        self.offsets = torch.tensor(data.offsets, device=device)
        self.items = torch.tensor(data.items, device=device)
        self.ratings = torch.tensor(data.ratings, device=device)
        self.profiles = torch.tensor(data.profiles, device=device)
        epoch_size = config.epoch_size or int(np.clip(len(users), *EPOCH_SIZES))
        self.steps = max(1, epoch_size // config.batch_size)

    def epoch(self, number: int) -> Iterator[EpisodeBatch]:
        """No user comes again before all have had their turn."""
        size = self.config.batch_size
        count = self.steps * size
        rounds = [
            torch.randperm(len(self.users), device=self.device) for _ in range(0, count, len(self.users))
        ]
        episodes = self.draw(self.users[torch.cat(rounds)[:count]])
        for start in range(0, count, size):
            yield tree_map(lambda tensor, start=start: own_share(tensor[start : start + size]), episodes)

    def draw(self, users: Tensor) -> EpisodeBatch:
        """One episode for each user. Their ratings are read as a ring, from a random place or the first."""
        config, size = self.config, self.support_size
        first = self.offsets[users, None]
        length = self.offsets[users + 1, None] - first
        # Each is a uniform random number for each user.
        move_start, shift, jitter, hide_profile, hide_user = torch.rand(5, len(users), 1, device=self.device)
        start = (shift * length).long() * (move_start >= config.first_share)
        support_rows = first + (start + torch.arange(size, device=self.device)) % length

        evenly_spaced = (torch.arange(config.query_size, device=self.device) + jitter) / config.query_size
        after_support = (size + (evenly_spaced * (length - size)).long()).minimum(length - 1)
        query_rows = first + (start + after_support) % length

        recognised = (hide_user[:, 0] >= HIDDEN_USERS) & config.known_users
        support = History.of(
            items=self.items[support_rows].long(),
            ratings=self.ratings[support_rows],
            profile=self.profiles[users].masked_fill(hide_profile < HIDDEN_PROFILES, MISSING),
            user=torch.where(recognised, users + 1, NEW_USER),
        )
        return EpisodeBatch(support, self.items[query_rows].long(), self.ratings[query_rows])

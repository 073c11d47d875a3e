"""Training episodes, redrawn every epoch from the users' histories, on the training device."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor
from torch.utils._pytree import tree_map

from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.features import MISSING
from recsys_meta.data.history import NEW_USER, History
from recsys_meta.devices import own_share
from recsys_meta.errors import UserError
from recsys_meta.methods.config import LoopConfig

EPOCH_SIZES = 2_048, 16_384  # small data needs some steps, and large data a validation now and then
HIDDEN_PROFILES = 0.1  # so that a method can do without one
HIDDEN_USERS = 0.5  # with `known_users`, the share that train the row of a new user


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
        self.config, self.support_size, self.device = config, data.support, device
        users = np.flatnonzero(np.diff(data.offsets) > data.support)
        if not len(users):
            raise UserError(f"no user has more than {data.support} training ratings: use a smaller support")
        self.users, self.offsets, self.items, self.ratings, self.profiles = (
            torch.tensor(array, device=device)
            for array in (users, data.offsets, data.items, data.ratings, data.profiles)
        )
        self.steps = max(
            1, (config.epoch_size or int(np.clip(len(users), *EPOCH_SIZES))) // config.batch_size
        )

    def epoch(self, number: int) -> Iterator[EpisodeBatch]:
        size, count = self.config.batch_size, self.steps * self.config.batch_size
        rounds = [
            torch.randperm(len(self.users), device=self.device) for _ in range(0, count, len(self.users))
        ]
        episodes = self.draw(self.users[torch.cat(rounds)[:count]])
        for start in range(0, count, size):
            yield tree_map(lambda tensor, start=start: own_share(tensor[start : start + size]), episodes)

    def draw(self, users: Tensor) -> EpisodeBatch:
        config, size = self.config, self.support_size
        first = self.offsets[users, None]
        length = self.offsets[users + 1, None] - first
        is_first, shift, jitter, hide_profile, hide_user = torch.rand(5, len(users), 1, device=self.device)
        start = (shift * length).long() * (is_first >= config.first_share)
        strata = (torch.arange(config.query_size, device=self.device) + jitter) / config.query_size
        later = (size + (strata * (length - size)).long()).minimum(length - 1)
        support_rows = first + (start + torch.arange(size, device=self.device)) % length
        query_rows = first + (start + later) % length
        recognised = (hide_user[:, 0] >= HIDDEN_USERS) & config.known_users
        support = History.of(
            items=self.items[support_rows].long(),
            ratings=self.ratings[support_rows],
            profile=self.profiles[users].masked_fill(hide_profile < HIDDEN_PROFILES, MISSING),
            user=torch.where(recognised, users + 1, NEW_USER),
        )
        return EpisodeBatch(support, self.items[query_rows].long(), self.ratings[query_rows])

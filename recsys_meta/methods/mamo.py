"""MAMO (Dong et al., 2020): memories, addressed by the profile, give each user a start of their own."""

from functools import partial
from typing import Annotated, ClassVar

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from recsys_meta.data.arrays import Items, Taste
from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.history import History
from recsys_meta.meta.inner_loop import descend, differentiate
from recsys_meta.methods.episode_batches import EpisodeBatch
from recsys_meta.methods.layers import SPREAD, FastLayers, ItemEmbedding, UserEmbedding, beside
from recsys_meta.methods.melu import AdaptingConfig, Melu
from recsys_meta.methods.network import Network

Share = Annotated[float, Field(ge=0, le=1)]

leaky_relu = partial(functional.leaky_relu, negative_slope=0.1)


class MamoConfig(AdaptingConfig):
    epochs: PositiveInt = 10
    learning_rate: PositiveFloat = 3e-3
    inner_rate: NonNegativeFloat = 5e-3
    second_order: bool = False
    tower_width: PositiveInt = 16
    slots: PositiveInt = 4
    profile_write: Share = 0.5  # how far a batch overwrites the remembered profiles (the paper's alpha)
    gradient_write: Share = 0.05  # the same for the remembered gradients (beta)
    task_write: Share = 0.1  # the same for the remembered task matrices (gamma)
    gradient_read: NonNegativeFloat = 0.01  # how far a remembered gradient moves a user's start (tau)


class Memory(nn.Module):
    """Slots that are read and written by attention [users, slots], outside the optimiser."""

    slots: Tensor

    def __init__(self, slots: int, width: int, write_share: float) -> None:
        super().__init__()
        self.write_share = write_share
        self.register_buffer("slots", SPREAD * torch.randn(slots, width))

    def forward(self, attention: Tensor) -> Tensor:
        return attention @ self.slots

    @torch.no_grad()
    def write(self, attention: Tensor, values: Tensor) -> None:
        """A batch writes once, with the mean of what its users would have written."""
        self.slots.lerp_(attention.T @ values / len(values), self.write_share)


class Mamo(Network):
    """The fast weights are the user tower, the item tower, the task matrix and the head, in that order.

    The task matrix is kept as its difference from the identity. A user's state is their adapted weights
    followed by their embedding.
    """

    Config: ClassVar[type[MamoConfig]] = MamoConfig
    search_space = Melu.search_space
    takes_gradients = True

    def __init__(self, config: MamoConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        width = config.tower_width
        self.items = ItemEmbedding(data, config.field_width)
        self.users = UserEmbedding(data, config.field_width, config.known_users)
        self.user_tower, self.item_tower = (
            FastLayers([side.width, (side.width + 1) // 2, width], activation=leaky_relu)
            for side in (self.users, self.items)
        )
        self.head = FastLayers([2 * width, width, 1], self.mean_stars, activation=leaky_relu)
        self.sizes = [self.user_tower.size, self.item_tower.size, (2 * width) ** 2, self.head.size]
        self.profile_memory = Memory(config.slots, self.users.width, config.profile_write)
        self.gradient_memory = Memory(config.slots, self.user_tower.size, config.gradient_write)
        self.task_memory = Memory(config.slots, (2 * width) ** 2, config.task_write)

    def encode_items(self, rows: Tensor, fields: Tensor) -> Items[Tensor]:
        return Items(self.items(rows, fields))

    def attend(self, user: Tensor) -> Tensor:
        """[users, width] -> [users, slots]: the softmax of the cosines with the remembered profiles."""
        profiles = functional.normalize(self.profile_memory.slots)
        return (functional.normalize(user.detach()) @ profiles.T).softmax(-1)

    def start(self, attention: Tensor) -> Tensor:
        user_tower = self.user_tower.start - self.config.gradient_read * self.gradient_memory(attention)
        item_tower, head = (
            part.start.expand(attention.shape[0], -1) for part in (self.item_tower, self.head)
        )
        return torch.cat([user_tower, item_tower, self.task_memory(attention), head], 1)

    def adapt(self, support: History[Tensor], vectors: Tensor, rehearsed: bool) -> Taste[Tensor]:
        config = self.config
        user = self.users(support.user, support.profile)

        def losses(weights: Tensor) -> Tensor:
            return self.support_loss(self._stars(weights, user, vectors), support.ratings, support.mask)

        start = self.start(self.attend(user))
        objective = differentiate(losses)
        weights = descend(start, objective, config.inner_rate, config.inner_steps, config.second_order)
        return Taste(torch.cat([weights, user], 1))

    def score(self, state: Tensor, vectors: Tensor) -> Tensor:
        weights, user = state.split([sum(self.sizes), self.users.width], 1)
        return self.from_stars(self._stars(weights, user, vectors))

    def forward(self, batch: EpisodeBatch) -> Tensor:
        support_vectors, query_vectors = self.look_up(batch)
        state = self.adapt(batch.support, support_vectors, rehearsed=True).state
        if self.training:
            self._remember(state.detach(), query_vectors.detach(), self.to_stars(batch.query_ratings))
        return self.query_loss(state, query_vectors, batch)

    def _stars(self, weights: Tensor, user: Tensor, vectors: Tensor) -> Tensor:
        user_tower, item_tower, task, head = weights.split(self.sizes, 1)
        user_side = self.user_tower(user_tower, user[:, None])[:, 0]
        joined = leaky_relu(beside(user_side, self.item_tower(item_tower, vectors)))
        matrix = task.unflatten(1, (2 * self.config.tower_width, -1))
        return self.head(head, torch.baddbmm(joined, joined, matrix))

    @torch.no_grad()
    def _remember(self, state: Tensor, query_vectors: Tensor, query_stars: Tensor) -> None:
        weights, user = state.split([sum(self.sizes), self.users.width], 1)
        _, _, task_matrix, _ = weights.split(self.sizes, 1)

        def query_losses(weights: Tensor) -> Tensor:
            return (self._stars(weights, user, query_vectors)[..., 0] - query_stars).square().mean(1)

        gradient, _ = differentiate(query_losses)(weights)
        attention = self.attend(user)
        self.profile_memory.write(attention, user)
        self.gradient_memory.write(attention, gradient[:, : self.user_tower.size])
        self.task_memory.write(attention, task_matrix)

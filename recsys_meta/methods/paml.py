"""PAML (Yu et al., 2021): MeLU with an inner learning rate of each user's own."""

from typing import ClassVar, Literal

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from recsys_meta.data.arrays import Taste
from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.history import NEW_USER, History
from recsys_meta.meta.inner_loop import Objective, descend
from recsys_meta.methods.episode_batches import EpisodeBatch
from recsys_meta.methods.layers import beside
from recsys_meta.methods.melu import Melu, MeluConfig

RATE_HIDDEN = 16
STORED_USERS = 1_024
SMOOTHING = 1e-5  # added to the sum of similarities, so that far neighbours lend nothing


class PamlConfig(MeluConfig):
    form: Literal["plain", "neighbour", "regularised"] = "regularised"
    neighbours: PositiveInt = 20
    penalty: NonNegativeFloat = 1e-3  # of the regularised form, on rate x gradient norm ** penalty_power
    penalty_power: Literal[1, 2] = 1


class RateStore(nn.Module):
    """The embeddings and rates of the latest training users, newest first. A place with rate 0 is empty."""

    embeddings: Tensor
    rates: Tensor
    users: Tensor

    def __init__(self, width: int, neighbours: int) -> None:
        super().__init__()
        self.neighbours = min(neighbours, STORED_USERS)
        self.register_buffer("embeddings", torch.zeros(STORED_USERS, width))
        self.register_buffer("rates", torch.zeros(STORED_USERS))
        self.register_buffer("users", torch.full((STORED_USERS,), NEW_USER))

    def forward(self, embeddings: Tensor, users: Tensor) -> Tensor:
        """[users, width] -> [users, 1]: the nearest other users' rates, averaged by similarity."""
        someone_else = (self.users != users[:, None]) | (self.users == NEW_USER)
        distances = (embeddings[:, None] - self.embeddings).square().sum(-1)
        may_lend = someone_else & (self.rates > 0)
        similarity, nearest = ((-distances).exp() * may_lend).topk(self.neighbours)
        lent = (similarity * self.rates[nearest]).sum(1, keepdim=True)
        return lent / (similarity.sum(1, keepdim=True) + SMOOTHING)

    @torch.no_grad()
    def write(self, embeddings: Tensor, rates: Tensor, users: Tensor) -> None:
        for stored, new in ((self.embeddings, embeddings), (self.rates, rates[:, 0]), (self.users, users)):
            stored.copy_(torch.cat([new, stored])[:STORED_USERS])


class Paml(Melu):
    Config: ClassVar[type[PamlConfig]] = PamlConfig

    def __init__(self, config: PamlConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        output = nn.Linear(RATE_HIDDEN, 1)
        for weights in output.parameters():
            nn.init.zeros_(weights)  # so that everyone starts at `inner_rate`
        self.rate_layers = nn.Sequential(nn.Linear(self.users.width, RATE_HIDDEN), nn.ReLU(), output)
        self.store = RateStore(self.users.width, config.neighbours) if config.form == "neighbour" else None

    def own_rate(self, user: Tensor) -> Tensor:
        """[users, width] -> [users, 1], between 0 and twice `inner_rate`."""
        return 2 * self.config.inner_rate * self.rate_layers(user).sigmoid()

    def adapt(self, support: History[Tensor], vectors: Tensor, rehearsed: bool) -> Taste[Tensor]:
        user = self.users(support.user, support.profile)
        return self._learn_at_own_rate(self.support_objective(support, beside(user, vectors)), user, support)

    def forward(self, batch: EpisodeBatch) -> Tensor:
        config, support = self.config, batch.support
        support_vectors, query_vectors = self.look_up(batch)
        user = self.users(support.user, support.profile)
        objective = self.support_objective(support, beside(user, support_vectors))
        loss = self.query_loss(self._learn_at_own_rate(objective, user, support).state, query_vectors, batch)
        if self.store is not None and self.training:
            self.store.write(user, self.own_rate(user), support.user)
        if config.form != "regularised":
            return loss
        gradient, _ = objective(self.layers.start.expand(len(user), -1))
        steepness = gradient.norm(dim=1, keepdim=True) ** config.penalty_power
        return loss + config.penalty * (steepness * self.own_rate(user)).mean()

    def _learn_at_own_rate(
        self, objective: Objective, user: Tensor, support: History[Tensor]
    ) -> Taste[Tensor]:
        rate = self.own_rate(user)
        if self.store is not None:
            rate = rate + self.store(user, support.user)
        start = self.layers.start.expand(user.shape[0], -1)
        weights = descend(start, objective, rate, self.config.inner_steps, self.config.second_order)
        return Taste(torch.cat([weights, user], 1))

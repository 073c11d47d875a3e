"""TaNP (Lin et al., 2021): a neural process. It reads the support in one pass and takes no gradient steps."""

from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from recsys_meta.data.arrays import Items, Taste
from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.history import History
from recsys_meta.meta.clusters import Clusters
from recsys_meta.methods.episode_batches import EpisodeBatch, EpisodeConfig
from recsys_meta.methods.layers import ItemEmbedding, UserEmbedding, beside, support_mean
from recsys_meta.methods.melu import Melu
from recsys_meta.methods.network import Network

WIDE, NARROW = 32, 16  # the latent variable is wide; user, item and task vectors are narrow
DECODER = (WIDE, WIDE, NARROW)


class TanpConfig(EpisodeConfig):
    epochs: PositiveInt = 10
    weight_decay: NonNegativeFloat = 0.03
    field_width: PositiveInt = 8
    clusters: PositiveInt = 10
    cluster_weight: NonNegativeFloat = 0.1
    gated: bool = False  # the paper's second form of the decoder's modulation


class Gaussian(NamedTuple):
    """Diagonal; each is [users, width]."""

    mean: Tensor
    log_variance: Tensor

    def sample(self) -> Tensor:
        return self.mean + (self.log_variance / 2).exp() * torch.randn_like(self.mean)

    def divergence_from(self, other: "Gaussian") -> Tensor:
        """KL(self || other) [users]"""
        log_ratio = self.log_variance - other.log_variance
        distance = (self.mean - other.mean).square() / other.log_variance.exp()
        return (log_ratio.exp() - log_ratio + distance - 1).sum(-1) / 2


def sharpened(assignment: Tensor) -> Tensor:
    """The clustering's target [users, clusters]: squared, and divided by each cluster's size in the batch."""
    weights = assignment.square() / assignment.sum(0)
    return weights / weights.sum(1, keepdim=True)


def dense(*widths: int) -> nn.Sequential:
    """Dense layers with ReLU between them."""
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


class Tanp(Network):
    """A user's state is their vector and latent variable, then a gain and a shift for each decoder unit."""

    Config: ClassVar[type[TanpConfig]] = TanpConfig
    search_space: ClassVar[dict[str, list[Any]]] = {
        "learning_rate": Melu.search_space["learning_rate"],
        "cluster_weight": [0.0, 0.1, 1.0],
        "weight_decay": Melu.search_space["weight_decay"],
        "epochs": Melu.search_space["epochs"],
        "gated": [False, True],
    }

    def __init__(self, config: TanpConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.items = ItemEmbedding(data, config.field_width)
        self.users = UserEmbedding(data, config.field_width, config.known_users)
        self.item_layers, self.user_layers = (
            dense(side.width, WIDE, NARROW) for side in (self.items, self.users)
        )
        self.latent_encoder = dense(2 * NARROW + 1, WIDE, NARROW, WIDE)
        self.latent_head = dense(WIDE, WIDE, 2 * WIDE)
        self.task_encoder = dense(2 * NARROW + 1, WIDE, WIDE, NARROW)
        self.clusters = Clusters(config.clusters, NARROW)
        self.modulation = nn.Linear(NARROW, sum(DECODER) * (4 if config.gated else 2), bias=False)
        self.decoder = nn.ModuleList(nn.Linear(*pair) for pair in pairwise((2 * NARROW + WIDE, *DECODER)))
        self.output = nn.Linear(DECODER[-1], 1)

    def encode_items(self, rows: Tensor, fields: Tensor) -> Items[Tensor]:
        return Items(self.item_layers(self.items(rows, fields)))

    def adapt(self, support: History[Tensor], vectors: Tensor, rehearsed: bool) -> Taste[Tensor]:
        user = self.user_layers(self.users(support.user, support.profile))
        # A short support is drawn towards the mean rating, or one rating would say as much as a whole one.
        trust = (support.mask.sum(1, keepdim=True) / self.support_size).clamp_max(1)
        rated = self._rated(user, vectors, trust * self._centred(support.ratings))
        modulation, _ = self.modulate(rated, support.mask)
        return Taste(torch.cat([user, self.latent(rated, support.mask).mean, modulation], 1))

    def score(self, state: Tensor, vectors: Tensor) -> Tensor:
        person, gains, shifts = state.split([NARROW + WIDE, sum(DECODER), sum(DECODER)], 1)
        hidden = beside(person, vectors)
        layer_gains = gains[:, None].split(DECODER, -1)
        layer_shifts = shifts[:, None].split(DECODER, -1)
        for layer, gain, shift in zip(self.decoder, layer_gains, layer_shifts, strict=True):
            # Fresh gains are near 0. Without the 1 they silence the item, and it is never learned.
            hidden = ((1 + gain) * layer(hidden) + shift).relu()
        return self.from_stars(self.mean_stars + self.output(hidden))

    def forward(self, batch: EpisodeBatch) -> Tensor:
        """The evidence bound, with the support as context and all of the episode as target."""
        support = batch.support
        vectors = torch.cat(self.look_up(batch), 1)
        target = batch._replace(query_ratings=torch.cat([support.ratings, batch.query_ratings], 1))
        user = self.user_layers(self.users(support.user, support.profile))
        rated = self._rated(user, vectors, self._centred(target.query_ratings))
        context = rated[:, : support.mask.shape[1]]

        prior = self.latent(context, support.mask)
        posterior = self.latent(rated, torch.ones_like(target.query_ratings))
        modulation, assignment = self.modulate(context, support.mask)
        error = self.query_loss(torch.cat([user, posterior.sample(), modulation], 1), vectors, target)
        clustering = functional.kl_div(
            assignment.log(), sharpened(assignment).detach(), reduction="batchmean"
        )
        return error + posterior.divergence_from(prior).mean() + self.config.cluster_weight * clustering

    def latent(self, rated: Tensor, mask: Tensor) -> Gaussian:
        return Gaussian(*self.latent_head(support_mean(self.latent_encoder(rated), mask)).split(WIDE, 1))

    def modulate(self, rated: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """The decoder's gains followed by its shifts, and the assignment [users, clusters]."""
        task = support_mean(self.task_encoder(rated), mask)
        assignment = self.clusters(task)
        with_clusters = task + assignment @ self.clusters.centroids
        gain, shift, *gating = self.modulation(with_clusters).split(sum(DECODER), 1)
        parts = [gain.tanh(), shift.tanh()]
        if self.config.gated:
            common, own_share = gating
            common, own_share = common.tanh(), own_share.sigmoid()
            parts = [torch.lerp(common, part, own_share) for part in parts]
        return torch.cat(parts, 1), assignment

    def _centred(self, ratings: Tensor) -> Tensor:
        return self.to_stars(ratings) - self.mean_stars

    @staticmethod
    def _rated(user: Tensor, vectors: Tensor, stars: Tensor) -> Tensor:
        return torch.cat([beside(user, vectors), stars[..., None]], -1)

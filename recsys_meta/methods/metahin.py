"""MetaHIN (Lu et al., 2020): adapts along each meta-path from the rated items, and fuses the results."""

from typing import ClassVar, NamedTuple

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from recsys_meta.data.arrays import BLANK, Items, Taste
from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.features import MISSING
from recsys_meta.data.history import History
from recsys_meta.meta.inner_loop import descend, differentiate
from recsys_meta.methods.episode_batches import EpisodeBatch, EpisodeBatches
from recsys_meta.methods.factor_start import item_embedding
from recsys_meta.methods.layers import FastLayers, beside
from recsys_meta.methods.melu import Melu, MeluConfig
from recsys_meta.methods.network import Network

NOWHERE = 0  # the node of all items outside the graph, and the end of a walk that found no link
NOBODY = -1


class MetaHinConfig(MeluConfig):
    epochs: PositiveInt = 10
    learning_rate: PositiveFloat = 2e-3
    inner_rate: NonNegativeFloat = 5e-3
    context_width: PositiveInt = 32
    walks: PositiveInt = 20  # random walks that gather a rated item's context on each meta-path
    semantic_rate: NonNegativeFloat = 5e-3  # the rate at which the context encoder adapts


class OwnedBatch(NamedTuple):
    episodes: EpisodeBatch
    owners: Tensor  # [users]: whose episodes they are


class OwnedBatches(EpisodeBatches):
    def draw(self, users: Tensor) -> OwnedBatch:  # type: ignore[override]
        return OwnedBatch(super().draw(users), users)


def walk(
    nodes: np.ndarray, links: np.ndarray, shape: tuple[int, int], random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Over the edges (nodes[e], links[e]), go from each node to one of its links and on to one of its nodes.

    Returns where the walks end and the links that they pass, each of `shape`: [nodes, walks].
    """

    def step(sources: np.ndarray, targets: np.ndarray, places: np.ndarray) -> np.ndarray:
        """From each of the places along one of its edges, at random."""
        degrees = np.bincount(sources)
        first_edges = degrees.cumsum() - degrees  # among the edges in the order of their sources
        chosen = first_edges[places] + random.integers(degrees[places])
        return targets[sources.argsort(kind="stable")[chosen]]

    in_graph = nodes != NOWHERE
    nodes, links = nodes[in_graph], links[in_graph]
    starts = np.unique(nodes)
    _, walks = shape
    passed = np.full(shape, NOBODY)
    passed[starts] = step(nodes, links, starts[:, None].repeat(walks, 1))
    ends = np.full(shape, NOWHERE)
    ends[starts] = step(links, nodes, passed[starts])
    return ends, passed


class MetaPaths(nn.Module):
    """Walks over the training period: item-user-item, then item-value-item for each field that is no number.

    The nodes are the items that have an id embedding, numbered as those are.
    """

    rows: Tensor  # [nodes]: in the catalogue
    ends: Tensor  # [nodes, walked paths, walks]
    raters: Tensor  # the same shape: the user passed on the way. For training only, so never stored

    def __init__(self, data: TrainingData, nodes: np.ndarray, walks: int, seed: int) -> None:
        """nodes [items + 1]: each item's node"""
        super().__init__()
        edges = [(nodes[data.items], data.users)]  # of each meta-path: nodes, and what they link to
        first_slot = 0
        for codes in data.item_vocabulary.fields:
            values = data.item_fields[:, first_slot : first_slot + codes.slots]
            first_slot += codes.slots
            if codes.field.kind != "numeric":
                items, slots = np.nonzero(values != MISSING)
                edges.append((nodes[items], values[items, slots]))
        random = np.random.default_rng(seed)
        rows = np.full(nodes.max() + 1, BLANK)
        rows[nodes[nodes != NOWHERE]] = np.flatnonzero(nodes != NOWHERE)
        walked = [walk(*pairs, (len(rows), walks), random) for pairs in edges]
        ends, raters = (np.stack(tables, 1) for tables in zip(*walked, strict=True))
        raters[:, 1:] = NOBODY  # only the first walked path passes users
        for name, table in {"rows": rows, "ends": ends, "raters": raters}.items():
            self.register_buffer(name, torch.tensor(table, dtype=torch.int32), persistent=False)
        self.count = 1 + len(edges)  # the first meta-path is the support itself

    def forward(self, nodes: Tensor, owners: Tensor | None = None) -> Tensor:
        """[users, support] -> [users, support, walked paths, walks], less those through `owners`."""
        if owners is None:
            return self.ends[nodes]
        return self.ends[nodes].masked_fill(self.raters[nodes] == owners[:, None, None, None], NOWHERE)


class MetaHin(Network):
    """A user's state is their fused weights followed by their fused context."""

    Config: ClassVar[type[MetaHinConfig]] = MetaHinConfig
    search_space = Melu.search_space
    takes_gradients = True

    def __init__(self, config: MetaHinConfig, data: TrainingData) -> None:
        super().__init__(config, data)
        self.items = item_embedding(data, config.field_width, config.factor_spread)
        self.paths = MetaPaths(data, self.items.id_rows.numpy(), config.walks, config.seed)
        self.encoder = FastLayers([self.items.width, config.context_width])
        self.layers = FastLayers(
            [config.context_width + self.items.width, *config.hidden, 1], self.mean_stars
        )
        self.gate = nn.Linear(config.context_width, self.layers.size)

    def batches(self, data: TrainingData, device: torch.device) -> OwnedBatches:
        return OwnedBatches(data, self.config, device)

    def encode_items(self, rows: Tensor, fields: Tensor) -> Items[Tensor]:
        return Items(self.items(rows, fields))

    def adapt(self, support: History[Tensor], vectors: Tensor, rehearsed: bool) -> Taste[Tensor]:
        return self._fuse(*self.adapt_to_paths(support, vectors))

    def score(self, state: Tensor, vectors: Tensor) -> Tensor:
        weights, context = state.split([self.layers.size, self.config.context_width], 1)
        return self.from_stars(self.layers(weights, beside(context, vectors)))

    def forward(self, batch: OwnedBatch) -> Tensor:
        """A training user's own ratings are in the graph, where they would give the query away."""
        support_vectors, query_vectors = self.look_up(batch.episodes)
        taste = self._fuse(*self.adapt_to_paths(batch.episodes.support, support_vectors, batch.owners))
        return self.query_loss(taste.state, query_vectors, batch.episodes)

    def pool(self, support: History[Tensor], vectors: Tensor, owners: Tensor | None = None) -> Tensor:
        """[users, paths, width]: the mean vector of the support items and of all that a path reaches."""
        rows = self.paths.rows.long()
        node_vectors = self.items(rows[1:], self.item_fields[rows[1:]])
        table = functional.pad(node_vectors, (0, 0, 1, 0))  # NOWHERE adds zeros
        ends = self.paths(self.items.id_rows[support.items], owners)
        mask = support.mask[..., None, None]
        reached_sums = functional.embedding(ends, table).sum(3)  # [users, support, walked paths, width]
        reached_counts = (ends != NOWHERE).to(mask.dtype).sum(3)
        # Each path holds the support item itself. The padding is the first path, which holds nothing else.
        sums = vectors[:, :, None] + functional.pad(reached_sums, (0, 0, 1, 0))
        counts = 1 + functional.pad(reached_counts, (1, 0))[..., None]
        return (mask * sums).sum(1) / (mask * counts).sum(1).clamp_min(1)

    def adapt_to_paths(
        self, support: History[Tensor], vectors: Tensor, owners: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Each path's state [users, paths, width], and its share [users, paths] by its support loss."""
        config, paths = self.config, self.paths.count
        # From here on, each path of each user is a task of its own.
        pooled = self.pool(support, vectors, owners).flatten(0, 1)[:, None]
        vectors, ratings, mask = (
            tensor[:, None].expand(-1, paths, *tensor.shape[1:]).flatten(0, 1)
            for tensor in (vectors, support.ratings, support.mask)
        )

        def encode(encoder: Tensor) -> Tensor:
            return functional.leaky_relu(self.encoder(encoder, pooled)[:, 0])

        def losses(weights: Tensor, context: Tensor) -> Tensor:
            return self.support_loss(self.layers(weights, beside(context, vectors)), ratings, mask)

        encoder = self.encoder.start.expand(pooled.shape[0], -1)
        start = self.layers.start.expand(pooled.shape[0], -1)
        # Semantic-wise adaptation: one step on the context encoder.
        semantic = differentiate(lambda encoder: losses(start, encode(encoder)))
        context = encode(descend(encoder, semantic, config.semantic_rate, 1, config.second_order))
        # Task-wise adaptation: the context gates the decision layers, which then descend.
        gated = 2 * self.gate(context).sigmoid() * start
        task = differentiate(lambda weights: losses(weights, context))
        weights = descend(gated, task, config.inner_rate, config.inner_steps, config.second_order)
        shares = (-losses(weights, context).detach()).unflatten(0, (-1, paths)).softmax(1)
        return torch.cat([weights, context], 1).unflatten(0, (-1, paths)), shares

    @staticmethod
    def _fuse(states: Tensor, shares: Tensor) -> Taste[Tensor]:
        return Taste((shares[:, None] @ states)[:, 0])

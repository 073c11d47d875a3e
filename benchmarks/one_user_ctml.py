"""CTML for one user at a time, in plain autograd, straight from the paper's equations.

It borrows the parameters of a batched network and none of its code: the tests' oracle, and the
benchmark's point of comparison. Ratings are from 1 to 5, and the settings `AS_PUBLISHED`.
"""

from typing import Any

import torch
from torch import Tensor


class OneUserCtml:
    def __init__(self, network: Any) -> None:
        self.network, self.config, self.modulator = network, network.config, network.modulator

    def loss(self, profile: Tensor, items: Tensor, ratings: Tensor, query: Tensor, truth: Tensor) -> Tensor:
        """Equation 9."""
        predictions, divergence = self.predict(profile, items, ratings, query)
        return ((predictions - truth) ** 2).mean() + self.config.shortcut_weight * divergence

    def predict(
        self, profile: Tensor, items: Tensor, ratings: Tensor, query: Tensor, shortcut: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Algorithm 2, and the shortcut's loss of equation 8."""
        modulator, encoder, start = self.modulator, self.network.features, self.network.layers.start
        inputs = self.embed(self.network, profile, items)
        feature_centroids, path_centroids = (
            modulator.feature_clusters.centroids,
            modulator.path_clusters.centroids,
        )

        features = encoder.dense(self.embed(encoder, profile, items)).mean(0)
        feature_shares = student_t(features, feature_centroids)
        path_shares = student_t(self.embed_path(self.rehearse(inputs.detach(), ratings)), path_centroids)
        guessed = modulator.shortcut[2](modulator.shortcut[0](feature_shares).relu()).softmax(0)
        middle = (guessed + path_shares) / 2
        divergence = (
            guessed * (guessed / middle).log() + path_shares * (path_shares / middle).log()
        ).sum() / 2

        mixing = modulator.mixing.sigmoid()
        from_path = (guessed if shortcut else path_shares) @ path_centroids
        task = mixing * from_path + (1 - mixing) * (feature_shares @ feature_centroids)
        weights = modulator.gate(task).sigmoid() * start
        for _ in range(self.config.inner_steps):
            error = ((self.base_learner(weights, inputs) - ratings) ** 2).mean()
            (gradient,) = torch.autograd.grad(error, weights, create_graph=self.config.second_order)
            weights = weights - self.config.inner_rate * gradient
        return self.base_learner(weights, self.embed(self.network, profile, query)), divergence

    def embed(self, tables: Any, profile: Tensor, items: Tensor) -> Tensor:
        """[items, 8 numbers a feature]"""
        users, catalogue = tables.users, tables.items
        user = torch.cat([users.ids.weight[:1], *mean_per_field(users.fields, profile[None])], 1)
        fields = mean_per_field(catalogue.fields, self.network.item_fields[items])
        return torch.cat([user.expand(len(items), -1), catalogue.ids(catalogue.id_rows[items]), *fields], 1)

    def base_learner(self, weights: Tensor, inputs: Tensor) -> Tensor:
        widths = [inputs.shape[1], *self.config.hidden, 1]
        sizes = [
            size
            for layer in range(1, len(widths))
            for size in (widths[layer - 1] * widths[layer], widths[layer])
        ]
        parts = weights.split(sizes)
        for layer, (matrix, bias) in enumerate(zip(parts[::2], parts[1::2], strict=True)):
            inputs = (inputs.relu() if layer else inputs) @ matrix.view(-1, len(bias)) + bias
        return inputs[:, 0]

    def rehearse(self, inputs: Tensor, ratings: Tensor) -> list[Tensor]:
        """Section 4.1.1: a [coordinates, 4] matrix for each point."""
        weights, path = self.network.layers.start.detach(), []
        for _ in range(self.config.inner_steps + 1):
            weights = weights.detach().requires_grad_()
            error = ((self.base_learner(weights, inputs) - ratings) ** 2).mean()
            (gradient,) = torch.autograd.grad(error, weights)
            path.append(torch.stack([weights, gradient, gradient**2, error.expand(len(weights))], 1).detach())
            weights = weights - self.config.inner_rate * gradient
        return path

    def embed_path(self, path: list[Tensor]) -> Tensor:
        """Equation 2."""
        gru = self.modulator.path_learner
        reset_matrix, update_matrix, candidate_matrix = (
            torch.cat([gate.of_state, gate.of_point], 1).T for gate in (gru.reset, gru.update, gru.candidate)
        )
        state = path[0].new_zeros(len(path[0]), 4)
        for point in path:
            joined = torch.cat([state, point], 1)
            reset, update = (joined @ reset_matrix).sigmoid(), (joined @ update_matrix).sigmoid()
            candidate = (torch.cat([reset * state, point], 1) @ candidate_matrix).tanh()
            state = (1 - update) * state + update * candidate
        return self.modulator.path_embedding(gru.output(state)[:, 0])


def mean_per_field(embedding: Any, codes: Tensor) -> list[Tensor]:
    means = []
    for slots in embedding.slots_of_fields:
        values = codes[:, slots > 0]
        present = (values > 0)[..., None]
        means.append((embedding.table(values) * present).sum(1) / present.sum(1).clamp_min(1))
    return means


def student_t(embedding: Tensor, centroids: Tensor) -> Tensor:
    kernel = (1 + ((embedding - centroids) ** 2).sum(1)) ** -1
    return kernel / kernel.sum()

"""Starts item embeddings from factors of the ratings, so that a first gradient already shows a taste."""

import numpy as np
import torch
from scipy import sparse

from recsys_meta.data.episodes import TrainingData
from recsys_meta.methods.bias import damped_means
from recsys_meta.methods.layers import ItemEmbedding
from recsys_meta.methods.matrices import leading_directions

# As if each user, and each item, had this many more ratings at the mean.
USER_DAMPING = 5
ITEM_DAMPING = 10


def item_embedding(data: TrainingData, width: int, spread: float) -> ItemEmbedding:
    """`spread` is the factors' root mean square over the ratings. At 0 the start is random."""
    items = ItemEmbedding(data, width)
    if spread:
        known = items.id_rows.nonzero()[:, 0]
        items.ids.weight.data[items.id_rows[known]] += torch.from_numpy(_factors(data, width, spread))[known]
    return items


def _factors(data: TrainingData, width: int, spread: float) -> np.ndarray:
    residuals = data.ratings - data.ratings.mean()
    residuals -= damped_means(data.users, residuals, data.user_count, USER_DAMPING)[data.users]
    residuals /= np.sqrt(np.bincount(data.items) + ITEM_DAMPING)[data.items]
    matrix = sparse.csr_array((residuals, (data.users, data.items)), (data.user_count, data.item_count))
    factors = leading_directions(matrix, width, power=1)
    root_mean_square = np.sqrt(np.square(factors).mean(1)[data.items].mean())
    factors *= spread / (root_mean_square or 1)
    return factors.astype(np.float32)

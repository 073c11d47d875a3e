"""EASE (Steck, 2019): closed-form item-to-item weights between liked items. Ratings come from `bias`."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from scipy import linalg, sparse

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.episodes import Episodes, TrainingData
from recsys_meta.data.sparse import most_frequent
from recsys_meta.inference.model.classic import ClassicSteps
from recsys_meta.methods.bias import BiasConfig
from recsys_meta.methods.popular import Popular
from recsys_meta.methods.selection import ValidatedSetting

PENALTY = ValidatedSetting("penalty", (2.0, 0.5, 8.0), "top_ndcg")
FEWEST_LIKES = 25.0  # the ridge is a multiple of the top item's likes, or of this if it has fewer
TIE_BREAK = 1e-6  # the score of the most liked item, before any rating is known


class EaseConfig(BiasConfig):
    head: PositiveInt = 5_000  # the most liked items get weights; memory grows with the square of this
    # The ridge, in likes of the most liked item. By default it is chosen on validation users.
    penalty: PositiveFloat | None = None


class Ease(Popular):
    Config: ClassVar[type[EaseConfig]] = EaseConfig
    search_space: ClassVar[dict[str, list[Any]]] = {"penalty": [0.1, 0.5, 2.0, 8.0, 32.0]}

    @classmethod
    def choose_settings(cls, config: EaseConfig, data: TrainingData, validation: Episodes) -> EaseConfig:
        return PENALTY.settle(config, cls.fit, data, validation)

    @classmethod
    def fit(cls, config: Any, data: TrainingData) -> ClassicSteps:
        popular = super().fit(config, data)
        if not data.liked.any():
            return popular
        head = most_frequent(data.items[data.liked], config.head)
        places = np.full(data.item_count + 1, BLANK)
        places[head] = np.arange(len(head))
        assert popular.popularity is not None
        return replace(
            popular,
            popularity=TIE_BREAK * popular.popularity / popular.popularity.max(),
            head=head,
            places=places,
            weights=item_weights(data, head, PENALTY.of(config)),
            liked_from=np.array([data.scale.liked_from if data.scale else -np.inf], np.float32),
        )


def item_weights(data: TrainingData, head: np.ndarray, penalty: float) -> np.ndarray:
    """Each head item's ridge regression on all the others: [from, to], and a last row of zeros."""
    users, items = data.users[data.liked], data.items[data.liked]
    shape = data.user_count, data.item_count
    likes = sparse.csc_array((np.ones(len(users), np.float32), (users, items)), shape)[:, head]
    gram = (likes.T @ likes).toarray()
    gram[np.diag_indices_from(gram)] += penalty * max(gram.max(), FEWEST_LIKES)
    weights = linalg.inv(gram, overwrite_a=True, check_finite=False)
    weights /= -weights.diagonal()
    np.fill_diagonal(weights, 0)
    return np.pad(weights, [(0, 1), (0, 0)])

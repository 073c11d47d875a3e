"""Lists the most liked items, and takes its ratings from `bias`."""

from dataclasses import replace

import numpy as np

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.episodes import TrainingData
from recsys_meta.inference.model.classic import ClassicSteps
from recsys_meta.methods.base import Abilities
from recsys_meta.methods.bias import Bias, BiasConfig


class Popular(Bias):
    abilities = Abilities(ranks=True, places_items=False)

    @classmethod
    def fit(cls, config: BiasConfig, data: TrainingData) -> ClassicSteps:
        likes = np.bincount(data.items[data.liked], minlength=data.item_count + 1).astype(np.float32)
        likes[BLANK] = np.median(likes[:BLANK])  # an added item starts as a typical one
        return replace(super().fit(config, data), popularity=likes)

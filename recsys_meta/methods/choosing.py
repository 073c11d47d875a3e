"""Chooses a setting on validation users, and keeps the default where they are too few to tell."""

from collections.abc import Callable, Sequence
from typing import Literal, TypeVar

import numpy as np

from recsys_meta.data.episodes import Episodes, TrainingData
from recsys_meta.evaluation.scoring import score_episodes
from recsys_meta.inference.scorer import Scorer
from recsys_meta.inference.steps import Steps

Option = TypeVar("Option")

FEWEST_USERS = 20


def best_setting(
    options: Sequence[Option],
    steps_of: Callable[[Option], Steps],
    data: TrainingData,
    validation: Episodes,
    metric: Literal["rmse", "top_ndcg"],
) -> Option:
    """The option that gains most on the first, which is the default, less the gain's standard error."""
    if len(validation) < FEWEST_USERS:
        return options[0]
    ranking = metric == "top_ndcg"
    scorers = (Scorer.build(steps_of(option), data) for option in options)
    scores = np.array([score_episodes(scorer, validation, ranking=ranking)[metric] for scorer in scorers])
    gains = np.nan_to_num(scores - scores[0]) * (1 if ranking else -1)
    return options[np.argmax(gains.mean(1) - gains.std(1) / len(validation) ** 0.5)]

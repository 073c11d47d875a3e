"""Chooses a setting on validation users, and keeps the default where they are too few to tell."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np

from recsys_meta.data.episodes import Episodes, TrainingData
from recsys_meta.inference.model.runtime import Steps
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.methods.config import Config
from recsys_meta.metrics.per_user import score_episodes

AnyConfig = TypeVar("AnyConfig", bound=Config)

FEWEST_USERS = 20


@dataclass(frozen=True)
class ValidatedSetting:
    setting: str
    values: tuple[float, ...]  # the first is the default
    metric: Literal["rmse", "top_ndcg"]

    def of(self, config: Config) -> float:
        return getattr(config, self.setting) or self.values[0]

    def settle(
        self,
        config: AnyConfig,
        fit: Callable[[AnyConfig, TrainingData], Steps],
        data: TrainingData,
        validation: Episodes,
    ) -> AnyConfig:
        """Unless one is given, fill in the value that gains most on the default, less one standard error."""
        if getattr(config, self.setting):
            return config
        options = [config.model_copy(update={self.setting: value}) for value in self.values]
        if len(validation) < FEWEST_USERS:
            return options[0]
        ranking = self.metric == "top_ndcg"
        scorers = (Scorer.build(fit(option, data), data) for option in options)
        scores = np.array(
            [score_episodes(each, validation, ranking=ranking)[self.metric] for each in scorers]
        )
        gains = np.nan_to_num(scores - scores[0]) * (1 if ranking else -1)  # [options, users]
        standard_errors = gains.std(1) / len(validation) ** 0.5
        return options[int(np.argmax(gains.mean(1) - standard_errors))]

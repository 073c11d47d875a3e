"""Chooses a setting on validation users, and keeps the default where they are too few to tell."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np

from recsys_meta.data.episodes import Episodes, TrainingData
from recsys_meta.inference.model.runtime import Steps
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.methods.config import Config
from recsys_meta.metrics.backtest import Backtest
from recsys_meta.metrics.per_user import score_episodes

AnyConfig = TypeVar("AnyConfig", bound=Config)

FEWEST_USERS = 20


@dataclass(frozen=True)
class ValidatedSetting:
    setting: str
    values: tuple[float, ...]  # the first is the default
    metric: Literal["rmse", "top_ndcg", "new_items"]  # the last is a group of the backtest

    def of(self, config: Config) -> float:
        return getattr(config, self.setting) or self.values[0]

    def settle(
        self,
        config: AnyConfig,
        fit: Callable[[AnyConfig, TrainingData], Steps],
        data: TrainingData,
        validation: Episodes | Backtest,
    ) -> AnyConfig:
        """Unless one is given, fill in the value that gains most on the default, less one standard error."""
        if getattr(config, self.setting):
            return config
        options = [config.model_copy(update={self.setting: value}) for value in self.values]
        witnesses = self._witnesses(validation)
        if witnesses < FEWEST_USERS:
            return options[0]
        scores = np.array(
            [self._score(Scorer.build(fit(option, data), data), validation) for option in options]
        )
        gains = np.nan_to_num(scores - scores[0])  # [options, users]
        standard_errors = gains.std(1) / witnesses**0.5
        return options[int(np.argmax(gains.mean(1) - standard_errors))]

    def _witnesses(self, validation: Episodes | Backtest) -> int:
        """How many independent cases there are. Users who all took the same few items are not independent."""
        if isinstance(validation, Episodes):
            return len(validation)
        cases = validation.cases.get(self.metric, [])
        return min(len(cases), len({item for case in cases for item in case.hits}))

    def _score(self, scorer: Scorer, validation: Episodes | Backtest) -> np.ndarray:
        """[users]: higher is better."""
        if isinstance(validation, Backtest):
            return validation.score(scorer, [self.metric])[self.metric]
        if self.metric == "rmse":
            return -score_episodes(scorer, validation, ranking=False)["rmse"]
        return score_episodes(scorer, validation)[self.metric]

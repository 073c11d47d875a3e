"""The report of `tune`."""

from typing import Any

from recsys_meta.evaluation.method_specs import as_config
from recsys_meta.storage import Record


class Outcome(Record):
    figure: float  # lower is better
    metrics: dict[str, float]
    seconds: float


class Trial(Record):
    settings: dict[str, Any]  # those that were searched; none for the first trial
    outcome: Outcome | None  # None if it diverged


class Tuning(Record):
    method: str
    settings: dict[str, Any]  # the best trial's, with those that were fixed
    best: int  # its position
    trials: list[Trial]

    def as_toml(self) -> str:
        """A config for `train --config` and `compare --methods`."""
        return as_config(self.method, self.settings)

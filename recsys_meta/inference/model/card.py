"""What a stored model says about itself."""

from typing import Any

from recsys_meta.schema import Manifest
from recsys_meta.storage import Record


class EpochLog(Record):
    loss: float
    validation: float | None  # lower is better; None without validation users


class TrainingLog(Record):
    """Of the fit on the training period."""

    seconds: float
    device: str
    epochs: tuple[EpochLog, ...] = ()
    best_epoch: int = 0  # counted from 1; 0 for methods without epochs
    diagnostics: dict[str, Any] = {}  # such as the clusters' sizes and the shortcut's accuracy


class ModelCard(Record):
    method: str
    config: dict[str, Any]
    dataset: Manifest
    refitted: bool
    training: TrainingLog
    report: dict[str, Any]  # `evaluation.report.Report`, of the weights that saw only the training period

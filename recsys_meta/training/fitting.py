"""Fits any method to a dataset: on the training period, or again on everything."""

import hashlib
import time
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from recsys_meta import storage
from recsys_meta.data.dataset import Dataset
from recsys_meta.data.episodes import Episodes, TrainingData
from recsys_meta.data.features import MISSING
from recsys_meta.devices import choose_device
from recsys_meta.errors import UserError
from recsys_meta.inference.model.card import TrainingLog
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.meta.modulation import diagnose
from recsys_meta.methods import METHODS, load_method
from recsys_meta.methods.base import Classic
from recsys_meta.methods.config import Config
from recsys_meta.methods.network import Network
from recsys_meta.methods.torch_steps import TorchSteps
from recsys_meta.metrics.averages import means_of
from recsys_meta.metrics.per_user import residual_quantiles, score_episodes
from recsys_meta.schema import Period
from recsys_meta.training.loop import Loop, seeded

MOST_VALIDATION_USERS = 2_000  # scored after each epoch
MOST_INSPECTED_USERS = 256


@dataclass(frozen=True)
class Fitted:
    scorer: Scorer
    config: Config  # with whatever was chosen on validation users filled in
    log: TrainingLog
    network: Network | None = None


def fit(
    dataset: Dataset, method: str, config: Config, device: str = "auto", checkpoint: Path | None = None
) -> Fitted:
    """Learn from the training period. Validation users choose when to stop and give the residuals."""
    started = time.perf_counter()
    kind = load_method(method)
    place = choose_device(device)
    check_method(dataset, method)
    data = TrainingData.of(dataset)
    known_users = getattr(config, "known_users", False)
    validation = Episodes.of(dataset, Period.VALIDATION, data.user_vocabulary, known_users)
    validation = validation.at_most(MOST_VALIDATION_USERS)
    network = None
    of_epochs: dict[str, Any] = {}  # what only a network's log has
    if issubclass(kind, Classic):
        place = torch.device("cpu")
        config = kind.choose_settings(config, data, validation)
        scorer = Scorer.build(kind.fit(config, data), data)
    else:
        network, loop = _prepare(kind, config, data, place, checkpoint)
        validates = len(validation) >= network.fewest_validation_users
        validate = (lambda: _validation_figure(network, data, validation)) if validates else None
        loop.run(validate, label=f"Training {method}")
        network.choose_settings(dataset, data, validation)
        config = network.config
        scorer = Scorer.build(TorchSteps(network), data)
        diagnostics = _diagnostics(scorer, validation)
        of_epochs = {"epochs": loop.logs, "best_epoch": loop.best_epoch, "diagnostics": diagnostics}
    if data.scale:
        # Without validation users, training episodes give residuals that are a little too narrow.
        episodes = validation or Episodes.of(dataset, Period.TRAIN, data.user_vocabulary)
        scorer = _with_residuals(scorer, residual_quantiles(scorer, episodes.at_most(MOST_VALIDATION_USERS)))
    log = TrainingLog(seconds=time.perf_counter() - started, device=str(place), **of_epochs)
    return Fitted(scorer, config, log, network)


def refit(
    dataset: Dataset, method: str, fitted: Fitted, device: str = "auto", checkpoint: Path | None = None
) -> Scorer:
    """Learn from all ratings, with the settings that `fit` arrived at.

    A network that reads statistics goes on from its weights. Any other starts anew, for as many epochs.
    """
    kind = load_method(method)
    network = fitted.network
    data = TrainingData.of(dataset, through=Period.TEST)
    label = "Refitting on all ratings"
    if issubclass(kind, Classic):
        steps = kind.fit(fitted.config, data)
    elif network and network.continues:
        data = _in_vocabularies_of(fitted.scorer, data, dataset)
        network = network.continued(data)
        batches = network.batches(data, choose_device(device))
        Loop(network, batches, network.config, checkpoint).run(label=label)
        steps = TorchSteps(network)
    else:
        network, loop = _prepare(kind, fitted.config, data, choose_device(device), checkpoint)
        loop.run(epochs=fitted.log.best_epoch, label=label)
        steps = TorchSteps(network)
    scorer = Scorer.build(steps, data)
    return _with_residuals(scorer, fitted.scorer.codebook.residuals)


def run_name(dataset: Dataset, method: str, config: Config) -> str:
    """Names a run's checkpoints. It changes with the data, the settings and the library's code."""
    key = f"{dataset.manifest.hash} {config.model_dump_json()} {_code_digest()}"
    return f"{method}-{hashlib.sha256(key.encode()).hexdigest()[:16]}"


@cache
def _code_digest() -> str:
    return " ".join(map(storage.digest, sorted(Path(storage.__file__).parent.rglob("*.py"))))


def check_method(dataset: Dataset, method: str) -> None:
    if dataset.manifest.scale is None and not load_method(method).abilities.ranks:
        able = ", ".join(name for name in METHODS if load_method(name).abilities.ranks)
        raise UserError(f"{method} predicts ratings, and this dataset has only likes: use {able}", "method")


def _in_vocabularies_of(scorer: Scorer, data: TrainingData, dataset: Dataset) -> TrainingData:
    """The data, with its items' and users' fields coded as the scorer's weights expect them."""
    items = scorer.codebook.item_vocabulary
    users = scorer.codebook.user_vocabulary
    blank_row = np.full(items.slots, MISSING)
    return replace(
        data,
        item_vocabulary=items,
        user_vocabulary=users,
        item_fields=np.vstack([items.encode_table(dataset.items), blank_row]),
        profiles=users.encode_table(dataset.users),
    )


def _prepare(
    kind: Any, config: Any, data: TrainingData, device: torch.device, checkpoint: Path | None
) -> tuple[Network, Loop]:
    with seeded(config.seed, device):
        network = kind(config, data).to(device)
    return network, Loop(network, network.batches(data, device), config, checkpoint)


def _validation_figure(network: Network, data: TrainingData, validation: Episodes) -> float:
    scorer = Scorer.build(TorchSteps(network), data)
    per_user = score_episodes(scorer, validation, ranking=network.abilities.ranks)
    return network.validation_figure(means_of(per_user))


def _diagnostics(scorer: Scorer, validation: Episodes) -> dict[str, Any]:
    if not len(validation) or not isinstance(scorer.steps, TorchSteps):
        return {}
    support = validation.at_most(MOST_INSPECTED_USERS).support
    seen = scorer.steps.inspect(support, scorer.items.vectors[support.items])
    return diagnose({name: torch.from_numpy(array) for name, array in seen.items()})


def _with_residuals(scorer: Scorer, residuals: tuple[float, ...]) -> Scorer:
    return replace(scorer, codebook=scorer.codebook.model_copy(update={"residuals": residuals}))

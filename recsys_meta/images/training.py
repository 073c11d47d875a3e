"""From image sets to a model, with the weights that did best on the validation classes."""

import hashlib
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from recsys_meta.devices import choose_device
from recsys_meta.errors import NotFoundError
from recsys_meta.images.config import PRESET_EXCEPTIONS, PRESETS, ImageConfig
from recsys_meta.images.methods import DEFAULT_METHOD, load_method
from recsys_meta.images.methods.base import Learner
from recsys_meta.images.model import ImageCard, ImageModel, TrainingSet
from recsys_meta.images.scoring import score
from recsys_meta.images.sets import load_sets, split_classes
from recsys_meta.images.tasks import TaskBatches, TaskSampler
from recsys_meta.inference.model.card import TrainingLog
from recsys_meta.training.loop import Loop, seeded


def configure(method: str, preset: str, settings: dict[str, Any]) -> ImageConfig:
    if preset not in PRESETS:
        raise NotFoundError(f"unknown preset {preset!r}: choose from {', '.join(PRESETS)}")
    kind = load_method(method).Config
    own = {key: value for key, value in PRESETS[preset].items() if key in kind.model_fields}
    return kind.of(own | PRESET_EXCEPTIONS.get((preset, method), {}) | settings)


def train(
    sources: Sequence[str | Path],
    method: str = DEFAULT_METHOD,
    *,
    preset: str = "photos",
    device: str = "auto",
    cache: Path | None = None,
    **settings: Any,
) -> ImageModel:
    """Several sources make a mixture. `cache` keeps decoded images, and lets an interrupted run go on."""
    return train_configured(sources, method, configure(method, preset, settings), device, cache)


def train_configured(
    sources: Sequence[str | Path], method: str, config: ImageConfig, device: str, cache: Path | None
) -> ImageModel:
    """`train`, with settings that may have any name: CTML has one called `sources`."""
    paths, chosen = [Path(source).resolve() for source in sources], choose_device(device)
    sets = load_sets(paths, config.size, config.grey, cache)
    split = split_classes(sets, config.split, config.ways)
    training, validation, _ = (TaskSampler(part, config, chosen) for part in split)  # each checks its classes
    trained_on = {
        name: TrainingSet(
            source=path, seen={each.name: each.digest for each in split.train[name] + split.validation[name]}
        )
        for name, path in zip(sets, paths, strict=True)
    }
    run = hashlib.sha256(f"{method} {config.model_dump_json()} {trained_on}".encode()).hexdigest()[:16]
    kind, started = load_method(method), time.perf_counter()
    first, second = (cache and cache / f"{run}.{stage}.checkpoint" for stage in ("teacher", "learner"))
    teacher = _fit(kind.Teacher, training, validation, first)[0] if kind.Teacher else None
    learner, loop = _fit(kind, training, validation, second, teacher)
    for checkpoint in filter(None, (first, second)):
        checkpoint.unlink(missing_ok=True)
    log = TrainingLog(
        seconds=time.perf_counter() - started,
        device=torch.cuda.get_device_name(chosen) if chosen.type == "cuda" else "cpu",
        epochs=tuple(loop.logs),
        best_epoch=loop.best_epoch,
    )
    card = ImageCard(
        method=method,
        config=config.model_dump(mode="json"),
        sets=trained_on,
        training_classes=training.class_count,
        training=log,
    )
    return ImageModel(card, learner)


def _fit(
    kind: type[Learner],
    training: TaskSampler,
    validation: TaskSampler,
    checkpoint: Path | None,
    teacher: Learner | None = None,
) -> tuple[Learner, Loop]:
    """Validation covers every set from the first epoch, so that figures compare across injections."""
    config = training.config
    with seeded(config.seed + bool(teacher), training.device):
        learner = kind(config, training.class_count).to(training.device)
    if teacher:
        learner.learn_from(teacher)
    loop = Loop(learner, TaskBatches(training), config, checkpoint)
    loop.run(lambda: 1 - score(learner, validation, config.validation_tasks, learner.mode).accuracies.mean())
    return learner, loop

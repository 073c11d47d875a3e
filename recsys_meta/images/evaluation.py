"""A model's accuracy on classes that took no part in training or in choosing its weights."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from recsys_meta.errors import UserError
from recsys_meta.images.methods.base import Learner, Mode
from recsys_meta.images.model import ImageModel
from recsys_meta.images.scoring import batch_size, fixed_tasks, score
from recsys_meta.images.sets import ImageSets, load_sets
from recsys_meta.images.tasks import TaskSampler
from recsys_meta.meta.modulation import diagnose
from recsys_meta.meta.routing import sharpness
from recsys_meta.metrics.averages import Interval, bootstrap
from recsys_meta.storage import Record

FEWEST_TASKS = 600
INSPECTED_TASKS = 48  # of each set
INSPECTED_NUMBERS = 8192  # of a path's point or an embedding, evenly spaced: enough for a picture


class Result(Record):
    accuracy: Interval  # over the tasks of all sets
    by_set: dict[str, Interval]
    milliseconds_per_task: float


class Routing(Record):
    sharpness: float  # the mean row maximum, which is 1 for a permutation
    distinct: int  # among the inspected tasks, once rounded; 1 if the task makes no difference
    # The share of channels that two tasks route differently, if they are of one set and if they are of two.
    within_sets: float
    between_sets: float | None


class ImageReport(Record):
    ways: int
    shots: int
    queries: int
    tasks: int  # of each set
    classes: dict[str, int]  # the unseen ones, by set
    results: dict[str, Result]  # the method as it was trained comes first, then other ways to run it
    routing: Routing | None  # MRM's
    clusters: dict[str, Any]  # CTML's: how far tasks differ in them, and how well the shortcut guesses


def unseen_tasks(
    model: ImageModel, sources: Sequence[str | Path] = (), cache: Path | None = None
) -> TaskSampler:
    """By default from the sets that the model was trained on. A seen class is known by name or by content."""
    config, trained_on = model.learner.config, model.card.sets
    paths = list(map(Path, sources)) or [each.source for each in trained_on.values()]
    digests = {digest for each in trained_on.values() for digest in each.seen.values()}
    unseen: ImageSets = {}
    for name, classes in load_sets(paths, config.size, config.grey, cache).items():
        names = trained_on[name].seen if name in trained_on else {}
        unseen[name] = [each for each in classes if each.name not in names and each.digest not in digests]
    return TaskSampler(unseen, config, model.learner.device)


def evaluate(model: ImageModel, sampler: TaskSampler, tasks: int = 1000) -> ImageReport:
    if tasks < FEWEST_TASKS:
        raise UserError(f"{tasks} tasks give too rough a figure: use at least {FEWEST_TASKS}")
    learner, config, results = model.learner, model.learner.config, {}
    for suffix, mode in _modes(learner).items():
        accuracies, seconds = score(learner, sampler, tasks, mode)
        results[model.card.method + suffix] = Result(
            accuracy=bootstrap(accuracies.reshape(1, -1))[0],
            by_set=dict(zip(sampler.names, bootstrap(accuracies), strict=True)),
            milliseconds_per_task=1000 * seconds,
        )
    seen = trace_paths(learner, sampler)
    return ImageReport(
        ways=config.ways,
        shots=config.shots,
        queries=config.queries,
        tasks=tasks,
        classes=dict(zip(sampler.names, sampler.owners.bincount().tolist(), strict=True)),
        results=results,
        routing=describe_routing(seen["routing"]) if "routing" in seen else None,
        clusters=diagnose({name: values.flatten(0, 1) for name, values in seen.items()}),
    )


@torch.no_grad()
def trace_paths(learner: Learner, sampler: TaskSampler) -> dict[str, torch.Tensor]:
    """`Learner.inspect` on some tasks of each set: [sets, tasks, ...]."""
    sets = range(len(sampler.names))
    batches = [
        {name: _thinned(values) for name, values in learner.inspect(tasks.support).items()}
        for number in sets
        for tasks in fixed_tasks(sampler, number, INSPECTED_TASKS, batch_size(learner))
    ]
    return {
        name: torch.cat([each[name] for each in batches]).unflatten(0, (len(sets), -1)) for name in batches[0]
    }


def describe_routing(matrices: torch.Tensor) -> Routing:
    """matrices [sets, tasks, channels, channels]"""
    sources = matrices.argmax(3).flatten(0, 1)
    first, second = torch.triu_indices(len(sources), len(sources), 1)
    differences = (sources[first] != sources[second]).double().mean(1)
    same_set = first // matrices.shape[1] == second // matrices.shape[1]
    return Routing(
        sharpness=sharpness(matrices).mean().item(),
        distinct=len(sources.unique(dim=0)),
        within_sets=differences[same_set].mean().item(),
        between_sets=None if same_set.all() else differences[~same_set].mean().item(),
    )


def _thinned(values: torch.Tensor) -> torch.Tensor:
    return values[..., :: 1 + values.shape[-1] // INSPECTED_NUMBERS].to("cpu", copy=True)


def _modes(learner: Learner) -> dict[str, Mode]:
    modes = {"": learner.mode}
    if learner.has_shortcut:
        modes[", shortcut"] = learner.mode._replace(shortcut=True)
    if not learner.mode.alone:
        modes[", each image alone"] = Mode(alone=True)
    return modes

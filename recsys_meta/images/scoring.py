"""A learner's accuracy on tasks from unseen classes. The tasks are the same for every method and seed."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from recsys_meta.images.methods.base import Learner, Mode, by_class
from recsys_meta.images.tasks import Tasks, TaskSampler
from recsys_meta.training.loop import seeded

TASKS_PER_DRAW = 50
CPU_NUMBERS = 2**23  # in the largest tensor of a batch
GPU_SHARE = 160  # bytes of a GPU's memory for each such number
WEIGHT_COPIES = 24  # in a learning path


class Scores(NamedTuple):
    accuracies: np.ndarray  # [sets, tasks]
    seconds_per_task: float  # to adapt and classify, in batches


def fixed_tasks(sampler: TaskSampler, set_number: int, count: int, batch_size: int) -> Iterator[Tasks]:
    """The first `count` tasks of a set. How they are batched does not change them."""
    for done in range(0, count, TASKS_PER_DRAW):
        with seeded(done * len(sampler.names) + set_number, sampler.device):
            drawn = sampler.draw(torch.full((TASKS_PER_DRAW,), set_number, device=sampler.device))
        yield from map(Tasks, *(part[: count - done].split(batch_size) for part in drawn))


@torch.no_grad()
def score(learner: Learner, sampler: TaskSampler, count: int, mode: Mode) -> Scores:
    """On `count` tasks of each set."""
    ways = torch.arange(learner.config.ways, device=sampler.device)
    accuracies, seconds = [], []
    for set_number in range(len(sampler.names)):
        for tasks in fixed_tasks(sampler, set_number, count, batch_size(learner)):
            started = time.perf_counter()
            logits = learner.adapt(tasks.support, mode).classify(tasks.query.flatten(1, 2))
            accuracies += (by_class(logits).argmax(3) == ways[:, None]).double().mean((1, 2)).tolist()
            seconds.append((time.perf_counter() - started) / len(logits))
    return Scores(np.reshape(accuracies, (-1, count)), float(np.median(seconds)))


def batch_size(learner: Learner) -> int:
    """Of tasks, outside training. A GPU needs many to be busy; a CPU is quickest within its cache."""
    config, backbone = learner.config, learner.backbone
    activations = config.ways * (config.shots + config.queries) * config.size**2 * backbone.widths[0]
    per_task = activations + WEIGHT_COPIES * len(backbone.start)
    room = CPU_NUMBERS
    if learner.device.type == "cuda":
        room = torch.cuda.get_device_properties(learner.device).total_memory // GPU_SHARE
    return max(1, room // per_task)

"""Whether CTML's clusters and MRM's routings follow a task's source, and whether that pays, on a CPU."""

import hashlib
from itertools import permutations
from pathlib import Path
from typing import Any

import torch
from sklearn.metrics import adjusted_mutual_info_score
from torch import Tensor

from benchmarks.clusters import Figures
from benchmarks.harness import print_runs
from recsys_meta import storage
from recsys_meta.evaluation.method_specs import read_method_specs, read_settings
from recsys_meta.images.evaluation import FEWEST_TASKS, describe_routing, trace_paths, unseen_tasks
from recsys_meta.images.methods import load_method
from recsys_meta.images.methods.base import Learner
from recsys_meta.images.model import ImageModel
from recsys_meta.images.scoring import score
from recsys_meta.images.tasks import TaskSampler
from recsys_meta.images.training import train
from recsys_meta.images.transforms import jigsaw
from recsys_meta.training.loop import seeded

# Each method takes those that it has.
SMALL = {
    "size": 28,
    "shift": 2,
    "channels": 16,
    "strided": True,
    "task_width": 32,
    "queries": 5,
    "training_queries": 3,
    "batch_size": 8,
    "learning_rate": 5e-3,
    "inner_steps": 1,
    "inner_rate": 0.3,
    "epochs": 3,
    "epoch_steps": 500,
}
TASKS_PER_SHUFFLE = 12


def main(
    sources: list[Path],
    methods: str = "maml,mmaml,ctml,mrm-gb,mrm-gb:route_by=source",
    preset: str = "photos",
    set: list[str] = [],  # noqa: B006
    seeds: int = 3,
    keep: Path = Path(".recsys/studies"),
    device: str = "auto",
) -> None:
    """METHODS are as for `compare`, and SET changes a setting of all. Runs in KEEP are not made again."""
    runs: dict[str, list[dict[str, float]]] = {}
    for seed in range(seeds):
        for label, method, own in read_method_specs(methods):
            known = load_method(method).Config.model_fields
            settings = {key: SMALL[key] for key in SMALL if key in known} | read_settings(set) | own
            figures = _run(sources, method, preset, settings | {"seed": seed}, keep, device)
            runs.setdefault(label, []).append(figures.by_name)
    print_runs(f"Test classes of {', '.join(each.name for each in sources)}, over {seeds} seeds", runs)


def measure(model: ImageModel, sampler: TaskSampler) -> Figures:
    """A task's source is its set or, with `jigsaw`, its shuffle."""
    learner = model.learner
    found = {"accuracy": score(learner, sampler, FEWEST_TASKS, learner.mode).accuracies.mean()}
    for number, epoch in enumerate(model.card.training.epochs, 1):
        found[f"validation {number}"] = 1 - (epoch.validation or 0)
    if learner.has_shortcut:
        mode = learner.mode._replace(shortcut=True)
        found["shortcut's accuracy"] = score(learner, sampler, FEWEST_TASKS, mode).accuracies.mean()
    seen = _by_shuffle(learner, sampler) if learner.config.jigsaw else trace_paths(learner, sampler)
    for name in ("feature", "path"):
        if (shares := seen.get(f"{name}_assignment")) is not None:
            sources = torch.arange(len(shares)).repeat_interleave(shares.shape[1])
            found[f"{name} AMI"] = adjusted_mutual_info_score(sources, shares.argmax(2).flatten())
    if "routing" in seen:
        found |= describe_routing(seen["routing"]).model_dump(exclude_none=True)
    return Figures(by_name=found)


def _run(
    sources: list[Path], method: str, preset: str, settings: dict[str, Any], keep: Path, device: str
) -> Figures:
    key = ascii(([each.name for each in sources], preset, sorted(settings.items())))
    folder, cache = keep / f"{method}-{hashlib.sha256(key.encode()).hexdigest()[:16]}", keep / "cache"
    if not folder.exists():
        model = train(sources, method, preset=preset, device=device, cache=cache, **settings)
        figures = measure(model, unseen_tasks(model, cache=cache))
        with storage.writing(folder, "run") as draft:
            (draft / "result.json").write_text(figures.model_dump_json(), "utf-8")
    return storage.read_json(folder / "result.json", Figures)


@torch.no_grad()
def _by_shuffle(learner: Learner, sampler: TaskSampler) -> dict[str, Tensor]:
    """`Learner.inspect` on tasks of each shuffle: [24, tasks, ...]. The sampler stops shuffling."""
    sampler.config, seen = sampler.config.model_copy(update={"jigsaw": False}), []
    first_set = torch.zeros(TASKS_PER_SHUFFLE, dtype=torch.long, device=sampler.device)
    with seeded(0, sampler.device):
        for order in torch.tensor(list(permutations(range(4))), device=sampler.device):
            support = jigsaw(sampler.draw(first_set).support, order.expand(TASKS_PER_SHUFFLE, -1))
            seen.append(learner.inspect(support))
    return {name: torch.stack([each[name] for each in seen]).cpu() for name in seen[0]}

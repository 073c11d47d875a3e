"""MAML on a batch of tasks against a loop over them, and the modulators' sizes."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.harness import print_table, race
from recsys_meta.devices import choose_device
from recsys_meta.images.methods import load_method
from recsys_meta.images.methods.maml import Maml, MamlConfig
from recsys_meta.images.tasks import Tasks
from recsys_meta.images.training import configure
from recsys_meta.meta.inner_loop import unflatten
from recsys_meta.training.cuda_graphs import GraphedStep

MODULATORS = {
    "mrm-gb": "routers",
    "mrm-gs": "routers",
    "mmaml": "heads",
    "l2f": "attenuator",
    "hsml": "gate",
    "ctml": "modulator",
}
WIDTHS = 8, 16, 32, 64, 128


class LoopedMaml(Maml):
    """MAML on Conv-4 as it is usually written: a task at a time, with PyTorch's own layers."""

    def forward(self, tasks: Tasks) -> Tensor:
        parts = [part[0] for part in unflatten(self.shared_start(1), self.shapes)]
        start = [part.permute(0, 3, 1, 2) if part.ndim == 4 else part for part in parts]
        losses = []
        for support, query in zip(tasks.support, tasks.query, strict=True):
            weights = start
            for _ in range(self.config.inner_steps):
                gradients = torch.autograd.grad(self.loss(weights, support), weights, create_graph=True)
                weights = [
                    weight.add(gradient, alpha=-self.config.inner_rate)
                    for weight, gradient in zip(weights, gradients, strict=True)
                ]
            losses.append(self.loss(weights, query))
        return torch.stack(losses).mean()

    def loss(self, weights: list[Tensor], images: Tensor) -> Tensor:
        hidden, (ways, count) = images.flatten(0, 1), images.shape[:2]
        for kernel, scale, shift in zip(weights[:-2:3], weights[1:-2:3], weights[2:-2:3], strict=True):
            hidden = functional.conv2d(hidden, kernel, stride=2 if self.config.strided else 1, padding=1)
            hidden = functional.batch_norm(hidden, None, None, scale, shift, training=True)
            hidden = (hidden if self.config.strided else functional.max_pool2d(hidden, 2)).relu()
        labels = torch.arange(ways * count, device=images.device) // count
        return functional.cross_entropy(functional.linear(hidden.flatten(1), *weights[-2:]), labels)


def main(rounds: int = 5, device: str = "auto") -> None:
    chosen = choose_device(device)
    rows = [row for preset in ("characters", "photos") for row in _step_times(preset, chosen, rounds)]
    name = torch.cuda.get_device_name(chosen) if chosen.type == "cuda" else "the CPU"
    header = ["preset", "run as", "batched", "loop over tasks", "ratio"]
    print_table(f"Milliseconds for a training step of MAML on {name}", header, rows)
    sizes = [[method, *(_modulator_size(method, width) for width in WIDTHS)] for method in MODULATORS]
    print_table("Parameters of the modulator, by Conv-4's channels", ["method", *map(str, WIDTHS)], sizes)


def _step_times(preset: str, device: torch.device, rounds: int) -> list[list[str | float]]:
    config, rows = configure("maml", preset, {}), list[list[str | float]]()
    assert isinstance(config, MamlConfig)
    support, query = (
        torch.rand(
            config.batch_size, config.ways, count, config.colours, config.size, config.size, device=device
        )
        for count in (config.shots, config.training_queries)
    )
    tasks = Tasks(support, query, torch.zeros(support.shape[:2], device=device))
    for graphed in (False, True) if device.type == "cuda" else (False,):
        steps = {
            kind.__name__: _stepper(kind(config, 0).to(device), tasks, graphed) for kind in (Maml, LoopedMaml)
        }
        batched, looped = (1000 * seconds for seconds in race(steps, rounds).values())
        label = f"{preset}, {config.batch_size} tasks"
        rows.append([label, "CUDA graph" if graphed else "eager", batched, looped, looped / batched])
    return rows


def _stepper(learner: nn.Module, tasks: Tasks, graphed: bool) -> Callable[[], float]:
    optimiser = torch.optim.Adam(learner.parameters(), fused=True, capturable=tasks.query.is_cuda)

    def step(batch: Tasks) -> Tensor:
        optimiser.zero_grad()
        (loss := learner(batch)).backward()
        optimiser.step()
        return loss.detach()

    run = GraphedStep(step) if graphed else step
    for _ in range(3 * graphed):  # until the graph is captured
        run(tasks)
    return lambda: run(tasks).item()


def _modulator_size(method: str, channels: int) -> int:
    """Without the image encoder."""
    with torch.device("meta"):
        learner = load_method(method)(configure(method, "photos", {"channels": channels}), 0)
    return sum(weight.numel() for weight in learner.get_submodule(MODULATORS[method]).parameters())

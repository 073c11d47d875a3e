"""The one training loop: for every recommender and every image method, on any device."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import get_ema_multi_avg_fn

from recsys_meta.devices import mean_over_processes, process_count, process_rank
from recsys_meta.errors import DivergedError
from recsys_meta.inference.model.card import EpochLog
from recsys_meta.methods.config import LoopConfig
from recsys_meta.methods.network import Batches
from recsys_meta.progress import console, progress_bar
from recsys_meta.training.checkpoints import load_checkpoint, save_checkpoint
from recsys_meta.training.cuda_graphs import GraphedStep

CHECKPOINT_SECONDS = 5.0  # the least time between two checkpoints
STEPS_BETWEEN_CHECKS = 25  # reading the loss makes the host wait for a GPU
EXPLODED = 1e6  # a loss that no method comes near while it learns
EPOCH_SEED_STRIDE = 100_003  # large, so that runs with nearby seeds share no epoch


class Loop:
    """Trains a module whose `forward` maps a batch to its loss, and which is on its device already.

    A module may have a method `parameter_groups()`, which gives the optimiser's groups, and an attribute
    `fewest_epochs`: the weights of no earlier epoch are kept, however well they validate.
    """

    def __init__(
        self, module: nn.Module, batches: Batches, config: LoopConfig, checkpoint: Path | None = None
    ) -> None:
        self.module = module
        self.batches = batches
        self.config = config
        self.checkpoint = checkpoint
        self.weights = dict(module.named_parameters())
        self.device = next(module.parameters()).device
        self.optimiser = _optimiser(module, config, self.device)
        self.peak_rates = [float(group["lr"]) for group in self.optimiser.param_groups]
        self.average = _copy(self.weights) if config.averaging else {}
        self.best: dict[str, Tensor] = {}
        self.logs: list[EpochLog] = []

        self._loss: Callable[[Any], Tensor] = module
        if process_count() > 1:
            self._loss = DistributedDataParallel(module, find_unused_parameters=True)
        graphed = self.device.type == "cuda" and process_count() == 1
        self.step: Callable[[Any], Tensor] = GraphedStep(self._step) if graphed else self._step

    @property
    def best_epoch(self) -> int:
        """Counted from 1. Without validation it is the latest."""
        first = getattr(self.module, "fewest_epochs", 1)
        figures = [log.validation for log in self.logs[first - 1 :] if log.validation is not None]
        return first + figures.index(min(figures)) if figures else len(self.logs)

    def run(
        self, validate: Callable[[], float] | None = None, epochs: int | None = None, label: str = "Training"
    ) -> None:
        """Leave the module in evaluation mode, with the weights for which `validate` was lowest.

        `epochs` stops the run part of the way through the configured schedule.
        """
        epochs = epochs or self.config.epochs
        self._resume()
        saved_at = time.monotonic()
        with progress_bar(label, epochs * self.batches.steps) as update:
            while len(self.logs) < epochs and not self._out_of_patience():
                loss = self._epoch(len(self.logs), update)
                self._review(loss, validate)
                update(description=f"{label}: epoch {len(self.logs)}, loss {loss:.4f}")
                ended = len(self.logs) == epochs or self._out_of_patience()
                if ended or time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
                    self._save()
                    saved_at = time.monotonic()
        self.module.load_state_dict(self.best)
        self.module.eval().zero_grad()

    def _out_of_patience(self) -> bool:
        return len(self.logs) - self.best_epoch >= (self.config.patience or math.inf)

    def _epoch(self, number: int, update: Callable[..., None]) -> float:
        self.module.train()
        total = torch.zeros((), device=self.device)
        steps = self.batches.steps
        # Seeding each epoch makes a resumed run equal to an unbroken one.
        with seeded(self.config.seed + EPOCH_SEED_STRIDE * (number + 1), self.device):
            for count, batch in enumerate(self.batches.epoch(number), 1):
                done = number * steps + count
                self._schedule((done - 1) / (self.config.epochs * steps))
                total += self.step(batch)
                self._update_average(done)
                if count % STEPS_BETWEEN_CHECKS == 0 or count == steps:
                    loss = mean_over_processes(total) / count
                    self._check("loss", loss)
                    update(completed=done)
        return loss

    def _step(self, batch: Any) -> Tensor:
        self.optimiser.zero_grad()
        loss = self._loss(batch)
        loss.backward()
        if self.config.gradient_clip:
            nn.utils.clip_grad_norm_(self.weights.values(), self.config.gradient_clip)
        self.optimiser.step()
        return loss.detach()

    def _schedule(self, progress: float) -> None:
        if self.config.decay:
            for group, peak in zip(self.optimiser.param_groups, self.peak_rates, strict=True):
                group["lr"].fill_(peak * (1 - progress))

    @torch.no_grad()
    def _update_average(self, steps_done: int) -> None:
        if self.average:
            # At first the new weights count for more, so that the random start is soon forgotten.
            new_share = max(1 - self.config.averaging, 2 / (1 + steps_done))
            update = get_ema_multi_avg_fn(decay=1 - new_share)
            update(list(self.average.values()), list(self.weights.values()), steps_done)

    def _review(self, loss: float, validate: Callable[[], float] | None) -> None:
        """Log the epoch, and keep its weights if they are the best so far."""
        # With averaging, the average is what is validated and kept. Training goes on from the latest weights.
        latest = _copy(self.weights) if self.average else {}
        self.module.eval().load_state_dict(self.average, strict=False)
        figure = None
        if validate:
            # Processes must agree on when to stop, whatever their rounding.
            figure = mean_over_processes(torch.tensor(validate(), dtype=torch.float64, device=self.device))
            self._check("validation figure", figure)
        self.logs.append(EpochLog(loss=loss, validation=figure))
        if self.best_epoch == len(self.logs):
            self.best = _copy(self.module.state_dict())
        self.module.load_state_dict(latest, strict=False)

    def _check(self, name: str, value: float) -> None:
        if not abs(value) < EXPLODED:
            raise DivergedError(
                f"training diverged in epoch {len(self.logs) + 1}: the {name} became {value:.3g}. "
                f"Try a learning_rate below {self.config.learning_rate:g}"
            )

    def _save(self) -> None:
        if not self.checkpoint or process_rank() > 0:
            return
        parts = {"module": self.module.state_dict(), "average": self.average, "best": self.best}
        for index, moments in self.optimiser.state_dict()["state"].items():
            parts[f"optimiser.{index}"] = moments
        try:
            save_checkpoint(self.checkpoint, parts, self.logs)
        except OSError as error:  # a full disk need not end the run
            console.print(f"No checkpoint of epoch {len(self.logs)} was written: {error.strerror}.")

    def _resume(self) -> None:
        if not (self.checkpoint and self.checkpoint.exists()):
            return
        parts, self.logs = load_checkpoint(self.checkpoint)
        self.module.load_state_dict(parts.pop("module"))
        self.best = parts.pop("best")
        average = parts.pop("average", {})
        self.average = {name: average[name].to(self.device) for name in self.average}
        moments = {int(part.removeprefix("optimiser.")): state for part, state in parts.items()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        console.print(f"Resuming after epoch {len(self.logs)}.")


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch inside the block, and give the caller's random state back after it."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        yield


def _optimiser(module: nn.Module, config: LoopConfig, device: torch.device) -> torch.optim.AdamW:
    own_groups = getattr(module, "parameter_groups", lambda: [{"params": module.parameters()}])
    # A rate held in a tensor can change between replays of a CUDA graph.
    groups = [
        group | {"lr": torch.tensor(group.get("lr", config.learning_rate), device=device)}
        for group in own_groups()
    ]
    return torch.optim.AdamW(
        groups, weight_decay=config.weight_decay, fused=True, capturable=device.type == "cuda"
    )


def _copy(tensors: dict[str, Any]) -> dict[str, Tensor]:
    return {name: tensor.detach().clone() for name, tensor in tensors.items()}

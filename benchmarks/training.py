"""CTML's training speed, batched against one user a step, and the time that the default model takes."""

import tempfile
import time

import torch

from benchmarks import workloads
from benchmarks.harness import print_table, race
from benchmarks.one_user_ctml import OneUserCtml
from recsys_meta.data.dataset import Dataset
from recsys_meta.data.episodes import TrainingData
from recsys_meta.devices import choose_device
from recsys_meta.meta.spreading import AS_PUBLISHED
from recsys_meta.methods import DEFAULT_METHOD
from recsys_meta.methods.ctml import Ctml, CtmlConfig
from recsys_meta.methods.episode_batches import EpisodeBatches
from recsys_meta.training.loop import Loop
from recsys_meta.training.pipeline import train

PAPER_EPOCHS, PAPER_RATE, PAPER_WIDTH = 20, 5e-5, 256
SINGLE_USERS, BATCHES = 40, 10  # in each timed round


def main(
    size: str = "ml-1m",
    batch_size: int = CtmlConfig().batch_size,
    device: str = "auto",
    fuse_gru: bool = False,
    second_order: bool = False,
    default_model: bool = True,
) -> None:
    """Both versions see the same query ratings and treat the rehearsal as a constant."""
    dataset, place = workloads.dataset(size), choose_device(device)
    data = TrainingData.of(dataset)
    config = CtmlConfig(
        batch_size=batch_size, epoch_size=BATCHES * batch_size, fuse_gru=fuse_gru, second_order=second_order
    ).model_copy(update=AS_PUBLISHED | {"task_width": PAPER_WIDTH})
    network, single = Ctml(config, data).to(place), OneUserCtml(Ctml(config, data).to(place))
    episodes = EpisodeBatches(data, config, place)
    loop = Loop(network, episodes, config)
    optimiser = torch.optim.Adam(single.network.parameters(), PAPER_RATE)

    def batched() -> float:
        return float(sum(loop.step(batch) for batch in episodes.epoch(0)))

    def one_by_one() -> float:
        support, query, truth = episodes.draw(episodes.users[:SINGLE_USERS])
        for user in zip(support.profile, support.items, support.ratings, query, truth, strict=True):
            optimiser.zero_grad()
            loss = single.loss(*user)
            loss.backward()
            optimiser.step()
        return loss.item()

    seconds = race({"one": one_by_one, "batched": batched}, rounds=5)
    slow, fast = SINGLE_USERS / seconds["one"], BATCHES * batch_size / seconds["batched"]
    rows = [["one user a step", slow, 1], [f"batches of {batch_size}", fast, fast / slow]]
    print_table(f"Training ctml on {size}, {place}", ["Version", "Users a second", "Ratio"], rows)
    if default_model:
        time_default_model(dataset, device, slow)


def time_default_model(dataset: Dataset, device: str, users_a_second: float) -> None:
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        train(dataset, refit=False, device=device).save(folder)
    taken, paper = (
        time.perf_counter() - started,
        PAPER_EPOCHS * dataset.manifest.episodes["train"] / users_a_second,
    )
    rows = [
        [f"one-user ctml, {PAPER_EPOCHS} epochs (extrapolated)", paper, 1],
        [DEFAULT_METHOD, taken, paper / taken],
    ]
    print_table("From a dataset to a saved model, without the refit", ["Method", "Seconds", "Ratio"], rows)

import pytest
import torch
from torch import nn

from recsys_meta.errors import DivergedError, UserError
from recsys_meta.methods.config import LoopConfig
from recsys_meta.training.loop import Loop


class Line(nn.Module):
    def __init__(self):
        super().__init__()
        self.slope = nn.Parameter(torch.zeros(1))

    def forward(self, batch):
        inputs, targets = batch
        return (self.slope * inputs - targets).square().mean()


class Points:
    steps = 5

    def __init__(self, interrupt_at=None):
        self.interrupt_at, self.drawn = interrupt_at, []

    def epoch(self, number):
        self.drawn.append(number)
        for step in range(self.steps):
            if (number, step) == self.interrupt_at:
                raise KeyboardInterrupt
            inputs = torch.randn(8)
            yield inputs, 2 * inputs + torch.randn(8)


@pytest.fixture(autouse=True)
def checkpoint_every_epoch(monkeypatch):
    monkeypatch.setattr("recsys_meta.training.loop.CHECKPOINT_SECONDS", 0)


def test_stops_early_and_keeps_the_best_weights():
    line, slopes, figures = Line(), [], iter([3.0, 1.0, 2.0, 2.0, 0.0])

    def validate():
        slopes.append(line.slope.item())
        return next(figures)

    loop = Loop(line, Points(), LoopConfig(epochs=5, patience=2, learning_rate=0.05, averaging=0.5))
    loop.run(validate)
    assert (len(loop.logs), loop.best_epoch) == (4, 2)
    assert line.slope.item() == slopes[1] < slopes[3]


def test_no_epoch_is_kept_before_those_that_a_module_needs():
    line, figures = Line(), iter([0.0, 3.0, 2.0, 1.0, 2.0, 0.0])
    line.fewest_epochs = 3
    loop = Loop(line, Points(), LoopConfig(epochs=6, patience=1))
    loop.run(lambda: next(figures))
    assert (len(loop.logs), loop.best_epoch) == (5, 4)


@pytest.mark.parametrize("averaging", [0.0, 0.9])
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, averaging):
    config, checkpoint = LoopConfig(epochs=4, learning_rate=0.1, averaging=averaging), tmp_path / "run"
    unbroken = Loop(Line(), Points(), config)
    unbroken.run()
    with pytest.raises(KeyboardInterrupt):
        Loop(Line(), Points(interrupt_at=(2, 3)), config, checkpoint).run()
    resumed = Loop(Line(), Points(), config, checkpoint)
    resumed.run()
    assert resumed.batches.drawn == [2, 3]
    assert resumed.logs == unbroken.logs
    assert resumed.module.slope.item() == unbroken.module.slope.item()


def test_a_damaged_checkpoint_is_named(tmp_path):
    (tmp_path / "run").write_bytes(b"cut off")
    with pytest.raises(UserError, match="run is damaged"):
        Loop(Line(), Points(), LoopConfig(), tmp_path / "run").run()


@pytest.mark.parametrize("rate", [1e9, 1e38])
def test_an_exploding_loss_stops_the_run(rate):
    with pytest.raises(DivergedError, match="learning_rate"):
        Loop(Line(), Points(), LoopConfig(learning_rate=rate)).run()


def test_the_callers_random_state_is_left_alone():
    before = torch.get_rng_state()
    Loop(Line(), Points(), LoopConfig(epochs=1)).run()
    assert torch.equal(torch.get_rng_state(), before)

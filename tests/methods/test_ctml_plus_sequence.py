"""The sequence model: it learns an order that links cannot, and knows nothing that follows a fold's cut."""

from copy import copy

import numpy as np
import pandas as pd
import pytest
import torch
from optree import tree_map

from recsys_meta import Dataset
from recsys_meta.data.arrays import BLANK
from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.history import PADDING, History
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.inference.signals.trends import Trends
from recsys_meta.methods.ctml_plus import batches, model, next_episodes, sequence_fitting
from recsys_meta.methods.ctml_plus.config import CtmlPlusConfig
from recsys_meta.methods.ctml_plus.folds import Folds, cross_fit
from recsys_meta.methods.ctml_plus.interactions import Interactions
from recsys_meta.methods.ctml_plus.sequence import WIDTH, WINDOW, SequenceReader
from recsys_meta.methods.torch_steps import TorchSteps
from recsys_meta.metrics.backtest import Backtest
from recsys_meta.schema import Period
from recsys_meta.training.fitting import fit
from recsys_meta.training.onnx_graphs import Step, convert

ITEMS, USERS, LENGTH = 150, 500, 34
SHORT = {"epochs": 1, "epoch_size": 2_000, "batch_size": 64, "temperature": 1, "links": 16, "successors": 16}


@pytest.fixture(scope="module", autouse=True)
def _on_little_data():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sequence_fitting, "FEWEST_EVENTS", 1_000)
        yield


@pytest.fixture(scope="module")
def walks():
    """Each user walks around a ring of items, one way or the other. One event does not tell which."""
    random = np.random.default_rng(0)
    steps = random.choice([-1, 1], (USERS, 1)) * random.integers(1, 4, (USERS, LENGTH))
    events = {
        "user_id": np.arange(USERS).repeat(LENGTH),
        "item_id": ((random.integers(ITEMS, size=(USERS, 1)) + steps.cumsum(1)) % ITEMS).ravel(),
        "timestamp": 1_700_000_000 + 60 * np.arange(USERS * LENGTH),
    }
    return Dataset.from_frames(pd.DataFrame(events))


@pytest.fixture(scope="module")
def fitted(walks):
    return fit(walks, "ctml-plus", CtmlPlusConfig.of(SHORT | {"budget": 4}), "cpu")


def test_it_learns_which_way_a_user_goes(fitted, walks):
    without = fit(walks, "ctml-plus", CtmlPlusConfig.of(SHORT | {"budget": 4, "sequence": False}), "cpu")
    assert fitted.network.sequence and not without.network.sequence
    ours, theirs = (Backtest(walks).score(each.scorer, ["visitor"])["visitor"] for each in (fitted, without))
    assert ours.mean() > 1.1 * theirs.mean()


def test_no_fold_has_learned_from_what_follows_its_cut(fitted, walks, monkeypatch):
    """Also in a refit, whose stages go on from the models of the first run."""
    newest = {}  # by the table's id: the latest event that went into it, through any stage

    def spied(events, statistics, config, earlier):
        stage = sequence_fitting.fit_sequence(events, statistics, config, earlier)
        newest[id(stage.table)] = max(events.times.max(), newest[id(earlier.table)] if earlier else 0)
        return stage

    monkeypatch.setattr("recsys_meta.methods.ctml_plus.folds.fit_sequence", spied)
    runs = [None]
    for period in Period.TRAIN, Period.TEST:
        data = TrainingData.of(walks, period)
        config = CtmlPlusConfig.of(SHORT | {"budget": 0.1})
        monkeypatch.setattr(sequence_fitting, "FEWEST_MEAN_USERS", 1)
        runs.append(folds := cross_fit(data, Interactions.of(data), config, earlier=runs[-1]))
        assert newest[id(folds.whole.sequence.table)] == data.log.times.max()
        for fold, *_ in folds.by_time:
            assert newest[id(fold.sequence.table)] == fold.left_out.after


def test_training_and_serving_agree(fitted, walks, monkeypatch):
    monkeypatch.setattr(batches, "BLANK_FIELDS", 0)
    monkeypatch.setattr(next_episodes, "STALE_SHARE", 1)
    data, network = TrainingData.of(walks), copy(fitted.network)
    whole, by_users, [[cut, *_], *_] = network.folds
    cut = cut._replace(left_out=cut.left_out._replace(items=[]), counts=whole.counts, sequence=whole.sequence)
    network.folds = Folds(cut, by_users, [[cut]])
    batch = network.batches(data, torch.device("cpu"))._draw_next(1, np.random.default_rng(0))
    assert batch.support.mask.sum(1).max() > WINDOW

    scorer, support = Scorer.build(TorchSteps(network), data), batch.support
    as_of = scorer.signal(Trends).as_of
    items = np.where(support.mask > 0, support.items, BLANK)
    served = scorer.rank(
        scorer.adapt(support._replace(items=items, times=support.times + as_of, now=support.now + as_of))
    )
    with torch.no_grad():
        trained, _ = network.next_logits(tree_map(torch.from_numpy, batch))
    np.testing.assert_allclose(np.diff(served), np.diff(trained.numpy()), atol=2e-3)


def histories(users, events):
    random = np.random.default_rng(0)
    times = random.exponential(100, (users, events)).cumsum(1)
    shape = users, events
    history = History.of(
        np.zeros(shape, int), random.random(shape, np.float32), np.zeros((users, 1), int), times=times
    )
    history = history._replace(now=times[:, -1] + 30)
    return History(*map(torch.tensor, history)), torch.randn(users, events, WIDTH)


def test_each_query_of_a_run_is_that_of_the_history_up_to_there():
    reader, (runs, embeddings) = SequenceReader(0, 1), histories(3, WINDOW)
    queries = reader.after_each(runs, embeddings)
    for length in 1, 5, WINDOW - 1:
        columns = {name: getattr(runs, name)[:, :length] for name in PADDING}
        history = runs._replace(**columns, now=runs.times[:, length])
        torch.testing.assert_close(reader(history, embeddings[:, :length]), queries[:, length - 1])


def test_its_graph_takes_histories_of_any_length():
    def inputs(users, events):
        history, embeddings = histories(users, events)
        return history._asdict() | {"vectors": embeddings}

    reader = SequenceReader(0, 1)
    step = Step("read", reader, lambda *columns: [reader(History(*columns[:-1]), columns[-1])])
    free_axes = dict.fromkeys(History._fields, 1) | dict.fromkeys([*PADDING, "vectors"], 2)
    # `filled` refuses a graph that differs from PyTorch on any of these.
    assert convert(step, inputs(3, 5), free_axes).filled(step, [inputs(1, 1), inputs(2, 100)])


def test_a_model_that_is_not_trusted_is_neither_served_nor_refitted(fitted, walks, monkeypatch):
    monkeypatch.setattr(model, "LEAST_TRUST", np.inf)
    dropped = fit(walks, "ctml-plus", CtmlPlusConfig.of(SHORT | {"epoch_size": 256}), "cpu")
    assert not dropped.network.sequence
    assert dropped.scorer.items.keys.shape[1] == fitted.scorer.items.keys.shape[1] - WIDTH
    assert not dropped.network.continued(TrainingData.of(walks, Period.TEST)).sequence

    asked_for = CtmlPlusConfig.of(SHORT | {"epoch_size": 256, "budget": 0.1, "sequence": True})
    assert fit(walks, "ctml-plus", asked_for, "cpu").network.sequence


def test_the_budget_buys_steps_for_what_comes_next_alone(fitted, walks):
    def steps(budget):
        config = CtmlPlusConfig.of(SHORT | {"epoch_size": 6_400, "budget": budget})
        network, data = fitted.network, TrainingData.of(walks)
        drawn = batches.CrossFittedBatches(data, network.events, network.folds, config, torch.device("cpu"))
        return round(drawn.steps * (1 - drawn.next_share)), round(drawn.steps * drawn.next_share)

    assert (steps(1), steps(3)) == ((60, 40), (60, 120))

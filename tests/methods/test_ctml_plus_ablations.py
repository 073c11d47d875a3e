"""Each switch of `ctml-plus` takes its part out: what shows that part in the default model is then gone."""

import numpy as np
import pytest
import torch

from recsys_meta import Dataset
from recsys_meta.data.episodes import Episodes, TrainingData
from recsys_meta.data.generated_shop import generate_shop
from recsys_meta.data.history import History
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.inference.signals.links import COMPANION, SUCCESSOR
from recsys_meta.methods.ctml_plus.config import CtmlPlusConfig
from recsys_meta.methods.ctml_plus.model import CtmlPlus
from recsys_meta.methods.torch_steps import TorchSteps
from recsys_meta.metrics.per_user import score_episodes
from recsys_meta.schema import Period
from recsys_meta.training.fitting import fit


@pytest.fixture(scope="module")
def shop():
    return TrainingData.of(Dataset.from_frames(*generate_shop(150)))


def scores(network, data, seconds_apart=60):
    """Of all items, for a user who has just taken five."""
    now = data.log.times.max()
    support = History.of(
        items=np.arange(5)[None],
        ratings=np.ones((1, 5), np.float32),
        profile=data.profiles[:1],
        times=now - seconds_apart * np.arange(5.0, 0, -1)[None],
        now=np.array([now]),
    )
    scorer = Scorer.build(TorchSteps(network), data)
    return scorer.rank(scorer.adapt(support))


def changes_the_scores(weights, network, data):
    before = scores(network, data)
    weights.data += 1
    return not np.array_equal(before, scores(network, data))


def follows_companions(network, data):
    return COMPANION in network.folds.whole.links.channels


def follows_successors(network, data):
    return SUCCESSOR in network.folds.whole.links.channels


def reads_times(network, data):
    return not np.array_equal(scores(network, data), scores(network, data, seconds_apart=86_400))


def reads_words(network, data):
    return network.folds.whole.content is not None


def learns_repeats(network, data):
    return any(batch.support.repeats.any() for batch in network.batches(data, torch.device("cpu")).epoch(0))


def gates_the_inner_learner(network, data):
    return changes_the_scores(network.modulator.gate.bias, network, data)


def gates_the_timeline(network, data):
    return changes_the_scores(network.timeline.modulator.gate.bias, network, data)


def takes_inner_steps(network, data):
    return changes_the_scores(network.learner.log_rates, network, data)


@pytest.mark.parametrize(
    ("switch", "signs"),
    [
        ({"links": 0}, [follows_companions]),
        ({"successors": 0}, [follows_successors]),
        ({"timeline": 0}, [reads_times, follows_successors, learns_repeats]),
        ({"words": False}, [reads_words]),
        ({"repeats": False}, [learns_repeats]),
        ({"gate": False}, [gates_the_inner_learner, gates_the_timeline]),
        ({"inner_steps": 0}, [takes_inner_steps]),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_a_switch_takes_out_its_part_and_the_rest_still_learns(shop, dataset, switch, signs):
    torch.manual_seed(0)
    default = CtmlPlus(CtmlPlusConfig(), shop).eval()
    ablated = CtmlPlus(CtmlPlusConfig.of(switch), shop).eval()
    for sign in signs:
        assert sign(default, shop), sign.__name__
        assert not sign(ablated, shop), sign.__name__

    fitted = fit(dataset, "ctml-plus", CtmlPlusConfig.of({"epochs": 1, "epoch_size": 384} | switch), "cpu")
    users = Episodes.of(dataset, Period.TEST, fitted.scorer.codebook.user_vocabulary)
    assert score_episodes(fitted.scorer, users, ranking=False)["rmse"].mean() < 1


def test_settings_that_a_release_stored_still_train():
    stored = {"epochs": 3, "lean": 1.5, "task_width": 32, "path_learner": "linear"}
    assert CtmlPlusConfig.still_known(stored) == {"epochs": 3, "temperature": 1.5}
    assert CtmlPlusConfig.of({"lean": 1.5}).temperature == 1.5

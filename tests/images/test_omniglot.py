import pytest

from recsys_meta.images.evaluation import unseen_tasks
from recsys_meta.images.methods import METHODS
from recsys_meta.images.scoring import score
from recsys_meta.images.training import train

CHANCE = 0.2
SHORT_RUN = {
    "epochs": 1,
    "epoch_steps": 50,
    "batch_size": 4,
    "channels": 32,
    "strided": True,
    "queries": 5,
    "validation_tasks": 1,
}


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.mark.parametrize("method", METHODS)
def test_learns_well_above_chance_in_a_short_run(real_data, cache, method):
    def accuracy(**changes):
        source = real_data / "images/omniglot.tar.xz"
        model = train([source], method, preset="characters", device="cpu", cache=cache, **SHORT_RUN | changes)
        return score(
            model.learner, unseen_tasks(model, cache=cache), 50, model.learner.mode
        ).accuracies.mean()

    trained, untrained = accuracy(), accuracy(epoch_steps=1, learning_rate=1e-9)
    print(f"{method}: {trained:.3f} after training, {untrained:.3f} before")
    assert trained > 2 * CHANCE and trained > untrained + 0.03

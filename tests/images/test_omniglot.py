import pytest

from recsys_meta.images.evaluation import unseen_tasks
from recsys_meta.images.methods import METHODS
from recsys_meta.images.scoring import score
from recsys_meta.images.training import train

SMALL = {"channels": 32, "strided": True, "turns": False, "shift": 0, "split": (50, 5, 1568), "queries": 5}
SHORT = {"epochs": 1, "epoch_steps": 50, "batch_size": 4, "learning_rate": 0.006, "validation_tasks": 1}


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.slow
def test_learns_well_above_chance_in_a_short_run(real_data, cache, method):
    """Chance is 0.2, and an untrained network reaches 0.33 to 0.43."""
    source = real_data / "images/omniglot.tar.xz"
    model = train([source], method, preset="characters", device="cpu", cache=cache, **SMALL | SHORT)
    accuracy = score(
        model.learner, unseen_tasks(model, cache=cache), 50, model.learner.mode
    ).accuracies.mean()
    print(f"{method}: {accuracy:.3f}")
    assert accuracy > 0.5

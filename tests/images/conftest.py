import numpy as np
import pytest
import torch
from PIL import Image

from recsys_meta.images.methods import load_method
from recsys_meta.images.tasks import Tasks
from recsys_meta.images.training import configure, train

TINY = {"size": 16, "channels": 8, "ways": 3, "queries": 2, "training_queries": 2, "batch_size": 2}
BRIEF = {"epochs": 2, "epoch_steps": 5, "validation_tasks": 4}


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def draw_set():
    """Writes a folder in which each class is a pattern of its own under noise."""

    def draw(folder, classes=15, images=4, seed=0):
        random = np.random.default_rng(seed)
        for number in range(classes):
            pattern = np.kron(random.integers(256, size=(4, 4, 3)), np.ones((4, 4, 1)))
            (folder / f"class{number}").mkdir(parents=True)
            for image in range(images):
                pixels = (pattern + random.normal(0, 10, pattern.shape)).clip(0, 255).astype(np.uint8)
                Image.fromarray(pixels).save(folder / f"class{number}" / f"{image}.png")
        return folder

    return draw


@pytest.fixture(scope="session")
def sources(draw_set, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sets")
    return [draw_set(folder / name, seed=seed) for seed, name in enumerate(["tiles", "quilts"])]


@pytest.fixture(scope="session")
def train_briefly(sources):
    def run(method, sources=sources, **settings):
        return train(sources, method, preset="characters", device="cpu", **TINY | BRIEF | settings)

    return run


@pytest.fixture
def build():
    """A small learner in double precision and evaluation mode. Gradients pass its random head."""

    def learner(method, **settings):
        kind = load_method(method)
        steps = {"inner_steps": 2} if "inner_steps" in kind.Config.model_fields else {}
        built = kind(configure(method, "photos", TINY | steps | settings), 7).double().eval()
        if hasattr(built, "head"):
            built.head.data.normal_(std=0.3)
        if kind.Teacher:
            built.learn_from(kind.Teacher(built.config, 7).double())
        return built

    return learner


@pytest.fixture
def tasks():
    support, query = (torch.rand(2, 3, count, 3, 16, 16, dtype=torch.double) for count in (2, 3))
    return Tasks(support, query, torch.tensor([[0, 1, 2], [6, 3, 1]]))

from functools import cache

import pytest
from filelock import FileLock

from recsys_meta import Dataset, Recommender, train


@pytest.fixture(scope="session")
def trained(dataset, tmp_path_factory, worker_id):
    """A model of the named method, saved and loaded again. The workers of a run train it once."""
    own = tmp_path_factory.getbasetemp()
    shared = own if worker_id == "master" else own.parent

    @cache
    def model(method):
        folder = shared / f"trained-{method}"
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                settings = {"epochs": 3} if method == "ctml-plus" else {}
                train(dataset, method, refit=False, **settings).save(folder)
        return Recommender.load(folder)

    return model


@pytest.fixture(scope="session", params=["ctml-plus", "ease", "mf"])
def model(request, trained):
    """A network with a ranking head, a classic method with links, and one that ranks by rating."""
    return trained(request.param)


@pytest.fixture(scope="session")
def likes_model(frames):
    likes = Dataset.from_frames(frames.ratings.drop_columns("rating"), items=frames.items)
    return train(likes, "ease", refit=False)


@pytest.fixture(scope="module")
def purchases(trained):
    """The film model's items, as if it had learned from purchases."""
    model = trained("ease")
    dataset = model.card.dataset.model_copy(update={"has_purchases": True})
    scorer = model.scorer
    return Recommender(
        model.card.model_copy(update={"dataset": dataset}), model.catalogue, scorer, lambda: scorer
    )


@pytest.fixture
def ratings():
    return {"1": 5, "7": 4, "13": 5, "3": 1, "9": 2, "20": 3}

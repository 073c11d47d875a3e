import pytest

from recsys_meta import Dataset, train
from recsys_meta.data.generated import generate
from recsys_meta.evaluation.comparing import compare


@pytest.fixture(scope="session")
def ratings(frames):
    """The generated ratings, with some early users coming back in the test period."""
    table = frames.ratings.to_pandas()
    early = table.groupby("user_id").timestamp.min().sort_values().index[:20]
    again = generate(users=20, items=150, seed=1).ratings.to_pandas()
    again["user_id"] = early[again.user_id.astype(int) - 1]
    again["timestamp"] += table.timestamp.max() - again.timestamp.min()
    both = table.merge(again, how="outer", sort=False).sort_values("timestamp", kind="stable")
    return both.drop_duplicates(["user_id", "item_id"], ignore_index=True)


@pytest.fixture(scope="session")
def mixed(frames, ratings):
    """A dataset with warm and cold test users."""
    return Dataset.from_frames(ratings, items=frames.items, users=frames.users, min_ratings=20)


@pytest.fixture(scope="session")
def clicks(frames):
    return Dataset.from_frames(frames.ratings.drop_columns("rating"), items=frames.items)


@pytest.fixture(scope="session")
def model(mixed):
    return train(mixed, "popular", refit=False)


@pytest.fixture(scope="session")
def runs(tmp_path_factory):
    return tmp_path_factory.mktemp("runs")


@pytest.fixture(scope="session")
def comparison(mixed, runs):
    methods = ["ctml:task_width=8", "melu", "melu:learning_rate=1e9"]
    return compare(mixed, methods, seeds=2, settings={"epochs": 1, "hidden": [8]}, folder=runs)

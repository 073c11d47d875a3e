import gc
import logging
import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")
gc.set_threshold(50_000)  # with PyTorch loaded, the default spends a tenth of the time on collections


@pytest.fixture(scope="session")
def real_data():
    """The folder of real ratings and images, which are not part of the project."""
    if "RECSYS_TEST_DATA" not in os.environ:
        pytest.skip("RECSYS_TEST_DATA is not set")
    return Path(os.environ["RECSYS_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def frames():
    """Generated ratings, items and users with real taste structure. Do not change them in place."""
    from recsys_meta.data.generated import generate

    return generate(users=400, items=150)


@pytest.fixture(scope="session")
def dataset(frames):
    from recsys_meta import Dataset

    return Dataset.from_frames(frames.ratings, items=frames.items, users=frames.users)


@pytest.fixture(scope="session", autouse=True)
def _no_torch_traces():
    """pytest gives a handler to each logger that does not propagate, and then PyTorch traces every export."""
    logging.getLogger("torch.__trace").propagate = True


@pytest.fixture(scope="session", autouse=True)
def _no_real_installation():
    """Whatever the shell says, the tests never reach a real database, store or key."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [
            name for name in os.environ if name.startswith("RECSYS_") and name != "RECSYS_TEST_DATA"
        ]:
            patch.delenv(name)
        yield

from contextlib import ExitStack

import pytest
from starlette.testclient import TestClient

from recsys_api.app import create_app
from recsys_api.settings import Settings
from tests.api.shops import shop_data, shop_home  # noqa: F401
from tests.servers import bucket, database_url, films, home, personal, popular, postgres, stock  # noqa: F401


@pytest.fixture
def start(home):  # noqa: F811
    """Starts the application in this process, with these settings."""
    with ExitStack() as stack:

        def client(**settings):
            app = create_app(home, Settings(**settings))
            return stack.enter_context(TestClient(app, "http://localhost:8000"))

        yield client


@pytest.fixture
def client(start):
    return start()

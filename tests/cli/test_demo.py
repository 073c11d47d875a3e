import os
import re
import subprocess
import time
from contextlib import suppress
from itertools import islice

import httpx
import pytest

from recsys_cli.demo_crowd import FANS, play
from recsys_store import activity
from recsys_store.home import Home
from tests.servers import PROGRAM, eventually, films, free_port, home, personal, popular, stock  # noqa: F401


def test_the_crowd_makes_a_new_film_the_top_trend(home, films):  # noqa: F811
    added, rated = islice(play(home, films, wait=lambda _: None), 2)
    assert "The Tenth Planet" in added and "of 151" in added and "mf does not follow events" in rated
    manifest = home.datasets.load("films").manifest
    assert activity.rising(home.database, manifest, time.time(), 3_600, 1).items == [("premiere-1", FANS, 0)]


@pytest.mark.slow
def test_the_demo_answers_before_its_model_is_trained_and_ends_whole(tmp_path):
    def catalogue():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/v1/catalogue", trust_env=False).json()
        return {}

    command = [PROGRAM, "demo", "--method", "ease", "--port", str(port := free_port())]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as demo:
        try:
            eventually(lambda: catalogue().get("items") == 601)
            assert catalogue()["model"] == "generated-ease"
            printed = os.read(demo.stdout.fileno(), 2**16).decode()
            shop = re.search(r"recsys.js alone:\s+(\S+)", printed)[1]
            assert f"127.0.0.1:{port}/recsys.js" in httpx.get(shop, trust_env=False).text
            asked = {"json": {"placements": ["for_you"]}, "headers": {"Origin": shop}, "trust_env": False}
            [row] = httpx.post(f"http://127.0.0.1:{port}/v1/lists", **asked).json()["lists"]
            assert httpx.get(shop + row["items"][0]["image"], trust_env=False).text.startswith("<svg")
        finally:
            demo.kill()
        printed += demo.communicate(timeout=30)[0]  # which ends only when the crowd's process has
    assert printed.index("curl") < printed.index("generated-ease is the default model")
    assert Home(tmp_path / ".recsys-demo").models.live("generated-mf")

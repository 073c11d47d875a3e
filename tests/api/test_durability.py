from contextlib import suppress

import httpx
import pytest

from recsys_store.home import Home
from tests.api.test_server import load
from tests.servers import eventually, serving


@pytest.mark.slow
def test_a_kill_loses_no_acknowledged_event_and_a_retry_doubles_none(tmp_path, database_url, stock):
    home = stock(Home(tmp_path, database_url))

    def send(server, number):
        """One event that is known again by its time, one by its id, and one by its content alone."""
        marks = [{"timestamp": 1_700_000_000}, {"event_id": "order"}, {}]
        events = [{"user_id": number, "item_id": at, "rating": 5} | mark for at, mark in enumerate(marks)]
        with suppress(httpx.TransportError):
            return server.post("/v1/events", json={"events": events}).raise_for_status().json()["stored"]

    def stored():
        counts = home.users.export("films", None).group_by("user_id").aggregate([([], "count_all")])
        return {int(row["user_id"]): row["count_all"] for row in counts.to_pylist()}

    with serving(home, workers=2) as server, load(lambda number: (number, send(server, number))) as replies:
        eventually(lambda: len(replies) > 100)
        server.kill()
    survived = stored()
    assert set(survived.values()) == {3}
    assert set(survived) >= {number for number, count in replies if count} > set()

    sent = range(max(survived) + 10)
    with serving(home) as server:
        assert [send(server, number) for number in sent] == [
            0 if number in survived else 3 for number in sent
        ]
    assert stored() == dict.fromkeys(sent, 3)

"""Two homes on one database stand for two workers."""

import asyncio

import pytest
from sqlalchemy import func, select

from recsys_meta.errors import UserError
from recsys_store import served_lists
from recsys_store.home import Home
from recsys_store.tables import Tally


@pytest.fixture
def workers(tmp_path, database_url):
    return Home(tmp_path, database_url), Home(tmp_path, database_url)


def test_the_next_page_knows_a_list_that_another_worker_has_yet_to_write(workers):
    one, other = workers
    first = one.lists.record("shop", "home", 7, ["a", 'b"\x1f'], [False, True], "control")
    second = other.lists.record("shop", "home", "undefined", ["c", "a"], [False, False])

    async def ask_before_the_flush():
        asking = asyncio.ensure_future(other.lists.items_of("shop", [first, second]))
        await asyncio.sleep(0.1)
        assert not asking.done()
        one.lists.flush()
        return await asking

    assert asyncio.run(ask_before_the_flush()) == ["a", 'b"\x1f', "c"]
    assert other.lists.read([first])[first] == (first, "shop", "home", "7", "control", ["a", 'b"\x1f'], [2])


def test_an_unknown_list_is_refused(workers, monkeypatch):
    monkeypatch.setattr(served_lists, "PATIENCE", 0.05)
    one, other = workers
    elsewhere = other.lists.record("news", "home", None, ["a"], [False])
    lost = one.lists.record("shop", "home", None, ["a"], [False])
    for list_id in elsewhere, lost, "0" * 28, "no\0id":
        with pytest.raises(UserError, match="shop has no list"):
            asyncio.run(other.lists.items_of("shop", [list_id]))


def test_a_list_counts_once_if_its_commit_is_repeated(workers):
    one, other = workers
    first = one.lists.record("shop", "home", "ann", ["a"], [False])
    other.lists._waiting = one.lists.read([first])
    one.lists.flush()
    other.lists.record("shop", "home", "ann", ["b"], [False])
    other.lists.flush()
    with one.database.session() as session:
        assert session.scalar(select(func.sum(Tally.lists))) == 2

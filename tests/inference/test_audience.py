"""Audiences, in a shop whose customers plainly differ in taste and in how much they buy."""

import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from recsys_cli.main import app
from recsys_meta import Dataset, KnownUsers, UserError, train
from recsys_meta.data.user_index import UserIndex
from recsys_meta.inference import audience
from recsys_meta.inference.ageing import Ageing
from recsys_store.home import Home
from recsys_store.known_users import StoredUsers

DAY, TODAY = 86_400, 1_700_000_000
RANGES = "tea", "garden", "toys"


@pytest.fixture(scope="module")
def events():
    """Customer `tea7` buys only of the range `tea`. Those with an even number buy three times as much."""
    random = np.random.default_rng(0)
    rows = [
        (f"{name}{number}", f"{name}-{item}", TODAY - random.integers(60 * DAY), "purchase")
        for name in RANGES
        for number in range(30)
        for item in random.choice(30, 4 if number % 2 else 12, replace=False)
    ]
    rows += [("lapsed", f"tea-{item}", TODAY - 900 * DAY, "purchase") for item in range(1, 13)]
    rows += [("=returner", "tea-0", TODAY - DAY, "purchase"), ("=returner", "tea-0", TODAY, "return")]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp", "event"])


@pytest.fixture(scope="module")
def shop(events):
    items = pd.DataFrame(
        [{"item_id": f"{name}-{item}", "range": name} for name in RANGES for item in range(30)]
    )
    return Dataset.from_frames(events, items=items, name="shop")


@pytest.fixture(scope="module")
def users(shop):
    return KnownUsers(
        train(shop, "ease").with_items({"teapot": {"range": "tea"}}, withdrawn=["toys-1"]), shop
    )


def scores(table):
    return dict(zip(table["user_id"].to_pylist(), table["score"].to_pylist(), strict=True))


@pytest.mark.parametrize("item", ["tea-0", "teapot"])
def test_those_who_buy_much_of_the_range_come_first(users, item):
    found = scores(users.audience(item, k=1_000))
    assert all(user.startswith("tea") and int(user[3:]) % 2 == 0 for user in list(found)[:7])
    assert found["lapsed"] < min(score for user, score in found.items() if user.startswith("tea"))
    assert list(found.values()) == sorted(found.values(), reverse=True)
    assert np.mean(list(found.values())) == pytest.approx(1)
    assert list(scores(users.audience(item, k=5))) == list(found)[:5]


@pytest.mark.parametrize("options", [{}, {"repeats": True}, {"hide": []}, {"now": TODAY - 30 * DAY}])
def test_it_holds_exactly_those_whose_list_may_hold_an_item(users, events, options):
    items = ["tea-0", "tea-2"]
    for asked in items[:1], items:
        expected = {user for user in set(events.user_id) if len(users.recommend(user, only=asked, **options))}
        assert scores(users.audience(asked, k=1_000, **options)).keys() == expected


def test_batches_change_no_score(users, monkeypatch):
    together = scores(users.audience(["tea-0", "toys-0"], k=1_000))
    monkeypatch.setattr(audience, "USERS_A_CHUNK", 1)
    assert scores(users.audience(["tea-0", "toys-0"], k=1_000)) == pytest.approx(together, rel=1e-4)
    assert {user.rstrip("0123456789") for user in list(together)[:15]} == {"tea", "toys"}


def test_every_kind_of_model_ranks_users_also_without_times(model, dataset, frames):
    timeless = Dataset.from_frames(frames.ratings.drop_columns("timestamp").slice(0, 3_000))
    found = scores(KnownUsers(model, timeless).audience("1", k=1_000))
    rated = frames.ratings.slice(0, 3_000).to_pandas().astype(str)
    assert found.keys() == set(rated.user_id) - set(rated.user_id[rated.item_id == "1"])
    assert len(set(found.values())) == len(found) and min(found.values()) > 0


@pytest.mark.parametrize(
    ("items", "k", "message"),
    [
        ("nothing", 5, "not in the catalogue"),
        (["tea-0", "toys-1"], 5, "withdrawn"),
        ([], 5, "1 to"),
        ("tea-0", 0, "k must"),
    ],
)
def test_bad_questions_are_refused(users, items, k, message):
    with pytest.raises(UserError, match=message):
        users.audience(items, k)


def test_the_command_counts_what_is_stored_and_offers_no_erased_user(users, shop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    home = Home.from_environment()
    home.datasets.publish(shop, "shop")
    home.models.publish(users.model, "ease")
    first, second, *_ = scores(StoredUsers(home, users.model).audience("teapot"))
    home.items.put("shop", "kettle", {"range": "tea"})
    home.users.erase("shop", first)
    home.users.rate("shop", second, {"kettle": 1})
    home.users.rate("shop", "newcomer", {f"tea-{item}": 1 for item in range(25)})

    def run(*options):
        return CliRunner().invoke(app, ["audience", "kettle", *options], catch_exceptions=False).stdout

    run("-k", "1000", "--output", "who.csv")
    written = pd.read_csv("who.csv")
    assert list(written) == ["user_id", "rank", "score"] and written.user_id[0] == "newcomer"
    everyone = {*shop.users["user_id"].to_pylist(), "newcomer", "'=returner"} - {"=returner"}
    assert set(written.user_id) == everyone - {first, second}
    with_buyers = {user["user_id"] for user in json.loads(run("-k", "1000", "--repeats", "--json"))["users"]}
    assert second in with_buyers and first not in with_buyers
    assert "newcomer" in run("-k", "1")


@pytest.mark.parametrize(("days_active", "shortest", "longest"), [(10, 7, 14), (5_000, 112, 224)])
def test_the_memory_is_as_long_as_users_stay(days_active, shortest, longest):
    random = np.random.default_rng(0)
    users = np.arange(400).repeat(random.integers(2, 30, 400) * max(1, days_active // 1_000))
    days = random.uniform(-days_active, 300, 400)[users] + random.uniform(0, days_active, len(users))
    events = pd.DataFrame(
        {"user_id": users, "item_id": random.integers(500, size=len(users)), "timestamp": TODAY + days * DAY}
    )
    index = UserIndex.of(Dataset.from_frames(events[days > 0].round()))
    ageing = Ageing.of(index, until=TODAY + 300 * DAY)
    assert shortest <= ageing.memory / DAY <= longest and 298 < (ageing.as_of - TODAY) / DAY <= 300


def test_what_goes_with_a_new_item_is_about_it_whatever_the_user_buys(users):
    [row] = users.lists("garden0", ["together"], item_ids=["teapot"])
    assert all(item.startswith("tea") for item in row.item_ids[:5])

"""`compare --lists`, against NDCG worked out in plain Python."""

import json
from math import log2

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from recsys_cli.main import app
from recsys_etl.lists import read_lists
from recsys_meta import Dataset
from recsys_meta.data.generated_shop import generate_shop
from recsys_meta.errors import UserError
from recsys_meta.metrics.backtest import Backtest
from recsys_meta.metrics.given_lists import GivenLists
from recsys_store.home import Home


@pytest.fixture(scope="module")
def shop():
    return Dataset.from_frames(*generate_shop(users=250, days=60))


def test_lists_are_scored_on_the_backtests_own_cases(shop, tmp_path, monkeypatch):
    users, items = shop.users["user_id"].to_pylist(), shop.items["item_id"].to_pylist()
    random = np.random.default_rng(0)
    lists = {user: ["gone", *random.choice(items, 150)] for user in [*users[::2], ""]}
    rows = [(user, item, rank) for user, own in lists.items() for rank, item in enumerate(own)]
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(rows, columns=["Customer ID", "SKU", "Position"])
    table.sample(frac=1, random_state=0).to_csv("today.csv", index=False)
    Home.from_environment().datasets.publish(shop, "shop")
    command = ["compare", "shop", "--methods", "popular", "--lists", "today.csv"]
    ended = CliRunner().invoke(app, [*command, "--json"], catch_exceptions=False)
    scored, backtest = json.loads(ended.stdout)["backtest"]["baselines"]["today.csv"], Backtest.of(shop)

    def ndcg(group, case):
        earlier = {items[row] for row in backtest.log.items[backtest.log.offsets[case.user] : case.stop]}
        new, hits = set(np.array(items)[backtest.is_new]), {items[row] for row in case.hits}
        listed = dict.fromkeys(lists.get(users[case.user], lists[""]))
        listed = [item for item in listed if group == "again" or item not in earlier]
        listed = [item for item in listed if group != "new_items" or item in new][:10]
        best = sum(1 / log2(place + 2) for place in range(min(len(hits), 10)))
        return sum(1 / log2(place + 2) for place, item in enumerate(listed) if item in hits) / best

    expected = {
        group: np.mean([ndcg(group, case) for case in cases]) for group, cases in backtest.cases.items()
    }
    assert scored == pytest.approx(expected) and len(scored) == 5 and scored["returning"] > 0
    assert "must be as they were on 20" in ended.stderr and "users have a list" in ended.stderr
    assert "today.csv" in CliRunner().invoke(app, command, catch_exceptions=False).stdout


@pytest.mark.parametrize(
    ("content", "user"),
    [
        ("user_id,item_id\n7.0,p2\n7,p1\n", "7"),
        ("user;recommended_product_id;score\n7;p1;0,5\n7;p2;10\n", "7"),
        ("user_id,item_id,rank,score\n7,p1,10,9\n7,p2,9,1\n", "7"),
        ("user_id,recommendations\n7,p2|p1\n", "7"),
        ('{"user_id": 7, "item_ids": ["p2", "p1"]}\n', "7"),
        ("item_id,title\np2,Mug\np1,Cap\n", None),
    ],
)
def test_usual_layouts_give_the_same_list(tmp_path, content, user):
    (tmp_path / "lists").write_text(content)
    assert read_lists(str(tmp_path / "lists")).to_pydict() == {"user_id": [user] * 2, "item_id": ["p2", "p1"]}


def test_parquet_columns_may_be_numbers_or_lists(tmp_path):
    for columns in [{"item_ids": [[2, 1]]}, {"item_id": [1, 2], "score": [9e-7, 0.125]}]:
        pd.DataFrame(columns).assign(user_id=7).to_parquet(tmp_path / "lists.parquet")
        assert read_lists(str(tmp_path / "lists.parquet"))["item_id"].to_pylist() == ["2", "1"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("who,item_id\nc1,p1\n", "is the column user_id"),
        ("product_id,recommended_product_id\np2,p1\n", "is the column user_id"),
        ("user_id,thing\nc1,p1\n", "is the column item_id"),
        ("user_id,item_id\n", "no recommendations"),
        ("user_id,item_id\nc1,P1\n", "no item_id of these lists"),
        ("user_id,item_id\nC1,p1\n", "no user_id of these lists"),
    ],
)
def test_lists_that_would_be_misread_are_refused(shop, tmp_path, content, cause):
    (tmp_path / "lists.csv").write_text(content)
    with pytest.raises(UserError, match=cause):
        GivenLists(read_lists(str(tmp_path / "lists.csv")), shop)

"""The commands of docs/recipes.md, as they are written there, on made-up files."""

import re
import shlex
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from typer.testing import CliRunner

from recsys_cli.main import app
from recsys_store.home import Home

PAGE = (Path(__file__).parents[2] / "docs/recipes.md").read_text().replace("\\\n", "")
COMMANDS = {
    re.search(r"--name (\w+)", line)[1]: line for line in re.findall(r"^recsys-meta (.*)", PAGE, re.M)
}


@pytest.fixture
def follow(tmp_path, monkeypatch, put):
    monkeypatch.chdir(tmp_path)

    def follow(name, files):
        for file in files.items():
            put(*file)
        CliRunner().invoke(app, shlex.split(COMMANDS[name]), catch_exceptions=False)
        return Home.from_environment().datasets.load(name)

    return follow


def test_every_recipe_has_a_test():
    assert all(f"test_{name}" in globals() for name in COMMANDS)


def test_shopify(follow):
    orders = """\
Name,Email,Financial Status,Paid at,Created at,Lineitem quantity,Lineitem name,Lineitem sku,Cancelled at
#1,a@example.org,paid,,2024-03-01 10:00:00 -0500,2,Mug - S,M-S,
#1,a@example.org,,,2024-03-01 10:00:00 -0500,1,Cap,C,
#2,a@example.org,refunded,,2024-03-02 10:00:00 -0500,1,Mug - L,M-L,
#2,a@example.org,,,2024-03-02 10:00:00 -0500,1,Cap,C,
#3,b@example.org,pending,,2024-03-03 10:00:00 -0500,1,Cap,C,2024-03-04 09:00:00 -0500
#3,b@example.org,,,2024-03-03 10:00:00 -0500,1,Mug - S,M-S,
"""
    products = """Handle,Title,Body (HTML),Tags,Variant SKU,Variant Price,Image Src
mug,Mug,<p>Holds tea &amp; coffee</p>,kitchen,M-S,8,https://example.org/1.jpg
mug,,,,M-L,9,
mug,,,,,,https://example.org/2.jpg
cap,Cap,<p>Keeps the sun off</p>,outdoor,C,12,
"""
    dataset = follow("shopify", {"orders_export.csv": orders, "products_export.csv": products})
    assert dataset.ratings["rating"].to_pylist() == [1, 1, 0, 0, 0, 0]
    assert dataset.ratings["session"].to_pylist() == [0, 0, 1, 1, 2, 2]
    assert dataset.items["item_id"].to_pylist() == ["C", "M-L", "M-S"]
    large = dataset.items.to_pylist()[1]
    assert (large["title"], large["tags"], large["variant_price"]) == ("Mug", "kitchen", 9)
    assert large["body_(html)"] == "Holds tea & coffee"


def test_ga4(follow):
    events = """user_pseudo_id,event_timestamp,event_name,item_id,item_name,quantity
17.1700,1700000000000000,view_item,(not set),(not set),
17.1700,1700000001000000,view_item,A,Anorak,
17.1700,1700000002000000,purchase,A,Anorak,2
17.17,1700000003000000,remove_from_cart,B,Boots,1
"""
    dataset = follow("ga4", {"ga4.csv": events})
    assert (dataset.manifest.users, dataset.items["title"].to_pylist()) == (2, ["Anorak", "Boots"])
    assert [(kind.name, kind.negative, kind.goal) for kind in dataset.manifest.kinds] == [
        ("purchase", False, True),
        ("remove_from_cart", True, False),
        ("view_item", False, False),
    ]


def test_personalize(follow):
    files = {
        "interactions.csv": "USER_ID,ITEM_ID,TIMESTAMP,EVENT_TYPE,EVENT_VALUE\n"
        "1,7,1700000000,Watch,0.5\n1,8,1700000900,Click,3\n",
        "items.csv": "ITEM_ID,GENRES,CREATION_TIMESTAMP\n7,Drama|War,1000000000\n8,Drama,1600000000\n",
        "users.csv": "USER_ID,AGE\n1,30\n",
    }
    dataset = follow("personalize", files)
    assert dataset.ratings.select(["event", "amount"]).to_pydict() == {"event": [2, 1], "amount": [0.5, 3]}
    assert list(dataset.items.to_pylist()[0].values()) == ["7", "7", ["Drama", "War"], 2001]
    assert dataset.users["age"].to_pylist() == [30]


def test_recbole(follow):
    files = {
        "films.inter": "user_id:token\titem_id:token\trating:float\n1\t1\t5\n1\t2\t1\n",
        "films.item": "item_id:token\tmovie_title:token_seq\tclass:token_seq\temb:float_seq\n"
        "1\tThe Mill\tDrama War\t0.5 1\n2\tOak\tWar\t0 -2\n",
        "films.user": "user_id:token\tgender:token\n1\tF\n",
    }
    dataset = follow("recbole", files)
    film = {"item_id": "1", "title": "The Mill", "class": ["Drama", "War"], "emb": [0.5, 1]}
    assert (dataset.items.to_pylist()[0], dataset.users["gender"].to_pylist()) == (film, ["F"])


def test_sql(follow, monkeypatch):
    with closing(sqlite3.connect("shop.db")) as shop:
        shop.executescript("""
            CREATE TABLE order_lines (customer_id, sku, quantity, order_id, ordered_at);
            INSERT INTO order_lines VALUES (1, 'A', 1, 10, '2024-01-01'), (1, 'B', 2, 11, '2024-01-02');
            CREATE TABLE products (sku, name, category, on_sale);
            INSERT INTO products VALUES ('A', 'Axe', 'tools', 1), ('B', 'Bow', 'toys', 0);
        """)
    monkeypatch.setenv("SHOP_DATABASE", "sqlite:///shop.db")
    dataset = follow("sql", {})
    assert (dataset.items["title"].to_pylist(), dataset.unlisted) == (["Axe", "B"], ["B"])
    assert dataset.ratings.select(["amount", "session"]).to_pydict() == {"amount": [1, 2], "session": [0, 1]}

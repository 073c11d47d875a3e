"""The commands of docs/recipes.md, as they are written there, on made-up files."""

import csv
import gzip
import io
import json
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


SHOPIFY_ORDERS = (
    "Name,Email,Financial Status,Paid at,Fulfillment Status,Fulfilled at,Accepts Marketing,Currency,"
    "Subtotal,Shipping,Taxes,Total,Discount Code,Discount Amount,Shipping Method,Created at,"
    "Lineitem quantity,Lineitem name,Lineitem price,Lineitem compare at price,Lineitem sku,"
    "Lineitem requires shipping,Lineitem taxable,Lineitem fulfillment status,Billing Name,Billing Street,"
    "Billing Address1,Billing Address2,Billing Company,Billing City,Billing Zip,Billing Province,"
    "Billing Country,Billing Phone,Shipping Name,Shipping Street,Shipping Address1,Shipping Address2,"
    "Shipping Company,Shipping City,Shipping Zip,Shipping Province,Shipping Country,Shipping Phone,Notes,"
    "Note Attributes,Cancelled at,Payment Method,Payment Reference,Refunded Amount,Vendor,"
    "Outstanding Balance,Employee,Location,Device ID,Id,Tags,Risk Level,Source,Lineitem discount,"
    "Tax 1 Name,Tax 1 Value,Phone,Receipt Number"
)
SHOPIFY_PRODUCTS = (
    "Handle,Title,Body (HTML),Vendor,Product Category,Type,Tags,Published,Option1 Name,Option1 Value,"
    "Option2 Name,Option2 Value,Option3 Name,Option3 Value,Variant SKU,Variant Grams,"
    "Variant Inventory Tracker,Variant Inventory Qty,Variant Inventory Policy,Variant Fulfillment Service,"
    "Variant Price,Variant Compare At Price,Variant Requires Shipping,Variant Taxable,Variant Barcode,"
    "Image Src,Image Position,Image Alt Text,Gift Card,SEO Title,SEO Description,Variant Image,"
    "Variant Weight Unit,Variant Tax Code,Cost per item,Status"
)


def with_all_columns(header, rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, header.split(","))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def test_shopify_with_all_its_columns(follow):
    line = {
        "Name": "#1",
        "Email": "a@example.org",
        "Created at": "2024-03-01 10:00:00 -0500",
        "Lineitem quantity": 1,
    }
    head = {"Financial Status": "paid", "Total": "17.00", "Refunded Amount": "0.00", "Billing Name": "A"}
    head |= {"Fulfillment Status": "fulfilled", "Paid at": line["Created at"], "Id": 5000000000001}
    orders = [line | head | {"Lineitem sku": "1001"}, line | {"Lineitem sku": "1003"}]
    mug = {"Handle": "mug", "Title": "Mug", "Published": "true", "Status": "active", "Gift Card": "false"}
    products = [
        mug | {"Variant SKU": "'1001", "Variant Price": "8.00", "Variant Compare At Price": "10.00"},
        {"Handle": "mug", "Variant SKU": "'1002", "Variant Price": "9.00"},
        {
            "Handle": "mug",
            "Variant SKU": "M-XL",
            "Variant Price": "9.50",
            "Variant Compare At Price": "12.00",
        },
        mug | {"Handle": "cap", "Title": "Cap", "Status": "archived", "Variant SKU": "'1003"},
        {"Handle": "cap", "Variant SKU": "'1004"},
    ]
    files = {
        "orders_export.csv": with_all_columns(SHOPIFY_ORDERS, orders),
        "products_export.csv": with_all_columns(SHOPIFY_PRODUCTS, products),
    }
    dataset = follow("shopify", files)
    assert [(kind.name, kind.events) for kind in dataset.manifest.kinds] == [("paid", 2)]
    assert (dataset.items["item_id"].to_pylist(), dataset.unlisted) == (
        ["1001", "1002", "1003", "M-XL"],
        ["1003"],
    )
    assert dataset.items["variant_compare_at_price"].to_pylist() == [10, None, None, 12]


def test_segment(follow):
    def track(day, event, properties, **ids):
        return {
            "type": "track",
            "event": event,
            "properties": properties,
            "timestamp": f"2024-03-0{day}",
        } | ids

    order = {
        "order_id": "o",
        "products": [{"product_id": "A", "quantity": 2}, {"product_id": "B", "name": "Boots"}],
    }
    messages = [
        {"type": "page", "anonymousId": "v"},
        track(1, "Product List Viewed", {"products": [{"product_id": "C"}]}, anonymousId="v"),
        track(2, "Product Viewed", {"product_id": "A", "sku": "A-1", "name": "Anorak"}, anonymousId="v"),
        {"type": "identify", "anonymousId": "v", "userId": "ann", "timestamp": "2024-03-03"},
        track(4, "Order Completed", order, userId="ann"),
    ]
    lines = [json.dumps(message) + "\n" for message in messages]
    files = {"1.gz": "".join(lines[:3]), "2.gz": "".join(lines[3:])}
    dataset = follow(
        "segment", {f"segment-logs/{name}": gzip.compress(text.encode()) for name, text in files.items()}
    )
    assert (dataset.users["user_id"].to_pylist(), dataset.items["title"].to_pylist()) == (
        ["ann"],
        ["Anorak", "Boots"],
    )
    assert [(kind.events, kind.role) for kind in dataset.manifest.kinds] == [
        (2, "taken"),
        (1, "interest"),
        (0, "shown"),
    ]
    assert {reason: found.rows for reason, found in dataset.manifest.dropped.items()} == {
        "no product event": 2,
        "only shown": 1,
    }


def test_merchant(follow):
    feed = """id\ttitle\tlink\tavailability\tprice\tsale_price\titem_group_id
A\tAnorak, S\thttps://example.org/a\tin_stock\t1,200.00 USD\t999.50 USD\tG
B\tAnorak, L\thttps://example.org/b\tout_of_stock\t1,250.00 USD\t\tG
"""
    items = follow("merchant", {"orders.csv": "customer,sku\nu,A\n", "feed.tsv": feed}).items.to_pydict()
    assert (items["price"], items["sale_price"]) == ([1200, 1250], [999.5, None])
    assert items["availability"] == ["in_stock", "out_of_stock"]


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

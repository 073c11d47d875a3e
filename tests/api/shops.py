"""Small datasets of events, and ways to post to them and look into their database."""

from dataclasses import replace

import pandas as pd
import pytest
from sqlalchemy import text

from recsys_meta import Dataset, train
from recsys_store.home import Home

NOON, DAY = 1_700_000_000, 86_400
ITEMS = [f"p{number}" for number in range(20)]


def trained(name, kinds):
    """A dataset in which the first items are the most popular, and its model."""
    rows = [
        (f"c{user}", item, kinds[(user + place) % len(kinds)], 1, NOON - DAY + 600 * user + place)
        for user in range(40)
        for place, item in enumerate(ITEMS[: 2 + user // 2])
    ]
    dataset = Dataset.from_frames(
        pd.DataFrame(rows, columns=["user_id", "item_id", "event", "amount", "timestamp"])
    )
    dataset = replace(dataset, manifest=dataset.manifest.model_copy(update={"name": name}))
    return dataset, train(dataset, "popular")


@pytest.fixture(scope="session")
def shop_data():
    return trained("shop", ["purchase", "view"])


@pytest.fixture
def shop_home(tmp_path, database_url, shop_data):
    home = Home(tmp_path / "home", database_url)
    home.datasets.publish(shop_data[0], "shop")
    home.models.publish(shop_data[1], "main")
    return home


def event(kind, item="p0", user="ann", **more):
    return {"user_id": user, "item_id": item, "event": kind, **more}


def post(client, *events, query="", **options):
    """How many were new."""
    reply = client.post(f"/v1/events{query}", json={"events": events}, **options)
    assert reply.status_code == 200, reply.text
    return reply.json()["stored"]


def shown_to(home, user):
    return sorted(item for showing in home.showings.to_user("shop", user) for item in showing.item_ids)


def sql(home, statement):
    with home.database.session() as session:
        found = session.connection().execute(text(statement))
        return found.all() if found.returns_rows else None

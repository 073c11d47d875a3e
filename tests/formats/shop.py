"""A shop's home in full use, and what is asked of it when it is written and by every later release.

All goes through commands and routes, so that any release from 0.2.0 on can write it.
"""

import json
from operator import itemgetter

import pandas as pd
from starlette.testclient import TestClient
from typer.testing import CliRunner

from recsys_api.app import create_app
from recsys_api.settings import Settings
from recsys_cli.main import app
from recsys_meta.data.generated_shop import DAY, START, generate_shop
from recsys_store.home import VARIABLES

ITEMS, DAYS = 48, 40
END = START + (DAYS + 1) * DAY  # of the files' events
FUTURE = 4_102_444_800  # the year 2100
TINY = "epochs=1 epoch_size=256 taste_rank=4 audience_rank=4 context_rank=3 links=4 key_width=8 user_width=8"
MODELS = "default", "classic"
USERS = {
    "c1": "bought, as the files say",
    "c2": "bought, and then had one item's events deleted",
    "c3": "was erased",
    "c4": "bought, and also viewed and was shown items",
    "ann": "posted events, of which the first were archived",
    "bob": "posted an event with a time in the future",
}
EXPERIMENTS = "stopped", "running"


def _event(user_id, item_id, kind="purchase", **more):
    return {"user_id": user_id, "item_id": item_id, "event": kind, **more}


EARLY_EVENTS = [
    _event("ann", "p10", timestamp=END + 1, amount=2, event_id="line-1"),
    _event("ann", "p11", timestamp=END + 2, amount=1, event_id="line-2"),
    _event("ann", "p12", timestamp=END + 3),
    _event("c3", "p13", timestamp=END + 4),
    _event("c4", "p14", "view", timestamp=END + 5),
    _event("c4", "p15", "impression", timestamp=END + 6),
]
LATE_EVENTS = [
    _event("ann", "p20", timestamp=END + DAY, amount=1, event_id="line-3"),
    _event("ann", "p20", timestamp=END + DAY, amount=1, event_id="line-4"),
    _event("ann", "added", timestamp=END + DAY + 1),
    _event("bob", "p21", timestamp=END + DAY + 2),
    _event("bob", "p22", "return", timestamp=FUTURE),
]


def command(home, *arguments):
    variables = dict(zip(VARIABLES, home.arguments, strict=True))
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], env=variables, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def server(home):
    client = TestClient(create_app(home, Settings()), "http://localhost:8000")
    client.event_hooks["response"] = [lambda reply: reply.raise_for_status()]
    return client


def fill(home, sources):
    """`sources` is a new folder for the shop's files."""
    _export(sources)
    command(home, "etl", "table", sources / "events.csv", "--items", sources / "items.csv", "--name", "shop")
    command(home, "train", "shop", "--method", "ease", "--name", "classic")
    with server(home) as client:
        _post(client, EARLY_EVENTS)
    command(home, "nightly", "shop", "--archive-after", 0, "--keep-versions", 1)
    settings = [f"--set={setting}" for setting in TINY.split()]
    command(home, "train", "shop", "--name", "default", "--no-refit", *settings)
    with server(home) as client:
        _edit_items(client)
        _post_late_events(client)
    _run_experiment(home, "stopped", ["external", "classic"])
    command(home, "experiments", "stop", "stopped")
    _run_experiment(home, "running", ["classic", "default"])


def answers(home, now):
    """The replies, by route. Trends fade, so lists are asked for at one moment."""
    routes = ["models", *(f"experiments/{name}" for name in EXPERIMENTS)]
    for user in USERS:
        routes += [f"users/{user}/events", f"users/{user}/ratings", f"users/{user}/history"]
    for model in MODELS:
        routes += [f"catalogue?model={model}", f"items?model={model}&k=100"]
        routes += [f"items/p1/{neighbours}?model={model}&k=5" for neighbours in ("similar", "together")]
        routes += [f"users/{user}/recommendations?model={model}" for user in USERS]
    options = f"&k=5&experiment=false&now={now}"
    with server(home) as client:
        _post(client, [])  # which waits until the trends have all stored events
        replies = {
            route: client.get(f"/v1/{route}{options if 'recommendations' in route else ''}").json()
            for route in routes
        }
    for model in MODELS:  # equally similar items come in no promised order
        replies[f"items/p1/similar?model={model}&k=5"]["items"].sort(key=itemgetter("item_id"))
    return replies


def _export(folder):
    events, items = (table.to_pandas() for table in generate_shop(users=70, days=DAYS))
    events["item_id"] = [f"p{int(item_id[1:]) % ITEMS}" for item_id in events.item_id]
    browsing = events[events.user_id.isin([f"c{number}" for number in range(4, 70, 4)])]
    for seconds, kind in enumerate(["view", "impression"], 1):
        others = browsing.item_id.sample(frac=1, random_state=seconds).to_numpy()
        earlier = browsing.assign(event=kind, item_id=others, timestamp=browsing.timestamp - seconds)
        events = pd.concat([events, earlier])
    folder.mkdir()
    events.sort_values("timestamp").to_csv(folder / "events.csv", index=False)
    items[:ITEMS].to_csv(folder / "items.csv", index=False)


def _post(client, events):
    client.post("/v1/events?wait=true", json={"events": events})


def _post_late_events(client):
    _post(client, [*LATE_EVENTS, _event("ann", "p23", timestamp=END + DAY + 3)])
    [latest] = client.get("/v1/users/ann/events?limit=1").json()["events"]
    client.delete(f"/v1/users/ann/events/{latest['id']}")
    client.delete("/v1/users/ann/ratings/p12")  # which is in the archive
    [filed] = client.get("/v1/users/c2/history?limit=1").json()["events"]
    client.delete(f"/v1/users/c2/ratings/{filed['item_id']}")
    client.delete("/v1/users/c3")


def _edit_items(client):
    client.put("/v1/items/added", json={"title": "Café Nordic Lantern", "kind": "Lantern", "price": 9.5})
    client.patch("/v1/items/p2", json={"title": "Renamed Cushion", "price": 1.5})
    client.delete("/v1/items/p3")
    stock = [{"item_id": f"p{number}", "in_stock": number != 5, "margin": number / 10} for number in range(8)]
    client.patch("/v1/items", json={"items": stock})
    client.put("/v1/catalogue/filter", json={"in_stock": {"not": False}, "price": {"max": 22}})


def _run_experiment(home, name, arms):
    """Every third visitor buys, in turn an item of their list and another."""
    command(home, "experiments", "start", name, *arms, "--model", "classic", "--goal", "purchase")
    with server(home) as client:  # which writes the last exposures as it stops
        for number in range(30):
            visitor = f"{name}-{number}"
            shown = client.get(f"/v1/users/{visitor}/recommendations?model=classic&k=3").json()["items"]
            if number % 3 == 0:
                _post(client, [_event(visitor, shown[0]["item_id"] if shown and number % 2 else "p30")])

"""What a page of three rows with rules costs, beside three plain lists for the same user.

The page has a filter, a reason for each item and no item twice, and over HTTP its lists are recorded.
Each user is known by id, and has been read before. Over HTTP the figure is the server's processor time, its
writing thread included.
"""

import random
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import httpx
import psutil

from benchmarks import workloads
from benchmarks.harness import print_table, race
from benchmarks.servers import PRODUCT, serving
from recsys_meta.inference.placement import Placement
from recsys_meta.inference.recommender import Recommender
from recsys_meta.methods import DEFAULT_METHOD
from recsys_meta.schema import USER_ID
from recsys_store.home import Home
from recsys_store.known_users import StoredUsers

BRANDS = 40
WRITTEN_AFTER = 0.5  # seconds, by when a server has recorded its lists

Visit = tuple[str, str]  # a user, and the item whose page they are on


def main(size: str = "ml-1m", method: str = DEFAULT_METHOD, visits: int = 500, rounds: int = 7) -> None:
    """SIZE is ml-1m, retail or a number of items to generate. The two take turns; the median round counts."""
    data, model = workloads.dataset(size), stocked(Recommender.load(workloads.model(size, method)))
    draw, item_ids = random.Random(0), model.search(k=500).item_ids
    chosen = [(user, draw.choice(item_ids)) for user in draw.sample(data.users[USER_ID].to_pylist(), visits)]
    placements = product_page(pinned=item_ids[-1])
    with tempfile.TemporaryDirectory() as scratch:
        home = Home(scratch)
        home.datasets.publish(data, data.manifest.name)
        home.models.publish(model, method)
        home.placements.apply(data.manifest.name, placements)
        users = StoredUsers(home, model)
        in_process = {
            "plain": lambda user, _: [users.recommend(user).items for _ in placements],
            "page": lambda user, item: [
                row.items for row in users.lists(user, list(placements.values()), item_ids=[item])
            ],
        }
        rows = [["in process", *_costs(in_process, chosen, rounds, time.thread_time)]]
        with (
            serving(PRODUCT, RECSYS_HOME=scratch) as url,
            httpx.Client(base_url=url, trust_env=False) as client,
        ):

            def plain(user: str, _: str) -> None:
                for _ in placements:
                    client.get(f"/v1/users/{user}/recommendations").raise_for_status()

            def page(user: str, item: str) -> None:
                body = {"placements": list(placements), "user_id": user, "item_ids": [item]}
                client.post("/v1/lists", json=body).raise_for_status()

            rows.append(["over HTTP", *_costs({"plain": plain, "page": page}, chosen, rounds, _server_time)])
    header = ["", "three plain lists, µs", "the page, µs", "ratio"]
    print_table(f"A product page with {method} on {size}, in CPU time", header, rows)


def stocked(model: Recommender) -> Recommender:
    draw = random.Random(0)
    attributes = {
        item_id: {
            "brand": f"brand {draw.randrange(BRANDS)}",
            "margin": draw.random(),
            "in_stock": row % 5 > 0,
        }
        for item_id, row in model.catalogue.rows.items()
    }
    return model.with_items(attributes, partial=True)


def product_page(pinned: str) -> dict[str, Placement]:
    cap = {"type": "cap", "field": "brand", "most": 2}
    rules = {
        "similar": [cap],
        "together": [{"type": "boost", "field": "margin"}],
        "for_you": [{"type": "pin", "item_id": pinned, "position": 3}, cap],
    }
    return {
        source: Placement.of({"source": source, "where": {"in_stock": True}, "rules": own})
        for source, own in rules.items()
    }


def _costs(
    contenders: dict[str, Callable[[str, str], Any]],
    visits: Sequence[Visit],
    rounds: int,
    clock: Callable[[], float],
) -> list[float]:
    def visit_all(ask: Callable[[str, str], Any]) -> None:
        for user, item in visits:
            ask(user, item)

    seconds = race({name: partial(visit_all, ask) for name, ask in contenders.items()}, rounds, clock)
    plain, page = (1e6 * seconds[name] / len(visits) for name in ("plain", "page"))
    return [plain, page, page / plain]


def _server_time() -> float:
    time.sleep(WRITTEN_AFTER)
    [server] = psutil.Process().children()
    return sum(server.cpu_times()[:2])

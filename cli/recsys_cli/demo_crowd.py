"""The demo's made-up visitors. They keep events arriving, and now and then make a new film a hit."""

import time
import uuid
from collections.abc import Callable, Iterator
from datetime import date
from typing import Any

import numpy as np

from recsys_cli.demo_shop import addresses
from recsys_meta.data.dataset import Dataset
from recsys_store.events import Checker
from recsys_store.home import Home
from recsys_store.stream import live_model

PREMIERES = {"The Tenth Planet": "Sci-Fi", "The Accidental Mayor": "Comedy", "The Salt Trail": "Western"}
FANS = 50
BEFORE, DURING, AFTER = 10, 10, 160  # seconds around each premiere's rush


def play(home: Home, data: Dataset, wait: Callable[[float], None] = time.sleep) -> Iterator[str]:
    """Add each of the `PREMIERES` to the catalogue and have its fans rate it. Yields what there is to see."""
    checker, random = Checker(data.manifest), np.random.default_rng()

    def go_on(seconds: int, fans_of: str | None = None) -> None:
        for _ in range(seconds):
            ratings = _usual_ratings(data, random)
            ratings += [{"item_id": fans_of, "rating": 5}] * (FANS // seconds if fans_of else 0)
            events = [rating | {"user_id": f"visitor-{uuid.uuid4().hex[:8]}"} for rating in ratings]
            home.events.add([checker.check(events)[0]])
            wait(1)

    for number, (name, genre) in enumerate(PREMIERES.items(), 1):
        item_id, year = f"premiere-{number}", date.today().year
        title = f"{name} ({year})"
        film = {"title": title, "genres": [genre], "year": year}
        home.items.put(data.manifest.name, item_id, film | addresses(item_id))
        yield f"A new film, {title}, is {_place(home, item_id)}."
        go_on(BEFORE)
        go_on(DURING, item_id)
        yield f"{FANS} visitors gave it five stars. With no training, it is now {_place(home, item_id)}."
        go_on(AFTER)
    yield "The made-up visitors have left."


def _usual_ratings(data: Dataset, random: np.random.Generator) -> list[dict[str, Any]]:
    """One second's worth, drawn from the dataset."""
    drawn = data.ratings.take(random.integers(len(data.ratings), size=random.integers(1, 5)))
    item_ids, ratings = data.items["item_id"].take(drawn["item"]).to_pylist(), drawn["rating"].to_pylist()
    return [{"item_id": item_id, "rating": rating} for item_id, rating in zip(item_ids, ratings, strict=True)]


def _place(home: Home, item_id: str) -> str:
    model = live_model(home)
    listed = model.recommend(k=len(model.catalogue)).item_ids
    note = "" if model.scorer.live_signals else f" ({model.card.method} does not follow events)"
    return f"number {listed.index(item_id) + 1} of {len(listed)} for a newcomer{note}"

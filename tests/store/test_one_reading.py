"""A history gives a model the same input whether it is posted, stored, or in a dataset."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from recsys_meta import Dataset, KnownUsers, Recommender, train
from recsys_meta.data.event_log import EventLog
from recsys_meta.inference.history.events import UserHistory
from recsys_meta.inference.history.reading import LATEST_EVENTS
from recsys_meta.inference.history.recorded import KEPT_WHOLE, logged_events
from recsys_store.events import Checker
from recsys_store.home import Home
from recsys_store.known_users import StoredUsers

START, NOW, ITEMS = 1_700_000_000, 1_750_000_000, 12
KINDS = ["purchase", "view", "return"]
USER_IDS = (f"u{number}" for number in itertools.count())

shop_events = st.fixed_dictionaries(
    {"item_id": st.integers(1, ITEMS).map(str), "event": st.sampled_from(KINDS)},
    optional={"amount": st.sampled_from([1, 2, 5, -1, -2])},
)
star_events = st.fixed_dictionaries({"item_id": st.integers(1, ITEMS).map(str), "rating": st.integers(1, 5)})


def crowd(stars):
    """Other users, so that a dataset can be made."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"user_id": np.arange(900) // 30, "item_id": random.integers(1, 41, 900)}).astype(str)
    rows["timestamp"] = START + random.permutation(900) * 1_000
    if stars:
        return rows.assign(rating=random.integers(1, 6, 900))
    return rows.assign(event=random.choice(KINDS, 900, p=[0.6, 0.3, 0.1]), quantity=1)


@pytest.fixture(scope="module", params=["shop", "shop, one event an item", "stars"])
def shop(request, tmp_path_factory):
    """The reading depends on the model only through its scale, its kinds, and whether it reads events."""
    stars = request.param == "stars"
    model = train(Dataset.from_frames(crowd(stars), min_ratings=11), "popular", refit=False)
    codebook = model.scorer.codebook.model_copy(update={"reads_events": "one" not in request.param})
    scorer = replace(model.scorer, codebook=codebook)
    model = Recommender(model.card, model.catalogue, scorer, lambda: scorer)
    return model, Home(tmp_path_factory.mktemp("home")), stars


def model_input(model, ratings, hide=None):
    reader = model.pipeline.reader
    support, [hidden], _ = reader.read(
        [reader.user(ratings, now=NOW)._replace(hiding=reader.hiding(hide, False))]
    )
    if not model.scorer.codebook.reads_events:
        support = support._replace(amounts=None)
    return support._asdict() | {"hidden": sorted(set(model.catalogue.ids[hidden]))}


def assert_read_alike(shop, events):
    model, home, stars = shop
    user_id = next(USER_IDS)
    events = [{**event, "timestamp": START + 60 * place} for place, event in enumerate(events)]
    rows = [{"user_id": user_id, **event} for event in events]

    stored = StoredUsers(home, model)
    for part in rows[: len(rows) // 2], rows[len(rows) // 2 :]:  # the second joins a cached history
        home.events.add([Checker(model.card.dataset).check(part)[0]])
        stored.history(user_id)
    dataset = Dataset.from_frames(
        pd.concat([crowd(stars), pd.DataFrame(rows).rename(columns={"amount": "quantity"})]), min_ratings=11
    )
    assert dataset.items["item_id"].equals(model.catalogue.table["item_id"])
    log, user = EventLog.of(dataset, through=2), dataset.users["user_id"].to_pylist().index(user_id)
    trained_on = logged_events(log, dataset.manifest.kinds, dataset.manifest.scale)[
        log.offsets[user] : log.offsets[user + 1]
    ]

    others = stored.history(user_id), KnownUsers(model, dataset).history(user_id), UserHistory(trained_on)
    for history, hide in itertools.product(others, [None, ["negative"], ["interest"]]):
        np.testing.assert_equal(model_input(model, history, hide), model_input(model, events, hide))


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(shop_events, min_size=1, max_size=30), st.lists(star_events, min_size=1, max_size=30))
@example([{"item_id": "1", "event": "purchase", "amount": -1}], [{"item_id": "1", "rating": 1}])
def test_any_history(shop, of_shop, of_stars):
    assert_read_alike(shop, of_stars if shop[2] else of_shop)


def test_a_history_longer_than_any_window(shop):
    random = np.random.default_rng(0)
    items = [*random.integers(1, 25, 300), *random.integers(20, 41, KEPT_WHOLE)]
    if shop[2]:
        events = [{"item_id": str(item), "rating": int(random.integers(1, 6))} for item in items]
    else:
        kinds = random.choice(KINDS, len(items), p=[0.5, 0.2, 0.3])
        events = [
            {"item_id": str(item), "event": str(kind), "amount": int(random.integers(1, 4))}
            for item, kind in zip(items, kinds, strict=True)
        ]
    assert_read_alike(shop, events)
    assert (
        model_input(shop[0], [{"timestamp": START, **event} for event in events])["mask"].sum()
        <= LATEST_EVENTS
    )

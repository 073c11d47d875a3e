"""What one `explore` slot in ten gains and costs, in a seeded simulation of a shop with hidden tastes.

Each visitor has one range in mind, and has just bought three items, mostly of it. They are shown a row of
ten, and click by an item's hidden appeal, its range and its position. Twenty ordinary new items go on sale
at once, and one good one with a dull title. Both arms see the same visitors and the same chances.
"""

import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.harness import print_table
from recsys_meta import Dataset, Placement, Recommender, generate_shop, train
from recsys_meta.data.generated_shop import COLOURS, RANGES, THINGS
from recsys_meta.inference.lists.showings import Showings

ORDINARY, GOOD = 20, "good"
GOOD_APPEAL = 0.9  # its quantile among the appeals of the shop's items
IN_RANGE_RATE, OFF_RANGE_SHARE = 0.06, 0.05  # an average item's click rate at the top; its share for others
POSITION_WEIGHTS = 1 / np.log2(np.arange(10) + 2)
REACHED = 100  # visitors of its range who have been shown it
VISITORS_AT_ONCE = 50  # after which their events and clicks reach the model
ARMS = {"without": Placement(), "with": Placement.of({"rules": [{"type": "explore", "slots": 1}]})}
TITLES = {"Its range and a number": "{range} 4711", "Only a number": "Article 4711"}


class Shop(NamedTuple):
    model: Recommender
    ranges: np.ndarray  # [items]
    appeals: np.ndarray  # [items], 1 on average


class Outcome(NamedTuple):
    visitors: float  # until the good item has reached its audience; infinite if it never does
    clicks: int  # on all items
    good_clicks: int


def main(seeds: int = 5, visitors: int = 10_000, model: Path | None = None) -> None:
    """MODEL is a folder in which to keep the trained model."""
    if model and model.exists():
        trained = Recommender.load(model)
    else:
        trained = train(Dataset.from_frames(*generate_shop()))
        if model:
            trained.save(model)
    rows = []
    for label, title in TITLES.items():
        shops = [with_new_items(trained, title, seed) for seed in range(seeds)]
        for arm, placement in ARMS.items():
            outcomes = [simulate(shop, placement, visitors, seed) for seed, shop in enumerate(shops)]
            until = ", ".join(
                "never" if each.visitors == np.inf else f"{each.visitors:,}" for each in outcomes
            )
            clicks, good_clicks = np.mean([outcome[1:] for outcome in outcomes], 0)
            rows.append([label, arm, until, good_clicks, clicks])
    header = [
        "Title",
        "`explore`",
        f"Visitors until {REACHED} of its audience saw it",
        "Its clicks",
        "All clicks",
    ]
    print_table(f"{visitors:,} visitors, {seeds} seeds", header, rows)


def with_new_items(model: Recommender, title: str, seed: int) -> Shop:
    """An old item's appeal is how often it was bought."""
    random, old = np.random.default_rng(seed), len(model.catalogue)
    old_ranges = [RANGES.index(text.split()[1]) for text in model.catalogue.titles]
    old_appeals = (model.scorer.counts[:old] + 1) / (model.scorer.counts[:old] + 1).mean()
    new_ranges, items = random.integers(len(RANGES), size=ORDINARY + 1), {}
    for number, place in enumerate(new_ranges[:-1]):
        thing = random.choice(THINGS)
        items[f"new{number}"] = {"title": f"{random.choice(COLOURS)} {RANGES[place]} {thing}", "kind": thing}
    items[GOOD] = {"title": title.format(range=RANGES[new_ranges[-1]])}
    new_appeals = np.r_[random.choice(old_appeals, ORDINARY), np.quantile(old_appeals, GOOD_APPEAL)]
    return Shop(model.with_items(items), np.r_[old_ranges, new_ranges], np.r_[old_appeals, new_appeals])


def simulate(shop: Shop, placement: Placement, visitors: int, seed: int) -> Outcome:
    random, (model, ranges, appeals) = np.random.default_rng(seed), shop
    ids, rows = model.catalogue.ids, model.catalogue.rows
    impressions, clicks = Counter[str](), Counter[str]()
    audience, reached_at, start = 0, np.inf, time.time() - 10 * visitors
    for first in range(0, visitors, VISITORS_AT_ONCE):
        showings = Showings.of(
            model.catalogue, {item: (count, clicks[item]) for item, count in impressions.items()}
        )
        tastes, requests, events = random.integers(len(RANGES), size=VISITORS_AT_ONCE), [], []
        for visitor, taste in enumerate(tastes, first):
            chances, now = appeals * np.where(ranges == taste, 40, 1), start + 10 * visitor
            bought = ids[random.choice(len(ids), 3, replace=False, p=chances / chances.sum())]
            own = [
                {"user_id": visitor, "item_id": item, "event": "purchase", "timestamp": now}
                for item in bought
            ]
            requests.append(placement.request(own, now=now + 1, showings=showings, reasons=False))
            events += own
        for visitor, (taste, answer) in enumerate(
            zip(tastes, model.recommend_many(requests), strict=True), first
        ):
            assert not isinstance(answer, Exception)
            listed = [rows[item] for item in answer.item_ids]
            rates = IN_RANGE_RATE * appeals[listed] * np.where(ranges[listed] == taste, 1, OFF_RANGE_SHARE)
            clicked = ids[listed][random.random(len(listed)) < rates * POSITION_WEIGHTS]
            impressions.update(answer.item_ids)
            clicks.update(clicked)
            now = start + 10 * visitor + 2
            events += [
                {"user_id": visitor, "item_id": item, "event": "click", "timestamp": now} for item in clicked
            ]
            audience += GOOD in answer.item_ids and taste == ranges[rows[GOOD]]
            if audience == REACHED:
                reached_at = min(reached_at, visitor + 1)
        model = model.with_events(events)
    return Outcome(reached_at, clicks.total(), clicks[GOOD])

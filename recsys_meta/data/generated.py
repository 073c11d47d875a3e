"""A made-up film catalogue with real taste structure, for the demo, tests and benchmarks."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from recsys_meta.schema import ITEM_ID, RATING, TIMESTAMP, TITLE, USER_ID

NOUNS = {
    "Comedy": "Wedding Picnic Roommate Holiday Mix-Up Reunion Uncle Bake-Off",
    "Drama": "Letter Harvest Inheritance Winter Promise Verdict Daughter Orchard",
    "Horror": "Cellar Curse Crypt Scarecrow Asylum Ritual Haunting Lantern",
    "Romance": "Kiss Waltz Valentine Courtship Serenade Sweetheart Proposal Rendezvous",
    "Sci-Fi": "Orbit Android Nebula Signal Starship Colony Wormhole Comet",
    "Western": "Canyon Outlaw Sheriff Stagecoach Frontier Saloon Ranch Posse",
}
ADJECTIVES = "Last Silent Crimson Lost Golden Midnight Broken Secret Distant Wild Frozen Second Hollow Long"
AGES = np.array(["18-29", "30-49", "50+"])
START, YEAR = 1_700_000_000, 365 * 86_400


class Frames(NamedTuple):
    ratings: pa.Table
    items: pa.Table
    users: pa.Table


def generate(users: int = 2_000, items: int = 600, seed: int = 0) -> Frames:
    """Each user likes some genres and an era, watches those more, and rates 30 to 70 films from 1 to 5."""
    random = np.random.default_rng(seed)
    genre = np.arange(items) % len(NOUNS)
    second_genre = np.where(random.random(items) < 0.3, random.integers(len(NOUNS), size=items), genre)
    year = random.integers(1960, 2025, items)
    one_hot = np.eye(len(NOUNS))
    traits = np.c_[0.7 * one_hot[genre] + 0.3 * one_hot[second_genre], (year - 1992) / 60]
    quality = random.normal(0, 0.4, items)
    fame = quality + random.normal(0, 0.7, items)

    age = random.integers(len(AGES), size=users)
    tastes = random.normal(0, 0.9, (users, traits.shape[1]))
    tastes[:, -1] += 1 - age
    affinity = tastes @ traits.T
    watched = np.argsort(-(fame + 1.2 * affinity + random.gumbel(size=affinity.shape)), axis=1)
    lengths = random.integers(30, 71, users).clip(max=items)
    user, place = np.nonzero(np.arange(items) < lengths[:, None])
    item = watched[user, place]
    generosity = random.normal(3.1, 0.35, users)
    stars = generosity[user] + quality[item] + affinity[user, item] + random.normal(0, 0.5, len(user))
    times = START + random.integers(YEAR, size=users)[user] + random.integers(3_600, size=len(user))

    names = list(NOUNS)
    genres = [list(dict.fromkeys([names[a], names[b]])) for a, b in zip(genre, second_genre, strict=True)]
    user_ids, item_ids = (np.arange(1, count + 1).astype(str) for count in (users, items))
    ratings = {USER_ID: user_ids[user], ITEM_ID: item_ids[item], RATING: stars.round().clip(1, 5)}
    return Frames(
        pa.table(ratings | {TIMESTAMP: times}),
        pa.table({ITEM_ID: item_ids, TITLE: _titles(year), "genres": genres, "year": year}),
        pa.table({USER_ID: user_ids, "age": AGES[age]}),
    )


def _titles(years: np.ndarray) -> list[str]:
    """Films take the genres in turn, and a title's noun gives its genre away."""
    by_genre = [list(product(ADJECTIVES.split(), nouns.split())) for nouns in NOUNS.values()]
    titles = []
    for row, year in enumerate(years):
        number, genre = divmod(row, len(NOUNS))
        adjective, noun = by_genre[genre][number * 9 % len(by_genre[genre])]
        titles.append(f"The {adjective} {noun} ({year})")
    return titles

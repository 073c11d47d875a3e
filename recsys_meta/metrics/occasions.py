"""Moments of a backtest at which a shop would have shown a row, and what the page was about."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from recsys_meta.data.stream import visits
from recsys_meta.metrics.backtest import AHEAD, MOST_USERS, Backtest, Case, distinct

LARGEST_CART = 10
NO_ROWS = np.empty(0, np.int64)


class Occasion(NamedTuple):
    case: Case
    items: np.ndarray = NO_ROWS  # catalogue rows: the request's `item_ids`
    only: np.ndarray | None = None  # likewise, its `only`


def next_items(backtest: Backtest, repeats: bool) -> list[Occasion]:
    """Any moment. Hits are the user's next few items: with `repeats`, also those that they had before."""
    log, cases = backtest.log, backtest.cases.get("live", [])
    if not repeats:
        return [Occasion(case) for case in cases]
    occasions = []
    for case in cases:
        later = slice(case.stop, log.offsets[case.user + 1])
        hits = distinct(log.items[later][log.wanted[later]])[:AHEAD]
        occasions.append(Occasion(case._replace(hits=hits)))
    return occasions


def product_pages(backtest: Backtest, repeats: bool) -> list[Occasion]:
    """As `next_items`, on the page of the user's last item."""
    log, occasions = backtest.log, []
    for user, stop, hits in (occasion.case for occasion in next_items(backtest, repeats)):
        item = log.items[stop - 1]
        if log.liked[stop - 1] and log.times[stop - 1] > backtest.cut and (hits != item).any():
            occasions.append(Occasion(Case(user, stop - 1, hits[hits != item]), np.array([item])))
    return occasions


def carts(backtest: Backtest, repeats: bool, most: int = MOST_USERS) -> list[Occasion]:
    """The first items taken in a visit, after the history before it. Hits are the others taken."""
    log, random = backtest.log, np.random.default_rng(0)
    occasions: list[Occasion] = []
    for user in random.permutation(np.unique(log.users[log.times > backtest.cut])):
        own = np.arange(log.offsets[user], log.offsets[user + 1])
        starts = np.flatnonzero(np.diff(visits(log.users[own], log.times[own]))) + 1
        later_visits = [places for places in np.split(own, starts) if log.times[places[0]] > backtest.cut]
        for number in random.permutation(len(later_visits)):
            if occasion := _cart(backtest, later_visits[number], repeats, random):
                occasions.append(occasion)
                break
        if len(occasions) == most:
            break
    return occasions


def _cart(
    backtest: Backtest, visit: np.ndarray, repeats: bool, random: np.random.Generator
) -> Occasion | None:
    log = backtest.log
    basket = distinct(log.items[visit[log.wanted[visit] & ~log.looked[visit]]])
    if len(basket) < 2:
        return None
    cart, hits = np.split(basket, [random.integers(1, min(len(basket), LARGEST_CART + 1))])
    user, start = log.users[visit[0]], visit[0]
    if not repeats:
        earlier = slice(log.offsets[user], start)
        hits = np.setdiff1d(hits, log.items[earlier][~log.looked[earlier]])
    return Occasion(Case(user, start, hits), cart) if len(hits) else None


def visit_starts(backtest: Backtest, repeats: bool) -> list[Occasion]:
    """A user comes back. Hits are all the items of that visit. There are none where repeats are rare."""
    return [Occasion(case) for case in backtest.cases.get("again", [])]


def suiting(sources: Collection[str], backtest: Backtest, repeats: bool) -> list[Occasion]:
    """Occasions on which each of these sources can be asked."""
    for source, occasions in ("together", carts), ("similar", product_pages), ("again", visit_starts):
        if source in sources:
            return occasions(backtest, repeats)
    return next_items(backtest, repeats)


def among_decoys(
    backtest: Backtest, occasions: list[Occasion], count: int, offered: np.ndarray
) -> list[Occasion]:
    """With `only` the hits and so many offered decoys. Those are as popular, so fame gives no hit away."""
    log, random = backtest.log, np.random.default_rng(0)
    taken = log.items[log.wanted & (log.times > backtest.cut) & offered[log.items]]
    narrowed = []
    for occasion in occasions:
        drawn = distinct(random.choice(taken, 10 * count))
        decoys = drawn[~np.isin(drawn, np.r_[occasion.case.hits, occasion.items])][:count]
        narrowed.append(occasion._replace(only=np.union1d(occasion.case.hits, decoys)))
    return narrowed

"""Judges a model beside the last one of the same method and settings, whose data was a little older."""

import math

import numpy as np

from recsys_meta.metrics.report import STANDARD_ERRORS, Report, clearly_worse

STEADY, COLLAPSED = 0.85, 0.6  # shares of the live version's NDCG in the backtest


def regression(new: Report, live: Report) -> str | None:
    """Why `new` should not replace `live`, or None.

    The margin over trending items moves with that baseline's luck in the period, so the backtest's own
    NDCG is heard first. Between `STEADY` and `COLLAPSED`, `clearly_worse` decides.
    """
    if not (new.backtest and live.backtest and "backtest" in new.margins.keys() & live.margins.keys()):
        return clearly_worse(new, live)
    users = {group: count for group, count in new.backtest.users.items() if group in live.backtest.ndcg}
    if not users:
        return clearly_worse(new, live)
    now, before = (
        np.average([backtest.ndcg[group] for group in users], weights=list(users.values()))
        for backtest in (new.backtest, live.backtest)
    )
    noise = STANDARD_ERRORS * math.hypot(*(each.margins["backtest"].standard_error for each in (new, live)))
    if now < min(COLLAPSED * before, before - noise):
        return f"its NDCG@10 in the backtest is {now:.4f}, where the live version's was {before:.4f}"
    if now >= STEADY * before:
        live = live.model_copy(update={"margins": live.margins | {"backtest": new.margins["backtest"]}})
    return clearly_worse(new, live)

"""Slots in which items that few have seen get their chance."""

from typing import Literal

import numpy as np
from pydantic import Field

from recsys_meta.inference.lists.batch import Query
from recsys_meta.inference.lists.row import LastSlots
from recsys_meta.inference.lists.rules.base import Rule
from recsys_meta.inference.lists.showings import Showings
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.inference.signals.content import FEW_EVENTS

PROMISE_WEIGHT = 2.0  # of the logarithm of an item's promise, beside how well it suits the user


class Explore(Rule):
    """Gives the last slots to promising items that have been shown too little to judge, new ones first.

    Each user gets those that suit them best. An item earns more showings if it is clicked, and loses them
    if it is not. A new item that has proved itself keeps them until a model is trained on its events.
    """

    type: Literal["explore"] = "explore"
    slots: int = Field(1, ge=1)

    reads_showings = True

    def conflict(self, k: int, earlier: list[Rule]) -> str | None:
        return f"{self.slots} slots are more than a row of {k} has" if self.slots > k else None

    def last_slots(self, query: Query, scorer: Scorer) -> LastSlots:
        showings = (query.request.showings or Showings(np.empty(0), np.empty(0))).grown(scorer.item_count)
        is_added = np.arange(scorer.item_count) >= scorer.item_count - scorer.codebook.added_items
        has_few_events = scorer.counts[: scorer.item_count] < FEW_EVENTS
        deserves_more = showings.is_on_trial | showings.has_won
        tiers = [is_added & deserves_more, has_few_events & deserves_more, showings.is_on_trial]
        return LastSlots(self.slots, tiers, PROMISE_WEIGHT * np.log(showings.promise, dtype=np.float32))

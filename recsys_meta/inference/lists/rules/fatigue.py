"""A rest for items that a user keeps passing over."""

from collections import Counter
from typing import Literal

import numpy as np
from pydantic import Field

from recsys_meta.inference.history.reading import DAY, INTEREST, SHOWN, TAKEN
from recsys_meta.inference.lists.batch import Query
from recsys_meta.inference.lists.rules.base import Rule

MOST_DAYS = 30  # for which a user's impressions are kept


class Fatigue(Rule):
    """Leaves out what this user was shown so often within so many days, without a click since."""

    type: Literal["fatigue"] = "fatigue"
    impressions: int = Field(ge=1)
    days: float = Field(7, gt=0, le=MOST_DAYS)

    @property
    def impression_days(self) -> float:
        return self.days

    def left_out(self, query: Query) -> list[int]:
        user, events = query.user, query.user.history.events
        recent = events[user.has_happened & (events["time"] > user.now - self.days * DAY)]
        recent = recent[np.argsort(recent["time"], kind="stable")]
        unheeded = Counter[int]()
        for item, role in zip(recent["item"].tolist(), recent["role"].tolist(), strict=True):
            if role & SHOWN:
                unheeded[item] += 1
            elif role & (INTEREST | TAKEN):
                unheeded[item] = 0
        return [item for item, count in unheeded.items() if count >= self.impressions]

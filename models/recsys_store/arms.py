"""What an experiment compares, and which arm a user is in."""

import hashlib
from bisect import bisect
from collections.abc import Sequence
from itertools import accumulate
from typing import Annotated, Self

from pydantic import Field, model_validator

from recsys_meta.metrics.experiments import Metric
from recsys_meta.storage import Record
from recsys_store.store import NAME

MOST_ARMS = 10

Name = Annotated[str, Field(pattern=f"^{NAME}$")]


class Arm(Record):
    name: Name
    model: Name | None = None
    version: int | None = Field(None, ge=1, lt=2**31, description="By default, whichever is live.")
    placement: Name | None = Field(None, description="Served in place of the one that is asked for.")
    external: bool = Field(False, description="In place of those: you serve these users yourself.")
    weight: float = Field(1, ge=0.001, le=1_000, description="Its share of the users, against the others'.")

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.external == bool(self.model or self.placement):
            raise ValueError("give an arm a model or a placement, or else set external")
        if self.version and not self.model:
            raise ValueError("a version needs its model")
        return self

    @property
    def source(self) -> str | None:
        """The model's name, with any version as in "shop:3"."""
        return f"{self.model}:{self.version}" if self.version else self.model


class Design(Record):
    """An experiment as it is asked for."""

    name: Name
    arms: list[Arm] = Field(min_length=2, max_length=MOST_ARMS, description="The first is the control.")
    goal: str | None = Field(
        None,
        max_length=100,
        pattern=r"^[^\x00]+$",
        description="A kind of event. By default what is `taken`, such as a purchase or a liked rating.",
    )
    new_goal: bool = Field(False, description="Take a goal that is no usual kind, and has not occurred yet.")
    metric: Metric = Field(
        "conversion",
        description="What decides: the share of users who reach the goal, or an amount per user.",
    )
    model: Name | None = Field(
        None,
        description="Whose requests are split: the default model's or, for another dataset, the first arm's. "
        "With a placement, it only stands for its dataset.",
    )
    placement: Name | None = Field(
        None, description="Split only the requests for this one. By default, the first that an arm names."
    )

    @property
    def placements(self) -> list[str]:
        """All that it names. The requests for the first are split."""
        return [name for name in (self.placement, *(arm.placement for arm in self.arms)) if name]

    @model_validator(mode="after")
    def _arms_fit(self) -> Self:
        if len({arm.name for arm in self.arms}) < len(self.arms):
            raise ValueError("give each arm a name of its own")
        if all(arm.external for arm in self.arms):
            raise ValueError("at least one arm needs a model or a placement")
        if self.new_goal and self.goal is None:
            raise ValueError("a new goal needs its name in goal")
        return self


class Split:
    """Gives a user the same arm on every machine, and independently in each experiment."""

    def __init__(self, experiment: str, arms: Sequence[Arm]) -> None:
        *bounds, total = accumulate(arm.weight for arm in arms)
        self._prefix, self._bounds = f"{experiment}:", [bound / total * 2**64 for bound in bounds]

    def arm_of(self, user_id: str) -> int:
        return bisect(
            self._bounds, int.from_bytes(hashlib.sha256((self._prefix + user_id).encode()).digest()[:8])
        )

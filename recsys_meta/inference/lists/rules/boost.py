"""Chances that are multiplied, up or down."""

import math
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from recsys_meta.inference.catalogue.catalogue import Catalogue
from recsys_meta.inference.lists.rules.base import Rule

LEAST_FACTOR = 1e-6  # for a value of zero or less, such as a loss: the item comes last, but may still come


class Boost(Rule):
    """Multiplies the chances of the matching items by a factor, or by each one's value of a numeric field."""

    type: Literal["boost"] = "boost"
    where: dict[str, Any] = Field({}, description="By default, all items.")
    factor: float | None = Field(None, gt=0, description="Below 1 it buries.")
    field: str | None = Field(
        None, description="In place of `factor`. An item without a value gets the median."
    )

    @model_validator(mode="after")
    def _has_one_effect(self) -> Self:
        if (self.factor is None) == (self.field is None):
            raise ValueError("give a boost either a `factor` or a `field`")
        if self.factor is not None and not self.where:
            raise ValueError("a `factor` for all items changes nothing: give a `where` too")
        return self

    def check(self, catalogue: Catalogue) -> None:
        self.log_factors(catalogue)

    def log_factors(self, catalogue: Catalogue) -> np.ndarray:
        return catalogue.filter.remember(self._key, lambda: self._work_out(catalogue))

    @cached_property
    def _key(self) -> str:
        return self.model_dump_json()

    def _work_out(self, catalogue: Catalogue) -> np.ndarray:
        if self.field is None:
            logs = np.array(math.log(self.factor or 1))
        else:  # as a multiple of the median, so that the field's unit does not matter
            values = catalogue.filter.numbers(self.field)
            positive = values[values > 0]
            factors = values / (np.median(positive) if len(positive) else 1)
            logs = np.log(np.nan_to_num(factors, nan=1).clip(min=LEAST_FACTOR))
        return np.where(catalogue.filter.matching(self.where), logs, 0).astype(np.float32)

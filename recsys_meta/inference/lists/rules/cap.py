"""No more than so many items of one brand, range or the like."""

from collections import Counter
from typing import Literal

import numpy as np
from pydantic import Field

from recsys_meta.inference.catalogue.catalogue import Catalogue
from recsys_meta.inference.catalogue.filters import ValueCodes
from recsys_meta.inference.lists.rules.base import Limit, Rule


class Cap(Rule):
    """At most so many items with one value of a field. An item counts for each value that it has."""

    type: Literal["cap"] = "cap"
    field: str
    most: int = Field(ge=1)

    def check(self, catalogue: Catalogue) -> None:
        catalogue.filter.codes(self.field)

    def limit(self, catalogue: Catalogue) -> Limit:
        return ValueCounts(catalogue.filter.codes(self.field), self.most)


class ValueCounts:
    def __init__(self, codes: ValueCodes, most: int) -> None:
        self._codes, self._most = codes, most
        self._counts: Counter[int] = Counter()  # of the row's items, by the code of a value

    def admits(self, item: int) -> bool:
        return all(self._counts[code] < self._most for code in self._codes.of(item))

    def add(self, item: int) -> None:
        for code in self._codes.of(item):
            self._counts[code] += 1

    def open_items(self) -> np.ndarray:
        return ~self._codes.having([code for code, count in self._counts.items() if count >= self._most])

"""No more than so many items of one brand, range or the like."""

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
        self._counts: dict[int, int] = {}  # of the row's items, by the code of a value
        self._full: set[int] = set()  # the codes that have no more room

    def admits(self, item: int) -> bool:
        return not self._full or self._full.isdisjoint(self._codes.of(item))

    def add(self, item: int) -> None:
        for code in self._codes.of(item):
            self._counts[code] = self._counts.get(code, 0) + 1
            if self._counts[code] >= self._most:
                self._full.add(code)

    def open_items(self) -> np.ndarray:
        return ~self._codes.having(list(self._full))

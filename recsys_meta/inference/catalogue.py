"""The items that can be recommended: their ids, titles and fields, by catalogue row."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from recsys_meta.data.schema import ITEM_ID, TITLE, Field


class Catalogue:
    """Never changes. Withdrawn items keep their row, so that ratings of them still count."""

    def __init__(self, table: pa.Table, fields: Iterable[Field]) -> None:
        self.table = table
        self.fields = {field.name: field for field in fields}
        self.ids: list[str] = table[ITEM_ID].to_pylist()
        self.titles: list[str | None] = table[TITLE].to_pylist()
        self.rows = {item_id: row for row, item_id in enumerate(self.ids)}

    def __len__(self) -> int:
        return len(self.ids)

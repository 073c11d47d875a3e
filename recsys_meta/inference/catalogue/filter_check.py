"""Whether a dataset's filter still does its job on a newer catalogue."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from recsys_meta.data.features import folded
from recsys_meta.inference.catalogue.catalogue import Catalogue
from recsys_meta.schema import by_field

MOST_SLIPPING = 0.25  # of the items that a condition hid


def filter_breaks(new: Catalogue, old: Catalogue) -> Iterator[str]:
    """Both have the same `where`."""
    if new.filter_fault:
        yield f"the filter cannot be applied, so nothing would be offered ({new.filter_fault})"
    elif old.offered and not new.offered:
        yield "no item passes the filter"
    elif new.where and not old.filter_fault:
        for name, wanted in by_field(new.where, new.fields, "items", "where").items():
            yield from _slipping(new, old, name, wanted)


def _slipping(new: Catalogue, old: Catalogue, name: str, wanted: Any) -> Iterator[str]:
    """A `not` lets through the items whose value has gone blank, or is now written in other words."""
    if not (isinstance(wanted, Mapping) and "not" in wanted) or name not in old.fields:
        return
    [passed], [passes] = (each.filter.masks({name: wanted}) for each in (old, new))
    hidden = np.array(new.rows_of(old.ids.take(np.flatnonzero(old.listed & ~passed)), "where"), int)
    freed = hidden[passes[hidden] & new.listed[hidden]]
    usual = set().union(*map(_words, old.columns[name].whole().to_pylist()))
    cells = new.columns[name].take(freed).to_pylist()
    slipped = sum(cell is None or not _words(cell) <= usual for cell in cells)
    if slipped > MOST_SLIPPING * len(hidden):
        yield (
            f"the filter lets through {slipped:,} of the {len(hidden):,} items that it hid, "
            f"whose {name} is now missing or written in other words"
        )


def _words(cell: Any) -> set[str]:
    values = cell if isinstance(cell, list) else [cell]
    return {folded(str(value)) for value in values if isinstance(value, str | bool)}

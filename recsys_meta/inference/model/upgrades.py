"""Brings a model of format 1 or 2 into today's form as it is loaded. No other code knows those formats."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_meta.ids import DECIMAL
from recsys_meta.inference.model.ivf import NO_CELL
from recsys_meta.inference.signals.base import Signal
from recsys_meta.inference.signals.live_links import LiveLinks
from recsys_meta.inference.signals.trends import Trends

Tables = dict[str, np.ndarray]

SIGNALS = "statistics", "links", "content", "trends", "together"  # all there were, in the order of reading


def upgrade(codebook: dict[str, Any], files: dict[str, Tables]) -> list[str]:
    """Changes a scorer's codebook and tables in place, and returns the names of its signals."""
    codebook["dislike_below"] = codebook.pop("doubt_below", 0)
    if "statistics" in files["items"]:
        files["statistics"] = {"statistics": files["items"].pop("statistics")}
    if "members" in files.get("cells", ()):
        files["cells"] = {"cells": _cell_numbers(files["cells"], len(files["items"]["counts"]) - 1)}
    return [name for name in SIGNALS if name in files]


def with_live_links(signals: tuple[Signal, ...]) -> tuple[Signal, ...]:
    """They need no training, so any model that follows trends can have them."""
    by_kind = {signal.name: signal for signal in signals}
    trends = by_kind.get(Trends.name)
    if isinstance(trends, Trends) and LiveLinks.name not in by_kind:
        return *signals, LiveLinks(trends.as_of)
    return signals


def id_aliases(item_ids: pa.ChunkedArray) -> dict[str, str]:
    """Data in format 1 may name the item "7" as "7.0". Lists go on saying so, and "7" finds it too."""
    decimals = item_ids.filter(pc.match_substring_regex(item_ids, DECIMAL))
    wholes = pc.replace_substring_regex(decimals, DECIMAL, r"\1")
    aliases = dict(zip(wholes.to_pylist(), decimals.to_pylist(), strict=True))
    for taken in item_ids.filter(pc.is_in(item_ids, wholes)).to_pylist():
        del aliases[taken]
    return aliases


def _cell_numbers(tables: Tables, item_count: int) -> np.ndarray:
    """Format 1 lists each cell's members."""
    cells = np.full(item_count, NO_CELL, np.int32)
    cells[tables["members"]] = np.arange(len(tables["starts"]) - 1).repeat(np.diff(tables["starts"]))
    cells[tables["strays"]] = NO_CELL
    return cells

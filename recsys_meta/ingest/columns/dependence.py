"""What a column's values depend on says what it is."""

import pyarrow as pa
import pyarrow.compute as pc

FEW_REPEATS = 5  # rows; with fewer, it cannot be seen whether a column describes the user or the item
MOST_CHANGED = 0.05  # the share of an item's rows that may differ, as when its price has changed
BEYOND_CHANCE = 10  # how many times rarer such rows must be than among all rows


def describes(cells: pa.ChunkedArray, ids: pa.ChunkedArray, share: float = 0.98) -> bool | None:
    """Whether the rows of an id nearly always repeat one value. None where ids hardly recur."""
    differing = _differing_share(cells, ids)
    return None if differing is None else differing <= 1 - share


def belongs_to(cells: pa.ChunkedArray, owners: pa.ChunkedArray, others: pa.ChunkedArray) -> bool:
    """Whether it describes the items and not the users, or the other way round.

    Only different users can confirm an item's value. One that nearly all rows have, such as a shop's home
    country, confirms nothing.
    """
    rows = pa.table({"cell": cells, "owner": owners, "other": others}).drop_null()
    rows = rows.group_by(rows.column_names).aggregate([])
    differing = _differing_share(rows["cell"], rows["owner"])
    if differing is None or differing > MOST_CHANGED:
        return False
    by_chance = 1 - pc.max(rows["cell"].value_counts().field("counts")).as_py() / len(rows)
    return BEYOND_CHANCE * differing < by_chance and not describes(rows["cell"], rows["other"])


def commonest(counted: pa.Table) -> pa.Table:
    """From columns of ids, values and counts, to each id's commonest value."""
    key, value, count = counted.column_names
    ordered = counted.drop_null().sort_by([(count, "descending"), (value, "ascending")])
    return ordered.group_by(key, use_threads=False).aggregate([(value, "first")]).rename_columns([key, value])


def count_pairs(ids: pa.ChunkedArray, cells: pa.ChunkedArray) -> pa.Table:
    pairs = pa.table({"id": ids, "cell": cells}).drop_null()
    return pairs.group_by(["id", "cell"]).aggregate([([], "count_all")])


def _differing_share(cells: pa.ChunkedArray, ids: pa.ChunkedArray) -> float | None:
    """Of the rows after each id's first, those that lack its commonest value."""
    by_id = count_pairs(ids, cells).group_by("id").aggregate([("count_all", "max"), ("count_all", "sum")])
    agreeing, repeats = ((by_id[f"count_all_{how}"].to_numpy() - 1).sum() for how in ("max", "sum"))
    return float((repeats - agreeing) / repeats) if repeats >= FEW_REPEATS else None

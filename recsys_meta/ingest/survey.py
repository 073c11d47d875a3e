"""Checks a choice of columns against the first rows, since a name alone can mislead."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_meta.errors import UserError
from recsys_meta.ingest.columns.names import CANCELLED, MAYBE_RATING, NO_RATING, VAGUE, plain
from recsys_meta.ingest.columns.picking import NONE, ColumnNames
from recsys_meta.ingest.columns.values import as_rating
from recsys_meta.ingest.engine import select
from recsys_meta.ingest.events.cleaning import UNMARKED
from recsys_meta.ingest.items.field_values import as_ids, as_numbers, known_text
from recsys_meta.roles import NEGATIVE
from recsys_meta.schema import AMOUNT, EVENT, ITEM_ID, RATING, TITLE, USER_ID, kind_name

SAMPLE = 20_000  # rows
MOST_KINDS, MOST_LEVELS = 200, 23
FEW_REPEATS = 5  # rows; with fewer, it cannot be seen whether a column describes the user or the item
MOSTLY = 0.9


class Survey(NamedTuple):
    names: ColumnNames
    ids: dict[str, tuple[str, pa.Array]]  # for users and items: the column's name, and the ids seen


def survey(rows: pa.Table, names: ColumnNames, places: dict[str, int], has_header: bool = True) -> Survey:
    """`rows` are the first of the ratings, with all their columns, and `places` where `names` points."""
    header = rows.column_names
    ids = {key: as_ids(rows[places[key]]) for key in (USER_ID, ITEM_ID)}
    seen = {key: (header[places[key]] if has_header else key, ids[key].unique().drop_null()) for key in ids}
    if not has_header:
        return Survey(names, seen)
    rows, ids = rows[:SAMPLE], {key: column[:SAMPLE] for key, column in ids.items()}
    guessed = [
        role for role in (EVENT, AMOUNT, TITLE, CANCELLED) if role in places and not getattr(names, role)
    ]
    vague = [role for role in guessed if VAGUE.fullmatch(plain(header[places[role]]))]
    for role in guessed:
        if not _fits(role, rows[places[role]], ids[ITEM_ID], role in vague):
            names, places = (
                replace(names, **{role: NONE}),
                {key: places[key] for key in places if key != role},
            )
    if RATING not in places and names.rating is None:
        taken = {place for role, place in places.items() if role != AMOUNT or role not in vague}
        others = rows.select([place for place in range(len(header)) if place not in taken])
        names = _with_overlooked(names, others, list(ids.values()), EVENT in places)
    return Survey(names, seen)


def _fits(role: str, column: pa.ChunkedArray, items: pa.ChunkedArray, vague: bool) -> bool:
    if pa.types.is_nested(column.type):
        return False
    cells = known_text(column)
    values = cells.unique().drop_null()
    if role == CANCELLED:  # and not a library's loans, most of which are returned
        return bool(
            pc.is_in(pc.utf8_lower(cells.fill_null("")), pa.array(UNMARKED)).to_numpy().sum()
            >= len(cells) / 2
        )
    if role == TITLE:  # and not a review's
        return _describes(cells, items, 0.7) is not False and len(values) > len(items.unique()) / 4
    if role == EVENT:
        if len(values) > MOST_KINDS:
            return False
        if _any_negative(values.to_pylist()):
            return True
    elif len(values) and not pc.any(pc.greater_equal(as_numbers(cells), 0)).as_py():  # words, or debits
        return False
    return not (vague and _describes(cells, items))  # such as a film's type, or a product's weight


def _with_overlooked(
    names: ColumnNames, others: pa.Table, owners: list[pa.ChunkedArray], has_kinds: bool
) -> ColumnNames:
    """Take a column that is plainly the rating under another name. One that only may be stops the job."""
    plainly, doubts = [], []
    for name, column in zip(others.column_names, others.columns, strict=True):
        suggestive = MAYBE_RATING.fullmatch(plain(name))
        if not suggestive and (has_kinds or NO_RATING.search(kind_name(name))):
            continue
        cells = known_text(column)
        words = cells.unique().drop_null().to_pylist()
        if not words or (len(words) > MOST_LEVELS and not suggestive):
            continue
        if any(_describes(cells, ids) for ids in owners):
            continue
        numbers = _as_ratings(cells)
        levels = np.unique(numbers)
        if len(numbers) < MOSTLY * (len(cells) - cells.null_count):
            if (
                suggestive
                and len(words) <= MOST_LEVELS
                and _any_negative(words)
                and not (has_kinds or names.event)
            ):
                names = replace(names, event=name)  # as in like, dislike and skip
        elif suggestive and levels[0] >= -10 and levels[-1] <= 100:
            plainly.append(name)
        elif (
            levels[0] >= -1
            and levels[-1] <= 10
            and not (levels % 0.5).any()
            and len(levels) > min(2, others.num_columns)
        ):
            doubts.append(f"{name!r} holds {levels[0]:g} to {levels[-1]:g}")
    if len(plainly) == 1:
        return replace(names, rating=plainly[0])
    if doubts := [f"{name!r} is named so" for name in plainly] or doubts:
        raise UserError(
            f"a column may be the rating: {' and '.join(doubts[:3])}. Name it with --rating-col, or give "
            "--rating-col none to read every row as a like (in Python, columns={'rating': ...})",
            "columns",
        )
    return names


def _any_negative(kinds: list[str]) -> bool:
    return any(NEGATIVE.search(kind_name(kind)) for kind in kinds)


def _as_ratings(cells: pa.ChunkedArray) -> np.ndarray:
    numbers = select(cells, lambda rows: f"{as_rating(rows, 'cell')}::DOUBLE").to_numpy()
    return numbers[np.isfinite(numbers)]


def _describes(cells: pa.ChunkedArray, ids: pa.ChunkedArray, share: float = 0.98) -> bool | None:
    """Whether the rows of an id nearly always repeat one value. None where ids hardly recur."""
    pairs = (
        pa.table({"id": ids, "cell": cells})
        .drop_null()
        .group_by(["id", "cell"])
        .aggregate([([], "count_all")])
    )
    by_id = pairs.group_by("id").aggregate([("count_all", "max"), ("count_all", "sum")])
    agreeing, repeats = ((by_id[f"count_all_{how}"].to_numpy() - 1).sum() for how in ("max", "sum"))
    return bool(agreeing >= share * repeats) if repeats >= FEW_REPEATS else None

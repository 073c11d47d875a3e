"""Decides what the rating column holds: ratings, counts, or stars on only some of the events."""

from typing import NamedTuple

import numpy as np
from duckdb import DuckDBPyRelation

from recsys_meta.ingest.events import cleaning
from recsys_meta.ingest.events.scale import are_counts, infer_scale
from recsys_meta.ingest.settings import Settings
from recsys_meta.schema import AMOUNT, EVENT, RATING, Scale

USUAL_NOT_RATED = (0, -1, 99, -99, 999, -999)  # where they lie off a scale that the user gave


class Rated(NamedTuple):
    rows: DuckDBPyRelation  # without a scale, a rating is 0 for a negative event, and otherwise NULL
    scale: Scale | None
    notes: tuple[str, ...] = ()


def read_ratings(rows: DuckDBPyRelation, settings: Settings, has_column: bool) -> Rated:
    """Of typed rows."""
    if not has_column:
        if settings.scale or settings.not_rated or settings.liked_from is not None:
            note = "No column holds ratings, so --scale, --liked-from and --not-rated have no effect."
            return Rated(rows, None, (note,))
        return Rated(rows, None)
    rows = without_unrated(rows, settings.not_rated, settings.scale)
    given = rows.filter("problem IS NULL").aggregate("rating, count(*) AS count").order(RATING).fetchnumpy()
    rated = ~np.ma.getmaskarray(given[RATING])
    values = (
        np.asarray(given[RATING])[rated].astype(str).astype(float)
    )  # 0.1 as written, not as float32 holds it
    counts = given["count"][rated]
    named_so = (
        AMOUNT in rows.columns and not rows.filter("amount IS DISTINCT FROM rating").limit(1).fetchall()
    )
    if settings.scale is None and (named_so or are_counts(values, counts)):
        kept = "* EXCLUDE (amount)" if AMOUNT in rows.columns else "*"
        note = "The ratings look like counts, so each is the amount of a like. --scale makes them ratings."
        return Rated(_with_rating(rows.select(f"{kept}, rating AS amount"), "NULL"), None, (note,))
    scale = infer_scale(values, counts, settings.scale, settings.liked_from) if len(values) else None
    if EVENT not in rows.columns or not cleaning.is_many(given["count"][~rated].sum(), counts.sum()):
        rows = cleaning.on_scale(cleaning.flagged(rows, "rating IS NULL", cleaning.NO_RATING), scale)
        return Rated(rows if scale else _with_rating(rows, "NULL"), scale)
    if scale is None:
        return Rated(_with_rating(rows, "NULL"), None)
    least = (scale.low + scale.high) / 2 if settings.liked_from is None else settings.liked_from
    note = f"Only some events have a rating, so there is no scale: one below {least:g} is a negative event."
    return Rated(_with_rating(rows, f"if(rating < '{least}'::FLOAT, 0, NULL)"), None, (note,))


def without_unrated(
    rows: DuckDBPyRelation, codes: tuple[float, ...], bounds: tuple[float, float] | None
) -> DuckDBPyRelation:
    """Flag the rows that hold one of these codes for "not rated", or a usual one outside the bounds."""
    if bounds:
        codes += tuple(code for code in USUAL_NOT_RATED if not bounds[0] <= code <= bounds[1])
    listed = ", ".join(f"'{code}'::FLOAT" for code in codes)
    return cleaning.flagged(rows, f"rating IN ({listed})", cleaning.NOT_RATED) if codes else rows


def _with_rating(rows: DuckDBPyRelation, rating: str) -> DuckDBPyRelation:
    return rows.select(f"* REPLACE ({rating}::FLOAT AS rating)")

"""Gives each kind of event its code, and decides which events speak against their item."""

from collections import Counter

import pyarrow as pa
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from recsys_meta.errors import UserError
from recsys_meta.ingest.settings import Settings
from recsys_meta.roles import NEGATIVE, is_purchase
from recsys_meta.schema import AMOUNT, EVENT, PLAIN, EventKind, Scale, kind_by_name, kind_name

MOST_KINDS = 1_000  # rarer ones are plain events


def coded(
    database: DuckDBPyConnection, rows: DuckDBPyRelation, scale: Scale | None, settings: Settings
) -> tuple[DuckDBPyRelation, tuple[EventKind, ...]]:
    """Typed rows with codes for kinds. A negative event's rating is the lowest: without a scale, 0."""
    spellings = {}
    if EVENT in rows.columns:
        named = rows.filter("problem IS NULL AND event IS NOT NULL")
        spellings = dict(named.aggregate("event, count(*)").fetchall())
    kinds = _kinds(spellings, settings)
    negative = ["amount < 0"] if AMOUNT in rows.columns else []
    if kinds:
        codes = {kind.name: code for code, kind in enumerate(kinds, PLAIN + 1)}
        table = pa.table(
            {"spelling": list(spellings), "code": [codes.get(kind_name(text), PLAIN) for text in spellings]}
        )
        rows = rows.join(database.from_arrow(table), "event = spelling", "left").select(
            f"* EXCLUDE (spelling, code) REPLACE (coalesce(code, {PLAIN})::SMALLINT AS event)"
        )
        negative += [f"event = {codes[kind.name]}" for kind in kinds if kind.negative]
    elif EVENT in rows.columns:
        rows = rows.select("* EXCLUDE (event)")
    if scale:
        rating = f"if({' OR '.join([*negative, 'false'])}, '{scale.low}'::FLOAT, rating)"
    else:
        rating = f"if({' OR '.join([*negative, 'rating <= 0'])}, 0, 1)::FLOAT"
    return rows.select(f"* REPLACE ({rating} AS rating)"), kinds


def _kinds(spellings: dict[str, int], settings: Settings) -> tuple[EventKind, ...]:
    counts: Counter[str] = Counter()
    for text, count in sorted(spellings.items()):
        counts[kind_name(text)] += count
    del counts[""]
    negative, goals = ({kind_name(name) for name in names} for names in (settings.negative, settings.goal))
    known = dict(sorted(counts.most_common(MOST_KINDS)))
    for option, names in ("negative", negative), ("goal", goals):
        if unknown := sorted(names - known.keys()):
            found = ", ".join(list(known)[:20]) or "none. --event-col names their column"
            raise UserError(f"no event is of the kind {unknown[0]!r}; the kinds are: {found}", option)
    if both := negative & goals:
        raise UserError(f"{min(both)} cannot be both negative and a goal", "goal")
    negative |= {name for name in known if NEGATIVE.search(name)} - goals
    return tuple(
        kind_by_name(
            name=name,
            events=count,
            negative=name in negative,
            goal=name in goals if goals else name not in negative,
            has_purchases=any(map(is_purchase, known)),
        )
        for name, count in known.items()
    )

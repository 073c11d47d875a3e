"""Gives each event the code of its kind, and leaves out what was merely shown."""

from collections.abc import Collection, Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc
from duckdb import ColumnExpression, ConstantExpression, DuckDBPyConnection, DuckDBPyRelation

from recsys_meta.ingest.events import cleaning
from recsys_meta.ingest.events.kind_roles import Roles
from recsys_meta.ingest.settings import Settings
from recsys_meta.schema import AMOUNT, EVENT, ONLY_SHOWN, PLAIN, Dropped, EventKind, Scale, kind_name


class Impressions:
    """Takes the events that were merely shown out of a log, and counts them. They may be most of it."""

    def __init__(self, settings: Settings) -> None:
        self.kinds: set[str] = set()
        self._roles = Roles(settings)
        self._in_files: list[DuckDBPyRelation] = []
        self._stored = 0

    def without(self, raw: DuckDBPyRelation) -> DuckDBPyRelation:
        """Of raw rows, so that the ids and times of impressions are never parsed."""
        if EVENT not in raw.columns:
            return raw
        found = raw.filter("problem IS NULL").select("event::VARCHAR").distinct().fetchall()
        if not (spellings := self._among(spelling for (spelling,) in found)):
            return raw
        is_shown = ColumnExpression(EVENT).cast(str).isin(*map(ConstantExpression, spellings))
        self._in_files.append(raw.filter(is_shown).select(f"position, '{ONLY_SHOWN}' AS problem"))
        return raw.filter(~is_shown | ColumnExpression(EVENT).isnull())

    def without_stored(self, events: pa.Table) -> pa.Table:
        if EVENT not in events.column_names:
            return events
        if not (spellings := self._among(events[EVENT].unique().to_pylist())):
            return events
        others = events.filter(~pc.field(EVENT).isin(spellings))
        self._stored += len(events) - len(others)
        return others

    def _among(self, spellings: Iterable[str | None]) -> list[str]:
        shown = [text for text in spellings if text and self._roles.role(kind_name(text)) == "shown"]
        self.kinds.update(map(kind_name, shown))
        return shown

    def dropped(self, sources: Sequence[str]) -> dict[str, Dropped]:
        found = [cleaning.tally(rows, sources)[ONLY_SHOWN] for rows in self._in_files]
        if self._stored:
            found.append(Dropped(rows=self._stored, examples=("stored events",)))
        examples = tuple(example for part in found for example in part.examples)[: cleaning.EXAMPLES]
        return (
            {ONLY_SHOWN: Dropped(rows=sum(part.rows for part in found), examples=examples)} if found else {}
        )


def count_spellings(rows: DuckDBPyRelation) -> dict[str, int]:
    """Of the kinds of the usable ones among typed rows."""
    if EVENT not in rows.columns:
        return {}
    return dict(rows.filter("problem IS NULL AND event IS NOT NULL").aggregate("event, count(*)").fetchall())


def coded(
    database: DuckDBPyConnection,
    rows: DuckDBPyRelation,
    spellings: Collection[str],
    kinds: Sequence[EventKind],
    scale: Scale | None,
) -> DuckDBPyRelation:
    """Typed rows with codes for kinds. A negative event's rating is the lowest: without a scale, 0."""
    negative = ["amount < 0"] if AMOUNT in rows.columns else []
    if any(kind.events for kind in kinds):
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
    return rows.select(f"* REPLACE ({rating} AS rating)")

"""Gives each kind of event its role and its code, and leaves out what was merely shown."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from duckdb import ColumnExpression, ConstantExpression, DuckDBPyConnection, DuckDBPyRelation

from recsys_meta.errors import UserError
from recsys_meta.ingest.events import cleaning
from recsys_meta.ingest.settings import Settings
from recsys_meta.roles import LOOKED_AT, RATED, RoleName, is_purchase, usual_role
from recsys_meta.schema import AMOUNT, EVENT, ONLY_SHOWN, PLAIN, Dropped, EventKind, Scale, kind_name

MOST_KINDS = 1_000  # rarer ones are plain events
ORDER_STATUS = re.compile(
    "completed?|confirmed|processing|pending|authori[sz]ed|accepted|approved|invoiced|dispatched|closed|on_hold"
    "|partially_refunded|wc_(completed|processing|pending|on_hold)"
)


class Roles(NamedTuple):
    """How the kinds of one log get their roles."""

    settings: Settings
    has_purchases: bool = False
    is_order_log: bool = False  # then a kind such as "pending" is the status of an order

    @classmethod
    def of(cls, names: Collection[str], settings: Settings, is_order_log: bool) -> "Roles":
        given = settings.given_roles
        taken = [name for name, role in given.items() if role == "taken"]
        has_purchases = (
            is_order_log
            or "interest" in given.values()
            or any(is_purchase(name) for name in names if name not in given)
            or any(not LOOKED_AT.search(name) and not RATED.search(name) for name in taken)
        )
        return cls(settings, has_purchases, is_order_log)

    def role(self, name: str) -> RoleName:
        if given := self.settings.given_roles.get(name):
            return given
        role = usual_role(name, self.has_purchases)
        if role == "negative" and name in map(kind_name, self.settings.goal):  # as a library's returns are
            return "taken"
        return "taken" if self.is_order_log and ORDER_STATUS.fullmatch(name) else role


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


def are_orders(names: Iterable[str], settings: Settings) -> bool:
    """Whether a log with these kinds can be one of order lines alone."""
    roles = Roles(settings)
    return all(
        not name or is_purchase(name) or ORDER_STATUS.fullmatch(name) or roles.role(name) == "negative"
        for name in names
    )


def list_kinds(spellings: dict[str, int], shown: Collection[str], roles: Roles) -> tuple[EventKind, ...]:
    """Those without events come last, so that they change no code."""
    counts: Counter[str] = Counter()
    for text, count in sorted(spellings.items()):
        counts[kind_name(text)] += count
    del counts[""]
    settings = roles.settings
    known = dict(sorted(counts.most_common(MOST_KINDS)))
    known |= {name: 0 for name in sorted({*shown, *map(kind_name, settings.roles)}) if name not in known}
    for option, names in ("negative", settings.negative), ("goal", settings.goal):
        if unknown := sorted(set(map(kind_name, names)) - known.keys()):
            found = ", ".join(list(known)[:20]) or "none. --event-col names their column"
            raise UserError(f"no event is of the kind {unknown[0]!r}; the kinds are: {found}", option)

    goals = set(map(kind_name, settings.goal))
    kinds = []
    for name, count in known.items():
        role = roles.role(name)
        may_be_goal = role in ("interest", "taken")
        if name in goals and not may_be_goal:
            raise UserError(
                f"{name} cannot be both {role} and a goal: --role {name}=taken makes it one", "goal"
            )
        is_goal = name in goals if goals else may_be_goal
        kinds.append(EventKind(name=name, events=count, role=role, goal=is_goal))
    return tuple(kinds)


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

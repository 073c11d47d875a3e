"""Gives each kind of event its role."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from recsys_meta.errors import UserError
from recsys_meta.ingest.settings import Settings
from recsys_meta.roles import LOOKED_AT, RATED, RoleName, is_purchase, usual_role
from recsys_meta.schema import EventKind, kind_name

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

"""Makes a visitor and a customer one user, by the rule in `recsys_meta.visitors`."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import select, text

from recsys_meta.visitors import Link, merges_into
from recsys_store.aliases import customers_of, ids_of
from recsys_store.database import Database, Execute, chunks, insert_rows
from recsys_store.entrants import hand_over_arms
from recsys_store.exposures import erased_among
from recsys_store.tables import Alias

RENAMED = "events", "impressions", "credits"  # the tables that hold a user's rows under one id
AT_ONCE = 500  # links in one transaction, for which other writers wait


class Outcome(NamedTuple):
    """Of one link."""

    user_id: str  # the customer's
    merged: bool = False  # by this link, and not before
    refusal: str | None = None  # why the two stay apart


class Plan(NamedTuple):
    outcomes: list[Outcome]
    new_customers: list[str]
    merges: list[Link]


@dataclass(frozen=True)
class Merges:
    database: Database

    def add(self, dataset: str, links: Sequence[Link]) -> list[Outcome]:
        """In order. The ids are as `read_id` gives them."""
        outcomes = []
        for start in range(0, len(links), AT_ONCE):
            outcomes += self._add(dataset, links[start : start + AT_ONCE])
        return outcomes

    def ids_of(self, dataset: str, user_id: str) -> list[str]:
        """All ids of the user who has this one, the customer's first."""
        with self.database.raw() as (_, execute):
            return ids_of(execute, dataset, user_id)

    def customers(self, dataset: str) -> dict[str, str]:
        """By the id of each merged visitor, and of each customer, who is their own. The oldest is first."""
        query = select(Alias.alias, Alias.user_id).filter_by(dataset=dataset).order_by(Alias.id)
        with self.database.session() as session:
            return dict(session.execute(query).all())

    def between_ids(self, dataset: str, after: int, through: int) -> list[Link]:
        # Joining the name to nothing keeps the planner from the indexes that begin with it.
        query = """SELECT alias, user_id FROM aliases
            WHERE id > ? AND id <= ? AND dataset || '' = ? AND alias != user_id"""
        with self.database.raw() as (_, execute):
            return list(map(Link._make, execute(query, (after, through, dataset)).fetchall()))

    def _add(self, dataset: str, links: Sequence[Link]) -> list[Outcome]:
        with self.database.raw() as (_, execute):
            plan = _plan(execute, dataset, links)
        if plan.new_customers or plan.merges:  # most links are said again, and need no lock
            with self.database.locked() as session:
                session.execute(text(self.database.tally_lock))
                execute = self.database.executor(session)
                plan = _plan(execute, dataset, links)
                _carry_out(execute, dataset, plan)
        return plan.outcomes


def _plan(execute: Execute, dataset: str, links: Sequence[Link]) -> Plan:
    users = {(dataset, user_id) for link in links for user_id in link}
    erased = {user_id for _, user_id in erased_among(execute, users)}
    known = {alias: customer for (_, alias), customer in customers_of(execute, users).items()}
    merged = {alias: customer for alias, customer in known.items() if alias != customer}
    customers = set(known.values())

    plan = Plan([], [], [])
    for link in links:
        visitor, customer = link.visitor_id, merged.get(link.customer_id, link.customer_id)
        if gone := erased.intersection(link):
            plan.outcomes.append(Outcome(customer, refusal=f"{min(gone)!r} is erased"))
            continue
        if merges_into(link, merged, customers):
            merged[visitor] = customer
            plan.merges.append(Link(visitor, customer))
            plan.outcomes.append(Outcome(customer, merged=True))
        elif merged.get(visitor, visitor) == customer:
            plan.outcomes.append(Outcome(customer))
        else:
            standing = "belongs to another customer" if visitor in merged else "is a customer, not a visitor"
            plan.outcomes.append(Outcome(customer, refusal=f"{visitor!r} {standing}"))
        if customer not in customers:  # also the second person at a shared browser
            customers.add(customer)
            plan.new_customers.append(customer)
    return plan


def _carry_out(execute: Execute, dataset: str, plan: Plan) -> None:
    now = time.time()
    pairs = [*((customer, customer) for customer in plan.new_customers), *plan.merges]
    rows = [(dataset, alias, customer, now) for alias, customer in pairs]
    insert_rows(execute, "aliases", ("dataset", "alias", "user_id", "changed_at"), rows)
    for places, customers in chunks([[link.customer_id] for link in plan.merges]):
        query = f"UPDATE aliases SET changed_at = ? WHERE dataset = ? AND alias IN ({places})"
        execute(query, [now, dataset, *customers])
    for visitor, customer in plan.merges:
        for table in RENAMED:
            query = f"UPDATE {table} SET user_id = ? WHERE dataset = ? AND user_id = ?"
            execute(query, (customer, dataset, visitor))
    hand_over_arms(execute, dataset, plan.merges)

"""What the users of an experiment did after their lists.

Lists are timed by the server's clock, and events by the client's and on their arrival. An event happened no
later than it arrived, whatever its client says. Its own time serves only to tell a late delivery of old
events, so it gets a wide margin.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from sqlalchemy import ColumnElement, Executable, and_, case, func, or_, select
from sqlalchemy.orm import Session

from recsys_meta.metrics.experiments import Counts, Metric, Result
from recsys_meta.roles import Role
from recsys_meta.schema import kind_name
from recsys_store.amounts import Deed, clicks_by_user, orders_by_user, revenue_by_user
from recsys_store.checked import CLOCK_MARGIN, action_of
from recsys_store.entrants import NOT_YET
from recsys_store.exposures import SEPARATOR
from recsys_store.kinds import (
    HAS_STARS,
    Counted,
    current_manifest,
    is_no_impression,
    kinds_of,
    likes,
    posted_kinds,
    shown_among,
)
from recsys_store.tables import Alias, Entrant, Exposure, StoredEvent, StoredExperiment

AT_ONCE = 10_000  # rows
BY_SLOW_CLOCK = StoredEvent.timestamp + CLOCK_MARGIN
# How late an event can have happened.
LATEST_TIME = case((StoredEvent.received_at > BY_SLOW_CLOCK, BY_SLOW_CLOCK), else_=StoredEvent.received_at)
AWAITED = {
    "conversion": "goal event",
    "revenue": "purchase with a revenue",
    "orders": "purchase",
    "clicks": "click",
}


class Conversions:
    """Reads each list and each goal event once. A join would pair all of a user's lists and events."""

    def __init__(self, session: Session, experiment: StoredExperiment) -> None:
        self._session, self._experiment = session, experiment
        self._since = experiment.started_at.timestamp() - CLOCK_MARGIN
        self._until = experiment.stopped_at.timestamp() if experiment.stopped_at else math.inf
        self._kinds = posted_kinds(session, experiment.dataset, StoredEvent.timestamp >= self._since)
        self._manifest = current_manifest(session, experiment.dataset)
        self.goal = self._goal_events()
        entrants = select(Entrant.user_id, Entrant.arm, Entrant.entered_at).where(
            Entrant.experiment_id == experiment.id,
            Entrant.entered_at <= self._until,
            Entrant.entered_at < NOT_YET,
        )
        self._arms: list[list[str]] = [[] for _ in experiment.arms]  # the users of each
        self._entered_at: dict[str, float] = {}
        for user, arm, entered_at in self._rows(entrants):
            self._arms[arm].append(user)
            self._entered_at[user] = entered_at

    def by_arm(self) -> list[Counts]:
        goals = self._goal_times()
        converted = {user for user, times in goals.items() if self._follows_entry(user, max(times.values()))}
        converted_on_shown = set()
        is_own = (Alias.dataset == self._experiment.dataset) & (Alias.alias == Exposure.user_id)
        lists = (
            select(func.coalesce(Alias.user_id, Exposure.user_id), Exposure.shown_at, Exposure.item_ids)
            .outerjoin_from(Exposure, Alias, is_own)
            .where(Exposure.experiment_id == self._experiment.id, Exposure.shown_at <= self._until)
        )
        for user, shown_at, item_ids in self._rows(lists):
            if user in converted and any(
                goals[user].get(item, -math.inf) >= shown_at for item in item_ids.split(SEPARATOR)
            ):
                converted_on_shown.add(user)
        return [
            Counts(
                len(users), len(converted.intersection(users)), len(converted_on_shown.intersection(users))
            )
            for users in self._arms
        ]

    def amounts_by_arm(self, metric: Metric) -> list[list[float]] | None:
        """Those of the users who have any. None for conversion, which is no amount."""
        match metric:
            case "conversion":
                return None
            case "revenue":
                amounts = revenue_by_user(self._deeds())
            case "orders":
                amounts = orders_by_user(self._deeds())
            case "clicks":
                has_external_arm = any(arm["external"] for arm in self._experiment.arms)
                amounts = clicks_by_user(self._deeds(), all_lists_have_ids=not has_external_arm)
        return [[amounts[user] for user in users if user in amounts] for users in self._arms]

    def notes(self, result: Result, metric: Metric) -> Iterator[str]:
        """What is capped, or why nothing may be happening."""
        if not any(arm.users for arm in result.arms):
            asked = self._experiment.placement or self._experiment.model
            yield f"No list has been asked of {asked} with a user id yet."
        elif result.cap:
            yield f"So that no few users decide, each counts for at most {result.cap:,.6g} in {metric}."
        elif metric != "conversion" or not any(arm.converted for arm in result.arms):
            awaited = AWAITED[metric]
            yield f"No {awaited} has followed a list yet. Post them to /v1/events, with the same user ids."
            if named := sorted(filter(None, self._kinds[:20])):
                yield f"The kinds of event posted so far are {', '.join(named)}."

    def _follows_entry(self, user: str, moment: float) -> bool:
        return moment >= self._entered_at.get(user, math.inf)

    def _goal_times(self) -> dict[str, dict[str, float]]:
        """By user and item: how late a goal event from before the stop can have happened."""
        query = (
            select(StoredEvent.user_id, StoredEvent.item_id, func.max(LATEST_TIME))
            .where(self._is_before_stop(), self.goal.condition)
            .group_by(StoredEvent.user_id, StoredEvent.item_id)
        )
        times: dict[str, dict[str, float]] = defaultdict(dict)
        for user, item, moment in self._rows(query):
            times[user][item] = moment
        return times

    def _deeds(self) -> Iterator[Deed]:
        """What users did between their first list and the stop, in the order of arrival."""
        kinds = kinds_of(self._manifest)
        has_purchases = bool(self._manifest and self._manifest.has_purchases)
        columns = "user_id", "item_id", "event", "amount", "list_id", "order_id", "revenue"
        query = (
            select(LATEST_TIME, HAS_STARS, *(getattr(StoredEvent, name) for name in columns))
            .where(self._is_before_stop(), StoredEvent.timed)
            .order_by(StoredEvent.id + 0)  # or the planner may go through the whole log
        )
        for moment, has_stars, user, item, kind, amount, list_id, order_id, revenue in self._rows(query):
            if self._follows_entry(user, moment):
                is_priced = revenue is not None or order_id is not None
                is_minus = min(amount or 0, revenue or 0) < 0
                action = action_of(
                    kind, kinds.look_up(kind).role, has_purchases, has_stars, is_priced, is_minus
                )
                yield Deed(action, user, item, kind, amount, list_id, order_id, revenue)

    def _is_before_stop(self) -> ColumnElement[bool]:
        return and_(
            StoredEvent.dataset == self._experiment.dataset,
            StoredEvent.timestamp >= self._since,
            or_(StoredEvent.received_at <= self._until, StoredEvent.timestamp <= self._until),
        )

    def _rows(self, query: Executable) -> Iterable[Any]:
        return self._session.connection().execute(query.execution_options(yield_per=AT_ONCE))

    def _goal_events(self) -> Counted:
        if (goal := self._experiment.goal) is None:
            return likes(self._kinds, self._manifest, Role.TAKEN)
        spellings = [kind for kind in self._kinds if kind_name(kind) == kind_name(goal)]
        is_real = is_no_impression(shown_among(spellings, kinds_of(self._manifest)))
        is_no_return = func.coalesce(StoredEvent.amount, 0) >= 0
        return Counted(StoredEvent.event.in_(spellings) & is_real & is_no_return, [kind_name(goal)])

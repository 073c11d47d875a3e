"""What the users of an experiment did after their lists.

Lists are timed by the server's clock, and events by the client's and on their arrival. An event happened no
later than it arrived, whatever its client says. Its own time serves only to tell a late delivery of old
events, so it gets a wide margin.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from sqlalchemy import case, func, or_, select
from sqlalchemy.orm import Session

from recsys_meta.metrics.experiments import Counts
from recsys_meta.roles import Role
from recsys_meta.schema import kind_name
from recsys_store.checked import CLOCK_MARGIN
from recsys_store.exposures import SEPARATOR
from recsys_store.kinds import (
    Counted,
    current_manifest,
    is_no_impression,
    kinds_of,
    likes,
    posted_kinds,
    shown_among,
)
from recsys_store.tables import Exposure, StoredEvent, StoredExperiment

AT_ONCE = 10_000  # rows


class Conversions:
    """Reads each list and each goal event once. A join would pair all of a user's lists and events."""

    def __init__(self, session: Session, experiment: StoredExperiment) -> None:
        self._session, self._experiment = session, experiment
        self._since = experiment.started_at.timestamp() - CLOCK_MARGIN
        self._until = experiment.stopped_at.timestamp() if experiment.stopped_at else math.inf
        self._kinds = posted_kinds(session, experiment.dataset, StoredEvent.timestamp >= self._since)
        self.goal = self._goal_events()

    def by_arm(self) -> list[Counts]:
        goals = self._goal_times()
        last_goals = {user: max(times.values()) for user, times in goals.items()}
        users: list[set[str]] = [set() for _ in self._experiment.arms]
        converted, converted_on_shown = set(), set()
        lists = select(Exposure.user_id, Exposure.arm, Exposure.shown_at, Exposure.item_ids).where(
            Exposure.experiment_id == self._experiment.id, Exposure.shown_at <= self._until
        )
        rows = self._session.connection().execute(lists.execution_options(yield_per=AT_ONCE))
        for user, arm, shown_at, item_ids in rows:
            users[arm].add(user)
            if last_goals.get(user, -math.inf) >= shown_at:
                converted.add(user)
                if any(goals[user].get(item, -math.inf) >= shown_at for item in item_ids.split(SEPARATOR)):
                    converted_on_shown.add(user)
        return [Counts(len(arm), len(arm & converted), len(arm & converted_on_shown)) for arm in users]

    def notes(self, counts: Sequence[Counts]) -> Iterator[str]:
        """Why nothing may be happening."""
        if not any(arm.users for arm in counts):
            yield f"No list has been asked of {self._experiment.model} with a user id yet."
        elif not any(arm.converted for arm in counts):
            yield "No goal event has followed a list yet. Post them to /v1/events, with the same user ids."
            if named := sorted(filter(None, self._kinds[:20])):
                yield f"The kinds of event posted so far are {', '.join(named)}."

    def _goal_times(self) -> dict[str, dict[str, float]]:
        """By user and item: how late a goal event from before the stop can have happened."""
        arrival, by_slow_clock = StoredEvent.received_at, StoredEvent.timestamp + CLOCK_MARGIN
        latest = case((by_slow_clock < arrival, by_slow_clock), else_=arrival)
        query = (
            select(StoredEvent.user_id, StoredEvent.item_id, func.max(latest))
            .where(
                StoredEvent.dataset == self._experiment.dataset,
                StoredEvent.timestamp >= self._since,
                or_(arrival <= self._until, StoredEvent.timestamp <= self._until),
                self.goal.condition,
            )
            .group_by(StoredEvent.user_id, StoredEvent.item_id)
            .execution_options(yield_per=AT_ONCE)
        )
        times: dict[str, dict[str, float]] = defaultdict(dict)
        for user, item, moment in self._session.connection().execute(query):
            times[user][item] = moment
        return times

    def _goal_events(self) -> Counted:
        manifest = current_manifest(self._session, self._experiment.dataset)
        if (goal := self._experiment.goal) is None:
            return likes(self._kinds, manifest, Role.TAKEN)
        spellings = [kind for kind in self._kinds if kind_name(kind) == kind_name(goal)]
        is_real = is_no_impression(shown_among(spellings, kinds_of(manifest)))
        is_no_return = func.coalesce(StoredEvent.amount, 0) >= 0
        return Counted(StoredEvent.event.in_(spellings) & is_real & is_no_return, [kind_name(goal)])

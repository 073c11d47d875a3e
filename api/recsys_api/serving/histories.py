"""Reads a known user's history, and what lists have shown, without holding up the event loop."""

from fastapi.concurrency import run_in_threadpool

from recsys_api.serving.service import Service
from recsys_meta.inference.history.events import UserHistory
from recsys_meta.inference.history.reader import last_moment
from recsys_meta.inference.recommender import Recommender
from recsys_meta.inference.request import Request, Time
from recsys_store.known_users import StoredUsers

READ_ON_THE_LOOP = 1_000  # events of a user; more are read in a thread, once


async def read_history(service: Service, users: StoredUsers, user_id: str, now: Time | None) -> UserHistory:
    until = last_moment(now)
    # A read of SQLite waits for no writer, and takes less time than a change of thread.
    if service.home.database.is_sqlite and (
        history := users.history_within(user_id, until, READ_ON_THE_LOOP)
    ):
        return history
    return await run_in_threadpool(users.history_until, user_id, until)


async def add_showings(
    service: Service, model: Recommender, request: Request, users: StoredUsers | None, user_id: str | None
) -> None:
    """What its rules and `hide` need to know of earlier lists. `users` have read its history, if any."""
    if users and user_id is not None and (days := users.impression_days(request)):
        history = request.ratings
        assert isinstance(history, UserHistory)
        request.ratings = await run_in_threadpool(users.with_impressions, user_id, history, days, request.now)
    if any(rule.reads_showings for rule in request.rules):
        totals = service.home.showings.totals(model.card.dataset.name)
        request.showings = await run_in_threadpool(totals.of, model.catalogue)

"""Reads a known user's history without holding up the event loop."""

from fastapi.concurrency import run_in_threadpool

from recsys_api.serving.service import Service
from recsys_meta.inference.history.events import UserHistory
from recsys_meta.inference.history.reader import last_moment
from recsys_meta.inference.request import Time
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

"""What a nightly run clears out of the home: old versions and events, and what is left of erased users."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from recsys_store.expiry import expire
from recsys_store.home import Home
from recsys_store.scrubbing import scrub
from recsys_store.tables import now

EXPERIMENTS_OPEN = timedelta(days=30)  # after their end, for events that are posted late
ROLLBACK_AFTER_ERASURE = timedelta(days=30)  # for which the versions from before an erasure may stay


class Cleared(NamedTuple):
    archived_events: int
    deleted_versions: dict[str, list[int]]  # by model


class Retention(NamedTuple):
    versions: int
    archive_after: int  # days since an event arrived, whatever time it gave
    forget_after: int | None

    def apply(self, home: Home, dataset: str, renewed: Sequence[str], taken_in: datetime | None) -> Cleared:
        """`renewed` are tonight's models. The current dataset has the events that came before `taken_in`."""
        cleared = Cleared(self._archive(home, dataset, taken_in), self._prune(home, dataset, renewed))
        home.datasets.remove_erased(dataset)
        expire(home.database)
        home.checkpoints()  # which drops the old ones
        scrub(home.database)
        return cleared

    def _archive(self, home: Home, dataset: str, taken_in: datetime | None) -> int:
        """Events leave the database once known users' lists and experiments can do without them there."""
        needed = home.experiments.settle(dataset, now() - EXPERIMENTS_OPEN)
        forget_before = _days_ago(self.forget_after) if self.forget_after else -math.inf
        archive_before = min(taken_in.timestamp(), _days_ago(self.archive_after)) if taken_in else 0
        move_before = min(max(archive_before, forget_before), needed.timestamp() if needed else math.inf)
        return home.archives.update(dataset, move_before, forget_before)

    def _prune(self, home: Home, dataset: str, renewed: Sequence[str]) -> dict[str, list[int]]:
        deleted = {name: home.models.prune(name, self.versions) for name in renewed}
        due = (now() - ROLLBACK_AFTER_ERASURE).timestamp()
        if erased_at := home.users.latest_erasure(dataset, before=due):
            for each in home.models.idle_from_before(dataset, datetime.fromtimestamp(erased_at, UTC)):
                home.models.delete(each.name, each.version)
                deleted.setdefault(each.name, []).append(each.version)
        return deleted


def _days_ago(days: int) -> float:
    return (now() - timedelta(days)).timestamp()

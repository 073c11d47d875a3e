"""What a nightly run clears out of the home: old events, and all that is left of erased users."""

import math
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from recsys_store.home import Home
from recsys_store.scrubbing import scrub
from recsys_store.tables import now

EXPERIMENTS_OPEN = timedelta(days=30)  # after their end, for events that are posted late
ROLLBACK_AFTER_ERASURE = timedelta(days=30)  # for which the versions from before an erasure may stay


class Retention(NamedTuple):
    versions: int
    archive_after: int  # days since an event arrived, whatever time it gave
    forget_after: int | None

    def apply(self, home: Home, dataset: str, taken_in: datetime | None) -> int:
        """Returns how many events were archived. The current dataset has those that came before `taken_in`.

        Events leave the database once known users' lists and experiments can do without them there.
        """
        needed = home.experiments.settle(dataset, now() - EXPERIMENTS_OPEN)
        forget_before = _days_ago(self.forget_after) if self.forget_after else -math.inf
        archive_before = min(taken_in.timestamp(), _days_ago(self.archive_after)) if taken_in else 0
        move_before = min(max(archive_before, forget_before), needed.timestamp() if needed else math.inf)
        archived = home.archives.update(dataset, move_before, forget_before)
        remove_erased(home, dataset)
        return archived


def remove_erased(home: Home, dataset: str) -> None:
    """From the datasets and their indexes at once; from model versions and checkpoints when they are due."""
    if erased_at := home.users.latest_erasure(dataset, before=(now() - ROLLBACK_AFTER_ERASURE).timestamp()):
        home.models.retire(dataset, datetime.fromtimestamp(erased_at, UTC))
    home.datasets.remove_erased(dataset)
    home.checkpoints()
    scrub(home.database)


def _days_ago(days: int) -> float:
    return (now() - timedelta(days)).timestamp()

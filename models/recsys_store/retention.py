"""What a nightly run clears out of the home, once it has renewed a dataset."""

import math
from datetime import datetime, timedelta
from typing import NamedTuple

from recsys_store.home import Home
from recsys_store.tables import now

EXPERIMENTS_OPEN = timedelta(days=30)  # after their end, for events that are posted late


class Retention(NamedTuple):
    versions: int
    archive_after: int  # days
    forget_after: int | None

    def apply(self, home: Home, dataset: str, taken_in: datetime | None) -> int:
        """Returns how many events were archived. The current dataset has those that came before `taken_in`.

        Events leave the database once known users' lists and experiments can do without them there.
        """
        needed = home.experiments.settle(dataset, now() - EXPERIMENTS_OPEN)
        if taken_in is None:
            return home.archives.update(dataset)
        until = min(taken_in, needed or taken_in, now() - timedelta(self.archive_after))
        forget = (now() - timedelta(self.forget_after)).timestamp() if self.forget_after else -math.inf
        return home.archives.update(dataset, until.timestamp(), forget)

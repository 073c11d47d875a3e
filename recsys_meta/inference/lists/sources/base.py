"""What every source does."""

from abc import ABC, abstractmethod
from functools import cache
from typing import ClassVar

import numpy as np

from recsys_meta.discovery import by_name
from recsys_meta.inference.lists.batch import Batch, Query
from recsys_meta.inference.lists.candidates import Candidates
from recsys_meta.inference.lists.ranking import Scores
from recsys_meta.inference.lists.reasons import Reason, reasons_from_history
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.inference.request import check_choice
from recsys_meta.schema import Manifest


class Source(ABC):
    """Scores the items of a list. The pipeline filters them, applies the rules, and cuts."""

    name: ClassVar[str]  # as a request gives it
    # Whether a placement may name it as its source. If so, it is also a ready-made placement of that name.
    is_placement: ClassVar[bool] = True
    needs_items: ClassVar[bool] = False  # whether a request must give `item_ids`
    keeps_all: ClassVar[bool] = False  # whether it lists all of a request's `only`, whatever `k` is
    scores_by_model: ClassVar[bool] = False  # then `sort` and the penalty for dislike apply
    unit: ClassVar[float] = 1.0  # what a score gains when the item's chance is multiplied by e

    def usually_hides(self, dataset: Manifest) -> list[str] | None:
        """For a request without `hide`. None is what the user has taken or spoken against."""
        return None

    def narrow(self, query: Query, scorer: Scorer, dataset: Manifest) -> np.ndarray | None:
        """The only catalogue rows that can be in this user's list; None for any. It may refuse the query."""
        return None

    def candidates(self, batch: Batch, k: int) -> Candidates:
        """A shortcut for lists without rules: eligible rows that hold each user's k best. None scores all."""
        return None

    @abstractmethod
    def scores(self, batch: Batch, candidates: Candidates) -> Scores:
        """Of the candidates, in arrays that the pipeline may change."""

    def reasons(self, batch: Batch, user: int, rows: np.ndarray) -> list[Reason]:
        """Why each of these listed items is there."""
        return reasons_from_history(batch, user, rows)


@cache
def sources() -> dict[str, Source]:
    return {name: kind() for name, kind in by_name(Source).items()}  # type: ignore[type-abstract]


def find_source(name: str) -> Source:
    check_choice(name, list(sources()), "source")
    return sources()[name]

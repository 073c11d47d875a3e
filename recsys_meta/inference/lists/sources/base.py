"""What every source does."""

from abc import ABC, abstractmethod
from functools import cache
from typing import ClassVar

from recsys_meta.discovery import by_name
from recsys_meta.inference.lists.batch import Batch, Query
from recsys_meta.inference.lists.candidates import Candidates
from recsys_meta.inference.lists.ranking import Scores
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.inference.request import check_choice


class Source(ABC):
    """Scores the items of a list. The pipeline filters them, applies the rules, and cuts."""

    name: ClassVar[str]  # as a request gives it
    scores_by_model: ClassVar[bool] = False  # then the penalty for dislike counts

    def check(self, query: Query, scorer: Scorer) -> None:  # noqa: B027
        """Raise a `UserError` if the query lacks what this source needs."""

    def candidates(self, batch: Batch, k: int) -> Candidates:
        """A shortcut: eligible rows that hold each user's k best. By default every item is scored."""
        return None

    @abstractmethod
    def scores(self, batch: Batch, candidates: Candidates) -> Scores:
        """Of the candidates. An item that does not belong in this kind of list gets -inf."""


@cache
def sources() -> dict[str, Source]:
    return {name: kind() for name, kind in by_name(Source).items()}  # type: ignore[type-abstract]


def find_source(name: str) -> Source:
    check_choice(name, list(sources()), "source")
    return sources()[name]

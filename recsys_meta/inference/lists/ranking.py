"""The scored candidates of a batch of users, and the cut that takes the best of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from recsys_meta.compiled import compiled
from recsys_meta.data.arrays import BLANK, Taste
from recsys_meta.data.top_k import top_k
from recsys_meta.inference.lists.candidates import Candidates, Eligible, model_candidates
from recsys_meta.inference.lists.dislike import dislike_penalty
from recsys_meta.inference.model.predictions import Predictions
from recsys_meta.inference.model.scorer import Scorer

# The penalty for dislike needs the rating head, which costs far more than a score. So at first only twice k
# items and a few more are rated. If an item further down could still enter the list, several times as many.
SPARE_RATED = 2  # those few more
DEPTH_GROWTH = 5  # those several times
MOST_DEPTH = 2_048  # no item further down is rated, unless k is larger

Scores = np.ndarray | list[np.ndarray]  # [users, items], or for each user those of their candidates


class Ranked(NamedTuple):
    """Each is [users, k], best first. Where too few items qualify, rows are BLANK and scores -inf."""

    rows: np.ndarray
    scores: np.ndarray
    figures: Predictions | None = None  # if the cut had to rate the items

    @classmethod
    def of_nothing(cls, users: int) -> Self:
        return cls(np.empty((users, 0), np.int64), np.empty((users, 0), np.float32))


class Rater(NamedTuple):
    """What a ranking needs to take off the penalty for dislike."""

    scorer: Scorer
    taste: Taste


@dataclass(slots=True)
class Ranking:
    scores: np.ndarray  # [users, columns]; -inf where an item is not to be listed
    rows: np.ndarray | None  # [users, columns]: each score's catalogue row. None if the columns are the rows
    rater: Rater | None = None

    @classmethod
    def of(cls, candidates: Candidates, scores: Scores, eligible: Sequence[Eligible]) -> Self:
        """It may change `scores`. Without candidates, it drops the items that are not eligible."""
        if candidates is None:
            assert isinstance(scores, np.ndarray)
            for own, (hidden, allowed) in zip(scores, eligible, strict=True):
                _drop_rows(own, hidden)
                if allowed is not None:
                    _keep_allowed(own, allowed)
            return cls(scores, None)
        shape = len(candidates), max(1, *map(len, candidates))
        padded_scores = np.full(shape, -np.inf, np.result_type(*scores))
        padded_rows = np.full(shape, BLANK)
        for user, rows in enumerate(candidates):
            padded_rows[user, : len(rows)] = rows
            padded_scores[user, : len(rows)] = scores[user]
        return cls(padded_scores, padded_rows)

    def select(self, users: np.ndarray | slice) -> "Ranking":
        rater = self.rater and Rater(self.rater.scorer, self.rater.taste.select(users))
        return Ranking(self.scores[users], None if self.rows is None else self.rows[users], rater)

    def among(self, mask: np.ndarray) -> "Ranking":
        """With only the items of a mask [items]."""
        kept = mask if self.rows is None else mask[self.rows]
        return replace(self, scores=np.where(kept, self.scores, -np.inf))

    def best(self, k: int) -> Ranked:
        """Each user's k best items, after any penalty for dislike."""
        if self.rater is None:
            return self._highest(k)
        depth = min(_first_depth(k), max(k, MOST_DEPTH))
        ranked, unsure = self._best_of_highest(k, depth)
        while len(unsure) and depth < min(MOST_DEPTH, self.scores.shape[1]):
            depth = min(DEPTH_GROWTH * depth, MOST_DEPTH)
            deeper, still_unsure = self.select(unsure)._best_of_highest(k, depth)
            for table, better in zip(_tables(ranked), _tables(deeper), strict=True):
                table[unsure] = better
            unsure = unsure[still_unsure]
        return ranked

    def _highest(self, k: int) -> Ranked:
        """Before any penalty."""
        places, scores = top_k(self.scores, k)
        if self.rows is None:
            return Ranked(places, scores)
        return Ranked(np.where(places == BLANK, BLANK, np.take_along_axis(self.rows, places, 1)), scores)

    def _best_of_highest(self, k: int, depth: int) -> tuple[Ranked, np.ndarray]:
        """The best of the `depth` highest, after the penalty; and the users who may need more depth."""
        assert self.rater
        scorer, taste = self.rater
        highest = self._highest(depth)
        figures = scorer.predict(taste, highest.rows)
        scores = highest.scores - dislike_penalty(figures.p_like, scorer.codebook.dislike_below)
        places = (-scores).argsort(kind="stable")[:, :k]
        places += np.arange(0, scores.size, scores.shape[1])[:, None]  # `take` reads tables as flat
        picked = Predictions(*(figure.take(places) for figure in figures))
        ranked = Ranked(highest.rows.take(places), scores.take(places), picked)
        # An item further down scores at most what the last of the highest did before its penalty.
        return ranked, np.flatnonzero(ranked.scores[:, -1] < highest.scores[:, -1])


def depth_for(scorer: Scorer, k: int) -> int:
    """How many of the highest scores a list of k may need."""
    return DEPTH_GROWTH * _first_depth(k) if scorer.codebook.dislike_below else k


def _first_depth(k: int) -> int:
    return 2 * k + SPARE_RATED


def model_scores(scorer: Scorer, taste: Taste, candidates: Candidates, by_rating: bool) -> Scores:
    score = scorer.rate if by_rating else scorer.rank
    if candidates is None:
        return score(taste)
    return [
        score(taste.select(slice(user, user + 1)), rows)[0] if len(rows) else np.empty(0, np.float32)
        for user, rows in enumerate(candidates)
    ]


def rank_by_model(scorer: Scorer, taste: Taste, eligible: Sequence[Eligible], k: int) -> Ranking:
    """The first stages of a plain list, for code that has adapted its users itself."""
    by_rating = scorer.items.keys is None
    candidates = model_candidates(scorer, taste, eligible, depth_for(scorer, k), by_rating)
    ranking = Ranking.of(candidates, model_scores(scorer, taste, candidates, by_rating), eligible)
    if scorer.codebook.dislike_below and not by_rating:
        ranking.rater = Rater(scorer, taste)
    return ranking


def _tables(ranked: Ranked) -> list[np.ndarray]:
    return [ranked.rows, ranked.scores, *(ranked.figures or ())]


@compiled
def _drop_rows(scores: np.ndarray, rows: np.ndarray) -> None:
    for row in rows:
        if row != BLANK:
            scores[row] = -np.inf


@compiled
def _keep_allowed(scores: np.ndarray, allowed: np.ndarray) -> None:
    for row in range(len(scores)):
        scores[row] = scores[row] if allowed[row] else -np.inf

"""The scored candidates of a batch of users, and the cut that takes the best of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from recsys_meta.data.arrays import BLANK, Taste
from recsys_meta.data.top_k import NO_SLACK, Slack, top_k
from recsys_meta.inference.lists.candidates import Candidates, Eligibility, Eligible, model_candidates
from recsys_meta.inference.lists.dislike import best_after_penalty
from recsys_meta.inference.model.bounds import Bounds
from recsys_meta.inference.model.scorer import Scorer

# The penalty for dislike needs the rating head, which costs far more than a score. So at first only twice k
# items and a few more are rated. If an item further down could still enter the list, several times as many.
SPARE_RATED = 2  # those few more
DEPTH_GROWTH = 5  # those several times
MOST_DEPTH = 2_048  # no item further down is rated, unless k is larger

# [users, items], bounds of those, or for each user the scores of their candidates.
Scores = np.ndarray | Bounds | list[np.ndarray]


class Ranked(NamedTuple):
    """Each is [users, k], best first. Where too few items qualify, rows are BLANK and scores -inf."""

    rows: np.ndarray
    scores: np.ndarray
    figures: np.ndarray | None = None  # [`Predictions`, users, k], if the cut had to rate the items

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
    slack: Slack = NO_SLACK  # if the scores are only upper bounds

    @classmethod
    def of(cls, candidates: Candidates, scores: Scores, eligible: Eligibility) -> Self:
        """It may change `scores`. Without candidates, it drops the items that are not eligible."""
        if candidates is None:
            assert not isinstance(scores, list)
            table, slack = scores if isinstance(scores, Bounds) else Bounds(scores)
            eligible.rule_out(table)
            return cls(table, None, slack=slack)
        assert not isinstance(scores, Bounds)
        shape = len(candidates), max(1, *map(len, candidates))
        padded_scores = np.full(shape, -np.inf, np.result_type(*scores))
        padded_rows = np.full(shape, BLANK)
        for user, rows in enumerate(candidates):
            padded_rows[user, : len(rows)] = rows
            padded_scores[user, : len(rows)] = scores[user]
        return cls(padded_scores, padded_rows)

    def select(self, users: np.ndarray | slice) -> "Ranking":
        rater = self.rater and Rater(self.rater.scorer, self.rater.taste.select(users))
        slack = self.slack if self.slack is NO_SLACK else self.slack.select(users)
        return Ranking(self.scores[users], None if self.rows is None else self.rows[users], rater, slack)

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
            for table, better in zip(ranked, deeper, strict=True):
                table[..., unsure, :] = better  # type: ignore[index]
            unsure = unsure[still_unsure]
        return ranked

    def _highest(self, k: int) -> Ranked:
        """Before any penalty."""
        places, scores = top_k(self.scores, k, self.slack)
        if self.rows is None:
            return Ranked(places, scores)
        return Ranked(np.where(places == BLANK, BLANK, np.take_along_axis(self.rows, places, 1)), scores)

    def _best_of_highest(self, k: int, depth: int) -> tuple[Ranked, np.ndarray]:
        """The best of the `depth` highest, after the penalty; and the users who may need more depth."""
        assert self.rater
        scorer, taste = self.rater
        highest = self._highest(depth)
        figures, dislike_below = scorer.figures(taste, highest.rows), scorer.codebook.dislike_below
        ranked = Ranked(*best_after_penalty(highest.rows, highest.scores, figures, dislike_below, k))
        # An item further down scores at most what the last of the highest did before its penalty.
        return ranked, (ranked.scores[:, -1] < highest.scores[:, -1]).nonzero()[0]


def depth_for(scorer: Scorer, k: int) -> int:
    """How many of the highest scores a list of k may need."""
    return DEPTH_GROWTH * _first_depth(k) if scorer.codebook.dislike_below else k


def _first_depth(k: int) -> int:
    return 2 * k + SPARE_RATED


def model_scores(scorer: Scorer, taste: Taste, candidates: Candidates, by_rating: bool) -> Scores:
    if candidates is None:
        return scorer.rate(taste) if by_rating else scorer.bounds(taste)
    score = scorer.rate if by_rating else scorer.rank
    return [
        score(taste.select(slice(user, user + 1)), rows)[0] if len(rows) else np.empty(0, np.float32)
        for user, rows in enumerate(candidates)
    ]


def rank_by_model(scorer: Scorer, taste: Taste, users: Sequence[Eligible], k: int) -> Ranking:
    """The first stages of a plain list, for code that has adapted its users itself."""
    by_rating, eligible = scorer.items.keys is None, Eligibility.of(users)
    candidates = model_candidates(scorer, taste, eligible, depth_for(scorer, k), by_rating)
    ranking = Ranking.of(candidates, model_scores(scorer, taste, candidates, by_rating), eligible)
    if scorer.codebook.dislike_below and not by_rating:
        ranking.rater = Rater(scorer, taste)
    return ranking

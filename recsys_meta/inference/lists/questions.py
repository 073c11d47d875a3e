"""Which items to ask a user about next."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from recsys_meta.data.arrays import BLANK, Taste
from recsys_meta.data.history import History, followed_by
from recsys_meta.data.top_k import top_k
from recsys_meta.inference.lists.candidates import Eligible
from recsys_meta.inference.lists.ranking import rank_by_model
from recsys_meta.inference.lists.similarity import Similarity
from recsys_meta.inference.model.scorer import Scorer

Strategy = Literal["informative", "evidence", "popular"]

POOL = 300  # items beyond k: the most rated, and as many from the user's own list
TRIED = 60  # of those, beyond k, whose answers are tried out
PROBES = 32  # of those, whose predictions show what an answer tells
MOST_RATINGS, MOST_SKIPS = 50, 200  # that are looked at, evenly spread
OWN_LIST_WEIGHT = 0.7  # against popularity, in the chance that an item is known
SKIP_WEIGHT = 0.25  # the share of that chance which the twin of a skipped item loses
TOLD_WEIGHT = 0.5  # more asks about more items that the user does not know
TINY = 1e-6


@dataclass(frozen=True)
class Interviewer:
    """Tries out answers through the scorer, so it serves every method."""

    scorer: Scorer
    similarity: Similarity

    def ask(
        self,
        user: History,
        askable: np.ndarray,
        skipped: np.ndarray | None,
        strategy: Strategy,
        k: int,
    ) -> np.ndarray:
        """Up to k askable rows. `skipped` is None where the user knows every askable item."""
        [rows], _ = top_k(np.where(askable, self.scorer.counts[:BLANK], -np.inf)[None], k + POOL)
        rows = rows[rows != BLANK]
        if strategy == "popular" or len(rows) <= 1:
            return rows[:k]
        if strategy == "evidence":
            return rows[_descending(self._evidence(user, rows))[:k]]
        user = user.take(_spread(np.arange(user.items.size), MOST_RATINGS)[None])
        taste = self.scorer.adapt(user)
        if skipped is None:
            tried, known = _spread(rows, k + TRIED), np.ones(1)
        else:
            rows, known = self._likely_known(taste, rows, askable, _spread(skipped, MOST_SKIPS))
            tried, known = rows[: k + TRIED], known[: k + TRIED]
        told = self._told(user, taste, tried, np.sort(_spread(rows, PROBES)))
        return tried[_descending(known * (told + TINY) ** TOLD_WEIGHT)[:k]]

    def _likely_known(
        self, taste: Taste, popular: np.ndarray, askable: np.ndarray, skipped: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rows, and in proportion the chance that the user knows each; the likeliest first."""
        rows, known = popular, self.scorer.counts[popular] + 1.0
        if taste.query is not None:
            ranking = rank_by_model(self.scorer, taste, [Eligible(popular[:0], askable)], len(popular))
            ranking.rater = None  # one knows a film whether or not one liked it
            own = ranking.best(len(popular)).rows
            rows = np.union1d(popular, own[own != BLANK])
            known = self.scorer.counts[rows] + 1.0
            # Methods score in different units, so the n-th of the user's list borrows the n-th highest count.
            by_place = np.empty(len(rows))
            by_place[_descending(self.scorer.rank(taste, rows)[0])] = -np.sort(-known)
            known = known ** (1 - OWN_LIST_WEIGHT) * by_place**OWN_LIST_WEIGHT
        if len(skipped):
            known *= (1 - SKIP_WEIGHT * self.similarity.between(rows, skipped).clip(0)).prod(1)
        order = _descending(known)
        return rows[order], known[order]

    def _told(self, user: History, taste: Taste, rows: np.ndarray, probes: np.ndarray) -> np.ndarray:
        """How far an answer about each row is expected to move the probes' ratings, or else their scores."""
        scale = self.scorer.codebook.scale
        if scale is None:
            scores = partial(self.scorer.rank, rows=probes)
            return (self._after(user, rows, 1.0, scores) - scores(taste)).std(1)
        ratings, levels = partial(self.scorer.rate, rows=probes), np.array(scale.levels)
        low = scale.low + (scale.high - scale.low) / 4
        shifts = self._after(user, rows, scale.high, ratings) - self._after(user, rows, low, ratings)
        chances = self.scorer.chances(taste, rows[None])[0]
        variances = (chances * (levels - (chances @ levels)[:, None]) ** 2).sum(1)
        return np.sqrt(variances * (shifts**2).mean(1)) / (scale.high - low)

    def _evidence(self, user: History, rows: np.ndarray) -> np.ndarray:
        """MeLU's evidence candidates (Lee et al., 2019): popularity times the normalised loss's gradient.

        One rating moves a new user's adapted weights along its gradient, so that move stands for it.
        """
        stranger, scale = user.take(np.array([[BLANK]])), self.scorer.codebook.scale
        taste = self.scorer.adapt(stranger)
        answers, weights = np.ones(1), np.ones((len(rows), 1))
        if scale is not None:
            answers, chances = np.array(scale.levels), self.scorer.chances(taste, rows[None])[0]
            losses = ((chances @ answers)[:, None] - answers) ** 2
            weights = chances / np.maximum(losses, ((scale.high - scale.low) / 20) ** 2)

        def move(adapted: Taste) -> np.ndarray:
            return np.linalg.norm(adapted.state - taste.state, axis=1)

        moves = np.column_stack([self._after(stranger, rows, answer, move) for answer in answers])
        return self.scorer.counts[rows] * ((weights * moves).sum(1) + TINY)

    def _after(
        self,
        user: History,
        rows: np.ndarray,
        answer: float,
        read: Callable[[Taste], np.ndarray],
    ) -> np.ndarray:
        """What `read` makes of the user once they have given this answer, about each row in turn."""
        variants = followed_by(user, rows, answer).in_batches()
        return np.concatenate([read(self.scorer.adapt(support)) for support in variants])


def _descending(values: np.ndarray) -> np.ndarray:
    return np.argsort(-values, kind="stable")


def _spread(values: np.ndarray, most: int) -> np.ndarray:
    return values[np.linspace(0, len(values) - 1, min(len(values), most)).round().astype(int)]

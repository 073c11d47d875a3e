"""Which items to ask a user about next."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from recsys_meta.data.arrays import Taste
from recsys_meta.inference.ranking import best
from recsys_meta.inference.request import User, as_support, in_batches
from recsys_meta.inference.scorer import Scorer
from recsys_meta.inference.similarity import Similarity

Strategy = Literal["informative", "evidence", "popular"]

SHORTLIST = 40  # items, beyond those asked for, whose answers are tried out
PROBES = 200  # the most rated items: an answer is worth how far it moves their predictions
SKIP_WEIGHT = 0.5  # the share of its chance to be known that a skipped item's twin loses
MOST_SKIPS = 100
TINY = 1e-9


@dataclass(frozen=True)
class Interviewer:
    """Tries out answers through the scorer, so it serves every method."""

    scorer: Scorer
    similarity: Similarity

    def ask(
        self, user: User, askable: np.ndarray, skipped: np.ndarray | None, strategy: Strategy, k: int
    ) -> np.ndarray:
        """Up to k askable rows. `skipped` is None where the user knows every askable item."""
        popular = _first(self.scorer.counts[:-1], askable, k + PROBES)
        if strategy == "popular" or len(popular) <= 1:
            return popular[:k]
        if strategy == "evidence":
            return popular[np.argsort(-self._evidence(user, popular), kind="stable")[:k]]
        taste = self.scorer.adapt(as_support([user]))
        known = np.ones(len(popular)) if skipped is None else self._familiarity(taste, popular, skipped)
        places = np.argsort(-known, kind="stable")[: k + SHORTLIST]
        rows = popular[places]
        shifts = self._shifts(user, taste, rows, popular)
        return rows[np.argsort(-known[places] * (shifts**2).mean(1), kind="stable")[:k]]

    def _familiarity(self, taste: Taste[np.ndarray], rows: np.ndarray, skipped: np.ndarray) -> np.ndarray:
        known = self.scorer.counts[rows] + 1.0
        if len(skipped):
            known *= (1 - SKIP_WEIGHT * self.similarity.between(rows, skipped[:MOST_SKIPS]).clip(0)).prod(1)
        return known

    def _shifts(
        self, user: User, taste: Taste[np.ndarray], rows: np.ndarray, probes: np.ndarray
    ) -> np.ndarray:
        """[rows, probes]: how far a high answer and a low one set each probe apart."""
        if self.scorer.codebook.scale is None:
            probes = np.sort(probes)
            liked = self.scorer.rank(self._after(user, rows, np.ones(len(rows))), probes)
            shifts = liked - self.scorer.rank(taste, probes)
            return shifts - shifts.mean(1, keepdims=True)
        figures = self.scorer.predict(taste, rows[None])
        low, high = (
            self.scorer.rate(self._after(user, rows, end[0]), probes) for end in (figures.low, figures.high)
        )
        return high - low

    def _evidence(self, user: User, rows: np.ndarray) -> np.ndarray:
        """MeLU's evidence candidates (Lee et al., 2019): popularity times the gradient of the normalised loss.

        One rating moves the adapted weights by about its gradient, so that move stands for it.
        """
        stranger, scale = User([], [], user.profile, []), self.scorer.codebook.scale
        taste = self.scorer.adapt(as_support([stranger]))
        answers, weights = np.ones(1), np.ones((len(rows), 1))
        if scale is not None:
            answers, chances = np.array(scale.levels), self.scorer.chances(taste, rows[None])[0]
            losses = ((chances @ answers)[:, None] - answers) ** 2
            weights = chances / np.maximum(losses, ((scale.high - scale.low) / 20) ** 2)
        states = (self._after(stranger, rows, np.full(len(rows), answer)).state for answer in answers)
        moves = np.column_stack([np.linalg.norm(state - taste.state, axis=1) for state in states])
        return self.scorer.counts[rows] * ((weights * moves).sum(1) + TINY)

    def _after(self, user: User, rows: np.ndarray, answers: np.ndarray) -> Taste[np.ndarray]:
        """The user's taste after each answer in turn."""
        variants = [
            user._replace(rows=[*user.rows, row], ratings=[*user.ratings, answer])
            for row, answer in zip(rows.tolist(), answers.tolist(), strict=True)
        ]
        parts = zip(*map(self.scorer.adapt, in_batches(variants)), strict=True)
        return Taste(*(np.concatenate(part) for part in parts if part[0] is not None))


def _first(scores: np.ndarray, askable: np.ndarray, k: int) -> np.ndarray:
    rows, scores = best(np.where(askable, scores, -np.inf)[None], k)
    return rows[scores > -np.inf]

"""Upper bounds of all items' scores, from a few directions of their keys.

Keys vary mostly along a few directions. A query's product with the rest of a key is at most the product of
their lengths, and the cut works it out only for an item that could then still enter the list.
"""

from typing import NamedTuple

import numpy as np

from recsys_meta.data.top_k import NO_SLACK, Slack

# With fewer directions the bounds are loose, and with more they are dear.
KEY_COLUMNS_A_DIRECTION = 4
NARROWEST_KEY = 32  # a product with a narrower one is as cheap as its bound


class Bounds(NamedTuple):
    """Any term may be added to the scores, or an item ruled out by -inf: they stay bounds."""

    scores: np.ndarray  # [users, items]
    slack: Slack = NO_SLACK  # without any, the scores are exact

    def copy(self) -> "Bounds":
        return Bounds(self.scores.copy(), self.slack)

    def times(self, factors: np.ndarray) -> "Bounds":
        """factors float32 [users], of 0 or more."""
        slack = self.slack
        if slack is not NO_SLACK:
            slack = slack._replace(
                queries=slack.queries * factors[:, None], query_lengths=slack.query_lengths * factors
            )
        return Bounds(self.scores * factors[:, None], slack)


class KeyOutline:
    """The keys [items, width] along their main directions, and the length of what is left of each."""

    def __init__(self, keys: np.ndarray) -> None:
        self._keys = np.ascontiguousarray(keys, np.float32)
        _, directions = np.linalg.eigh(self._keys.T.astype(float) @ self._keys)  # the main ones come last
        self._main_count = keys.shape[1] // KEY_COLUMNS_A_DIRECTION
        main = directions[:, -self._main_count :]
        to_rest = np.eye(len(main)) - main @ main.T
        self._split = np.hstack([main, to_rest]).astype(np.float32)
        along_main, rests = np.hsplit(self._keys @ self._split, [self._main_count])
        self._lengths = np.linalg.norm(rests, axis=1)
        self._table = np.vstack([along_main.T, self._lengths])

    def table_with(self, features: np.ndarray) -> np.ndarray:
        """[its columns and then the features, items], for `bounds`. features [items, any width]."""
        return np.ascontiguousarray(np.vstack([self._table, features.T]), np.float32)

    def bounds(self, queries: np.ndarray, table: np.ndarray) -> Bounds:
        """Of `queries @ [key, features]`."""
        width = self._keys.shape[1]
        parts = queries[:, :width] @ self._split
        rests = np.ascontiguousarray(parts[:, self._main_count :])
        lengths = np.sqrt(np.vecdot(rests, rests))
        short = np.concatenate([parts[:, : self._main_count], lengths[:, None], queries[:, width:]], 1)
        return Bounds(short @ table, Slack(rests, lengths, self._keys, self._lengths))

"""What goes on inside a method with learning paths, cut down to what its plots need."""

from typing import Any

import numpy as np

from recsys_meta.data.episodes import Episodes
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.metrics.per_user import sample
from recsys_meta.storage import Record

USERS = 128
USERS_WITH_PATHS = 32
DIGITS = 4  # that are stored of an array's largest value


class LearningPaths(Record):
    """Of a sample of users, in one order throughout. What a method does not have is empty."""

    mean_ratings: list[float]  # [users]: of the support
    embeddings: list[list[float]]  # [users, 2]: of the paths, on two principal components
    paths: list[list[list[float]]] = []  # [first users, points, 2]: the weights, on two principal components
    update_gates: list[float] = []  # [points]: the GRU's, on average
    reset_gates: list[float] = []  # [points - 1]: the first point resets nothing
    path_assignments: list[list[float]] = []  # [users, clusters]: from the rehearsal
    shortcut_assignments: list[list[float]] = []  # [users, clusters]: the shortcut's guess at them


def trace_paths(scorer: Scorer, episodes: Episodes) -> LearningPaths | None:
    if len(episodes) < 2 or not hasattr(scorer.steps, "inspect"):
        return None
    support = episodes.select(sample(len(episodes), USERS)).support
    seen = scorer.steps.inspect(support, scorer.items.vectors[support.items])
    if "path_embedding" not in seen:
        return None
    found = {"mean_ratings": support.ratings.mean(1), "embeddings": on_a_plane(seen["path_embedding"])}
    if "path" in seen:
        found["paths"] = on_a_plane(seen["path"][:USERS_WITH_PATHS])
    found |= {name: seen[name].mean(0) for name in ("update_gates", "reset_gates") if name in seen}
    found |= {f"{name}s": seen[name] for name in ("path_assignment", "shortcut_assignment") if name in seen}
    return LearningPaths(**{name: _briefly(array) for name, array in found.items()})


def on_a_plane(points: np.ndarray) -> np.ndarray:
    """[..., width] -> [..., 2]: the first two principal components."""
    flat = points.reshape(-1, points.shape[-1]).astype(float)
    flat -= flat.mean(0)
    variances, directions = np.linalg.eigh(flat @ flat.T)  # there are fewer points than coordinates
    components = directions * np.sqrt(variances.clip(0))  # the largest comes last
    return components[:, [-1, -2]].reshape(*points.shape[:-1], 2)


def _briefly(array: np.ndarray) -> Any:
    """As lists, rounded so as to keep the report small."""
    largest = np.abs(array).max(initial=1e-12)
    digits_before_the_point = 1 + int(np.floor(np.log10(largest)))
    return array.astype(float).round(DIGITS - digits_before_the_point).tolist()

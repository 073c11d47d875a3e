"""Table 9 of the CTML paper (Peng and Pan, 2023), for the dataset that it was measured on."""

import numpy as np

from recsys_meta.data.dataset import Dataset
from recsys_meta.evaluation.comparison import REHEARSED
from recsys_meta.metrics.report import Groups
from recsys_meta.schema import RATING

# MovieLens-1M as the paper cuts it, whatever the dataset is called.
RATINGS_BY_STARS = {1: 56_174, 2: 107_557, 3: 261_197, 4: 348_971, 5: 226_310}
EPISODES = {"train": 4_119, "validation": 621, "test": 1_229}
SUPPORT = 10

# MAE, then NDCG@20, each for all, warm and cold users.
TABLE = {
    "melu": (0.8164, 0.8112, 0.8197, 0.7839, 0.7935, 0.7716),
    "paml": (0.7725, 0.7575, 0.7879, 0.8255, 0.8391, 0.8165),
    "mamo": (0.8084, 0.8073, 0.8091, 0.8118, 0.8274, 0.8030),
    "metahin": (0.7727, 0.7490, 0.7841, 0.8264, 0.8356, 0.8110),
    "ctml-feat": (0.7560, 0.7482, 0.7631, 0.8470, 0.8530, 0.8384),
    "ctml-path": (0.7592, 0.7474, 0.7690, 0.8493, 0.8499, 0.8437),
    REHEARSED.format("ctml"): (0.7543, 0.7415, 0.7626, 0.8562, 0.8634, 0.8487),
    "ctml": (0.7555, 0.7411, 0.7652, 0.8531, 0.8627, 0.8418),
}


def published_figures(dataset: Dataset) -> dict[str, Groups]:
    """By the label of the row that each corresponds to. Empty for any other data."""
    if dataset.manifest.episodes != EPISODES or dataset.manifest.support != SUPPORT:
        return {}
    stars, counts = np.unique(dataset.ratings[RATING].to_numpy(), return_counts=True)
    if dict(zip(stars.tolist(), counts.tolist(), strict=True)) != RATINGS_BY_STARS:
        return {}
    return {
        label: {
            group: {"mae": figures[at], "ndcg": figures[3 + at]}
            for at, group in enumerate(("all", "warm", "cold"))
        }
        for label, figures in TABLE.items()
    }

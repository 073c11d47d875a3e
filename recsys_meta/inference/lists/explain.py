"""Which of a user's ratings moved each item most, found by adapting again without each."""

from functools import partial
from typing import Any

import numpy as np

from recsys_meta.data.arrays import BLANK
from recsys_meta.inference.lists.batch import Batch
from recsys_meta.inference.lists.dislike import list_scores
from recsys_meta.inference.lists.reasons import deeds_of
from recsys_meta.schema import ITEM_ID, TITLE

MOST_CAUSES = 3  # in one item's `because`
MOST_TRIED = 100  # items left out in turn; of more, those most like the listed ones
NOTHING = 1e-5  # a smaller effect is rounding


def explain(batch: Batch, user: int, rows: np.ndarray) -> list[list[dict[str, Any]]]:
    """For each listed row, rated items and their effect: the row's score less its score without the item."""
    if not batch.histories.personalized[user] or not len(rows):
        return [[] for _ in rows]
    rated, effects = effects_on(batch, user, rows)
    deeds, catalogue = deeds_of(batch, user), batch.catalogue
    explanations = []
    for row, own in zip(rows.tolist(), effects, strict=True):
        causes: list[dict[str, Any]] = []
        for place in np.argsort(-abs(own), kind="stable").tolist():
            item, effect = int(rated[place]), float(own[place])
            if len(causes) == MOST_CAUSES or abs(effect) <= NOTHING:
                break
            deed = deeds.of(item)
            # A dislike lifts other items only by holding its own kind back, which is no reason for them.
            if item != row and catalogue.listed[item] and (deed.is_liked or effect < 0):
                did = deed.wording.format("it")
                causes.append(
                    {
                        ITEM_ID: catalogue.ids[item],
                        TITLE: catalogue.titles[item],
                        "effect": effect,
                        "did": did,
                    }
                )
        explanations.append(causes)
    return explanations


def effects_on(batch: Batch, user: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The user's items that were tried, and [rows, those]: the effect of each on each row's score."""
    scorer, request = batch.scorer, batch.queries[user].request
    items = batch.histories.support.items[user]
    items = items[items != BLANK]
    rated = np.unique(items)
    if len(rated) > MOST_TRIED:
        likeness = batch.similarity.between(rated, rows).max(1)
        rated = rated[np.argsort(-likeness, kind="stable")[:MOST_TRIED]]

    left_out = np.r_[BLANK, rated]  # the first variant of the history leaves nothing out
    places = np.where(items == left_out[:, None], BLANK, np.arange(len(items)))
    variants = batch.histories.support.select(np.full(len(left_out), user)).take(places)
    score = scorer.rate if request.sort == "rating" else partial(list_scores, scorer)
    ascending = np.sort(rows)
    tastes = (scorer.adapt(support, request.rehearsed) for support in variants.in_batches())
    whole, *without = np.vstack([score(taste, ascending) for taste in tastes])
    return rated, (whole - np.array(without)).T[ascending.searchsorted(rows)]

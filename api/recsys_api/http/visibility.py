"""What a caller may see of a catalogue: with the public key, ids, titles and the fields made public.

A public route reads items through `visible`, and passes a request's field names through `check_names`.
A placement's list goes through `with_cells` and `visible_rules`.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any

import numpy as np

from recsys_api.http.access import sees_all
from recsys_meta.inference.answer import Answer
from recsys_meta.inference.recommender import Recommender
from recsys_meta.schema import by_field


def visible(model: Recommender) -> Recommender:
    """For reading items, searching and listing values. Lists are made by the model itself."""
    if sees_all.get():
        return model
    shown = copy(model)
    shown.catalogue = model.catalogue.public_view
    return shown


def with_cells(answer: Answer, model: Recommender, fields: Sequence[str]) -> Answer:
    """With each item's link and picture, if the catalogue has any, and `fields`. An unknown id has None."""
    catalogue = model.catalogue if sees_all.get() else model.catalogue.public_view
    names = list(by_field(dict.fromkeys(fields), catalogue.fields, "items", "fields")) if fields else []
    if not (wanted := [*catalogue.addresses, *names]):
        return answer
    known = [item_id for item_id in answer.item_ids if item_id in catalogue.rows]
    rows = np.array([catalogue.rows[item_id] for item_id in known], int)
    cells = dict(zip(known, catalogue.cells(rows, wanted), strict=True))
    items = [cells.get(item_id, {}) for item_id in answer.item_ids]
    columns = {name: [item.get(name) for item in items] for name in catalogue.addresses}
    if names:
        columns["fields"] = [{name: item.get(name) for name in names} for item in items]
    return answer.with_columns(**columns)


def visible_rules(answer: Answer) -> Answer:
    """Notes name fields. An item's rule and its boosted score tell of its values, such as its margin."""
    if sees_all.get():
        return answer
    columns = answer.columns
    if columns.pop("rule", None) is not None:
        columns["score"] = [None] * len(answer)
    return Answer(columns, answer.unknown_items, answer.personalized, answer.unknown_events)


def visible_user_fields(model: Recommender) -> list[str]:
    names = (field.name for field in model.card.dataset.user_fields)
    return [name for name in names if sees_all.get() or name in model.catalogue.public]


def check_names(
    model: Recommender, where: Mapping[str, Any] | None = None, profile: Mapping[str, Any] | None = None
) -> None:
    """Refuse a private field in the very words in which one that does not exist is refused."""
    if sees_all.get():
        return
    if where:
        by_field(where, model.catalogue.public_view.fields, "items", "where")
    if profile:
        by_field(profile, visible_user_fields(model), "users", "profile")

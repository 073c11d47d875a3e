"""Which items the terms take to be described alike."""

import pandas as pd

from recsys_meta import Dataset
from recsys_meta.data.episodes import TrainingData
from recsys_meta.inference.signals.terms import Terms


def cosines_with_first(**columns):
    items = pd.DataFrame(columns).rename_axis("item_id").reset_index()
    events = pd.DataFrame({"user_id": range(40)}).merge(items[["item_id"]], how="cross")
    data = TrainingData.of(Dataset.from_frames(events, items))
    terms, _ = Terms.of(data)
    matrix = terms.encode(items.to_dict("records"))
    return (matrix @ matrix[[0]].T).toarray()[:, 0]


def test_a_shared_phrase_counts_for_more_than_its_words_apart():
    itself, phrase, apart, other = cosines_with_first(
        title=["red wine jug", "red wine box", "wine bag red", "tea cups"]
    )
    assert itself > phrase > 1.2 * apart > other == 0


def test_a_long_description_does_not_drown_out_the_title():
    descriptions = [" ".join(f"w{item}x{word}" for word in range(200)) for item in range(3)]
    _, same_title, other = cosines_with_first(
        title=["Regency Teacup", "Regency Teacup", "Alpine Clock"], description=descriptions
    )
    assert same_title > 0.1 and other == 0  # by plain TF-IDF, under 0.01

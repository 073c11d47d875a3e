"""Files and frames take one way in."""

import pandas as pd

from recsys_etl import job, table
from recsys_meta import Dataset, train
from recsys_meta.ingest.settings import Settings


def test_a_table_gives_one_dataset_as_a_file_or_a_frame_and_filters_by_either_spelling(frames, tmp_path):
    ratings = frames.ratings.to_pandas().rename(columns={"item_id": "Product ID", "rating": "Stars"})
    ids = frames.items["item_id"].to_pylist()
    items = pd.DataFrame({"Name": ids, "Product ID": ids, "Sport Kind": ["Golf", "Polo"] * (len(ids) // 2)})
    ratings.to_csv(tmp_path / "ratings.csv", index=False)
    items.to_csv(tmp_path / "items.csv", index=False)
    source = table.read([str(tmp_path / "ratings.csv")], str(tmp_path / "items.csv"))
    dataset = Dataset.from_frames(ratings, items, fields={"Sport Kind": "single"})
    assert dataset.manifest.hash == job.run(source, Settings("dataset")).manifest.hash

    model = train(dataset, "popular", refit=False).with_items({"new": {"Sport Kind": "Polo"}})
    for name in ("Sport Kind", "sport_kind"):
        assert set(model.recommend(k=999, where={name: "Polo"}).item_ids) == {*ids[1::2], "new"}

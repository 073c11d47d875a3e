"""The ETL as a plain pandas script: `python -m benchmarks.etl_pandas yelp|amazon SOURCE TARGET`."""

import json
import sys
from pathlib import Path

import pandas as pd

COLUMNS = ["user_id", "item_id", "rating", "timestamp"]


def json_lines(path: Path, columns: list[str]) -> pd.DataFrame:
    """In chunks, since the reviews' text would not fit in memory."""
    with pd.read_json(path, lines=True, chunksize=50_000, dtype=False) as chunks:
        return pd.concat([chunk[columns].copy() for chunk in chunks], ignore_index=True)


def yelp(source: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    reviews = json_lines(
        source / "yelp_academic_dataset_review.json", ["user_id", "business_id", "stars", "date"]
    )
    items = json_lines(
        source / "yelp_academic_dataset_business.json", ["business_id", "name", "city", "categories"]
    )
    items["categories"] = items["categories"].str.split(", ")
    return reviews.set_axis(COLUMNS, axis=1), items.rename(
        columns={"business_id": "item_id", "name": "title"}
    )


def amazon(source: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    ratings = pd.read_csv(
        source / "ratings_CDs_and_Vinyl.csv", names=COLUMNS, dtype={"user_id": str, "item_id": str}
    )
    ratings["timestamp"] = pd.to_datetime(ratings["timestamp"], unit="s")
    items = json_lines(source / "meta_CDs_and_Vinyl.json.gz", ["asin", "title", "brand", "category"])
    return ratings, items.rename(columns={"asin": "item_id"})


def split(ratings: pd.DataFrame, items: pd.DataFrame) -> dict[str, pd.DataFrame]:
    ratings = ratings.dropna().query("1 <= rating <= 5").sort_values("timestamp", kind="stable")
    ratings["user"], user_ids = pd.factorize(ratings["user_id"], sort=True)
    items = items.drop_duplicates("item_id", keep="last")
    items = items.merge(ratings[["item_id"]].drop_duplicates(), how="outer")
    ratings["item"] = pd.Categorical(ratings["item_id"], items["item_id"]).codes
    ratings = ratings[["user", "item", "rating", "timestamp"]].drop_duplicates(keep="last")
    ratings["last"] = ~ratings.duplicated(["user", "item"], keep="last")
    times = ratings["timestamp"][ratings["last"]]
    first, second = (times.iloc[round(share * len(times))] for share in (0.7, 0.8))
    ratings["period"] = (ratings["timestamp"] > first).astype("int8") + (ratings["timestamp"] > second)
    ratings = ratings.sort_values("user", kind="stable", ignore_index=True)
    episodes = (
        ratings.reset_index()
        .groupby(["period", "user"])
        .agg(start=("index", "first"), size=("last", "sum"))
        .reset_index()
    )
    episodes = episodes[episodes["size"] >= 30]
    episodes = episodes.assign(warm=episodes["user"].isin(episodes["user"][episodes["period"] == 0]))
    return {
        "ratings": ratings.drop(columns="last"),
        "episodes": episodes,
        "items": items,
        "users": pd.DataFrame({"user_id": user_ids}),
    }


if __name__ == "__main__":
    kind, source, target = sys.argv[1:]
    tables = split(*{"yelp": yelp, "amazon": amazon}[kind](Path(source)))
    for name, table in tables.items():
        table.to_parquet(Path(target) / f"{name}.parquet", compression="zstd")
    periods = tables["episodes"]["period"]
    episodes = {name: int((periods == at).sum()) for at, name in enumerate(("train", "validation", "test"))}
    print(json.dumps({name: len(table) for name, table in tables.items()} | {"episodes": episodes}))

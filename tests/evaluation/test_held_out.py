import pandas as pd
import pytest

from recsys_meta import Dataset, UserError, train
from recsys_meta.evaluation.held_out import PostedEpisode, evaluate_dataset, evaluate_episodes


def posted(dataset, period, *, named=True, dated=True):
    items, users = dataset.items["item_id"].to_pylist(), dataset.users["user_id"].to_pylist()
    episodes = []
    for episode in dataset.episodes.to_pandas().query(f"period == {period}").itertuples():
        rows = dataset.ratings.slice(episode.start, episode.stop - episode.start).to_pylist()
        given = [
            {
                "item_id": items[row["item"]],
                "rating": row["rating"],
                "timestamp": row["timestamp"] if dated else None,
            }
            for row in rows
        ]
        user_id = users[episode.user] if named else None
        episodes.append(PostedEpisode(user_id=user_id, support=given[:10], query=given[10:]))
    return episodes


def assert_same_figures(report, model, groups=("all", "warm", "cold")):
    for group in groups:
        for name in ("mae", "rmse", "ndcg", "top_ndcg"):
            assert report.metrics[group][name] == pytest.approx(
                model.card.report["metrics"][group][name], abs=1e-6
            )


def test_a_rebuilt_dataset_is_matched_by_item_id(model, mixed, ratings):
    extra = pd.DataFrame({"item_id": ["0", "000", "1"], "title": ["First", "Second", "Rated"]})
    rebuilt = Dataset.from_frames(ratings, items=extra, min_ratings=20)
    assert rebuilt.items["item_id"].to_pylist()[:150] != mixed.items["item_id"].to_pylist()
    report = evaluate_dataset(model, rebuilt, mixed)
    assert_same_figures(report, model)
    assert report.notes == ()


def test_a_refitted_model_is_scored_by_its_first_weights(model, mixed):
    assert_same_figures(evaluate_episodes(train(mixed, "popular"), posted(mixed, 2), mixed), model)


@pytest.mark.parametrize("clues", [{"named": False}, {"dated": False}, {}])
def test_training_and_validation_episodes_are_left_out(model, mixed, clues):
    seen = posted(mixed, 0, **clues) + posted(mixed, 1, **clues)
    report = evaluate_episodes(model, seen + posted(mixed, 2, **clues), mixed)
    assert_same_figures(report, model, ["all"])
    assert report.notes[0].startswith(f"{len(seen)} of ")
    with pytest.raises(UserError, match="may have seen every one"):
        evaluate_episodes(model, seen, mixed)


@pytest.mark.parametrize("disguise", ["none", "later dates", "other users", "no dates"])
def test_a_dataset_cut_from_the_training_period_is_refused(model, mixed, ratings, disguise):
    early = ratings.iloc[: len(ratings) // 2]
    early = {
        "none": early,
        "later dates": early.assign(timestamp=early.timestamp + 10**8),
        "other users": early.assign(user_id="new " + early.user_id),
        "no dates": early.drop(columns="timestamp"),
    }[disguise]
    with pytest.raises(UserError, match="may have seen every one"):
        evaluate_dataset(model, Dataset.from_frames(early), mixed)


def test_what_cannot_be_known_is_refused(model, mixed, dataset):
    undated = posted(mixed, 2, dated=False)
    for episodes, trained_on in [
        (undated, None),
        (undated, dataset),
        (posted(mixed, 2, dated=False, named=False), mixed),
    ]:
        with pytest.raises(UserError, match="cannot be known"):
            evaluate_episodes(model, episodes, trained_on)


def test_time_zones_count(model):
    cut = model.card.dataset.cuts[1].replace(tzinfo=None) + pd.Timedelta(hours=1)

    def evaluate(zone):
        query = [{"item_id": 1, "rating": 4, "timestamp": f"{cut.isoformat()}{zone}"}]
        return evaluate_episodes(model, [PostedEpisode(query=query)])

    assert evaluate("").users["all"] == evaluate("-02:00").users["all"] == 1
    with pytest.raises(UserError, match="may have seen"):
        evaluate("+02:00")


def test_unknown_items_are_treated_as_the_server_treats_them(model, mixed):
    support, query = {"3": 5, "new": 1}, {"4": 2, "newer": 5}
    rows = [
        [{"item_id": item, "rating": rating} for item, rating in part.items()] for part in (support, query)
    ]
    report = evaluate_episodes(model, [PostedEpisode(user_id="x", support=rows[0], query=rows[1])], mixed)
    first, second = model.predict(support, list(query)).columns["mean"]
    assert report.metrics["cold"]["mae"] == pytest.approx((abs(first - 2) + abs(second - 5)) / 2)
    assert "1 of 2 query ratings are of items unknown" in report.notes[-1]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"item_id": "3", "rating": 4}, "support and its query"),
        ({"item_id": "4", "rating": 9}, "episode 0: .* 1 to 5"),
        ({"item_id": "?", "rating": 4}, "knows none"),
    ],
)
def test_bad_episodes_are_refused(model, mixed, query, message):
    episode = PostedEpisode(user_id="x", support=[{"item_id": "3", "rating": 5}], query=[query])
    with pytest.raises(UserError, match=message):
        evaluate_episodes(model, [episode], mixed)


def test_another_scale_is_refused(model, clicks):
    with pytest.raises(UserError, match="ratings from 1 to 5, and this dataset has only likes"):
        evaluate_dataset(model, clicks)

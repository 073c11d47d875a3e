"""What is asked of a pinned home, when it is written and by every later release."""

from recsys_meta.metrics.report import Report


def answers(home):
    """By question, a list of texts and numbers."""
    dataset, stored = home.datasets.load("films"), home.users.ratings("films", "007")
    found = {
        "hash": [dataset.manifest.hash],
        "stored ratings": [cell for row in stored for cell in (row.item_id, row.rating)],
        "erased": home.users.erased("films"),
        "live": [home.models.default(), home.models.get().version],
        "reports": [Report.model_validate(row.report).metrics["all"]["mae"] for row in home.reports.find()],
    }
    for name in ("ratings", "episodes", "items", "users"):
        table = getattr(dataset, name)
        found[name] = [len(table), *map(str, table.slice(len(table) - 1).to_pylist()[0].values())]
    ratings = {row.item_id: row.rating for row in stored}
    for version in home.models.all():
        model = home.items.apply(home.models.load(version))
        asked = {
            "list": model.recommend(ratings, 3),
            "rehearsed list": model.recommend(ratings, 3, adaptation="rehearsed"),
            "added and withdrawn": model.recommend({"1": 5}, only=["new", "3"]),
            "predictions": model.predict(ratings, ["4", "unknown"]),
        }
        for question, answer in asked.items():
            found[f"{version.method} {question}"] = [cell for item in answer for cell in item.values()]
        found[f"{version.method} held out"] = [float(model.held_out.items.vectors.sum())]
    return found

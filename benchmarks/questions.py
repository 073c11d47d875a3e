"""How well the questions are chosen, on cold users whom the model never saw."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import numpy as np

from benchmarks import workloads
from benchmarks.harness import print_table
from recsys_meta import Dataset, Recommender
from recsys_meta.inference.lists.questions import Strategy
from recsys_meta.schema import ITEM_ID, RATING, Period

ANSWERS = 3, 5, 7, 10
DRAWS = 5  # of random questions, averaged
PAGE = 5  # questions shown together
PATIENCE = 200  # questions

Asking = Literal[Strategy, "random"]


class Person(NamedTuple):
    """A user's ratings in two random halves, each in random order."""

    askable: dict[str, float]
    scored: dict[str, float]


def main(
    dataset: str = "ml-1m", model: Path | None = None, users: int = 1_000, validation: bool = False
) -> None:
    """`--model` is the folder of one trained on DATASET without the refit. Tune with `--validation`."""
    recommender = Recommender.load(model or workloads.model(dataset))
    period = Period.VALIDATION if validation else Period.TEST
    people = list(islice(cold_users(workloads.dataset(dataset), period), users))
    errors = {
        strategy: np.array([errors_by_answers(recommender, person, strategy) for person in people])
        for strategy in get_args(Asking)
    }
    print_table(
        f"RMSE of {recommender.card.method} on {len(people)} cold {period.name.lower()} users, by answers",
        ["Questions", *map(str, ANSWERS)],
        [[strategy, *(f"{mean:.4f}" for mean in table.mean(0))] for strategy, table in errors.items()],
    )
    rivals = ("popular", 10), ("popular", 7), ("evidence", 7), ("random", 7)
    chosen = errors["informative"][:, ANSWERS.index(7)]
    gaps = {f"{count} {name}": chosen - errors[name][:, ANSWERS.index(count)] for name, count in rivals}
    print_table(
        "RMSE after 7 informative answers, less that after others (below 0 is better)",
        ["Others", "Difference", "95% interval"],
        [
            [name, f"{gap.mean():+.4f}", f"±{1.96 * gap.std() / len(gap) ** 0.5:.4f}"]
            for name, gap in gaps.items()
        ],
    )
    asked = {
        strategy: [questions_for_ten(recommender, person, strategy) for person in people]
        for strategy in get_args(Strategy)
    }
    print_table(
        f"Questions from the whole catalogue, {PAGE} a page, until ten are answered (at most {PATIENCE})",
        ["Questions", "Median", "Mean"],
        [[strategy, float(np.median(counts)), float(np.mean(counts))] for strategy, counts in asked.items()],
    )


def cold_users(data: Dataset, period: Period) -> Iterator[Person]:
    random = np.random.default_rng(0)
    ids = data.items[ITEM_ID].take(data.ratings["item"]).to_numpy(zero_copy_only=False)
    ratings = data.ratings[RATING].to_numpy()
    for episode in data.episodes.to_pylist():
        if episode["period"] == period and not episode["warm"]:
            halves = np.array_split(random.permutation(np.arange(episode["start"], episode["stop"])), 2)
            yield Person(*(dict(zip(ids[half], ratings[half].tolist(), strict=True)) for half in halves))


def errors_by_answers(model: Recommender, person: Person, strategy: Asking) -> list[float]:
    among = list(person.askable)
    if strategy == "random":
        random = np.random.default_rng(len(among))
        return np.mean(
            [_errors(model, person, random.permutation(among).tolist()) for _ in range(DRAWS)], 0
        ).tolist()
    if strategy != "informative":
        return _errors(
            model, person, model.questions(k=max(ANSWERS), among=among, strategy=strategy).item_ids
        )
    answers: dict[str, float] = {}
    for _ in range(max(ANSWERS)):
        (item,) = model.questions(answers, 1, among=among).item_ids
        answers[item] = person.askable[item]
    return _errors(model, person, list(answers))


def _errors(model: Recommender, person: Person, asked: list[str]) -> list[float]:
    errors = []
    for count in ANSWERS:
        predicted = model.predict({item: person.askable[item] for item in asked[:count]}, person.scored)
        misses = predicted.array("mean") - list(person.scored.values())
        errors.append(np.sqrt(np.mean(misses**2)))
    return errors


def questions_for_ten(model: Recommender, person: Person, strategy: Strategy) -> int:
    """The user answers for the items that they rated, and skips the rest."""
    rated = person.askable | person.scored
    answers: dict[str, float] = {}
    skipped: list[str] = []
    for _ in range(PATIENCE // PAGE):
        for item in model.questions(answers, PAGE, skipped=skipped, strategy=strategy).item_ids:
            if item in rated:
                answers[item] = rated[item]
            else:
                skipped.append(item)
            if len(answers) == 10:
                return len(answers) + len(skipped)
    return PATIENCE

"""`demo`: the whole product in one command, in a home of its own."""

import json
import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from recsys_cli.common import output
from recsys_meta.methods import DEFAULT_METHOD
from recsys_meta.progress import console

if TYPE_CHECKING:
    from recsys_meta.data.dataset import Dataset
    from recsys_meta.inference.recommender import Recommender
    from recsys_store.home import Home

HOME = Path(".recsys-demo")
GENERATED = "generated"
HOST = "127.0.0.1"


def demo(
    dataset: Annotated[
        str, typer.Option(help="A MovieLens edition to download, such as ml-100k.")
    ] = GENERATED,
    method: Annotated[str, typer.Option(help="As for `train`.")] = DEFAULT_METHOD,
    serve: Annotated[bool, typer.Option(help="End by serving the model.")] = True,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
) -> None:
    """Build a dataset, train on it, print some recommendations, and serve."""
    from recsys_api import server
    from recsys_store.home import Home

    if serve:
        server.check_address(HOST, port)
    home, name = Home(HOME), f"{dataset}-{method}"
    data = _build(home, dataset)
    live = home.models.live(name)
    if live is None or live.dataset_hash != data.manifest.hash:
        from recsys_meta.training.pipeline import train

        console.print(f"Training {method} on {data.manifest.ratings:,} ratings. The next demo will reuse it.")
        live = home.models.publish(train(data, method, refit=False), name)
    home.models.promote(name, default=True)
    ratings = _show_a_new_user(data, home.models.load(live))
    _suggest("To see how well it does:", f"RECSYS_HOME={HOME} {_program()} evaluate {name}")
    if serve:
        body = {"ratings": [{"item_id": item, "rating": rating} for item, rating in ratings[:2]], "k": 5}
        _suggest(
            f"Open http://{HOST}:{port} to rate films yourself, or in another terminal:",
            f"curl {HOST}:{port}/v1/recommendations -d {shlex.quote(json.dumps(body))}\n",
        )
        server.serve(home, HOST, port)


def _build(home: "Home", name: str) -> "Dataset":
    from recsys_etl import job, movielens
    from recsys_meta.data.dataset import Dataset
    from recsys_meta.data.generated import generate
    from recsys_meta.ingest.settings import Settings

    if name == GENERATED:
        output.print("This catalogue is generated: its films, users and ratings are made up.")
        home.datasets.publish(Dataset.from_frames(*generate(), name=name), name)
    else:
        job.publish(home, movielens.read(movielens.located(name, home.folder)), Settings(name))
    return home.datasets.load(name)


def _show_a_new_user(data: "Dataset", model: "Recommender") -> list[tuple[str, float]]:
    """Print the first ratings of a user whom the model has not seen, and what it recommends to them."""
    episode = [episode for episode in data.episodes.to_pylist() if not episode["warm"]][-1]
    first = data.ratings.slice(episode["start"], data.manifest.support)
    items, stars = data.items.take(first["item"]).to_pylist(), first["rating"].to_pylist()
    output.print("\nA new user's ratings", style="bold")
    for rating, title in sorted(zip(stars, (item["title"] for item in items), strict=True), reverse=True):
        output.print(f"  {rating:<3g} {title}")
    ratings = [(item["item_id"], rating) for item, rating in zip(items, stars, strict=True)]
    output.print("\nTheir recommendations, each with its expected rating", style="bold")
    for item in model.recommend(ratings, k=5):
        output.print(f"  {item['mean']:.1f} {item['title']}, {item['p_like']:.0%} to be liked")
    return ratings


def _suggest(purpose: str, command: str) -> None:
    output.print(f"\n{purpose}", style="bold", soft_wrap=True)
    output.print(f"  {command}", soft_wrap=True)


def _program() -> str:
    """After `make demo`, the command is not on the PATH."""
    return "recsys-meta" if shutil.which("recsys-meta") else shlex.quote(os.path.relpath(sys.argv[0]))

"""`demo`: the whole product in one command, in a home of its own."""

import json
import multiprocessing
import os
import shlex
import shutil
import signal
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from recsys_cli import demo_shop
from recsys_cli.common import output
from recsys_meta.methods import DEFAULT_METHOD, load_method
from recsys_meta.progress import console

if TYPE_CHECKING:
    from recsys_meta.data.dataset import Dataset
    from recsys_meta.inference.recommender import Recommender
    from recsys_store.home import Home
    from recsys_store.tables import ModelVersion

HOME = Path(".recsys-demo")
GENERATED = "generated"
HOST = "127.0.0.1"
STAND_IN = "mf"  # trains in a moment, and answers until the chosen method is ready


def demo(
    dataset: Annotated[
        str, typer.Option(help="A MovieLens edition to download, such as ml-100k.")
    ] = GENERATED,
    method: Annotated[str, typer.Option(help="As for `train`.")] = DEFAULT_METHOD,
    serve: Annotated[bool, typer.Option(help="Serve while the model trains, and after.")] = True,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
) -> None:
    """Build a dataset, serve it at once with a quick model, and switch to the real one when it is trained."""
    from recsys_api import server
    from recsys_store.home import Home

    if serve:
        server.check_address(HOST, port)
    home = Home(HOME)
    data = _build(home, dataset)
    if not serve:
        return _train_and_show(home, data, method)
    if _is_trained(home, data, method):
        _make_default(home, data, method)
    else:
        load_method(method)  # refuses a wrong name before the server starts
        _make_default(home, data, STAND_IN)
    first, second = data.items["item_id"].take([4, 0]).to_pylist()
    body = {"ratings": [{"item_id": first, "rating": 5}, {"item_id": second, "rating": 2}], "k": 5}
    _suggest(
        f"Open http://{HOST}:{port} to rate films yourself, or in another terminal:",
        f"curl {HOST}:{port}/v1/recommendations -d {shlex.quote(json.dumps(body))}\n",
    )
    shop = demo_shop.open_shop(HOST, f"http://{HOST}:{port}", os.getenv("RECSYS_PUBLIC_KEY", ""))
    os.environ["RECSYS_ALLOWED_ORIGINS"] = f"{os.getenv('RECSYS_ALLOWED_ORIGINS', '')} {shop}"
    _suggest("A shop front that is built from /recsys.js alone:", f"{shop}\n")
    arguments = dataset, method, f"http://{HOST}:{port}/#activity"
    multiprocessing.get_context("spawn").Process(
        target=_beside_the_server, args=arguments, daemon=True
    ).start()
    server.serve(home, HOST, port)


def _beside_the_server(dataset: str, method: str, address: str) -> None:
    """In a process of its own, so that training holds up no request. It ends with the server."""
    from recsys_cli.demo_crowd import play
    from recsys_store.home import Home

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    home = Home(HOME)
    data = home.datasets.load(dataset)
    _train_and_show(home, data, method)
    if dataset == GENERATED:
        output.print(
            f"\nMade-up visitors now post events: watch them at {address}", style="bold", soft_wrap=True
        )
        for news in play(home, data):
            output.print(f"  {news}", soft_wrap=True)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)


def _is_trained(home: "Home", data: "Dataset", method: str) -> bool:
    live = home.models.live(f"{data.manifest.name}-{method}")
    return live is not None and live.dataset_hash == data.manifest.hash


def _make_default(home: "Home", data: "Dataset", method: str) -> "ModelVersion":
    """Trains it, unless an earlier demo has."""
    name = f"{data.manifest.name}-{method}"
    if not _is_trained(home, data, method):
        from recsys_meta.training.pipeline import train

        console.print(f"Training {method} on {data.manifest.ratings:,} ratings. The next demo will reuse it.")
        home.models.publish(train(data, method, refit=False), name)
    return home.models.promote(name, default=True)


def _train_and_show(home: "Home", data: "Dataset", method: str) -> None:
    live = _make_default(home, data, method)
    output.print(f"\n{live.name} is the default model.", style="bold")
    _show_a_new_user(data, home.models.load(live))
    _suggest("To see how well it does:", f"RECSYS_HOME={HOME} {_program()} evaluate {live.name}")


def _build(home: "Home", name: str) -> "Dataset":
    from recsys_etl import job, movielens
    from recsys_meta.data.dataset import Dataset
    from recsys_meta.data.generated import generate
    from recsys_meta.ingest.settings import Settings

    if name == GENERATED:
        output.print("This catalogue is generated: its films, users and ratings are made up.")
        ratings, items, users = generate()
        films = [film | demo_shop.addresses(film["item_id"]) for film in items.to_pylist()]
        home.datasets.publish(Dataset.from_frames(ratings, items.from_pylist(films), users, name=name), name)
    else:
        job.publish(home, movielens.read(movielens.located(name, home.folder)), Settings(name))
    return home.datasets.load(name)


def _show_a_new_user(data: "Dataset", model: "Recommender") -> None:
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
        output.print(f"  {item['mean']:.1f} {item['title']}, {min(item['p_like'], 0.99):.0%} to be liked")


def _suggest(purpose: str, command: str) -> None:
    output.print(f"\n{purpose}", style="bold", soft_wrap=True)
    output.print(f"  {command}", soft_wrap=True)


def _program() -> str:
    """After `make demo`, the command is not on the PATH."""
    return "recsys-meta" if shutil.which("recsys-meta") else shlex.quote(os.path.relpath(sys.argv[0]))

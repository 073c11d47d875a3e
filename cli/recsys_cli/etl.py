"""`recsys-meta etl`: from raw files to a dataset."""

import inspect
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, Any

import typer

from recsys_cli.common import JsonFlag, open_home
from recsys_cli.datasets import print_summary
from recsys_meta.errors import UserError
from recsys_meta.ingest.settings import Settings

if TYPE_CHECKING:
    from recsys_etl.sources import Source

app = typer.Typer(help="Clean and split ratings into a dataset.", no_args_is_help=True)

Sources = Annotated[list[str], typer.Argument(help="Files, folders, globs or archives.", show_default=False)]


def _option(text: str, metavar: str, *names: str) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, show_default=False)


def _job(
    read: Callable[[], "Source"],
    *,
    name: Annotated[str, _option("The dataset's name. One of that name is replaced.", "NAME", "--name")],
    min_ratings: Annotated[int | None, _option("Ratings in a period that make an episode (30).", "N")] = None,
    support: Annotated[int | None, _option("An episode's first ratings, to adapt from (10).", "N")] = None,
    scale: Annotated[str | None, _option("The lowest and highest rating.", "MIN:MAX")] = None,
    liked_from: Annotated[float | None, _option("The lowest rating that is a like.", "RATING")] = None,
    day_first: Annotated[
        bool | None, _option("How to read 01/02/2024.", "", "--day-first/--month-first")
    ] = None,
    seed: Annotated[int, typer.Option(help="Of the split by user, where there are no times.")] = 0,
    negative: Annotated[
        list[str] | None, _option("A kind of event that speaks against an item.", "KIND")
    ] = None,
    goal: Annotated[
        list[str] | None, _option("A kind of event that lists aim at (all others).", "KIND")
    ] = None,
    not_rated: Annotated[
        list[float] | None, _option("A rating that stands for none, such as 0.", "VALUE")
    ] = None,
    drop_bad_rows: Annotated[
        bool, _option("Go on however many rows cannot be read.", "", "--drop-bad-rows")
    ] = False,
    with_stored: Annotated[
        bool, _option("Add the service's ratings and items.", "", "--with-stored")
    ] = False,
    ray: Annotated[str | None, _option("Read the ratings files on this Ray cluster.", "ADDRESS")] = None,
    json: JsonFlag = False,
) -> None:
    from recsys_etl.job import publish
    from recsys_store.store import check_name

    settings = Settings(
        check_name(name, "dataset"),
        min_ratings,
        support,
        _bounds(scale),
        liked_from,
        day_first,
        seed,
        negative=tuple(negative or ()),
        goal=tuple(goal or ()),
        not_rated=tuple(not_rated or ()),
        drop_bad_rows=drop_bad_rows,
    )
    print_summary(publish(open_home(), read(), settings, with_stored, ray).manifest, json)


def source_command(reader: Callable[..., "Source"]) -> None:
    """Add a command that takes the reader's own options, then those of every job."""
    own = inspect.signature(reader).parameters
    shared = list(inspect.signature(_job).parameters.values())[1:]

    def command(**options: Any) -> None:
        _job(partial(reader, **{name: options.pop(name) for name in own}), **options)

    command.__signature__ = inspect.Signature([*own.values(), *shared])  # type: ignore[attr-defined]
    app.command(reader.__name__, help=reader.__doc__)(command)


def publisher_command(name: str, summary: str) -> None:
    """Add a command for the module `recsys_etl.<name>`, whose `read` takes paths and has no options."""

    def reader(sources: Sources) -> "Source":
        source: Source = import_module(f"recsys_etl.{name}").read(sources)
        return source

    reader.__name__, reader.__doc__ = name, summary
    source_command(reader)


@source_command
def table(
    ratings: Sources,
    items: Annotated[str | None, _option("A table of items: id, title, features.", "FILE")] = None,
    users: Annotated[str | None, _option("A table of users: id, features.", "FILE")] = None,
    user_col: Annotated[str | None, _option("By name, or by number if there is no header.", "COLUMN")] = None,
    item_col: Annotated[str | None, _option("Likewise.", "COLUMN")] = None,
    rating_col: Annotated[
        str | None, _option("Likewise; 'none' reads every row as a like.", "COLUMN")
    ] = None,
    time_col: Annotated[str | None, _option("Likewise; 'none' splits by user.", "COLUMN")] = None,
    event_col: Annotated[str | None, _option("The kind of event, such as view or return.", "COLUMN")] = None,
    amount_col: Annotated[str | None, _option("A quantity, count or duration.", "COLUMN")] = None,
    session_col: Annotated[str | None, _option("The id of an order or session.", "COLUMN")] = None,
    title_col: Annotated[str | None, _option("The item table's column to display.", "COLUMN")] = None,
    field: Annotated[
        list[str] | None, _option("single, multi, numeric, text, vector or ignore.", "COLUMN=KIND")
    ] = None,
    encoding: Annotated[str | None, _option("If not UTF-8, UTF-16 or Windows-1252.", "NAME")] = None,
) -> "Source":
    """Your own ratings, purchases or clicks: CSV, TSV, Parquet, JSON lines or Excel."""
    from recsys_etl.table import read
    from recsys_meta.ingest.columns import ColumnNames

    if any("=" not in pair for pair in field or ()):
        raise UserError("--field takes COLUMN=KIND, as in --field genres=multi")
    kinds = {name: kind for name, _, kind in (pair.rpartition("=") for pair in field or ())}
    return read(
        ratings,
        items,
        users,
        ColumnNames(user_col, item_col, rating_col, time_col, event_col, amount_col, session_col),
        title_col,
        kinds,
        encoding,
    )


@source_command
def movielens(
    source: Annotated[str, typer.Argument(help="A folder, a zip, or an edition to download, such as ml-1m.")],
    extra: Annotated[str | None, _option("The MeLU authors' movies_extrainfos.dat.", "FILE")] = None,
) -> "Source":
    """MovieLens, in any edition."""
    from recsys_etl.movielens import located, read

    return read(located(source, open_home().folder), extra)


publisher_command("yelp", "The Yelp Open Dataset, as it is shipped.")
publisher_command("amazon", "Amazon ratings or reviews and their meta_ file, of 2014, 2018 or 2023.")


def _bounds(scale: str | None) -> tuple[float, float] | None:
    if scale is None:
        return None
    try:
        low, high = map(float, scale.split(":"))
    except ValueError:
        raise UserError(f"--scale takes MIN:MAX, as in 1:5, not {scale!r}") from None
    return low, high

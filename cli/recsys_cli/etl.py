"""`recsys-meta etl`: from raw files to a dataset."""

import inspect
from collections.abc import Callable
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Table
from rich.text import Text

from recsys_cli.common import JsonFlag, open_home, output, print_json, read_pairs
from recsys_cli.datasets import RENEW, Name, print_summary
from recsys_cli.nightly import HELD_BACK
from recsys_meta.errors import UserError
from recsys_meta.ingest.settings import Settings, read_bounds
from recsys_meta.progress import console

if TYPE_CHECKING:
    from recsys_etl.plan import Plan

app = typer.Typer(help="Clean and split ratings into a dataset.", no_args_is_help=True)

STORED = "--with-stored/--without-stored"

Sources = Annotated[list[str], typer.Argument(help="Files, folders, globs or archives.", show_default=False)]


def _option(text: str, metavar: str, *names: str) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, show_default=False)


Ray = Annotated[str | None, _option("Read the ratings files on this Ray cluster.", "ADDRESS")]
DryRun = Annotated[bool, _option("Only show which column would become what.", "", "--dry-run")]
Force = Annotated[bool, _option("Replace the dataset even if much of it would be lost.", "", "--force")]


def _job(
    source: dict[str, Any],
    *,
    name: Annotated[
        str | None, _option("The dataset's name. One of that name is replaced.", "NAME", "--name")
    ] = None,
    min_ratings: Annotated[int | None, _option("Ratings in a period that make an episode (30).", "N")] = None,
    support: Annotated[int | None, _option("An episode's first ratings, to adapt from (10).", "N")] = None,
    scale: Annotated[str | None, _option("The lowest and highest rating.", "MIN:MAX")] = None,
    liked_from: Annotated[float | None, _option("The lowest rating that is a like.", "RATING")] = None,
    day_first: Annotated[
        bool | None, _option("How to read 01/02/2024.", "", "--day-first/--month-first")
    ] = None,
    time_unit: Annotated[
        str | None, _option("What the times count: seconds, minutes, hours, days or weeks.", "UNIT")
    ] = None,
    seed: Annotated[int, typer.Option(help="Of the split by user, where there are no times.")] = 0,
    negative: Annotated[
        list[str] | None, _option("A kind of event that speaks against an item.", "KIND")
    ] = None,
    goal: Annotated[
        list[str] | None, _option("A kind of event that lists aim at (all others).", "KIND")
    ] = None,
    role: Annotated[
        list[str] | None, _option("A kind's role: shown, interest, taken or negative.", "KIND=ROLE")
    ] = None,
    not_product: Annotated[list[str] | None, _option("A line such as postage or a fee.", "ID")] = None,
    product: Annotated[list[str] | None, _option("A product that is named like such a line.", "ID")] = None,
    not_rated: Annotated[
        list[float] | None, _option("A rating that stands for none, such as 0.", "VALUE")
    ] = None,
    drop_bad_rows: Annotated[
        bool, _option("Go on however many rows cannot be read.", "", "--drop-bad-rows")
    ] = False,
    with_stored: Annotated[bool, typer.Option(STORED, help="Add the service's events.")] = True,
    renew: Annotated[bool | None, RENEW] = None,
    dry_run: DryRun = False,
    force: Force = False,
    ray: Ray = None,
    json: JsonFlag = False,
) -> None:
    from recsys_etl.plan import Plan
    from recsys_store.store import check_name

    if name is None and not dry_run:
        raise UserError("give the dataset a --name")
    settings = Settings(
        "" if name is None else check_name(name, "dataset"),
        min_ratings,
        support,
        read_bounds(scale),
        liked_from,
        day_first,
        seed,
        negative=tuple(negative or ()),
        goal=tuple(goal or ()),
        roles=read_pairs(role, "--role takes KIND=ROLE, as in --role teaser=shown"),
        not_products=tuple(not_product or ()),
        products=tuple(product or ()),
        time_unit=time_unit,
        not_rated=tuple(not_rated or ()),
        drop_bad_rows=drop_bad_rows,
    )
    plan = Plan(**source, settings=settings, with_stored=with_stored)
    return _preview(plan, json) if dry_run else _run(plan, force, ray, json, renew)


def _preview(plan: "Plan", json: bool) -> None:
    if plan.reader != "table":
        raise UserError(f"--dry-run is for `etl table`: the columns of {plan.reader} are fixed")
    columns = plan.preview()
    if json:
        return print_json([column._asdict() for column in columns])
    for table_name, own in groupby(columns, attrgetter("table")):
        shown = Table(table_name, "becomes", "such as", "option", box=None, pad_edge=False)
        for heading in shown.columns:
            heading.overflow = "fold"
        for column in own:
            shown.add_row(
                *map(Text, (column.name, column.becomes, ", ".join(map(repr, column.samples)), column.option))
            )
        output.print(shown, "")
    return output.print(
        "This is from the first rows, and nothing was stored. "
        "To use an ignored column, name it with an option such as --time-col, or with --field."
    )


def _run(plan: "Plan", force: bool, ray: str | None, json: bool, renew: bool | None = None) -> None:
    from recsys_cli.checks import against_replacing

    home = open_home()
    dataset = plan.build(home, ray)
    if not force and (reasons := against_replacing(home, dataset)):
        for reason in reasons:
            console.print(f"Held back: {reason}.", soft_wrap=True)
        console.print(
            "The dataset stays as it was. If this is as it should be, give --force.", soft_wrap=True
        )
        raise typer.Exit(HELD_BACK)
    published = home.datasets.publish(dataset, plan.settings.name)
    if renew is not None:
        home.schedules.change(plan.settings.name, renew=renew, with_stored=plan.with_stored)
    print_summary(published.manifest, json)


def source_command(reader: Callable[..., dict[str, Any]]) -> None:
    """Add a command that takes the reader's own options, then those of every job.

    The reader returns its part of a `Plan`.
    """
    own = inspect.signature(reader).parameters
    shared = list(inspect.signature(_job).parameters.values())[1:]

    def command(**options: Any) -> None:
        _job({"reader": reader.__name__} | reader(**{name: options.pop(name) for name in own}), **options)

    command.__signature__ = inspect.Signature([*own.values(), *shared])  # type: ignore[attr-defined]
    app.command(reader.__name__, help=reader.__doc__)(command)


def publisher_command(name: str, summary: str) -> None:
    """Add a command for the module `recsys_etl.<name>`, whose `read` takes paths and has no options."""

    def reader(sources: Sources) -> dict[str, Any]:
        return {"options": {"sources": list(map(_absolute, sources))}}

    reader.__name__, reader.__doc__ = name, summary
    source_command(reader)


@source_command
def table(
    ratings: Annotated[
        list[str],
        typer.Argument(
            help="Files, folders, globs or archives; or a database's URL, or env:NAME.", show_default=False
        ),
    ],
    items: Annotated[str | None, _option("A table of items: id, title, features.", "FILE")] = None,
    users: Annotated[str | None, _option("A table of users: id, features.", "FILE")] = None,
    query: Annotated[str | None, _option("The ratings, from the database.", "SQL")] = None,
    items_query: Annotated[str | None, _option("The table of items, from the database.", "SQL")] = None,
    users_query: Annotated[str | None, _option("The table of users, from the database.", "SQL")] = None,
    user_col: Annotated[str | None, _option("By name, or by number if there is no header.", "COLUMN")] = None,
    item_col: Annotated[str | None, _option("Likewise.", "COLUMN")] = None,
    rating_col: Annotated[
        str | None, _option("Likewise; 'none' reads every row as a like.", "COLUMN")
    ] = None,
    time_col: Annotated[str | None, _option("Likewise; 'none' splits by user.", "COLUMN")] = None,
    event_col: Annotated[str | None, _option("The kind of event, such as view or return.", "COLUMN")] = None,
    amount_col: Annotated[str | None, _option("A quantity, count or duration.", "COLUMN")] = None,
    session_col: Annotated[str | None, _option("The id of an order or session.", "COLUMN")] = None,
    cancelled_col: Annotated[
        str | None, _option("A flag or date that marks a cancelled row.", "COLUMN")
    ] = None,
    visitor_col: Annotated[
        str | None, _option("A second id, for those who are not logged in.", "COLUMN")
    ] = None,
    title_col: Annotated[str | None, _option("The column that names an item.", "COLUMN")] = None,
    items_id_col: Annotated[str | None, _option("The item table's id, by name or number.", "COLUMN")] = None,
    users_id_col: Annotated[str | None, _option("The user table's id, by name or number.", "COLUMN")] = None,
    field: Annotated[
        list[str] | None,
        _option("single, multi, numeric, text, vector, url, image or ignore.", "COLUMN=KIND"),
    ] = None,
    encoding: Annotated[str | None, _option("If not UTF-8, UTF-16 or Windows-1252.", "NAME")] = None,
) -> dict[str, Any]:
    """Your own ratings or events: CSV, TSV, Parquet, JSON lines, Excel or a SQL database."""
    from recsys_etl.sql import is_database

    names = {
        "user": user_col,
        "item": item_col,
        "rating": rating_col,
        "time": time_col,
        "event": event_col,
        "amount": amount_col,
        "session": session_col,
        "cancelled": cancelled_col,
        "visitor": visitor_col,
    }
    options = {
        "items": items and _absolute(items),
        "users": users and _absolute(users),
        "names": names,
        "title": title_col,
        "kinds": read_pairs(field, "--field takes COLUMN=KIND, as in --field genres=multi"),
        "encoding": encoding,
        "items_id": items_id_col,
        "users_id": users_id_col,
    }
    queries = {
        key: sql for key, sql in {"ratings": query, "items": items_query, "users": users_query}.items() if sql
    }
    if not queries:
        return {"options": options | {"ratings": list(map(_absolute, ratings))}}
    if not query or len(ratings) > 1 or not is_database(ratings[0]):
        raise UserError(
            "a database takes one URL, such as postgresql://host/shop, and --query for its ratings"
        )
    if (items and items_query) or (users and users_query):
        raise UserError("give a table of items or users as a file or as a query, not both")
    if encoding and not (items or users):
        raise UserError("--encoding is for files: a database's driver takes its own, in the URL")
    return {"options": options, "database": ratings[0], "queries": queries}


@source_command
def movielens(
    source: Annotated[str, typer.Argument(help="A folder, a zip, or an edition to download, such as ml-1m.")],
    extra: Annotated[str | None, _option("The MeLU authors' movies_extrainfos.dat.", "FILE")] = None,
) -> dict[str, Any]:
    """MovieLens, in any edition."""
    from recsys_etl.movielens import located

    return {
        "options": {
            "source": _absolute(located(source, open_home().folder)),
            "extra": extra and _absolute(extra),
        }
    }


publisher_command("yelp", "The Yelp Open Dataset, as it is shipped.")
publisher_command("amazon", "Amazon ratings or reviews and their meta_ file, of 2014, 2018 or 2023.")


@app.command()
def again(
    name: Name,
    with_stored: Annotated[
        bool | None,
        typer.Option(STORED, help="Add the service's events.", show_default="as last time"),
    ] = None,
    dry_run: DryRun = False,
    force: Force = False,
    ray: Ray = None,
    json: JsonFlag = False,
) -> None:
    """Repeat the job that made a dataset, on what its sources hold now."""
    from recsys_etl.plan import Plan

    home = open_home()
    plan = Plan.last(home, name)
    if with_stored is None:  # known users' lists get archived events only through the dataset
        with_stored = plan.with_stored or home.archives.find(name).events > 0
    plan = plan.model_copy(update={"with_stored": with_stored})
    return _preview(plan, json) if dry_run else _run(plan, force, ray, json)


def _absolute(source: str) -> str:
    if "://" in source:  # which may hold a password, so it is not repeated
        raise UserError("a URL is no file: give one database to `etl table`, with --query")
    return str(Path(source).expanduser().absolute())

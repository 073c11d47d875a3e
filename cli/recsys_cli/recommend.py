"""`recsys-meta recommend`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

from recsys_cli.common import JsonFlag, open_home, print_json
from recsys_cli.list_options import Repeated, read_options, repeated, with_list_options
from recsys_meta.errors import UserError
from recsys_meta.printing import printable
from recsys_meta.progress import console

if TYPE_CHECKING:
    from recsys_meta.inference.recommender import Recommender


def _of_files(name: str, meaning: str) -> Any:
    return Option(name, help=meaning, rich_help_panel="Many users")


@with_list_options
def recommend(
    context: Context,
    model: Annotated[str | None, Argument(help="By default, the default model.")] = None,
    ratings: Annotated[
        Repeated, repeated("--rating", "ITEM=5", "A rating, or ITEM alone for a like.")
    ] = None,
    user: Annotated[
        str | None, Option(help="A user's id: from their events in the dataset, and all stored since.")
    ] = None,
    placement: Annotated[
        str | None,
        Option(metavar="NAME", help="Make this placement's row. Other options apply only if given."),
    ] = None,
    dataset: Annotated[str | None, Option(help="By default, the model's.")] = None,
    version: Annotated[int | None, Option(help="By default, the live one.")] = None,
    sources: Annotated[
        Repeated,
        _of_files("--input", "Events, in any form that `etl table` reads. One person's need no --output."),
    ] = None,
    all_users: Annotated[bool, _of_files("--all-users", "Every known user, in place of --input.")] = False,
    destination: Annotated[Path | None, _of_files("--output", "The .csv or .parquet file to write.")] = None,
    user_col: Annotated[
        str | None, _of_files("--user-col", "The user column, if its name is unusual.")
    ] = None,
    item_col: Annotated[str | None, _of_files("--item-col", "The item column.")] = None,
    rating_col: Annotated[str | None, _of_files("--rating-col", "The rating column, or none.")] = None,
    time_col: Annotated[str | None, _of_files("--time-col", "The time column, or none.")] = None,
    event_col: Annotated[str | None, _of_files("--event-col", "The column of kinds, or none.")] = None,
    amount_col: Annotated[str | None, _of_files("--amount-col", "The column of amounts, or none.")] = None,
    encoding: Annotated[str | None, _of_files("--encoding", "Of the input, such as cp1251.")] = None,
    day_first: Annotated[
        bool | None, _of_files("--day-first/--month-first", "How to read 01/02/2024.")
    ] = None,
    ray: Annotated[str | None, _of_files("--ray", "Score on the Ray cluster at this address.")] = None,
    as_json: JsonFlag = False,
    **given_options: Any,
) -> None:
    """Recommend items to one user, to a file of users, or to all known users."""
    from recsys_meta.inference.request import Request
    from recsys_store.known_users import StoredUsers, showings_for
    from recsys_store.stream import live_model

    whom = {"--rating": ratings, "--user": user is not None, "--input": sources, "--all-users": all_users}
    if len(given := [option for option, value in whom.items() if value]) > 1:
        raise UserError(f"give {given[0]} or {given[1]}, not both")
    if (all_users or ray) and not destination:
        raise UserError("--all-users and --ray need --output")
    if destination and not (sources or all_users):
        raise UserError("--output needs --input or --all-users")
    home = open_home()
    usual = home.models.of_dataset(dataset, model)
    recipe = None if placement is None else home.placements.get(usual.dataset, placement)
    if recipe and recipe.model and not model:
        usual = home.models.of_dataset(usual.dataset, recipe.model)
    stored = home.models.get(usual.name, version)
    recommender = live_model(home, stored.name, stored.version)
    options = read_options(given_options, recommender.catalogue)
    if recipe:
        options |= recipe.options(**{name: options[name] for name in options if _is_given(context, name)})
        options["showings"] = showings_for(home, recommender, recipe)
    # For many users this checks the options, before any long work.
    answer = recommender.recommend([_rating(text, recommender) for text in ratings or ()], **options)
    if user is not None:
        history = StoredUsers(home, recommender).history_for(user, Request(**options))
        answer = recommender.recommend(history, **options)
    if sources or all_users:
        from recsys_cli import recommend_file

        if destination:
            recommend_file.check_destination(destination, sources or [])
        if destination and recipe:  # a file has no place for a list's notes
            for fault in recipe.described_faults(recommender.catalogue, recommender.card.dataset):
                console.print(f"Warning: the placement {placement} needs mending: {fault}.", soft_wrap=True)
        if sources:
            from recsys_meta.ingest.columns.picking import ColumnNames

            names = ColumnNames(user_col, item_col, rating_col, time_col, event_col, amount_col)
            histories = recommend_file.read_files(sources, recommender, names, encoding, day_first)
        if not destination:
            answer = recommender.recommend(recommend_file.one_person(histories), **options)
    if destination:
        request = Request(**options)
        if all_users:
            users = recommend_file.in_home(home, recommender, request)
        else:
            users = recommend_file.in_files(histories, recommender, request)
        result = recommend_file.write_lists(home, stored, recommender, request, users, destination, ray)
        text = f"Wrote {result['rows']:,} rows for {result['users']:,} users to {destination}"
    else:
        notes = ["unknown_items", "unknown_events", "personalized", "items"]
        if recipe:
            notes.append("rule_notes")
        result, text = {name: getattr(answer, name) for name in notes}, str(answer)
    if as_json:
        print_json({"model": stored.name, "version": stored.version, **result})
    else:
        print(printable(text), flush=True)


def _is_given(context: Context, name: str) -> bool:
    source = context.get_parameter_source(name)
    return source is not None and source.name == "COMMANDLINE"


def _rating(text: str, recommender: "Recommender") -> tuple[str, float] | str:
    from recsys_meta.inference.request import read_number

    if "=" not in text or text in recommender.catalogue.rows:
        return text
    item_id, _, rating = text.rpartition("=")
    return item_id, read_number(rating, "ratings")

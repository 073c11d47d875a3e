"""`recsys-meta audience`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from recsys_cli.common import JsonFlag, open_home, output, print_json


def audience(
    items: Annotated[list[str], Argument(metavar="ITEM...", help="Of several, any will do.")],
    k: Annotated[int, Option("-k", min=1, help="The most users.")] = 100,
    destination: Annotated[
        Path | None, Option("--output", help="The .csv or .parquet file to write, in place of printing.")
    ] = None,
    repeats: Annotated[bool, Option("--repeats", help="Let in those who have taken the item.")] = False,
    hide: Annotated[
        list[str] | None,
        Option(help="A role or kind of event that leaves its user out. By default: taken, negative."),
    ] = None,
    now: Annotated[str | None, Option(help="The moment asked about. Later events are left out.")] = None,
    model: Annotated[str | None, Option(help="By default, the default model.")] = None,
    version: Annotated[int | None, Option(help="By default, the live one.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Find the users most likely to want an item, also a new one."""
    from recsys_meta.evaluation.tables import Cell, Table
    from recsys_meta.evaluation.terminal import show
    from recsys_meta.inference.lists import table_output
    from recsys_store.known_users import StoredUsers
    from recsys_store.stream import live_model

    if destination:
        table_output.check_destination(destination)
    home = open_home()
    stored = home.models.get(model, version)
    users = StoredUsers(home, live_model(home, stored.name, stored.version))
    found = users.audience(items, k, repeats=repeats, hide=hide, now=now)
    if destination:
        table_output.write([found], destination)
    about = {"model": stored.name, "version": stored.version}
    if as_json:
        print_json(about | ({"rows": len(found)} if destination else {"users": found.to_pylist()}))
    elif destination:
        output.print(f"Wrote {len(found):,} users to {destination}")
    else:
        rows = {user["user_id"]: [Cell(f"{user['score']:.2f}")] for user in found.to_pylist()}
        title = f"The {len(found):,} users most likely to want {' or '.join(items)}"
        output.print(show([Table(title, ["score"], rows, "The average user's score is 1.")]))

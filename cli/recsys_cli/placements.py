"""`recsys-meta placements ...`"""

from difflib import unified_diff
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic import BaseModel
from rich.table import Table

from recsys_cli.common import DatasetOption, JsonFlag, open_home, output, print_json, write_file
from recsys_meta.errors import UserError
from recsys_meta.printing import printable
from recsys_meta.progress import console

if TYPE_CHECKING:
    from recsys_meta.inference.placement import Placement
    from recsys_store.earnings import Figures
    from recsys_store.home import Home

app = typer.Typer(help="Keep the recipes for the rows of your pages.", no_args_is_help=True)

FileArgument = Annotated[Path, typer.Argument(help="Placements by name, in a .json or .toml file.")]


@app.command("list")
def list_placements(dataset: DatasetOption = None, json: JsonFlag = False) -> None:
    """Every placement, and what today's catalogue keeps any of them from doing."""
    from recsys_store.placement_views import as_named

    home, dataset = open_dataset(dataset)
    faults = home.placements.faults(dataset)
    placements = [as_named(each, faults.get(name, [])) for name, each in home.placements.all(dataset).items()]
    if json:
        return print_json({"placements": [*map(_plain, placements)]})
    table = Table(
        "name", "source", "k", "model", "rules", "revision", "changed (UTC)", box=None, pad_edge=False
    )
    for each in placements:
        rules = ", ".join(rule.type for rule in each.rules)
        change = (str(each.revision), f"{each.changed_at:%Y-%m-%d %H:%M}") if each.stored else ()
        table.add_row(each.name, each.source, str(each.k), each.model, rules, *change)
    output.print(table)
    _warn(faults)


@app.command()
def show(name: str, dataset: DatasetOption = None, json: JsonFlag = False) -> None:
    """One placement."""
    from recsys_store.placement_views import as_named

    home, dataset = open_dataset(dataset)
    latest = home.placements.latest(dataset, name)
    faults = home.placements.faults(dataset).get(name, [])
    if json:
        return print_json(_plain(as_named(latest, faults)))
    print_json(_plain(home.placements.get(dataset, name)))
    _warn({name: faults})


@app.command()
def apply(
    file: FileArgument,
    dataset: DatasetOption = None,
    prune: Annotated[bool, typer.Option("--prune", help="Delete those that the file lacks.")] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Also undo what was changed since a file was last applied.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the difference.")] = False,
    json: JsonFlag = False,
) -> None:
    """Store a file's placements, all or none, for every running server."""
    from recsys_store.placement_files import read_placements

    drafts = read_placements(file)
    home, dataset = open_dataset(dataset)
    differences = home.placements.apply(dataset, drafts, prune, overwrite, dry_run)
    if not dry_run:
        home.workers.wait()
    if json:
        changes = [
            {"name": name, "before": _plain(before), "after": _plain(after)}
            for name, before, after in differences
        ]
        return print_json({"changes": changes, "dry_run": dry_run})
    for difference in differences:
        _print_difference(*difference)
    names = ", ".join(each.name for each in differences) or "nothing"
    output.print(f"{dataset}: {'would change' if dry_run else 'changed'} {names}.", soft_wrap=True)
    if not dry_run:
        warn_of_faults(home, dataset)


@app.command()
def export(
    file: Annotated[Path | None, typer.Argument(help="A .json file. By default it is printed.")] = None,
    dataset: DatasetOption = None,
) -> None:
    """Write the stored placements as `apply` reads them."""
    from recsys_store.placement_files import as_json

    if file and file.suffix.lower() != ".json":
        raise UserError(f"cannot write {file}: name a file that ends in .json")
    home, dataset = open_dataset(dataset)
    text = as_json({each.name: each.stored for each in home.placements.stored(dataset) if each.stored})
    if file:
        write_file(file, text)
    else:
        print(printable(text), end="", flush=True)


@app.command()
def delete(name: str, dataset: DatasetOption = None, json: JsonFlag = False) -> None:
    """Delete a placement. `undo` brings it back."""
    home, dataset = open_dataset(dataset)
    home.placements.delete(dataset, name)
    home.workers.wait()
    return print_json({"deleted": name}) if json else output.print(f"Deleted {name} from {dataset}.")


@app.command()
def history(name: str, dataset: DatasetOption = None, json: JsonFlag = False) -> None:
    """Each change to a placement, newest first."""
    from recsys_store.placement_views import as_change

    home, dataset = open_dataset(dataset)
    revisions = home.placements.history(dataset, name)
    if json:
        return print_json({"changes": [_plain(as_change(each)) for each in revisions]})
    if not revisions:
        return output.print(f"{name} has never been configured.")
    for revision, before in zip(revisions, [*revisions[1:], None], strict=True):
        output.print(
            f"Revision {revision.number}, {revision.changed_at:%Y-%m-%d %H:%M:%S} UTC: {revision.action}"
        )
        _print_difference(name, before.stored if before else None, revision.stored)


@app.command()
def undo(
    name: str,
    to: Annotated[
        int | None, typer.Option(min=0, max=2**31 - 1, metavar="REVISION", help="Go back to this one.")
    ] = None,
    dataset: DatasetOption = None,
    json: JsonFlag = False,
) -> None:
    """Go back one change, also a deletion, and one more each time."""
    from recsys_store.placement_views import as_change

    home, dataset = open_dataset(dataset)
    restored = home.placements.undo(dataset, name, to)
    home.workers.wait()
    if json:
        return print_json(_plain(as_change(restored)))
    before = next(each for each in home.placements.history(dataset, name) if each.number < restored.number)
    _print_difference(name, before.stored, restored.stored)
    output.print(f"{name} is at revision {restored.number}.")


@app.command()
def report(
    name: str,
    days: Annotated[int, typer.Option(help="Up to and with today, in UTC.")] = 30,
    items: Annotated[int, typer.Option(help="How many of the best to list.")] = 10,
    dataset: DatasetOption = None,
    json: JsonFlag = False,
) -> None:
    """What a placement's lists have earned: by day, by position and by item."""
    home, dataset = open_dataset(dataset)
    home.placements.history(dataset, name)  # which refuses an unknown name
    earned = home.earnings.report(dataset, name, days, items)
    if json:
        return print_json(earned)
    output.print(f"{name} has served {earned.lists:,} lists since {earned.by_day[0].day}.")
    _print_figures("", {"all items": earned, "new items": earned.new_items})
    busy_days = (day for day in earned.by_day if day.lists or day.impressions or day.clicks or day.orders)
    _print_figures("day", {str(each.day): each for each in busy_days})
    _print_figures("position", {str(each.position): each for each in earned.by_position})
    _print_figures("item", {each.item_id: each for each in earned.by_item})


def open_dataset(dataset: str | None) -> tuple["Home", str]:
    """The home, and the name of the dataset that an option stands for."""
    home = open_home()
    return home, home.models.of_dataset(dataset).dataset


def warn_of_faults(home: "Home", dataset: str) -> None:
    """After a command that may have changed what the live catalogue holds."""
    _warn(home.placements.faults(dataset))


def _warn(faults: dict[str, list[str]]) -> None:
    for name, own in faults.items():
        for fault in own:
            console.print(f"Warning: the placement {name} needs mending: {fault}.", soft_wrap=True)


def _plain(model: BaseModel | None) -> dict[str, Any] | None:
    return None if model is None else model.model_dump(mode="json", exclude_none=True)


def _print_figures(heading: str, rows: dict[str, "Figures"]) -> None:
    table = Table(heading, box=None, pad_edge=False)
    for column in "impressions", "clicks", "click rate", "orders", "revenue":
        table.add_column(column, justify="right")
    for label, each in rows.items():
        rate = "" if each.click_rate is None else f"{each.click_rate:.1%}"
        counts = f"{each.impressions:,}", f"{each.clicks:,}"
        table.add_row(label, *counts, rate, f"{each.orders:,}", f"{each.revenue:,.2f}")
    if rows:
        output.print()
        output.print(table)


def _print_difference(name: str, before: "Placement | None", after: "Placement | None") -> None:
    old, new = (
        each.model_dump_json(indent=2, exclude_none=True).splitlines() if each else []
        for each in (before, after)
    )
    for line in unified_diff(old, new, name, name, lineterm=""):
        output.print(line, soft_wrap=True)

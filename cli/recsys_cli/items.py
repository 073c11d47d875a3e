"""`recsys-meta items ...`"""

from typing import TYPE_CHECKING, Annotated

import typer

from recsys_cli.common import JsonFlag, open_home, output, print_json
from recsys_meta.errors import NotFoundError, UserError

if TYPE_CHECKING:
    from recsys_meta.inference.catalogue.catalogue import Catalogue
    from recsys_store.home import Home

app = typer.Typer(help="Keep a live catalogue up to date, without training.", no_args_is_help=True)

DatasetOption = Annotated[str | None, typer.Option(help="By default, the default model's.")]


@app.command()
def sync(
    file: Annotated[str, typer.Argument(help="An item table, in any form that `etl table --items` takes.")],
    dataset: DatasetOption = None,
    partial: Annotated[bool, typer.Option("--partial", help="Add and withdraw no item.")] = False,
    attribute: Annotated[list[str] | None, typer.Option(help="A new column to filter by. Repeat it.")] = None,
    id_col: Annotated[str | None, typer.Option(help="The column of item ids.")] = None,
    title_col: Annotated[str | None, typer.Option(help="The column of titles.")] = None,
    encoding: Annotated[str | None, typer.Option(help="The file's, if it is misread.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Even if it withdraws over a third.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count the changes.")] = False,
    json: JsonFlag = False,
) -> None:
    """Add and change items as a file has them, and withdraw those that it lacks."""
    from recsys_etl.sync import difference, read_items

    home = open_home()
    name, catalogue = _live_catalogue(home, dataset)
    items, notes = read_items(catalogue, file, attribute or (), id_col, title_col, encoding)
    changes, added, changed, withdrawn, more_notes = difference(catalogue, items, partial, force)
    if not dry_run:
        home.items.store(name, changes)
        home.workers.wait()
    notes += more_notes + [f"New attribute: {each} ({kind})." for each, kind in changes.attributes.items()]
    if json:
        return print_json({"added": added, "changed": changed, "withdrawn": withdrawn, "notes": notes})
    counts = f"{added:,} added, {changed:,} changed, {withdrawn:,} withdrawn"
    output.print("\n".join([f"{name}: {counts}{'; nothing was stored' * dry_run}.", *notes]))


@app.command("filter")
def set_filter(
    where: Annotated[
        str | None, typer.Argument(help="As JSON, such as '{\"in_stock\": true}'; {} lifts it.")
    ] = None,
    dataset: DatasetOption = None,
    json: JsonFlag = False,
) -> None:
    """Show or set the filter that holds for every list."""
    from pydantic_core import from_json, to_json

    home = open_home()
    name, catalogue = _live_catalogue(home, dataset)
    if where is not None:
        try:
            conditions = from_json(where)
        except ValueError as error:
            raise UserError(
                f"the filter is not JSON ({error}): write it as '{{\"in_stock\": true}}'"
            ) from None
        catalogue = home.items.set_filter(name, catalogue, conditions)
        home.workers.wait()
    if json:
        return print_json({"filter": catalogue.where, "items": catalogue.offered})
    shown = to_json(catalogue.where).decode() if catalogue.where else "none"
    output.print(f"{name} offers {catalogue.offered:,} items. Its filter: {shown}")


def _live_catalogue(home: "Home", dataset: str | None) -> tuple[str, "Catalogue"]:
    """The dataset's name, and the catalogue of one of its live models, preferring the default."""
    live = [home.models.get(), *(version for version in home.models.servable() if version.live)]
    for version in live:
        if dataset in (None, version.dataset):
            return version.dataset, home.items.apply(home.models.load(version)).catalogue
    raise NotFoundError(f"no model was trained on a dataset {dataset!r}", "dataset")

"""`recsys-meta items ...`"""

from typing import TYPE_CHECKING, Annotated

import typer

from recsys_cli.common import DatasetOption, JsonFlag, open_home, output, print_json
from recsys_cli.placements import warn_of_faults
from recsys_meta.addresses import IMAGE, URL
from recsys_meta.errors import UserError

if TYPE_CHECKING:
    from recsys_meta.inference.recommender import Recommender
    from recsys_store.home import Home

app = typer.Typer(help="Keep a live catalogue up to date, without training.", no_args_is_help=True)


@app.command()
def sync(
    file: Annotated[str, typer.Argument(help="An item table, in any form that `etl table --items` takes.")],
    dataset: DatasetOption = None,
    partial: Annotated[bool, typer.Option("--partial", help="Add and withdraw no item.")] = False,
    attribute: Annotated[list[str] | None, typer.Option(help="A new column to filter by. Repeat it.")] = None,
    id_col: Annotated[str | None, typer.Option(help="The column of item ids.")] = None,
    title_col: Annotated[str | None, typer.Option(help="The column of titles.")] = None,
    url_col: Annotated[str | None, typer.Option(help="The column of links.")] = None,
    image_col: Annotated[str | None, typer.Option(help="The column of pictures' addresses.")] = None,
    encoding: Annotated[str | None, typer.Option(help="The file's, if it is misread.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Even if it withdraws or wipes much.")] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Also undo what was set through the API.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count the changes.")] = False,
    json: JsonFlag = False,
) -> None:
    """Add and change items as a file has them, and withdraw those that it lacks."""
    from recsys_etl.sync import HandEdits, difference, only_products, read_items

    home = open_home()
    trained = home.models.load(home.models.of_dataset(dataset))
    manifest = trained.card.dataset
    name, catalogue = manifest.name, home.items.catalogue(manifest, trained.catalogue)  # no item is encoded
    addresses = {column: address for column, address in [(url_col, URL), (image_col, IMAGE)] if column}
    items, notes = read_items(
        catalogue, file, attribute or (), id_col, title_col, encoding, addresses, partial
    )
    items, set_aside = only_products(items, catalogue, manifest)
    found = difference(catalogue, items, HandEdits.of(home, name), partial, force, overwrite)
    if not dry_run:
        home.items.store(name, found.changes, found.synced)
        home.workers.wait()
    notes += set_aside + found.notes
    notes += [f"New attribute: {each} ({kind})." for each, kind in found.changes.attributes.items()]
    counts = {"added": found.added, "changed": found.changed, "withdrawn": found.withdrawn}
    if json:
        return print_json(counts | {"notes": notes})
    summary = ", ".join(f"{count:,} {what}" for what, count in counts.items())
    output.print("\n".join([f"{name}: {summary}{'; nothing was stored' * dry_run}.", *notes]))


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
    name, model = _live_model(home, dataset)
    catalogue = model.catalogue
    if where is not None:
        try:
            conditions = from_json(where)
        except ValueError as error:
            raise UserError(
                f"the filter is not JSON ({error}): write it as '{{\"in_stock\": true}}'"
            ) from None
        catalogue = home.items.set_filter(name, catalogue, conditions)
        home.workers.wait()
    fault = catalogue.filter_fault
    if json:
        offer = {"filter": catalogue.where, "items": catalogue.offered}
        return print_json(offer | {"filter_fault": fault} if fault else offer)
    shown = to_json(catalogue.where).decode() if catalogue.where else "none"
    output.print(f"{name} offers {catalogue.offered:,} items. Its filter: {shown}")
    if fault:
        output.print(f"The live model cannot apply it: {fault}.")


@app.command()
def public(
    fields: Annotated[list[str] | None, typer.Argument(help="All that are public from now on.")] = None,
    none: Annotated[bool, typer.Option("--none", help="Make no field public.")] = False,
    dataset: DatasetOption = None,
    json: JsonFlag = False,
) -> None:
    """Show or set the fields that the public key sees, beside ids and titles."""
    if fields and none:
        raise UserError("give fields or --none, not both")
    home = open_home()
    name, model = _live_model(home, dataset)
    shown = sorted(model.catalogue.public)
    if fields or none:
        shown = home.items.set_public_fields(name, model, fields or ())
        home.workers.wait()
    if json:
        return print_json({"fields": shown})
    output.print(f"Of {name}, the public key sees: {', '.join(['ids', 'titles', *shown])}.")


@app.command()
def remove_attribute(attribute: str, dataset: DatasetOption = None, json: JsonFlag = False) -> None:
    """Remove an attribute from every item. It can then be set again, with another type."""
    home = open_home()
    name, model = _live_model(home, dataset)
    removed = home.items.remove_attribute(name, model.catalogue, attribute)
    home.workers.wait()
    warn_of_faults(home, name)
    return print_json({"removed": removed}) if json else output.print(f"Removed {removed} from {name}.")


def _live_model(home: "Home", dataset: str | None) -> tuple[str, "Recommender"]:
    """The dataset's name, and one of its live models, preferring the default."""
    model = home.models.with_live_items(dataset)
    return model.card.dataset.name, model

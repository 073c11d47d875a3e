"""`recsys-meta models ...`"""

from typing import TYPE_CHECKING, Annotated

import typer
from rich import box
from rich.table import Table

from recsys_cli.common import JsonFlag, open_home, output, print_json
from recsys_cli.placements import warn_of_faults

if TYPE_CHECKING:
    from recsys_store.home import Home
    from recsys_store.tables import ModelVersion

app = typer.Typer(help="List, promote, roll back and delete models.", no_args_is_help=True)

FIGURES = {"mae": "all", "rmse": "all", "top_ndcg": "cold"}  # each with the test users that it is shown for


@app.command("list")
def list_models(json: JsonFlag = False) -> None:
    """Show every version, and which are live. A live one whose files do not load shows as damaged."""
    from recsys_store.summaries import check_and_summarize

    summaries = check_and_summarize(open_home().models)
    if json:
        return print_json({"models": summaries})
    if not summaries:
        return output.print("There is no model yet: make one with `recsys-meta train`.")
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for header in ("model", "version", "method", "dataset", *FIGURES):
        table.add_column(header, overflow="fold")
    for model in summaries:
        name = f"{model.name} (default)" if model.default else model.name
        for version in model.versions:
            figures = (version.metrics.get(group, {}).get(key) for key, group in FIGURES.items())
            table.add_row(
                name,
                f"{version.version} {version.status or ''}".strip(),
                version.method,
                version.dataset,
                *("" if figure is None else f"{figure:.4f}" for figure in figures),
            )
            name = ""
    output.print(table)


@app.command()
def promote(
    model: str,
    version: Annotated[int | None, typer.Argument(help="By default the newest.")] = None,
    default: Annotated[
        bool, typer.Option("--default", help="Make MODEL the default. Without VERSION, its live one stays.")
    ] = False,
    json: JsonFlag = False,
) -> None:
    """Make a version live on every running server. An older version rolls back."""
    home = open_home()
    _announce(home, home.models.promote(model, version, default), json)


@app.command()
def rollback(model: str, json: JsonFlag = False) -> None:
    """Go back to the version that was live before."""
    home = open_home()
    _announce(home, home.models.roll_back(model), json)


@app.command()
def delete(
    model: str,
    version: Annotated[int | None, typer.Argument(help="By default all of them.")] = None,
    json: JsonFlag = False,
) -> None:
    """Delete a version that is not live, or a whole model, with its files and reports."""
    home = open_home()
    home.models.delete(model, version)
    default = home.models.default()
    if json:
        return print_json({"model": model, "version": version, "default_model": default})
    deleted = model if version is None else f"version {version} of {model}"
    output.print(f"Deleted {deleted}." + (f" The default model is {default}." if default else ""))


def _announce(home: "Home", live: "ModelVersion", json: bool) -> None:
    home.workers.wait()
    warn_of_faults(home, live.dataset)
    default = home.models.default()
    if json:
        return print_json({"model": live.name, "version": live.version, "default_model": default})
    output.print(f"Version {live.version} of {live.name} is live. The default model is {default}.")

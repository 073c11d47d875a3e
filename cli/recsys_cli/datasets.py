"""`recsys-meta datasets`: what the ETL jobs made."""

from collections.abc import Iterator
from typing import Annotated

import typer
from rich.table import Table

from recsys_cli.common import JsonFlag, open_home, output, print_json
from recsys_meta.schema import EventKind, Field, Manifest

app = typer.Typer(help="List, show and delete datasets.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="The dataset's name.")]


@app.command("list")
def list_datasets(json: JsonFlag = False) -> None:
    """Every dataset, a line each."""

    manifests = [Manifest.model_validate(stored.manifest) for stored in open_home().datasets.all()]
    if json:
        return print_json([_as_json(manifest) for manifest in manifests])
    if not manifests:
        return output.print("There are no datasets yet: make one with `recsys-meta etl`.")
    table = Table(
        "name", "ratings", "dropped", "users", "items", "scale", "cuts", "episodes", box=None, pad_edge=False
    )
    for column in table.columns:
        column.overflow = "fold"
    for manifest in manifests:
        counts = manifest.ratings, manifest.rows_read - manifest.ratings, manifest.users, manifest.items
        table.add_row(
            manifest.name,
            *(f"{count:,}" for count in counts),
            f"{manifest.scale.low:g}:{manifest.scale.high:g}" if manifest.scale else "likes",
            " ".join(f"{cut:%Y-%m-%d}" for cut in manifest.cuts) if manifest.cuts else "by user",
            " / ".join(f"{count:,}" for count in manifest.episodes.values()),
        )
    return output.print(table)


@app.command()
def show(name: Name, json: JsonFlag = False) -> None:
    """The summary of the job that made a dataset."""

    print_summary(Manifest.model_validate(open_home().datasets.get(name).manifest), json)


@app.command()
def delete(name: Name, json: JsonFlag = False) -> None:
    """Delete a dataset and its earlier copies. Its models, stored ratings and erased users stay."""

    home = open_home()
    home.datasets.delete(name)
    home.archives.update(name)  # which drops the events of erased users
    return print_json({"deleted": name}) if json else output.print(f"Deleted the dataset {name}.")


def print_summary(manifest: Manifest, json: bool = False) -> None:
    if json:
        return print_json(_as_json(manifest))
    for label, text in _summary(manifest):
        output.print(f"{label:<13}{text}", soft_wrap=True)
    return None


def _as_json(manifest: Manifest) -> dict[str, object]:
    return manifest.model_dump(mode="json") | {
        "dropped": {reason: found.rows for reason, found in manifest.dropped.items()},
        "dropped_at": {reason: found.examples for reason, found in manifest.dropped.items()},
    }


def _summary(manifest: Manifest) -> Iterator[tuple[str, str]]:
    yield "Dataset", f"{manifest.name} ({manifest.hash[:12]})"
    yield "Rows", f"{manifest.rows_read:,} read, {manifest.ratings:,} kept"
    for reason, found in manifest.dropped.items():
        more = ", ..." if found.rows > len(found.examples) else ""
        yield "Dropped", f"{found.rows:,} for {reason}: {', '.join(found.examples)}{more}"
    yield "Users", f"{manifest.users:,}{_listed(manifest.user_fields)}"
    yield "Items", f"{manifest.items:,}{_listed(manifest.item_fields)}"
    if scale := manifest.scale:
        yield (
            "Scale",
            f"{scale.low:g} to {scale.high:g} in {len(scale.levels)} levels, liked from {scale.liked_from:g}",
        )
    else:
        yield "Scale", "none: every row is a like, unless it is negative"
    if manifest.kinds:
        yield "Events", f"{', '.join(map(_counted, manifest.kinds))}. --role KIND=ROLE changes a role"
    if manifest.cuts:
        first, second = (f"{cut:%Y-%m-%d %H:%M:%S}" for cut in manifest.cuts)
        yield "Split", f"training until {first}, validation until {second} (UTC)"
    else:
        yield "Split", "by user"
    episodes = ", ".join(f"{count:,} {period}" for period, count in manifest.episodes.items())
    yield (
        "Episodes",
        f"{episodes} (at least {manifest.min_ratings} ratings, the first {manifest.support} as support)",
    )
    for note in manifest.notes:
        yield "Note", note


def _counted(kind: EventKind) -> str:
    if kind.role == "shown":
        return f"{kind.name} (shown, so left out)"
    return f"{kind.events:,} {kind.name} ({kind.role}{'' if kind.goal or kind.negative else ', no goal'})"


def _listed(fields: tuple[Field, ...]) -> str:
    return f", with {', '.join(f'{field.name} ({field.kind})' for field in fields)}" if fields else ""

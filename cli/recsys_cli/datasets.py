"""`recsys-meta datasets` and `init`: what there is to learn from, and how it is renewed."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table

from recsys_cli.common import JsonFlag, open_home, output, print_json, read_pairs
from recsys_meta.schema import EventKind, Field, Manifest

if TYPE_CHECKING:
    from recsys_store.dataset_summaries import DatasetSummary

app = typer.Typer(help="List, show and delete datasets, and schedule their renewal.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="The dataset's name.")]
RENEW = typer.Option("--renew/--no-renew", help="Whether the servers renew it by themselves.")


def init(
    name: Annotated[str, typer.Argument(help="Of the dataset, and of its model.")],
    scale: Annotated[
        str | None, typer.Option(metavar="MIN:MAX", help="The lowest and highest rating, if users rate.")
    ] = None,
    renew: Annotated[bool, RENEW] = True,
    role: Annotated[
        list[str] | None,
        typer.Option(metavar="KIND=ROLE", help="A kind's role: shown, interest, taken or negative."),
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Start with nothing: an empty dataset that takes items and events, and answers, at once."""
    from recsys_store.dataset_summaries import summarize_dataset
    from recsys_store.starting import start_empty

    home = open_home()
    start_empty(home, name, scale, renew, read_pairs(role, "--role takes KIND=ROLE, as in view=interest"))
    home.workers.wait()
    if json:
        return print_json(summarize_dataset(home, home.datasets.get(name)))
    choice = "" if home.models.default() == name else f", each with ?dataset={name}"
    return output.print(
        f"Made the empty dataset {name}, and its model {name}. While `recsys-meta serve` runs, "
        f"add items with PUT /v1/items and events with POST /v1/events{choice}.",
        soft_wrap=True,
    )


@app.command("list")
def list_datasets(json: JsonFlag = False) -> None:
    """Every dataset, a line each."""

    manifests = [Manifest.model_validate(stored.manifest) for stored in open_home().datasets.all()]
    if json:
        return print_json([_as_json(manifest) for manifest in manifests])
    if not manifests:
        return output.print("There are no datasets yet: make one with `recsys-meta init` or `etl`.")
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
def schedule(
    name: Name,
    renew: Annotated[bool | None, RENEW] = None,
    with_stored: Annotated[
        bool | None, typer.Option("--with-stored/--without-stored", help="As for `nightly`.")
    ] = None,
    keep_versions: Annotated[
        int | None, typer.Option(min=1, max=10**9, metavar="N", help="Likewise.")
    ] = None,
    archive_after: Annotated[
        int | None, typer.Option(min=0, max=36_500, metavar="DAYS", help="Likewise.")
    ] = None,
    forget_after: Annotated[
        int | None, typer.Option(min=0, max=36_500, metavar="DAYS", help="Likewise; 0 is never.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Show a dataset's last and next renewal, or change how the servers do them."""
    from recsys_store.dataset_summaries import summarize_dataset

    home = open_home()
    given = {
        "renew": renew,
        "with_stored": with_stored,
        "keep_versions": keep_versions,
        "archive_after": archive_after,
    }
    changes: dict[str, int | None] = {option: value for option, value in given.items() if value is not None}
    if forget_after is not None:
        changes["forget_after"] = forget_after or None
    if changes:
        home.schedules.change(name, **changes)
    summary = summarize_dataset(home, home.datasets.get(name))
    if json:
        return print_json(summary)
    for label, text in _renewal(summary):
        output.print(f"{label:<13}{text}", soft_wrap=True)
    return None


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
    if not manifest.ratings:
        yield "Note", "Nothing has been built yet. Posted items and events count here after a renewal."
        return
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


def _renewal(dataset: "DatasetSummary") -> Iterator[tuple[str, str]]:
    renewal, moment = dataset.renewal, "%Y-%m-%d %H:%M UTC"
    yield "Renew", "by the servers" if dataset.renew else "only by `nightly` or on request"
    yield "Events", f"{dataset.events:,} in the dataset, and {dataset.new_events:,} since"
    forgotten = f", and forgotten after {dataset.forget_after}" if dataset.forget_after else ""
    yield "Versions", f"{dataset.keep_versions} are kept"
    yield "Old events", f"archived after {dataset.archive_after} days{forgotten}"
    if last := renewal.last:
        yield "Last run", "; ".join([f"{last.ended_at:{moment}}: {last.status}", *last.reasons])
    if run := renewal.running:
        yield "Now", f"{run.status} since {run.started_at or run.requested_at:{moment}}"
    elif renewal.next_at:
        yield "Next run", f"{renewal.next_at:{moment}} at the latest"
    for trouble in renewal.attention:
        yield "Attention", trouble


def _counted(kind: EventKind) -> str:
    if kind.role == "shown":
        return f"{kind.name} (shown, so left out)"
    return f"{kind.events:,} {kind.name} ({kind.role}{'' if kind.goal or kind.negative else ', no goal'})"


def _listed(fields: tuple[Field, ...]) -> str:
    return f", with {', '.join(f'{field.name} ({field.kind})' for field in fields)}" if fields else ""

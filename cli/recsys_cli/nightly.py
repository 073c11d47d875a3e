"""`recsys-meta nightly`"""

import time
from typing import TYPE_CHECKING, Annotated

import typer

from recsys_cli.common import DatasetArgument, DeviceOption, JsonFlag, open_home, output, print_json
from recsys_cli.placements import warn_of_faults
from recsys_meta.errors import UserError
from recsys_meta.progress import console

if TYPE_CHECKING:
    from recsys_store.home import Home
    from recsys_store.renewals import Lease

HELD_BACK = 3  # the exit status; 1 is an error, and 2 a wrong option


def nightly(
    dataset: DatasetArgument,
    models: Annotated[
        list[str] | None, typer.Option("--model", help="One to train.", show_default="all of the dataset's")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Go live whatever the checks say.")] = False,
    with_stored: Annotated[
        bool, typer.Option("--with-stored/--without-stored", help="Add the service's events.")
    ] = True,
    keep_versions: Annotated[
        int, typer.Option(min=1, metavar="N", help="Of each model, besides those in use.")
    ] = 5,
    archive_after: Annotated[
        int, typer.Option(min=0, max=36_500, metavar="DAYS", help="Move older events out of the database.")
    ] = 30,
    forget_after: Annotated[
        int | None,
        typer.Option(
            min=1, max=36_500, metavar="DAYS", help="Delete older archived events.", show_default="never"
        ),
    ] = None,
    device: DeviceOption = "auto",
    json: JsonFlag = False,
) -> None:
    """For cron: repeat a dataset's ETL and its models' training, and go live only if all looks sound."""
    from recsys_cli.renewal import Night
    from recsys_store.retention import Retention

    home = open_home()
    home.datasets.get(dataset)
    lease = _take_lease(home, dataset, force)
    with lease.kept():
        night = Night(home, lease, dataset, with_stored, force, models or [], device)
        outcome = night.run(Retention(keep_versions, archive_after, forget_after))
    if json:
        print_json(outcome)
    elif outcome.status == "unchanged":
        output.print(f"The data of {dataset} has not changed, so nothing was trained.")
    elif outcome.status == "live":
        versions = ", ".join(f"{name} version {number}" for name, number in outcome.versions.items())
        output.print(f"{dataset} has {outcome.events:,} events. Now live: {versions}.", soft_wrap=True)
        for change in outcome.item_changes:
            output.print(change, soft_wrap=True)
    verdict = {"too little data": "Too little data yet", "held back": "Held back"}.get(outcome.status)
    for reason in outcome.reasons:
        console.print(f"{verdict or 'Passed over'}: {reason}.", soft_wrap=True)
    warn_of_faults(home, dataset)
    if outcome.status == "held back":
        advice = f"If this is as it should be: recsys-meta nightly {dataset} --force"
        console.print(f"The dataset and the live versions stay as they were. {advice}", soft_wrap=True)
        raise typer.Exit(HELD_BACK)


def _take_lease(home: "Home", dataset: str, force: bool) -> "Lease":
    """A run that was just killed still holds it for some seconds. One that is alive soon shows that."""
    first_seen = None
    while not (lease := home.renewals.take_now(dataset, force)):
        seen = home.renewals.last_sign_of_life(dataset)
        if first_seen and seen and seen != first_seen:
            raise UserError(f"another nightly run of {dataset} has not ended yet")
        first_seen = seen
        time.sleep(0.5)
    return lease

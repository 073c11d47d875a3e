"""`recsys-meta compare`"""

from typing import Annotated

import typer

from cli.common import JsonFlag, output, print_json
from cli.reporting import (
    DatasetArgument,
    DeviceOption,
    FreshFlag,
    HtmlOption,
    KnownUsersFlag,
    RayOption,
    runs_folder,
    write_file,
)
from recsys_meta.errors import DivergedError
from recsys_meta.methods import DEFAULT_METHOD


def compare(
    dataset: DatasetArgument,
    methods: Annotated[
        str,
        typer.Option(
            help="Between commas: names or TOML configs, each with any settings, as in ctml:epochs=3."
        ),
    ] = DEFAULT_METHOD,
    seeds: Annotated[int, typer.Option(min=1, help="Runs of each method that is not a classic one.")] = 3,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="For each of --methods with KEY.")
    ] = None,
    known_users: KnownUsersFlag = False,
    device: DeviceOption = "auto",
    ray: RayOption = None,
    fresh: FreshFlag = False,
    html: HtmlOption = None,
    json: JsonFlag = False,
) -> None:
    """Train several methods and report them beside the classic ones. Run it again to resume."""
    from models.home import Home
    from recsys_meta.evaluation.entrants import read_entrants, read_settings

    home = Home.from_environment()
    data = home.datasets.load(dataset)
    entrants, shared = read_entrants(methods), read_settings(settings or [])

    from recsys_meta.evaluation import comparing
    from recsys_meta.evaluation.terminal import comparison_text

    comparison = comparing.compare(
        data,
        entrants,
        seeds=seeds,
        known_users=known_users,
        settings=shared,
        device=device,
        folder=runs_folder(home.folder, "compare", data.manifest.hash, fresh),
        ray_address=ray,
    )
    stored = home.reports.add("comparison", dataset, comparison.model_dump(mode="json"))
    if json:
        print_json({"id": stored.id} | dict(comparison))
    else:
        output.print(comparison_text(comparison))
    if html:
        from recsys_meta.evaluation.page import comparison_page

        write_file(html, comparison_page(f"Methods compared on {dataset}", comparison))
    if comparison.failures:
        raise DivergedError(f"{', '.join(comparison.failures)} diverged; the report has the other methods")

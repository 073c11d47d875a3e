"""`recsys-meta compare`"""

from typing import TYPE_CHECKING, Annotated

import typer

from recsys_cli import common
from recsys_cli.common import JsonFlag, open_home, output, print_json
from recsys_meta.errors import DivergedError
from recsys_meta.methods import DEFAULT_METHOD
from recsys_meta.progress import console

if TYPE_CHECKING:
    from recsys_meta.data.dataset import Dataset
    from recsys_meta.metrics.given_lists import GivenLists


def compare(
    dataset: common.DatasetArgument,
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
    lists: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Your present recommendations: user_id, item_id and rank."),
    ] = None,
    known_users: common.KnownUsersFlag = False,
    device: common.DeviceOption = "auto",
    ray: common.RayOption = None,
    fresh: common.FreshFlag = False,
    html: common.HtmlOption = None,
    json: JsonFlag = False,
) -> None:
    """Train several methods and report them beside the classic ones. Run it again to resume."""
    from recsys_meta.evaluation.method_specs import read_method_specs, read_settings

    home = open_home()
    data = home.datasets.load(dataset)
    specs, shared = read_method_specs(methods), read_settings(settings or [])
    given = {source: _read_lists(source, data) for source in lists or ()}

    from recsys_meta.evaluation import comparing
    from recsys_meta.evaluation.terminal import comparison_text

    comparison = comparing.compare(
        data,
        specs,
        seeds=seeds,
        known_users=known_users,
        settings=shared,
        device=device,
        folder=common.runs_folder(home.folder, "compare", data.manifest.hash, fresh),
        ray_address=ray,
        lists=given,
    )
    stored = home.reports.add("comparison", dataset, comparison.model_dump(mode="json"))
    if json:
        print_json({"id": stored.id} | dict(comparison))
    else:
        output.print(comparison_text(comparison))
    for source, each in given.items():
        for note in each.notes(data):
            console.print(f"{source}: {note}", soft_wrap=True)
    if html:
        from recsys_meta.evaluation.page import comparison_page

        common.write_file(html, comparison_page(f"Methods compared on {dataset}", comparison))
    if comparison.failures:
        raise DivergedError(f"{', '.join(comparison.failures)} diverged; the report has the other methods")


def _read_lists(source: str, data: "Dataset") -> "GivenLists":
    from recsys_etl.lists import read_lists
    from recsys_meta.metrics.given_lists import GivenLists

    return GivenLists(read_lists(source), data)

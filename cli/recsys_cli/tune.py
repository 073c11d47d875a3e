"""`recsys-meta tune`"""

from pathlib import Path
from typing import Annotated

import typer

from recsys_cli import common
from recsys_cli.common import JsonFlag, open_home, output, print_json
from recsys_meta.methods import DEFAULT_METHOD


def tune(
    dataset: common.DatasetArgument,
    method: Annotated[str, typer.Option(help="The method whose settings are searched.")] = DEFAULT_METHOD,
    trials: Annotated[int, typer.Option(min=1, help="The first has the method's defaults.")] = 20,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Hold a setting fixed.")
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option("--output", dir_okay=False, help="By default RECSYS_HOME/configs/DATASET/METHOD.toml."),
    ] = None,
    known_users: common.KnownUsersFlag = False,
    device: common.DeviceOption = "auto",
    ray: common.RayOption = None,
    fresh: common.FreshFlag = False,
    json: JsonFlag = False,
) -> None:
    """Search a method's settings on validation users, and write the best as a config for `train`."""
    from recsys_meta.evaluation.method_specs import read_settings

    home = open_home()
    data, fixed = home.datasets.load(dataset), read_settings(settings or [])

    from recsys_meta.evaluation import tuning
    from recsys_meta.evaluation.tables import tuning_table
    from recsys_meta.evaluation.terminal import show

    found = tuning.tune(
        data,
        method,
        trials=trials,
        known_users=known_users,
        settings=fixed,
        device=device,
        folder=common.runs_folder(home.folder, "tune", data.manifest.hash, fresh),
        ray_address=ray,
    )
    stored = home.reports.add("tuning", dataset, found.model_dump(mode="json"))
    config = config or home.folder / "configs" / dataset / f"{method}.toml"
    common.write_file(config, found.as_toml())
    if json:
        print_json({"id": stored.id, "config": config} | dict(found))
    else:
        output.print(show([tuning_table(found)]))
        output.print(f"Train it with: recsys-meta train {dataset} --config {config}", soft_wrap=True)

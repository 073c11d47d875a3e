"""`train`: fit a method to a stored dataset and publish the result as a model's next version."""

from pathlib import Path
from typing import Annotated

import typer

from recsys_cli.common import DatasetArgument, DeviceOption, JsonFlag, open_home, output, print_json
from recsys_cli.placements import warn_of_faults
from recsys_meta.errors import UserError
from recsys_meta.methods import DEFAULT_METHOD, METHODS
from recsys_meta.progress import console


def train(
    dataset: DatasetArgument,
    method: Annotated[
        str | None, typer.Option(help=f"{', '.join(METHODS)}.", show_default=DEFAULT_METHOD)
    ] = None,
    name: Annotated[str | None, typer.Option(help="The model's name.", show_default="DATASET-METHOD")] = None,
    refit: Annotated[
        bool, typer.Option(help="After scoring, learn again from all ratings and serve that.")
    ] = True,
    encoder: Annotated[
        str | None,
        typer.Option(help="A sentence encoder for items' texts: a Hugging Face repository, or a folder."),
    ] = None,
    seed: Annotated[int | None, typer.Option(show_default="0")] = None,
    device: DeviceOption = "auto",
    config: Annotated[Path | None, typer.Option(help="A TOML file of settings, as `tune` writes.")] = None,
    changes: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="One setting.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Train a model. After an interrupt, the same command goes on where it stopped."""
    from recsys_meta.evaluation.method_specs import read_config, read_settings
    from recsys_meta.evaluation.terminal import report_summary
    from recsys_meta.methods import load_method
    from recsys_meta.metrics.report import Report
    from recsys_store.store import check_name

    settings = read_config(config) if config else {}
    configured = settings.pop("method", None)
    if method and configured and method != configured:
        raise UserError(f"{config} holds settings for {configured}, not {method}: leave --method out")
    method = method or str(configured or DEFAULT_METHOD)
    settings |= read_settings(changes or [], seed)
    if encoder is not None:
        if "encoder" in read_settings(changes or []):
            raise UserError("the setting encoder is given twice")
        settings["encoder"] = str(Path(encoder).resolve()) if Path(encoder).is_dir() else encoder
    name = name or f"{dataset}-{method}"
    home = open_home()
    data = home.datasets.load(dataset)
    if not data.manifest.ratings:
        raise UserError(f"{dataset} is still empty: take its events in with `recsys-meta nightly {dataset}`")
    load_method(method).Config.of(settings)  # first, or `--set refit=1` would clash with an argument
    check_name(name, "model")

    from recsys_cli.checks import against_filter, against_training
    from recsys_cli.training import trained, worse

    with trained(home, data, method, settings, refit, device) as model:
        live = home.models.live(name)
        unfiltered = list(against_filter(home, data, data))
        reasons = dict.fromkeys([*against_training(home, data, [live] if live else []), *unfiltered])
        held_back = live and ("; ".join(reasons) or worse(model, live))
        stored = home.models.publish(model, name, not held_back, settings)
    report = Report.model_validate(model.card.report)
    default = home.models.default()
    home.workers.wait()
    if stored.live and unfiltered:  # a model's first version goes live whatever it is
        console.print(f"Warning: {unfiltered[0]}. See: recsys-meta items filter", soft_wrap=True)
    warn_of_faults(home, dataset)
    if as_json:
        outcome = {"model": name, "version": stored.version, "live": not held_back, "default": default}
        print_json(
            outcome | {"held_back": held_back, "training": model.card.training, "metrics": report.metrics}
        )
        return
    output.print(report_summary(name, report))
    status = "is live."
    if held_back:
        status = f"is not live: {held_back}. To serve it: recsys-meta models promote {name} {stored.version}"
    output.print(f"{name} version {stored.version} {status}", soft_wrap=True)
    hint = "" if default == name else f" To change that: recsys-meta models promote {name} --default"
    output.print(f"The default model is {default}.{hint}", soft_wrap=True)

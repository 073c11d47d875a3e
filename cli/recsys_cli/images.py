"""`images`: few-shot image classification."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from recsys_cli.common import DeviceOption, HtmlOption, JsonFlag, output, print_json, write_file
from recsys_meta.errors import NotFoundError, UserError
from recsys_meta.images.methods import DEFAULT_METHOD, METHODS

if TYPE_CHECKING:
    from recsys_meta.images.model import ImageModel

app = typer.Typer(no_args_is_help=True)

ModelArgument = Annotated[str, typer.Argument(help="A model made by `images train`.")]
HomeOption = Annotated[Path, typer.Option(envvar="RECSYS_HOME", help="Where models and the cache are kept.")]
HOME = Path(".recsys")


@app.callback()
def images() -> None:
    """Classify images from a few examples of each class."""
    if not find_spec("PIL"):
        raise UserError("the image commands need Pillow: pip install '.[images]' in the source")


@app.command()
def train(
    sources: Annotated[list[Path], typer.Argument(help="Folders or archives with a sub-folder per class.")],
    method: Annotated[str, typer.Option(help=f"{', '.join(METHODS)}.")] = DEFAULT_METHOD,
    name: Annotated[str | None, typer.Option(help="The model's name.", show_default="METHOD")] = None,
    preset: Annotated[str, typer.Option(help="photos (84 pixels) or characters (28, grey).")] = "photos",
    changes: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="One setting.")
    ] = None,
    seed: Annotated[int | None, typer.Option(show_default="0")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite a model of this name.")] = False,
    device: DeviceOption = "auto",
    home: HomeOption = HOME,
    as_json: JsonFlag = False,
) -> None:
    """Train a model. After an interrupt, the same command goes on where it stopped."""
    from recsys_meta.devices import process_rank
    from recsys_meta.evaluation.method_specs import read_settings
    from recsys_meta.images import training

    name = name or method
    settings, folder = {"seed": 0} | read_settings(changes or [], seed), _folder(home, name)
    config = training.configure(method, preset, settings)
    if folder.exists() and not replace:
        raise UserError(f"the image model {name} exists: give another --name, or --replace")
    model = training.train_configured(sources, method, config, device, _cache(home))
    if process_rank() > 0:
        return
    model.save(folder)
    log = model.card.training
    accuracy = 1 - (log.epochs[log.best_epoch - 1].validation or 0)
    if as_json:
        print_json({"model": name, "folder": folder, "validation_accuracy": accuracy, "training": log})
        return
    output.print(
        f"{name}: {accuracy:.1%} on validation classes, at epoch {log.best_epoch} of {len(log.epochs)}."
    )
    output.print(f"To score it on the test classes: recsys-meta images evaluate {name}", soft_wrap=True)


@app.command()
def evaluate(
    model: ModelArgument,
    sources: Annotated[
        list[Path] | None, typer.Argument(help="Image sets.", show_default="those it was trained on")
    ] = None,
    tasks: Annotated[int, typer.Option(help="Of each set; at least 600.")] = 1000,
    html: HtmlOption = None,
    device: DeviceOption = "auto",
    home: HomeOption = HOME,
    as_json: JsonFlag = False,
) -> None:
    """Score a model on tasks from classes that it has never seen."""
    from recsys_meta.evaluation.terminal import show
    from recsys_meta.images import evaluation
    from recsys_meta.images.report import accuracy_table, image_page, notes

    loaded = _load(home, model, device)
    sampler = evaluation.unseen_tasks(loaded, sources or (), _cache(home))
    report = evaluation.evaluate(loaded, sampler, tasks)
    if as_json:
        print_json(report)
    else:
        output.print(show([accuracy_table(report)], notes(report)))
    if html:
        write_file(html, image_page(model, loaded, sampler, report))


@app.command()
def classify(
    model: ModelArgument,
    examples: Annotated[Path, typer.Argument(help="A sub-folder for each class, with a few examples.")],
    photos: Annotated[list[Path], typer.Argument(help="Files, folders or archives to label.")],
    shortcut: Annotated[bool, typer.Option("--shortcut", help="ctml only: skip the rehearsal.")] = False,
    device: DeviceOption = "auto",
    home: HomeOption = HOME,
    as_json: JsonFlag = False,
) -> None:
    """Label photos with your own classes."""
    from recsys_meta.evaluation.tables import Cell, Table
    from recsys_meta.evaluation.terminal import show
    from recsys_meta.images import classifying

    labelled = classifying.classify(_load(home, model, device), examples, photos, shortcut)
    if as_json:
        print_json(labelled)
        return
    rows = {
        str(each.photo): [Cell(each.label), Cell(f"{each.probabilities[each.label]:.2f}")]
        for each in labelled
    }
    output.print(show([Table("Labels", ["label", "probability"], rows)]))


def _folder(home: Path, name: str) -> Path:
    from recsys_store.store import check_name

    return home.expanduser() / "images" / "models" / check_name(name, "model")


def _cache(home: Path) -> Path:
    return home.expanduser() / "images" / "cache"


def _load(home: Path, name: str, device: str) -> "ImageModel":
    from recsys_meta.images.model import ImageModel

    folder = _folder(home, name)
    if not folder.exists():
        known = ", ".join(sorted(each.name for each in folder.parent.glob("[!.]*"))) or "none yet"
        raise NotFoundError(f"there is no image model {name}. `images train` has made: {known}")
    return ImageModel.load(folder, device)

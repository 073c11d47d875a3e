"""What the commands share: options, the home, and how results are printed."""

import errno
import os
import shutil
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic_core import to_json

from recsys_meta.errors import UserError
from recsys_meta.printing import PlainConsole, printable
from recsys_meta.progress import console

if TYPE_CHECKING:
    from recsys_store.home import Home

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]

DatasetArgument = Annotated[str, typer.Argument(help="A dataset made by `etl` or `init`.")]
DatasetOption = Annotated[str | None, typer.Option(help="By default, the default model's.")]
HtmlOption = Annotated[
    Path | None,
    typer.Option(dir_okay=False, writable=True, help="Also write the report as one page with plots."),
]
KnownUsersFlag = Annotated[
    bool,
    typer.Option("--known-users", help="Let warm users keep their id embedding, as the CTML paper does."),
]
DeviceOption = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
RayOption = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Train on this Ray cluster.")]
FreshFlag = Annotated[
    bool, typer.Option("--fresh", help="Forget this command's finished runs on this dataset.")
]

# Results go to standard output, and users' text in them stays text.
output = PlainConsole()


def open_home() -> "Home":
    from recsys_store.home import Home

    return Home.from_environment()


def runs_folder(home: Path, command: str, dataset_hash: str, fresh: bool) -> Path:
    """Where finished runs are kept. Another release may train differently, so it starts anew."""
    folder = home / "runs" / version("recsys-meta") / f"{command}-{dataset_hash[:16]}"
    if fresh and folder.exists():
        shutil.rmtree(folder)
    return folder


def write_file(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    console.print(f"Wrote {path}")


def print_json(value: Any) -> None:
    """Print plain values, dataclasses or pydantic models."""
    print(printable(to_json(value, indent=2, inf_nan_mode="null").decode()), flush=True)


def read_pairs(given: list[str] | None, usage: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for name, separator, value in (pair.rpartition("=") for pair in given or ()):
        if not separator:
            raise UserError(usage)
        if pairs.setdefault(name, value) != value:
            raise UserError(f"{name} cannot be both {pairs[name]} and {value}")
    return pairs


def cause_of(error: BaseException) -> str | None:
    """None for a fault of the program's own."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, Exception) and os.strerror(errno.ENOSPC) in str(error):  # libraries wrap it
        return "the disk is full: free some space, or set RECSYS_HOME to a folder on another disk"
    if isinstance(error, ModuleNotFoundError):
        return f"this command needs {error.name}, which is not installed: run `pip install .` in the source"
    if isinstance(error, OSError):
        return f"cannot use {error.filename}: {error.strerror}" if error.filename else str(error)
    return None

"""The entry point. Commands import their heavy parts when they run, so that `--help` is quick."""

import errno
import os
import signal
import sys

import typer

from recsys_cli import datasets, etl, experiments, images, items, models, placements
from recsys_cli.audience import audience
from recsys_cli.compare import compare
from recsys_cli.demo import demo
from recsys_cli.drafts import backtest_file
from recsys_cli.evaluate import evaluate
from recsys_cli.nightly import nightly
from recsys_cli.options import Program
from recsys_cli.recommend import recommend
from recsys_cli.serve import serve
from recsys_cli.train import train
from recsys_cli.tune import tune
from recsys_meta.errors import UserError
from recsys_meta.progress import console

app = typer.Typer(
    cls=Program,
    help="Cold-start recommendations: ten ratings in, a list worth following out.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(demo)
app.command()(train)
app.command()(nightly)
app.command()(evaluate)
app.command()(compare)
app.command()(tune)
app.command()(recommend)
app.command()(audience)
app.command()(serve)
app.add_typer(etl.app, name="etl")
app.add_typer(datasets.app, name="datasets")
app.add_typer(items.app, name="items")
placements.app.command("test")(backtest_file)
app.add_typer(placements.app, name="placements")
app.add_typer(models.app, name="models")
app.add_typer(experiments.app, name="experiments")
app.add_typer(images.app, name="images")


def main() -> None:
    """Run a command. Whatever the user can mend ends with one line, and no traceback."""
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    try:
        app()
    except BaseException as error:
        if interrupted:  # whatever the error: DuckDB and others turn an interrupt into one of their own
            console.print("Stopped.")
            ended_well = isinstance(error, SystemExit) and not error.code  # as a server does
            sys.exit(0 if ended_well else 128 + signal.SIGINT)
        if (cause := _cause(error)) is None:
            raise
        console.print(f"Error: {cause}")
        sys.exit(1)


def _cause(error: BaseException) -> str | None:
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

"""The entry point. Commands import their heavy parts when they run, so that `--help` is quick."""

import io
import signal
import sys

import typer

from recsys_cli import datasets, etl, experiments, images, items, models, placements
from recsys_cli.audience import audience
from recsys_cli.common import cause_of
from recsys_cli.compare import compare
from recsys_cli.demo import demo
from recsys_cli.drafts import backtest_file
from recsys_cli.evaluate import evaluate
from recsys_cli.nightly import nightly
from recsys_cli.options import Program
from recsys_cli.recommend import recommend
from recsys_cli.serve import serve, trainer
from recsys_cli.train import train
from recsys_cli.tune import tune
from recsys_meta.progress import console

app = typer.Typer(
    cls=Program,
    help="Cold-start recommendations: ten ratings in, a list worth following out.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(demo)
app.command()(datasets.init)
app.command()(train)
app.command()(nightly)
app.command()(evaluate)
app.command()(compare)
app.command()(tune)
app.command()(recommend)
app.command()(audience)
app.command()(serve)
app.command()(trainer)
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
    if isinstance(sys.stdout, io.TextIOWrapper):  # the locale's encoding may lack a title's letters
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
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
        if (cause := cause_of(error)) is None:
            raise
        console.print(f"Error: {cause}")
        sys.exit(1)

"""The entry point. Commands import their heavy parts when they run, so that `--help` is quick."""

import sys

import typer

from cli import datasets, etl, images, models
from cli.compare import compare
from cli.demo import demo
from cli.evaluate import evaluate
from cli.recommend import recommend
from cli.serve import serve
from cli.train import train
from cli.tune import tune
from recsys_meta.errors import UserError
from recsys_meta.progress import console

app = typer.Typer(
    help="Cold-start recommendations: ten ratings in, a list worth following out.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(demo)
app.command()(train)
app.command()(evaluate)
app.command()(compare)
app.command()(tune)
app.command()(recommend)
app.command()(serve)
app.add_typer(etl.app, name="etl")
app.add_typer(datasets.app, name="datasets")
app.add_typer(models.app, name="models")
app.add_typer(images.app, name="images")


def main() -> None:
    try:
        app()
    except (UserError, OSError) as error:
        console.print(f"Error: {error}")
        sys.exit(1)

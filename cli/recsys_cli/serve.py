"""`recsys-meta serve` and `recsys-meta trainer`"""

import logging.config
import os
from contextlib import nullcontext
from typing import Annotated

import typer

from recsys_cli.common import open_home
from recsys_meta.errors import UserError
from recsys_meta.progress import console


def serve(
    host: Annotated[str, typer.Option(help="Any but a loopback address needs keys.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65_535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="Processes; one for each core is best.")] = 1,
    train: Annotated[bool, typer.Option(help="Also take up renewals, or leave them to a `trainer`.")] = True,
) -> None:
    """Serve the live version of every model, and the web page."""
    # Before NumPy loads: a request's products are small, and BLAS threads would only spin and compete.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from recsys_api import server
    from recsys_cli.trainer import Trainer, missing_package

    home = open_home()
    if train and (missing := missing_package()):
        console.print(
            f"This server cannot renew models, since {missing} is not installed. "
            "Run `recsys-meta trainer` where it is, with the same database and store."
        )
        train = False
    beside = Trainer(home, share_of_cores=0.5).in_background() if train else nullcontext()
    server.serve(home, host, port, workers, beside)


def trainer() -> None:
    """Take up the renewals that are due or asked for, on behalf of servers that do not train."""
    from recsys_api.server import LOGGING
    from recsys_cli.trainer import Trainer, missing_package

    if missing := missing_package():
        raise UserError(
            f"training needs {missing}, which is not installed: run `pip install .` in the source"
        )
    home = open_home()
    logging.config.dictConfig(LOGGING)
    trainer = Trainer(home, share_of_cores=1)
    console.print(f"Taking up the renewals of {home.folder}. Ctrl+C stops it.")
    trainer.work()

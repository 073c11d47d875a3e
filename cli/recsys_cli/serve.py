"""`recsys-meta serve`"""

import os
from typing import Annotated

import typer

from recsys_cli.common import open_home


def serve(
    host: Annotated[str, typer.Option(help="Any but a loopback address needs keys.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65_535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="Processes; one for each core is best.")] = 1,
) -> None:
    """Serve the live version of every model, and the web page."""
    # Before NumPy loads: a request's products are small, and BLAS threads would only spin and compete.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from recsys_api import server

    server.serve(open_home(), host, port, workers)

"""`recsys-meta serve`"""

from typing import Annotated

import typer


def serve(
    host: Annotated[str, typer.Option(help="Any but a loopback address needs keys.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65_535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="Processes; one for each core is best.")] = 1,
) -> None:
    """Serve the live version of every model, and the web page."""
    from api import server
    from models.home import Home

    server.serve(Home.from_environment(), host, port, workers)

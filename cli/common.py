"""What the commands share: how results are printed."""

from typing import Annotated, Any

import typer
from pydantic_core import to_json
from rich.console import Console

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]

# Results go to standard output, and users' text in them stays text.
output = Console(markup=False, highlight=False, emoji=False)


def print_json(value: Any) -> None:
    """Print plain values, dataclasses or pydantic models."""
    print(to_json(value, indent=2, inf_nan_mode="null").decode())

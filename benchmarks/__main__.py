"""`python -m benchmarks` runs every benchmark; `python -m benchmarks NAME --help` lists one's options."""

import subprocess
import sys
from importlib import import_module

import typer

from benchmarks.harness import hardware

# Each is a module here with a `main` whose parameters are its options.
NAMES = [
    "serving",
    "command_line",
    "http",
    "events",
    "known_users",
    "placements",
    "experiments",
    "earnings",
    "database",
    "catalogue",
    "index",
    "questions",
    "images",
    "etl",
    "training",
    "large_training",
]
STUDIES = [
    "clusters",
    "exploration",
    "mixture",
    "sasrec",
    "sources",
    "stream",
    "releases",
]  # They need arguments or long, and run only by name


def main(name: str | None = None, *options: str) -> int:
    if name is None:
        # A process each, so that none inherits another's threads or memory.
        return max(subprocess.call([sys.executable, "-m", "benchmarks", each]) for each in NAMES)
    if name not in NAMES + STUDIES:
        print(f"{__doc__}\nNAME is one of {', '.join(NAMES + STUDIES)}")
        return 0 if name == "--help" else 2
    print(f"# {name} ({hardware()})\n", flush=True)
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(import_module(f"benchmarks.{name}").main)
    return app(options, prog_name=f"python -m benchmarks {name}")


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

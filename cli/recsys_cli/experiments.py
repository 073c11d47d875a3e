"""`recsys-meta experiments ...`"""

import re
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic import ValidationError
from rich.table import Table

from recsys_cli.common import JsonFlag, open_home, output, print_json
from recsys_meta.errors import UserError, describe

if TYPE_CHECKING:
    from recsys_meta.metrics.averages import Interval
    from recsys_store.experiments import ExperimentReport

app = typer.Typer(help="Split users between models, and see whose lists work.", no_args_is_help=True)

EXTERNAL = "external"
ARM = re.compile(r"(?:(?P<name>[^=]+)=)?(?P<model>[^=:@]+)(?::(?P<version>\d+))?(?:@(?P<weight>.+))?")


@app.command()
def start(
    name: str,
    arms: Annotated[
        list[str],
        typer.Argument(
            metavar="ARM ARM...",
            help=f"The control first. Each is MODEL, MODEL:VERSION, or {EXTERNAL} for lists that you serve "
            "yourself. NAME= may come before it and @WEIGHT after.",
        ),
    ],
    goal: Annotated[
        str | None, typer.Option(metavar="KIND", help="By default what is taken, such as a purchase.")
    ] = None,
    new_goal: Annotated[
        bool, typer.Option("--new-goal", help="Take a goal that is no usual kind, and has not occurred yet.")
    ] = False,
    model: Annotated[
        str | None, typer.Option(help="Whose requests are split.", show_default="the default model")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Start an experiment on every running server."""
    from recsys_store.arms import Design

    try:
        design = Design.model_validate(
            {"name": name, "arms": [*map(_arm, arms)], "goal": goal, "new_goal": new_goal, "model": model}
        )
    except ValidationError as error:
        raise UserError(describe(error)) from None
    home = open_home()
    started = home.experiments.start(design)
    home.workers.wait()
    if json:
        return print_json(started)
    names = ", ".join(arm.name for arm in started.arms)
    output.print(
        f"{name} is running: the users of {started.model} are split between {names}.", soft_wrap=True
    )


@app.command("list")
def list_experiments(json: JsonFlag = False) -> None:
    """Every experiment, newest first."""
    experiments = open_home().experiments.all()
    if json:
        return print_json({"experiments": experiments})
    if not experiments:
        return output.print("There is no experiment yet: see `recsys-meta experiments start --help`.")
    table = _table("name", "model", "arms", "goal", "started", "stopped")
    for each in experiments:
        days = (f"{moment:%Y-%m-%d}" if moment else "" for moment in (each.started_at, each.stopped_at))
        table.add_row(each.name, each.model, ", ".join(arm.name for arm in each.arms), each.goal, *days)
    output.print(table)


@app.command()
def show(name: str, json: JsonFlag = False) -> None:
    """Each arm's rate of the goal event, and a check of the split. It may be read as often as you like."""
    (print_json if json else _print_report)(open_home().experiments.report(name))


@app.command()
def stop(name: str, json: JsonFlag = False) -> None:
    """End an experiment for good, and show its result."""
    home = open_home()
    home.experiments.stop(name)
    home.workers.wait()
    (print_json if json else _print_report)(home.experiments.report(name))


@app.command()
def delete(name: str, json: JsonFlag = False) -> None:
    """Delete a stopped experiment, and all that it recorded."""
    open_home().experiments.delete(name)
    return print_json({"deleted": name}) if json else output.print(f"Deleted the experiment {name}.")


def _arm(text: str) -> dict[str, Any]:
    if not (found := ARM.fullmatch(text)):
        raise UserError(f"{text!r} is no arm: write it as in shop-ease, old=shop-ease:3 or {EXTERNAL}@9")
    arm: dict[str, Any] = {key: value for key, value in found.groupdict().items() if value}
    arm.setdefault("name", "-v".join(filter(None, found.group("model", "version"))))
    return arm | {"model": None, "external": True} if arm["model"] == EXTERNAL else arm


def _print_report(report: "ExperimentReport") -> None:
    state, split = "is running" if report.running else "has stopped", report.result.split
    goal = " or ".join(report.counted)
    output.print(f"{report.name} {state}. Users who reached the goal ({goal}):")
    table = _table("arm", "users", "rate", "on a shown item", "difference", "verdict")
    for arm in report.result.arms:
        shown = (
            arm.users and arm.converted_on_shown is not None and f"{arm.converted_on_shown / arm.users:.1%}"
        )
        figures = _percent(arm.rate, ""), shown or "", _percent(arm.difference, "+")
        table.add_row(arm.name, f"{arm.users:,}", *figures, arm.verdict)
    output.print(table)
    output.print(f"The split is {'sound' if split.sound else 'not sound'} (p = {split.p_value:.2g}).")
    for note in report.result.notes:
        output.print(note, soft_wrap=True)


def _percent(interval: "Interval | None", sign: str) -> str:
    if interval is None:
        return ""
    return f"{interval.mean:{sign}.1%}\n{interval.low:{sign}.1%} to {interval.high:{sign}.1%}"


def _table(*headers: str) -> Table:
    table = Table(box=None, pad_edge=False)
    for header in headers:
        table.add_column(header, overflow="fold")
    return table

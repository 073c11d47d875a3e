"""`recsys-meta experiments ...`"""

import re
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from pydantic import ValidationError
from rich.table import Table

from recsys_cli.common import JsonFlag, open_home, output, print_json
from recsys_meta.errors import UserError, describe

if TYPE_CHECKING:
    from recsys_meta.metrics.averages import Interval
    from recsys_store.experiments import Experiment, ExperimentReport

app = typer.Typer(
    help="Split users between models or placements, and see whose lists work.", no_args_is_help=True
)

EXTERNAL = "external"
ARM = re.compile(
    r"(?:(?P<name>[^=]+)=)?"
    r"(?P<model>[^=:@/]+)?(?::(?P<version>\d+))?"
    r"(?:/(?P<placement>[^=:@/]+))?"
    r"(?:@(?P<weight>.+))?"
)

Metric = Literal[
    "conversion", "revenue", "orders", "clicks"
]  # importing it would load SciPy for every command


@app.command()
def start(
    name: str,
    arms: Annotated[
        list[str],
        typer.Argument(
            metavar="ARM ARM...",
            help="The control first. Each is MODEL, MODEL:VERSION, /PLACEMENT, MODEL/PLACEMENT, "
            f"or {EXTERNAL} for lists that you serve yourself. NAME= may come before it and @WEIGHT after.",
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
    placement: Annotated[
        str | None,
        typer.Option(
            help="Split only the requests for this one.", show_default="the first that an arm names"
        ),
    ] = None,
    metric: Annotated[
        Metric, typer.Option(help="What decides: the goal's rate, or an amount per user.")
    ] = "conversion",
    json: JsonFlag = False,
) -> None:
    """Start an experiment on every running server."""
    from recsys_store.arms import Design

    options = {"goal": goal, "new_goal": new_goal, "metric": metric, "model": model, "placement": placement}
    try:
        design = Design.model_validate({"name": name, "arms": [*map(_arm, arms)], **options})
    except ValidationError as error:
        raise UserError(describe(error)) from None
    home = open_home()
    started = home.experiments.start(design)
    home.workers.wait()
    if json:
        return print_json(started)
    names = ", ".join(arm.name for arm in started.arms)
    output.print(
        f"{name} is running: the users of {_subject(started)} are split between {names}.", soft_wrap=True
    )


@app.command("list")
def list_experiments(json: JsonFlag = False) -> None:
    """Every experiment, newest first."""
    experiments = open_home().experiments.all()
    if json:
        return print_json({"experiments": experiments})
    if not experiments:
        return output.print("There is no experiment yet: see `recsys-meta experiments start --help`.")
    table = _table("name", "splits", "arms", "goal", "metric", "started", "stopped")
    for each in experiments:
        days = (f"{moment:%Y-%m-%d}" if moment else "" for moment in (each.started_at, each.stopped_at))
        arms = ", ".join(arm.name for arm in each.arms)
        table.add_row(each.name, _subject(each), arms, each.goal, each.metric, *days)
    output.print(table)


@app.command()
def show(
    name: str,
    metric: Annotated[Metric | None, typer.Option(help="In place of its own.")] = None,
    json: JsonFlag = False,
) -> None:
    """Each arm's result and verdict, and a check of the split. It may be read as often as you like."""
    (print_json if json else _print_report)(open_home().experiments.report(name, metric))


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
    if not (found := ARM.fullmatch(text)) or not (found["model"] or found["placement"]):
        raise UserError(
            f"{text!r} is no arm: write it as in shop-ease, old=shop-ease:3, /home or {EXTERNAL}@9"
        )
    arm: dict[str, Any] = {key: value for key, value in found.groupdict().items() if value}
    version = found["version"] and f"v{found['version']}"
    arm.setdefault("name", "-".join(filter(None, (found["model"], version, found["placement"]))))
    return arm | {"model": None, "external": True} if found["model"] == EXTERNAL else arm


def _subject(experiment: "Experiment") -> str:
    return f"/{experiment.placement}" if experiment.placement else experiment.model


def _print_report(report: "ExperimentReport") -> None:
    state, split = "is running" if report.running else "has stopped", report.result.split
    if report.metric == "conversion":
        output.print(f"{report.name} {state}. Users who reached the goal ({' or '.join(report.counted)}):")
        output.print(_rates(report))
    else:
        output.print(f"{report.name} {state}. {report.metric.capitalize()} per user:")
        output.print(_amounts(report))
    output.print(f"The split is {'sound' if split.sound else 'not sound'} (p = {split.p_value:.2g}).")
    for note in report.result.notes:
        output.print(note, soft_wrap=True)


def _rates(report: "ExperimentReport") -> Table:
    table = _table("arm", "users", "rate", "on a shown item", "difference", "verdict")
    for arm in report.result.arms:
        shown = ""
        if arm.users and arm.converted_on_shown is not None:
            shown = f"{arm.converted_on_shown / arm.users:.1%}"
        figures = _interval(arm.rate, ".1%"), shown, _interval(arm.difference, "+.1%")
        table.add_row(arm.name, f"{arm.users:,}", *figures, arm.verdict)
    return table


def _amounts(report: "ExperimentReport") -> Table:
    table = _table("arm", "users", "in all", "per user", "difference", "verdict")
    for arm in report.result.arms:
        total = f"{arm.total:,.2f}".removesuffix(".00")
        figures = total, _interval(arm.per_user, ",.3f"), _interval(arm.difference, "+,.3f")
        table.add_row(arm.name, f"{arm.users:,}", *figures, arm.verdict)
    return table


def _interval(interval: "Interval | None", style: str) -> str:
    if interval is None:
        return ""
    return f"{interval.mean:{style}}\n{interval.low:{style}} to {interval.high:{style}}"


def _table(*headers: str) -> Table:
    table = Table(box=None, pad_edge=False)
    for header in headers:
        table.add_column(header, overflow="fold")
    return table

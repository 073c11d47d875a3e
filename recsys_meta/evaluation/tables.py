"""A report as tables of text, which the terminal and the HTML page both show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from recsys_meta.evaluation.comparison import REHEARSED, Comparison
from recsys_meta.evaluation.trials import Tuning
from recsys_meta.metrics.averages import Interval
from recsys_meta.metrics.backtest import BacktestReport
from recsys_meta.metrics.formulas import LOWER_IS_BETTER, QUALITY
from recsys_meta.metrics.report import NO_USERS, SAMPLED, Groups, Report

BASELINE = "{} (baseline)"
GROUPS = "all", "cold", "warm"
FEWEST_USERS = 30  # fewer cannot tell methods apart, and their bootstrap intervals are too narrow


class Cell(NamedTuple):
    text: str
    tone: str = ""  # "best", "better" or "worse"
    aside: str = ""  # shown smaller


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    rows: Mapping[str, list[Cell]]  # by the label in the first column
    caption: str = ""


def rows_of(name: str, report: Report) -> dict[str, Groups]:
    rehearsed = {REHEARSED.format(name): report.rehearsed} if report.rehearsed else {}
    baselines = {BASELINE.format(rival): groups for rival, groups in report.baselines.items()}
    return {name: report.metrics} | rehearsed | baselines


def headlines(groups: Groups) -> list[tuple[str, str]]:
    """The (metric, group) pairs that matter most. Lists are judged on cold users, where there are any."""
    ratings = [(metric, "all") for metric in ("mae", "rmse", "ndcg") if groups["all"].get(metric) is not None]
    lists = [("top_ndcg", group) for group in ("cold", "all") if groups[group]["top_ndcg"] is not None]
    return ratings + lists[:1]


def summary_table(name: str, report: Report) -> Table:
    """The model beside its baselines, in the headline figures only."""
    rows = rows_of(name, report)
    chosen = headlines(report.metrics)
    if ("mae", "all") in chosen:
        chosen.insert(1, ("mae_median", "all"))
    title = f"{report.users['all']:,} test users, {report.users['cold']:,} of them cold"
    return Table(title, [f"{metric}\n{group}" for metric, group in chosen], _cells(rows, chosen))


def backtest_tables(
    backtest: BacktestReport | None, rows: Mapping[str, Mapping[str, float]] | str
) -> list[Table]:
    """`rows` above the simple methods. A label alone stands for the backtest's own figures."""
    if backtest is None or not backtest.users:
        return []
    simple = {BASELINE.format(name): figures for name, figures in backtest.baselines.items()}
    own = {rows: backtest.ndcg} if isinstance(rows, str) else rows
    shown = {**own, **simple}
    headings, columns = [], []
    for group, users in backtest.users.items():
        column = _column("ndcg", [figures.get(group) for figures in shown.values()])
        if users < FEWEST_USERS:  # too few to call any method the best
            column = [cell._replace(tone="") for cell in column]
        columns.append(column)
        headings.append(f"{group}\n{users:,} {'user' if users == 1 else 'users'}")
    cells = {label: [column[at] for column in columns] for at, label in enumerate(shown)}
    return [Table(f"What users did next, after {backtest.cut:%Y-%m-%d %H:%M} UTC (NDCG@10)", headings, cells)]


def model_tables(name: str, report: Report) -> list[Table]:
    tables = [*backtest_tables(report.backtest, name), *_group_tables(rows_of(name, report), report.users)]
    if curve := report.adaptation:
        names = [metric for metric in QUALITY if metric in curve.metrics[0]]
        rows = {
            str(count): [_cell(means[metric]) for metric in names] for count, means in curve.metrics.items()
        }
        tables.append(Table(f"By number of {curve.noun}s given", names, rows, curve.caption))
    return tables


def model_notes(report: Report) -> list[str]:
    notes = [*report.notes, *_sample_note("The model", report)]
    if not report.users["all"]:
        notes.append(f"Nothing was scored, since {NO_USERS.format('test')}.")
    if calibration := report.calibration:
        notes.append(
            f"The predicted chance of a like (p_like) has a calibration error of {calibration.error:.4f}. "
            f"The 80% interval holds {calibration.interval_coverage:.1%} of the ratings."
        )
    return notes


def users_of(comparison: Comparison) -> dict[str, int]:
    """How many test users each group has."""
    return next(iter(comparison.details.values())).report.users


def comparison_tables(comparison: Comparison) -> list[Table]:
    next_events = {label: row.backtest for label, row in comparison.rows.items() if row.backtest}
    tables = backtest_tables(comparison.backtest, next_events)
    tables += _group_tables(
        {label: row.metrics for label, row in comparison.rows.items()}, users_of(comparison)
    )
    tables += [_differences(comparison), _costs(comparison)]
    if comparison.published.keys() & comparison.rows.keys():
        tables += [_beside_the_paper(comparison, metric) for metric in ("mae", "ndcg")]
    return tables


def comparison_notes(comparison: Comparison) -> list[str]:
    notes = [f"{label} has no row: {reason}." for label, reason in comparison.failures.items()]
    notes += [note for label, run in comparison.details.items() for note in _sample_note(label, run.report)]
    if comparison.known_users:
        notes.append("Warm users kept their trained id embedding, which no served model has.")
    return notes


def tuning_table(tuning: Tuning) -> Table:
    keys = list(tuning.trials[-1].settings)
    rows = {}
    for at, trial in enumerate(tuning.trials):
        figure = _cell(trial.outcome.figure) if trial.outcome else Cell("diverged", "worse")
        cells = [*(Cell(str(trial.settings.get(key, "default"))) for key in keys), figure]
        rows[str(at + 1)] = [cell._replace(tone="best") for cell in cells] if at == tuning.best else cells
    caption = (
        f"Trial {tuning.best + 1} is best. The figure is the one that the method minimises on validation "
        "users; having been chosen on them, the best is a little too good."
    )
    return Table(f"Trials of {tuning.method}", [*keys, "figure"], rows, caption)


def _sample_note(label: str, report: Report) -> list[str]:
    if report.ranked_users == report.users["all"]:
        return []
    return [SAMPLED.format(label, report.ranked_users)]


def _group_tables(rows: Mapping[str, Groups], users: Mapping[str, int]) -> list[Table]:
    """Where all users are warm, or all cold, one table says everything."""
    tables = []
    for group in GROUPS:
        if users[group] and (group != "all" or (users["warm"] and users["cold"])):
            names = list(next(iter(rows.values()))[group])
            cells = _cells(rows, [(metric, group) for metric in names])
            tables.append(Table(f"{group.capitalize()} test users ({users[group]:,})", names, cells))
    return tables


def _cells(rows: Mapping[str, Groups], chosen: Sequence[tuple[str, str]]) -> dict[str, list[Cell]]:
    """A column for each (metric, group)."""
    columns = [
        _column(metric, [groups[group][metric] for groups in rows.values()]) for metric, group in chosen
    ]
    return {label: [column[at] for column in columns] for at, label in enumerate(rows)}


def _column(metric: str, figures: Sequence[float | None]) -> list[Cell]:
    cells = [_cell(figure) for figure in figures]
    present = [figure for figure in figures if figure is not None]
    if metric not in QUALITY or len(present) < 2:
        return cells
    best = _cell(min(present) if metric in LOWER_IS_BETTER else max(present))
    return [cell._replace(tone="best") if cell == best else cell for cell in cells]


def _differences(comparison: Comparison) -> Table:
    strongest = comparison.strongest_classic
    first_row = next(iter(comparison.rows.values()))
    chosen = headlines(first_row.metrics)
    users = users_of(comparison)
    rows = {
        label: [
            difference_cell(metric, row.uncertainty[group][metric].difference, users[group])
            for metric, group in chosen
        ]
        for label, row in comparison.rows.items()
    }
    columns = [f"{metric} ({group})\nagainst {strongest[group][metric]}" for metric, group in chosen]
    caption = "95% intervals from a paired bootstrap over users. * marks one that excludes zero."
    if any(users[group] < FEWEST_USERS for _, group in chosen):
        caption += (
            f" A group of under {FEWEST_USERS} users gets none: so few cannot tell a difference from chance."
        )
    return Table("Difference from the strongest classic method", columns, rows, caption)


def difference_cell(metric: str, interval: Interval | None, users: int) -> Cell:
    if interval is None:
        return _cell(None)
    if users < FEWEST_USERS:
        return Cell(f"{interval.mean:+.4f}", aside="too few users")
    span = f"[{interval.low:+.4f}, {interval.high:+.4f}]"
    if interval.low <= 0 <= interval.high:
        return Cell(f"{interval.mean:+.4f}", aside=span)
    is_better = (interval.mean < 0) == (metric in LOWER_IS_BETTER)
    return Cell(f"* {interval.mean:+.4f}", "better" if is_better else "worse", span)


def _costs(comparison: Comparison) -> Table:
    metric = next(iter(comparison.strongest_classic["all"]))
    rows = {
        label: [
            Cell(str(row.seeds)),
            _cell(row.uncertainty["all"][metric].seed_deviation),
            Cell(f"{row.training_seconds:,.1f}"),
            Cell(f"{row.milliseconds_per_user:,.2f}"),
        ]
        for label, row in comparison.rows.items()
    }
    devices = " and ".join(sorted({detail.training.device for detail in comparison.details.values()}))
    caption = f"On {devices}. A user's time is to adapt, score and recommend, in batches and before export."
    return Table(
        "Seeds and cost", ["seeds", f"{metric} deviation", "training s", "ms per user"], rows, caption
    )


def _beside_the_paper(comparison: Comparison, metric: str) -> Table:
    rows = {
        label: [
            _cell(groups[group][metric])
            for group in GROUPS
            for groups in (comparison.rows[label].metrics, paper)
        ]
        for label, paper in comparison.published.items()
        if label in comparison.rows
    }
    columns = [f"{group}\n{source}" for group in GROUPS for source in ("here", "paper")]
    captions = ["Table 9 of Peng and Pan, 2023."]
    if metric == "ndcg":
        captions.append("The paper does not define its gain, so these may not be comparable.")
    if not comparison.known_users:
        captions.append("It lets warm users keep their id embedding, as --known-users does.")
    return Table(f"{metric} beside the paper", columns, rows, " ".join(captions))


def _cell(figure: float | None) -> Cell:
    return Cell("-" if figure is None else f"{figure:.4f}")

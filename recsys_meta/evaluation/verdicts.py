"""Says in sentences which method won."""

from collections.abc import Iterator, Mapping

from recsys_meta.evaluation.comparison import Comparison
from recsys_meta.evaluation.tables import BASELINE, FEWEST_USERS, headlines, rows_of, users_of
from recsys_meta.metrics.backtest import BacktestReport
from recsys_meta.metrics.formulas import LOWER_IS_BETTER
from recsys_meta.metrics.report import Groups, Report

TASKS = {"rmse": "predicting ratings", "top_ndcg": "listing what test users went on to like"}
DECIMALS = 4  # as in the tables. Figures that agree in them are a tie
TOO_FEW = "There are too few test users to say which method wins."


def model_verdict(name: str, report: Report) -> list[str]:
    rows = {
        label: groups for label, groups in rows_of(name, report).items() if groups is not report.rehearsed
    }
    own = {name: report.backtest.ndcg} if report.backtest else {}
    sentences = [*_on_next_events(report.backtest, own), *_on_test_users(rows, report.users)]
    return sentences or ([TOO_FEW] if len(rows) > 1 else [])


def comparison_verdict(comparison: Comparison) -> list[str]:
    own = {label: row.backtest for label, row in comparison.rows.items() if row.backtest}
    rows = {label: row.metrics for label, row in comparison.rows.items()}
    sentences = [
        *_on_next_events(comparison.backtest, own),
        *_on_test_users(rows, users_of(comparison), comparison),
    ]
    return sentences or [TOO_FEW]


def _on_next_events(backtest: BacktestReport | None, own: Mapping[str, Mapping[str, float]]) -> Iterator[str]:
    if backtest is None:
        return
    rows = {**own, **{BASELINE.format(name): figures for name, figures in backtest.baselines.items()}}
    won: dict[str, list[str]] = {}  # groups, by who leads in them
    for group, users in backtest.users.items():
        figures = {label: ndcg[group] for label, ndcg in rows.items() if group in ndcg}
        if users >= FEWEST_USERS and len(figures) > 1:
            leaders = _leaders(figures, "ndcg")
            won.setdefault(f"{_listed(leaders)} {'tie' if leaders[1:] else 'leads'}", []).append(group)
    if won:
        most_first = sorted(won.items(), key=lambda pair: -len(pair[1]))
        clauses = (f"{who} in {_listed(groups)}" for who, groups in most_first)
        yield f"On what users did next, {'; '.join(clauses)}."


def _on_test_users(
    rows: Mapping[str, Groups], users: Mapping[str, int], comparison: Comparison | None = None
) -> Iterator[str]:
    for metric, group in headlines(next(iter(rows.values()))):
        figures = {label: figure for label in rows if (figure := rows[label][group].get(metric)) is not None}
        if metric not in TASKS or users[group] < FEWEST_USERS or len(figures) < 2:
            continue
        leaders = _leaders(figures, metric)
        best = f"{metric} {figures[leaders[0]]:.{DECIMALS}f}"
        if leaders[1:]:
            yield f"No one method is best at {TASKS[metric]}: {_listed(leaders)} tie, at {best}."
            continue
        second = _leaders({label: figures[label] for label in figures if label not in leaders}, metric)[0]
        doubt = _doubt(comparison, leaders[0], metric, group) if comparison else ""
        rival = f"{figures[second]:.{DECIMALS}f} for {second}"
        yield f"{leaders[0]} is best at {TASKS[metric]}: {best}, against {rival}.{doubt}"


def _doubt(comparison: Comparison, winner: str, metric: str, group: str) -> str:
    classic = comparison.strongest_classic[group][metric]
    gap = comparison.rows[winner].uncertainty[group][metric].difference
    if winner == classic or gap is None:
        return ""
    return f" Its lead over {classic} {'may be chance' if gap.low <= 0 <= gap.high else 'is beyond chance'}."


def _leaders(figures: Mapping[str, float], metric: str) -> list[str]:
    shown = {label: round(figure, DECIMALS) for label, figure in figures.items()}
    best = (min if metric in LOWER_IS_BETTER else max)(shown.values())
    return [label for label in shown if shown[label] == best]


def _listed(words: list[str]) -> str:
    return f"{', '.join(words[:-1])} and {words[-1]}" if words[1:] else words[0]

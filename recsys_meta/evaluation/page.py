"""A report as one HTML page that needs no other file and runs no script."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from recsys_meta.evaluation import plots, tables, verdicts
from recsys_meta.evaluation.comparison import Comparison
from recsys_meta.evaluation.draft_tables import draft_tables
from recsys_meta.evaluation.drafts import DraftReport
from recsys_meta.evaluation.trials import Tuning
from recsys_meta.inference.model.card import ModelCard, TrainingLog
from recsys_meta.metrics.backtest import GROUPS
from recsys_meta.metrics.learning_paths import LearningPaths
from recsys_meta.metrics.report import Report

GLOSSARY = GROUPS | {
    "mae": "Mean absolute error of the predicted mean. Lower is better.",
    "mae_median": "The same, of the predicted median. Lower is better.",
    "rmse": "Root mean squared error of the predicted mean. Lower is better.",
    "ndcg": "How well the predicted mean orders the items that the user went on to rate (NDCG@20).",
    "top_ndcg": "How early a list of 20 from the whole catalogue shows items that the user went on to like.",
    "recall": "The share of those liked items that the list holds.",
    "popularity": "How many users the listed items had, as a share of the most popular item's.",
    "coverage": "The share of the catalogue that is on anyone's list.",
}
# Explained wherever a page's text uses them.
WORDS = {
    "cold": "Test users with no events in the training period, or too few to learn from.",
    "warm": "Test users who also had enough events in the training period to be learned from.",
    "episode": "One user's events in one period: the first are given to the model, and the rest are scored.",
    "support": "The events of a user that the model is given.",
    "query": "The events of a user that the model is scored on.",
    "p_like": "The predicted chance that a user gives an item a rating that counts as a like.",
    "rehearsed": "The model adapts to a user once on trial, and uses that trial to choose a better start.",
    "shortcut": "The model predicts what a trial would choose, which is quicker. The server does this.",
    "baseline": "A simple method that a model should beat.",
    "epoch": "One round of training.",
    "seed": "The number that fixes a training run's random choices.",
}


class Plot(NamedTuple):
    title: str
    caption: str
    svg: str


def page(kind: str, title: str, stored: Mapping[str, Any], card: ModelCard | None = None) -> str:
    """Of a stored "evaluation", "comparison", "tuning" or "draft". An evaluation takes its model's card."""
    if kind == "comparison":
        return comparison_page(title, Comparison.model_validate(stored))
    if kind == "tuning":
        return render(title, "", [tables.tuning_table(Tuning.model_validate(stored))])
    if kind == "draft":
        result = DraftReport.model_validate(stored["result"])
        return render(title, "", draft_tables(stored["name"], result), result.notes)
    return model_page(title, Report.model_validate(stored), card)


def model_page(title: str, report: Report, card: ModelCard | None = None) -> str:
    """The model's card adds its method's name and its learning curve."""
    name = card.method if card else "model"
    rows = tables.rows_of(name, report)
    figures = []
    if len(rows) > 1 and (panels := tables.headlines(report.metrics)):
        baselines = list(map(tables.BASELINE.format, report.baselines))
        figures.append(Plot("Side by side", "", plots.draw(plots.side_by_side, rows, panels, baselines)))
    figures += _plots({name: report}, {name: card.training} if card else {})
    summary = f"The method {name}, trained on the dataset {card.dataset.name}. " if card else ""
    noun = "ratings" if _has_ratings(report) else "events"
    summary += (
        f"{report.users['all']:,} held-out users each gave their first {noun} and were scored on the rest. "
        "The weights scored are those that saw only the training period."
    )
    shown, verdict = tables.model_tables(name, report), verdicts.model_verdict(name, report)
    return render(title, summary, shown, tables.model_notes(report), figures, verdict)


def comparison_page(title: str, comparison: Comparison) -> str:
    rows = {label: row.metrics for label, row in comparison.rows.items()}
    classics = [label for label, row in comparison.rows.items() if row.classic]
    overview = Plot(
        "Side by side",
        "Classic methods are grey, and the dashed line is the strongest of them. A bar is the 95% interval "
        "of the paired difference from it: one that crosses the line shows no clear difference.",
        plots.draw(plots.side_by_side, rows, tables.headlines(rows[classics[0]]), classics, comparison),
    )
    reports = {label: detail.report for label, detail in comparison.details.items()}
    logs = {label: detail.training for label, detail in comparison.details.items()}
    dataset = comparison.dataset
    noun = "ratings" if dataset.scale else "events"
    summary = (
        f"The dataset {dataset.name} has {dataset.ratings:,} {noun} of {dataset.items:,} items. "
        f"{dataset.episodes['test']:,} test users gave their first {dataset.support} {noun} and were scored "
        "on the rest. Tables and the first plot are means over the seeds; the other plots show the "
        "first seed."
    )
    notes = tables.comparison_notes(comparison)
    figures = [overview, *_plots(reports, logs)]
    verdict = verdicts.comparison_verdict(comparison)
    return render(title, summary, tables.comparison_tables(comparison), notes, figures, verdict)


def _has_ratings(report: Report) -> bool:
    return "rmse" in report.metrics["all"]


def _plots(reports: Mapping[str, Report], logs: Mapping[str, TrainingLog]) -> list[Plot]:
    figures = []
    if curves := {label: report.adaptation for label, report in reports.items() if report.adaptation}:
        first = next(iter(curves.values()))
        figures.append(
            Plot(f"What each {first.noun} buys", first.caption, plots.draw(plots.by_ratings, curves))
        )
    if found := {label: report.calibration for label, report in reports.items() if report.calibration}:
        caption = (
            "On the grey line, a chance means what it says. "
            f"Bins under {plots.SMALLEST_BIN:.1%} of the ratings are not drawn."
        )
        figures.append(Plot("Calibration", caption, plots.draw(plots.calibration, found)))
    if logs := {label: log for label, log in logs.items() if log.epochs}:
        caption = "Lower is better. Each method has its own loss and validation figure."
        figures.append(Plot("Learning curves", caption, plots.draw(plots.learning_curves, logs)))
    for label, report in reports.items():
        figures += _insight_plots(label, report.insight, _has_ratings(report)) if report.insight else []
    return figures


def _insight_plots(label: str, insight: LearningPaths, has_ratings: bool) -> list[Plot]:
    caption = "One line or dot a user, on the first two principal components."
    figures = [Plot(f"Learning paths of {label}", caption, plots.draw(plots.paths, insight, has_ratings))]
    caption = ""
    if shares := insight.path_assignments:
        caption = (
            f"Mind the colours' range: a user who leans to no cluster has {1 / len(shares[0]):.4f} in each."
        )
    if insight.shortcut_assignments:
        caption += " A shortcut works if its picture matches the rehearsed one."
    if insight.update_gates or shares:
        figures.append(
            Plot(f"How {label} reads a path", caption, plots.draw(plots.inner_workings, insight, has_ratings))
        )
    return figures


def render(
    title: str,
    summary: str,
    shown: Sequence[tables.Table],
    notes: Sequence[str] = (),
    figures: Sequence[Plot] = (),
    verdict: Sequence[str] = (),
) -> str:
    used = {re.split(r"\s", column)[0] for table in shown for column in table.columns}
    glossary = {metric: meaning for metric, meaning in GLOSSARY.items() if metric in used}
    text = " ".join(map(str, [summary, *notes, *shown, *figures])).lower().replace("\\n", " ")
    glossary |= {word: meaning for word, meaning in WORDS.items() if re.search(rf"\b{word}s?\b", text)}
    environment = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
    )
    return environment.get_template("page.html").render(
        title=title,
        verdict=verdict,
        summary=summary,
        tables=shown,
        notes=notes,
        plots=figures,
        glossary=glossary,
    )

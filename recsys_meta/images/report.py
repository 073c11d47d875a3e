"""An image model's report, as a table and as a page with plots."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from recsys_meta.evaluation.page import Plot, render
from recsys_meta.evaluation.plots import BLUE, GREY, draw
from recsys_meta.evaluation.tables import Cell, Table
from recsys_meta.images.evaluation import INSPECTED_TASKS, ImageReport, trace_paths
from recsys_meta.images.model import ImageCard, ImageModel
from recsys_meta.images.tasks import TaskSampler
from recsys_meta.metrics.averages import Interval
from recsys_meta.metrics.learning_paths import on_a_plane

PATHS_PER_SET = 8


def accuracy_table(report: ImageReport) -> Table:
    sets = list(report.classes) if len(report.classes) > 1 else []
    rows = {
        label: [
            *map(_percent, [result.accuracy, *(result.by_set[name] for name in sets)]),
            Cell(f"{result.milliseconds_per_task:.2f}"),
        ]
        for label, result in report.results.items()
    }
    classes = ", ".join(f"{count:,} of {name}" for name, count in report.classes.items())
    caption = (
        f"Percent right, with a 95% interval, over {report.tasks:,} tasks a set. Unseen classes: {classes}."
    )
    return Table(
        f"{report.ways}-way {report.shots}-shot accuracy", ["all", *sets, "ms a task"], rows, caption
    )


def notes(report: ImageReport) -> list[str]:
    found = []
    if any(label.endswith("alone") for label in report.results):
        found.append(
            "As in the papers, a task's queries share batch-norm statistics, which helps. "
            'The row "each image alone" goes without, as `images classify` does.'
        )
    if routing := report.routing:
        found.append(
            f"The router's mean row maximum is {routing.sharpness:.3f}; a permutation has 1. "
            f"Different routings among {INSPECTED_TASKS * len(report.classes)} tasks: {routing.distinct}."
        )
        if routing.between_sets is not None:
            found.append(
                f"Two tasks of one set route {routing.within_sets:.0%} of the channels differently, "
                f"and tasks of two sets {routing.between_sets:.0%}."
            )
    for source in ("feature", "path"):
        if clusters := report.clusters.get(f"{source}_clusters"):
            found.append(
                f"A {source} cluster's share varies between tasks by {clusters['spread']:.3f} (s.d.)."
            )
    return found


def image_page(title: str, model: ImageModel, sampler: TaskSampler, report: ImageReport) -> str:
    seen = {name: values.numpy() for name, values in trace_paths(model.learner, sampler).items()}
    caption = "Validation covers every set from the start. The star marks the weights that were kept."
    figures = [Plot("Training curves", caption, draw(curves, model.card))]
    caption = "Each is one test task, on the first two principal components."
    if "embedding" in seen:
        dots = on_a_plane(seen["embedding"])[:, :, None]
        figures.append(Plot("Task embeddings", caption, draw(tasks_by_set, sampler.names, dots)))
    if "path" in seen:
        paths = seen["path"][:, :PATHS_PER_SET]
        moves = on_a_plane(paths - paths[:, :, :1])
        caption += " A line follows its weights through the inner steps, measured from its own start."
        figures.append(Plot("Learning paths", caption, draw(tasks_by_set, sampler.names, moves)))
    summary = f"{model.card.method}, trained on {', '.join(model.card.sets)}."
    return render(title, summary, [accuracy_table(report)], notes(report), figures)


def curves(figure: Figure, card: ImageCard) -> None:
    epochs, best = card.training.epochs, card.training.best_epoch - 1
    steps = card.config["epoch_steps"] * np.arange(1, len(epochs) + 1)
    series = {
        "Training loss": [epoch.loss for epoch in epochs],
        "Validation accuracy": 1 - np.array([epoch.validation for epoch in epochs], float),
    }
    for axes, (title, values) in zip(figure.subplots(1, 2), series.items(), strict=True):
        axes.plot(steps, values, ".-", color=BLUE)
        axes.plot(steps[best], values[best], "*", color="black", markersize=11)
        axes.set(title=title, xlabel="training step")
        for name, step in zip(card.sets, card.config["injections"], strict=False):
            axes.axvline(step, color=GREY, linestyle="--", linewidth=1)
            axes.text(step, 0.02, f" + {name}", transform=axes.get_xaxis_transform(), color=GREY)


def tasks_by_set(figure: Figure, names: Sequence[str], points: np.ndarray) -> None:
    """points [sets, tasks, points of a task, 2]"""
    axes = figure.subplots()
    lines = [axes.plot(*tasks.T, "o-", color=f"C{at}", linewidth=1)[0] for at, tasks in enumerate(points)]
    axes.set(xlabel="first component", ylabel="second component")
    figure.legend(lines, names, loc="outside right upper")


def _percent(interval: Interval) -> Cell:
    return Cell(f"{100 * interval.mean:.2f} ± {50 * (interval.high - interval.low):.2f}")

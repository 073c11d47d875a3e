"""The reports' plots. Each function fills a figure that `draw` turns into SVG."""

import io
import math
import textwrap
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from recsys_meta.evaluation.comparison import Comparison
from recsys_meta.evaluation.tables import FEWEST_USERS, users_of
from recsys_meta.inference.model.card import TrainingLog
from recsys_meta.metrics.formulas import LOWER_IS_BETTER
from recsys_meta.metrics.learning_paths import LearningPaths
from recsys_meta.metrics.probes import Adaptation, Calibration
from recsys_meta.metrics.report import Groups

WIDTHS = {"broad": 10, "narrow": 3.7}  # in inches; the page shows the one that fits
BLUE, ORANGE, GREY = "#4f7cf0", "#d97706", "#7d8494"  # each shows on a light page and on a dark one
INK = "#000000"  # becomes the page's colour of text
LABEL = 28  # characters in a line of a label
SHADES = 12  # few enough for a colour bar to stay a vector drawing
USERS_IN_HEATMAPS = 32
SMALLEST_BIN = 0.005  # the share of the ratings that a calibration bin needs to be drawn
STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,  # labels are users' text
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": GREY,
    "grid.alpha": 0.2,
    "savefig.transparent": True,
    "legend.frameon": False,
    "lines.markersize": 5,
    "lines.markerfacecolor": "none",
}
_styling = threading.Lock()  # matplotlib's style is global


def draw(plot: Callable[..., None], *data: Any) -> str:
    """One drawing for each of the `WIDTHS`, whose name is its class."""
    drawings = []
    for name, width in WIDTHS.items():
        with _styling, matplotlib.rc_context(STYLE | {"svg.hashsalt": name}):  # type: ignore[arg-type]
            height = min(3.4, 0.7 * width)
            figure = Figure((width, height), layout="constrained")
            plot(figure, *data)
            svg = io.StringIO()
            figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Type", "Format"]))
        drawings.append(f'<svg class="{name}"' + svg.getvalue().partition("<svg")[2])
    return "".join(drawings).replace(f": {INK}", ": currentColor")


def side_by_side(
    figure: Figure,
    rows: Mapping[str, Groups],
    panels: Sequence[tuple[str, str]],
    classics: Collection[str],
    comparison: Comparison | None = None,
) -> None:
    """A panel for each (metric, group). A comparison adds each row's interval of difference."""
    labels = list(map(_wrapped, rows))
    lines = max(label.count("\n") for label in labels)
    figure.set_figheight(0.9 + (0.27 + 0.15 * lines) * len(rows))
    for axes, (metric, group) in zip(_panels(figure, len(panels), sharey=True), panels, strict=True):
        rival = rows[comparison.strongest_classic[group][metric]][group][metric] if comparison else None
        if rival is not None:
            axes.axvline(rival, color=GREY, linestyle="--", linewidth=1)
        for place, (label, groups) in enumerate(rows.items()):
            row = comparison.rows[label] if comparison else None
            colour = GREY if label in classics else BLUE
            axes.plot(
                np.array(groups[group][metric], float), place, "o", color=colour, markerfacecolor=colour
            )
            gap = row.uncertainty[group][metric].difference if row else None
            if gap and comparison and rival is not None and users_of(comparison)[group] >= FEWEST_USERS:
                axes.plot([rival + gap.low, rival + gap.high], [place, place], color=colour)
        axes.set_title(
            f"{metric}, {group} users\n{'lower' if metric in LOWER_IS_BETTER else 'higher'} is better"
        )
        axes.set_yticks(range(len(rows)), labels)
        axes.set_ylim(len(rows) - 0.5, -0.5)
        axes.xaxis.set_major_locator(MaxNLocator(3))


def by_ratings(figure: Figure, curves: Mapping[str, Adaptation]) -> None:
    titles = {"rmse": "rmse", "top_ndcg": "top_ndcg, of methods with a ranking head"}
    metrics = [name for name in titles if any(name in curve.metrics[0] for curve in curves.values())]
    panels = _panels(figure, len(metrics))
    for axes, metric in zip(panels, metrics, strict=True):
        for at, (label, curve) in enumerate(curves.items()):
            figures = np.array([means.get(metric) for means in curve.metrics.values()], float)
            axes.plot(list(map(str, curve.metrics)), figures, label=_wrapped(label), **_look(at, len(curves)))
        axes.set(title=titles[metric], xlabel=f"{curve.noun}s given")
    _legend(figure, panels[0])


def calibration(figure: Figure, calibrations: Mapping[str, Calibration]) -> None:
    curve, gap = _panels(figure, 2)
    curve.plot([0, 1], [0, 1], color=GREY, linewidth=1)
    gap.axhline(0, color=GREY, linewidth=1)
    for at, (label, found) in enumerate(calibrations.items()):
        ratings = sum(each.ratings for each in found.bins)
        drawn = [each for each in found.bins if each.ratings / ratings >= SMALLEST_BIN]
        predicted = np.array([each.predicted for each in drawn])
        observed = np.array([each.observed for each in drawn])
        look = _look(at, len(calibrations))
        curve.plot(predicted, observed, label=_wrapped(f"{label} ({found.error:.3f})"), **look)
        gap.plot(predicted, observed - predicted, **look)
    chance = "predicted chance of a like (p_like)"
    curve.set(title="Share of ratings that were likes", xlabel=chance)
    gap.set(title="That share minus the prediction", xlabel=chance, xlim=curve.get_xlim())
    _legend(figure, curve, "calibration error")


def learning_curves(figure: Figure, logs: Mapping[str, TrainingLog]) -> None:
    """Methods differ in what they minimise, so each has its own axes."""
    columns = 1 if _is_narrow(figure) else min(len(logs), 3)
    rows = math.ceil(len(logs) / columns)
    figure.set_figheight(0.7 + 2.1 * rows)
    for at, (label, log) in enumerate(logs.items(), 1):
        epochs = range(1, len(log.epochs) + 1)
        axes = figure.add_subplot(rows, columns, at)
        twin = axes.twinx()
        lines = [
            *axes.plot(epochs, [epoch.loss for epoch in log.epochs], "o-", color=BLUE),
            *twin.plot(
                epochs, np.array([epoch.validation for epoch in log.epochs], float), "s--", color=ORANGE
            ),
            axes.axvline(log.best_epoch, color=GREY, linestyle="--", linewidth=1),
        ]
        axes.set(title=_wrapped(label), xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.tick_params("y", labelcolor=BLUE)
        twin.tick_params("y", labelcolor=ORANGE)
        twin.grid(False)
    names = "training loss (left)", "validation figure (right)", "epoch kept"
    figure.legend(lines, names, loc="outside upper left", ncols=1 if _is_narrow(figure) else 3)


def paths(figure: Figure, insight: LearningPaths, has_ratings: bool) -> None:
    panels = _panels(figure, 2 if insight.paths else 1)
    ratings = np.array(insight.mean_ratings)
    colours = matplotlib.colormaps["viridis"].resampled(SHADES)
    first, second = np.transpose(insight.embeddings)
    look: dict[str, Any] = {"c": ratings, "cmap": colours} if has_ratings else {"color": BLUE}
    dots = panels[-1].scatter(first, second, s=18, **look)
    if has_ratings:
        figure.colorbar(dots, ax=panels[-1], label="mean of the ratings given")
    panels[-1].set_title("Path embeddings")
    if insight.paths:
        for path, rating in zip(np.array(insight.paths), ratings, strict=False):
            panels[0].plot(*path.T, ".-", color=dots.to_rgba(rating) if has_ratings else BLUE, linewidth=1)
        panels[0].plot(*np.array(insight.paths)[:, 0].T, ".", color=INK, markerfacecolor=INK)
        panels[0].set_title("Learning paths, from the plain dots")
    for axes in panels:
        axes.set(xlabel="first component", ylabel="second component")


def inner_workings(figure: Figure, insight: LearningPaths, has_ratings: bool) -> None:
    """The GRU's gates, and the two assignments to path clusters: those of them that the method has."""
    shown = {"Rehearsed": insight.path_assignments, "Shortcut": insight.shortcut_assignments}
    shown = {name: rows for name, rows in shown.items() if rows}
    panels = _panels(figure, bool(insight.update_gates) + len(shown))
    if steps := range(len(insight.update_gates)):
        gates = panels.pop(0)
        gates.plot(steps, insight.update_gates, "o-", color=BLUE, label="update")
        gates.plot(steps[1:], insight.reset_gates, "s-", color=ORANGE, label="reset")
        gates.set(title="The GRU's mean gates", xlabel="inner step", xticks=steps)
        gates.legend()
    if shown:
        order = np.argsort(insight.mean_ratings[:USERS_IN_HEATMAPS])
        tables = np.array(list(shown.values()))[:, order]
        colours = matplotlib.colormaps["Blues"].resampled(SHADES)
        for axes, name, table in zip(panels, shown, tables, strict=True):
            mesh = axes.pcolormesh(table, cmap=colours, vmin=tables.min(), vmax=tables.max())
            axes.set(title=f"{name} assignments", xlabel="path cluster", xticks=[], yticks=[])
        panels[0].set_ylabel("users, by mean rating given" if has_ratings else "users")
        figure.colorbar(mesh, ax=panels[-1])


def _panels(figure: Figure, count: int, sharey: bool = False) -> list[Axes]:
    """Side by side or, in a narrow figure, one above the other."""
    if not _is_narrow(figure):
        return list(figure.subplots(1, count, sharey=sharey, squeeze=False)[0])
    figure.set_figheight(count * figure.get_figheight())
    return list(figure.subplots(count, 1, squeeze=False)[:, 0])


def _is_narrow(figure: Figure) -> bool:
    return figure.get_figwidth() < WIDTHS["broad"]


def _wrapped(label: str) -> str:
    return textwrap.fill(label, LABEL)


def _look(at: int, count: int) -> dict[str, Any]:
    """Each of so many lines is thinner than those below it, which stay in sight where it runs over them."""
    extra = (count - 1 - at) * min(2, 5 / count)
    return {
        "color": f"C{at % 10}",
        "marker": "os^Dv<>"[at % 7],
        "markersize": 4 + 2 * extra,
        "linewidth": 1 + extra,
        "linestyle": "-" if at % 2 == 0 else (0, (4 / (1 + extra), 3 / (1 + extra))),
    }


def _legend(figure: Figure, axes: Axes, title: str | None = None) -> None:
    lines, labels = axes.get_legend_handles_labels()
    legend_height = 0.5 + 0.2 * sum(1 + label.count("\n") for label in labels)
    height = figure.get_figheight()
    figure.set_figheight(height + legend_height if _is_narrow(figure) else max(height, legend_height))
    place: Any = "outside upper left" if _is_narrow(figure) else "outside right upper"
    figure.legend(lines, labels, loc=place, title=title, alignment="left")

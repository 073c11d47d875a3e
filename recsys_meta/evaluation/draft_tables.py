"""A draft's report as tables."""

from recsys_meta.evaluation.drafts import DraftReport, RowFigures
from recsys_meta.evaluation.tables import Cell, Table, difference_cell


def draft_tables(name: str, report: DraftReport) -> list[Table]:
    ndcg = f"NDCG@{report.k}"
    difference = difference_cell("ndcg", report.ndcg_difference, report.users)
    overview = Table(
        f"{name}: {report.users:,} users, after {report.cut:%Y-%m-%d %H:%M} UTC",
        [ndcg, "coverage", "short\nrows", "slots\nchanged", "difference"],
        {
            "live": [*_cells(report.live), Cell(""), Cell("")],
            "draft": [*_cells(report.draft), Cell(f"{report.changed:.1%}"), difference],
        },
        "With paired 95% intervals. * marks one that excludes zero.",
    )
    effects = {
        f"rules.{effect.rule} ({effect.type})": [
            Cell(f"{effect.changed:.1%}"),
            difference_cell("ndcg", effect.ndcg_difference, report.users),
        ]
        for effect in report.rules
    }
    by_rule = Table("Each rule, against the draft without it", ["slots changed", ndcg], effects)
    return [overview, by_rule] if effects else [overview]


def _cells(figures: RowFigures) -> list[Cell]:
    return [Cell(f"{figures.ndcg:.4f}"), Cell(f"{figures.coverage:.1%}"), Cell(f"{figures.short:.1%}")]

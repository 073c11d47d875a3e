"""Reports for a terminal."""

from collections.abc import Iterable, Iterator

import rich.table
from rich import box
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.text import Text

from recsys_meta.evaluation.comparison import Comparison
from recsys_meta.evaluation.tables import (
    Cell,
    Table,
    backtest_tables,
    comparison_notes,
    comparison_tables,
    model_notes,
    model_tables,
    summary_table,
)
from recsys_meta.metrics.report import Report

STYLES = {"": "", "best": "bold", "better": "green", "worse": "red"}


def report_summary(name: str, report: Report) -> RenderableType:
    paper = [summary_table(name, report)] if report.users["all"] else []
    return show([*backtest_tables(report.backtest, name), *paper], model_notes(report))


def report_tables(name: str, report: Report) -> RenderableType:
    return show(model_tables(name, report), model_notes(report))


def comparison_text(comparison: Comparison) -> RenderableType:
    return show(comparison_tables(comparison), comparison_notes(comparison))


def show(tables: Iterable[Table], notes: Iterable[str] = ()) -> RenderableType:
    return Group(*map(_Fitted, tables), *map(Text, notes))


def _text(cell: Cell) -> Text:
    return Text.assemble((cell.text, STYLES[cell.tone]), (f" {cell.aside}".rstrip(), "dim"))


class _Fitted:
    """A table in as many blocks of columns as the terminal's width needs, so that no figure is cut short."""

    def __init__(self, table: Table) -> None:
        self.table = table

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        yield Text(self.table.title, "bold")
        left = range(len(self.table.columns))
        while left:
            count = len(left)
            while count > 1 and self._width(console, left[:count]) > options.max_width:
                count -= 1
            yield self._block(left[:count])
            left = left[count:]
        if self.table.caption:
            yield Text(self.table.caption, "dim")
        yield Text()

    def _width(self, console: Console, columns: range) -> int:
        unbounded = console.options.update(max_width=10_000)
        return console.measure(self._block(columns), options=unbounded).maximum

    def _block(self, columns: range) -> rich.table.Table:
        block = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
        block.add_column(overflow="fold")
        for at in columns:
            block.add_column(Text(self.table.columns[at]), justify="right", no_wrap=True)
        for label, cells in self.table.rows.items():
            block.add_row(Text(label), *(_text(cells[at]) for at in columns))
        return block

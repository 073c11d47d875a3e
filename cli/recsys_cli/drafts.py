"""`recsys-meta placements test`"""

from recsys_cli.common import DatasetOption, JsonFlag, output, print_json
from recsys_cli.placements import FileArgument, open_dataset
from recsys_meta.errors import UserError


def backtest_file(file: FileArgument, dataset: DatasetOption = None, json: JsonFlag = False) -> None:
    """Say what a file's placements would cost, beside the live ones, in the backtest. It stores nothing."""
    from recsys_meta.evaluation.draft_tables import draft_tables
    from recsys_meta.evaluation.terminal import show
    from recsys_store.drafts import backtest_drafts
    from recsys_store.placement_files import read_placements

    if not (drafts := read_placements(file)):
        raise UserError(f"{file} holds no placement")
    reports, untested = {}, {}
    for name, report in backtest_drafts(*open_dataset(dataset), drafts):
        if isinstance(report, UserError):
            untested[name] = str(report)
            continue
        reports[name] = report
        if not json:
            output.print(show(draft_tables(name, report), [*report.notes, ""]))
    reasons = [f"{name}: {reason}" for name, reason in untested.items()]
    if not reports:
        raise UserError("; ".join(reasons))
    if json:
        print_json({"placements": reports, "untested": untested})
    else:
        output.print(show([], reasons))

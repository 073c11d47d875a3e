"""`recsys-meta evaluate`"""

from typing import Annotated

import typer

from recsys_cli.common import HtmlOption, JsonFlag, open_home, output, print_json, write_file


def evaluate(
    model: Annotated[str | None, typer.Argument(help="By default, the default model.")] = None,
    version: Annotated[int | None, typer.Option(help="By default, the live one.")] = None,
    dataset: Annotated[
        str | None, typer.Option(help="Score it on this dataset's test users instead of its own.")
    ] = None,
    html: HtmlOption = None,
    json: JsonFlag = False,
) -> None:
    """Print a model's report: how it does on held-out users, beside the baselines."""
    from recsys_meta.evaluation.terminal import report_tables
    from recsys_meta.inference.model.card import ModelCard
    from recsys_meta.metrics.report import Report

    home = open_home()
    stored = home.models.get(model, version)
    card = ModelCard.model_validate(stored.card)
    report = Report.model_validate(card.report)
    if dataset is not None:
        from recsys_meta.evaluation.held_out import evaluate_dataset

        other, trained_on = home.datasets.load(dataset), home.datasets.trained_on(stored)
        report = evaluate_dataset(home.models.load(stored), other, trained_on)
        home.reports.add("evaluation", dataset, report.model_dump(mode="json"), stored.name, stored.version)

    dataset = dataset or stored.dataset
    title = f"{stored.name}, version {stored.version}, on {dataset}"
    if html:
        from recsys_meta.evaluation.page import model_page

        write_file(html, model_page(title, report, card))
    if json:
        about = {"model": stored.name, "version": stored.version, "method": card.method, "dataset": dataset}
        print_json(about | report.model_dump(exclude={"insight"}) | {"training": card.training})
    else:
        output.print(title, "", report_tables(card.method, report), sep="\n")

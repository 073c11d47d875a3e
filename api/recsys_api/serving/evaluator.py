"""The process that runs one evaluation, or one test of a draft, for the server."""

import sys
from typing import Any

import psutil

from recsys_api.serving.jobs import Draft, EvaluationJob
from recsys_meta.errors import UserError
from recsys_meta.evaluation.held_out import PostedEpisode, evaluate_dataset, evaluate_episodes
from recsys_store.drafts import backtest_drafts
from recsys_store.home import Home
from recsys_store.tables import StoredReport


def run(job: EvaluationJob) -> None:
    home = Home(*job.home)
    try:
        stored = home.reports.get(job.report_id)
        home.reports.start(stored.id)
        report = _test(home, stored, job.draft) if job.draft else _evaluate(home, stored, job.episodes)
        home.reports.finish(stored.id, report)
    except (UserError, OSError) as error:
        home.reports.fail(job.report_id, str(error))


def _evaluate(home: Home, stored: StoredReport, posted: list[str]) -> dict[str, Any]:
    version = home.models.get(stored.model, stored.version)
    model, trained_on = home.models.load(version), home.datasets.trained_on(version)
    if not posted:
        report = evaluate_dataset(model, home.datasets.load(stored.dataset), trained_on)
    else:
        episodes = [PostedEpisode.model_validate_json(episode) for episode in posted]
        report = evaluate_episodes(model, episodes, trained_on)
    return report.model_dump(mode="json")


def _test(home: Home, stored: StoredReport, draft: Draft) -> dict[str, Any]:
    [(_, result)] = backtest_drafts(home, stored.dataset, {draft.name: draft.placement})
    if isinstance(result, UserError):
        raise result
    return draft.model_dump(mode="json", exclude_none=True) | {"result": result.model_dump(mode="json")}


if __name__ == "__main__":
    job = EvaluationJob.model_validate_json(sys.stdin.buffer.read())
    psutil.Process().nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 19))  # requests come first
    run(job)

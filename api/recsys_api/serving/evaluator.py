"""The process that runs one evaluation for the server."""

import sys

import psutil

from recsys_api.serving.jobs import EvaluationJob
from recsys_meta.errors import UserError
from recsys_meta.evaluation.held_out import PostedEpisode, evaluate_dataset, evaluate_episodes
from recsys_store.home import Home


def run(job: EvaluationJob) -> None:
    home = Home(*job.home)
    try:
        stored = home.reports.get(job.report_id)
        home.reports.start(stored.id)
        version = home.models.get(stored.model, stored.version)
        model, trained_on = home.models.load(version), home.datasets.trained_on(version)
        if not job.episodes:
            report = evaluate_dataset(model, home.datasets.load(stored.dataset), trained_on)
        else:
            episodes = [PostedEpisode.model_validate_json(episode) for episode in job.episodes]
            report = evaluate_episodes(model, episodes, trained_on)
        home.reports.finish(stored.id, report.model_dump(mode="json"))
    except (UserError, OSError) as error:
        home.reports.fail(job.report_id, str(error))


if __name__ == "__main__":
    job = EvaluationJob.model_validate_json(sys.stdin.buffer.read())
    psutil.Process().nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 19))  # requests come first
    run(job)

"""The running experiments of one worker: it sends each user to their arm, and notes what they were shown."""

import time
from collections.abc import Awaitable, Callable

from pydantic_core import to_json

from recsys_api.serving.served_model import AnswerResponse, ServedModel
from recsys_meta.errors import UserError
from recsys_meta.ids import read_id
from recsys_meta.inference.answer import Answer
from recsys_store.arms import Split
from recsys_store.experiments import Experiment
from recsys_store.exposures import SEPARATOR, Recorder

NOTHING = Answer({"item_id": []}, personalized=False)


class RunningExperiment:
    def __init__(self, experiment: Experiment, recorder: Recorder) -> None:
        self.id, self._split = experiment.id, Split(experiment.name, experiment.arms)
        self._sources, self._record = [arm.source for arm in experiment.arms], recorder.waiting.append
        labels = (
            {"name": experiment.name, "arm": arm.name, "external": arm.external} for arm in experiment.arms
        )
        self._fields = [b'"experiment":%s' % to_json(label) for label in labels]

    async def recommend(
        self, user: str | int, served: ServedModel, list_by: Callable[[str], Awaitable[AnswerResponse]]
    ) -> AnswerResponse:
        """`served` would answer without the experiment. `list_by` answers with the model of a given name."""
        try:
            user_id = read_id(user)
        except UserError:  # such as "undefined", which no event can have
            return await list_by(served.name)
        arm = self._split.arm_of(user_id)
        reply = await list_by(source) if (source := self._sources[arm]) else served.reply(NOTHING)
        self._record((self.id, user_id, arm, time.time(), SEPARATOR.join(reply.answer.item_ids)))
        reply.add_field(self._fields[arm])
        return reply

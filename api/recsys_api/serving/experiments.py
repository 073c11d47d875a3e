"""The running experiments of one worker: it sends each user to their arm, and notes what they were shown."""

import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple

import msgspec

from recsys_api.serving.served_model import AnswerResponse, ServedModel
from recsys_meta.errors import UserError
from recsys_meta.ids import read_id
from recsys_meta.inference.answer import Answer
from recsys_store.arms import Split
from recsys_store.experiments import Experiment
from recsys_store.exposures import SEPARATOR, Recorder

NOTHING = Answer({"item_id": []}, personalized=False)


class Assigned(NamedTuple):
    """A user in their arm."""

    experiment: "RunningExperiment"
    user_id: str
    arm: int  # its place among the arms
    source: str | None  # the name of the model that answers, or None in an external arm
    label: dict[str, Any]  # what a reply says of it

    @property
    def arm_name(self) -> str:
        return self.label["arm"]

    def expose(self, item_ids: Sequence[str]) -> None:
        exposure = self.experiment.id, self.user_id, self.arm, time.time(), SEPARATOR.join(item_ids)
        self.experiment.recorder.waiting.append(exposure)


class RunningExperiment:
    def __init__(self, experiment: Experiment, recorder: Recorder) -> None:
        self.id = experiment.id
        self.recorder = recorder
        self._split = Split(experiment.name, experiment.arms)
        self._sources = [arm.source for arm in experiment.arms]
        self._labels = [
            {"name": experiment.name, "arm": arm.name, "external": arm.external} for arm in experiment.arms
        ]

    def assign(self, user: str | int) -> Assigned | None:
        """None for an id such as "undefined", which no event can have."""
        try:
            user_id = read_id(user)
        except UserError:
            return None
        arm = self._split.arm_of(user_id)
        return Assigned(self, user_id, arm, self._sources[arm], self._labels[arm])

    async def recommend(
        self, user: str | int, served: ServedModel, list_by: Callable[[str], Awaitable[AnswerResponse]]
    ) -> AnswerResponse:
        """`served` would answer without the experiment. `list_by` answers with the model of a given name."""
        if not (assigned := self.assign(user)):
            return await list_by(served.name)
        reply = await list_by(assigned.source) if assigned.source else served.reply(NOTHING)
        assigned.expose(reply.answer.item_ids)
        reply.add_field(b'"experiment":%s' % msgspec.json.encode(assigned.label))
        return reply

"""The running experiments of one worker: it sends each user to their arm, and notes what they were shown."""

import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import msgspec
from fastapi.concurrency import run_in_threadpool

from recsys_api.serving.served_model import AnswerResponse, ServedModel
from recsys_meta.errors import UserError
from recsys_meta.ids import read_id
from recsys_meta.inference.answer import Answer
from recsys_store.arms import Arm, Split
from recsys_store.database import Database, DatabaseError
from recsys_store.entrants import arm_of
from recsys_store.experiments import Experiment
from recsys_store.exposures import SEPARATOR, Recorder

NOTHING = Answer({"item_id": []}, personalized=False)


Subject = str | tuple[str, str]  # whose requests are split: a model, or a dataset and its placement


class Assigned(NamedTuple):
    """A user in their arm."""

    experiment: "RunningExperiment"
    user_id: str
    place: int  # among the arms

    @property
    def arm(self) -> Arm:
        return self.experiment.arms[self.place]

    @property
    def label(self) -> dict[str, Any]:
        """What a reply says of it."""
        return {"name": self.experiment.name, "arm": self.arm.name, "external": self.arm.external}

    def expose(self, item_ids: Sequence[str]) -> None:
        exposure = self.experiment.id, self.user_id, self.place, time.time(), SEPARATOR.join(item_ids)
        self.experiment.recorder.waiting.append(exposure)


class RunningExperiment:
    def __init__(
        self,
        experiment: Experiment,
        recorder: Recorder,
        database: Database,
        is_database_up: Callable[[], bool],
    ) -> None:
        self.id, self.name, self.arms = experiment.id, experiment.name, experiment.arms
        self.subject: Subject = (
            (experiment.dataset, experiment.placement) if experiment.placement else experiment.model
        )
        self.recorder = recorder
        self._database, self._is_database_up = database, is_database_up
        self._split = Split(experiment.name, experiment.arms)
        self._look_up = partial(arm_of, database, experiment.id, experiment.dataset, self._split)

    async def assign(self, user: str | int) -> Assigned | None:
        """None for an id such as "undefined", which no event can have."""
        try:
            user_id = read_id(user)
        except UserError:
            return None
        return Assigned(self, user_id, await self._arm_of(user_id))

    async def _arm_of(self, user_id: str) -> int:
        """The database knows of a login at once, on whichever worker. Without it, the id alone decides."""
        if self._is_database_up():
            with suppress(DatabaseError):
                if self._database.is_sqlite:  # a read waits for no writer
                    return self._look_up(user_id)
                return await run_in_threadpool(self._look_up, user_id)
        return self._split.arm_of(user_id)

    async def recommend(
        self, user: str | int, served: ServedModel, list_by: Callable[[str], Awaitable[AnswerResponse]]
    ) -> AnswerResponse:
        """`served` would answer without the experiment. `list_by` answers with the model of a given name."""
        if not (assigned := await self.assign(user)):
            return await list_by(served.name)
        source = assigned.arm.source
        reply = await list_by(source) if source else served.reply(NOTHING)
        assigned.expose(reply.answer.item_ids)
        reply.add_field(b'"experiment":%s' % msgspec.json.encode(assigned.label))
        return reply

"""Runs many fits and keeps each result, so that an interrupted batch resumes and processes can share one."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from filelock import FileLock, Timeout

from recsys_meta import storage
from recsys_meta.cluster import spread
from recsys_meta.data.dataset import Dataset
from recsys_meta.errors import DivergedError, UserError
from recsys_meta.methods import load_method
from recsys_meta.progress import console
from recsys_meta.training.config import Config
from recsys_meta.training.fitting import Fitted, fit

Result = TypeVar("Result", bound=storage.Record)


class Job(NamedTuple):
    label: str
    method: str
    config: Config


@dataclass(frozen=True)
class Runner(Generic[Result]):
    """Fits each job and keeps what `measure` makes of it in `folder`, if there is one."""

    dataset: Dataset
    measure: Callable[[Dataset, str, Fitted], Result]
    shape: type[Result]
    device: str
    folder: Path | None

    def run(self, jobs: Sequence[Job], ray_address: str | None) -> list[Result | DivergedError]:
        """Jobs that another process has taken are passed over at first, and waited for at the end."""
        results: list[Result | DivergedError | None] = [self._kept(job) for job in jobs]
        if done := sum(result is not None for result in results):
            console.print(f"{done} of {len(jobs)} runs were kept from before.")
        for wait in (False, True):
            if left := [at for at, result in enumerate(results) if result is None]:
                claims = [(jobs[at], wait) for at in left]
                finished = spread(self._claim, claims, ray_address, wants_gpu=self.device != "cpu")
                for at, result in zip(left, finished, strict=True):
                    results[at] = result
                    self._keep(jobs[at], result)  # a Ray worker's folder may be on another disk
        return [result for result in results if result is not None]

    def _claim(self, job: Job, wait: bool) -> Result | DivergedError | None:
        if not (place := self._place(job)):
            return self._fit(job)
        try:
            with FileLock(place.with_suffix(".lock"), blocking=wait):
                result = self._kept(job) or self._fit(job)
                self._keep(job, result)
                return result
        except Timeout:
            return None

    def _keep(self, job: Job, result: Result | DivergedError | None) -> None:
        if isinstance(result, self.shape) and (place := self._place(job)) and not place.exists():
            with storage.writing(place, "run") as draft:
                (draft / "result.json").write_text(result.model_dump_json(), "utf-8")

    def _fit(self, job: Job) -> Result | DivergedError:
        console.print(f"Training {job.label}")
        try:
            return self.measure(
                self.dataset, job.method, fit(self.dataset, job.method, job.config, self.device)
            )
        except DivergedError as error:
            return error

    def _kept(self, job: Job) -> Result | None:
        if not (place := self._place(job)) or not place.exists():
            return None
        storage.verify(place, "run")
        return storage.read_json(place / "result.json", self.shape)

    def _place(self, job: Job) -> Path | None:
        """Named by all that the result depends on."""
        key = f"{self.dataset.manifest.hash} {self.shape.__name__} {job.config.model_dump_json()}"
        return self.folder and self.folder / f"{job.method}-{hashlib.sha256(key.encode()).hexdigest()[:16]}"


def check_method(dataset: Dataset, method: str) -> None:
    """Refuse at once what `fit` would refuse only when its turn came."""
    if not load_method(method).abilities.ranks and dataset.manifest.scale is None:
        raise UserError(
            f"{method} predicts ratings, and this dataset has only likes: leave it out", "methods"
        )

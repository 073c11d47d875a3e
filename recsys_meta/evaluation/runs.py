"""Runs many fits and keeps each result, so that an interrupted batch resumes and processes can share one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from filelock import FileLock, Timeout

from recsys_meta import storage
from recsys_meta.cluster import spread
from recsys_meta.data.dataset import Dataset
from recsys_meta.errors import DivergedError
from recsys_meta.methods.config import Config
from recsys_meta.progress import console
from recsys_meta.training.fitting import Fitted, fit, run_name

Result = TypeVar("Result", bound=storage.Record)

PATIENCE = 3_600  # seconds to wait for a run that another process has begun, before making it here too


class RunSpec(NamedTuple):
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

    def run(self, jobs: Sequence[RunSpec], ray_address: str | None) -> list[Result | DivergedError]:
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

    def _claim(self, job: RunSpec, wait: bool) -> Result | DivergedError | None:
        if not (place := self._place(job)):
            return self._fit(job)
        try:
            with FileLock(place.with_suffix(".lock"), timeout=PATIENCE if wait else 0):
                result = self._kept(job) or self._fit(job)
                self._keep(job, result)
                return result
        except Timeout:
            return self._fit(job) if wait else None

    def _keep(self, job: RunSpec, result: Result | DivergedError | None) -> None:
        if isinstance(result, self.shape) and (place := self._place(job)) and not place.exists():
            with storage.writing(place, "run") as draft:
                (draft / "result.json").write_text(result.model_dump_json(), "utf-8")

    def _fit(self, job: RunSpec) -> Result | DivergedError:
        console.print(f"Training {job.label}")
        try:
            return self.measure(
                self.dataset, job.method, fit(self.dataset, job.method, job.config, self.device)
            )
        except DivergedError as error:
            return error

    def _kept(self, job: RunSpec) -> Result | None:
        if not (place := self._place(job)) or not place.exists():
            return None
        storage.verify(place, "run")
        return storage.read_json(place / "result.json", self.shape)

    def _place(self, job: RunSpec) -> Path | None:
        return self.folder and self.folder / f"{run_name(self.dataset, *job[1:])}-{self.shape.__name__}"

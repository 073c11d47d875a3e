"""A finished model that could not be published waits here for the same command to be run again."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from recsys_meta.errors import UserError
from recsys_meta.inference.recommender import Recommender
from recsys_meta.progress import console


@dataclass(frozen=True)
class Unpublished:
    checkpoints: Path
    run: str  # the name that the run's checkpoints start with
    variant: str  # whatever else the model depends on

    def load(self) -> Recommender | None:
        for folder in self._folders():
            with suppress(UserError):  # the disk filled up, or the folder is damaged
                return Recommender.load(folder / self.variant)
        return None

    @contextmanager
    def until_published(self, model: Recommender) -> Iterator[None]:
        """Keep the model if the block fails, and else remove all that the run has left."""
        try:
            yield
        except Exception:
            if self.load() or self._keep(model):
                console.print("The model is kept: the same command will publish it without training again.")
            raise
        for folder in self._folders():
            shutil.rmtree(folder)
        for checkpoint in self.checkpoints.glob(f"{self.run}.*fit"):
            checkpoint.unlink(missing_ok=True)

    def _keep(self, model: Recommender) -> bool:
        """Where there is room. If there is none, a network still has its last checkpoints."""
        for place in self._places():
            with suppress(OSError):
                place.mkdir(exist_ok=True)
                folder = tempfile.mkdtemp(prefix=f"{self.run}.model-", dir=place)
                model.save(Path(folder, self.variant))
                return True
        return False

    def _places(self) -> list[Path]:
        with suppress(FileNotFoundError):  # no temporary folder can be written to
            return [self.checkpoints, Path(tempfile.gettempdir())]
        return [self.checkpoints]

    def _folders(self) -> list[Path]:
        """Anyone may write to the temporary folder, so only this user's count."""
        found = (folder for place in self._places() for folder in place.glob(f"{self.run}.model-*"))
        return [
            folder for folder in found if not hasattr(os, "getuid") or folder.lstat().st_uid == os.getuid()
        ]

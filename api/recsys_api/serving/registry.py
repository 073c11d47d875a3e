"""The live version of every model, in memory. Requests read it without touching the database."""

import gc
import logging
from collections.abc import Sequence
from typing import NamedTuple

from starlette.exceptions import HTTPException

from recsys_api.serving.lanes import Lanes
from recsys_api.serving.metrics import Metrics
from recsys_api.serving.placements import ServedPlacements
from recsys_api.serving.served_model import ServedModel
from recsys_meta.data.patched import LARGE
from recsys_meta.errors import NotFoundError, UserError
from recsys_meta.inference.recommender import Recommender
from recsys_store.database import DatabaseError
from recsys_store.events import Checker
from recsys_store.home import Home
from recsys_store.known_users import StoredUsers
from recsys_store.placements import Placements
from recsys_store.stream import Follower
from recsys_store.tables import ModelVersion
from recsys_store.versions import no_such_model

log = logging.getLogger(__name__)


class Loaded(NamedTuple):
    stored: ModelVersion
    served: ServedModel
    follower: Follower
    checker: Checker
    users: StoredUsers | None = None  # None if the dataset's files do not load


class ModelRegistry:
    def __init__(self, home: Home, metrics: Metrics) -> None:
        self._home, self._metrics, self._lanes = home, metrics, Lanes()
        # By name, the default also under None, and pinned versions as "name:version". It is replaced whole.
        self._loaded: dict[str | None, Loaded | None] = {}
        self.placements = ServedPlacements(Placements(home.database, self._recommender))
        self.complete = True  # False while some live version, or its dataset, does not load

    @property
    def versions(self) -> dict[str, int]:
        models = self._loaded.items()
        return {name: loaded.served.version for name, loaded in models if name and loaded and ":" not in name}

    def get(self, name: str | None = None) -> ServedModel:
        return self._find(None, name).served

    def of_dataset(self, dataset: str | None, name: str | None = None) -> ServedModel:
        """The named model, or else one trained on the dataset, preferring the default."""
        return self._find(dataset, name).served

    def _recommender(self, dataset: str, name: str | None) -> Recommender:
        return self._find(dataset, name).served.recommender

    def with_users(self, dataset: str | None, name: str | None) -> tuple[ServedModel, StoredUsers]:
        loaded = self._find(dataset, name)
        if loaded.users is None:
            raise HTTPException(503, "this dataset's files do not load: the server's log has the cause")
        return loaded.served, loaded.users

    def checker(self, dataset: str | None, name: str | None = None) -> Checker | None:
        """For events on the scale of the model that answers. None if a dataset is named that has no model."""
        try:
            return self._find(dataset, name).checker
        except NotFoundError:
            if dataset is None or name is not None:
                raise
        return None

    def _find(self, dataset: str | None, name: str | None) -> Loaded:
        models = self._loaded
        if name is None and dataset is not None:
            for loaded in models.values():
                if loaded and loaded.stored.dataset == dataset:
                    return loaded
            raise NotFoundError(f"no model was trained on a dataset {dataset!r}", "dataset")
        if name not in models:
            raise no_such_model(name, [known for known in models if known and ":" not in known])
        if (loaded := models[name]) is None:
            raise HTTPException(503, "this model's files do not load: the server's log has the cause")
        if dataset not in (None, loaded.stored.dataset):
            raise UserError(f"{name} is a model of {loaded.stored.dataset}, not of {dataset!r}", "dataset")
        return loaded

    def knows(self, dataset: str, item_id: str) -> bool:
        """Whether any model of this dataset has the item, withdrawn or not."""
        models = (
            loaded.served for loaded in self._loaded.values() if loaded and loaded.stored.dataset == dataset
        )
        return any(item_id in served.recommender.catalogue.rows for served in models)

    def refresh(self, pinned: Sequence[ModelVersion] = (), anew: bool = False) -> None:
        """Load what has changed, or all `anew`, then switch to it in one step.

        Pinned versions are served, live or not.
        """
        default, versions = self._home.models.default(), self._home.models.servable()
        revisions = self._home.items.revisions()
        live = {version.name: version for version in versions if version.live}
        live |= {f"{version.name}:{version.version}": version for version in pinned}
        best = {name: self._best(name, version, versions, revisions, anew) for name, version in live.items()}
        loaded = {name: found and self._with_users(found) for name, found in best.items()}
        self.complete = all(
            found and found.users and found.stored.key == live[name].key for name, found in loaded.items()
        )
        unnamed: dict[str | None, Loaded | None] = {None: loaded[default]} if default in loaded else {}
        replaces = any(old is not loaded.get(name) for name, old in self._loaded.items() if name)
        self._loaded = unnamed | loaded
        self.placements.refresh()
        if replaces:
            gc.collect()  # the tracebacks of refused requests hold on to the old models
        self._home.datasets.sweep_indexes()
        self._home.archives.close_replaced()

    def catch_up(self) -> None:
        """Bring the models' trends up to the stored events."""
        for name, loaded in self._loaded.items():
            if name and loaded:
                loaded.served.recommender = loaded.follower.catch_up()

    def _with_users(self, loaded: Loaded) -> Loaded:
        """Those of the current dataset, which may be newer than the model."""
        current = self._home.datasets.find(loaded.stored.dataset)
        if loaded.users and loaded.users.dataset_key == (current and current.key):
            return loaded
        try:
            return loaded._replace(users=StoredUsers(self._home, loaded.served.recommender))
        except DatabaseError:
            raise
        except Exception as error:
            log.error("the dataset %s does not load: %s", loaded.stored.dataset, error)
            return loaded._replace(users=None)

    def _best(
        self,
        name: str,
        live: ModelVersion,
        versions: list[ModelVersion],
        revisions: dict[str, int],
        anew: bool,
    ) -> Loaded | None:
        """The live version; if it does not load, the one being served, or else the one live before.

        `name` is the key in `_loaded`, so a pinned version has no stand-in.
        """
        current = self._loaded.get(name)
        before = [old for old in versions if old.name == name and old.version == live.model.previous_version]
        for stored in [live, current.stored] if current else [live, *before]:
            try:
                return self._load(stored, revisions.get(stored.dataset, 0), None if anew else current)
            except DatabaseError:
                raise
            except Exception as error:
                self._metrics.load_failures.inc()
                log.error("%s version %d does not load: %s", stored.name, stored.version, error)
        return None

    def _load(self, stored: ModelVersion, revision: int, current: Loaded | None) -> Loaded:
        if current is None or current.stored.key != stored.key:
            follower = Follower(self._home, self._home.models.load(stored))
            served = ServedModel(stored.name, stored.version, follower.catch_up(), self._lanes)
            log.info("serving %s version %d", stored.name, stored.version)
            return Loaded(stored, served, follower, Checker(served.dataset))
        if current.follower.revision != revision:
            model = current.follower.follow_items()
            if len(model.catalogue) <= LARGE:
                model.recommend()  # builds its graph, which the next request would wait for
            current.served.recommender = model  # first, since histories may then name its new rows
            if current.users:
                current.users.follow(model)
        return current

"""Every dataset's placements, in memory, with what is wrong with them on the catalogue that is served."""

import logging
from functools import partial

from starlette.exceptions import HTTPException

from recsys_meta.inference.placement import Placement
from recsys_store.placements import UNCONFIGURED, Placements, faults_of, no_such_placement

log = logging.getLogger(__name__)


class ServedPlacements:
    def __init__(self, store: Placements) -> None:
        self.store = store  # which checks a placement against the models that are loaded
        # Both are by dataset and name, and are replaced whole.
        self._stored: dict[tuple[str, str], Placement] = {}
        self.faults: dict[tuple[str, str], list[str]] = {}

    def get(self, dataset: str, name: str) -> Placement:
        if placement := self._stored.get((dataset, name)) or UNCONFIGURED.get(name):
            return placement
        names = dict.fromkeys([*(name for own, name in self._stored if own == dataset), *UNCONFIGURED])
        raise no_such_placement(dataset, name, list(names), "placements")

    def refresh(self) -> None:
        """Logs each fault once, when it appears."""
        self._stored = {(each.dataset, each.name): each.stored for each in self.store.stored() if each.stored}
        faults = {}
        for (dataset, name), placement in self._stored.items():
            try:
                faults[dataset, name] = faults_of(placement, partial(self.store.find_model, dataset))
            except HTTPException as error:  # its model does not load
                faults[dataset, name] = [f"model: {error.detail}"]
            for fault in faults[dataset, name]:
                if fault not in self.faults.get((dataset, name), ()):
                    log.error("the placement %s of %s needs mending: %s", name, dataset, fault)
        self.faults = faults

"""What every method declares, and the base of the classic ones, which fit in one call and need no torch."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from recsys_meta.data.episodes import Episodes, TrainingData
from recsys_meta.inference.model.runtime import Steps
from recsys_meta.methods.config import Config


@dataclass(frozen=True)
class Abilities:
    """The trainer, the reports and the shared tests follow these."""

    ranks: bool = False  # has a ranking head, and so also learns from purchases or clicks
    places_items: bool = True  # tells unrated items apart by their fields
    rehearses: bool = False  # can adapt by rehearsal as well as through a shortcut


class Method(ABC):  # noqa: B024 (its two kinds below and in network.py have the abstract methods)
    Config: ClassVar[type[Config]] = Config
    abilities: ClassVar[Abilities] = Abilities()
    search_space: ClassVar[dict[str, list[Any]]] = {}  # what `tune` tries, by setting


class Classic(Method):
    @classmethod
    def choose_settings(cls, config: Any, data: TrainingData, validation: Episodes) -> Any:
        """Fill in the settings that depend on the data. `validation` may hold no users."""
        return config

    @classmethod
    @abstractmethod
    def fit(cls, config: Any, data: TrainingData) -> Steps: ...

"""A trained image model, and its folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import safetensors.torch

from recsys_meta import storage
from recsys_meta.devices import choose_device
from recsys_meta.images.methods import load_method
from recsys_meta.images.methods.base import Learner
from recsys_meta.inference.model.card import TrainingLog
from recsys_meta.storage import Record

KIND = "few-shot image model"


class TrainingSet(Record):
    source: Path
    seen: dict[str, str]  # the training and validation classes: each one's name and digest


class ImageCard(Record):
    method: str
    config: dict[str, Any]
    sets: dict[str, TrainingSet]
    training_classes: int
    training: TrainingLog  # its validation figure is the error rate


@dataclass(frozen=True)
class ImageModel:
    card: ImageCard
    learner: Learner

    def save(self, folder: str | Path) -> None:
        with storage.writing(Path(folder), KIND) as draft:
            (draft / "card.json").write_text(self.card.model_dump_json(indent=1), "utf-8")
            (draft / "weights.safetensors").write_bytes(safetensors.torch.save(self.learner.state_dict()))

    @classmethod
    def load(cls, folder: str | Path, device: str = "auto") -> Self:
        storage.verify(Path(folder), KIND)
        card = storage.read_json(Path(folder, "card.json"), ImageCard)
        kind = load_method(card.method)
        learner = kind(kind.Config.of(kind.Config.former | card.config), card.training_classes)
        learner.load_state_dict(safetensors.torch.load_file(Path(folder, "weights.safetensors")))
        return cls(card, learner.to(choose_device(device)).eval())

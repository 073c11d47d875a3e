"""The settings that every image method has, and presets of them."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from recsys_meta.methods.config import LoopConfig


class ImageConfig(LoopConfig):
    size: int = Field(84, ge=16, le=512)  # images are resized to size x size
    grey: bool = False
    split: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (64, 16, 20)  # train, validation, test
    injections: tuple[NonNegativeInt, ...] = ()  # the training step at which each set joins; empty: all at 0

    ways: int = Field(5, ge=2)
    shots: PositiveInt = 1
    queries: PositiveInt = 15  # of each class, in validation and test tasks
    training_queries: PositiveInt = 5
    jigsaw: bool = False  # each task shuffles the quarters of its images in its own way

    turns: bool = False  # training turns each class of a task by a multiple of 90 degrees
    flips: bool = True  # training mirrors half of the images
    shift: NonNegativeInt = 6  # training moves each image by up to this many pixels

    backbone: Literal["conv4", "resnet12", "resnet18"] = "conv4"
    channels: PositiveInt = 32  # of Conv-4
    strided: bool = False  # Conv-4 halves the image by strides, not by pooling
    global_pool: bool = False  # Conv-4 ends in a mean over the image, as the ResNets do
    transductive: bool = True  # as in both papers, a task's queries share their batch-norm statistics

    epochs: PositiveInt = 30
    epoch_steps: PositiveInt = 100
    batch_size: PositiveInt = 4  # tasks
    learning_rate: PositiveFloat = 1e-3
    validation_tasks: PositiveInt = 200  # of each set, after each epoch
    gradient_clip: PositiveFloat | None = 10.0
    patience: PositiveInt | None = None

    # What models were trained with before a setting existed, where that is not its default.
    former: ClassVar[dict[str, Any]] = {}

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.jigsaw and self.size % 2:
            raise ValueError("jigsaw needs an even size")
        if self.injections and min(self.injections) > 0:
            raise ValueError("one of the injections must be 0, so that training has a set to start on")
        if self.injections and max(self.injections) >= self.epochs * self.epoch_steps:
            raise ValueError("an injection comes after the last step: raise epochs")
        return self

    @property
    def colours(self) -> int:
        return 1 if self.grey else 3

    @property
    def final_side(self) -> int:
        """Of an image after Conv-4."""
        return -(-self.size // 16) if self.strided else self.size // 16


# A method takes from a preset the settings that it has.
PRESETS: dict[str, dict[str, Any]] = {
    "photos": {},
    "characters": {
        "size": 28,
        "grey": True,
        "split": (1100, 100, 423),
        "turns": True,
        "flips": False,
        "shift": 1,
        "channels": 64,
        "batch_size": 16,
        "learning_rate": 3e-3,
        "inner_steps": 1,
        "inner_rate": 0.5,
    },
}
# First-order MAML learns little from one large inner step.
PRESET_EXCEPTIONS = {("characters", "fo-maml"): {"inner_steps": 3, "inner_rate": 0.1}}

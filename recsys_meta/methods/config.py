"""The settings of the training loop."""

from typing import Any, ClassVar, Self

from pydantic import ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt, ValidationError

from recsys_meta.errors import UserError, describe
from recsys_meta.storage import Record


class Config(Record):
    """Any method's settings. Unknown keys are refused."""

    model_config = ConfigDict(allow_inf_nan=False)

    renamed: ClassVar[dict[str, str]] = {}  # a setting's name in models that a release stored -> its name now

    seed: int = Field(0, ge=0, lt=2**32)

    @classmethod
    def of(cls, settings: dict[str, Any]) -> Self:
        settings = cls._with_current_names(settings)
        if unknown := sorted(set(settings) - set(cls.model_fields)):
            known = ", ".join(cls.model_fields)
            raise UserError(f"this method has no setting {', '.join(unknown)}; it has: {known}")
        try:
            return cls(**settings)
        except ValidationError as error:
            raise UserError(f"bad setting: {describe(error)}") from None

    @classmethod
    def still_known(cls, stored: dict[str, Any]) -> dict[str, Any]:
        """Those of a stored model's settings that the method still has."""
        settings = cls._with_current_names(stored)
        return {name: value for name, value in settings.items() if name in cls.model_fields}

    @classmethod
    def _with_current_names(cls, settings: dict[str, Any]) -> dict[str, Any]:
        return {cls.renamed.get(name, name): value for name, value in settings.items()}


class LoopConfig(Config):
    epochs: PositiveInt = 6
    batch_size: PositiveInt = 32
    learning_rate: PositiveFloat = 2e-3  # AdamW's rate at the start
    decay: bool = True  # the rate falls linearly to zero over `epochs`
    weight_decay: NonNegativeFloat = 0.0
    gradient_clip: PositiveFloat | None = None  # a longer gradient is scaled down to this norm
    # Above 0, the model is a running average of the weights, of which each step keeps this share.
    averaging: float = Field(0.0, ge=0, lt=1)
    patience: PositiveInt | None = 3  # epochs without a better validation figure before stopping

"""The settings of `ctml-plus`."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from recsys_meta.meta.modulation import ModulationConfig
from recsys_meta.training.config import LoopConfig


class CtmlPlusConfig(LoopConfig, ModulationConfig):
    epochs: PositiveInt = 6
    epoch_size: PositiveInt | None = None  # episodes; by default it grows with the root of the users
    batch_size: PositiveInt = 128
    query_size: PositiveInt = 96  # query ratings sampled per episode
    learning_rate: PositiveFloat = 4e-3
    weight_decay: NonNegativeFloat = 0.1
    field_decay: NonNegativeFloat = 6.0  # the weight decay of field and profile embeddings
    averaging: float = Field(0.99, ge=0, lt=1)
    dropout: float = Field(0.3, ge=0, lt=1)
    patience: PositiveInt | None = None

    taste_rank: PositiveInt = 20  # factors of who rated what how
    audience_rank: PositiveInt = 48  # factors of who rated what at all
    links: NonNegativeInt = 64  # items that each rated item points to
    lean: PositiveFloat | None = (
        None  # on links, where 1 is as trained; by default chosen on validation users
    )

    key_width: int = Field(64, ge=2)
    user_width: PositiveInt = 96
    inner_steps: NonNegativeInt = 3
    gate: bool = True  # off, the clusters change nothing
    task_width: PositiveInt = 32

    ranking_weight: NonNegativeFloat = 1.0
    cluster_weight: NonNegativeFloat = 0.02  # of the loss that keeps assignments sharp and clusters even
    shortcut_weight: NonNegativeFloat = 0.1

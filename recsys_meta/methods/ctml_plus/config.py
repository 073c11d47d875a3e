"""The settings of `ctml-plus`."""

from typing import ClassVar, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from recsys_meta.methods.config import LoopConfig


class CtmlPlusConfig(LoopConfig):
    renamed: ClassVar[dict[str, str]] = {"lean": "temperature"}

    # The training loop
    epochs: PositiveInt = 6
    epoch_size: PositiveInt | None = None  # episodes in an epoch; by default more with more users
    batch_size: PositiveInt = 128
    learning_rate: PositiveFloat = 5e-3
    weight_decay: NonNegativeFloat = 0.5
    field_decay: NonNegativeFloat = 3.0  # the weight decay of field and profile embeddings
    averaging: float = Field(0.995, ge=0, lt=1)
    dropout: float = Field(0.2, ge=0, lt=1)
    patience: PositiveInt | None = None
    # Multiplies the steps of the timeline and of the sequence model, where more compute buys accuracy.
    budget: PositiveFloat = 1.0

    # What is counted of each item
    taste_rank: PositiveInt = 20  # factors of how it is rated
    audience_rank: PositiveInt = 48  # factors of who takes it
    context_rank: PositiveInt = 15  # factors of what is taken just before and after it
    links: NonNegativeInt = 64  # companions: items that the same users take
    successors: NonNegativeInt = 48  # items that often follow it
    words: bool = True  # also place items by their titles, texts and vectors
    encoder: str | None = Field(None, min_length=1)  # of sentences: a Hugging Face repository, or a folder
    encoder_weight: PositiveFloat | None = None  # of its terms beside the words; by default the data chooses

    # The network
    key_width: int = Field(64, ge=2)
    user_width: PositiveInt = 64
    inner_steps: NonNegativeInt = 3
    gate: bool = True  # false switches CTML's gate off, so that its clusters change nothing
    # The least share of batches that learn what users did next. At 0, the model reads no times.
    timeline: float = Field(0.4, ge=0, lt=1)
    # Attention over item ids. By default a dense log gets it, and keeps it if the timeline comes to trust it.
    sequence: bool | None = None
    repeats: bool = True  # learn how likely users are to take an item again
    # Divides the query vector of lasting taste after training, so above 1 a list follows links more and
    # embeddings less. By default validation users choose it.
    temperature: PositiveFloat | None = None
    # After training, how much of its key a new item takes from its fields and guessed statistics. The less,
    # the more plain word matches decide among new items. By default the validation period chooses it.
    guess_weight: PositiveFloat | None = None

    # The weights of the losses, beside that of the ratings
    ranking_weight: NonNegativeFloat = 1.0
    # Keeps each user in one cluster and all clusters in use. Below a quarter of `shortcut_weight`, all
    # learning paths fall into one cluster; far above, into clusters that the shortcut cannot predict.
    cluster_weight: NonNegativeFloat = 0.026
    shortcut_weight: NonNegativeFloat = 0.1

    @model_validator(mode="after")
    def _parts_are_read(self) -> Self:
        if self.sequence and not self.timeline:
            raise ValueError("the timeline reads the sequence model, so that needs a timeline above 0")
        if self.encoder and not self.words:
            raise ValueError("an encoder reads words, so it needs words=true")
        if self.encoder_weight and not self.encoder:
            raise ValueError("encoder_weight needs an encoder")
        return self

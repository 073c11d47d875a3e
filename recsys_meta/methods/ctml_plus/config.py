"""The settings of `ctml-plus`."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from recsys_meta.meta.modulation import ModulationConfig
from recsys_meta.meta.path_learners import PathLearnerName
from recsys_meta.methods.config import LoopConfig


class CtmlPlusConfig(LoopConfig, ModulationConfig):
    epochs: PositiveInt = 6
    epoch_size: PositiveInt | None = None  # episodes an epoch; by default more with more users
    batch_size: PositiveInt = 128
    query_size: PositiveInt = 96  # query ratings sampled per episode
    learning_rate: PositiveFloat = 5e-3
    weight_decay: NonNegativeFloat = 0.5
    field_decay: NonNegativeFloat = 3.0  # the weight decay of field and profile embeddings
    averaging: float = Field(0.995, ge=0, lt=1)
    dropout: float = Field(0.2, ge=0, lt=1)
    patience: PositiveInt | None = None

    taste_rank: PositiveInt = 20  # factors of how items are rated
    audience_rank: PositiveInt = 48  # factors of who rates them
    context_rank: PositiveInt = 15  # factors of what is taken just before and after them
    successors: NonNegativeInt = 48  # items that often follow, which each event boosts
    # The share of batches that learn what users did next. At 0, times, trends and repeats go unread.
    timeline: float = Field(0.4, ge=0, lt=1)
    repeats: bool = True  # learn how likely users are to take an item again
    words: bool = True  # place items by their titles, texts and vectors
    links: NonNegativeInt = 64  # neighbours that each rated item boosts
    # Above 1, lists follow links more and embeddings less than in training. Validation users choose it.
    lean: PositiveFloat | None = None

    key_width: int = Field(64, ge=2)
    user_width: PositiveInt = 64
    inner_steps: NonNegativeInt = 3
    gate: bool = True  # false switches CTML's gate off, so that its clusters change nothing
    task_width: PositiveInt = 32
    path_clusters: NonNegativeInt = 8
    path_learner: PathLearnerName = "linear"

    ranking_weight: NonNegativeFloat = 1.0
    # Of the loss that keeps assignments sharp and clusters even. Below a quarter of `shortcut_weight`, paths
    # fall into one cluster; far above, into clusters that no shortcut can predict.
    cluster_weight: NonNegativeFloat = 0.026
    shortcut_weight: NonNegativeFloat = 0.1

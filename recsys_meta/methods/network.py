"""The base of the methods that the loop trains and that are exported to ONNX."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_meta.data.arrays import Items, Taste
from recsys_meta.data.dataset import Dataset
from recsys_meta.data.episodes import Episodes, TrainingData
from recsys_meta.data.history import History
from recsys_meta.inference.signals.base import Signal
from recsys_meta.methods.base import Method
from recsys_meta.methods.episode_batches import EpisodeBatch, EpisodeBatches, EpisodeConfig


class Batches(Protocol):
    """A source of batches: tuples of tensors, already on the device, in a few fixed shapes."""

    steps: int  # batches in an epoch

    def epoch(self, number: int) -> Iterator[Any]:
        """Draws with torch's global generator, which the loop seeds."""


class Network(Method, nn.Module):
    """A method gives three steps and, unless it is the squared error, its loss as `forward`.

    The steps must be free of branches on tensors' values and sizes, and change no state outside training.
    """

    Config: ClassVar[type[EpisodeConfig]] = EpisodeConfig
    fewest_validation_users: ClassVar[int] = 1  # with fewer, the last epoch is kept and not the best
    takes_gradients: ClassVar[bool] = False  # inside `adapt`, which export must then trace in another way
    item_fields: Tensor
    dislike_below = 0.0  # the `p_like` under which lists mark an item down steeply; 0 for no penalty at all
    weighs_looks = False  # whether it learns how much an item that was only looked at comes back
    known_width = 0  # if above 0, `encode_items` also takes what the `tables` know of each item

    def __init__(self, config: Any, data: TrainingData) -> None:
        nn.Module.__init__(self)
        self.config = config
        self.profile_slots = data.user_vocabulary.slots
        self.profile_codes = data.user_vocabulary.size
        self.kind_codes = len(data.kinds) + 1  # one more for an event of no kind
        self.support_size = data.support
        self.register_buffer("item_fields", torch.tensor(data.item_fields), persistent=False)
        low, high = (data.scale.low, data.scale.high) if data.scale else (1.0, 5.0)
        self.star = (high - low) / 4  # one star, on the dataset's scale
        self.no_stars = low - self.star  # the rating that would be zero stars
        self.mean_stars = float(data.ratings.mean(dtype=float) - self.no_stars) / self.star

    @property
    def continues(self) -> bool:
        """Whether a refit goes on from these weights, through `continued`. Otherwise it starts anew."""
        return self.known_width > 0

    @abstractmethod
    def encode_items(self, rows: Tensor, fields: Tensor) -> Items[Tensor]:
        """rows [items], BLANK for an item that training never saw; fields [items, slots]."""

    @abstractmethod
    def adapt(self, support: History[Tensor], vectors: Tensor, rehearsed: bool) -> Taste[Tensor]:
        """vectors [users, support, width] are those of the support items."""

    @abstractmethod
    def score(self, state: Tensor, vectors: Tensor) -> Tensor:
        """vectors [users, items, width] -> [users, items, 1] ratings or [users, items, levels] chances."""

    def forward(self, batch: Any) -> Tensor:
        support_vectors, query_vectors = self.look_up(batch)
        taste = self.adapt(batch.support, support_vectors, rehearsed=True)
        return self.query_loss(taste.state, query_vectors, batch)

    def batches(self, data: TrainingData, device: torch.device) -> Batches:
        return EpisodeBatches(data, self.config, device)

    def validation_figure(self, metrics: Mapping[str, Any]) -> float:
        """What early stopping and `tune` minimise, from the validation users' mean metrics."""
        return metrics["rmse"] / self.star

    def choose_settings(self, dataset: Dataset, data: TrainingData, validation: Episodes) -> None:
        """After training, fill in `self.config` where it depends on the data. `validation` may be empty."""

    def signals(self) -> list[Signal]:
        """For a method that reads statistics of items: the tables that serving keeps beside its weights."""
        return []

    def continued(self, data: TrainingData) -> "Network":
        """For such a method: a copy with the tables of more data in the same vocabularies, to train on."""
        raise NotImplementedError

    def inspect(self, support: History[Tensor], vectors: Tensor) -> dict[str, Tensor]:
        """For methods with a `Modulator`: see its `inspect`."""
        return {}

    def look_up(self, batch: EpisodeBatch) -> tuple[Tensor, Tensor]:
        """The vectors of a batch's support items and query items."""
        rows = torch.cat([batch.support.items, batch.query_items], 1)
        if len(self.item_fields) < rows.numel():  # a small catalogue is cheaper to encode whole
            every_row = torch.arange(len(self.item_fields), device=rows.device)
            vectors = functional.embedding(rows, self.encode_items(every_row, self.item_fields).vectors)
        else:
            flat = rows.flatten()
            vectors = self.encode_items(flat, self.item_fields[flat]).vectors.unflatten(0, rows.shape)
        support_vectors, query_vectors = vectors.tensor_split([batch.support.items.shape[1]], 1)
        return support_vectors, query_vectors

    def support_loss(self, stars: Tensor, ratings: Tensor, mask: Tensor) -> Tensor:
        """Each user's mean squared error [users], of predicted stars [users, support, 1].

        A short support counts for less. One rating that pulled as hard as a whole one would overshoot.
        """
        shares = mask / mask.sum(1, keepdim=True).clamp_min(self.support_size)
        return (shares * (stars[..., 0] - self.to_stars(ratings)).square()).sum(1)

    def query_loss(self, state: Tensor, query_vectors: Tensor, batch: EpisodeBatch) -> Tensor:
        """The mean squared error, in stars."""
        return ((self.score(state, query_vectors)[..., 0] - batch.query_ratings) / self.star).square().mean()

    def to_stars(self, ratings: Tensor) -> Tensor:
        """Any scale becomes 1 to 5, for which the papers chose their rates."""
        return (ratings - self.no_stars) / self.star

    def from_stars(self, stars: Tensor) -> Tensor:
        return stars * self.star + self.no_stars

"""The sequence model: one block of attention over a history's latest events, with embeddings of item ids.

Ids would learn the events that the timeline is trained on by heart. So this model is fitted beforehand, as
the other statistics are, and each fold by time has a copy that knows nothing after its cut. The timeline
then learns how far to trust it: much on a dense log whose order matters, and not at all on many others.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.history import History
from recsys_meta.methods.ctml_plus.columns import Columns
from recsys_meta.methods.layers import quiet_linear

WIDTH = 48
HEADS = 2
WINDOW = 32  # the latest events, which it attends to
PAUSE_SCALES = 1, 60, 3_600, 864_000  # seconds: the pause after an event is read as exp(-pause / scale)
START_FADINGS = 1.5, 0.3  # by head: before training, attention falls with the distance to this power
FADING_GAIN = 4  # lets the attention to each distance learn this many times as fast as the other weights
UNSEEN = -1e4  # the logit of an event outside the window
LONGEST_PAUSE = 1e12  # seconds: a finite stand-in for an unknown or infinite one

TABLE = Columns(embedding=WIDTH, key=WIDTH)  # what it has of each item


class SequenceReader(nn.Module):
    """From the embeddings of some events to a query, whose product with an item's key is that item's lift."""

    pause_rates: Tensor

    def __init__(self, centre: float, unit: float) -> None:
        """A rating is read as (rating - centre) / unit."""
        super().__init__()
        self.centre = centre
        self.unit = unit
        self.register_buffer("pause_rates", -1 / torch.tensor(PAUSE_SCALES), persistent=False)
        self.from_circumstances = quiet_linear(len(PAUSE_SCALES) + 2, WIDTH, 0.3)
        # With one block, a head's projections of keys and values fold into those of its query and output.
        self.questions = quiet_linear(WIDTH, HEADS * WIDTH, 0.2)
        self.from_answers = nn.Linear(HEADS * WIDTH, WIDTH)
        fading = torch.arange(WINDOW).log1p()[:, None] * torch.tensor(START_FADINGS)
        self.by_distance = nn.Parameter(-fading / FADING_GAIN)  # [WINDOW, HEADS]
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 2 * WIDTH), nn.ReLU(), nn.Linear(2 * WIDTH, WIDTH)
        )
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, support: History[Tensor], embeddings: Tensor) -> Tensor:
        """[users, WIDTH]: the query after each history's last event. embeddings [users, events, WIDTH]"""
        events = self._events(support, embeddings)
        later_events = support.mask.sum(1, keepdim=True) - support.mask.cumsum(1)
        distances = (later_events + WINDOW * (1 - support.mask)).clamp_max(WINDOW).long()[:, None]
        latest = (distances == 0).to(events.dtype) @ events
        return self._attend(latest, events, distances)[:, 0]

    def after_each(self, support: History[Tensor], embeddings: Tensor) -> Tensor:
        """[users, WINDOW, WIDTH]: for training, the query after every event of histories of that length."""
        events = self._events(support, embeddings)
        distances = torch.arange(WINDOW)[:, None] - torch.arange(WINDOW)
        return self._attend(events, events, distances.where(distances >= 0, WINDOW)[None])

    def _events(self, support: History[Tensor], embeddings: Tensor) -> Tensor:
        ages = (support.now[:, None] - support.times).clamp(0, LONGEST_PAUSE)
        ages = ages.masked_fill(ages.isnan(), 0)
        pauses = (ages - functional.pad(ages, (0, 1))[:, 1:]).clamp_min(0).to(embeddings.dtype)[..., None]
        scores = (support.ratings[..., None] - self.centre) / self.unit
        circumstances = torch.cat([(pauses * self.pause_rates).exp(), scores, support.looked[..., None]], -1)
        return embeddings + self.from_circumstances(circumstances)

    def _attend(self, askers: Tensor, events: Tensor, distances: Tensor) -> Tensor:
        """askers [users, askers, WIDTH]; distances [users or 1, askers, events], with WINDOW for unseen."""
        by_distance = functional.pad(FADING_GAIN * self.by_distance, (0, 0, 0, 1), value=UNSEEN)
        logits = functional.embedding(distances, by_distance).mT.flatten(1, 2)  # [., askers * HEADS, events]
        questions = self.questions(askers).view(askers.shape[0], -1, WIDTH)
        answers = (questions @ events.mT * WIDTH**-0.5 + logits).softmax(-1) @ events
        state = askers + self.from_answers(answers.view(askers.shape[0], -1, HEADS * WIDTH))
        return self.norm(state + self.feed_forward(state))


class SequenceModel(NamedTuple):
    reader: SequenceReader
    rows: np.ndarray  # int32 [items + 1]: each item's row in the table, whose last is that of all the others
    table: np.ndarray  # float16 [embedded items + 1, TABLE]
    until: float  # the time of the newest event that it has learned from

    def of_items(self, items: np.ndarray) -> np.ndarray:
        """[..., TABLE]. An item that it does not know has zeros, and so the lift of the average item."""
        return self.table[self.rows[items]]

    def keys(self, items: np.ndarray) -> np.ndarray:
        return self.table[self.rows[items], TABLE["key"]].astype(np.float32)

    def queries(self, support: History[np.ndarray], is_known: np.ndarray) -> np.ndarray:
        """[users, WIDTH]. Only where `is_known` [users, events] is an event's item given its embedding."""
        support = support._replace(items=np.where(is_known, support.items, BLANK))
        places = support.mask.sum(1, keepdims=True, dtype=int) + np.arange(-WINDOW, 0)
        latest = support.take(places.clip(min=BLANK))
        embeddings = torch.from_numpy(self.table[self.rows[latest.items], TABLE["embedding"]]).float()
        return self.reader(History(*map(torch.from_numpy, latest)), embeddings).numpy()

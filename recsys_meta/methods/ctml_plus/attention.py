"""How much each event of a history counts now: by its place, age, kind, amount, rating and item.

An event has a weight in each of several channels. The first few are *memories*, which fade at different
speeds and pool the items' embeddings. The others scale the event's links: to companions, to successors, to
old and new items with like words, and to its own item.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.history import History
from recsys_meta.inference.signals import links
from recsys_meta.methods.ctml_plus.columns import Columns
from recsys_meta.methods.ctml_plus.repeats import HABITS, Habits, habits_of
from recsys_meta.methods.ctml_plus.users import SUPPORT_DAMPING, UserSummary, log_amounts, usual_log_amount
from recsys_meta.methods.layers import embedding, quiet_linear

MEMORIES = 4
CHANNELS = Columns(memories=MEMORIES, links=links.CHANNELS)
HIDDEN_WIDTH = 24
LINKING_EVENTS = 32  # of a timed history, only this many latest events boost companions and successors

# Before training, how much an event's log weight falls with each later event.
START_MEMORY_FADING = 0.6, 0.2, 0.04, 0.0
START_LINK_FADING = {
    links.COMPANION: 0.1,
    links.SUCCESSOR: 0.25,
    links.ALIKE: 0.1,
    links.NEW_ALIKE: 0.01,
    links.ITSELF: 0.0,
}
LEAST_FADING = 0.003  # added to those, since their logarithms are what is learned
START_LEAD = 5  # in a timed history, an event this far from the end starts out as heavy as an untimed one

# A distance d is read as exp(-d / scale), on each of several scales.
PLACE_SCALES = 1, 3, 10, 40  # in events from the end
AGE_SCALES = 10, 200, 3_600, 86_400, 864_000, 8_640_000  # in seconds: up to 100 days
TREND_AGE_SCALES = {"short": 0.001, "medium": 0.02, "long": 0.2}  # as shares of the time that the data spans
SPAN_QUANTILES = 0.1, 1  # that span leaves out the first events, so a few very old ones do not stretch it

FRESHNESS = Columns(**dict.fromkeys(TREND_AGE_SCALES, 1))
CONTEXT = Columns(is_timed=1, repeats=1, log_length=1, freshness=FRESHNESS.width)
LOG_AMOUNT_UNIT = 2  # these two divisors bring inputs to about the size of the others
LOG_LENGTH_UNIT = 3
KIND_GAIN = 4  # scales the embeddings of event kinds, which start small
LONG_AGO = 1e12  # seconds: a finite stand-in for an unknown or infinite age
LARGEST_LOGIT = 12.0  # keeps exp() from overflowing


class Attended(NamedTuple):
    context: Tensor  # [users, CONTEXT]: what holds for the whole history
    event_features: Tensor  # [users, events, features]: what the weights were read from
    weights: Tensor  # [users, events, CHANNELS]: a user's weights in one channel add up to less than 1
    is_timed: Tensor  # [users, 1]: 1 or 0
    hidden: Tensor  # [users, events, HIDDEN_WIDTH]: of each event and its item
    habits: Habits | None  # if the model learns repeats


class TrendFreshness(nn.Module):
    """[users, FRESHNESS]: 1 if the trends are up to date at the moment asked about, and less as they age."""

    rates: Tensor

    def __init__(self, data: TrainingData) -> None:
        super().__init__()
        span = np.nan_to_num(np.ptp(np.quantile(data.log.times, SPAN_QUANTILES))) or max(AGE_SCALES)
        scales = float(span) * torch.tensor([*TREND_AGE_SCALES.values()])
        self.register_buffer("rates", -1 / scales, persistent=False)

    def forward(self, support: History[Tensor]) -> Tensor:
        """A support's times count from the trends' newest event, so its `now` is the trends' age."""
        age = support.now[:, None].to(self.rates.dtype).clamp(0, LONG_AGO)
        return (age * self.rates).exp()


class EventAttention(nn.Module):
    rates: Tensor  # [distances, scales]: -1 / scale, where the scale belongs to the distance
    reach: Tensor  # [CHANNELS]: how many of the latest events have any weight

    def __init__(self, data: TrainingData, grades: int, learns_repeats: bool) -> None:
        super().__init__()
        self.learns_repeats = learns_repeats
        self.usual_log_amount = usual_log_amount(data)

        # An event's three distances: its place from the end, its age, and the time up to the latest event.
        scales = PLACE_SCALES, AGE_SCALES, AGE_SCALES
        rates = torch.block_diag(*(1 / torch.tensor([each]) for each in scales))
        self.register_buffer("rates", -rates, persistent=False)
        reach = torch.full((CHANNELS.width,), torch.inf)
        reach[CHANNELS["links"]][[links.COMPANION, links.SUCCESSOR]] = LINKING_EVENTS
        self.register_buffer("reach", reach, persistent=False)

        self.feature_columns = Columns(grades=grades, residual=1, nearness=rates.shape[1])
        if self.usual_log_amount is not None:
            self.feature_columns += Columns(amount=1)
        if learns_repeats:
            self.feature_columns += Columns(repetition=2)

        # Each input feeds a hidden layer, and also the logits directly. Those direct weights start such that
        # an untimed history is pooled by the same damped mean as in `users`.
        self.layer_columns = Columns(hidden=HIDDEN_WIDTH, logits=CHANNELS.width)
        width, logits = self.layer_columns.width, self.layer_columns["logits"]
        link_fading = [START_LINK_FADING[channel] for channel in range(links.CHANNELS)]
        fading = torch.tensor([*START_MEMORY_FADING, *link_fading])
        self.from_kind = embedding(len(data.kinds) + 1, width) if data.kinds else None
        self.from_features = nn.Linear(self.feature_columns.width, width)
        self.from_features.weight.data[logits] = 0
        self.from_features.bias.data[logits] = -np.log(SUPPORT_DAMPING)
        self.from_context = nn.Linear(CONTEXT.width, width, bias=False)
        self.from_context.weight.data[logits] = 0
        self.from_context.weight.data[logits, CONTEXT["is_timed"]] = START_LEAD * fading[:, None]
        self.output = quiet_linear(HIDDEN_WIDTH, CHANNELS.width)
        self.log_fading = nn.Parameter((fading + LEAST_FADING).log())

    def forward(
        self, support: History[Tensor], summary: UserSummary, item_hidden: Tensor, freshness: Tensor
    ) -> Attended:
        """item_hidden [users, events, HIDDEN_WIDTH] is each item's term in the hidden layer."""
        ages = (support.now[:, None] - support.times).to(item_hidden.dtype)  # [users, events]
        ages = ages.masked_fill(ages.isnan(), LONG_AGO).clamp_min(0)
        latest_age = ages.amin(1, keepdim=True)
        is_timed = (latest_age < LONG_AGO).to(ages.dtype)
        length = summary.length[:, 0]
        later_events = (length - support.mask.cumsum(1)) * is_timed  # without times, order must not matter
        distances = torch.stack([later_events, ages, ages - latest_age], -1)

        features = {
            "grades": summary.grades,
            "residual": summary.residuals,
            "nearness": (distances @ self.rates).exp() * is_timed[..., None],
        }
        if self.usual_log_amount is not None:
            features["amount"] = log_amounts(support, self.usual_log_amount) / LOG_AMOUNT_UNIT
        habits = habits_of(support, ages) if self.learns_repeats else None
        if habits:
            features["repetition"] = torch.cat([habits.features[..., HABITS["events"]], habits.is_latest], -1)
        event_features = self.feature_columns.join(**features)
        context = CONTEXT.join(
            is_timed=is_timed,
            repeats=support.repeats[:, None],
            log_length=length.log1p() / LOG_LENGTH_UNIT,
            freshness=freshness,
        )

        summed = self.from_features(event_features) + self.from_context(context)[:, None]
        if self.from_kind is not None:
            summed = summed + KIND_GAIN * self.from_kind(support.kinds)
        layer = self.layer_columns.split(summed)
        later_events = later_events[..., None]
        hidden = layer.hidden + item_hidden
        logits = layer.logits + self.output(hidden.relu())
        logits = logits - later_events * self.log_fading.exp()
        weights = logits.clamp_max(LARGEST_LOGIT).exp() * (later_events < self.reach) * summary.interest
        # A softmax with one more entry, of weight 1, which takes what no event deserves.
        return Attended(
            context, event_features, weights / (weights.sum(1, keepdim=True) + 1), is_timed, hidden, habits
        )


def within_reach(support: History[np.ndarray]) -> np.ndarray:
    """bool [users, events]: those that `EventAttention` lets boost their companions and successors."""
    later_events = support.mask.sum(1, keepdims=True) - support.mask.cumsum(1)
    return np.isnan(support.times) | (later_events < LINKING_EVENTS)

"""How much each event of a history counts: by its place, age, kind, amount, rating and item.

An event has a weight in each of several channels. The first are memories of different lengths, which pool the
items' embeddings. The others scale its links: to companions, successors, like-worded items, and itself.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.history import History
from recsys_meta.inference.signals import links
from recsys_meta.methods.ctml_plus.users import UserSummary, log_amounts, usual_amount
from recsys_meta.methods.layers import embedding, quiet_linear

MEMORIES, CUE_WIDTH = 4, 24
CHANNELS = MEMORIES + links.CHANNELS
LINKING_EVENTS = 32  # the latest of a timed history, whose companions and successors count
FIRST_FADING = 0.6, 0.2, 0.04, 0.0, 0.1, 0.25, 0.1, 0.01, 0.0  # of each channel's log weight, by step
STEPS = 1, 3, 10, 40  # the scales on which an event's place from the end is read
SECONDS = 10, 200, 3_600, 86_400, 864_000, 8_640_000  # and its age
STALENESS = 0.001, 0.02, 0.2  # and the trends' age, as shares of the time that the data spans
CONTEXT = 3 + len(STALENESS)
LONG_AGO, MOST_LOGIT = 1e12, 12.0


class Recall(NamedTuple):
    context: Tensor  # [users, CONTEXT]: whether timed, with repeats, how long; last, how fresh the trends are
    weights: Tensor  # [users, events, CHANNELS]: each channel's add up to less than 1
    signals: Tensor  # [users, events, signals]: what the weights were read from


class Freshness(nn.Module):
    """How fresh the trends are at the moment asked about: [users, scales], from 1 down to 0."""

    rates: Tensor

    def __init__(self, data: TrainingData) -> None:
        super().__init__()
        span = np.nan_to_num(np.ptp(np.quantile(data.log.times, [0.1, 1]))) or SECONDS[-1]
        self.register_buffer("rates", -1 / (float(span) * torch.tensor(STALENESS)), persistent=False)

    def forward(self, support: History[Tensor]) -> Tensor:
        return (support.now[:, None].to(self.rates.dtype).clamp(0, LONG_AGO) * self.rates).exp()


class Memory(nn.Module):
    rates: Tensor
    reach: Tensor

    def __init__(self, data: TrainingData, grades: int, repeats: bool) -> None:
        super().__init__()
        self.repeats, self.usual_amount = repeats, usual_amount(data)
        self.signals = (
            grades + 1 + len(STEPS) + 2 * len(SECONDS) + (self.usual_amount is not None) + 2 * repeats
        )
        rates = torch.block_diag(*(1 / torch.tensor([scales]) for scales in (STEPS, SECONDS, SECONDS)))
        reach = torch.full((CHANNELS,), torch.inf)
        reach[[MEMORIES + links.COMPANION, MEMORIES + links.SUCCESSOR]] = LINKING_EVENTS
        self.register_buffer("rates", -rates, persistent=False)
        self.register_buffer("reach", reach, persistent=False)
        self.kinds = embedding(len(data.kinds) + 1, CUE_WIDTH + CHANNELS) if data.kinds else None
        self.of_signals = nn.Linear(self.signals, CUE_WIDTH + CHANNELS)
        self.of_signals.weight.data[CUE_WIDTH:] = 0
        self.of_signals.bias.data[CUE_WIDTH:] = -np.log(5)
        self.of_context = nn.Linear(CONTEXT, CUE_WIDTH + CHANNELS, bias=False)
        self.of_context.weight.data[CUE_WIDTH:] = 0
        self.of_context.weight.data[CUE_WIDTH:, 0] = 5 * torch.tensor(FIRST_FADING)
        self.output = quiet_linear(CUE_WIDTH, CHANNELS)
        self.log_fading = nn.Parameter((torch.tensor(FIRST_FADING) + 0.003).log())

    def forward(
        self, support: History[Tensor], summary: UserSummary, cues: Tensor, freshness: Tensor
    ) -> Recall:
        """cues [users, events, CUE_WIDTH] are the items'."""
        dtype = cues.dtype
        ages = (support.now[:, None] - support.times).to(dtype)
        untimed = ages.isnan()
        ages = ages.masked_fill(untimed, LONG_AGO).clamp_min(0)
        gap = ages.amin(1, keepdim=True)
        timed, length = (gap < LONG_AGO).to(dtype), summary.length[:, 0]
        steps = (length - support.mask.cumsum(1)) * timed
        distances = torch.stack([steps, ages, ages - gap], -1)
        signals = [summary.grades, summary.residuals, (distances @ self.rates).exp() * timed[..., None]]
        if self.usual_amount is not None:
            signals.append(log_amounts(support, self.usual_amount) / 2)
        if self.repeats:  # how often the item was taken, and whether again since
            same = (support.items[..., None] == support.items[:, None]).to(dtype) * support.mask[:, None]
            signals.append(torch.stack([same.sum(-1).clamp_min(1).log(), same.triu(1).amax(-1)], -1))
        context = torch.cat([timed, support.repeats[:, None], length.log1p() / 3, freshness], 1)
        read = self.of_signals(joined := torch.cat(signals, -1)) + self.of_context(context)[:, None]
        if self.kinds is not None:
            read = read + 4 * self.kinds(support.kinds)
        hidden, direct = read.split([CUE_WIDTH, CHANNELS], -1)
        steps = steps[..., None]
        logits = direct + self.output((hidden + cues).relu()) - steps * self.log_fading.exp()
        weights = logits.clamp_max(MOST_LOGIT).exp() * (steps < self.reach) * summary.interest
        return Recall(context, weights / (weights.sum(1, keepdim=True) + 1), joined)

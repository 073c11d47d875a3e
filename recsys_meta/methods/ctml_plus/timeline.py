"""The ranking head for what a user will do next. It revises the lasting one, and teaches that one nothing."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.history import History
from recsys_meta.inference.signals import links
from recsys_meta.inference.signals.trends import FEATURES
from recsys_meta.meta.clusters import SharpClusters, vagueness
from recsys_meta.meta.modulation import Modulator
from recsys_meta.methods.ctml_plus.config import CtmlPlusConfig
from recsys_meta.methods.ctml_plus.items import HIDDEN, ItemEncoder, drop
from recsys_meta.methods.ctml_plus.memory import CHANNELS, CONTEXT, CUE_WIDTH, MEMORIES, Memory
from recsys_meta.methods.ctml_plus.ranking import Wish
from recsys_meta.methods.ctml_plus.users import UserSummary
from recsys_meta.methods.layers import quiet_linear

FIRST_GAINS = 2.0, 2.5, 1.5, 3.5, 0.0  # the log weight of each channel of links, before training
MOST_GAIN = 12.0


class Revision(NamedTuple):
    wish: Wish  # short of the surge's weight
    share: Tensor  # [users, 1]: how far it stands in for the lasting one
    loss: Tensor  # of its clusters

    def of(self, lasting: Wish) -> Wish:
        (query, weights), share = self.wish, self.share
        before = functional.pad(lasting.query, (0, query.shape[1] - lasting.query.shape[1]))
        return Wish(
            before + share * (query - before),
            lasting.weights + share[..., None] * (weights - lasting.weights),
        )


class TimelineItems(nn.Module):
    """What the timeline adds to an item: more of its key, which ends with a popularity, and its cues."""

    def __init__(self, config: CtmlPlusConfig, items: ItemEncoder) -> None:
        super().__init__()
        self.dropout, self.width = config.dropout, config.context_rank + 1
        inputs = items.facts + items.embedded + config.context_rank
        self.hidden = nn.Sequential(nn.Linear(inputs, HIDDEN), nn.ReLU())
        self.output = quiet_linear(HIDDEN + items.facts, self.width + CUE_WIDTH, 0.3)

    def forward(self, facts: Tensor, embedded: Tensor, context: Tensor, novelty: Tensor) -> Tensor:
        """[items, width + CUE_WIDTH]"""
        context = drop(context, self.dropout / 2 * self.training)
        hidden = self.hidden(torch.cat([facts, embedded, context], 1))
        more, cues = self.output(torch.cat([hidden, facts], 1)).split([self.width, CUE_WIDTH], 1)
        # A new item gets none of it, or the few that happened to be hits would be learned by heart.
        return torch.cat([(more + functional.pad(context, (0, 1))) * (1 - novelty), cues], 1)


class TimelineHead(nn.Module):
    """The user's situation, and the clusters that it falls into, choose a mix of memories and links."""

    places: Tensor

    def __init__(
        self,
        config: CtmlPlusConfig,
        data: TrainingData,
        items: ItemEncoder,
        user_width: int,
        grades: int,
        repeats: bool,
    ) -> None:
        super().__init__()
        self.config, self.items, self.memory = (
            config,
            TimelineItems(config, items),
            Memory(data, grades, repeats),
        )
        self.lasting, self.embedded = items.embedded + 1, items.embedded + config.context_rank
        self.width = self.lasting + self.items.width + FEATURES - 1
        situation, recalled, width = (
            CONTEXT + MEMORIES * self.memory.signals,
            MEMORIES * self.embedded,
            config.user_width,
        )
        self.task = nn.Linear(situation, config.task_width, bias=False)
        self.modulator = Modulator(
            config.model_copy(update={"sources": "features"}), 1 + CHANNELS, 0, SharpClusters
        )
        self.hidden = nn.Sequential(
            nn.Linear(situation + user_width + recalled, width), nn.ReLU(), nn.Dropout(config.dropout)
        )
        self.output = quiet_linear(width + situation, self.width + 1 + CHANNELS)
        self.output.bias.data[
            self.lasting - 1
        ] = -0.4  # of the log popularity, of which the trends take over some
        self.output.bias.data[self.lasting + self.items.width - 1] = 1
        self.output.bias.data[self.width - FEATURES + 1 : self.width] = 0.1
        self.output.bias.data[-links.CHANNELS :] = torch.tensor(FIRST_GAINS)
        self.of_recalled = nn.Parameter(0.005 * torch.randn(recalled + self.lasting, self.width))
        self.affinity = nn.Parameter(
            torch.cat([torch.full((recalled,), 0.6), torch.full((self.lasting,), 0.5)])
        )
        self.affinity.data[-1] = 1
        self.repeat_gain = nn.Parameter(torch.tensor([2.5]))
        # Where the columns of each memory, and of the lasting query, stand in the key.
        places = torch.cat([torch.arange(items.embedded), self.lasting + torch.arange(config.context_rank)])
        places = torch.cat([places.repeat(MEMORIES), torch.arange(self.lasting)])
        self.register_buffer("places", torch.eye(self.width)[places], persistent=False)

    def forward(
        self,
        support: History[Tensor],
        summary: UserSummary,
        user: Tensor,
        lasting: Wish,
        added: Tensor,
        fresh: Tensor,
    ) -> Revision:
        """`added` is from `items`."""
        more, _, cues = added.split([self.items.width - 1, 1, CUE_WIDTH], -1)
        recall = self.memory(support, summary, cues, fresh)
        weights = recall.weights[..., :MEMORIES].mT
        memories = weights @ torch.cat([summary.embedded, more], -1)
        situation = torch.cat([recall.context, (weights @ recall.signals).flatten(1)], 1)
        hidden = self.hidden(torch.cat([situation, user, memories.flatten(1)], 1))
        query, gains = self.output(torch.cat([hidden, situation], 1)).split([self.width, 1 + CHANNELS], 1)

        gains = gains + support.repeats[:, None] * functional.pad(2 * self.repeat_gain, (CHANNELS, 0))
        gains, loss = gains.clamp_max(MOST_GAIN).exp(), gains.new_zeros(())
        if self.config.gate:
            modulation = self.modulator(self.task(situation), None)
            gains = gains * 2 * modulation.gate
            if self.training and modulation.feature_assignment is not None:
                loss = vagueness(modulation.feature_assignment)
        sharpness, of_memories, of_links = gains.split([1, MEMORIES, links.CHANNELS], 1)
        recalled = torch.cat([(memories * of_memories[..., None]).flatten(1), lasting.query], 1)
        query = (
            torch.addmm(query, recalled, self.of_recalled + self.affinity[:, None] * self.places) * sharpness
        )
        weights = recall.weights[..., MEMORIES:] * of_links[:, None]

        # Without times, the lasting list holds as the trends grow stale.
        share = torch.cat([recall.context[:, :2], fresh[:, -1:]], 1).amax(1, keepdim=True)
        return Revision(Wish(query, weights), share, loss)

"""Fits the sequence model to a log in the order of time, so that each cut's copy is a stage of one run."""

from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.history import History
from recsys_meta.data.sparse import most_frequent
from recsys_meta.data.stream import worth
from recsys_meta.methods.ctml_plus.config import CtmlPlusConfig
from recsys_meta.methods.ctml_plus.interactions import Interactions
from recsys_meta.methods.ctml_plus.items import dropout
from recsys_meta.methods.ctml_plus.links import DISLIKE_WEIGHT
from recsys_meta.methods.ctml_plus.sequence import TABLE, WIDTH, WINDOW, SequenceModel, SequenceReader
from recsys_meta.methods.ctml_plus.statistics import Statistics

# At a budget of 1, ids are not worth learning from fewer events, or fewer users of the average item.
FEWEST_EVENTS = 100_000
FEWEST_MEAN_USERS = 75
MOST_EMBEDDED = 16_384  # the most taken items
FEWEST_USERS = 5  # of an item that is embedded
# At a budget of 1, a stage reads each event that is new to it so many times, and the older ones less often.
NEW_PASSES, OLD_PASSES = 2.5, 0.6
MOST_READ = 2_000_000  # events in a stage, likewise
RUNS = 32  # in a step, each of WINDOW events
TARGET_WEIGHTS = 0.5 ** np.arange(3)  # of the events that follow each one
RIVALS = 256  # items that are drawn in a step, for the softmax
RIVAL_POWER = 0.75  # an item's chance of that is its count to this power
LEARNING_RATE = 6e-3
WARM_UP = 30  # steps
WEIGHT_DECAY = 0.1
DROPOUT = 0.2
START_GAIN = 0.3  # an item's embedding and key start as this many times its spectral factors
START_NOISE = 0.05
EMBEDDING_GAIN = 4  # brings embeddings to the size that the reader expects


def is_worth_fitting(events: Interactions, config: CtmlPlusConfig) -> bool:
    """A larger budget also tries it on less data."""
    if config.sequence is not None:
        return config.sequence
    users = events.pairs.item_counts
    mean_users = users.sum() / max(np.count_nonzero(users), 1)
    plenty = min(len(events.users) / FEWEST_EVENTS, mean_users / FEWEST_MEAN_USERS)
    return bool(config.budget * plenty >= 1)


def fit_sequence(
    events: Interactions, statistics: Statistics, config: CtmlPlusConfig, earlier: SequenceModel | None
) -> SequenceModel:
    """One stage. It goes on from `earlier`, which has learned from the first part of these events."""
    embedded = most_frequent(events.pairs.items, MOST_EMBEDDED, FEWEST_USERS)
    rows = np.full(events.item_rows, BLANK, np.int32)
    rows[embedded] = np.arange(len(embedded))
    passes = np.where(events.times > (earlier.until if earlier else -np.inf), NEW_PASSES, OLD_PASSES)
    runs = _Runs(events, rows, passes, config.seed)
    steps = int(config.budget * min(passes.sum(), MOST_READ) / (RUNS * WINDOW)) if len(embedded) else 0

    with torch.random.fork_rng([]), torch.enable_grad():
        torch.manual_seed(config.seed)
        reader = deepcopy(earlier.reader) if earlier else SequenceReader(events.centre, events.unit)
        learner = _Learner(reader.requires_grad_(), _start(embedded, statistics, earlier))
        optimiser = torch.optim.AdamW(
            learner.parameters(), betas=(0.9, 0.98), weight_decay=WEIGHT_DECAY, fused=True
        )
        for step in range(steps):
            optimiser.param_groups[0]["lr"] = LEARNING_RATE * min((step + 1) / WARM_UP, 1 - step / steps)
            learner(*runs.draw()).backward()
            optimiser.step()
            optimiser.zero_grad()

    keys = learner.keys.detach().numpy()
    table = np.c_[learner.embeddings.detach().numpy() * EMBEDDING_GAIN, keys - runs.rival_chances @ keys]
    table = np.pad(table[:BLANK], [(0, 1), (0, 0)]).astype(np.float16)
    return SequenceModel(reader.requires_grad_(False), rows, table, float(events.times.max()))


def _start(embedded: np.ndarray, statistics: Statistics, earlier: SequenceModel | None) -> Tensor:
    """[embedded items + 1, TABLE]"""
    factors = np.c_[statistics.context[embedded], statistics.audience[embedded]][:, :WIDTH]
    start = START_NOISE * torch.randn(len(embedded), WIDTH)
    start[:, : factors.shape[1]] += START_GAIN * torch.from_numpy(factors).float()
    table = TABLE.join(embedding=EMBEDDING_GAIN * start, key=start)
    if earlier:
        is_known = torch.from_numpy(earlier.rows[embedded] != BLANK)
        table = torch.where(is_known[:, None], torch.from_numpy(earlier.of_items(embedded)).float(), table)
    return functional.pad(table, (0, 0, 0, 1))


class _Runs:
    """Draws runs of WINDOW events from the histories. An item is given by its row in the table."""

    def __init__(self, events: Interactions, rows: np.ndarray, passes: np.ndarray, seed: int) -> None:
        self.events = events
        self.random = np.random.default_rng([seed, len(passes)])
        self.boundaries = passes.cumsum()
        unembedded = rows.max() + 1
        is_embedded = rows[events.items] != BLANK
        self.items = np.where(is_embedded, rows[events.items], unembedded)
        is_target = events.first & events.taken & is_embedded
        self.worth = is_target * np.where(events.liked, worth(events.looked), DISLIKE_WEIGHT)
        popularity = np.bincount(self.items[is_target], minlength=unembedded + 1) ** RIVAL_POWER
        self.rival_chances = popularity / max(popularity.sum(), 1)

    def draw(self) -> tuple[History[Tensor], Tensor, Tensor, Tensor]:
        """The runs, each event's targets and their weights [runs, WINDOW, targets], and the rivals."""
        events, last = self.events, len(self.items) - 1
        centres = self.boundaries.searchsorted(self.boundaries[-1] * self.random.random(RUNS))
        starts = events.starts[events.users[centres]]
        stops = starts + events.user_counts[events.users[centres]]
        firsts = np.maximum(starts, np.minimum(centres - WINDOW // 2, stops - WINDOW - 1))
        places = firsts[:, None] + np.arange(WINDOW)
        following = places[..., None] + 1 + np.arange(len(TARGET_WEIGHTS))
        weights = (following < stops[:, None, None]) * self.worth[following.clip(max=last)] * TARGET_WEIGHTS
        places = np.minimum(places, stops[:, None] - 1)  # a short history is padded with its last event
        runs = History.of(
            items=self.items[places],
            ratings=(events.scores[places] * events.unit + events.centre).astype(np.float32),
            profile=np.empty((RUNS, 0), int),
            times=events.times[places],
            looked=events.looked[places].astype(np.float32),
            now=events.times[np.minimum(firsts + WINDOW, stops - 1)],
        )
        rivals = self.random.choice(len(self.rival_chances), RIVALS, p=self.rival_chances)
        return (
            History(*map(torch.from_numpy, runs)),
            torch.from_numpy(self.items[following.clip(max=last)]),
            torch.from_numpy(weights.astype(np.float32)),
            torch.from_numpy(rivals),
        )


class _Learner(nn.Module):
    def __init__(self, reader: SequenceReader, table: Tensor) -> None:
        super().__init__()
        self.reader = reader
        start = TABLE.split(table)
        self.embeddings = nn.Parameter(start.embedding / EMBEDDING_GAIN)
        self.keys = nn.Parameter(start.key.clone())

    def forward(self, runs: History[Tensor], targets: Tensor, weights: Tensor, rivals: Tensor) -> Tensor:
        """The sampled softmax's loss. It is not corrected for the rivals' chances, so a logit is a lift."""
        embeddings = functional.embedding(runs.items, self.embeddings, padding_idx=-1)
        queries = self.reader.after_each(runs, dropout(EMBEDDING_GAIN * embeddings, DROPOUT))
        of_targets = (functional.embedding(targets, self.keys) * queries[:, :, None]).sum(-1)
        of_rivals = (queries @ functional.embedding(rivals, self.keys).T).logsumexp(-1, keepdim=True)
        return (weights * functional.softplus(of_rivals - of_targets)).sum() / weights.sum().clamp_min(1)

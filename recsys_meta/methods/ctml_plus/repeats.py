"""How likely the user is to take each of their own items again: by the share of their visits that held it."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_meta.data.history import History
from recsys_meta.data.stream import VISIT_GAP
from recsys_meta.methods.ctml_plus.columns import Columns
from recsys_meta.methods.layers import quiet_linear

# In an item's three shares, a visit's log weight falls so much with each later one.
VISIT_FADINGS = 0.0, 0.1, 0.5
LEAST_SHARE = 0.01  # added to a share before its logarithm is taken
AGE_UNIT = 86_400  # seconds
OLDEST = 1e9  # seconds: the age of an event without a time
LOG_UNIT = 2  # brings logarithms to about the size of the other inputs
# Each is a logarithm, of the event's item: its shares of the visits, how often the user has met and taken it,
# how many visits and how long ago this event was, and how many visits there were.
HABITS = Columns(shares=len(VISIT_FADINGS), events=1, takings=1, later_visits=1, age=1, all_visits=1)

HIDDEN_WIDTH = 32
# Before training, a boost is e to this power, times the item's middle share.
START_LOG_BOOST = 9.0
START_OFFSET = 0.8  # and it takes back this much of the item's score by its key
LARGEST_LOG_BOOST = 15.0


class Habits(NamedTuple):
    features: Tensor  # [users, events, HABITS]
    is_latest: Tensor  # [users, events, 1]: 1 for the latest event of each item that is not a negative one


def habits_of(support: History[Tensor], ages: Tensor) -> Habits:
    """ages [users, events], in seconds. The data has no scale, so a rating is 0 for a negative event."""
    liked = (support.mask * support.ratings)[..., None]
    pauses = functional.pad(ages, (1, 0))[:, :-1] - ages  # before each event
    follows_visit = (pauses > VISIT_GAP).to(ages.dtype)[..., None]  # [users, events, 1]: it starts another
    visit = follows_visit.cumsum(1)
    last_visit = visit.amax(1, keepdim=True)
    later_visits = last_visit - visit

    same_item = (support.items[..., None] == support.items[:, None]).to(ages.dtype)  # [users, events, events]
    # Of the item's next event, 1 + the visits that follow it, or 0 if there is none.
    following = (same_item.triu(1) * (liked * (1 + later_visits)).mT).amax(-1, keepdim=True)
    is_last_in_visit = liked * (following <= later_visits)
    fadings = ages.new_tensor(VISIT_FADINGS)
    visit_weights = (-fadings * later_visits).exp()
    counted = [is_last_in_visit * visit_weights, liked, liked - support.looked[..., None]]
    visits_with_item, counts = (same_item @ torch.cat(counted, -1)).split([len(VISIT_FADINGS), 2], -1)

    all_visits = 1 + (follows_visit * visit_weights * (-fadings).exp()).sum(1, keepdim=True)
    shares = visits_with_item / (all_visits + 1) + LEAST_SHARE  # as if one more visit had held nothing
    others = [counts, later_visits, ages.clamp_max(OLDEST)[..., None] / AGE_UNIT, last_visit.expand_as(visit)]
    features = torch.cat([shares, 1 + torch.cat(others, -1)], -1).log() / LOG_UNIT
    return Habits(features, liked * (following == 0))


class RepeatHead(nn.Module):
    """The boost that each item's latest event gives to that item, in a list that allows repeats.

    Whether someone takes an item again depends on their habit far more than on how well it suits them. So
    the boost also takes back most of what the item scores by its key.
    """

    def __init__(self, event_width: int) -> None:
        super().__init__()
        self.hidden = nn.Sequential(nn.Linear(HABITS.width + event_width, HIDDEN_WIDTH), nn.ReLU())
        self.output = quiet_linear(HABITS.width + HIDDEN_WIDTH, 1)
        self.output.weight.data[0, HABITS["shares"]][1] = LOG_UNIT
        self.output.bias.data[:] = START_LOG_BOOST
        self.offset = nn.Parameter(torch.tensor([START_OFFSET]))

    def forward(self, habits: Habits, events: Tensor, scores: Tensor) -> Tensor:
        """[users, events, 1], as are the `scores` by key. events [users, events, width] describes each."""
        hidden = self.hidden(torch.cat([habits.features, events], -1))
        log_boosts = self.output(torch.cat([habits.features, hidden], -1)) - self.offset * scores
        return log_boosts.clamp_max(LARGEST_LOG_BOOST).exp() * habits.is_latest

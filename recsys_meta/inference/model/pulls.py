"""How hard each event of a history pulls a list toward its item, for the signals that need no training."""

import numpy as np

from recsys_meta.compiled import compiled
from recsys_meta.data.history import History
from recsys_meta.data.stream import VISIT_GAP
from recsys_meta.schema import Scale

MEMORY = 0.93  # each event counts this much of the next one
VISIT_MEMORY = 0.7  # and each visit
MOST_PULLING = 50  # the latest events, of a history with times
CROWDING = 0.28  # pulls are divided by their sum to this power
HARDEST_PUSH = 0.4  # of the lowest rating. It is weak, since even that shows an interest in such items
PUSH_POWER = 1.3  # above 1, so that a middling rating still pulls
WITH_REPEATS = 0.1  # of each pull is left where the user's own items may be listed, since habit says more


def pulls_of(history: History, scale: Scale | None) -> np.ndarray:
    """float32 [users, events]. A like pulls fully, and the lowest rating or a negative event pushes away."""
    lowest, liked_from = (scale.low, scale.liked_from) if scale else (0.0, 1.0)
    ends = float(lowest), float(liked_from)
    return _pulls(history.ratings, history.mask, history.times, history.now, history.repeats, *ends)


@compiled
def _pulls(
    ratings: np.ndarray,
    mask: np.ndarray,
    times: np.ndarray,
    now: np.ndarray,
    repeats: np.ndarray,
    lowest: float,
    liked_from: float,
) -> np.ndarray:
    pulls = np.zeros(mask.shape, np.float32)
    for user in range(len(mask)):
        recency, later, count, total = 1.0, now[user], 0, 0.0
        for event in range(mask.shape[1] - 1, -1, -1):
            if not mask[user, event] or count == MOST_PULLING:
                continue
            if later - times[user, event] > VISIT_GAP:
                recency *= VISIT_MEMORY
            rating = ratings[user, event]
            shortfall = (liked_from - rating) / (liked_from - lowest) if rating < liked_from else 0.0
            pulls[user, event] = recency * (1 - (1 + HARDEST_PUSH) * shortfall**PUSH_POWER)
            total += recency
            if not np.isnan(times[user, event]):
                recency, later, count = recency * MEMORY, times[user, event], count + 1
        strength = WITH_REPEATS if repeats[user] else 1.0
        for event in range(mask.shape[1] if total else 0):
            pulls[user, event] *= strength / total**CROWDING
    return pulls

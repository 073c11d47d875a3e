"""From the events of a training episode to what the network is shown of them.

Serving's own `Reading` decides that, so a history gives the same input in training as in a request.
"""

from typing import NamedTuple

import numpy as np

from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.event_log import EventLog
from recsys_meta.data.history import NEW_USER, History
from recsys_meta.inference.history.reading import NONE, Reading
from recsys_meta.inference.history.recorded import logged_events
from recsys_meta.methods.ctml_plus.episodes import TrainingEpisodes
from recsys_meta.roles import HIDDEN_BY_DEFAULT, Role


class Supports(NamedTuple):
    history: History[np.ndarray]  # as in serving, its times count from the trends' newest event
    # Each is [pairs]: the items that the lists may not hold, and the episodes whose lists those are.
    excluded_items: np.ndarray
    excluded_episodes: np.ndarray


def read_supports(data: TrainingData, episodes: TrainingEpisodes) -> Supports:
    lengths = episodes.history_lengths
    stops = lengths.cumsum()
    log = _events_at(data.log, episodes.histories)
    log = log._replace(times=log.times - episodes.trend_time.repeat(lengths))
    events = logged_events(log, data.kinds, data.scale)

    reading = Reading(data.scale, reads_events=True)
    hide = np.where(episodes.repeats, int(Role.NEGATIVE), int(HIDDEN_BY_DEFAULT))
    selection = reading.select(events, stops - lengths, stops, until=np.full(len(stops), np.inf), hide=hide)
    padding = episodes.width - selection.places.shape[1]
    places = np.pad(selection.places, [(0, 0), (0, padding)], constant_values=NONE)
    columns = reading.columns(events, places, episodes.trend_age)
    history = History(
        **columns._asdict(),
        profile=data.profiles[episodes.users],
        user=np.full(len(stops), NEW_USER),
        now=episodes.trend_age,
        repeats=episodes.repeats.astype(np.float32),
    )
    return Supports(history, selection.hidden, np.arange(len(stops)).repeat(np.diff(selection.offsets)))


def _events_at(log: EventLog, rows: np.ndarray) -> EventLog:
    """Its `offsets` stay those of the whole log."""
    return log._replace(**{name: column[rows] for name, column in log._asdict().items() if name != "offsets"})

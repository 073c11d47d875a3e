"""A history gives the same model input in a training episode as when it is posted."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from recsys_meta import Dataset
from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.history import PADDING
from recsys_meta.inference.catalogue.catalogue import Catalogue
from recsys_meta.inference.history.reader import HistoryReader
from recsys_meta.inference.history.reading import LATEST_EVENTS, Reading
from recsys_meta.methods.ctml_plus.config import CtmlPlusConfig
from recsys_meta.methods.ctml_plus.model import CtmlPlus
from recsys_meta.methods.ctml_plus.sampling import LONG_SUPPORT, SHORT_SUPPORT
from recsys_meta.methods.ctml_plus.supports import read_supports

EPISODES = 6


class Log:
    """Random events, full of repeats, returns and equal times. Three users have more than a model reads."""

    def __init__(self, has_stars):
        random, size = np.random.default_rng(0), 4_000
        light_users = 3 + random.integers(150, size=size)
        events = {
            "user_id": np.where(random.random(size) < 0.6, random.integers(3, size=size), light_users),
            "item_id": random.integers(600 if has_stars else 120, size=size),
            "timestamp": 1_700_000_000 + 600 * random.integers(2_000, size=size),
        }
        if has_stars:
            events["rating"] = random.integers(1, 6, size)
        else:
            events["event"] = random.choice(["view", "purchase", "return"], size, p=[0.4, 0.4, 0.2])
            events["amount"] = random.choice([np.nan, 1, 2, 12], size)
        dataset = Dataset.from_frames(pd.DataFrame(events))
        self.data = data = TrainingData.of(dataset)
        self.batches = CtmlPlus(CtmlPlusConfig(), data).batches(data, torch.device("cpu"))
        self.catalogue = Catalogue(dataset.items, data.fields)
        reading = Reading(data.scale, reads_events=True)
        self.reader = HistoryReader(dataset.manifest, self.catalogue, data.user_vocabulary, reading)

    def as_posted(self, row, is_timed):
        log = self.data.log
        event = {"item_id": self.catalogue.ids[log.items[row]]}
        if self.data.scale:
            event["rating"] = float(log.ratings[row])
        else:
            event["event"] = self.data.kinds[log.kinds[row] - 1].name
        if not np.isnan(log.amounts[row]):
            event["amount"] = float(log.amounts[row])
        if is_timed:
            event["timestamp"] = log.times[row]
        return event


@pytest.fixture(scope="module", params=[False, True], ids=["shop", "stars"])
def log(request):
    return Log(has_stars=request.param)


@given(seed=st.integers(0, 2**32), is_next=st.booleans(), is_short=st.booleans())
def test_an_episode_is_read_as_the_same_events_are_in_a_request(log, seed, is_next, is_short):
    random = np.random.default_rng(seed)
    if is_next:
        episodes = log.batches.next_by_cut[0].draw(0, EPISODES, is_short, random)
    else:
        width = SHORT_SUPPORT if is_short else LONG_SUPPORT
        episodes = log.batches.lasting.draw(log.batches.folds.by_users[0], EPISODES, width, random)
    supports = read_supports(log.data, episodes)

    for at, rows in enumerate(np.split(episodes.histories, episodes.history_lengths.cumsum()[:-1])):
        trend_time = episodes.trend_time[at]
        is_timed = not np.isnan(trend_time)
        if is_timed and not is_short and len(rows):  # post all that the user did before, however much
            rows = range(log.data.log.offsets[episodes.users[at]], rows[-1] + 1)
        user = log.reader.user(
            [log.as_posted(row, is_timed) for row in rows],
            now=trend_time + episodes.trend_age[at] if is_timed else None,
        )
        read = log.reader.read([user._replace(hiding=log.reader.hiding(None, episodes.repeats[at]))])
        served = read.support._replace(times=read.support.times - trend_time)
        trained = supports.history.select([at])
        for name in PADDING:
            column = getattr(served, name)[0]
            expected = np.r_[column, np.full(episodes.width - len(column), PADDING[name])]
            np.testing.assert_array_equal(getattr(trained, name)[0], expected, err_msg=name)
        assert trained.repeats == served.repeats
        assert set(supports.excluded_items[supports.excluded_episodes == at]) == set(read.hidden[0])


def test_a_long_support_fills_the_window_of_serving(log):
    episodes = log.batches.next_by_cut[0].draw(0, 64, False, np.random.default_rng(0))
    assert read_supports(log.data, episodes).history.mask.sum(1).max() == LATEST_EVENTS
    assert episodes.history_lengths.max() > 2 * LATEST_EVENTS

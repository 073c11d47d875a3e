"""The model that a dataset starts with: trends, words and live links, at weights that need no training."""

import time
from dataclasses import replace

import numpy as np

from recsys_meta.addresses import ADDRESSES
from recsys_meta.data.dataset import Dataset
from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.stream import Stream
from recsys_meta.inference.model.card import ModelCard, TrainingLog
from recsys_meta.inference.model.classic import ClassicSteps
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.inference.model.starter import StarterSteps
from recsys_meta.inference.recommender import Recommender
from recsys_meta.inference.signals.forecast import Forecast
from recsys_meta.inference.signals.live_links import LiveLinks
from recsys_meta.inference.signals.words import Words
from recsys_meta.methods import STARTER
from recsys_meta.methods.base import Abilities, Classic
from recsys_meta.methods.bias import Bias, BiasConfig
from recsys_meta.metrics.report import Report
from recsys_meta.schema import Period

# Until ratings tell: the mean lies this far up the scale, and they spread by this share of it around that.
USUAL_MEAN, USUAL_SPREAD = 0.65, 0.25
ENOUGH_EVENTS = 100_000  # for a trained model to do without the starter's signals


class Starter(Classic):
    Config = BiasConfig
    abilities = Abilities(ranks=True, places_items=False)

    @classmethod
    def fit(cls, config: BiasConfig, data: TrainingData) -> StarterSteps:
        stream = Stream.of(data.log)
        forecast = Forecast.of(stream, data.item_count)
        return StarterSteps(
            ratings=Bias.fit(config, data) if len(data.ratings) else _usual_ratings(config, data),
            liked_from=np.array([data.scale.liked_from if data.scale else 1], np.float32),
            counted=[forecast, LiveLinks.count(stream, forecast.as_of), _words(data)],
        )


def starter(dataset: Dataset) -> Recommender:
    """The starter of any dataset, even one without events or items. It is not scored, and needs no torch."""
    started, config, data = time.perf_counter(), BiasConfig(), TrainingData.of(dataset, Period.TEST)
    scorer = Scorer.build(Starter.fit(config, data), data).with_common_signals(data)
    if scale := data.scale:
        residuals = np.linspace(-1, 1, 21) * 3**0.5 * USUAL_SPREAD * (scale.high - scale.low)
        scorer = replace(scorer, codebook=scorer.codebook.model_copy(update={"residuals": tuple(residuals)}))
    nobody = {"all": 0, "warm": 0, "cold": 0}
    report = Report(users=nobody, ranked_users=0, metrics={group: {} for group in nobody})
    card = ModelCard(
        method=STARTER,
        config=config.model_dump(mode="json"),
        dataset=dataset.manifest,
        refitted=True,
        training=TrainingLog(seconds=time.perf_counter() - started, device="cpu"),
        report=report.model_dump(mode="json"),
    )
    return Recommender.build(card, dataset.items, scorer, scorer, dataset.unlisted)


def with_starting_signals(scorer: Scorer, data: TrainingData) -> Scorer:
    """A model that has learned from few events keeps the starter's words, and its links of those events."""
    links = scorer.signal(LiveLinks)
    if not links or scorer.signal(Words) or len(data.log.items) >= ENOUGH_EVENTS:
        return scorer
    others = [signal for signal in scorer.signals if signal is not links]
    return replace(scorer, signals=(*others, LiveLinks.count(Stream.of(data.log), links.since), _words(data)))


def _words(data: TrainingData) -> Words:
    described = [name for name in data.catalogue.column_names if name not in ADDRESSES]
    return Words.of(data.catalogue.select(described).to_pylist())


def _usual_ratings(config: BiasConfig, data: TrainingData) -> ClassicSteps:
    mean = data.scale.low + USUAL_MEAN * (data.scale.high - data.scale.low) if data.scale else 1
    ones = np.ones((data.item_count + 1, 1), np.float32)
    return ClassicSteps(np.float32(mean) * ones[:, 0], ones, np.array([config.damping], np.float32))

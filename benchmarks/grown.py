"""A trained model with its catalogue repeated to any size, since training on a million items takes long."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks import workloads
from recsys_meta.data.arrays import BLANK, Items
from recsys_meta.inference.recommender import Recommender
from recsys_meta.inference.signals.base import Signal
from recsys_meta.inference.signals.content import Content
from recsys_meta.inference.signals.links import Links
from recsys_meta.inference.signals.statistics import ItemStatistics
from recsys_meta.inference.signals.trends import Trends
from recsys_meta.schema import ITEM_ID, TITLE

NOISE = 0.3  # added to a copy's key, in each column's standard deviations


def grown_model(folder: Path | None, size: int) -> Recommender:
    """Of the default method; by default that of ml-1m. Copies have other ids and keys, and no links."""
    model = Recommender.load(folder or workloads.model("ml-1m"))
    scorer, count, random = model.scorer, len(model.catalogue), np.random.default_rng(0)
    assert scorer.items.keys is not None
    if size <= count:
        return model
    copies, originals = np.divmod(np.arange(size), count)
    rows, table = np.r_[originals, BLANK], model.catalogue.table.take(originals)
    marks = pa.array(copies, mask=copies == 0).cast(pa.string())
    for name in ITEM_ID, TITLE:
        marked = pc.binary_join_element_wise(table[name], marks, " #", null_handling="skip")
        table = table.set_column(table.column_names.index(name), name, marked)
    keys = scorer.items.keys[rows]
    noise = random.standard_normal(keys[count:BLANK].shape, np.float32)
    keys[count:BLANK] += NOISE * scorer.items.keys.std(0) * noise
    # A copy has a random share of its original's recent users, so that few are as popular.
    shares = np.r_[np.ones(count), random.random(size - count) ** 4, 0].astype(np.float32)

    def padded(links: Links) -> Links:
        return replace(links, rows=np.pad(links.rows, (0, size - count), constant_values=BLANK))

    def grown(signal: Signal) -> Signal:
        match signal:
            case ItemStatistics():
                return ItemStatistics(signal.statistics[rows])
            case Trends():
                return replace(signal, settled=signal.settled[rows] * shares[:, None])
            case Links():
                return padded(signal)
            case Content():
                return replace(signal, matrix=signal.matrix[rows], links=padded(signal.links))
        return signal

    scorer = replace(
        scorer,
        items=Items(scorer.items.vectors[rows], keys),
        counts=(scorer.counts[rows] * shares).astype(np.int64),
        signals=tuple(map(grown, scorer.signals)),
        index=None,
    )
    return Recommender.build(model.card, table, scorer, scorer)

"""The items' terms, with a sentence encoder counting for as much as it helps.

Neither words nor an encoder learn from events, so every event is held out from them, and can validate them.
"""

import numpy as np
from scipy import sparse

from recsys_meta.data.episodes import TrainingData
from recsys_meta.inference.signals.encoder import SentenceEncoder
from recsys_meta.inference.signals.terms import Terms
from recsys_meta.methods.ctml_plus.config import CtmlPlusConfig
from recsys_meta.methods.ctml_plus.interactions import Interactions
from recsys_meta.progress import console

ENCODER_WEIGHTS = 0.25, 0.5, 1.0, 2.0
MOMENTS = 20_000  # on which a weight is judged
EARLIER_ITEMS = 20  # of the user, that are read at each
RIVALS = 200  # among which the item that the user took is ranked: those taken at other moments
TOP = 10
TIE_BREAK = 1e-4
LEAST_GAIN = 1.02  # that an encoder must bring, since it makes the model larger and new items slower


def describe_items(
    data: TrainingData, events: Interactions, config: CtmlPlusConfig
) -> tuple[Terms, sparse.csr_array]:
    """The terms, and the catalogue in them: [items + 1, terms]."""
    if not config.encoder:
        return Terms.of(data)
    terms, matrix = Terms.of(data, SentenceEncoder.named(config.encoder))
    if config.encoder_weight:
        return terms.with_encoder_weight(matrix, config.encoder_weight)
    options = {0.0: Terms.of(data)} | {
        each: terms.with_encoder_weight(matrix, each) for each in ENCODER_WEIGHTS
    }
    figures = {weight: _foresight(option, events.pairs) for weight, (_, option) in options.items()}
    figures[0] *= LEAST_GAIN
    weight = max(figures, key=figures.__getitem__)
    console.print(
        f"The encoder's weight is {weight:g}." if weight else "The encoder does not help: it is left out."
    )
    return options[weight]


def _foresight(matrix: sparse.csr_array, pairs: Interactions) -> float:
    """The DCG of users' next likes, if items are ranked by their likeness to those that came before."""
    moments = np.flatnonzero(pairs.liked & (pairs.places > 0))
    random = np.random.default_rng(0)
    moments = random.permutation(moments)[:MOMENTS]
    steps_back = 1 + np.arange(EARLIER_ITEMS)
    owners, steps = np.nonzero(steps_back <= pairs.places[moments, None])
    earlier = pairs.items[moments[owners] - steps_back[steps]]
    histories = sparse.csr_array(
        (np.ones(len(owners), np.float32), (owners, earlier)), (len(moments), matrix.shape[0])
    )

    total = 0.0
    for first in range(0, len(moments), RIVALS):
        group = slice(first, first + RIVALS)
        taken = pairs.items[moments[group]]
        likeness = (histories[group] @ matrix @ matrix[taken].T).toarray()  # [users, their next items]
        likeness += TIE_BREAK * random.random(likeness.shape, np.float32)
        is_rival = (histories[group][:, taken].toarray() == 0) & (taken != taken[:, None])
        ranks = ((likeness > likeness.diagonal()[:, None]) & is_rival).sum(1)
        total += (1 / np.log2(2 + ranks[ranks < TOP])).sum()
    return total

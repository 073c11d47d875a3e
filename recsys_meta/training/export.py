"""Exports a network's steps as ONNX graphs, so that serving needs no torch."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from recsys_meta.data.arrays import BLANK, Taste
from recsys_meta.data.history import PADDING, History
from recsys_meta.methods.network import Network
from recsys_meta.training.onnx_graphs import Inputs, Step, Template, convert

# The users and events on which each graph is checked. The last history is several times as long as the
# longest window that a step lays over one.
CHECKED_SIZES = (1, 1), (4, 10), (2, 1_100)
# The leading axes of an input, those of users and of events or items, may have any size.
FREE_AXES = dict.fromkeys([*History._fields, "rows", "fields", "known", "state"], 1)
FREE_AXES |= dict.fromkeys([*PADDING, "vectors"], 2)
DAY = 86_400  # seconds


class _Exportable(NamedTuple):
    step: Step
    inputs: Callable[[int, int], Inputs]  # made up, for so many users and events


def export(network: Network, templates: Mapping[str, Template] | None = None) -> dict[str, bytes]:
    """Each step's checked graph, by file name. The network moves to the CPU.

    `templates` may come from a network that differs from this one only in its weights.
    """
    templates = templates or convert_steps(network)
    return {
        f"{step.name}.onnx": templates[step.name].filled(step, (inputs(*sizes) for sizes in CHECKED_SIZES))
        for step, inputs in _steps(network)
    }


def convert_steps(network: Network) -> dict[str, Template]:
    """The slow part of an export, by the name of the step. The network moves to the CPU."""
    templates = {}
    for step, inputs in _steps(network):
        taken = _sizes_in([*step.weights().values(), *inputs(1, 1).values()])
        # A trace takes two axes of equal size for one and the same, so the free axes get sizes of their own.
        unused = (size for size in count(3, 2) if size not in taken)
        example = inputs(next(unused), next(unused))
        takes_gradients = network.takes_gradients and step.name in ("adapt", "rehearse")
        templates[step.name] = convert(step, example, FREE_AXES, takes_gradients)
    return templates


def _sizes_in(tensors: list[Tensor]) -> set[int]:
    return {size for tensor in tensors for size in (*tensor.shape, *tensor.stride())}


def _steps(network: Network) -> Iterator[_Exportable]:
    network.cpu().eval()
    made_up = _MadeUpInputs(network)

    def adapt(rehearsed: bool, *inputs: Tensor) -> Taste[Tensor]:
        *columns, vectors = inputs
        return network.adapt(History(*columns), vectors, rehearsed)

    def score(state: Tensor, vectors: Tensor) -> list[Tensor]:
        return [network.score(state, vectors)]

    yield _Exportable(Step("encode_items", network, network.encode_items), made_up.to_encode)
    yield _Exportable(Step("adapt", network, partial(adapt, False)), made_up.to_adapt)
    yield _Exportable(Step("score", network, score), made_up.to_score)
    if network.abilities.rehearses:
        yield _Exportable(Step("rehearse", network, partial(adapt, True)), made_up.to_adapt)


class _MadeUpInputs:
    """Random inputs of each step, varied enough for a wrong graph to show."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.random = np.random.default_rng(0)

    def to_encode(self, users: int, events: int) -> Inputs:
        return self._of_items(self._rows(events))

    def to_adapt(self, users: int, events: int) -> Inputs:
        history = self._history(users, events)
        return history._asdict() | {"vectors": self._vectors(history.items)}

    @torch.no_grad()
    def to_score(self, users: int, events: int) -> Inputs:
        history = self._history(users, self.network.support_size)
        taste = self.network.adapt(history, self._vectors(history.items), rehearsed=False)
        return {"state": taste.state.contiguous(), "vectors": self._vectors(self._rows(users, events))}

    def _rows(self, *shape: int) -> Tensor:
        item_count = len(self.network.item_fields) - 1
        return torch.from_numpy(self.random.integers(item_count, size=shape))

    def _of_items(self, rows: Tensor) -> Inputs:
        inputs = {"rows": rows, "fields": self.network.item_fields[rows]}
        if width := self.network.known_width:
            known = self.random.random((len(rows), width), np.float32) / width**0.5  # no longer than 1
            inputs["known"] = torch.from_numpy(known)
        return inputs

    @torch.no_grad()
    def _vectors(self, rows: Tensor) -> Tensor:
        vectors = self.network.encode_items(*self._of_items(rows.flatten()).values()).vectors
        return vectors.unflatten(0, rows.shape).contiguous()

    def _history(self, users: int, events: int) -> History[Tensor]:
        """The first user's history is full, and the others' end in padding. Every other user has times."""
        network, random, shape = self.network, self.random, (users, events)
        timed = np.arange(users) % 2 == 0
        ages = random.exponential(DAY, shape).cumsum(1)[:, ::-1]
        stars = torch.from_numpy(random.integers(1, 6, shape)).float()
        history = History.of(
            items=self._rows(users, events).numpy(),
            ratings=network.from_stars(stars).numpy(),
            profile=random.integers(network.profile_codes, size=(users, network.profile_slots)),
            times=np.where(timed[:, None], -ages, np.nan),
            kinds=random.integers(network.kind_codes, size=shape),
            amounts=random.lognormal(size=shape).astype(np.float32),
            now=np.where(timed, random.exponential(DAY, users), np.inf),
            repeats=random.integers(2, size=users).astype(np.float32),
        )
        lengths = np.r_[events, random.integers(events + 1, size=users - 1)]
        places = np.arange(events)
        padded = history.take(np.where(places < lengths[:, None], places, BLANK))
        return History(*map(torch.tensor, padded))

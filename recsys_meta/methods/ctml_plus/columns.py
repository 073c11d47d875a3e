"""Names for the parts of a vector. One wide tensor is quicker to serve than several narrow ones."""

from types import SimpleNamespace

import torch
from torch import Tensor


class Parts(SimpleNamespace):
    """A tensor after `Columns.split`: each part is an attribute."""


class Columns:
    """Consecutive runs of a tensor's last axis, each with a name and a width.

    >>> columns = Columns(embedding=3, popularity=1)
    >>> columns.width, columns["popularity"]
    (4, slice(3, 4, None))
    >>> columns.split(torch.arange(4)).embedding
    tensor([0, 1, 2])
    """

    def __init__(self, **widths: int) -> None:
        self.widths = widths
        self.width = sum(widths.values())

    def __add__(self, other: "Columns") -> "Columns":
        return Columns(**self.widths, **other.widths)

    def __getitem__(self, name: str) -> slice:
        earlier = list(self.widths.values())[: list(self.widths).index(name)]
        return slice(sum(earlier), sum(earlier) + self.widths[name])

    def split(self, tensor: Tensor) -> Parts:
        parts = tensor.split(list(self.widths.values()), -1)
        return Parts(**dict(zip(self.widths, parts, strict=True)))

    def join(self, **parts: Tensor) -> Tensor:
        return torch.cat([parts[name] for name in self.widths], -1)

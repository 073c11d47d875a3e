"""Arrays of different lengths, end to end, so that compiled code can read them all in one call."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np


@dataclass(slots=True)
class Ragged:
    values: np.ndarray
    offsets: np.ndarray  # int64 [parts + 1]: part p is values[offsets[p] : offsets[p + 1]]

    @classmethod
    def of(cls, parts: Sequence[np.ndarray]) -> "Ragged":
        """Of whole numbers."""
        return cls(np.concatenate(parts, dtype=np.int64), np.array([0, *map(len, parts)]).cumsum())

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, part: int) -> np.ndarray:
        return self.values[self.offsets[part] : self.offsets[part + 1]]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self.values[start:stop] for start, stop in pairwise(self.offsets.tolist()))

    def extended(self, additions: Sequence[Sequence[int] | np.ndarray]) -> "Ragged":
        """With more values at the end of each part."""
        if not any(map(len, additions)):
            return self
        pairs = zip(self, additions, strict=True)
        return Ragged.of([np.concatenate([own, more]) if len(more) else own for own, more in pairs])

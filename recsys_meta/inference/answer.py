"""What a recommender returns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, overload

if TYPE_CHECKING:
    import pandas as pd

Item = dict[str, Any]


@dataclass(slots=True, repr=False)
class Answer(Sequence[Item]):
    """A list of items, each a dict that is ready for JSON. It prints as a table."""

    columns: dict[str, list[Any]]
    unknown_items: list[str] = field(default_factory=list)  # ids that were given and are not in the catalogue
    personalized: bool = True  # False when no rating counted: the answer is that for an unknown user

    @property
    def item_ids(self) -> list[str]:
        return self.columns["item_id"]

    @property
    def items(self) -> list[Item]:
        names = list(self.columns)
        return [dict(zip(names, cells, strict=True)) for cells in zip(*self.columns.values(), strict=True)]

    def to_pandas(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.columns)

    def __len__(self) -> int:
        return len(self.item_ids)

    def __iter__(self) -> Iterator[Item]:
        return iter(self.items)

    @overload
    def __getitem__(self, place: int) -> Item: ...
    @overload
    def __getitem__(self, place: slice) -> list[Item]: ...
    def __getitem__(self, place: int | slice) -> Item | list[Item]:
        if isinstance(place, slice):
            return self.items[place]
        return {name: column[place] for name, column in self.columns.items()}

    @property
    def notes(self) -> list[str]:
        """What a reader should know about this answer."""
        unknown = [f"Not in the catalogue: {', '.join(self.unknown_items)}"] if self.unknown_items else []
        return unknown + (
            [] if self.personalized else ["No known item was rated: this is for an unknown user."]
        )

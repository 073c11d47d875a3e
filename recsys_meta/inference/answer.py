"""What a recommender returns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from itertools import repeat
from typing import TYPE_CHECKING, Any, overload

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

Item = dict[str, Any]


@dataclass(slots=True, repr=False, eq=False)
class Answer(Sequence[Item]):
    """A list of items, each a dict that is ready for JSON. It prints as a table."""

    _tables: dict[str, Any]  # by column: lists, or arrays that a batch of answers shares
    unknown_items: list[str] = field(default_factory=list)  # ids that were given and are not in the catalogue
    personalized: bool = True  # False when no rating counted: the answer is that for an unknown user
    unknown_events: list[str] = field(default_factory=list)  # kinds that counted as plain events
    _part: Any = ...  # of the arrays
    rule_notes: list[str] = field(default_factory=list)  # on a placement's filter and rules that gave way

    @property
    def columns(self) -> dict[str, list[Any]]:
        return {name: self.column(name) for name in self._tables}

    def column(self, name: str) -> list[Any]:
        table = self._tables[name]
        return table if isinstance(table, list) else table[self._part].tolist()

    def array(self, name: str) -> np.ndarray:
        table = self._tables[name]
        return np.array(table, object) if isinstance(table, list) else table[self._part]

    @property
    def item_ids(self) -> list[str]:
        return self.column("item_id")

    @property
    def items(self) -> list[Item]:
        rows = zip(*map(self.column, self._tables), strict=True)
        return list(map(dict, map(zip, repeat(self._tables), rows)))

    def with_columns(self, **columns: list[Any]) -> "Answer":
        return replace(self, _tables=self.columns | columns)

    def to_pandas(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.columns)

    def __len__(self) -> int:
        return len(self.item_ids)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Answer) and (self.columns, self.notes) == (other.columns, other.notes)

    def __iter__(self) -> Iterator[Item]:
        return iter(self.items)

    @overload
    def __getitem__(self, place: int) -> Item: ...
    @overload
    def __getitem__(self, place: slice) -> list[Item]: ...
    def __getitem__(self, place: int | slice) -> Item | list[Item]:
        return self.items[place]

    def __repr__(self) -> str:
        rows = [list(self.columns), *([_shown(cell) for cell in item.values()] for item in self)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([*lines, *map(_shown, self.notes)])

    def _repr_html_(self) -> str:
        head = "".join(f"<th>{name}</th>" for name in self.columns)
        rows = ("".join(f"<td>{escape(_shown(cell))}</td>" for cell in item.values()) for item in self)
        body = "".join(f"<tr>{row}</tr>" for row in [head, *rows])
        return f"<table>{body}</table>" + "".join(f"<p>{escape(note)}</p>" for note in self.notes)

    @property
    def notes(self) -> list[str]:
        """What a reader should know about this answer."""
        unknown = [f"Not in the catalogue: {', '.join(self.unknown_items)}"] if self.unknown_items else []
        if self.unknown_events:
            unknown.append(f"Kinds of event that the model has not seen: {', '.join(self.unknown_events)}")
        return (
            unknown
            + self.rule_notes
            + ([] if self.personalized else ["No known item was rated: this is for an unknown user."])
        )


def _shown(cell: Any) -> str:
    """On one line, and without the control characters that a terminal would obey."""
    match cell:
        case None:
            return ""
        case float():
            return f"{round(cell, 2):g}"
        case {"item_id": item_id, "title": title, "effect": effect}:
            return f"{_shown(title or item_id)} {effect:+.2f}"
        case {"type": _, "text": text}:
            return _shown(text)
        case dict():
            return "; ".join(f"{name}: {_shown(value)}" for name, value in cell.items() if value is not None)
        case list():
            return ", ".join(map(_shown, cell))
    return "".join(letter if letter.isprintable() else " " for letter in str(cell))

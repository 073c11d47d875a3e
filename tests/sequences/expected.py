"""What docs/events.md and docs/catalogue.md promise, kept in memory. It shares no code with the product."""

from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field


@dataclass
class Event:
    posted: dict
    identity: tuple
    id: int | None = None  # the server's, once it has been listed
    archived: bool = False

    @property
    def row(self):
        """As the files would have it."""
        return self.posted["item_id"], self.posted["event"], self.posted.get("timestamp")


def identity(posted, request_key):
    mark = posted.get("event_id") or posted.get("timestamp") or request_key
    return posted["user_id"], posted["item_id"], posted["event"], posted.get("amount"), mark


@dataclass
class User:
    filed: set  # their rows in the files that no deletion has hidden
    stored: list[Event] = field(default_factory=list)
    erased: bool = False

    def post(self, posted, request_key):
        """Whether it is new."""
        event = Event(posted, identity(posted, request_key))
        if any(event.identity == other.identity for other in self.stored):
            return False
        self.stored.append(event)
        return True

    def delete_event(self, event):
        self.stored.remove(event)
        self.filed.discard(event.row)

    def delete_item(self, item_id):
        self.stored = [event for event in self.stored if event.posted["item_id"] != item_id]
        self.filed = {row for row in self.filed if row[0] != item_id}

    def erase(self):
        self.stored = []
        self.filed = set()
        self.erased = True

    def history(self, counts=lambda event: True):
        """How often each item and kind occurs. A row of the files and its posted copy are one event."""
        only_filed = self.filed - {event.row for event in self.stored}
        rows = [*only_filed, *(event.row for event in self.stored if counts(event))]
        return Counter((item_id, kind) for item_id, kind, _ in rows)


class Catalogue:
    def __init__(self, table):
        self.last_read = deepcopy(table)
        self.cells = deepcopy(table)  # of the items that the table lists, or that were added
        self.withdrawn = set()
        self.out_of_stock = set()  # an attribute, which the dataset's filter reads

    def put(self, item_id, cells):
        self.cells[item_id] = dict(cells)
        self.withdrawn.discard(item_id)

    def patch(self, item_id, cells):
        if item_id in self.cells:
            self.cells[item_id] |= {name: cell for name, cell in cells.items() if name != "in_stock"}
        if cells.get("in_stock") is False:
            self.out_of_stock.add(item_id)
        elif "in_stock" in cells:
            self.out_of_stock.discard(item_id)

    def read(self, table):
        """Only what is news in the table outdates an edit."""
        for item_id in self.last_read.keys() - table.keys():
            del self.cells[item_id]
        for item_id, row in table.items():
            before = self.last_read.get(item_id, {})
            news = {name: cell for name, cell in row.items() if cell != before.get(name)}
            self.cells.setdefault(item_id, {}).update(news)
        self.last_read = deepcopy(table)

    @property
    def listed(self):
        return self.cells.keys() - self.withdrawn

    @property
    def offered(self):
        return {item_id: self.cells[item_id] for item_id in self.listed - self.out_of_stock}

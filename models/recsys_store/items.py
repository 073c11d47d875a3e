"""The live catalogue: items added, changed or withdrawn since training. They belong to a dataset's name."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import func, select

from recsys_meta.errors import UserError
from recsys_meta.inference.recommender import Recommender
from recsys_store.database import Database
from recsys_store.tables import ItemChange


@dataclass(frozen=True)
class ItemChanges:
    database: Database

    def put(self, dataset: str, item_id: str, content: dict[str, Any]) -> None:
        """`content` holds the title and the fields."""
        self._change(dataset=dataset, item_id=item_id, content=content, withdrawn=False)

    def withdraw(self, dataset: str, item_id: str) -> None:
        self._change(dataset=dataset, item_id=item_id, withdrawn=True)

    def revisions(self) -> dict[str, int]:
        """The revision of each dataset's latest change."""
        query = select(ItemChange.dataset, func.max(ItemChange.revision)).group_by(ItemChange.dataset)
        with self.database.session() as session:
            return dict(session.execute(query).all())

    def contents(self, dataset: str) -> dict[str, dict[str, Any]]:
        """The title and fields of each item that was added or changed."""
        with self.database.session() as session:
            changes = session.scalars(select(ItemChange).filter_by(dataset=dataset))
            return {change.item_id: change.content for change in changes if change.content is not None}

    def apply(self, recommender: Recommender) -> Recommender:
        """The model with the changes to its dataset's catalogue."""
        query = select(ItemChange).filter_by(dataset=recommender.card.dataset.name)
        with self.database.session() as session:
            changes = list(session.scalars(query.order_by(ItemChange.revision)))
        if not changes:
            return recommender
        items = {
            change.item_id: _readable(recommender, change.item_id, change.content)
            for change in changes
            if change.content is not None
        }
        return recommender.with_items(
            items, withdrawn=[change.item_id for change in changes if change.withdrawn]
        )

    def _change(self, **columns: Any) -> None:
        with self.database.revising() as (session, state):
            session.merge(ItemChange(**columns, revision=state.revision))


def _readable(recommender: Recommender, item_id: str, content: dict[str, Any]) -> dict[str, Any]:
    """Without the fields that a later dataset has dropped, or given another type."""

    def fits(name: str) -> bool:
        try:
            recommender.catalogue.read_item(item_id, {name: content[name]})
        except UserError:
            return False
        return True

    return {name: value for name, value in content.items() if fits(name)}

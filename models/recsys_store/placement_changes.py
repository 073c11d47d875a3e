"""The table of placements. A change here needs a migration in `recsys_migrations/versions`."""

from datetime import datetime

from sqlalchemy.orm import Mapped, mapped_column

from recsys_store.tables import Base


class PlacementChange(Base):
    """One revision of a placement."""

    __tablename__ = "placement_changes"
    dataset: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    revision: Mapped[int] = mapped_column(primary_key=True)  # from 1
    recipe: Mapped[str | None]  # JSON, or None if it is deleted
    model: Mapped[str | None]  # that the recipe names
    action: Mapped[str]
    undone_by: Mapped[int | None]  # the revision that an undo goes back to; 0 is before the first
    is_latest: Mapped[bool] = mapped_column(index=True)
    is_in_file: Mapped[bool]  # whether a file that was applied agreed with it
    changed_at: Mapped[datetime]

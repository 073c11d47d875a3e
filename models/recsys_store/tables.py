"""The tables. A change here needs a migration in `recsys_migrations/versions`."""

from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from sqlalchemy import (
    JSON,
    BigInteger,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    String,
    TypeDecorator,
    false,
    text,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

ReportKind = Literal["evaluation", "comparison", "tuning", "draft"]
ReportStatus = Literal["queued", "running", "done", "failed"]
SERIAL = BigInteger().with_variant(Integer, "sqlite")  # which numbers only an INTEGER, of 64 bits


def now() -> datetime:
    return datetime.now(UTC)


class Bookmark(NamedTuple):
    """The last row that a reader has seen. A restored backup gives ids out again, so its time counts too."""

    id: int = 0
    written_at: float = 0


class UtcTime(TypeDecorator[datetime]):
    """Stored without a zone, which SQLite would drop, and read back as UTC."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Base(DeclarativeBase):
    type_annotation_map = {
        datetime: UtcTime,
        float: Double,
        dict[str, Any]: JSON(none_as_null=True),
        list[dict[str, Any]]: JSON,
        ReportKind: String,
        ReportStatus: String,
    }


class State(Base):
    """One row. `revision` rises with each change to what servers should serve."""

    __tablename__ = "state"
    id: Mapped[int] = mapped_column(primary_key=True)
    revision: Mapped[int]
    default_model: Mapped[str | None]
    token_secret: Mapped[str] = mapped_column(server_default="")  # random, from the migration that added it


class Revision(Base):
    """The latest revisions. A server whose own is not among them must start over, as after a restore."""

    __tablename__ = "revisions"
    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    made_at: Mapped[float]


class StoredDataset(Base):
    """A name has one current dataset, and the earlier ones that some model version was trained on."""

    __tablename__ = "datasets"
    key: Mapped[str] = mapped_column(primary_key=True)  # in the store
    name: Mapped[str]
    hash: Mapped[str]
    current: Mapped[bool]
    manifest: Mapped[dict[str, Any]]
    last_event: Mapped[int] = mapped_column(BigInteger, server_default="0")  # the highest stored id in it
    created_at: Mapped[datetime] = mapped_column(default=now)


class Model(Base):
    __tablename__ = "models"
    name: Mapped[str] = mapped_column(primary_key=True)
    live_version: Mapped[int]
    previous_version: Mapped[int | None]  # live before this one
    last_version: Mapped[int]  # so that a deleted version's number is not given again
    created_at: Mapped[datetime] = mapped_column(default=now)


class ModelVersion(Base):
    __tablename__ = "model_versions"
    name: Mapped[str] = mapped_column(ForeignKey("models.name", ondelete="CASCADE"), primary_key=True)
    version: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[str]  # in the store
    method: Mapped[str]
    dataset: Mapped[str]
    dataset_hash: Mapped[str]
    refitted: Mapped[bool]
    card: Mapped[dict[str, Any]]
    settings: Mapped[dict[str, Any] | None]  # those that `train` was given, if they are known
    created_at: Mapped[datetime] = mapped_column(default=now)
    model: Mapped[Model] = relationship(lazy="joined")

    @property
    def live(self) -> bool:
        return self.version == self.model.live_version

    @property
    def metrics(self) -> dict[str, dict[str, float | None]]:
        """On test users: all, warm and cold."""
        return self.card["report"]["metrics"]


class LooseFolder(Base):
    """A folder in the store that no record names: it is being written, or is to be removed."""

    __tablename__ = "loose_folders"
    key: Mapped[str] = mapped_column(primary_key=True)
    discarded: Mapped[bool]
    created_at: Mapped[datetime] = mapped_column(default=now)


class StoredReport(Base):
    """A finished report, or the job that will make it."""

    __tablename__ = "reports"
    __table_args__ = ({"sqlite_autoincrement": True},)
    id: Mapped[int] = mapped_column(primary_key=True)
    kind: Mapped[ReportKind]
    status: Mapped[ReportStatus] = mapped_column(index=True)
    dataset: Mapped[str]
    model: Mapped[str | None]
    version: Mapped[int | None]
    report: Mapped[dict[str, Any] | None]
    error: Mapped[str | None]
    worker: Mapped[str | None]  # the server process that runs the job
    created_at: Mapped[datetime] = mapped_column(default=now)
    finished_at: Mapped[datetime | None]

    @property
    def metrics(self) -> dict[str, Any] | None:
        return self.report["metrics"] if self.report and self.kind == "evaluation" else None


class StoredEvent(Base):
    """A rating or other event. Writers take turns, so no id is committed before a lower one.

    It keeps its id in the archive and in a dataset. A new column needs only a field in `checked.Event` too.
    """

    __tablename__ = "events"
    __table_args__ = (
        Index("ix_events_user", "dataset", "user_id", "id"),
        Index("ix_events_time", "dataset", "timestamp"),
        {"sqlite_autoincrement": True},
    )
    id: Mapped[int] = mapped_column(SERIAL, primary_key=True)
    dataset: Mapped[str]
    user_id: Mapped[str]
    item_id: Mapped[str]
    rating: Mapped[float]  # without a scale 1, or 0 for a negative event
    scale_low: Mapped[float | None]  # the scale that the rating was given on
    scale_high: Mapped[float | None]
    liked_from: Mapped[float | None]
    event: Mapped[str | None]  # its kind
    amount: Mapped[float | None]
    timestamp: Mapped[float]  # seconds since 1970: the client's or else `received_at`, and never after that
    claimed_time: Mapped[float | None]  # the client's, if that lay in the future
    timed: Mapped[bool]  # False for a bare rating, which tells of lasting taste and not of a moment
    received_at: Mapped[float]
    identity: Mapped[bytes] = mapped_column(index=True)  # a hash that a retry shares
    list_id: Mapped[str | None]  # of the list that it came from
    order_id: Mapped[str | None]
    revenue: Mapped[float | None]
    is_private: Mapped[bool] = mapped_column(server_default=false())  # see `allowances`


class Deletion(Base):
    """A user's stored events with ids from `first_id` to `last_id` are gone, wherever they are.

    A dataset's rows that lack an id are hidden by what they say: their item, and a time from `since` to
    before `until`. A deletion of one event hides one such row at most, of its kind and amount.
    """

    __tablename__ = "deletions"
    __table_args__ = (Index("ix_deletions_user", "dataset", "user_id", "id"), {"sqlite_autoincrement": True})
    id: Mapped[int] = mapped_column(SERIAL, primary_key=True)
    dataset: Mapped[str]
    user_id: Mapped[str]
    item_id: Mapped[str | None]  # None: the user is erased
    first_id: Mapped[int] = mapped_column(BigInteger, server_default="0")
    last_id: Mapped[int] = mapped_column(BigInteger, server_default="0")
    since: Mapped[float | None]  # seconds since 1970
    until: Mapped[float | None]
    event: Mapped[str | None]
    amount: Mapped[float | None]
    made_at: Mapped[float] = mapped_column(server_default="0")
    in_log: Mapped[bool] = mapped_column(index=True)  # SQLite's write-ahead log may still hold the events


class Alias(Base):
    """An id of a customer: their own, or that of a visitor who was merged into them."""

    __tablename__ = "aliases"
    __table_args__ = (
        Index("ix_aliases_alias", "dataset", "alias", unique=True),
        Index("ix_aliases_user", "dataset", "user_id"),
        {"sqlite_autoincrement": True},
    )
    id: Mapped[int] = mapped_column(SERIAL, primary_key=True)
    dataset: Mapped[str]
    alias: Mapped[str]
    user_id: Mapped[str]
    changed_at: Mapped[float]  # when it was merged or, for the customer's own, when their latest visitor was


class ItemChange(Base):
    """All that was said of one item since its dataset's item table. Times are seconds since 1970."""

    __tablename__ = "item_changes"
    __table_args__ = (Index("ix_item_changes_revision", "dataset", "revision", "item_id"),)
    dataset: Mapped[str] = mapped_column(primary_key=True)
    item_id: Mapped[str] = mapped_column(primary_key=True)
    content: Mapped[dict[str, Any] | None]  # the title, fields and attributes that were set
    times: Mapped[dict[str, Any] | None]  # when each was, unless at `listed_at`
    synced: Mapped[dict[str, Any] | None]  # what `items sync` last read in their places
    withdrawn: Mapped[bool]
    listed_at: Mapped[float | None]  # when it was last put or withdrawn
    revision: Mapped[int]


class CatalogueState(Base):
    __tablename__ = "catalogues"
    dataset: Mapped[str] = mapped_column(primary_key=True)
    attributes: Mapped[dict[str, Any]]  # their kinds, by name
    filter: Mapped[dict[str, Any] | None]  # a `where` for every list
    public_fields: Mapped[list[str]] = mapped_column(JSON, server_default="[]")  # which the public key sees
    edited_at: Mapped[float] = mapped_column(server_default="0")  # the time of the latest edit of an item
    revision: Mapped[int]  # of the latest change to these or to an item


class StoredArchive(Base):
    """A folder in the store that holds a dataset's old events."""

    __tablename__ = "archives"
    dataset: Mapped[str] = mapped_column(primary_key=True)
    key: Mapped[str]
    events: Mapped[int] = mapped_column(BigInteger)
    last_event: Mapped[int] = mapped_column(BigInteger)  # the timed events up to this id have moved there
    last_deletion: Mapped[int] = mapped_column(BigInteger)  # later ones are yet to be applied to it
    received_by: Mapped[float | None]  # if its file has no ids and arrivals yet: when all its events had come


class Receipt(Base):
    """All that the database keeps of an archived event: enough to know a retry of it."""

    __tablename__ = "receipts"
    __table_args__ = ({"sqlite_with_rowid": False},)
    identity: Mapped[bytes] = mapped_column(primary_key=True)


class StoredExperiment(Base):
    __tablename__ = "experiments"
    __table_args__ = ({"sqlite_autoincrement": True},)
    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    dataset: Mapped[str]
    model: Mapped[str]  # whose requests are split
    arms: Mapped[list[dict[str, Any]]]
    placement: Mapped[str | None]  # if only the requests for this one are split
    goal: Mapped[str | None]
    metric: Mapped[str] = mapped_column(server_default="conversion")
    started_at: Mapped[datetime] = mapped_column(default=now)
    stopped_at: Mapped[datetime | None]
    final_result: Mapped[dict[str, Any] | None]  # once its exposures are deleted

    @property
    def running(self) -> bool:
        return self.stopped_at is None


class Entrant(Base):
    """A user in an experiment, under the customer's id if they were merged."""

    __tablename__ = "entrants"
    __table_args__ = ({"sqlite_with_rowid": False},)
    experiment_id: Mapped[int] = mapped_column(primary_key=True)
    user_id: Mapped[str] = mapped_column(primary_key=True)
    arm: Mapped[int]  # its place among the arms
    entered_at: Mapped[float]  # the time of their first list, or `entrants.NOT_YET`


class Exposure(Base):
    """A list that was asked for in an experiment."""

    __tablename__ = "exposures"
    __table_args__ = (Index("ix_exposures_shard", "experiment_id", "shard"),)
    id: Mapped[int] = mapped_column(SERIAL, primary_key=True)
    experiment_id: Mapped[int]
    user_id: Mapped[str]
    shard: Mapped[int]  # from `exposures.shard_of`
    arm: Mapped[int]  # its place among the arms
    shown_at: Mapped[float]  # seconds since 1970
    item_ids: Mapped[str]


class StoredList(Base):
    """A list that a placement served. See `served_lists.ServedList`."""

    __tablename__ = "served_lists"
    __table_args__ = ({"sqlite_with_rowid": False},)
    id: Mapped[str] = mapped_column(primary_key=True)  # ids rise with time
    dataset: Mapped[str]
    placement: Mapped[str]
    user_id: Mapped[str | None]
    shard: Mapped[int | None] = mapped_column(index=True)  # from `exposures.shard_of`
    arm: Mapped[str | None]
    item_ids: Mapped[str]  # JSON
    new_positions: Mapped[str]  # JSON


class StoredImpressions(Base):
    """The items that a user was shown at one moment."""

    __tablename__ = "impressions"
    __table_args__ = (
        Index("ix_impressions_user", "dataset", "user_id"),
        Index("ix_impressions_identity", "identity", "received_at"),
    )
    id: Mapped[int] = mapped_column(SERIAL, primary_key=True)
    dataset: Mapped[str]
    user_id: Mapped[str]
    event: Mapped[str]  # their kind
    item_ids: Mapped[str]  # JSON
    timestamp: Mapped[float]
    received_at: Mapped[float]
    identity: Mapped[bytes]  # a hash that a retry shares, of all but the item


class StoredCredit(Base):
    """A click, purchase or refund that was credited to a list. See `attribution.Credit`."""

    __tablename__ = "credits"
    __table_args__ = (Index("ix_credits_user", "dataset", "user_id", "received_at"),)
    id: Mapped[int] = mapped_column(SERIAL, primary_key=True)
    dataset: Mapped[str]
    user_id: Mapped[str]
    item_id: Mapped[str]
    action: Mapped[str]
    list_id: Mapped[str]
    placement: Mapped[str]
    position: Mapped[int]
    is_new: Mapped[bool]
    day: Mapped[int]
    order_id: Mapped[str | None]
    quantity: Mapped[float]
    revenue: Mapped[float]
    timestamp: Mapped[float]
    received_at: Mapped[float]
    identity: Mapped[bytes]
    is_private: Mapped[bool] = mapped_column(server_default=false())


def _tallies_with(figure: str) -> Index:
    """On most days most items earn nothing, so a report finds the best among few rows."""
    has_any = text(f"{figure} > 0")
    columns = "day", "dataset", "placement", "facet", "value", figure
    return Index(f"ix_tallies_{figure}", *columns, sqlite_where=has_any, postgresql_where=has_any)


class Tally(Base):
    """What a placement earned on one day: in all, or with one item, at one position, or with new items."""

    __tablename__ = "tallies"
    __table_args__ = (_tallies_with("revenue"), _tallies_with("clicks"), {"sqlite_with_rowid": False})
    day: Mapped[int] = mapped_column(primary_key=True)  # since 1970, in UTC
    dataset: Mapped[str] = mapped_column(primary_key=True)
    placement: Mapped[str] = mapped_column(primary_key=True)
    facet: Mapped[str] = mapped_column(primary_key=True)  # a `tallies.Facet`
    value: Mapped[str] = mapped_column(primary_key=True)  # the item's id or the position
    lists: Mapped[int] = mapped_column(BigInteger)
    impressions: Mapped[int] = mapped_column(BigInteger)
    clicks: Mapped[int] = mapped_column(BigInteger)
    orders: Mapped[int] = mapped_column(BigInteger)
    revenue: Mapped[float]


class ItemTotal(Base):
    """An item's impressions and clicks in all lists so far."""

    __tablename__ = "item_totals"
    __table_args__ = ({"sqlite_with_rowid": False},)
    dataset: Mapped[str] = mapped_column(primary_key=True)
    item_id: Mapped[str] = mapped_column(primary_key=True)
    impressions: Mapped[int] = mapped_column(BigInteger)
    clicks: Mapped[int] = mapped_column(BigInteger)
    changed_at: Mapped[float] = mapped_column(index=True)  # rises with each commit, whatever the clocks say


class StoredAllowance(Base):
    """What one client's browsers have posted on one day that counts for everyone."""

    __tablename__ = "allowances"
    day: Mapped[int] = mapped_column(primary_key=True)
    client: Mapped[bytes] = mapped_column(primary_key=True)  # a keyed hash of its address, or of a customer
    spent: Mapped[str]  # an `allowances.Allowance`, as JSON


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


class Worker(Base):
    """A server process, and the revision that it serves."""

    __tablename__ = "workers"
    id: Mapped[str] = mapped_column(primary_key=True)
    revision: Mapped[int]
    seen_at: Mapped[datetime]


class StoredRenewal(Base):
    """One run of the nightly job, from its request to its outcome. See `renewals`."""

    __tablename__ = "renewals"
    __table_args__ = ({"sqlite_autoincrement": True},)
    id: Mapped[int] = mapped_column(primary_key=True)
    dataset: Mapped[str] = mapped_column(index=True)
    trigger: Mapped[str]
    force: Mapped[bool] = mapped_column(default=False)
    attempt: Mapped[int] = mapped_column(default=0)  # how often it was started; the latest holds the lease
    stored_events: Mapped[int] = mapped_column(BigInteger, default=0)  # of the dataset, when it started
    last_event: Mapped[int] = mapped_column(BigInteger, default=0)  # the log's highest id then
    outcome: Mapped[dict[str, Any] | None]
    requested_at: Mapped[datetime] = mapped_column(default=now)
    started_at: Mapped[datetime | None]
    seen_at: Mapped[datetime | None]  # the last sign of life, by the database's clock
    ended_at: Mapped[datetime | None]


class StoredSchedule(Base):
    __tablename__ = "schedules"
    dataset: Mapped[str] = mapped_column(primary_key=True)
    settings: Mapped[dict[str, Any]]  # a `schedules.Schedule`


class StoredTrainer(Base):
    """A process that takes up renewals."""

    __tablename__ = "trainers"
    id: Mapped[str] = mapped_column(primary_key=True)
    seen_at: Mapped[datetime]

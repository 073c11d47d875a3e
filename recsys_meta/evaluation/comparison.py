"""The report of `compare`: several methods on the same test users."""

from typing import Any

from recsys_meta.inference.model.card import TrainingLog
from recsys_meta.metrics.averages import Interval
from recsys_meta.metrics.backtest import BacktestReport
from recsys_meta.metrics.report import Groups, Metrics, Report
from recsys_meta.schema import Manifest
from recsys_meta.storage import Record

REHEARSED = "{} (rehearsed)"  # the label of a method's second row


class Uncertainty(Record):
    """Of one figure. Intervals are at 95%, from a bootstrap over users' figures averaged over the seeds."""

    interval: Interval | None
    difference: Interval | None  # from the strongest classic method, on the same users
    seed_deviation: float | None  # the standard deviation between the seeds' figures


class Row(Record):
    """Means over the seeds."""

    method: str
    classic: bool
    seeds: int
    metrics: Groups
    uncertainty: dict[str, dict[str, Uncertainty]]  # by group, then metric
    training_seconds: float
    milliseconds_per_user: float  # to adapt, rate the query and recommend: in batches, before export
    backtest: dict[str, float] = {}  # NDCG@10 by group


class Detail(Record):
    """Of a method's first seed."""

    config: dict[str, Any]
    training: TrainingLog
    validation: Metrics
    report: Report


class Comparison(Record):
    dataset: Manifest
    known_users: bool
    rows: dict[str, Row]  # by label
    strongest_classic: dict[str, dict[str, str]]  # its label, by group and metric
    details: dict[str, Detail]  # by label
    published: dict[str, Groups]  # the CTML paper's figures by label, on its own data only
    failures: dict[str, str]  # why a method has no row, by label
    backtest: BacktestReport | None = None  # its users and its simple methods

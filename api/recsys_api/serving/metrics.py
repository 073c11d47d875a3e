"""Prometheus metrics. With several workers, each writes to a shared folder and a scrape adds them up."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, generate_latest, multiprocess
from prometheus_client.core import GaugeMetricFamily

from recsys_store.dataset_summaries import RenewalSummary

SECONDS = 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        requests = Histogram(
            "recsys_request_seconds",
            "Time to answer a request.",
            ["method", "route", "status"],
            buckets=SECONDS,
            registry=self._registry,
        )
        self.requests = cache(requests.labels)
        self.load_failures = Counter(
            "recsys_model_load_failures", "Tries to load a live version that failed.", registry=self._registry
        )
        self.segment_messages = Counter(
            "recsys_segment_messages",
            "Messages to Segment's routes: used, ignored or invalid.",
            ["outcome"],
            registry=self._registry,
        )

    def scrape(self, state: "State") -> bytes:
        """The counts of all workers, and the state of this one."""
        counts = self._registry
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            counts = CollectorRegistry()
            multiprocess.MultiProcessCollector(counts)
        return generate_latest(counts) + generate_latest(state)


@dataclass(frozen=True)
class State:
    versions: Mapping[str, int]
    database_up: bool
    placement_faults: Mapping[tuple[str, str], list[str]]  # by dataset and name
    renewals: Mapping[str, RenewalSummary]  # by dataset

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("recsys_database_up", "1 while the database answers.", self.database_up)
        versions = GaugeMetricFamily("recsys_model_version", "The version being served.", labels=["model"])
        for name, version in self.versions.items():
            versions.add_metric([name], version)
        yield versions
        faults = GaugeMetricFamily(
            "recsys_placement_faults",
            "Parts of a placement that today's catalogue keeps from working.",
            labels=["dataset", "placement"],
        )
        for labels, found in self.placement_faults.items():
            faults.add_metric(labels, len(found))
        yield faults
        yield from _renewal_gauges(self.renewals)


def _renewal_gauges(renewals: Mapping[str, RenewalSummary]) -> list[Metric]:
    def gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
        return GaugeMetricFamily(f"recsys_renewal_{name}", meaning, labels=["dataset", *labels])

    last = gauge("last_timestamp_seconds", "When the last run ended, and how.", "status")
    coming = gauge("next_timestamp_seconds", "When the next run starts at the latest.")
    running = gauge("running", "1 while a run is under way.")
    held_back = gauge("held_back", "Each reason for which the last run was held back.", "reason")
    possible = gauge("can_train", "1 while some server or trainer takes up runs.")
    attention = gauge("attention", "How many things need a person.")
    for dataset, renewal in renewals.items():
        if (run := renewal.last) and run.ended_at:
            last.add_metric([dataset, run.status], run.ended_at.timestamp())
            for reason in run.reasons if run.status == "held back" else ():
                held_back.add_metric([dataset, reason], 1)
        if renewal.next_at:
            coming.add_metric([dataset], renewal.next_at.timestamp())
        running.add_metric([dataset], bool(renewal.running and renewal.running.status == "running"))
        possible.add_metric([dataset], renewal.can_train)
        attention.add_metric([dataset], len(renewal.attention))
    return [last, coming, running, held_back, possible, attention]

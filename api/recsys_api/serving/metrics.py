"""Prometheus metrics. With several workers, each writes to a shared folder and a scrape adds them up."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, generate_latest, multiprocess
from prometheus_client.core import GaugeMetricFamily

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

"""Timing and printing, shared by the benchmarks."""

import os
import platform
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence


def race(
    contenders: Mapping[str, Callable[[], object]],
    rounds: int = 7,
    clock: Callable[[], float] = time.perf_counter,
) -> dict[str, float]:
    """Each one's median seconds, after a warm-up. They take turns, so that a busy spell slows all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(1 + rounds):
        for name, run in contenders.items():
            start = clock()
            run()
            seconds[name].append(clock() - start)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """In Markdown, ready for the docs."""
    lines = [list(header), *([_shown(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    table = "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
    print(f"{title}\n\n{table}\n", flush=True)


def print_runs(title: str, runs: Mapping[str, Sequence[Mapping[str, float]]]) -> None:
    """A row for each label: each figure's mean over its runs, and its deviation if there are several."""

    def summary(values: list[float]) -> str:
        return " ± ".join(f"{of(values):.3f}" for of in [statistics.mean, statistics.stdev][: len(values)])

    names = list(dict.fromkeys(name for own in runs.values() for name in own[0]))
    rows = [
        [label, *(summary([run[name] for run in own if name in run]) for name in names)]
        for label, own in runs.items()
    ]
    print_table(title, ["method", *names], rows)


def hardware() -> str:
    return f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"


def _shown(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:,.0f}" if abs(cell) >= 100 else f"{cell:.4g}" if abs(cell) < 1 else f"{cell:.3g}"
    return f"{cell:,}" if isinstance(cell, int) else str(cell)

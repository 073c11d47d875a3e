"""How soon the default model passes RecTools' SASRec at what users did next, in CPU time on one thread.

RecTools needs an environment of its own, made with `pip install "rectools[torch]"`.
Both learn from the training period, and are asked at the same moments of the validation period.
"""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits

import recsys_meta
from benchmarks import workloads
from benchmarks.harness import print_table
from recsys_meta.data.event_log import EventLog
from recsys_meta.metrics.backtest import TOP, Backtest, Case, ndcg
from recsys_meta.schema import Period

GROUPS = "visitor", "returning"


def main(python: Path, size: str = "retail", seconds: int = 300) -> None:
    """PYTHON is that of RecTools' environment. SIZE is retail or ml-1m. SASRec trains for SECONDS."""
    data = workloads.dataset(size)
    backtest = Backtest.of(data, Period.VALIDATION)
    assert backtest
    torch.set_num_threads(1)
    with threadpool_limits(1):
        started, scorer = time.process_time(), recsys_meta.train(data, refit=False).scorer
        took = time.process_time() - started
    ours = backtest.score(scorer, GROUPS)
    rows = [
        ["the default model, with its report and export", took, *(ours[group].mean() for group in GROUPS)]
    ]
    cases = [case for group in GROUPS for case in backtest.cases[group]]
    with tempfile.TemporaryDirectory() as folder:
        trained = EventLog.of(data, Period.TRAIN)
        _write(f"{folder}/train.csv", trained.users, trained.items)
        _write(f"{folder}/asked.csv", *_histories(backtest.log, cases))
        command = [str(python), str(Path(__file__).with_name("sasrec_rectools.py")), str(seconds), str(TOP)]
        variables = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONSAFEPATH": "1"}
        printed = subprocess.check_output(command, cwd=folder, env=variables, text=True)
    for epoch, took, lists in map(json.loads, printed.splitlines()):
        scores = np.split(ndcg(np.array(lists), cases), [len(backtest.cases[GROUPS[0]])])
        rows.append([f"SASRec after {epoch} epochs", took, *(part.mean() for part in scores)])
    print_table(f"NDCG@{TOP} on {size}", ["Model", "CPU seconds", *GROUPS], rows)


def _histories(log: EventLog, cases: list[Case]) -> tuple[np.ndarray, np.ndarray]:
    """Each case as a user of its own."""
    items = [log.items[log.offsets[case.user] : case.stop] for case in cases]
    return np.arange(len(cases)).repeat([len(own) for own in items]), np.concatenate(items)


def _write(path: str, users: np.ndarray, items: np.ndarray) -> None:
    pd.DataFrame({"user_id": users, "item_id": items}).to_csv(path, index=False)

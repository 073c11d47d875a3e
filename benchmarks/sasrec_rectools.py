"""The peer of `sasrec.py`, in RecTools' environment. Now and then it prints its epochs, time and lists."""

import json
import logging
import sys
import time
import warnings

import pandas as pd
from rectools.dataset import Dataset
from rectools.models import SASRecModel

LOOKS = 8


def read(path: str) -> Dataset:
    """Events are in the order of the file."""
    events = pd.read_csv(path)
    return Dataset.construct(events.assign(weight=1, datetime=pd.to_datetime(events.index, unit="s")))


def main(seconds: int, top: int) -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    trained, asked = read("train.csv"), read("asked.csv")
    users = sorted(asked.user_id_map.external_ids)
    model = SASRecModel(n_factors=64, session_max_len=50, loss="softmax", lr=0.003)
    epochs, took, stride = 0, 0.0, 1
    while took < seconds:
        started = time.process_time()
        model.fit_partial(trained, min_epochs=stride, max_epochs=stride)
        epochs, took = epochs + stride, took + time.process_time() - started
        stride = max(1, round(seconds / LOOKS * epochs / took))
        found = model.recommend(users, asked, top, filter_viewed=True, on_unsupported_targets="ignore")
        lists = found.pivot(index="user_id", columns="rank", values="item_id").reindex(users)
        print(json.dumps([epochs, took, lists.fillna(-1).astype(int).to_numpy().tolist()]), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

"""Training under `torchrun`. This file is also the script that each process runs."""

import json
import subprocess
import sys
from unittest.mock import patch

import pytest

from recsys_meta import Dataset, devices
from recsys_meta.meta.spreading import AS_PUBLISHED
from recsys_meta.methods import load_method
from recsys_meta.training import fitting


@patch("recsys_meta.methods.layers.HIDDEN_IDS", 0)  # the only draw that depends on a batch's size
def learning_curve(dataset):
    """As published, since the cures for CTML's clusters look at each process's own share of a batch."""
    small = {"epochs": 3, "epoch_size": 64, "batch_size": 16, "query_size": 8, "task_width": 16}
    config = load_method("ctml").Config(**small, **AS_PUBLISHED)
    return [
        figure
        for log in fitting.fit(dataset, "ctml", config, "cpu").log.epochs
        for figure in (log.loss, log.validation)
    ]


@pytest.mark.slow
def test_two_processes_give_the_loss_of_one(dataset, tmp_path):
    dataset.save(tmp_path / "dataset")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*torchrun, "--nproc-per-node=2", __file__, tmp_path / "dataset"]
    shared = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=300).stdout)
    assert shared["processes"] == 2
    assert shared["curve"] == pytest.approx(learning_curve(dataset), rel=1e-4)


if __name__ == "__main__":
    curve = learning_curve(Dataset.load(sys.argv[1]))
    if devices.process_rank() == 0:
        print(json.dumps({"processes": devices.process_count(), "curve": curve}))

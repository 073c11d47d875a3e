"""Jobs on a real two-node Ray cluster. This file is also the script that runs them.

Ray listens on every interface, so the cluster lives in a network namespace that has only loopback.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pyarrow.csv
import pytest
from typer.testing import CliRunner

from recsys_cli.main import app
from recsys_meta.cluster import spread
from recsys_meta.data.generated import generate
from recsys_meta.errors import UserError

ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def command(*arguments):
    return json.loads(CliRunner().invoke(app, [*arguments, "--json"], catch_exceptions=False).stdout)


def do_every_job(name, *ray):
    from recsys_store.home import Home

    command("etl", "table", "shards", "--name", name, *ray)
    command("train", name, "--method", "popular")
    command("recommend", f"{name}-popular", "--input", "shards", "--output", f"{name}.csv", *ray)
    comparison = command("compare", name, "--methods", "bias:damping=50", "--seeds", "1", "--fresh", *ray)
    tuning = command("tune", name, "--method", "bias", "--trials", "4", "--fresh", *ray)
    return {
        "dataset": Home.from_environment().datasets.load(name).manifest.hash,
        "scores": Path(f"{name}.csv").read_text(),
        "comparison": {label: row["metrics"] for label, row in comparison["rows"].items()},
        "tuning": tuning["settings"],
    }


def square_but_die_once(number, marker):
    if number == 2 and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return number**2


def refuse():
    raise UserError("line 3 is cut off")


def on_a_cluster():
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "object_store_memory": 100_000_000, "include_dashboard": False}
    with patch(
        "ray._private.node.Node.start_api_server"
    ):  # it would ask cloud metadata services where it runs
        cluster = Cluster(initialize_head=True, head_node_args=node | {"num_cpus": 0})
    try:
        cluster.add_node(**node)
        found = {"jobs": do_every_job("spread", "--ray", cluster.address)}
        marker = Path("killed").absolute()
        found["squares"] = spread(
            square_but_die_once, [(number, marker) for number in range(4)], cluster.address
        )
        try:
            spread(refuse, [()], cluster.address)
        except UserError as error:
            found["refusal"] = str(error)
        return found
    finally:
        sys.modules["ray"].shutdown()
        cluster.shutdown()


def test_a_cluster_gives_the_results_of_one_process_and_outlives_a_worker(tmp_path, monkeypatch):
    if not shutil.which("unshare") or subprocess.call([*ISOLATED, "true"]):
        pytest.skip("needs Linux network namespaces")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RECSYS_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    ratings = generate(users=200, items=100).ratings
    Path("shards").mkdir()
    for number in range(3):
        pyarrow.csv.write_csv(ratings.slice(4000 * number, 4000), f"shards/{number}.csv")

    subprocess.run([*ISOLATED, sys.executable, __file__], check=True, timeout=400)
    found = json.loads(Path("found.json").read_text())
    assert found["jobs"] == do_every_job("alone")
    assert Path("killed").exists()
    assert found["squares"] == [0, 1, 4, 9]
    assert found["refusal"] == "line 3 is cut off"


if __name__ == "__main__":
    Path("found.json").write_text(json.dumps(on_a_cluster()))

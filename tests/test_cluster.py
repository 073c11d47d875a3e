"""Jobs on a real two-node Ray cluster. This file is also the script that runs them.

Ray listens on every interface, so the cluster lives in a network namespace that has only loopback.
"""

import json
import os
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

    import recsys_meta.inference.model.runtime  # noqa: F401 (before the variable goes)

    del os.environ["ORT_DISABLE_TELEMETRY"]  # as for nodes that `ray start` runs
    node = {"num_cpus": 1, "object_store_memory": 100_000_000, "include_dashboard": False}
    with patch(
        "ray._private.node.Node.start_api_server"
    ):  # it would ask cloud metadata services where it runs
        cluster = Cluster(initialize_head=True, head_node_args=node | {"num_cpus": 0})
    try:
        cluster.add_node(**node)
        with (
            patch("ray.__version__", "1.0.0"),
            pytest.raises(UserError, match=r"cluster's versions.*1\.0\.0"),
        ):
            spread(refuse, [()], cluster.address)
        for address in ("", "local"):
            with pytest.raises(UserError, match="that you have started"):
                spread(refuse, [()], address)
        found = {"jobs": do_every_job("spread", "--ray", cluster.address)}
        [found["telemetry_off"]] = spread(os.getenv, [("ORT_DISABLE_TELEMETRY",)], cluster.address)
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


@pytest.mark.slow
def test_a_cluster_gives_the_results_of_one_process_and_outlives_a_worker(tmp_path, monkeypatch):
    from tests.servers import offline  # the script cannot import it

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RECSYS_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    ratings = generate(users=200, items=100).ratings
    Path("shards").mkdir()
    for number in range(3):
        pyarrow.csv.write_csv(ratings.slice(4000 * number, 4000), f"shards/{number}.csv")

    subprocess.run([*offline(), sys.executable, __file__], check=True, timeout=400)
    found = json.loads(Path("found.json").read_text())
    assert found["jobs"] == do_every_job("alone")
    assert Path("killed").exists()
    assert found["telemetry_off"] == "1"
    assert found["squares"] == [0, 1, 4, 9]
    assert found["refusal"] == "line 3 is cut off"


if __name__ == "__main__":
    Path("found.json").write_text(json.dumps(on_a_cluster()))

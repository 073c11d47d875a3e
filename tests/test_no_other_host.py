"""Nothing contacts a host that the user did not name. It all runs where only loopback exists."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.servers import needs, offline

SCRIPT = """
import contextlib, os, sys
from starlette.testclient import TestClient
import recsys_meta.training.export
from recsys_api.server import worker_app
from recsys_meta import Dataset, train
from recsys_meta.data.generated import generate
from recsys_meta.inference.model.runtime import Graph
from recsys_store.home import Home
from recsys_store.store import S3Store
import onnx.parser

graph = '<ir_version: 9, opset_import: ["": 18]> same (float[1] x) => (float[1] y) { y = Identity(x) }'
Graph(onnx.parser.parse_model(graph).SerializeToString())
frames = generate(users=100, items=50)
model = train(Dataset.from_frames(frames.ratings, items=frames.items), "popular")
Home.from_environment().models.publish(model, "main")
with TestClient(worker_app(), "http://localhost") as client:
    client.post("/v1/recommendations", json={}).raise_for_status()
with contextlib.suppress(OSError):  # with no credentials or region, the AWS client looks for them
    S3Store("s3://bucket/recsys").delete("models/none")
"""


@pytest.mark.slow
def test_no_dependency_reaches_out_or_leaves_a_device_id(tmp_path):
    strace = needs(shutil.which("strace"), "strace")
    (user := tmp_path / "user").mkdir()
    # None of the variables that would turn telemetry off, such as CI.
    variables = {"PATH": os.environ["PATH"], "HOME": str(user), "AWS_ENDPOINT_URL": "http://127.0.0.1:9"}
    variables["OTEL_EXPORTER_OTLP_ENDPOINT"] = "http://127.0.0.1:4318"  # meant for some other program
    traced = [strace, "-f", "--seccomp-bpf", "-o", "calls", "-e", "trace=connect,sendto,sendmsg,sendmmsg"]
    subprocess.run(
        [*offline(), *traced, sys.executable, "-c", SCRIPT], cwd=tmp_path, env=variables, check=True
    )
    called = re.findall(r'sin6?_port=htons\((\d+)\).*?"(.*?)"', (tmp_path / "calls").read_text())
    assert set(called) == {("9", "127.0.0.1")}
    assert [path for path in user.rglob("*") if path.is_file()] == []

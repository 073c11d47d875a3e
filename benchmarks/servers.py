"""Starts a server on loopback, for as long as a benchmark needs it."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import workloads

PRODUCT = [str(Path(sys.executable).with_name("recsys-meta")), "serve"]


@contextmanager
def serving(command: list[str], **variables: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    kept = {name: value for name, value in os.environ.items() if not name.startswith("RECSYS_")}
    fixed = {"RECSYS_BENCH_CACHE": str(workloads.CACHE), "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with subprocess.Popen([*command, "--port", str(address[1])], env=kept | fixed | variables) as process:
        try:
            while not _listens(address):
                if process.poll() is not None:
                    sys.exit(f"{' '.join(command)} did not start")
                time.sleep(0.2)
            yield f"http://127.0.0.1:{address[1]}"
        finally:
            process.terminate()


def _listens(address: tuple[str, int]) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0

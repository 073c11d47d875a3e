"""Clients that offer HTTP/2 with `Upgrade: h2c`, as Java's does by default, get HTTP/1.1 and lose nothing."""

import json
import re
import shutil
import socket
import subprocess
import time

from tests.servers import needs, serving

OFFER = (
    b"Host: localhost\r\nConnection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAA\r\n"
)
START = b"POST /v1/recommendations HTTP/1.1\r\n" + OFFER
REQUESTS = [
    START + b'Content-Length: 8\r\n\r\n{"k": 1}',
    START + b'Transfer-Encoding: chunked\r\n\r\n3\r\n{"k\r\n5\r\n": 2}\r\n0\r\n\r\n',
    b"GET /v1/users/ann/recommendations?k=3 HTTP/1.1\r\n" + OFFER + b"\r\n",
    b'POST /v1/recommendations HTTP/1.1\r\nHost: localhost\r\nContent-Length: 8\r\n\r\n{"k": 4}',
    START + b'Connection: close\r\nContent-Length: 8\r\n\r\n{"k": 5}',
]


def exchange(server, packets):
    """All that comes back on one connection."""
    with socket.create_connection(("127.0.0.1", server.base_url.port), timeout=20) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for packet in packets:
            connection.sendall(packet)
            time.sleep(0.001)
        return connection.makefile("rb").read()


def test_the_body_is_read_however_it_arrives(home):
    stream = b"".join(REQUESTS)
    with serving(home) as server:
        for size in len(stream), 100, 7, 1:
            replies = exchange(server, (stream[at : at + size] for at in range(0, len(stream), size)))
            bodies = re.findall(rb"\r\n\r\n({.*?})(?=HTTP/1.1|$)", replies)
            assert [len(json.loads(body).get("items", ())) for body in bodies] == [1, 2, 3, 4, 5], size
        assert exchange(server, [b"CONNECT /healthz HTTP/1.1\r\n\r\n"]).startswith(b"HTTP/1.1 400")

        curl = [needs(shutil.which("curl"), "curl"), "--silent", "--noproxy", "*", "--http2"]
        address = f"{server.base_url}/v1/models/main/promote"
        assert json.loads(subprocess.check_output([*curl, address, "-d", '{"version": 1}']))["version"] == 1

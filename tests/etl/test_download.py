import hashlib
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from recsys_etl.download import download
from recsys_etl.movielens import located
from recsys_meta import UserError

CONTENT = b"an archive" * 50_000
MD5 = hashlib.md5(CONTENT).hexdigest()


@pytest.fixture
def publisher(tmp_path, monkeypatch):
    """A folder, and the loopback address that serves it."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (folder := tmp_path / "served").mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("line", [f"{MD5}  ml-latest-small.zip\n", f"MD5 (ml-latest-small.zip) = {MD5}\n"])
def test_an_edition_is_checked_and_fetched_once(publisher, tmp_path, line):
    served, address = publisher
    (served / "ml-latest-small.zip").write_bytes(CONTENT)
    (served / "ml-latest-small.zip.md5").write_text(line)
    path = download("ml-latest-small", tmp_path / "kept", address)
    shutil.rmtree(served)
    assert download("ml-latest-small", tmp_path / "kept", address) == path
    assert path.read_bytes() == CONTENT


@pytest.mark.parametrize(("edition", "cause"), [("ml-1m", "checksum"), ("ml-100k", "404")])
def test_a_wrong_or_missing_download_keeps_nothing(publisher, tmp_path, edition, cause):
    served, address = publisher
    (served / "ml-1m.zip").write_bytes(CONTENT)
    with pytest.raises(UserError, match=cause):
        download(edition, tmp_path / "kept", address)
    assert not list((tmp_path / "kept").iterdir())


def test_an_unknown_edition_lists_the_known_ones(tmp_path):
    with pytest.raises(UserError, match="ml-100k, ml-1m"):
        located("ml-2m", tmp_path)

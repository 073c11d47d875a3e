"""Downloads a MovieLens edition once, and checks it against its publisher's MD5."""

import re
from functools import partial
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

import pooch

from recsys_meta.errors import UserError
from recsys_meta.progress import console, progress_bar

PUBLISHER = "https://files.grouplens.org/datasets/movielens"
TIMEOUT = 30  # seconds of silence
EDITIONS = {
    "ml-100k": "0e33842e24a9c977be4e0107933c0723",
    "ml-1m": "c4d9eecfca2ab87c1945afe126590906",
    "ml-10m": "ce571fd55effeba0271552578f2648bd",
    "ml-20m": "cd245b17a1ae2cc31bb14903e1204af3",
    "ml-25m": "6b51fb2759a8657d3bfcbfc42b592ada",
    "ml-32m": "d472be332d4daa821edc399621853b57",
    # These two change over time, so their checksum is read from beside the zip.
    "ml-latest-small": None,
    "ml-latest": None,
}


def download(edition: str, folder: Path, publisher: str = PUBLISHER) -> Path:
    url = f"{publisher}/{edition}.zip"
    if not EDITIONS[edition] and (kept := folder / f"{edition}.zip").exists():  # checked when it was fetched
        console.print(f"Using {kept}. Delete it to fetch the latest edition.", soft_wrap=True)
        return kept
    pooch.get_logger().setLevel("WARNING")
    try:
        checksum = EDITIONS[edition] or _published_checksum(url)
        fetch = partial(_fetch, f"Downloading {edition}")
        return Path(pooch.retrieve(url, f"md5:{checksum}", f"{edition}.zip", folder, downloader=fetch))
    except (OSError, HTTPException) as error:
        raise UserError(f"cannot download {url} ({error}): fetch it another way and give its path") from None
    except ValueError:
        raise UserError(f"{url} does not match its checksum, so it was not kept: try again") from None


def _published_checksum(url: str) -> str:
    with urlopen(f"{url}.md5", timeout=TIMEOUT) as reply:
        found = re.search(rb"\b[0-9a-f]{32}\b", reply.read(1_000))
    return found[0].decode() if found else ""


def _fetch(label: str, url: str, target: str, _registry: object) -> None:
    with (
        urlopen(url, timeout=TIMEOUT) as reply,
        Path(target).open("wb") as file,
        progress_bar(label, reply.length) as update,
    ):
        while block := reply.read(1 << 18):
            update(advance=file.write(block))

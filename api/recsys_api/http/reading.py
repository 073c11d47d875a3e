"""Reads a request's address and body, and refuses what would be misread or slow to parse."""

import asyncio
import itertools
import re
import zlib
from gzip import GzipFile
from io import BytesIO
from urllib.parse import unquote_to_bytes

from pydantic_core import from_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope

from recsys_api.http.access import Headers, Policy
from recsys_api.settings import MOST_KEY_NAMES
from recsys_meta.errors import UserError

JSON = b"content-type", b"application/json"
KEY_END = re.compile(rb'"\s*+:')
STRING = re.compile(rb'"((?:[^"\\]++|\\.)*+)"?\s*+(:?)')  # its text, and the colon if it is a key


def check_address(scope: Scope) -> None:
    """A lenient decoder would read Jos%E9 and Jos%E8 as one id."""
    for part, quoted in [("path", scope["raw_path"]), ("query", scope["query_string"])]:
        try:
            unquote_to_bytes(quoted).decode()
        except UnicodeDecodeError:
            message = f"the {part} is not UTF-8: percent-encode text as UTF-8, such as %C3%A9 for é"
            raise HTTPException(400, message) from None


async def read_body(receive: Receive, headers: Headers, policy: Policy) -> bytes:
    chunks, size, more = [], 0, True
    most = policy.most_bytes
    if int(headers.get(b"content-length", 0)) > most:
        raise _too_large(most)
    while more:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(message.get("body", b""))
        size, more = size + len(chunks[-1]), message.get("more_body", False)
        if size > most:
            raise _too_large(most)
    body = b"".join(chunks)
    if b"content-encoding" in headers and headers[b"content-encoding"].lower() == b"gzip":
        body = await asyncio.to_thread(_unzipped, body, most)
        size = len(body)
    # Validation would make an error of each unknown key, and hold up every other request meanwhile.
    if policy.most_keys is None:
        await asyncio.to_thread(_check_key_names, body)
    elif size > policy.most_keys and any(itertools.islice(KEY_END.finditer(body), policy.most_keys, None)):
        raise UserError(f"body: send at most {policy.most_keys:,} JSON keys", "body")
    return body


def _unzipped(body: bytes, most: int) -> bytes:
    """It stops at the limit, however much more the body would unpack to."""
    try:
        unzipped = GzipFile(fileobj=BytesIO(body)).read(most + 1)
    except (OSError, EOFError, zlib.error):
        raise HTTPException(400, "the body is not whole gzip, as its Content-Encoding says") from None
    if len(unzipped) > most:
        raise _too_large(most)
    return unzipped


def _too_large(most: int) -> HTTPException:
    size = f"{most // 2**20} MiB" if most >= 2**20 else f"{most // 2**10} KiB"
    return HTTPException(413, f"the body is too large: send at most {size}")


def _check_key_names(body: bytes) -> None:
    names = set()
    for string in STRING.finditer(body):
        if string[2]:
            names.add(string[1])
            if len(names) > MOST_KEY_NAMES:
                raise UserError(f"body: send at most {MOST_KEY_NAMES:,} different JSON keys", "body")


def as_json(scope: Scope, body: bytes, receive: Receive) -> Receive:
    """Hand the body on as JSON, whatever type it was sent as: `curl -d` calls it a form."""
    try:
        from_json(body or b"null")  # unlike FastAPI's parser, it refuses deep nesting and broken Unicode
    except ValueError as error:
        raise UserError(f"body: Invalid JSON: {error}", "body") from None
    scope["headers"] = [JSON, *(header for header in scope["headers"] if header[0] != JSON[0])]
    unread = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay

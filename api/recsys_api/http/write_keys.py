"""How Segment's and RudderStack's libraries and webhooks give their key, and how they read a refusal."""

import base64
import hmac
import json
from contextlib import suppress
from typing import Any

from fastapi import Response
from fastapi.responses import JSONResponse

from recsys_api.http.access import Headers
from recsys_api.settings import Settings
from recsys_meta.errors import UserError


def parse(body: bytes) -> Any:
    """Unlike pydantic's parser it takes half an emoji, which must not cost a batch its other messages."""
    try:
        return json.loads(body.decode(errors="replace"))
    except (ValueError, RecursionError) as error:
        raise UserError(f"body: Invalid JSON: {error}", "body") from None


def with_bearer(headers: Headers, body: bytes, settings: Settings) -> Headers:
    """The headers, with the write key where other routes have theirs."""
    scheme, _, credentials = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"bearer" or not any(settings.keys):
        return headers
    if scheme.lower() == b"basic":
        key = _user_name(credentials)
    elif b"x-signature" in headers:
        key = _signing_key(headers[b"x-signature"], body, settings)
    else:
        key = _key_in_body(body)
    return {**headers, b"authorization": b"Bearer " + key}


def with_code(refusal: Response) -> Response:
    """RudderStack's library takes a refusal without a `code` and a `message` for a fault of the network."""
    problem = json.loads(bytes(refusal.body))
    content = problem | {"success": False, "code": refusal.status_code, "message": problem["detail"]}
    headers = {name: value for name, value in refusal.headers.items() if name != "content-length"}
    return JSONResponse(content, refusal.status_code, headers)


def _user_name(credentials: bytes) -> bytes:
    """The password is empty, so a key may itself hold a colon."""
    with suppress(ValueError):
        return base64.b64decode(credentials).removesuffix(b":")
    return b""


def _signing_key(signature: bytes, body: bytes, settings: Settings) -> bytes:
    """A webhook signs the body with its shared secret, by HMAC-SHA1."""
    for key in (key.get_secret_value().encode() for key in settings.keys if key):
        if hmac.compare_digest(hmac.new(key, body, "sha1").hexdigest().encode(), signature):
            return key
    return b""


def _key_in_body(body: bytes) -> bytes:
    with suppress(UserError, UnicodeError):
        content = parse(body)
        if isinstance(content, dict) and isinstance(key := content.get("writeKey"), str):
            return key.encode()
    return b""

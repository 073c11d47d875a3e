"""Who may do what: keys, the pages that may call from a browser, and the public key's rate."""

import hmac
import ipaddress
import math
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache, partial
from typing import TypeVar

from starlette.exceptions import HTTPException
from starlette.types import Scope

from recsys_api.http.browser import Browser, current_browser, has_token
from recsys_api.http.tokens import Tokens
from recsys_api.settings import MOST_BYTES, MOST_KEYS, Settings

Headers = Mapping[bytes, bytes]
Endpoint = TypeVar("Endpoint")

# Whether the request being answered may see private fields. See `visibility`.
sees_all: ContextVar[bool] = ContextVar("sees_all", default=False)

# What proxies, load balancers and tunnels add to a request.
PROXY_HEADERS = frozenset(
    b"""
    forwarded forwarded-for via cdn-loop x-forwarded x-forwarded-by x-forwarded-for x-forwarded-host
    x-forwarded-port x-forwarded-prefix x-forwarded-proto x-forwarded-protocol x-forwarded-scheme
    x-forwarded-server x-forwarded-ssl x-forwarded-uri x-original-forwarded-for x-original-host x-original-url
    x-real-ip x-client-ip x-cluster-client-ip client-ip true-client-ip cf-connecting-ip cf-ray
    fastly-client-ip fly-client-ip x-azure-clientip x-envoy-external-address x-envoy-internal x-nginx-proxy
    x-scheme x-varnish
    """.split()
)


class Level(IntEnum):
    """Each includes those before it."""

    OPEN = 0
    PUBLIC = 1
    API = 2
    ADMIN = 3


# What the request being answered may do, on a route that needs a key.
held_level: ContextVar[Level] = ContextVar("held_level", default=Level.OPEN)


@dataclass(frozen=True)
class Policy:
    """Decorates a route with who may call it, and how. A route that has none needs the admin key."""

    level: Level = Level.ADMIN
    most_bytes: int = MOST_BYTES
    most_keys: int | None = MOST_KEYS  # None for any number, of few different names
    direct: bool = False  # the gateway calls the route itself: see docs/speed.md#http
    is_segments: bool = False  # it is of Segment's API: see `write_keys`
    own_user: bool = False  # the route holds a `current_browser` to the user whom it has proved

    def __call__(self, endpoint: Endpoint) -> Endpoint:
        vars(endpoint)["policy"] = self
        return endpoint

    @classmethod
    def of(cls, endpoint: object) -> "Policy":
        return getattr(endpoint, "policy", cls())


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    def __init__(self, settings: Settings, tokens: Tokens) -> None:
        self._tokens = tokens
        self._keys = [
            (key.get_secret_value().encode(), Level(level))
            for level, key in enumerate(settings.keys, 1)
            if key
        ]
        self._origins = {origin.encode() for origin in settings.allowed_origins}
        self._rate = RateLimit(settings.public_rate)

    def allows(self, origin: bytes) -> bool:
        return origin in self._origins or b"*" in self._origins

    def admit(self, scope: Scope, headers: Headers, needed: Level) -> Callable[[int], None] | None:
        """Raise unless the request may go on. If it has a rate limit, return what charges more to that.

        A browser is whoever has the public key, comes from another site's page, or sends a user's token.
        """
        current_browser.set(None)
        if needed is Level.OPEN:
            sees_all.set(not self._keys)
            return None
        if is_from_another_site := _is_from_another_site(headers):
            self._admit_page(headers.get(b"origin", b""), needed)
        key = self._key_held(scope, headers, needed)
        held = Level.PUBLIC if is_from_another_site or has_token(headers) else key
        if held < needed:
            raise HTTPException(403, "a request with a user's token may use only what the public key opens")
        held_level.set(held)
        sees_all.set(held is not Level.PUBLIC)
        if held is not Level.PUBLIC:
            return None
        address = scope["client"][0]
        if key is Level.PUBLIC:
            self._rate.admit(address)
        current_browser.set(Browser(address, headers, self._tokens))
        return partial(self._rate.charge, address) if key is Level.PUBLIC else None

    def _key_held(self, scope: Scope, headers: Headers, needed: Level) -> Level:
        if not self._keys:
            _check_local(scope, headers)
            return Level.ADMIN
        key = self._level(headers.get(b"authorization", b""))
        if key is Level.OPEN:
            message = "a key is missing or wrong: send the header 'Authorization: Bearer KEY'"
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
        if key < needed:
            raise HTTPException(403, f"this needs the key in the server's RECSYS_{needed.name}_KEY")
        return key

    def _admit_page(self, origin: bytes, needed: Level) -> None:
        if not self.allows(origin):
            raise HTTPException(403, "this page's Origin is not in the server's RECSYS_ALLOWED_ORIGINS")
        if needed > Level.PUBLIC:
            raise HTTPException(403, "a page from another Origin may use only what the public key opens")

    def _level(self, authorization: bytes) -> Level:
        scheme, _, given = authorization.partition(b" ")
        matches = [level for key, level in self._keys if hmac.compare_digest(given.strip(), key)]
        return matches[0] if matches and scheme.lower() == b"bearer" else Level.OPEN


def _is_from_another_site(headers: Headers) -> bool:
    if site := headers.get(b"sec-fetch-site"):  # set by the browser, and right behind any proxy
        return site not in (b"same-origin", b"none")
    origin = headers.get(b"origin")
    return origin is not None and origin.partition(b"://")[2] != headers.get(b"host")


def _check_local(scope: Scope, headers: Headers) -> None:
    """Without keys, only programs and pages on this machine may call."""
    # Another site can point its own name at 127.0.0.1, but then the browser sends that name.
    if not _names_loopback(headers.get(b"host", b"localhost")):
        raise HTTPException(403, "without keys the Host must be localhost or 127.0.0.1: set RECSYS_API_KEY")
    if _is_proxied(scope, headers):
        raise HTTPException(
            403,
            "this request came through a proxy, and a server without keys answers only its own machine: "
            "set RECSYS_API_KEY and RECSYS_ADMIN_KEY",
        )


def _is_proxied(scope: Scope, headers: Headers) -> bool:
    if not PROXY_HEADERS.isdisjoint(headers):
        return True
    if scope.get("http_version") == "1.0" and headers.get(b"connection") == b"close":
        return True  # all that shows of nginx's bare `proxy_pass`
    if headers.get(b"sec-fetch-site") == b"same-origin":  # then the page's address is the one it called
        page = headers.get(b"origin") or headers.get(b"referer", b"")
        return b"://" in page and not _names_loopback(page.split(b"/")[2])
    return False


@lru_cache(maxsize=64)
def _names_loopback(host_and_port: bytes) -> bool:
    host = host_and_port.decode("latin-1")
    return is_loopback(host if host.endswith("]") else host.rsplit(":", 1)[0])


class RateLimit:
    """So many requests a minute for each client. A costly request counts as several."""

    def __init__(self, most: int) -> None:
        self._most, self._ends = most, 0.0
        self._counts: Counter[str] = Counter()

    def admit(self, client: str) -> None:
        now = time.monotonic()
        if now >= self._ends:
            self._ends, self._counts = now + 60, Counter()
        if self._counts[client] >= self._most:
            message = f"the public key allows {self._most:,} requests a minute, and fewer large ones"
            raise HTTPException(429, message, {"Retry-After": str(math.ceil(self._ends - now))})
        self._counts[client] += 1

    def charge(self, client: str, count: int) -> None:
        """More for a request that was admitted. It may pass the limit, so that none is too costly to make."""
        if count and self._counts[client] > self._most:  # others, admitted at the same time, have used it up
            self.admit(client)
        self._counts[client] += count

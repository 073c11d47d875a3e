"""The tokens by which a browser proves its user: JWTs, which this server or the shop's back end signed."""

import hmac
import secrets
import time
from typing import Any, NamedTuple

import jwt

from recsys_meta.errors import UserError
from recsys_meta.ids import read_id

ALGORITHM = "HS256"
# Each kind of token has its own audience, so that neither passes for the other.
VISITOR_AUDIENCE, CUSTOMER_AUDIENCE = "recsys-meta/visitor", "recsys-meta/customer"
VISITOR_PREFIX = "recsys-visitor-"
DAY = 86_400  # seconds
VISITOR_LIFE = 365 * DAY
LONGEST_CUSTOMER_LIFE = 30 * DAY
CLOCK_SKEW = 60  # seconds by which a back end's clock may differ


class Signed(NamedTuple):
    user_id: str
    token: str
    expires_at: int  # seconds since 1970


class Customer(NamedTuple):
    dataset: str  # in another, the same id is another person
    user_id: str


class Tokens:
    """Reading a token raises `jwt.InvalidTokenError` unless it is sound."""

    def __init__(self, secret: str) -> None:
        self._secret = secret.encode()
        self._key = jwt.Key.from_secret(secret, ALGORITHM)

    def new_visitor(self) -> Signed:
        return self._sign(VISITOR_PREFIX + secrets.token_hex(16), VISITOR_LIFE, aud=VISITOR_AUDIENCE)

    def for_customer(self, customer: Customer, seconds: int) -> Signed:
        user_id = _customer_id(customer.user_id)
        return self._sign(user_id, seconds, aud=CUSTOMER_AUDIENCE, dataset=customer.dataset)

    def read_visitor(self, token: bytes) -> str:
        visitor_id = self._claims(token, VISITOR_AUDIENCE)["sub"]
        if not visitor_id.startswith(VISITOR_PREFIX):
            raise jwt.InvalidTokenError("its sub is no visitor's id")
        return visitor_id

    def read_customer(self, token: bytes) -> Customer:
        claims = self._claims(token, CUSTOMER_AUDIENCE, "dataset")
        if float(claims["exp"]) > time.time() + LONGEST_CUSTOMER_LIFE + CLOCK_SKEW:
            days = LONGEST_CUSTOMER_LIFE // DAY
            raise jwt.InvalidTokenError(f"its exp, in seconds since 1970, is over {days} days away")
        try:
            return Customer(str(claims["dataset"]), _customer_id(claims["sub"]))
        except UserError as error:
            raise jwt.InvalidTokenError(str(error)) from None

    def pseudonym(self, text: str) -> bytes:
        """Stands for an address or an id in the database."""
        return hmac.digest(self._secret, f"pseudonym of {text}".encode(), "sha256")[:16]

    def _sign(self, user_id: str, seconds: int, **claims: str) -> Signed:
        expires_at = int(time.time()) + seconds
        token = jwt.encode({"sub": user_id, "exp": expires_at, **claims}, self._key)
        return Signed(user_id, token, expires_at)

    def _claims(self, token: bytes, audience: str, *required: str) -> dict[str, Any]:
        return jwt.decode(
            token,
            self._key,
            algorithms=[ALGORITHM],
            audience=audience,
            leeway=CLOCK_SKEW,
            options={"require": ["sub", "exp", *required]},
        )


def _customer_id(given: str) -> str:
    user_id = read_id(given, "user_id")
    if user_id.startswith(VISITOR_PREFIX):
        raise UserError(f"a customer's id cannot begin with {VISITOR_PREFIX}", "user_id")
    return user_id

"""What an operator can set, and the limits that hold for everyone."""

from typing import Annotated, Self

from pydantic import BeforeValidator, PositiveInt, SecretStr, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

MOST_BYTES = 2 * 2**20  # of a request's body, unless its route's `Policy` says otherwise
MOST_KEYS = 27_000  # in all JSON objects of a body: five for each rating, and the options
MOST_KEY_NAMES = 1_000  # different ones, in a body that may have any number of keys
MOST_EPISODE_BYTES = 16 * 2**20  # of the body that starts an evaluation
MOST_RATINGS = 5_000  # in a request
MOST_EVENTS = 10_000  # posted at once
MOST_EVENT_BYTES = 8 * 2**20  # of their body
MOST_BROWSER_EVENTS = 100  # that a browser posts at once
MOST_BROWSER_BYTES = 128 * 2**10  # of a body in which it acts for its user
MOST_BROWSER_MERGES = 1_000  # visitors of one customer
MOST_K = 1_000
MOST_CELLS = 100  # fields in a profile, and values in one of them
MOST_IDS = 10_000  # in `item_ids`, `exclude`, `only` or `skipped`
MOST_WANTED = 1_000  # values of one field in `where`
LONGEST_ID = 256
LONGEST_KIND = 100
SHORTEST_SECRET = 32  # characters: any token lets its holder try guesses at leisure
MOST_JOBS = 16  # evaluations that wait or run
MOST_WAITING = 256  # requests in one lane of one worker


def _split(origins: str | list[str]) -> list[str]:
    listed = origins.replace(",", " ").split() if isinstance(origins, str) else origins
    return [origin.rstrip("/").lower() for origin in listed]


class Settings(BaseSettings):
    """Each is read from the variable RECSYS_ + its name in capitals."""

    model_config = SettingsConfigDict(env_prefix="RECSYS_", env_ignore_empty=True)

    public_key: SecretStr | None = None
    api_key: SecretStr | None = None
    admin_key: SecretStr | None = None
    token_secret: SecretStr | None = None  # by default, the database's
    allowed_origins: Annotated[list[str], NoDecode, BeforeValidator(_split)] = []
    public_rate: PositiveInt = 600  # requests a minute with the public key, per client address and worker
    access_log: bool = False

    @property
    def keys(self) -> list[SecretStr | None]:
        """From the weakest to the strongest."""
        return [self.public_key, self.api_key, self.admin_key]

    @model_validator(mode="after")
    def _keys_differ(self) -> Self:
        given = [key for key in self.keys if key]
        if len(set(given)) < len(given):
            raise ValueError("RECSYS_PUBLIC_KEY, RECSYS_API_KEY and RECSYS_ADMIN_KEY must differ")
        return self

    @model_validator(mode="after")
    def _secret_is_strong(self) -> Self:
        if self.token_secret:
            secret = self.token_secret.get_secret_value()
            keys = [key.get_secret_value() for key in self.keys if key]
            if len(secret) < SHORTEST_SECRET or any(key in secret for key in keys):
                raise ValueError(
                    f"RECSYS_TOKEN_SECRET needs {SHORTEST_SECRET} characters and must hold no key: "
                    "use the output of `openssl rand -hex 32`"
                )
        return self

"""An item's link and picture. They are attributes that anyone may see, and that pages put in href and src."""

import re

URL, IMAGE = "url", "image"
ADDRESSES = URL, IMAGE

# http(s), or no scheme at all. Browsers skip spaces and control characters when they look for a scheme.
# Arrow reads this pattern too.
SAFE = r"(?i)^(https?://|[^:/?#\x00-\x20][^:/?#\x00-\x1f]*($|[/?#])|[/?#])[^\x00-\x1f]*$"


def is_safe(address: str) -> bool:
    return bool(re.fullmatch(SAFE, address))

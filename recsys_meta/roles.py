"""What an event says of its item."""

from enum import IntFlag


class Role(IntFlag):
    """Each is a bit, so that a set of roles is one number."""

    SHOWN = 1  # the user was shown the item, which says nothing of their taste
    INTEREST = 2  # they looked at it, and may yet take it
    TAKEN = 4  # they bought, read or rated it
    NEGATIVE = 8  # they returned or disliked it


HIDDEN_BY_DEFAULT = Role.TAKEN | Role.NEGATIVE

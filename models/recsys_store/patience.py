"""For how long one process waits for others at the database."""

from dataclasses import dataclass

# Seconds to wait for a lock.
IN_SERVER = 5  # a client is waiting
IN_COMMAND = 60
IN_MIGRATION = 600


@dataclass
class Patience:
    """All are seconds."""

    lock: float = IN_COMMAND

    @property
    def silence(self) -> float:
        """Of a process in an open transaction, until it counts as stopped. Its waits for locks end sooner."""
        return 2 * self.lock

    @property
    def statement(self) -> float:
        """Until PostgreSQL's answer to any one statement."""
        return 10 * self.lock

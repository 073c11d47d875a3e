"""The process in which a `Trainer` carries out one renewal. It gives way to all others on its machine."""

import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

import psutil

# Not the very lowest priority: posted events would wait while it holds the database's lock.
NICENESS = 10


def give_way() -> None:
    """Before any library starts a thread, since each inherits its priority."""
    with suppress(psutil.AccessDenied):  # it is lower already
        psutil.Process().nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", NICENESS))
    with suppress(OSError):  # on Linux, it is the first to be killed when memory runs short
        Path("/proc/self/oom_score_adj").write_text("1000")


def end_with_trainer() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def renew(run_id: int, attempt: int) -> None:
    from recsys_cli.common import cause_of, open_home
    from recsys_cli.renewal import Night
    from recsys_store.renewals import Lease
    from recsys_store.retention import Retention

    home = open_home()
    run = home.renewals.get(run_id)
    schedule = home.schedules.get(run.dataset)
    retention = Retention(schedule.keep_versions, schedule.archive_after, schedule.forget_after)
    # Otherwise a cron job may look after the dataset, and keep more than the schedule says.
    is_in_charge = schedule.renew or home.datasets.get(run.dataset).manifest.get("is_posted")
    night = Night(home, Lease(home.database, run_id, attempt), run.dataset, schedule.with_stored, run.force)
    try:
        night.run(retention if is_in_charge else None)
    except Exception as error:
        if cause_of(error) is None:  # the run has recorded any other
            raise


if __name__ == "__main__":
    give_way()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is for the trainer, with which this ends
    threading.Thread(target=end_with_trainer, daemon=True).start()
    renew(*map(int, sys.argv[1:]))

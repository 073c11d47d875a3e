"""When the default method takes over from the starter."""

from recsys_meta.metrics.backtest import STARTER
from recsys_meta.metrics.report import Report
from recsys_meta.schema import Manifest

FEWEST_EVENTS = 10_000  # with fewer, the default method has not been seen to win, and a backtest cannot tell
FEWEST_USERS = 100
CLEAR_LEAD = 2  # standard errors


def too_little_data(dataset: Manifest) -> str | None:
    """Why the default method is not worth training yet, or None."""
    if dataset.ratings < FEWEST_EVENTS or dataset.users < FEWEST_USERS:
        return (
            f"the starter serves until there are {FEWEST_EVENTS:,} events of {FEWEST_USERS} users: "
            f"there are {dataset.ratings:,} of {dataset.users:,}"
        )
    return None


def behind_starter(report: Report) -> str | None:
    """Why a trained model should not replace the starter, or None."""
    margin = report.margins.get(STARTER)
    if margin is None:
        return "the backtest has too few users to compare it with the starter"
    noise = CLEAR_LEAD * margin.standard_error
    if margin.gain <= noise:
        return (
            f"its lead over the starter in the backtest is {margin.gain:+.4f}, "
            f"and noise explains up to {noise:.4f}"
        )
    return None

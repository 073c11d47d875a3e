"""Infers the rating scale from how often each value was given."""

import numpy as np

from recsys_meta.data.schema import Scale
from recsys_meta.errors import UserError

MOST_LEVELS = 101
SLIDER_LEVELS = 21  # for ratings that follow no grid
USUAL_TOPS = (1, 5, 10, 100)
LIKED_SHARE = 0.8
STRAY_SHARE = 0.02  # values beyond a gap are slips if they are rarer than this
RARE_SHARE = 0.001


def infer_scale(
    values: np.ndarray, counts: np.ndarray, bounds: tuple[float, float] | None, liked_from: float | None
) -> Scale | None:
    """`values` are distinct and ascending. One value alone says no more than a click does: that is None."""
    if bounds is None and len(values) < 2:
        return None
    low, high = bounds or _bounds(values, counts)
    if liked_from is None:
        liked_from = LIKED_SHARE * high
        if not low < liked_from < high:
            liked_from = low + LIKED_SHARE * (high - low)
    elif not low <= liked_from <= high:
        raise UserError(
            f"no rating from {low:g} to {high:g} starts the likes at {liked_from:g}", "liked_from"
        )
    inside = (low <= values) & (values <= high)
    levels = _levels(values[inside], counts[inside], low, high)
    digits = 6 - int(np.log10(high - low))
    return Scale(
        levels=(low, *levels[1:-1].round(digits).tolist(), high), liked_from=round(liked_from, digits)
    )


def _bounds(values: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """Grow the range outwards from the bulk of the ratings, and stop short of stray values."""
    total = counts.sum()
    outer = max(1, total // 10) if total > 3 else 0
    first, last = np.searchsorted(counts.cumsum(), [outer + 1, total - outer])
    step = np.median(np.diff(values[first : last + 1])) if first < last else np.diff(values).min()
    reach = max(1.5 * step, (values[last] - values[first]) / 4)
    usual_top = next((top for top in USUAL_TOPS if values[last] <= top), 0)

    def end(outward_values: np.ndarray, outward_counts: np.ndarray) -> float:
        beyond = outward_counts.sum() - outward_counts.cumsum()[:-1]
        unusual = (outward_values[1:] <= 0) | (outward_values[1:] > usual_top)
        far = unusual & (np.abs(np.diff(outward_values)) > reach) & (beyond <= max(1, STRAY_SHARE * total))
        lone = beyond < RARE_SHARE * outward_counts[:-1]
        return float(outward_values[np.argmax(np.r_[far | lone, True])])

    low, high = end(values[first::-1], counts[first::-1]), end(values[last:], counts[last:])
    if low == high:
        return float(values[0]), float(values[-1])
    _refuse_gap(values[(low <= values) & (values <= high)])
    return low, high


def _refuse_gap(values: np.ndarray) -> None:
    """Many values far from the rest, such as 99 for "not rated", are neither slips nor a level."""
    gaps = np.diff(values)
    widest = gaps.argmax()
    if len(values) > 3 and gaps[widest] > 4 * (gaps.sum() - gaps[widest]):
        raise UserError(
            f"the ratings jump from {values[widest]:g} to {values[widest + 1]:g}: "
            "remove the rows that are no ratings, or give the real range with --scale",
            "scale",
        )


def _levels(values: np.ndarray, counts: np.ndarray, low: float, high: float) -> np.ndarray:
    """The even grid that the usual ratings lie on, with the levels that nobody happened to give."""
    usual = np.union1d(values[counts >= RARE_SHARE * counts.sum()], [low, high])
    if counts[np.isin(values, usual)].sum() >= (1 - STRAY_SHARE) * counts.sum():
        steps = (usual - low) / np.diff(usual).min()
        if steps[-1] < MOST_LEVELS - 0.5 and np.allclose(steps, steps.round(), atol=1e-3):
            return np.linspace(low, high, round(steps[-1]) + 1)
    return usual if len(values) < SLIDER_LEVELS else np.linspace(low, high, SLIDER_LEVELS)

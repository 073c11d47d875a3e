"""Infers the rating scale from how often each value was given."""

import math

import numpy as np
from numpy.typing import ArrayLike

from recsys_meta.errors import UserError
from recsys_meta.schema import Scale

MOST_LEVELS = 101
SLIDER_LEVELS = 21  # for ratings that follow no grid
USUAL_TOPS = (1, 5, 10, 100)
LIKED_SHARE = 0.8
STRAY_SHARE = 0.02  # values beyond a gap are slips if they are rarer than this
RARE_SHARE = 0.001
FEWEST_COUNTS = 6  # different values
FEWEST_UNRATED = 20  # fewer may pile up at the lowest rating by chance


def infer_scale(
    values: np.ndarray, counts: np.ndarray, bounds: tuple[float, float] | None, liked_from: float | None
) -> Scale | None:
    """`values` are distinct and ascending. One value alone says no more than a click does: that is None."""
    if bounds is None and len(values) < 2:
        return None
    low, high = bounds or _widened(_given_range(values, counts))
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


def stated_scale(bounds: tuple[float, float], liked_from: float | None, ratings: ArrayLike = ()) -> Scale:
    """Its levels are whole or half stars, or a slider's, and any that the ratings so far add."""
    low, high = bounds
    steps = (high - low) * (2 if low % 1 or high % 1 else 1)
    is_stars = steps % 1 == 0 and steps < MOST_LEVELS
    usual = np.linspace(low, high, int(steps) + 1 if is_stars else SLIDER_LEVELS)
    values, counts = np.unique(np.r_[usual, ratings].round(6), return_counts=True)
    scale = infer_scale(values, counts, bounds, liked_from)
    assert scale is not None
    return scale


def are_counts(values: np.ndarray, counts: np.ndarray) -> bool:
    """Plays, quantities and durations run past any scale, or crowd at the bottom and thin out into a tail."""
    if len(values) < FEWEST_COUNTS:
        return False
    low, median, high = values[np.searchsorted(counts.cumsum(), np.array([0.02, 0.5, 0.98]) * counts.sum())]
    tail = values[(median < values) & (values <= high)]
    if low < 0 or len(tail) < 3:
        return False
    if (tail > USUAL_TOPS[-1]).sum() > 2:
        return True
    return bool(median - low < (high - low) / 4 and (values > 10).sum() > 2 and values[-1] not in USUAL_TOPS)


def _given_range(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The values less the strays: grow a range outwards from the bulk of the ratings, and stop at a gap."""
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
        return values
    inside = (low <= values) & (values <= high)
    _refuse_gap(values[inside])
    _refuse_unrated(values[inside], counts[inside])
    return values[inside]


def _widened(values: np.ndarray) -> tuple[float, float]:
    """The ends of the scale, which nobody may have given yet: 1.02 to 4.97, and 3 to 5, are 1 to 5."""
    low, high = float(values[0]), float(values[-1])
    if len(values) >= SLIDER_LEVELS and (low % 0.5 or high % 0.5):
        digits = -math.floor(math.log10((high - low) / 2))
        low, high = math.floor(low * 10**digits) / 10**digits, math.ceil(high * 10**digits) / 10**digits
    if high in USUAL_TOPS and low > max(1, np.diff(values).min()):
        low = 0 if high == 100 else 1
    return low, high


def _refuse_unrated(values: np.ndarray, counts: np.ndarray) -> None:
    """Book and film sites export "seen, but not rated" as 0 or -1, which is no dislike."""
    if len(values) < 4 or values[0] not in (0, -1) or values[1] <= 0 or values[-1] < 5:
        return
    if values[0] < 0 or values[-1] == 5:  # stars start at 1, so a pile beyond chance is enough
        next_level = counts[1] if values[0] == 0 and values[1] <= 1 else 0
        excess = counts[0] - next_level
        piled = excess > max(next_level / 2, 2.2 * np.sqrt(counts[0] + next_level))
    else:  # on a slider, ratings do pile up at the end
        lowest = counts[(values > 0) & (values <= values[-1] / 5)].sum()
        piled = counts[0] >= FEWEST_UNRATED and counts[0] > 3 * lowest
    if piled:
        raise UserError(
            f'{counts[0]:,} ratings are {values[0]:g}, which seems to mean "not rated": '
            f"give --not-rated={values[0]:g} or, for a real rating, --scale={values[0]:g}:{values[-1]:g}",
            "scale",
        )


def _refuse_gap(values: np.ndarray) -> None:
    """Many values far from the rest, such as 99 for "not rated", are neither slips nor a level."""
    gaps = np.diff(values)
    widest = gaps.argmax()
    if len(values) > 3 and gaps[widest] > 4 * (gaps.sum() - gaps[widest]):
        raise UserError(
            f"the ratings jump from {values[widest]:g} to {values[widest + 1]:g}: "
            "name a value that is no rating with --not-rated, or give the real range with --scale",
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

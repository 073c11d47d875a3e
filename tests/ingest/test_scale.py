import numpy as np
import pytest

from recsys_meta import UserError
from recsys_meta.ingest.events.scale import infer_scale

STARS = {1: 60, 2: 110, 3: 260, 4: 350, 5: 220}


def scale_of(counts, bounds=None):
    values = sorted(counts)
    return infer_scale(np.array(values, float), np.array([counts[value] for value in values]), bounds, None)


@pytest.mark.parametrize(
    "counts",
    [
        STARS,
        STARS | {55: 1},
        STARS | {-1: 3, 10: 2, 99: 4},
        STARS | {3.7: 1},
        {1: 1, 2: 1, 3: 1, 4: 1, 5: 1, 55: 1},
        {1: 1, 4: 30, 5: 70},
        {3: 5, 4: 30, 5: 70},
        {1: 15, 2: 10, 3: 15, 4: 30, 4.3: 1, 5: 2_000},
        {value: 100 * count for value, count in STARS.items()} | {0: 1, 6: 2},
    ],
)
def test_stray_values_and_unused_levels_leave_the_scale_alone(counts):
    scale = scale_of(counts)
    assert (scale.levels, scale.liked_from) == ((1, 2, 3, 4, 5), 4)


@pytest.mark.parametrize(
    ("counts", "low", "high", "levels", "liked_from"),
    [
        ({half / 2: half for half in range(1, 11)}, 0.5, 5, 10, 4),
        ({0: 5, 1: 995}, 0, 1, 2, 0.8),
        ({-1: 40, 1: 60}, -1, 1, 2, 0.8),
        ({cents / 100: 3 for cents in range(-1000, 1001)}, -10, 10, 21, 8),
        ({cents / 100: 3 for cents in range(102, 498)}, 1, 5, 21, 4),
        (dict.fromkeys(range(42, 101), 9), 0, 100, 101, 80),
        (dict.fromkeys(range(20, 101, 20), 9), 20, 100, 5, 80),
        (dict.fromkeys(range(11), 90), 0, 10, 11, 8),
        (dict.fromkeys(range(101), 9), 0, 100, 101, 80),
        ({-5: 9, -4: 9, -3: 9, -2: 9, -1: 9}, -5, -1, 5, -1.8),
    ],
)
def test_other_scales(counts, low, high, levels, liked_from):
    scale = scale_of(counts)
    assert (scale.low, scale.high, len(scale.levels), scale.liked_from) == (low, high, levels, liked_from)


def test_a_pile_at_the_end_of_a_slider_is_real():
    assert scale_of(dict.fromkeys(range(101), 30) | {0: 300}).low == 0


def test_a_given_range_wins():
    assert scale_of(STARS, (0, 10)).levels == tuple(range(11))


@pytest.mark.parametrize(("code", "cause"), [(99, "jump from 5 to 99"), (0, "not rated"), (-1, "not rated")])
def test_a_common_code_for_not_rated_is_refused(code, cause):
    with pytest.raises(UserError, match=cause):
        scale_of(STARS | {code: 900})

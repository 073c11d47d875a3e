import pytest
import torch
from scipy.spatial.distance import jensenshannon

from recsys_meta.meta.clusters import jensen_shannon
from recsys_meta.meta.inner_loop import descend, differentiate, rehearse

TARGETS = torch.tensor([[1.0, -2.0], [3.0, 0.5]], dtype=torch.float64)
distance_to_targets = differentiate(lambda weights: (weights - TARGETS).square().sum(1) / 2)


@pytest.mark.parametrize(("second_order", "slope"), [(False, 1.0), (True, 0.9**3)])
def test_descent_on_a_bowl_follows_the_closed_form(second_order, slope):
    start = torch.zeros_like(TARGETS, requires_grad=True)
    adapted = descend(start, distance_to_targets, 0.1, 3, second_order)
    torch.testing.assert_close(adapted, TARGETS * (1 - 0.9**3))
    (gradient,) = torch.autograd.grad(adapted.sum(), start)
    torch.testing.assert_close(gradient, torch.full_like(start, slope))
    assert not start.any()


def test_a_path_holds_the_chosen_inputs_at_every_point():
    path = rehearse(torch.zeros_like(TARGETS), distance_to_targets, 0.5, 2, ("loss", "fisher"))
    assert [point[0].tolist() for point in path] == [
        [[2.5, 2.5], [1.0, 4.0]],
        [[0.625, 0.625], [0.25, 1.0]],
        [[0.15625, 0.15625], [0.0625, 0.25]],
    ]


def test_jensen_shannon_agrees_with_scipy():
    first, second = torch.tensor(
        [[[0.2, 0.8, 0.0], [1.0, 0.0, 0.0]], [[0.5, 0.25, 0.25], [0.0, 0.0, 1.0]]]
    ).double()
    assert jensen_shannon(first, second).numpy() == pytest.approx(jensenshannon(first, second, axis=1) ** 2)

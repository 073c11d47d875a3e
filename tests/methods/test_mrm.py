import pytest
import torch

from recsys_meta.errors import UserError
from recsys_meta.meta.inner_loop import unflatten
from recsys_meta.methods.layers import beside


@pytest.mark.parametrize("method", ["mrm-gb", "mrm-gs"])
def test_folded_routing_equals_routing_the_hidden_units(fresh, predict, method):
    network, batch = fresh(method, inner_rate=0.02, inner_steps=3, second_order=True)
    torch.nn.init.normal_(network.router.bias)  # far from the identity, and not symmetric
    user = network.users(batch.support.user, batch.support.profile)
    support_inputs, query_inputs = (beside(user, vectors) for vectors in network.look_up(batch))
    routing = network.route(batch.support, support_inputs)

    def rate(weights, inputs):
        first, first_bias, second, second_bias, last, last_bias = unflatten(weights, network.layers.shapes)
        routed = torch.einsum("uab,uib->uia", routing, (inputs @ first + first_bias).relu())
        return ((routed @ second + second_bias).relu() @ last + last_bias)[..., 0]

    weights = network.layers.start.expand(5, -1)
    for _ in range(3):
        loss = (rate(weights, support_inputs) - batch.support.ratings).square().mean(1).sum()
        weights = weights - 0.02 * torch.autograd.grad(loss, weights, create_graph=True)[0]
    found, expected = predict(network, batch), rate(weights, query_inputs)
    torch.testing.assert_close(found, expected)
    gradients = [torch.autograd.grad(side.sum(), network.features.weight)[0] for side in (found, expected)]
    assert gradients[0].abs().max() > 1e-6
    torch.testing.assert_close(*gradients)


def test_with_no_switch_crossed_it_is_melu(fresh, predict):
    torch.testing.assert_close(predict(*fresh("mrm-gb", hard_switches=True)), predict(*fresh("melu")))


def test_a_width_that_benes_cannot_route_is_refused(fresh):
    with pytest.raises(UserError, match="power of two"):
        fresh("mrm-gb", hidden=(24, 16))

import torch

from recsys_meta.methods.layers import beside


def test_adapting_is_gradient_descent_on_the_decision_layers_only(fresh):
    network, batch = fresh("melu", inner_rate=0.02, inner_steps=3)
    vectors, _ = network.look_up(batch)
    user = network.users(batch.support.user, batch.support.profile)
    state = network.adapt(batch.support, vectors, True).state

    weights = network.layers.start.detach().clone().requires_grad_()
    optimiser = torch.optim.SGD([weights], lr=0.02)
    for _ in range(3):
        optimiser.zero_grad()
        stars = network.layers(weights[None], beside(user, vectors)[:1].detach())
        torch.nn.functional.mse_loss(stars.flatten(), batch.support.ratings[0]).backward()
        optimiser.step()
    torch.testing.assert_close(state[0], torch.cat([weights, user[0]]))


def test_the_embeddings_learn_in_the_outer_loop(fresh):
    network, batch = fresh("melu")
    network(batch).backward()
    assert all(weights.grad.abs().max() > 0 for weights in network.parameters())


def test_a_rate_of_zero_is_the_unadapted_model(fresh, predict):
    unadapted = predict(*fresh("melu", inner_steps=0))
    assert torch.equal(predict(*fresh("melu", inner_rate=0)), unadapted)
    assert not torch.allclose(predict(*fresh("melu")), unadapted)


def test_a_support_pulls_harder_as_it_grows_to_the_trained_size(fresh):
    network, batch = fresh("melu", inner_steps=1)

    def step(copies):
        """Of the same rating."""
        support, first = batch.support, [0] * copies
        repeated = support._replace(
            **{part: getattr(support, part)[:, first] for part in support._fields[:3]}
        )
        vectors, _ = network.look_up(batch._replace(support=repeated))
        return network.adapt(repeated, vectors, True).state[:, : network.layers.size] - network.layers.start

    torch.testing.assert_close(10 * step(1), step(10))
    torch.testing.assert_close(step(1_000), step(10))


def test_only_the_second_order_gradient_matches_finite_differences(fresh):
    def slopes(second_order):
        network, batch = fresh("melu", inner_rate=0.02, second_order=second_order)
        weights = list(network.parameters())
        start = torch.nn.utils.parameters_to_vector(weights).detach()
        direction = torch.randn_like(start)
        gradient = torch.cat([part.flatten() for part in torch.autograd.grad(network(batch), weights)])
        losses = []
        for step in (1e-8, -1e-8):
            torch.nn.utils.vector_to_parameters(start + step * direction, weights)
            losses.append(network(batch).item())
        return (gradient @ direction).item(), (losses[0] - losses[1]) / 2e-8

    exact, measured = slopes(second_order=True)
    assert abs(exact - measured) < 1e-6 * abs(measured)
    assert abs(slopes(second_order=False)[0] - measured) > 1e-2 * abs(measured)

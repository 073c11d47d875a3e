import torch
from optree import tree_map

MEMORIES = ("profile_memory", "gradient_memory", "task_memory")


def slots(network):
    return [getattr(network, memory).slots.clone() for memory in MEMORIES]


def attention_of(network, batch):
    return network.attend(network.users(batch.support.user, batch.support.profile))


def test_attention_is_the_softmax_of_cosines_and_reading_writes_nothing(fresh):
    network, batch = fresh("mamo")
    user = network.users(batch.support.user, batch.support.profile)
    cosines = torch.cosine_similarity(user[:, None], network.profile_memory.slots, dim=-1)
    first = attention_of(network, batch)
    torch.testing.assert_close(first, cosines.softmax(1))
    network(batch)
    assert torch.equal(attention_of(network, batch), first)


def test_slots_start_distinct(fresh):
    for memory in slots(fresh("mamo", slots=3)[0]):
        assert len(memory.unique(dim=0)) == 3


def test_the_gradient_memory_moves_the_user_towers_start(fresh):
    def shift(**settings):
        network, batch = fresh("mamo", **settings)
        start = network.start(attention_of(network, batch))
        return (start[:, : network.user_tower.size] - network.user_tower.start).abs().max()

    assert shift(gradient_read=0) == 0 < shift()


def test_shares_of_zero_freeze_the_memories(fresh):
    network, batch = fresh("mamo", profile_write=0, gradient_write=0, task_write=0)
    before = slots(network)
    network.train()(batch)
    assert all(map(torch.equal, slots(network), before))


def test_one_users_write_follows_the_papers_formulas(fresh):
    network, batch = fresh("mamo")
    batch = tree_map(lambda part: part[:1], batch)
    network.train().items.eval()  # hides no ids
    before, attention = slots(network), attention_of(network, batch)[0]
    support_vectors, query_vectors = network.look_up(batch)
    state = network.adapt(batch.support, support_vectors, True).state
    (gradient,) = torch.autograd.grad(network.query_loss(state, query_vectors, batch), state)
    *_, task_matrix, _, user = state[0].split([*network.sizes, network.users.width])
    written = user, gradient[0, : network.user_tower.size], task_matrix

    network(batch).backward()
    for after, old, value, share in zip(slots(network), before, written, (0.5, 0.05, 0.1), strict=True):
        torch.testing.assert_close(after, share * torch.outer(attention, value) + (1 - share) * old)

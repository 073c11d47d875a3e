import itertools

import numpy as np
import pytest
import torch

from recsys_meta.errors import UserError
from recsys_meta.images.config import ImageConfig
from recsys_meta.images.scoring import fixed_tasks
from recsys_meta.images.sets import ImageClass
from recsys_meta.images.tasks import TaskBatches, TaskSampler
from recsys_meta.images.transforms import augment, jigsaw, turn


def sampler(tracks=range(8), **settings):
    """Three sets of four classes. An image's three colours spell its set, its class and its own number."""

    def spelt(set_number, number):
        colours = np.array([(set_number, number, image) for image in range(len(tracks) + number)], np.uint8)
        own_tracks = np.array([*tracks, *[tracks[-1]] * number])
        return ImageClass(str(number), np.tile(colours[..., None, None], (1, 1, 4, 4)), own_tracks)

    sets = {name: [spelt(at, number) for number in range(4)] for at, name in enumerate("abc")}
    return TaskSampler(
        sets, ImageConfig(**{"ways": 3, "shots": 2, "queries": 3} | settings), torch.device("cpu")
    )


def read(images):
    return (255 * (1 - images[..., 0, 0])).round().long().unbind(-1)


def test_a_task_has_distinct_classes_of_one_set_and_distinct_images():
    wanted = torch.arange(90) % 3
    tasks = sampler().draw(wanted)
    sets, classes, images = read(torch.cat([tasks.support, tasks.query], 2))
    assert (sets == wanted[:, None, None]).all()
    assert (4 * sets + classes == tasks.classes[..., None]).all()
    assert all(len(set(row)) == 3 for row in tasks.classes.tolist())
    assert all(len(set(row)) == 5 for row in images.flatten(0, 1).tolist())
    assert set(images.flatten().tolist()) == set(range(11))


@pytest.mark.parametrize("tracks", [[0, 0, 0, 1, 1, 2, 2, 2], [0, 0, 0]])
def test_queries_avoid_the_supports_tracks_or_at_least_its_images(tracks):
    tasks = sampler(tracks, queries=15).draw(torch.zeros(50, dtype=torch.long))
    support, query = read(tasks.support)[2], read(tasks.query)[2]
    if len(set(tracks)) > 1:
        track_of = torch.tensor(tracks + [2] * 3)
        support, query = track_of[support], track_of[query]
    assert (support[..., None] != query[..., None, :]).all()


def test_sets_join_at_their_steps():
    batches = TaskBatches(sampler(injections=(0, 3, 6), epoch_steps=4, batch_size=40))
    seen = [set((tasks.classes // 4).flatten().tolist()) for at in (0, 1) for tasks in batches.epoch(at)]
    assert seen == [{0}] * 3 + [{0, 1}] * 3 + [{0, 1, 2}] * 2


def test_test_tasks_depend_on_neither_seed_nor_batching():
    def classes(batch_size):
        torch.manual_seed(batch_size)
        return torch.cat([tasks.classes for tasks in fixed_tasks(sampler(), 1, 70, batch_size)])

    assert len(classes(7)) == 70 and torch.equal(classes(7), classes(25))
    assert not torch.equal(classes(7)[:20], classes(7)[50:])


def test_what_cannot_make_a_task_is_named():
    with pytest.raises(UserError, match="a/0 has 2 of the 3 images"):
        sampler([0, 1])
    with pytest.raises(UserError, match="each of the 3 sets"):
        TaskBatches(sampler(injections=(0, 1)))
    for settings in ({"jigsaw": True, "size": 17}, {"injections": [1]}, {"injections": [0, 10**6]}):
        with pytest.raises(UserError):
            ImageConfig.of(settings)


def test_jigsaw():
    orders = torch.tensor(list(itertools.permutations(range(4))))
    images = torch.rand(24, 2, 2, 3, 6, 6)
    shuffled = jigsaw(images, orders)
    assert torch.equal(shuffled[0], images[0])
    assert torch.equal(jigsaw(shuffled, orders.argsort(1)), images)
    assert torch.equal(shuffled.flatten(4).sort().values, images.flatten(4).sort().values)
    assert orders[9].tolist() == [1, 2, 3, 0]
    assert torch.equal(shuffled[9, ..., :3, 3:], images[9, ..., 3:, :3])


def test_a_jigsaw_task_has_one_order_for_all_its_images():
    drawing = sampler(jigsaw=True)
    drawing.pixels[:] = torch.arange(16).view(4, 4)
    tasks = drawing.draw(torch.zeros(400, dtype=torch.long))
    images = torch.cat([tasks.support, tasks.query], 2).flatten(1, 3)
    assert (images == images[:, :1]).all() and len(images[:, 0].unique(dim=0)) == 24


def test_a_turned_class_is_a_new_class_in_training_only():
    drawing, sets = sampler(turns=True), torch.arange(300) % 3
    assert drawing.draw(sets, training=True).classes.unique().tolist() == list(range(drawing.class_count))
    assert (drawing.class_count, drawing.draw(sets).classes.max()) == (48, 11)


def test_a_class_turns_together_and_images_shift_apart():
    images = torch.zeros(40, 2, 6, 1, 9, 9)
    images[..., 2, 3] = 1
    turned = turn(images[:2], torch.tensor([[0, 1], [2, 3]])).flatten(0, 1)
    assert all(torch.equal(turned[turns], images[0, 0].rot90(turns, (2, 3))) for turns in range(4))
    moved = augment(images, ImageConfig(flips=False, shift=1)).nonzero()[:, 4:]
    assert set(map(tuple, moved.tolist())) == set(itertools.product((1, 2, 3), (2, 3, 4)))

"""Labels photos from a few examples of each class. No photo's label depends on the other photos."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from recsys_meta.errors import UserError
from recsys_meta.images.methods.base import Mode
from recsys_meta.images.model import ImageModel
from recsys_meta.images.reading import read_images
from recsys_meta.images.sets import ImageClass, load_classes
from recsys_meta.images.transforms import to_ink
from recsys_meta.progress import progress_bar
from recsys_meta.storage import Record

MOST_EXAMPLES = 50  # of a class
MOST_CLASSES = 500
ROUNDS = 4  # in each, every class meets other rivals in another order
PHOTOS_AT_ONCE = 64


class Labelled(Record):
    photo: Path
    label: str
    probabilities: dict[str, float]  # of every class, the likeliest first


@torch.no_grad()
def classify(
    model: ImageModel, examples: str | Path, photos: Sequence[str | Path], shortcut: bool = False
) -> list[Labelled]:
    """`examples` has a sub-folder for each class. Each of `photos` is a file, a folder or an archive."""
    learner, config = model.learner, model.learner.config
    if shortcut and not learner.has_shortcut:
        raise UserError(f"this {model.card.method} model has no shortcut: only ctml learns one")
    classes = load_classes(Path(examples), config.size, config.grey)
    support = _support(classes, examples)
    found = {
        source / path if source.is_dir() or source.suffix != path.suffix else source: pixels
        for source in map(Path, photos)
        for path, pixels in read_images(source, config.size, config.grey).items()
    }
    pixels = torch.from_numpy(np.stack(list(found.values()))).to(learner.device)
    groups, logits = _groups(len(classes), config.ways), []
    with progress_bar("Classifying", len(groups)) as update:
        for group in groups:
            adapted = learner.adapt(to_ink(support[None, group].to(learner.device)), Mode(True, shortcut))
            parts = [adapted.classify(to_ink(part[None]))[0] for part in pixels.split(PHOTOS_AT_ONCE)]
            logits.append(torch.cat(parts).cpu())
            update(advance=1)
    shares = merge_logits(groups, torch.stack(logits, 1)).softmax(1)
    return [_labelled(photo, row, classes) for photo, row in zip(found, shares, strict=True)]


def merge_logits(groups: Tensor, logits: Tensor) -> Tensor:
    """groups [tasks, ways] of classes; logits [photos, tasks, ways] -> scores [photos, classes]

    Only differences within a task mean anything. The scores are those that fit all of them best.
    """
    members = torch.nn.functional.one_hot(groups).double()
    differences = (members - members.mean(1, keepdim=True)).flatten(0, 1)
    return logits.flatten(1).double() @ torch.linalg.pinv(differences, rtol=1e-9).T


def _groups(classes: int, ways: int) -> Tensor:
    """Tasks [tasks, ways] of the size that the model knows. Neighbours share a class, which links all."""
    random = np.random.default_rng(0)
    places = (np.arange(0, classes - 1, ways - 1)[:, None] + np.arange(ways)) % classes
    return torch.from_numpy(np.concatenate([random.permutation(classes)[places] for _ in range(ROUNDS)]))


def _support(classes: list[ImageClass], examples: str | Path) -> Tensor:
    """[classes, shots, ...]. A class with fewer examples repeats them, so that all classes weigh the same."""
    shots = max(len(each.pixels) for each in classes)
    if not 2 <= len(classes) <= MOST_CLASSES or shots > MOST_EXAMPLES:
        raise UserError(
            f"{examples} has {len(classes)} classes of up to {shots} examples: give 2 to {MOST_CLASSES} "
            f"classes of at most {MOST_EXAMPLES}"
        )
    return torch.from_numpy(np.stack([each.pixels[np.arange(shots) % len(each.pixels)] for each in classes]))


def _labelled(photo: Path, shares: Tensor, classes: list[ImageClass]) -> Labelled:
    ranked = {classes[at].name: shares[at].item() for at in shares.argsort(descending=True, stable=True)}
    return Labelled(photo=photo, label=next(iter(ranked)), probabilities=ranked)

import pytest
import torch
from torch.nn import functional

from recsys_meta.images.backbones import BACKBONES
from recsys_meta.images.config import ImageConfig
from recsys_meta.images.convolution import convolve, normalise, side_by_side
from recsys_meta.meta.inner_loop import unflatten


def test_sizes_are_the_published_ones(build):
    with torch.device("meta"):
        sizes = [len(BACKBONES[name](ImageConfig()).start) for name in ("resnet12", "resnet18")]
    assert sizes == [7_996_800, 11_176_512]
    scales = 4 * 32
    assert build("maml", size=84, channels=32, ways=5).shared_start(1).numel() - scales == 32_645


@pytest.mark.parametrize(("side", "stride"), [(3, 1), (3, 2), (1, 2)])
def test_convolution_and_its_two_derivatives(side, stride):
    images = torch.randn(2, 1, 2, 4, 4, dtype=torch.double, requires_grad=True)
    kernels = torch.randn(2, 3, side, side, 2, dtype=torch.double, requires_grad=True)

    def convolved(images, kernels):
        return convolve(side_by_side(images), kernels, stride)

    apart = [
        functional.conv2d(own, kernel.permute(0, 3, 1, 2), stride=stride, padding=side // 2)
        for own, kernel in zip(images, kernels, strict=True)
    ]
    assert torch.allclose(convolved(images, kernels), torch.cat(apart, 1))
    assert torch.autograd.gradcheck(convolved, (images, kernels), fast_mode=True)
    assert torch.autograd.gradgradcheck(convolved, (images, kernels), fast_mode=True)


def test_batch_norm_by_the_statistics_of_some_images():
    hidden, (scale, shift) = torch.randn(5, 6, 3, 3), torch.randn(2, 2, 3)
    variance, mean = torch.var_mean(hidden[:2], (0, 2, 3), correction=0)
    expected = functional.batch_norm(hidden, mean, variance, scale.flatten(), shift.flatten())
    assert torch.allclose(normalise(hidden, scale, shift, 2), expected, atol=1e-5)
    assert torch.allclose(normalise(hidden[:2], scale, shift), expected[:2], atol=1e-5)


def resnet12(layer, hidden):
    for _ in range(4):
        inner = layer(functional.leaky_relu(layer(functional.leaky_relu(layer(hidden), 0.1)), 0.1))
        hidden = functional.max_pool2d(functional.leaky_relu(inner + layer(hidden), 0.1), 2)
    return hidden


def resnet18(layer, hidden):
    hidden = functional.max_pool2d(layer(hidden, 2).relu(), 3, 2, 1)
    for stride in (1, 1, 2, 1, 2, 1, 2, 1):
        inner = layer(layer(hidden, stride).relu())
        hidden = (inner + (layer(hidden, 2) if stride == 2 else hidden)).relu()
    return hidden


@pytest.mark.parametrize("plain", [resnet12, resnet18])
@torch.no_grad()
def test_resnets_equal_their_plain_forms(plain):
    backbone, images = BACKBONES[plain.__name__](ImageConfig()), torch.rand(2, 4, 3, 36, 36)
    parts = (part[0] for part in unflatten(backbone.start[None], backbone.shapes))

    def layer(hidden, stride=1):
        kernel = next(parts).permute(0, 3, 1, 2)
        hidden = functional.conv2d(hidden, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        return functional.batch_norm(hidden, None, None, next(parts), next(parts), training=True)

    assert torch.allclose(backbone(images)[1], plain(layer, images[1]).mean((2, 3)), atol=1e-3)

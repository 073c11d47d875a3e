"""Multimodal MAML (Vuorio et al., 2019): the task's embedding scales and shifts each block's channels."""

from typing import Literal

from torch import Tensor, nn

from recsys_meta.images.backbones import Conv4, Hooks
from recsys_meta.images.convolution import per_channel
from recsys_meta.images.methods.base import Mode
from recsys_meta.images.methods.encoders import ImageEncoder
from recsys_meta.images.methods.maml import Maml, MamlConfig, Start

ENCODER_WIDTHS = 32, 64, 128, 256
TASK_WIDTH = 128


class MmamlConfig(MamlConfig):
    encoder: Literal["conv4", "wide"] = "conv4"  # as the CTML and MRM papers compare it, or its authors' own

    former = {"encoder": "wide"}


class Mmaml(Maml):
    Config = MmamlConfig

    def __init__(self, config: MmamlConfig, classes: int) -> None:
        super().__init__(config, classes)
        if config.encoder == "wide":
            wide = Conv4(config.model_copy(update={"strided": True, "global_pool": True}), ENCODER_WIDTHS)
            self.encoder: nn.Module = wide
            self.dense: nn.Module = nn.Linear(wide.width, TASK_WIDTH)
        else:
            self.encoder, self.dense = ImageEncoder(config, TASK_WIDTH), nn.Identity()
        self.heads = nn.ModuleList(nn.Linear(TASK_WIDTH, 2 * width) for width in self.backbone.widths)

    def prepare(self, support: Tensor, mode: Mode) -> Start:
        embedding = self.dense(self.encoder(support.flatten(1, 2))).relu().mean(1)
        changes = [head(embedding).chunk(2, 1) for head in self.heads]

        def modulate(block: int, hidden: Tensor) -> Tensor:
            gain, shift = changes[block]
            return per_channel(hidden, 1 + gain, shift)

        return Start(self.shared_start(len(support)), Hooks(before_activation=modulate), embedding=embedding)

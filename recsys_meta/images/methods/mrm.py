"""MRM, channel shuffling modulation: MAML with routers, set by the task's prototypes, between blocks."""

from typing import ClassVar

from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from recsys_meta.errors import UserError
from recsys_meta.images.backbones import Conv4, Hooks
from recsys_meta.images.convolution import convolve
from recsys_meta.images.methods.base import Mode, cross_entropy, embed
from recsys_meta.images.methods.maml import Maml, MamlConfig, Start
from recsys_meta.images.methods.protonet import prototype_logits
from recsys_meta.images.tasks import Tasks
from recsys_meta.meta.routing import BenesRouter, RoutingConfig, SinkhornRouter


class MrmConfig(MamlConfig, RoutingConfig):
    routed_blocks: tuple[PositiveInt, ...] = Field((1,), min_length=1)  # a router follows each; from 1
    prototype_weight: NonNegativeFloat = 1.0  # of the encoder's own loss


class MrmBenes(Maml):
    Config = MrmConfig
    router_kind: ClassVar[type[BenesRouter | SinkhornRouter]] = BenesRouter

    def __init__(self, config: MrmConfig, classes: int) -> None:
        super().__init__(config, classes)
        widths = self.backbone.widths
        if max(config.routed_blocks) > len(widths):
            raise UserError(f"routed_blocks must be from 1 to {len(widths)}, the blocks of {config.backbone}")
        self.encoder = Conv4(config.model_copy(update={"strided": True, "global_pool": True}))
        self.routed = [block - 1 for block in config.routed_blocks]
        self.routers = nn.ModuleList(
            self.router_kind(config, config.ways * self.encoder.width, widths[block]) for block in self.routed
        )

    def prepare(self, support: Tensor, mode: Mode) -> Start:
        prototypes = self._prototypes(support)
        matrices = {
            block: router(prototypes) for block, router in zip(self.routed, self.routers, strict=True)
        }

        def route(block: int, hidden: Tensor) -> Tensor:
            return convolve(hidden, matrices[block][:, :, None, None]) if block in matrices else hidden

        return Start(self.shared_start(len(support)), Hooks(after_block=route), embedding=prototypes)

    def forward(self, tasks: Tasks) -> Tensor:
        features = embed(self.encoder, tasks.support, tasks.query.flatten(1, 2), alone=False)
        encoder_loss = cross_entropy(prototype_logits(*features)).mean()
        return super().forward(tasks) + self.config.prototype_weight * encoder_loss

    def inspect(self, support: Tensor) -> dict[str, Tensor]:
        return super().inspect(support) | {"routing": self.routers[0](self._prototypes(support))}

    def _prototypes(self, support: Tensor) -> Tensor:
        """The class means, side by side: [tasks, ways * channels]."""
        return self.encoder(support.flatten(1, 2)).unflatten(1, support.shape[1:3]).mean(2).flatten(1)


class MrmSinkhorn(MrmBenes):
    router_kind = SinkhornRouter

"""MRM, channel shuffling modulation: MAML with routers, set by the task's prototypes, between blocks."""

from typing import ClassVar, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from recsys_meta.errors import UserError
from recsys_meta.images.backbones import Conv4, Hooks
from recsys_meta.images.convolution import convolve
from recsys_meta.images.methods.base import Mode, cross_entropy, embed
from recsys_meta.images.methods.encoders import ImageEncoder, disagreement, halves
from recsys_meta.images.methods.maml import Maml, MamlConfig, Start
from recsys_meta.images.methods.protonet import prototype_logits
from recsys_meta.images.tasks import Tasks
from recsys_meta.meta.routing import BenesRouter, RoutingConfig, SinkhornRouter
from recsys_meta.meta.spreading import Standardiser


class MrmConfig(MamlConfig, RoutingConfig):
    routed_blocks: tuple[PositiveInt, ...] = Field((1,), min_length=1)  # a router follows each; from 1
    prototype_weight: NonNegativeFloat = 1.0  # of the encoder's own loss
    # What the routers read: the class prototypes side by side, or their mean, trained to describe the source.
    route_by: Literal["prototypes", "source"] = "prototypes"


class PrototypeEncoder(Conv4):
    """The paper's. Its prototypes say more about a task's classes, and their order, than about its source."""

    def __init__(self, config: MrmConfig) -> None:
        super().__init__(config.model_copy(update={"strided": True, "global_pool": True}))
        self.task_width = config.ways * self.width

    def embed_task(self, support: Tensor) -> Tensor:
        """The class means, side by side: [tasks, ways * channels]."""
        return self(support.flatten(1, 2)).unflatten(1, support.shape[1:3]).mean(2).flatten(1)

    def loss(self, tasks: Tasks) -> Tensor:
        features = embed(self, tasks.support, tasks.query.flatten(1, 2), alone=False)
        return cross_entropy(prototype_logits(*features)).mean()


class SourceEncoder(nn.Module):
    """The mean of the prototypes, measured from the average task's, and taught what the classes share."""

    def __init__(self, config: MrmConfig) -> None:
        super().__init__()
        self.task_width = config.channels
        self.images = ImageEncoder(config.model_copy(update={"strided": True}), self.task_width)
        self.standard = Standardiser(self.task_width)

    def embed_task(self, support: Tensor) -> Tensor:
        return self.standard(self.images(support).mean((1, 2)))

    def loss(self, tasks: Tasks) -> Tensor:
        return disagreement(*halves(self.images(tasks.support)))


class MrmBenes(Maml):
    Config = MrmConfig
    router_kind: ClassVar[type[BenesRouter | SinkhornRouter]] = BenesRouter

    def __init__(self, config: MrmConfig, classes: int) -> None:
        super().__init__(config, classes)
        widths = self.backbone.widths
        if max(config.routed_blocks) > len(widths):
            raise UserError(f"routed_blocks must be from 1 to {len(widths)}, the blocks of {config.backbone}")
        by_source = config.route_by == "source"
        self.encoder = SourceEncoder(config) if by_source else PrototypeEncoder(config)
        self.routed = [block - 1 for block in config.routed_blocks]
        self.routers = nn.ModuleList(
            self.router_kind(config, self.encoder.task_width, widths[block]) for block in self.routed
        )

    def prepare(self, support: Tensor, mode: Mode) -> Start:
        embedding = self.encoder.embed_task(support)
        matrices = {block: router(embedding) for block, router in zip(self.routed, self.routers, strict=True)}

        def route(block: int, hidden: Tensor) -> Tensor:
            return convolve(hidden, matrices[block][:, :, None, None]) if block in matrices else hidden

        return Start(self.shared_start(len(support)), Hooks(after_block=route), embedding=embedding)

    def forward(self, tasks: Tasks) -> Tensor:
        return super().forward(tasks) + self.config.prototype_weight * self.encoder.loss(tasks)

    def inspect(self, support: Tensor) -> dict[str, Tensor]:
        return super().inspect(support) | {"routing": self.routers[0](self.encoder.embed_task(support))}


class MrmSinkhorn(MrmBenes):
    router_kind = SinkhornRouter

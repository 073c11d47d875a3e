"""Learning to forget (Baik et al., 2020): the support's gradient decides how far each tensor is shrunk."""

import torch
from torch import Tensor, nn

from recsys_meta.images.methods.base import Mode
from recsys_meta.images.methods.maml import Maml, MamlConfig, Start
from recsys_meta.meta.inner_loop import unflatten


class L2f(Maml):
    gain = 2.0

    def __init__(self, config: MamlConfig, classes: int) -> None:
        super().__init__(config, classes)
        count = len(self.shapes)
        self.attenuator = nn.Sequential(
            nn.Linear(count, count), nn.ReLU(), nn.Linear(count, count), nn.Sigmoid()
        )

    def prepare(self, support: Tensor, mode: Mode) -> Start:
        start = self.shared_start(len(support))
        with torch.no_grad():
            gradient, _ = self.objective(support)(start)
        means = torch.stack([part.flatten(1).mean(1) for part in unflatten(gradient, self.shapes)], 1)
        kept = self.attenuator(means)
        parts = zip(kept.split(1, 1), unflatten(start, self.shapes), strict=True)
        return Start(torch.cat([share * part.flatten(1) for share, part in parts], 1), embedding=kept)

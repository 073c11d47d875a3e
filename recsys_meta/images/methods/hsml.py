"""Hierarchically structured meta-learning (Yao et al., 2019): a tree of soft clusters sets the gate."""

import torch
from torch import Tensor, nn

from recsys_meta.images.methods.base import Mode
from recsys_meta.images.methods.encoders import ImageEncoder
from recsys_meta.images.methods.layers import (
    AutoencoderConfig,
    GatedMaml,
    set_autoencoder,
    with_labels,
)
from recsys_meta.images.methods.maml import Start

LEAVES, BRANCHES = 4, 2
SOFTNESS = 20  # divides the squared distance to a leaf's centre


class ClusterTree(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.centres = nn.Parameter(nn.init.xavier_uniform_(torch.empty(LEAVES, width)))
        self.leaves, self.branches = nn.Linear(width, LEAVES * width), nn.Linear(width, BRANCHES * width)
        self.choice, self.root = nn.Linear(width, BRANCHES), nn.Linear(width, width)

    def forward(self, code: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """[tasks, width] -> the root's, and the shares [tasks, leaves], [tasks, leaves, branches]"""
        leaf_shares = (-(code[:, None] - self.centres).square().sum(2) / SOFTNESS).softmax(1)
        leaves = leaf_shares[..., None] * self.leaves(code).tanh().unflatten(1, (LEAVES, -1))
        branch_shares = self.choice(leaves).softmax(2)
        branches = branch_shares[..., None] * self.branches(leaves).tanh().unflatten(2, (BRANCHES, -1))
        return self.root(branches.sum(1)).tanh().sum(1), leaf_shares, branch_shares


class Hsml(GatedMaml):
    Config = AutoencoderConfig

    def __init__(self, config: AutoencoderConfig, classes: int) -> None:
        super().__init__(config, classes)
        self.encoder = ImageEncoder(config, config.task_width, config.encoder)
        self.autoencoder = set_autoencoder(config, config.task_width + config.ways)
        self.tree = ClusterTree(config.task_width)
        self.gate = nn.Linear(2 * config.task_width, self.gates)

    def prepare(self, support: Tensor, mode: Mode) -> Start:
        code, error = self.autoencoder(with_labels(self.encoder(support)))
        embedding = torch.cat([code, self.tree(code)[0]], 1)
        weights = self.gated_start(self.gate(embedding).sigmoid())
        return Start(weights, penalty=self.config.reconstruction_weight * error, embedding=embedding)

"""Automated relational meta-learning (Yao et al., 2020): a graph of prototypes and memory sets the gate."""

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

VERTICES = 4
SOFTNESS = 16  # divides the squared distance from a prototype to a vertex


class KnowledgeGraph(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.vertices = nn.Parameter(nn.init.xavier_uniform_(torch.empty(VERTICES, width)))
        self.prototype_edge, self.vertex_edge = nn.Linear(width, 1), nn.Linear(width, 1)
        self.convolution = nn.Linear(width, width)

    def forward(self, prototypes: Tensor) -> Tensor:
        """[tasks, ways, width], before and after one step of message passing."""
        tasks, ways, _ = prototypes.shape
        nodes = torch.cat([prototypes, self.vertices.expand(tasks, -1, -1)], 1)
        edges = self.adjacency(prototypes)[:, :ways] + torch.eye(ways, ways + VERTICES, device=nodes.device)
        return self.convolution(edges / edges.sum(2, keepdim=True) @ nodes).tanh()

    def adjacency(self, prototypes: Tensor) -> Tensor:
        """[tasks, ways + vertices, ways + vertices]"""
        vertices = self.vertices.expand(len(prototypes), -1, -1)
        across = (-(prototypes[:, :, None] - self.vertices).square().sum(3) / SOFTNESS).softmax(2)
        upper = torch.cat([_edges(self.prototype_edge, prototypes), across], 2)
        return torch.cat([upper, torch.cat([across.mT, _edges(self.vertex_edge, vertices)], 2)], 1)


def _edges(score: nn.Linear, nodes: Tensor) -> Tensor:
    strengths = score((nodes[:, :, None] - nodes[:, None]).abs())[..., 0].sigmoid()
    return strengths * (1 - torch.eye(nodes.shape[1], device=nodes.device))


class Arml(GatedMaml):
    Config = AutoencoderConfig

    def __init__(self, config: AutoencoderConfig, classes: int) -> None:
        super().__init__(config, classes)
        self.encoder, self.graph = (
            ImageEncoder(config, config.task_width, config.encoder),
            KnowledgeGraph(config.task_width),
        )
        self.of_prototypes = set_autoencoder(config, config.task_width + config.ways)
        self.of_graph = set_autoencoder(config, config.task_width)
        self.gate = nn.Linear(2 * config.task_width, self.gates)

    def prepare(self, support: Tensor, mode: Mode) -> Start:
        prototypes = self.encoder(support).mean(2)
        own_code, own_error = self.of_prototypes(with_labels(prototypes[:, :, None]))
        graph_code, graph_error = self.of_graph(self.graph(prototypes))
        embedding = torch.cat([own_code, graph_code], 1)
        penalty = self.config.reconstruction_weight * (own_error + graph_error)
        return Start(self.gated_start(self.gate(embedding).sigmoid()), penalty=penalty, embedding=embedding)

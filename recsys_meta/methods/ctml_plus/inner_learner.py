"""CTML's base learner: a linear regression for each user, from an item's inputs to their residual rating."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from recsys_meta.meta.inner_loop import descend, rehearse
from recsys_meta.methods.ctml_plus.columns import Columns
from recsys_meta.methods.ctml_plus.config import CtmlPlusConfig
from recsys_meta.methods.ctml_plus.users import SUPPORT_DAMPING, UserSummary
from recsys_meta.methods.layers import quiet_linear

NEUTRAL_GATE = 0.5  # a sigmoid's output for no evidence
START_GAIN = 0.06  # scales the first weights of the layer that gives each user's starting point
START_LOG_DAMPING = 2.7  # before training, a step is as if the user had about 15 more ratings
TASTE_HEAD_START = 3.0  # the log of how much larger both the rate and the damping of a taste weight start
PATH_GAIN = 30.0  # brings a learning path to the size that the path learner expects


@dataclass(frozen=True)
class LeastSquares:
    """Half of each user's squared error on their support, less its constant term, as an `Objective`.

    For inputs X and residuals y it keeps XᵀX and yᵀX, so a step costs the same for any number of events.
    """

    gram: Tensor  # [users, inputs, inputs]: XᵀX
    moment: Tensor  # [users, 1, inputs]: yᵀX

    @staticmethod
    def of(summary: UserSummary) -> "LeastSquares":
        inputs = summary.learner_inputs
        return LeastSquares(inputs.mT @ inputs, summary.residuals.mT @ inputs)

    def __call__(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """weights [users, 1, inputs] -> gradients of the same shape, and losses [users]"""
        gradient = weights @ self.gram - self.moment
        return gradient, (weights * (gradient - self.moment)).sum((1, 2)) / 2


class InnerLearner(nn.Module):
    """Takes gradient steps from a learned start. A weight's step size is rate / (events + damping)."""

    def __init__(self, config: CtmlPlusConfig, inputs: Columns) -> None:
        super().__init__()
        self.steps = config.inner_steps
        self.start = quiet_linear(config.user_width, inputs.width, START_GAIN)
        # A user's bias shows in a few ratings. Their taste takes hundreds, and then needs long steps.
        head_start = torch.zeros(inputs.width)
        head_start[inputs["taste"]][1:] = TASTE_HEAD_START  # the first taste factor starts as a bias does
        self.log_rates = nn.Parameter(head_start)
        self.log_dampings = nn.Parameter(START_LOG_DAMPING + head_start)

    def forward(self, summary: UserSummary, gate: Tensor) -> Tensor:
        """The adapted weights [users, inputs]. The gate [users, inputs] scales the start and the steps."""
        objective = LeastSquares.of(summary)
        start = (gate * self.start(summary.features))[:, None]
        step_sizes = self._step_sizes(summary, objective, gate[:, None])
        return descend(start, objective, step_sizes, self.steps, second_order=True).flatten(1)

    @torch.no_grad()
    def path(self, summary: UserSummary) -> list[Tensor]:
        """The learning path of a rehearsal behind a neutral gate: `steps + 1` of [users, 4, inputs].

        Its gradients and losses are means over the support, so that long and short supports compare.
        """
        objective = LeastSquares.of(summary)
        damped_length = summary.length[:, 0] + SUPPORT_DAMPING

        def mean_objective(weights: Tensor) -> tuple[Tensor, Tensor]:
            gradient, losses = objective(weights[:, None])
            return gradient[:, 0] / damped_length, losses / damped_length[:, 0]

        start = NEUTRAL_GATE * self.start(summary.features)
        step_sizes = self._step_sizes(summary, objective, NEUTRAL_GATE)[:, 0] * damped_length
        path = rehearse(start, mean_objective, step_sizes, self.steps)
        return [(PATH_GAIN * point).tanh() for point in path]

    def _step_sizes(self, summary: UserSummary, objective: LeastSquares, gate: Tensor | float) -> Tensor:
        """[users, 1, inputs], small enough that no step diverges, however many and alike the items are.

        Descent converges while every eigenvalue of gram * sizes is below 2. That matrix's Frobenius norm
        bounds them, and dividing by √(1 + norm² / 4) keeps the norm below 2.
        """
        sizes = gate * self.log_rates.exp() / (summary.length + self.log_dampings.exp())
        squared_norm = (objective.gram * sizes).square().sum((1, 2), keepdim=True)
        return sizes / (1 + squared_norm / 4).sqrt()

"""The losses, as functions of log-probabilities. Each gives one value for each example."""

import torch

_EPSILON = 1e-4


def dpo_terms(scores: torch.Tensor, reference: torch.Tensor, beta: float) -> dict[str, torch.Tensor]:
    """Columns are the chosen and the rejected reply."""
    chosen, rejected = (scores - reference).unbind(dim=1)
    margin = beta * (chosen - rejected)
    return {"loss": -torch.nn.functional.logsigmoid(margin), "accuracy": (margin > 0).float()}


def grpo_loss(sampled_logprobs: torch.Tensor, rewards: torch.Tensor) -> torch.Tensor:
    """Equation 2 of the OmniHallu paper. Columns are a group's samples."""
    advantages = (rewards - rewards.mean(dim=1, keepdim=True)) / (rewards.std(dim=1, keepdim=True) + _EPSILON)
    return -(advantages * sampled_logprobs).mean(dim=1)

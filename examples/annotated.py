"""Device types on model code. One of the two callers has a bug."""

import torch

import typeddev as td
from typeddev import Dev, Device, Tensor


def causal_mask(n: int, device: Device[Dev]) -> Tensor[Dev]:
    return td.ones(n, n, dtype=torch.bool, device=device).triu(1)


def attend(scores: Tensor[Dev], mask: Tensor[Dev]) -> Tensor[Dev]:
    return scores.masked_fill(mask, -torch.inf).softmax(-1)


def right(scores: Tensor[Dev]) -> Tensor[Dev]:
    return attend(scores, causal_mask(len(scores), scores.device))


def wrong(scores: Tensor[Dev]) -> Tensor[Dev]:
    return attend(scores, causal_mask(len(scores), td.cpu()))  # the mask is on the CPU, wherever the scores are


if __name__ == "__main__":
    scores = td.zeros(3, 3, device=td.cuda(0) if torch.cuda.is_available() else td.cpu())
    print(right(scores).shape, wrong(scores).shape)

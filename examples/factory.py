"""typeddev's factories are torch's, but for one thing: each demands its device."""

import typeddev as td
from typeddev import Dev, Tensor


def positions(tokens: Tensor[Dev]) -> Tensor[Dev]:
    return td.arange(tokens.shape[-1])  # it needs "device=tokens.device"

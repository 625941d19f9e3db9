"""Plain PyTorch with a bug that passes every CPU test, and fails on the first GPU."""

import torch
from torch import nn


class Scaled(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.proj = nn.Linear(width, width)
        self.scale = torch.ones(width)

    def forward(self, x):
        return self.proj(x) * self.scale  # ".to()" moves the layer, and leaves the plain attribute behind


if __name__ == "__main__":
    device = "cuda" if torch.cuda.is_available() else "cpu"
    print(Scaled(4).to(device)(torch.ones(2, 4, device=device)).shape)

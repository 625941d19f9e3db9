"""A small transformer in the strict tier. It learns to continue arithmetic progressions.

The data and the metrics live on the CPU, and the model on whichever device `train` is given. Delete any `.to()`,
`.cpu()` or `device=`, and mypy, pyright, pyrefly and ty each report a type error.
"""

# basedpyright's default mode adds warnings on style, which all torch code gets.
# pyright: standard

from dataclasses import dataclass, field

import torch

import typeddev.strict as ts
import typeddev.strict.nn.functional as F
from typeddev.strict import Cpu, Dev, Device, Scalar, Tensor, nn

VOCABULARY = 16
LENGTH = 12
WIDTH = 32
HEADS = 4
LAYERS = 2
STEPS = 150


class Attention(nn.Module[Dev]):
    def __init__(self, device: Device[Dev]) -> None:
        super().__init__()
        self.project = nn.Linear(WIDTH, 3 * WIDTH, device=device)
        self.output = nn.Linear(WIDTH, WIDTH, device=device)
        self.future = nn.Buffer(ts.ones(LENGTH, LENGTH, dtype=ts.bool, device=device).triu(1))

    def forward(self, x: Tensor[Dev]) -> Tensor[Dev]:
        batch, length, _ = x.shape
        query, key, value = (
            part.view(batch, length, HEADS, -1).transpose(1, 2) for part in self.project(x).chunk(3, dim=-1)
        )
        scores = query @ key.mT * (WIDTH // HEADS) ** -0.5
        weights = scores.masked_fill(self.future[:length, :length], -ts.inf).softmax(dim=-1)
        return self.output((weights @ value).transpose(1, 2).flatten(2))


class Block(nn.Module[Dev]):
    def __init__(self, device: Device[Dev]) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH, device=device)
        self.attention = Attention(device)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH, device=device),
            nn.Linear(WIDTH, 4 * WIDTH, device=device),
            nn.GELU(),
            nn.Linear(4 * WIDTH, WIDTH, device=device),
        )

    def forward(self, x: Tensor[Dev]) -> Tensor[Dev]:
        x = x + self.attention(self.norm(x))
        return x + self.mlp(x)


class Transformer(nn.Module[Dev]):
    def __init__(self, device: Device[Dev]) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, WIDTH, device=device)
        self.positions = nn.Embedding(LENGTH, WIDTH, device=device)
        self.blocks = nn.ModuleList([Block(device) for _ in range(LAYERS)])
        self.head = nn.Linear(WIDTH, VOCABULARY, device=device)

    def forward(self, tokens: Tensor[Dev]) -> Tensor[Dev]:
        x = self.tokens(tokens) + self.positions(ts.arange(tokens.shape[1], device=tokens.device))
        for block in self.blocks:
            x = block(x)
        return self.head(x)


@dataclass
class Metrics:
    losses: list[Scalar[Cpu]] = field(default_factory=list)
    hits: list[Tensor[Cpu]] = field(default_factory=list)

    def summary(self) -> str:
        loss = ts.stack(self.losses).mean().item()
        accuracy = ts.cat(self.hits).float().mean().item()
        return f"loss {loss:.3f}, accuracy {accuracy:.0%}"


def progressions(count: int) -> tuple[Tensor[Cpu], Tensor[Cpu]]:
    """Rows such as 3, 5, 7, ..., and the same rows one place later."""
    start = ts.randint(VOCABULARY, (count, 1), device=ts.cpu())
    stride = ts.randint(1, 4, (count, 1), device=ts.cpu())
    rows = (start + stride * ts.arange(LENGTH + 1, device=ts.cpu())) % VOCABULARY
    return rows[:, :-1], rows[:, 1:]


def continuation(model: Transformer[Dev], prompt: Tensor[Cpu], device: Device[Dev]) -> Tensor[Cpu]:
    tokens = prompt[None].to(device)
    with ts.no_grad():
        while tokens.shape[1] < LENGTH:
            tokens = ts.cat([tokens, model(tokens)[:, -1:].argmax(dim=-1)], dim=1)
    return tokens[0].cpu()


def train(device: Device[Dev]) -> None:
    model = Transformer(device)
    optimizer = ts.optim.AdamW(model.parameters(), lr=1e-2)
    metrics = Metrics()
    for step in range(1, STEPS + 1):
        inputs, targets = progressions(32)
        logits = model(inputs.to(device))
        loss = F.cross_entropy(logits.flatten(0, 1), targets.flatten().to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

        metrics.losses.append(loss.detach().cpu())
        # One number does not reveal the stride, so the first place is not scored.
        metrics.hits.append(logits.argmax(dim=-1).cpu().eq(targets)[:, 1:])
        if step % 50 == 0:
            print(f"step {step} on {device}: {metrics.summary()}")
            metrics = Metrics()
    print(continuation(model, ts.tensor([1, 4], device=ts.cpu()), device).numpy())


if __name__ == "__main__":
    ts.manual_seed(0)
    # Each branch has one device type. A variable that held either device could not stand for `Dev`.
    if torch.cuda.is_available():
        train(ts.cuda())
    else:
        train(ts.cpu())
